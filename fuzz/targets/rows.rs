//! Rows that are damaged under checksums that agree.
#![no_main]

use std::sync::LazyLock;

use turntree::fuzzing::Rows;
use turntree::{AnyRecord, Json, Message, NewExchange};

/// Conversations whose rows have shared values, patches, and each kind of compression.
static ROWS: LazyLock<Vec<Rows>> = LazyLock::new(|| {
    let v1 = AnyRecord::parse(include_str!("../seeds/records/v1.json")).unwrap();
    let AnyRecord::V2(v2) = AnyRecord::parse(include_str!("../seeds/records/v2.json")).unwrap() else {
        panic!()
    };
    let (mut large, mut tiny) = (v2.clone(), turntree::Record::new("c", ""));
    let numbers: String = (0..2500).map(|number| format!("{} ", number * number % 9973)).collect();
    let messages = vec![
        Message::assistant(&numbers),
        Message::assistant(&numbers),
        Message::assistant("YWJj".repeat(200)),
    ];
    large.append(&NewExchange { id: Some("large".into()), messages, ..NewExchange::default() }).unwrap();
    tiny.capture_turns("n_0000", &Json::parse(r#"[{"a":1}]"#).unwrap(), None).unwrap();
    [v1, v2.into(), large.into(), tiny.into()].iter().map(|record| Rows::of(record).unwrap()).collect()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&which, edits)) = bytes.split_first() else { return };
    match ROWS[usize::from(which) % ROWS.len()].read_damaged(edits) {
        Ok(AnyRecord::V1(record)) => _ = record.upgrade().record.to_json().tokens().count(),
        Ok(AnyRecord::V2(record)) => _ = (record.downgrade(), record.to_json().tokens().count()),
        Err(error) => assert!(matches!(error, turntree::Error::Corrupt { .. }), "{error}"),
    }
});
