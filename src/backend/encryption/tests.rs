//! What only someone who can reach the stored rows sees, or can do.

use std::collections::BTreeSet;
use std::path::Path;

use super::row_keys::KeyCipher;
use super::row_values::ValueCipher;
use super::{EncryptionKey, Guarded, label};
use crate::backend::{Backend, Bounds, Key, Options, Table, open};
use crate::{Error, Partition, Store};

fn secret() -> EncryptionKey {
    EncryptionKey::from([7; 32])
}

fn ada() -> Partition {
    Partition::new("chat", "ada")
}

fn rows(backend: &dyn Backend, table: Table) -> Vec<(Key, Vec<u8>)> {
    let mut rows = Vec::new();
    let mut visit = |key: &[u8], value: &[u8]| {
        rows.push((Key::from_slice(key), value.to_vec()));
        Ok(())
    };
    backend.read(&mut |tx| tx.scan(table, &[], &mut visit)).unwrap();
    rows
}

fn store_of_two(path: &Path) -> Store {
    let store = Store::options().key(secret()).open(path).unwrap();
    ["a", "b"].into_iter().for_each(|id| store.create(&ada(), id, "Tides").unwrap());
    store
}

/// Keys whose fields are each one of a few values, the bytes that pad bounds among them.
fn keys_of(table: Table) -> BTreeSet<Key> {
    let key = |choice: usize| {
        let [a, b, c, d] = [1, 3, 9, 27].map(|step| choice / step % 3);
        let (partition, hash, end) =
            ([[0; 16], [1; 16], [9; 16]][a], [[1; 16], [2; 16], [9; 16]][b], d as u8);
        let time = [(1u64 << 63) - 256, (1 << 63) - 1, 1 << 63][c].to_be_bytes();
        let rest =
            if table == Table::Listing { [&time[..], &[end + 1; 16]].concat() } else { vec![0, 0, 0, end] };
        Key::from_slice(&[&partition[..], &hash, &rest].concat()[..table.key_len()])
    };
    (0..81).map(key).collect()
}

#[test]
fn hidden_keys_come_back_and_stay_within_their_prefixes() {
    let cipher = KeyCipher::new(&secret(), &[1; 16]);
    for table in Table::ALL {
        let keys = keys_of(table);
        let lens = if table == Table::Listing { [0, 16, 32, 40, 56] } else { [0, 16, 32, 36, 36] };
        for key in &keys {
            assert_eq!(cipher.reveal(table, &cipher.hide(table, key)), *key);
            for len in lens.into_iter().filter(|&len| len <= key.len()) {
                let bounds = cipher.hide_bounds(table, &Bounds::prefix(table, &key[..len]));
                for other in &keys {
                    assert_eq!(bounds.contains(&cipher.hide(table, other)), other.starts_with(&key[..len]));
                }
            }
        }
    }
}

#[test]
fn numbers_and_times_keep_their_order() {
    let cipher = KeyCipher::new(&secret(), &[1; 16]);
    for (table, ordered) in [(Table::Tree, 36), (Table::Listing, 40)] {
        let keys = keys_of(table);
        for key in &keys {
            let first = Bounds::prefix(table, &key[..ordered]).first;
            let bounds = Bounds { first, ..Bounds::prefix(table, &key[..32]) };
            let hidden = cipher.hide_bounds(table, &bounds);
            assert!(keys.iter().all(|key| hidden.contains(&cipher.hide(table, key)) == bounds.contains(key)));
        }
    }
}

#[test]
fn equal_hashes_look_different_in_other_partitions_tables_and_stores() {
    let mut seen = BTreeSet::new();
    for store_id in [[1; 16], [2; 16]] {
        let cipher = KeyCipher::new(&secret(), &store_id);
        for table in Table::ALL.into_iter().filter(|&table| table != Table::Partitions) {
            for partition in [1, 2] {
                let mut key = Key::from_elem(5, table.key_len());
                key[0] = partition;
                assert!(seen.insert(cipher.hide(table, &key)[16..32].to_vec()));
            }
        }
    }
}

#[test]
fn a_value_is_bound_to_its_store_table_and_key_and_to_every_bit() {
    let [own, other] = [[1; 16], [2; 16]].map(|store_id| ValueCipher::new(&secret(), &store_id));
    let (stored, buffer) = (own.encrypt(Table::Tree, b"key", b"High tide").unwrap(), &mut Vec::new());
    assert_eq!(own.decrypt(Table::Tree, b"key", &stored, buffer), Some(&b"High tide"[..]));
    assert_eq!(other.decrypt(Table::Tree, b"key", &stored, buffer), None);
    assert_eq!(own.decrypt(Table::Exchanges, b"key", &stored, buffer), None);
    assert_eq!(own.decrypt(Table::Tree, b"kez", &stored, buffer), None);
    for bit in 0..stored.len() * 8 {
        let mut flipped = stored.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(own.decrypt(Table::Tree, b"key", &flipped, buffer), None);
        assert_eq!(own.decrypt(Table::Tree, b"key", &stored[..bit / 8], buffer), None);
    }
}

#[test]
fn a_plain_or_moved_row_is_damage_and_the_rest_can_be_rescued() {
    for is_plain in [true, false] {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("store");
        let (store, table) = (store_of_two(&path), Table::Conversations);
        let backend = Guarded::open(&path, Options::default(), Some(&secret())).unwrap();
        let (plain, stored) = (rows(&backend, table), rows(backend.stored(), table));
        let forged = if is_plain { &plain[0].1 } else { &stored[1].1 };
        backend.stored().write(&mut |tx| tx.put(table, &stored[0].0, forged)).unwrap();

        let is_damaged = |id: &&str| matches!(store.turns(&ada(), id, None), Err(Error::Corrupt { .. }));
        assert_eq!(["a", "b"].into_iter().filter(is_damaged).count(), 1);
        assert_ne!(store.verify().unwrap().damage, []);
        let rescued = Store::options().key(secret()).open(directory.path().join("rescued")).unwrap();
        assert_eq!(store.copy(&rescued, &Default::default()).unwrap().added, 1);
    }
}

#[test]
fn no_key_of_a_plain_store_is_in_an_encrypted_one() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("store");
    store_of_two(&path);
    let backend = Guarded::open(&path, Options::default(), Some(&secret())).unwrap();
    let pieces = |backend: &dyn Backend| -> BTreeSet<Vec<u8>> {
        let keys = Table::ALL.into_iter().flat_map(|table| rows(backend, table)).map(|(key, _)| key);
        keys.flat_map(|key| key.windows(8).map(<[u8]>::to_vec).collect::<Vec<_>>()).collect()
    };
    let plain = pieces(&backend);
    assert!(plain.len() > 50 && plain.is_disjoint(&pieces(backend.stored())));
}

#[test]
fn one_copy_of_the_label_is_enough_and_verify_misses_the_other() {
    for table in [Table::Partitions, Table::Listing] {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("store");
        store_of_two(&path);
        let stored = open(&path, false).unwrap();
        let (key, _) =
            rows(&*stored, table).into_iter().find(|(key, _)| label::is_label(table, key)).unwrap();
        stored.write(&mut |tx| tx.put(table, &key, b"damaged")).unwrap();

        assert!(matches!(Store::open(&path), Err(Error::MissingKey { .. })));
        let found = Store::options().key(secret()).open(&path).unwrap().verify().unwrap();
        assert_eq!((found.conversations, found.damage.len()), (2, 1));
    }
}
