//! Rows as redb entries.
//!
//! redb gives a large entry a page of the next power of two, so a value is cut into pieces that fill
//! their pages. The first is stored under the row's key, and the others under the key followed by their
//! number (from 1, as two big-endian bytes). A piece that fills a page exactly is followed by another,
//! which may be empty; any other piece is the last.

use std::ops::Bound;

use redb::{ReadableTable, TableDefinition, WriteTransaction};

use super::failure::{Attempt, Failure, call_out};
use super::log::{RowKey, Value};
use crate::backend::{Bounds, Key, Table};
use crate::{Error, Result, limits};

pub(super) type Bytes = &'static [u8];
pub(super) type Writable<'txn> = redb::Table<'txn, Bytes, Bytes>;
pub(super) type Cursor<'table> = redb::CursorMut<'table, Bytes, Bytes>;

pub(super) const PAGE: usize = 4 << 10;
const LARGEST_PAGE: usize = 64 << 10;
/// What a redb leaf with one entry holds besides its key and value.
const LEAF_HEADER: usize = 12;
/// Keeps piece numbers within their two bytes.
const LARGEST_VALUE: usize = 2 << 30;

pub(super) fn definition(table: Table) -> TableDefinition<'static, Bytes, Bytes> {
    TableDefinition::new(table.name())
}

pub(super) fn check_len(value: &[u8]) -> Result<()> {
    limits::check("a stored row", value.len(), LARGEST_VALUE)
}

fn is_continued(key: &[u8], piece: &[u8]) -> bool {
    let size = LEAF_HEADER + key.len() + piece.len();
    size >= PAGE && size.is_power_of_two()
}

fn piece_key(key: &[u8], number: u16) -> Key {
    let mut full = Key::from_slice(key);
    if number > 0 {
        full.extend_from_slice(&number.to_be_bytes());
    }
    full
}

/// How many of the `rest` bytes the next piece takes.
fn piece_len(key: &[u8], rest: usize) -> usize {
    let overhead = LEAF_HEADER + key.len();
    let size = overhead + rest;
    let page = size.next_power_of_two();
    if page <= LARGEST_PAGE && page - size < PAGE {
        rest
    } else {
        (1 << size.ilog2()).min(LARGEST_PAGE) - overhead
    }
}

fn damaged(table: Table, what: &str) -> Failure {
    Error::corrupt(format!("table {} has {what}", table.name())).into()
}

/// Visits a row's value, if there is one.
pub(super) fn get(
    entries: &impl ReadableTable<Bytes, Bytes>,
    table: Table,
    key: &[u8],
    found: impl FnOnce(&[u8]) -> Result<()>,
) -> Attempt {
    let Some(first) = entries.get(key)? else { return Ok(()) };
    let (mut value, mut joined) = (first.value(), Vec::new());
    if is_continued(key, value) {
        let mut rest = entries.range(piece_key(key, 1).as_slice()..)?;
        join(table, key, value, &mut rest, &mut joined)?;
        value = &joined;
    }
    call_out(|| found(value))
}

/// Visits the rows between the keys of `bounds`, for as long as `visit` returns true.
pub(super) fn range(
    entries: &impl ReadableTable<Bytes, Bytes>,
    table: Table,
    bounds: &Bounds,
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool>,
) -> Attempt {
    let is_whole = *bounds == Bounds::prefix(table, &[]);
    let last = piece_key(&bounds.last, u16::MAX);
    let mut range = if is_whole {
        entries.range(..)?
    } else {
        entries.range(bounds.first.as_slice()..=last.as_slice())?
    };
    let mut joined = Vec::new();
    let mut previous = Key::new();
    let mut count = 0;
    while let Some(entry) = range.next() {
        let (key, first) = entry?;
        let (key, mut value) = (key.value(), first.value());
        if key.len() != table.key_len() || !bounds.contains(key) || key <= previous.as_slice() {
            return Err(damaged(table, "a key out of place"));
        }
        previous = Key::from_slice(key);
        count += 1;
        if is_continued(key, value) {
            count += u64::from(join(table, key, value, &mut range, &mut joined)?);
            value = &joined;
        }
        if !call_out(|| visit(key, value))? {
            return Ok(());
        }
    }
    if is_whole && count != entries.len()? {
        return Err(damaged(table, "lost rows"));
    }
    Ok(())
}

/// Puts a whole value into `joined`, and returns how many pieces it took from `rest`.
fn join(
    table: Table,
    key: &[u8],
    first: &[u8],
    rest: &mut redb::Range<'_, Bytes, Bytes>,
    joined: &mut Vec<u8>,
) -> Attempt<u16> {
    joined.clear();
    joined.reserve(2 * first.len());
    joined.extend_from_slice(first);
    for (number, entry) in (1..=u16::MAX).zip(rest) {
        let (found, piece) = entry?;
        if found.value() != piece_key(key, number).as_slice() {
            break;
        }
        joined.extend_from_slice(piece.value());
        if !is_continued(found.value(), piece.value()) {
            return Ok(number);
        }
    }
    Err(damaged(table, "a row that lacks a piece"))
}

pub(super) fn put(entries: &mut Writable<'_>, key: &[u8], value: &[u8]) -> Attempt {
    if LEAF_HEADER + key.len() + value.len() < PAGE {
        let continued = has_next_piece(entries, key)?.unwrap_or(false);
        entries.insert(key, value)?;
        return if continued { remove_from(entries, key, 1) } else { Ok(()) };
    }
    // A plain insert can leave a piece sharing a leaf with its neighbours, which doubles the page.
    delete(entries, key)?;
    let mut cursor = entries.lower_bound_mut(Bound::Included(key))?;
    insert(&mut cursor, key, value)?;
    Ok(cursor.close()?)
}

/// Adds a row that belongs where the cursor stands.
pub(super) fn insert(cursor: &mut Cursor<'_>, key: &[u8], mut value: &[u8]) -> Attempt {
    check_len(value)?;
    for number in 0..=u16::MAX {
        let key = piece_key(key, number);
        let (piece, rest) = value.split_at(piece_len(&key, value.len()));
        cursor.insert_before(key.as_slice(), piece)?;
        if !is_continued(&key, piece) {
            break;
        }
        value = rest;
    }
    Ok(())
}

pub(super) fn delete(entries: &mut Writable<'_>, key: &[u8]) -> Attempt {
    remove_from(entries, key, 0)
}

fn remove_from(entries: &mut Writable<'_>, key: &[u8], first: u16) -> Attempt {
    for number in first..=u16::MAX {
        let key = piece_key(key, number);
        let Some(continued) = has_next_piece(entries, &key)? else { break };
        entries.remove(key.as_slice())?;
        if !continued {
            break;
        }
    }
    Ok(())
}

/// `None` if there is no such piece. This lookup must come before a change: where a damaged pointer makes
/// pages a loop, it fails, but redb's `insert` and `remove` overflow the stack.
fn has_next_piece(entries: &Writable<'_>, key: &[u8]) -> Attempt<Option<bool>> {
    Ok(entries.get(key)?.map(|piece| is_continued(key, piece.value())))
}

/// Makes these changes, which are best in key order.
pub(super) fn apply<'a>(
    transaction: &WriteTransaction,
    changes: impl IntoIterator<Item = (&'a RowKey, &'a Value)>,
) -> Attempt {
    let mut changes = changes.into_iter().peekable();
    while let Some(&(&(table, _), _)) = changes.peek() {
        let mut entries = transaction.open_table(definition(table))?;
        while let Some(((_, key), value)) = changes.next_if(|((next, _), _)| *next == table) {
            match value {
                Some(value) => put(&mut entries, key, value)?,
                None => delete(&mut entries, key)?,
            }
        }
    }
    Ok(())
}
