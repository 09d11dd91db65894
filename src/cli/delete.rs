//! Commands that delete.

use std::path::PathBuf;

use super::args::{Delete, Partitions, Prune};
use super::terminal::{self, print_json};
use super::{Exit, Out, quantity, read, status};
use crate::{Describe, Error, Json, ListEntry, Partition, Selection};

type Listed = [(Partition, ListEntry)];

pub(super) fn delete(Delete { of, id, consent }: &Delete, out: Out<'_>) -> Exit {
    let store = of.whole.place.open()?;
    if let Some(id) = id {
        let partition = read::locate(&store, &of.names, id)?;
        // Damage elsewhere in the partition must not stand in the way.
        let listed = store
            .list_all(&Selection { id: Some(id.clone()), ..(&partition).into() }, None, None)
            .unwrap_or_default();
        if !consent.dry_run && !store.delete(&partition, id)? {
            return Err(read::missing(id));
        }
        let folders = store.legacy_folders(&partition, Some(id));
        return report(of, (1, &listed), &folders, consent.dry_run, out);
    }
    let lists = store.select_all(&of.names.select(None))?.partitions;
    let listed: Vec<_> = lists
        .iter()
        .flat_map(|list| list.entries.iter().map(|entry| (list.partition.clone(), entry.clone())))
        .collect();
    let folders: Vec<_> = lists.iter().flat_map(|list| store.legacy_folders(&list.partition, None)).collect();
    if listed.is_empty() {
        return Err(Error::NothingSelected.into());
    } else if consent.dry_run {
        return report(of, (listed.len() as u64, &listed), &folders, true, out);
    }
    consent.ask(&format!(
        "delete {} in {}",
        total(listed.len() as u64, &listed),
        quantity::count(lists.len() as u64, "partition")
    ))?;
    let deleted =
        lists.iter().map(|list| store.delete_partition(&list.partition)).sum::<crate::Result<u64>>()?;
    report(of, (deleted, &listed), &folders, false, out)
}

pub(super) fn prune(
    Prune { of, older_than, max_size, max_partition_size, consent }: &Prune,
    out: Out<'_>,
) -> Exit {
    let store = of.whole.place.open()?;
    let mut doomed = store.prune(&crate::Prune {
        selection: of.names.select(None),
        unused_since: older_than.clone(),
        max_partition_bytes: *max_partition_size,
        max_bytes: *max_size,
        dry_run: true,
    })?;
    if !consent.dry_run && !doomed.is_empty() {
        consent.ask(&format!("delete {}", total(doomed.len() as u64, &doomed)))?;
        doomed = store.delete_listed(&doomed)?;
    }
    let folders: Vec<_> = doomed
        .iter()
        .flat_map(|(partition, entry)| store.legacy_folders(partition, Some(&entry.id)))
        .collect();
    report(of, (doomed.len() as u64, &doomed), &folders, consent.dry_run, out)
}

fn total(count: u64, listed: &Listed) -> String {
    format!(
        "{} ({})",
        quantity::count(count, "conversation"),
        quantity::size(listed.iter().map(|(_, entry)| entry.size_bytes).sum())
    )
}

/// `folders` are those of the legacy directory that hold the same conversations.
fn report(
    of: &Partitions,
    (count, listed): (u64, &Listed),
    folders: &[PathBuf],
    dry_run: bool,
    out: Out<'_>,
) -> Exit {
    let folders = folders.iter().map(|folder| folder.to_string_lossy());
    if of.whole.json {
        let fields = [
            ("dry_run", dry_run.into()),
            ("deleted", (count as i64).into()),
            ("conversations", Describe::describe_all(listed)),
            ("legacy_folders", Json::array(folders.map(|folder| Json::from(&*folder)))),
        ];
        return print_json(out, &Json::object(fields));
    }
    if dry_run && !listed.is_empty() {
        read::print_entries(out, listed)?;
    }
    writeln!(out, "{} {}", total(count, listed), if dry_run { "would be deleted" } else { "deleted" })?;
    if folders.len() > 0 {
        writeln!(out, "shinychat's own files are never changed. To erase the text, also remove:")?;
    }
    for folder in folders {
        writeln!(out, "  {}", terminal::plain(&folder))?;
    }
    Ok(status::OK)
}
