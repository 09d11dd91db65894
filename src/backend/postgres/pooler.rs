//! The `options` parameter, for a connection pooler that refuses it at login.

use super::fault::{Attempt, Fault};

/// Whether a login failed because PgBouncer does not pass options on.
pub(super) fn refuses_options(message: &str) -> bool {
    message.contains("unsupported startup parameter")
}

/// The names and values that options such as `-c search_path=chats` set.
pub(super) fn settings(options: &str) -> Attempt<Vec<(String, String)>> {
    let (mut words, mut settings) = (words(options).into_iter(), Vec::new());
    while let Some(word) = words.next() {
        let setting = match word.strip_prefix("-c").or_else(|| word.strip_prefix("--")) {
            Some("") => words.next().unwrap_or_default(),
            setting => setting.unwrap_or_default().to_owned(),
        };
        let (name, value) = setting.split_once('=').ok_or_else(|| {
            Fault::Unusable("through a connection pooler, options may only be -c name=value".into())
        })?;
        settings.push((name.replace('-', "_"), value.to_owned()));
    }
    Ok(settings)
}

/// Splits at the spaces that no backslash escapes, as the server does.
fn words(options: &str) -> Vec<String> {
    let (mut words, mut word, mut characters) = (Vec::new(), String::new(), options.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next()),
            _ if character.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(character),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}
