//! Alters a conversation's rows and then makes every checksum agree, so that a fuzzer reaches the decoders.

use super::{Changes, Slot};
use crate::backend::{Key, Read, Table};
use crate::codec::row;
use crate::codec::rows::{HeadRow, RunRow};

/// Each four bytes of `edits` pick a row, a place in it, and a byte to put there.
pub(crate) fn forge(rows: &Changes, edits: &[u8]) -> Changes {
    let (slot, mut all) = (rows.slot, Vec::<(Table, Key, Vec<u8>)>::new());
    let shared: Vec<Key> = rows.acquired.iter().map(|(address, _)| slot.partition.shared(*address)).collect();
    let mut add = |table, key: &[u8], row: &[u8]| {
        all.push((table, Key::from_slice(key), row[..row.len() - 4].to_vec()));
        Ok(())
    };
    _ = rows.get(Table::Shared, &shared, &mut |at, row| add(Table::Shared, &shared[at], row));
    for table in [Table::Exchanges, Table::Tree, slot.table] {
        _ = rows.scan(table, &[], &mut |key, row| add(table, key, row));
    }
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

    let (mut forged, mut bodies, mut checksum) = (Changes::new(slot), Vec::new(), 0u64);
    for (table, key, bytes) in all {
        let body = bodies.iter().find(|(own, _)| *own == key).map(|&(_, fingerprint)| fingerprint);
        let sealed = row::seal(table, &key, vouch(slot, table, &bytes, body, checksum).unwrap_or(bytes));
        match table {
            Table::Exchanges => bodies.push((key.clone(), row::fingerprint(&sealed))),
            Table::Tree => checksum = checksum.wrapping_add(row::fingerprint(&sealed)),
            _ => {}
        }
        forged.put(table, key, sealed);
    }
    forged
}

/// The row with the fingerprints that it holds of other rows put right, if it is readable.
fn vouch(slot: Slot, table: Table, bytes: &[u8], body: Option<u64>, checksum: u64) -> Option<Vec<u8>> {
    if table == slot.table {
        return row::unsealed(&HeadRow { checksum, ..row::parse(table, bytes).ok()?.0 }, &[]).ok();
    }
    let (fingerprint, (mut run, inline)) = (body?, row::parse::<RunRow<'_>>(table, bytes).ok()?);
    run.body.fingerprint = fingerprint;
    row::unsealed(&run, inline).ok()
}
