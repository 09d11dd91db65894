//! Alters a conversation's rows and then makes every checksum agree, so that a fuzzer reaches the decoders.

use super::{Changes, Head};
use crate::backend::Table;
use crate::codec::row;

/// Each four bytes of `edits` pick a row, a place in it, and a byte to put there.
pub(crate) fn edit(mut rows: Vec<&mut Vec<u8>>, edits: &[u8]) {
    for &[which, high, low, byte] in edits.as_chunks().0 {
        let count = rows.len();
        let row = &mut rows[usize::from(which & 63) % count];
        let at = usize::from(u16::from_be_bytes([high, low])) % row.len().max(1);
        match which >> 6 {
            0 => row.insert(at, byte),
            1 if at < row.len() => _ = row.remove(at),
            _ => row.iter_mut().skip(at).take(1).for_each(|old| *old = byte),
        }
    }
}

/// Puts a new checksum where a row has the old one.
pub(crate) fn replace_number(row: &mut [u8], [old, new]: [u64; 2]) {
    if let Some(at) = memchr::memmem::find(row, &old.to_le_bytes()) {
        row[at..at + 8].copy_from_slice(&new.to_le_bytes());
    }
}

/// The rows after an [`edit`].
pub(crate) fn forge(rows: &Changes, edits: &[u8]) -> Changes {
    let slot = rows.slot;
    let shared =
        rows.acquired.iter().map(|(address, row)| (Table::Shared, slot.partition.shared(*address), row));
    let own = rows.puts().map(|(table, key, row)| (table, key.clone(), row));
    let mut all: Vec<_> = shared
        .chain(own)
        .map(|(table, key, row)| (table, key, row[..row.len() - 4].to_vec(), row::fingerprint(row)))
        .collect();
    edit(all.iter_mut().map(|(_, _, bytes, _)| bytes).collect(), edits);

    // Each row comes before those that vouch for it.
    all.sort_by_key(|&(table, ..)| [Table::Tree, slot.table].iter().position(|&own| own == table));
    let (mut forged, mut fingerprints, mut checksum) = (Changes::new(slot), Vec::new(), 0u64);
    for (table, key, mut bytes, before) in all {
        fingerprints.iter().for_each(|&change| replace_number(&mut bytes, change));
        let sealed = row::seal(table, &key, bytes);
        match table {
            Table::Exchanges => fingerprints.push([before, row::fingerprint(&sealed)]),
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
