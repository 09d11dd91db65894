//! Encrypts rows with AES-256-GCM-SIV, each bound to its store, its table and its key.
//!
//! That cipher stays safe when a nonce repeats: it then shows only whether the two texts are equal. So a row's
//! nonce comes from its place, which needs no bytes on disk, and no state for a fork or a backup to duplicate.

use aes_gcm_siv::{AeadInOut, Aes256GcmSiv, KeyInit, Nonce};
use smallvec::SmallVec;

use super::EncryptionKey;
use crate::backend::Table;
use crate::{Error, Result};

const TAG_LEN: usize = 16;

pub(super) struct ValueCipher(Aes256GcmSiv);

impl ValueCipher {
    pub(super) fn new(key: &EncryptionKey, store_id: &[u8]) -> Self {
        Self(Aes256GcmSiv::new(&key.derive("turntree 2 rows", store_id).into()))
    }

    pub(super) fn encrypt(&self, table: Table, stored_key: &[u8], value: &[u8]) -> Result<Vec<u8>> {
        let (nonce, place) = nonce_and_place(table, stored_key);
        let mut stored = Vec::with_capacity(value.len() + TAG_LEN);
        stored.extend_from_slice(value);
        let tag = (self.0.encrypt_inout_detached(&nonce, &place, stored.as_mut_slice().into()))
            .map_err(|_| Error::operation("a row is too large to encrypt"))?;
        stored.extend_from_slice(&tag);
        Ok(stored)
    }

    /// Decrypts into `buffer`. There is no value unless this store wrote these very bytes in this place.
    pub(super) fn decrypt<'b>(
        &self,
        table: Table,
        stored_key: &[u8],
        stored: &[u8],
        buffer: &'b mut Vec<u8>,
    ) -> Option<&'b [u8]> {
        let (nonce, place) = nonce_and_place(table, stored_key);
        let (text, tag) = stored.split_last_chunk::<TAG_LEN>()?;
        text.clone_into(buffer);
        self.0.decrypt_inout_detached(&nonce, &place, buffer.as_mut_slice().into(), &(*tag).into()).ok()?;
        Some(buffer)
    }
}

fn nonce_and_place(table: Table, stored_key: &[u8]) -> (Nonce, SmallVec<[u8; 96]>) {
    let mut place = SmallVec::from_slice(table.name().as_bytes());
    place.push(0);
    place.extend_from_slice(stored_key);
    let [nonce @ .., _, _, _, _] = xxhash_rust::xxh3::xxh3_128(&place).to_le_bytes();
    (nonce.into(), place)
}
