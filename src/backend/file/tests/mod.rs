use std::path::PathBuf;

use tempfile::TempDir;

fn place() -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().canonicalize().unwrap().join("chats.turntree");
    (directory, path)
}

crate::backend::contract::contract_tests!(Some(place()));
