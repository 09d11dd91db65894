//! LangGraph's values, which are taken apart and displayed without being trusted.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| turntree::langgraph::check_msgpack(bytes));
