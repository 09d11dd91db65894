//! Other programs' exports, as a file or a zip, into a store and out again in every format.
#![no_main]

use turntree::{Format, Store, TransferOptions};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (directory, options) = (tempfile::tempdir().unwrap(), TransferOptions::default());
    let source = [directory.path().join("export")];
    std::fs::write(&source[0], bytes).unwrap();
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
