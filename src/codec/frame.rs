//! Compression.

use std::cell::RefCell;

use bincode::{Decode, Encode};
use zstd::zstd_safe::{CCtx, DCtx};

use crate::{Error, Result, limits};

/// The most that one frame may hold: a value of the largest size, and some small ones.
const FRAME_BYTES: usize = limits::NODE_BYTES + (1 << 20);

const ZSTD_LEVEL: i32 = 1;

/// How hard to compress.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    /// For bytes that are too few to gain from it.
    None,
    /// For rows that are soon written again.
    Quick,
    /// For rows that stay.
    Tight,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Encode, Decode)]
enum Method {
    #[default]
    Stored,
    Lz4,
    Zstd,
}

/// How some bytes of a payload were compressed.
#[derive(Debug, Clone, Copy, Default, Encode, Decode)]
pub(crate) struct Frame {
    method: Method,
    plain_len: u32,
    packed_len: u32,
}

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

impl Frame {
    /// Appends `plain` to `payload`, compressed as if it followed `dictionary`.
    pub(crate) fn pack(plain: &[u8], dictionary: &[u8], effort: Effort, payload: &mut Vec<u8>) -> Self {
        let (method, packed) = match effort {
            Effort::None => (Method::Stored, None),
            _ if plain.len() < 64 => (Method::Stored, None),
            Effort::Quick => (Method::Lz4, Some(lz4_flex::block::compress_with_dict(plain, dictionary))),
            Effort::Tight => COMPRESSOR.with_borrow_mut(|zstd| {
                // zstd gives up if it cannot fit the buffer, and the bytes are then stored as they are.
                let mut packed = Vec::with_capacity(plain.len());
                let done = zstd.compress_using_dict(&mut packed, plain, dictionary, ZSTD_LEVEL);
                (Method::Zstd, done.is_ok().then_some(packed))
            }),
        };
        let (method, packed) = match &packed {
            Some(packed) if packed.len() < plain.len() => (method, packed.as_slice()),
            _ => (Method::Stored, plain),
        };
        payload.extend_from_slice(packed);
        Self { method, plain_len: plain.len() as u32, packed_len: packed.len() as u32 }
    }

    pub(crate) fn plain_len(self) -> usize {
        self.plain_len as usize
    }

    pub(crate) fn packed_len(self) -> usize {
        self.packed_len as usize
    }

    /// Reads the frame at the start of `payload`.
    pub(crate) fn unpack(self, payload: &[u8], dictionary: &[u8]) -> Result<Vec<u8>> {
        let len = self.plain_len();
        let packed = payload.get(..self.packed_len()).filter(|_| len <= FRAME_BYTES);
        let plain = packed.and_then(|packed| match self.method {
            Method::Stored => Some(packed.to_vec()),
            Method::Lz4 => lz4_flex::block::decompress_with_dict(packed, len, dictionary).ok(),
            Method::Zstd => DECOMPRESSOR.with_borrow_mut(|zstd| {
                let mut plain = Vec::with_capacity(len);
                zstd.decompress_using_dict(&mut plain, packed, dictionary).ok().map(|_| plain)
            }),
        });
        plain.filter(|plain| plain.len() == len).ok_or_else(|| Error::corrupt("a row cannot be decompressed"))
    }
}
