//! JSON as Python's `json.dumps` spells it, which is how shinychat shows a tool's arguments.

use std::fmt::Write;

use crate::Json;
use crate::json::{Escaped, Token};

pub(super) fn dumps(json: &Json, indent: Option<usize>) -> String {
    let (mut out, mut closers) = (String::new(), Vec::new());
    let mut previous = None;
    for token in json.tokens() {
        let closer = if token == Token::End { closers.pop() } else { None };
        let is_first = matches!(previous, Some(Token::Object | Token::Array));
        match (previous, closer, indent) {
            (None | Some(Token::Key(_)), ..) => {}
            (_, Some(_), _) if is_first => {}
            (_, _, Some(indent)) => {
                let comma = if is_first || closer.is_some() { "" } else { "," };
                _ = write!(out, "{comma}\n{:1$}", "", indent * closers.len());
            }
            (_, None, None) if !is_first => out.push_str(", "),
            _ => {}
        }
        match token {
            Token::Object | Token::Array => {
                let (opener, closer) = if token == Token::Object { ('{', '}') } else { ('[', ']') };
                out.push(opener);
                closers.push(closer);
            }
            Token::End => out.extend(closer),
            Token::Key(key) => out.extend([&ascii(key), ": "]),
            Token::String(text) => out.push_str(&ascii(text)),
            Token::Number(number) => out.push_str(number),
            Token::Bool(flag) => _ = write!(out, "{flag}"),
            Token::Null => out.push_str("null"),
        }
        previous = Some(token);
    }
    out
}

fn ascii(text: Escaped<'_>) -> String {
    let mut out = String::from('"');
    for unit in text.raw().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => out.push(byte.into()),
            _ => _ = write!(out, "\\u{unit:04x}"),
        }
    }
    out + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spells_as_python_does() {
        let json = Json::parse(r#"{"a":[1,{},[]],"é":{"b":"🙂\n"}}"#).unwrap();
        assert_eq!(dumps(&json, None), r#"{"a": [1, {}, []], "\u00e9": {"b": "\ud83d\ude42\n"}}"#);
        let indented = "{\n  \"a\": [\n    1,\n    {},\n    []\n  ],\n  \"\\u00e9\": {\n    \"b\": \"\\ud83d\\ude42\\n\"\n  }\n}";
        assert_eq!(dumps(&json, Some(2)), indented);
    }
}
