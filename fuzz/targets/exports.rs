//! Other programs' exports, as a file or a zip, into a store and out again in every format.
#![no_main]

use std::io::{Cursor, Write};

use turntree::{Format, Store, TransferOptions};
use zip::write::SimpleFileOptions;

/// A change to a zip's bytes rarely gets past its checksums. So an input that starts with a NUL stands for a
/// zip, and has a NUL before each file's name and before its content.
fn zipped(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut parts = bytes.strip_prefix(b"\0")?.split(|&byte| byte == 0);
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    while let Some(name) = parts.next() {
        zip.start_file(String::from_utf8_lossy(name), SimpleFileOptions::default()).ok()?;
        zip.write_all(parts.next().unwrap_or_default()).unwrap();
    }
    Some(zip.finish().unwrap().into_inner())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (directory, options) = (tempfile::tempdir().unwrap(), TransferOptions::default());
    let source = [directory.path().join("export")];
    std::fs::write(&source[0], zipped(bytes).as_deref().unwrap_or(bytes)).unwrap();
    let store = Store::open(directory.path().join("store")).unwrap();
    if !store.import(&source, &options).is_ok_and(|tally| tally.added > 0) {
        return;
    }
    assert_eq!(store.import(&source, &options).unwrap().added, 0);
    assert_eq!(store.verify().unwrap().damage, []);
    for format in [Format::Markdown, Format::Html, Format::OpenAi, Format::Preferences, Format::Messages] {
        let mut out = Vec::new();
        assert_eq!(store.export_lines(&mut out, format, &options).unwrap().failed, 0);
        let text = String::from_utf8(out).unwrap();
        match format {
            Format::Html => assert!(!text.contains("<script")),
            Format::Messages => text.lines().for_each(|row| _ = row.parse::<serde_json::Value>().unwrap()),
            _ => {}
        }
    }
    store.search_all(&options.selection, "\"é a\" 한", None).unwrap();
});
