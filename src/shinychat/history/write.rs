//! Writes a history directory that shinychat's file store can read.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::names::{self, Writer};
use super::{RECORD, TURNS, UI, read};
use crate::json::ObjectWriter;
use crate::{AnyRecord, Error, Json, Message, Partition, RecordV1, Result};

/// A hash of each conversation that an export has written here, by which a later one knows its own work.
const MANIFEST: &str = ".turntree-export";
/// Where a conversation is put together, out of shinychat's sight.
pub(super) const STAGE: &str = ".turntree-stage";

/// The contents of `record.json` and the two journals.
type Files = [Option<Vec<u8>>; 3];
const NAMES: [&str; 3] = [RECORD, TURNS, UI];

pub(crate) enum Written {
    New,
    Replaced,
    Same,
}

pub(crate) struct Directory {
    root: PathBuf,
    /// Locked, so that two exports take turns.
    manifest: File,
    own: HashSet<String>,
}

impl Directory {
    pub(crate) fn open(root: &Path) -> Result<Self> {
        let open = || {
            fs::create_dir_all(root)?;
            let manifest = File::options().read(true).append(true).create(true).open(root.join(MANIFEST))?;
            manifest.lock()?;
            let own = io::read_to_string(&manifest)?.lines().map(str::to_owned).collect();
            Ok(Self { root: root.to_owned(), manifest, own })
        };
        open().map_err(|error| Error::io(root, error))
    }

    /// Without `overwrite`, it refuses to replace files that no export wrote, or that have changed since.
    pub(crate) fn write(
        &mut self,
        partition: &Partition,
        record: &AnyRecord,
        overwrite: bool,
    ) -> Result<Written> {
        let id = &record.header().id;
        let (files, writer) = match record {
            AnyRecord::V1(record) => v1_files(record),
            AnyRecord::V2(record) => ([Some(record.to_json().as_str().into()), None, None], Writer::Python),
        };
        let Some([chat, scope]) = writer.directories(partition).filter(|_| names::is_id(id)) else {
            return Err(Error::operation(
                "shinychat has no directory for this id or partition; export it as JSON Lines",
            ));
        };
        let place = [chat.as_str(), &scope, id].join("/");
        let target = self.root.join(&place);
        let mut old = Files::default();
        for (bytes, name) in old.iter_mut().zip(NAMES) {
            *bytes = read::file(&target.join(name))?;
        }
        let is_new = old.iter().all(Option::is_none);
        if old == files {
            return Ok(Written::Same);
        } else if !is_new && !overwrite && !self.own.contains(&mark(&place, &old)) {
            return Err(Error::operation(format!(
                "{target:?} holds files that no export wrote; overwrite them with force"
            )));
        }
        let written =
            writeln!(self.manifest, "{}", mark(&place, &files)).and_then(|()| self.install(&target, &files));
        written.map_err(|error| Error::io(&target, error))?;
        Ok(if is_new { Written::New } else { Written::Replaced })
    }

    /// Makes the conversation's three files appear together.
    fn install(&self, target: &Path, files: &Files) -> io::Result<()> {
        let stage = self.root.join(STAGE);
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        if builder.create(&stage).is_err() {
            fs::remove_dir_all(&stage)?;
            builder.create(&stage)?;
        }
        for (name, bytes) in NAMES.iter().zip(files) {
            bytes.as_ref().map_or(Ok(()), |bytes| write_file(&stage.join(name), bytes))?;
        }
        if !target.exists() {
            return builder
                .recursive(true)
                .create(target.parent().unwrap_or(target))
                .and_then(|()| fs::rename(&stage, target));
        }
        // Without its record the directory holds no conversation, so nobody reads a mixture of the two.
        for name in NAMES.iter().filter(|name| target.join(name).exists()) {
            fs::remove_file(target.join(name))?;
        }
        for (name, _) in NAMES.iter().zip(files).rev().filter(|(_, bytes)| bytes.is_some()) {
            fs::rename(stage.join(name), target.join(name))?;
        }
        fs::remove_dir(&stage)
    }

    /// Waits until all that was written is on disk.
    pub(crate) fn finish(self) -> Result<()> {
        #[cfg(target_os = "linux")]
        rustix::fs::syncfs(&self.manifest).map_err(|error| Error::io(&self.root, error.into()))?;
        #[cfg(all(unix, not(target_os = "linux")))]
        rustix::fs::sync();
        #[cfg(not(unix))]
        self.manifest.sync_all().map_err(|error| Error::io(&self.root, error))?;
        Ok(())
    }
}

fn write_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(bytes)?;
    // Unix syncs the whole export at its end, with one call that other systems lack.
    if cfg!(unix) { Ok(()) } else { file.sync_all() }
}

fn mark(place: &str, files: &Files) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in files.iter().map(|bytes| bytes.as_deref().unwrap_or_default()).chain([place.as_bytes()]) {
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
    }
    hasher.finalize().to_hex()[..32].to_owned()
}

/// The files, and the package that can read them: only R can use R's turns.
fn v1_files(record: &RecordV1) -> (Files, Writer) {
    let (mut turns, mut ui, mut seq, mut writer) = (String::new(), String::new(), 0, Writer::Python);
    let outline = record.write_with(|node, out| {
        let first = seq;
        for turn in node.turns.elements() {
            writer = if turn.is_object() { writer } else { Writer::R };
            _ = writeln!(turns, r#"{{"seq":{seq},"data":{}}}"#, turn.to_portable());
            seq += 1;
        }
        if let Some(messages) = &node.ui {
            let line = Json::object([
                ("node_id", node.id().as_str().into()),
                ("data", Json::array(messages.iter().map(Message::json))),
            ]);
            _ = writeln!(ui, "{}", line.to_portable());
        }
        let id = |node: Option<crate::NodeRef<'_, crate::V1Node>>| {
            node.map_or_else(Json::null, |node| node.id().as_str().into())
        };
        let mut object = ObjectWriter::new(out);
        object.json("parent", &id(node.parent()));
        object.json("children", &Json::array(node.children().map(|child| id(Some(child)))));
        object.json("turn_ids", &Json::array((first..seq).map(Json::from)));
        object.json("selected_child", &id(node.selected_child()));
        object.members(&node.extra);
        object.end();
    });
    ([Some(outline.as_str().into()), Some(turns.into()), Some(ui.into())], writer)
}
