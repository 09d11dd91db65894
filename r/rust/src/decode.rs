//! JSON to R values, as jsonlite reads it.

use std::borrow::Cow;

use savvy::{FunctionSexp, OwnedIntegerSexp, OwnedLogicalSexp, OwnedRealSexp};
use turntree::Json;
use turntree::json::{Token, Tokens};

use crate::failure::Result;
use crate::value::{Value, call};

/// As `jsonlite::parse_json`: objects and arrays are lists, and nothing is simplified.
pub fn plain(json: &Json) -> Result<Value> {
    fn next(first: Option<Token<'_>>, tokens: &mut Tokens<'_>) -> Result<Value> {
        match first {
            Some(Token::String(text)) => Value::string(&text.to_string_lossy()),
            Some(Token::Bool(flag)) => Value::scalar(flag),
            Some(Token::Number(digits)) => match integer(digits) {
                Some(integer) => Value::scalar(integer),
                None => Value::scalar(digits.parse().unwrap_or(f64::NAN)),
            },
            Some(Token::Array) => Value::list(std::iter::from_fn(|| {
                tokens.next().filter(|token| *token != Token::End).map(|token| next(Some(token), tokens))
            })),
            Some(Token::Object) => {
                let mut members = Vec::new();
                while let Some(Token::Key(key)) = tokens.next() {
                    members.push((key.to_string_lossy(), Ok(next(tokens.next(), tokens)?)));
                }
                Value::named_list(members)
            }
            _ => Ok(Value::null()),
        }
    }
    let mut tokens = json.tokens();
    next(tokens.next(), &mut tokens)
}

/// The lowest `i32` is R's NA.
fn integer(digits: &str) -> Option<i32> {
    digits.parse().ok().filter(|&integer| integer != i32::MIN)
}

/// A list of turns. R's are strings that `jsonlite::serializeJSON` wrote, and others are plain JSON.
/// `unserialize` reads the rare values that [`typed`] leaves to it.
pub fn turns(turns: &Json, unserialize: &FunctionSexp) -> Result<Value> {
    let turn = |turn: Json| {
        let Some(text) = turn.as_escaped().map(|text| text.to_string_lossy()) else { return plain(&turn) };
        match Json::parse(&text) {
            Ok(json) if json.get("type").is_some() => typed(&json, unserialize),
            Err(turntree::Error::TooLarge { .. }) => call(unserialize, Value::string(&text)?.sexp()),
            _ => Value::string(&text),
        }
    };
    Value::list(turns.elements().map(turn))
}

/// As `jsonlite::unserializeJSON`, which would take nearly all the time of a restore.
fn typed(json: &Json, unserialize: &FunctionSexp) -> Result<Value> {
    match common(json, unserialize)? {
        Some(value) => Ok(value),
        None => call(unserialize, Value::string(json.as_str())?.sexp()),
    }
}

/// NULL, or a list or a vector that has no attributes but names and a class.
fn common(json: &Json, unserialize: &FunctionSexp) -> Result<Option<Value>> {
    let mut fields = json.members().map(|(_, value)| value);
    let (kind, attributes, elements) = (fields.next(), fields.next(), fields.next());
    let kind = kind.as_ref().and_then(Json::as_escaped).map(|kind| kind.raw());
    let (Some(attributes), Some(elements)) = (attributes, elements) else {
        return Ok((kind == Some("NULL")).then(Value::null));
    };
    if !attributes.members().all(|(name, _)| name.is("names") || name.is("class")) {
        return Ok(None);
    }
    let value = match kind {
        Some("list") => Some(Value::list(elements.elements().map(|element| typed(&element, unserialize)))?),
        Some(kind) => vector(kind, &elements)?,
        None => None,
    };
    let Some(mut value) = value else { return Ok(None) };
    for (name, attribute) in attributes.members() {
        value = value.with(name.raw(), &typed(&attribute, unserialize)?)?;
    }
    Ok(Some(value))
}

/// None for another type of vector, or for elements that are not plain values of the type.
fn vector(kind: &str, elements: &Json) -> Result<Option<Value>> {
    fn all<'a, T>(elements: &'a Json, read: impl Fn(Token<'a>) -> Option<T>) -> Option<Vec<T>> {
        elements.tokens().skip(1).take_while(|token| *token != Token::End).map(read).collect()
    }
    let string = |token| match token {
        Token::String(text) => Some(Some::<Cow<'_, str>>(text.to_string_lossy())),
        Token::Null => Some(None),
        _ => None,
    };
    let double = |token| match token {
        Token::Number(digits) => digits.parse().ok(),
        Token::String(text) if text.is("NA") => Some(<f64 as savvy::NotAvailableValue>::na()),
        _ => None,
    };
    let whole = |token| if let Token::Number(digits) = token { integer(digits) } else { None };
    let flag = |token| if let Token::Bool(flag) = token { Some(flag) } else { None };
    let made = match kind {
        "character" => return all(elements, string).map(|all| Value::strings(&all)).transpose(),
        "double" => all(elements, double).map(|all| OwnedRealSexp::try_from_slice(all).map(Value::new)),
        "integer" => all(elements, whole).map(|all| OwnedIntegerSexp::try_from_slice(all).map(Value::new)),
        "logical" => all(elements, flag).map(|all| OwnedLogicalSexp::try_from_slice(all).map(Value::new)),
        _ => None,
    };
    Ok(made.transpose()?)
}
