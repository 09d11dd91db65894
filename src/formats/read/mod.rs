//! Reads other programs' exports. Each format's file turns one conversation's JSON into a [`Chat`]; finding the
//! conversations and making records of them is shared.

mod bundle;
mod chat;
mod chatgpt;
mod claude;
mod entries;
mod exchanges;
mod librechat;
mod open_webui;
mod openai;
mod sharegpt;
mod split;
mod tree;

pub(crate) use bundle::Bundle;
use chat::Chat;
pub(crate) use entries::{Entry, stream};

use crate::model::part::Fields;
use crate::shinychat::merge::MadeFrom;
use crate::{Json, Record, Result, Timestamp};

const SUPPORTED: &str = "turntree imports shinychat's history and records, exports of ChatGPT, Claude.ai, Open \
    WebUI and LibreChat, OpenAI chat JSON Lines and ShareGPT, all as JSON in UTF-8";

/// A conversation from another program.
pub(crate) struct Imported {
    pub(crate) record: Record,
    /// Its user's id in that program.
    pub(crate) owner: Option<String>,
    pub(crate) repairs: Vec<String>,
    pub(crate) made_from: MadeFrom,
}

/// None if the JSON is no conversation of a known program.
pub(crate) fn conversation(json: &Json, entry: &Entry) -> Option<Result<Imported>> {
    let chat = recognize(json, &entry.bundle)?;
    // Undated chats are a microsecond apart, so that a list has them in order and can page by time.
    let micros = entry.bundle.modified.micros() + entry.position().map_or(0, |(_, number)| number as i64);
    Some(Timestamp::from_micros(micros).and_then(|fallback| chat.into_record(json, &fallback)))
}

fn recognize(json: &Json, bundle: &Bundle) -> Option<Chat> {
    let fields = Fields::of(json);
    if fields.first(&["record", "nodes", "schema_version"]).is_some() {
        return None;
    }
    chatgpt::read(&fields, bundle)
        .or_else(|| claude::read(&fields))
        .or_else(|| open_webui::read(&fields))
        .or_else(|| librechat::read(&fields))
        .or_else(|| openai::read(&fields))
        .or_else(|| sharegpt::read(&fields))
}
