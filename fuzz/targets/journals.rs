//! A v1 conversation's three files, with a NUL between each and the next.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut files = bytes.splitn(3, |&byte| byte == 0);
    let [record, turns, ui] = [(); 3].map(|()| files.next().unwrap_or_default());
    if let Ok(record) = turntree::fuzzing::read_directory(record, turns, ui) {
        turntree_fuzz::check(&record);
    }
});
