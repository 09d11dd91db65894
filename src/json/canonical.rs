//! One spelling for values that differ only in key order or in how a float is written.

use std::collections::BTreeMap;

use super::{ObjectWriter, Token, Tokens, write_array};

/// What becomes of an object's null members.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nulls {
    Keep,
    Drop,
}

enum Open<'a> {
    Array(Vec<String>),
    Object(BTreeMap<&'a str, String>, &'a str),
}

pub(super) fn canonical(tokens: Tokens<'_>, nulls: Nulls) -> String {
    let mut open = Vec::new();
    for token in tokens {
        let value = match token {
            Token::Array => {
                open.push(Open::Array(Vec::new()));
                continue;
            }
            Token::Object => {
                open.push(Open::Object(BTreeMap::new(), ""));
                continue;
            }
            Token::Key(name) => {
                if let Some(Open::Object(_, key)) = open.last_mut() {
                    *key = name.raw();
                }
                continue;
            }
            Token::End => open.pop().map(close).unwrap_or_default(),
            Token::String(text) => ["\"", text.raw(), "\""].concat(),
            Token::Number(text) => number(text),
            Token::Bool(value) => value.to_string(),
            Token::Null => "null".to_owned(),
        };
        match open.last_mut() {
            None => return value,
            Some(Open::Array(elements)) => elements.push(value),
            Some(Open::Object(..)) if token == Token::Null && nulls == Nulls::Drop => {}
            Some(Open::Object(members, key)) => _ = members.insert(key, value),
        }
    }
    String::new()
}

fn close(open: Open<'_>) -> String {
    let mut out = String::new();
    match open {
        Open::Array(elements) => write_array(&mut out, &elements, |out, element| out.push_str(element)),
        Open::Object(members, _) => {
            let mut object = ObjectWriter::new(&mut out);
            for (key, value) in &members {
                object.key(key).push_str(value);
            }
            object.end();
        }
    }
    out
}

fn number(text: &str) -> String {
    match text.parse::<f64>() {
        Ok(float) if text.contains(['.', 'e', 'E']) && float.is_finite() => format!("{float:e}"),
        _ if text == "-0" => "0".to_owned(),
        _ => text.to_owned(),
    }
}
