//! v1 and v2 JSON, with upgrade, downgrade, fold and the way through rows.
#![no_main]

use turntree::{AnyRecord, Json};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let json = Json::from_slice(bytes);
    if let Ok(theirs) = serde_json::from_slice::<serde_json::Value>(bytes) {
        assert_eq!(json.as_ref().unwrap().to_serde::<serde_json::Value>().unwrap(), theirs);
    }
    if let Ok(record) = json.and_then(|json| AnyRecord::from_json(&json)) {
        turntree_fuzz::check(&record);
    }
});
