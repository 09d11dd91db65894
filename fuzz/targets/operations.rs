//! Sequences of operations, against the tests' model.
#![no_main]

#[path = "../../tests/it/model.rs"]
mod model;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let directory = tempfile::tempdir().unwrap();
    let open = || turntree::Store::open(directory.path().join("store")).unwrap();
    model::run(open, &("chat", "ada").into(), model::Script(bytes));
});
