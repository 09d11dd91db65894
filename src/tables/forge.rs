//! Alters a conversation's rows and then makes every checksum agree, so that a fuzzer reaches the decoders.

use super::{Changes, Head};
use crate::backend::Table;
use crate::codec::row;

/// Each four bytes of `edits` pick a row, a place in it, and a byte to put there.
pub(crate) fn forge(rows: &Changes, edits: &[u8]) -> Changes {
    let slot = rows.slot;
    let shared =
        rows.acquired.iter().map(|(address, row)| (Table::Shared, slot.partition.shared(*address), row));
    let own = rows.puts().map(|(table, key, row)| (table, key.clone(), row));
    let mut all: Vec<_> = shared
        .chain(own)
        .map(|(table, key, row)| (table, key, row[..row.len() - 4].to_vec(), row::fingerprint(row)))
        .collect();
    for &[which, high, low, byte] in edits.as_chunks().0 {
        let count = all.len();
        let row = &mut all[usize::from(which & 63) % count].2;
        let at = usize::from(u16::from_be_bytes([high, low])) % row.len().max(1);
        match which >> 6 {
            0 => row.insert(at, byte),
            1 if at < row.len() => _ = row.remove(at),
            _ => row.iter_mut().skip(at).take(1).for_each(|old| *old = byte),
        }
    }

    // Each row comes before those that vouch for it.
    all.sort_by_key(|&(table, ..)| [Table::Tree, slot.table].iter().position(|&own| own == table));
    let (mut forged, mut fingerprints, mut checksum) = (Changes::new(slot), Vec::<[[u8; 8]; 2]>::new(), 0u64);
    for (table, key, mut bytes, before) in all {
        for [old, new] in &fingerprints {
            if let Some(at) = memchr::memmem::find(&bytes, old) {
                bytes[at..at + 8].copy_from_slice(new);
            }
        }
        let sealed = row::seal(table, &key, bytes);
        match table {
            Table::Exchanges => fingerprints.push([before, row::fingerprint(&sealed)].map(u64::to_le_bytes)),
            Table::Tree => checksum = checksum.wrapping_add(row::fingerprint(&sealed)),
            Table::Shared => {}
            _ => _ = Head::decode(slot, &sealed).and_then(|head| forged.set_head(Head { checksum, ..head })),
        }
        if table != slot.table {
            forged.put(table, key, sealed);
        }
    }
    forged
}
