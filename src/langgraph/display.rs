//! What `show` and `search` see of a thread: the messages of one channel, read straight from their msgpack.

use super::msgpack::{self, MODEL, Token};
use crate::{Json, Message};

/// The channel that is displayed.
pub(super) const CHANNEL: &str = "messages";

const DEEPEST: usize = 32;

/// The plain form of a LangChain message, or of a dict that stands for one.
pub(super) fn message(bytes: &[u8]) -> Option<Message> {
    let fields = match msgpack::token(&mut &*bytes)? {
        Token::Ext(MODEL, model) => msgpack::members(msgpack::elements(model)?.get(2)?)?,
        _ => msgpack::members(bytes)?,
    };
    let field = |key| msgpack::member(&fields, key);
    let role = match msgpack::string(field("role").or(field("type"))?)? {
        "human" => "user",
        "ai" | "AIMessageChunk" => "assistant",
        "remove" => return None,
        role => role,
    };
    let said = ["content", "name", "tool_calls", "tool_call_id"].into_iter().filter_map(|key| {
        Some((key, json(&mut field(key)?, 0).filter(|value| !matches!(value.as_str(), "null" | "[]"))?))
    });
    Message::new(Json::object([("role", role.into())].into_iter().chain(said))).ok()
}

/// What JSON has no form for becomes null.
fn json(rest: &mut &[u8], depth: usize) -> Option<Json> {
    if depth > DEEPEST {
        return msgpack::value(rest).map(|_| Json::null());
    }
    Some(match msgpack::token(rest)? {
        Token::Nil | Token::Bin | Token::Ext(..) => Json::null(),
        Token::Bool(flag) => flag.into(),
        Token::Int(number) => Json::from_serde(&number).ok()?,
        Token::Float(number) => Json::from_serde(&number).ok()?,
        Token::Str(text) => (&*String::from_utf8_lossy(text)).into(),
        Token::Array(len) => {
            Json::array((0..len).map(|_| json(rest, depth + 1)).collect::<Option<Vec<_>>>()?)
        }
        Token::Map(len) => {
            let member = |_| {
                // A key that is no string is quoted, which doubles the escapes of the keys within it.
                let key = json(rest, (depth + 1).max(DEEPEST - 1))?;
                Some((key.as_text().unwrap_or_else(|| key.as_str().into()), json(rest, depth + 1)?))
            };
            Json::object((0..len).map(member).collect::<Option<Vec<_>>>()?)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_is_no_string_is_shown_to_a_small_depth() {
        let shown = |bytes: &[u8]| json(&mut &*bytes, 0).unwrap().as_str().to_owned();
        assert_eq!(shown(&[0x81, 0x92, 1, 2, 3]), r#"{"[1,2]":3}"#);
        // Each of these maps is the key of the one before.
        let nested = |depth: usize| shown(&[vec![0x81; depth], vec![0xc0; depth + 1]].concat());
        assert_eq!(nested(20), nested(3));
    }
}
