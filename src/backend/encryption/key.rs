//! The secret that a user gives.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::{Error, Result};

/// The 32 random bytes that encrypt a store. It is never printed, and parses from 64 hex digits.
///
/// ```
/// use turntree::{EncryptionKey, Error, Store};
///
/// # let directory = tempfile::tempdir().unwrap();
/// # let (path, digits) = (directory.path().join("chats.turntree"), "5e".repeat(32));
/// let key: EncryptionKey = digits.parse()?;
/// Store::options().key(key).open(&path)?;
/// assert!(matches!(Store::open(&path), Err(Error::MissingKey { .. })));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct EncryptionKey([u8; 32]);

impl EncryptionKey {
    /// Takes the 32 bytes themselves, or 64 hex digits.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        bytes.try_into().map(Self).or_else(|_| Self::from_hex(bytes))
    }

    /// Reads a file of 64 hex digits, or of 32 bytes that are not text.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let bytes = std::fs::read(&path).map_err(|error| Error::io(&path, error))?;
        str::from_utf8(&bytes).map_or_else(|_| Self::from_bytes(&bytes), str::parse)
    }

    fn from_hex(digits: &[u8]) -> Result<Self> {
        blake3::Hash::from_hex(digits.trim_ascii()).map(|key| Self(key.into())).map_err(|_| Error::InvalidKey)
    }

    /// A key that serves one purpose in one store.
    pub(super) fn derive(&self, purpose: &str, store_id: &[u8]) -> [u8; 32] {
        blake3::Hasher::new_derive_key(purpose).update(&self.0).update(store_id).finalize().into()
    }
}

impl From<[u8; 32]> for EncryptionKey {
    fn from(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }
}

impl FromStr for EncryptionKey {
    type Err = Error;

    fn from_str(digits: &str) -> Result<Self> {
        Self::from_hex(digits.as_bytes())
    }
}

impl fmt::Debug for EncryptionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EncryptionKey").finish_non_exhaustive()
    }
}
