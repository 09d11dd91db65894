//! Finds the conversations in exports, on a thread that reads a little ahead of the import.

use std::ops::ControlFlow::{self, Break, Continue};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use super::bundle::{is_json, is_zip, last_name};
use super::split::{Piece, Splitter};
use super::{Bundle, SUPPORTED};
use crate::model::part::{Fields, spelled};
use crate::{Error, Json, Result};

/// Entries pass between the threads in batches of about this many bytes.
const BATCH_BYTES: usize = 1 << 16;
/// A file that starts with this many values of no known format is taken to have no others.
const MOST_UNKNOWN: usize = 10_000;

/// Says whether JSON is one of turntree's own records.
type IsRecord = fn(&Json) -> bool;

/// One conversation's text, or a failure to get it.
pub(crate) struct Entry {
    pub(crate) path: PathBuf,
    pub(crate) bundle: Arc<Bundle>,
    piece: Piece,
}

impl Entry {
    /// In a file of several, the number of its line or element.
    pub(crate) fn position(&self) -> Option<(&'static str, usize)> {
        self.piece.position
    }

    pub(crate) fn json(&self) -> Result<Json> {
        self.piece.json()
    }

    /// Why JSON that no reader takes is refused.
    pub(crate) fn unknown(json: &Json) -> Error {
        let keys: Vec<_> =
            json.members().take(12).map(|(key, _)| format!("{:.40}", key.to_string_lossy())).collect();
        Error::operation(match json.is_object() {
            true => format!("no messages were found under its keys {keys:?}"),
            false => "it is not an object".to_owned(),
        })
    }
}

pub(crate) fn stream(bundles: Vec<Bundle>, is_record: IsRecord) -> impl Iterator<Item = Entry> + Send {
    let bundles: Vec<_> = bundles.into_iter().map(Arc::new).collect();
    let (first, (batches, received)) = (bundles.first().cloned(), sync_channel::<Vec<Entry>>(1));
    let reader = std::thread::spawn(move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        _ = bundles.iter().try_for_each(|bundle| {
            bundle.each_entry(is_record, &mut |path, piece| {
                bytes += piece.bytes.as_ref().map_or(0, Vec::len) + size_of::<Entry>();
                batch.push(Entry { path, bundle: Arc::clone(bundle), piece });
                if bytes < BATCH_BYTES {
                    return Continue(());
                }
                bytes = 0;
                batches.send(std::mem::take(&mut batch)).map_or(Break(()), Continue)
            })
        });
        _ = batches.send(batch);
    });
    // A reader that dies must not pass for the end of the files.
    let death = std::iter::once_with(move || {
        let bundle = reader.join().err().and(first)?;
        let piece = Piece::failed(Error::operation("reading stopped before the end"));
        Some(Entry { path: bundle.path.clone(), bundle, piece })
    });
    received.into_iter().flatten().chain(death.flatten())
}

type Emit<'a> = &'a mut dyn FnMut(PathBuf, Piece) -> ControlFlow<()>;

impl Bundle {
    /// Whether all its conversations are known to be one user's. It reads the export again to find out.
    pub(crate) fn has_one_owner(&self) -> bool {
        *self.has_one_owner.get_or_init(|| {
            let mut first = None;
            let mut compare = |_, piece: Piece| {
                let owner = piece.json().ok().and_then(|json| super::recognize(&json, self)?.owner);
                let differs = owner.is_some_and(|owner| *first.get_or_insert(owner.clone()) != owner);
                if differs { Break(()) } else { Continue(()) }
            };
            (self.path.is_file() || self.path.is_dir())
                && self.each_entry(|_| false, &mut compare).is_continue()
        })
    }

    fn each_entry(&self, is_record: IsRecord, emit: Emit<'_>) -> ControlFlow<()> {
        if self.is_one_file() {
            return self.each_in_file("", is_record, emit).map_continue(drop);
        }
        let (mut has_any, refusal) = (false, |reason: String| Piece::failed(Error::operation(reason)));
        for name in &self.names {
            if is_zip(name) {
                emit(self.inside(name), refusal("it is a zip in a zip; unpack the outer one".to_owned()))?;
                has_any = true;
            } else if is_json(name) {
                has_any |= self.each_in_file(name, is_record, emit)?;
            }
            for shard in self.missing_shards(name) {
                emit(self.inside(&shard), refusal("the manifest lists it, but it is missing".to_owned()))?;
            }
        }
        if has_any {
            Continue(())
        } else {
            emit(self.path.clone(), refusal(format!("it has no conversations: {SUPPORTED}")))
        }
    }

    /// Names a file in a note.
    fn inside(&self, name: &str) -> PathBuf {
        self.path.join(name.trim_start_matches('/'))
    }

    /// If `name` is ChatGPT's manifest, the files of conversations that it lists and the export lacks.
    fn missing_shards(&self, name: &str) -> Vec<String> {
        let Some(folder) = name.strip_suffix("export_manifest.json") else { return Vec::new() };
        let shards = self.json(name).and_then(|all| all.get("logical_files")?.get("conversations.json"));
        let shards = shards.as_ref().map(Fields::of).unwrap_or_default();
        let shards = shards.list("files").map(|shard| folder.to_owned() + &spelled(&shard));
        shards.filter(|shard| self.names.binary_search(shard).is_err()).collect()
    }

    /// A file in which nothing is known gets one failure, not one for each value. Among other files it gets none,
    /// unless it is damaged or named for conversations. Says whether the file was meant to have some.
    fn each_in_file(&self, name: &str, is_record: IsRecord, emit: Emit<'_>) -> ControlFlow<(), bool> {
        let path = if self.is_one_file() { self.path.clone() } else { self.inside(name) };
        // None once something is known.
        let (mut unknown, mut is_stopped) = (Some(Vec::<Piece>::new()), false);
        let mut sort = |piece: Piece| {
            if let Some(held) = &mut unknown {
                let error = match piece.json() {
                    Ok(json) if is_record(&json) || super::recognize(&json, self).is_some() => None,
                    json => Some(json.map_or_else(|error| error, |json| Entry::unknown(&json))),
                };
                if let Some(error) = error {
                    held.push(Piece { bytes: Err(error), ..piece });
                    return if held.len() < MOST_UNKNOWN { Continue(()) } else { Break(()) };
                }
            }
            let flow = unknown
                .take()
                .into_iter()
                .flatten()
                .chain([piece])
                .try_for_each(|piece| emit(path.clone(), piece));
            is_stopped = flow.is_break();
            flow
        };
        let opened =
            self.with_file(name, |file, is_on_disk| Splitter::new(file, &path, is_on_disk).run(&mut sort));
        _ = opened.unwrap_or_else(|error| sort(Piece::failed(Error::io(&path, error))));
        if is_stopped {
            return Break(());
        }
        let Some(unknown) = unknown else { return Continue(true) };
        let is_meant = self.is_one_file() || last_name(name).starts_with("conversations");
        let error = match unknown.into_iter().find_map(|piece| piece.bytes.err()) {
            None => return Continue(is_meant),
            Some(Error::InvalidOperation { .. }) if !is_meant => return Continue(false),
            Some(error @ (Error::InvalidOperation { .. } | Error::InvalidJson { .. })) => {
                Error::operation(format!("{error}; {SUPPORTED}"))
            }
            Some(error) => error,
        };
        emit(path, Piece::failed(error)).map_continue(|()| true)
    }
}
