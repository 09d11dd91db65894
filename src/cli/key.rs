//! Where the command finds keys. It takes none as an argument, which other users could see.

use std::path::Path;

use crate::{EncryptionKey, Error, Result};

/// What follows an error about a key that is missing or needless.
pub(super) const HINT: &str = "the command takes its key from --key-file, or else from TURNTREE_KEY";

/// The key in the file if one is named, and else in the environment. An empty variable is a bad key, since
/// a secret that failed to arrive must not leave a new store plain.
pub(super) fn given(file: Option<&Path>) -> Result<Option<EncryptionKey>> {
    let variable = || Some(std::env::var_os("TURNTREE_KEY")?.to_string_lossy().parse());
    file.map(read).or_else(variable).transpose()
}

pub(super) fn read(file: &Path) -> Result<EncryptionKey> {
    if file.to_string_lossy().parse::<EncryptionKey>().is_ok() {
        return Err(Error::operation("that option names a file, and was given a key; put the key in a file"));
    }
    EncryptionKey::from_file(file)
}
