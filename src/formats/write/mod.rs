//! Writes a conversation of any origin for a person, an analyst or a training job.

mod html;
mod markdown;
mod messages;
mod outline;
mod training;

use xxhash_rust::xxh3::xxh3_64;

pub(crate) use self::html::index as html_index;
#[cfg(feature = "cli")]
pub(crate) use self::outline::{Block, file_label, speeches};
use crate::{Format, Partition, Record, Result};

/// The text of one conversation. It is empty if the format has no use for it.
pub(crate) fn conversation(format: Format, partition: &Partition, record: &Record) -> Result<String> {
    Ok(match format {
        Format::Markdown => markdown::write(record),
        Format::Html => html::write(record, &format!("c{:08x}", fingerprint(partition, record) >> 32)),
        Format::OpenAi => training::openai(record)?,
        Format::Preferences => training::preferences(record)?,
        Format::Messages => messages::write(partition, record),
        Format::Records(_) => String::new(),
    })
}

/// What comes before and after the conversations of one file.
pub(crate) fn frame(format: Format, title: &str) -> [String; 2] {
    if format == Format::Html { html::frame(title) } else { Default::default() }
}

/// The ending of a file's name.
pub(crate) fn extension(format: Format) -> &'static str {
    match format {
        Format::Markdown => "md",
        Format::Html => "html",
        _ => "jsonl",
    }
}

/// A name that any file system takes: the date, the title's letters and digits, and a hash of whose it is.
pub(crate) fn file_name(format: Format, partition: &Partition, record: &Record) -> String {
    let title = record.header.title.to_string_lossy().to_lowercase();
    let words = title.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
    let words: String = words.flat_map(|word| word.chars().chain(['-'])).take(48).collect();
    let (date, hash) = (record.header.created_at.to_utc(), fingerprint(partition, record) >> 16);
    let stem = format!("{date:.10}-{words}");
    format!("{}-{hash:012x}.{}", stem.trim_matches('-'), extension(format))
}

fn fingerprint(partition: &Partition, record: &Record) -> u64 {
    xxh3_64(
        [partition.chat_id().escaped(), partition.scope().escaped(), &record.header.id].join("\0").as_bytes(),
    )
}
