//! The frames of the file's log.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| turntree::fuzzing::read_log(bytes));
