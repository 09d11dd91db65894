//! Values stored once per partition, under a hash of their content.

use bincode::{Decode, Encode};

use super::{Effort, Frame, row};
use crate::Result;
use crate::backend::Table;

/// The first 160 bits of the BLAKE3 hash of a value's text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub(crate) struct Address(pub(crate) [u8; 20]);

impl Address {
    pub(crate) fn of(text: &[u8]) -> Self {
        let mut address = [0; 20];
        blake3::Hasher::new().update(text).finalize_xof().fill(&mut address);
        Self(address)
    }
}

/// The header of a row of the table `shared`.
#[derive(Debug, Encode, Decode)]
pub(crate) struct SharedValue {
    /// The payload is the bytes that the text spells in base64.
    base64: bool,
    frame: Frame,
}

impl SharedValue {
    pub(crate) fn encode(key: &[u8], text: &[u8]) -> Result<Vec<u8>> {
        // Whole groups with no padding always spell back the same.
        let whole_groups = text.len().is_multiple_of(4) && !matches!(text.first(), Some(b'"' | b'{'));
        let bytes = whole_groups.then(|| base64_simd::STANDARD_NO_PAD.decode_to_vec(text).ok()).flatten();
        let mut payload = Vec::new();
        let frame = Frame::pack(bytes.as_deref().unwrap_or(text), &[], Effort::Tight, &mut payload);
        row::encode(Table::Shared, key, &Self { base64: bytes.is_some(), frame }, &payload)
    }

    /// The length of the value's text.
    pub(crate) fn text_bytes(key: &[u8], row: &[u8]) -> Result<usize> {
        let (Self { base64, frame }, _) = row::decode(Table::Shared, key, row)?;
        Ok(if base64 { frame.plain_len() / 3 * 4 } else { frame.plain_len() })
    }

    pub(crate) fn decode(key: &[u8], row: &[u8]) -> Result<Vec<u8>> {
        let (Self { base64, frame }, payload) = row::decode(Table::Shared, key, row)?;
        let bytes = frame.unpack(payload, &[])?;
        Ok(if base64 { base64_simd::STANDARD_NO_PAD.encode_type(bytes) } else { bytes })
    }
}
