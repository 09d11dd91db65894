//! Compares two exports of one exchange, of which one may have come without its uploaded files.

use super::judge::Verdict;
use crate::{Json, Message};

/// Which list has all that the other does, if they differ in some files' data and otherwise only in length.
pub(super) fn fuller(stored: &[Message], copy: &[Message]) -> Option<Verdict> {
    let (mut stored_has_more, mut copy_has_more) = (false, false);
    for (old, new) in stored.iter().zip(copy).filter(|(old, new)| old != new) {
        let ((old_rest, old_files), (new_rest, new_files)) = (split(old), split(new));
        if old_rest != new_rest || old_files.len() != new_files.len() {
            return None;
        }
        // A file's name and type may come from the file itself, so they are not compared.
        for (old, new) in old_files.iter().zip(&new_files).filter(|(old, new)| old != new) {
            match [old, new].map(|file| file.get("data_url").is_some()) {
                [true, false] => stored_has_more = true,
                [false, true] => copy_has_more = true,
                _ => return None,
            }
        }
    }
    match (stored_has_more, copy_has_more) {
        (true, false) if stored.len() >= copy.len() => Some(Verdict::Keep),
        (false, true) if copy.len() >= stored.len() => Some(Verdict::Take),
        _ => None,
    }
}

/// The message without its attachments, and those.
fn split(message: &Message) -> (Json, Vec<Json>) {
    let rest = Json::object(message.json().members().filter(|(key, _)| !key.is("attachments")));
    (rest, message.json().get("attachments").iter().flat_map(Json::elements).collect())
}
