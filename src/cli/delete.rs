//! Commands that delete.

use std::path::PathBuf;

use super::args::{Delete, Partitions, Prune};
use super::terminal::{self, print_json};
use super::{Exit, Failure, Out, quantity, read, status};
use crate::{Describe, Error, Json, ListEntry, Partition, Selection, Store};

type Listed = [(Partition, ListEntry)];

pub(super) fn delete(Delete { of, id, consent }: &Delete, out: Out<'_>) -> Exit {
    let store = of.whole.place.open()?;
    // What the app has already deleted may still have folders.
    let found_nothing = |failure: Failure, out: Out<'_>| {
        let folders = folders(&store, &of.names.select(id.as_ref()), &[])?;
        if !folders.is_empty() {
            report(of, (0, &[]), &folders, consent.dry_run, out)?;
        }
        Err(failure)
    };
    if let Some(id) = id {
        let partition = match read::locate(&store, &of.names, id) {
            Err(missing @ Failure::Store(Error::ConversationNotFound { .. })) => {
                return found_nothing(missing, out);
            }
            located => located?,
        };
        // Damage elsewhere in the partition must not stand in the way.
        let listed = store
            .list_all(&Selection { id: Some(id.clone()), ..(&partition).into() }, None, None)
            .unwrap_or_default();
        if !consent.dry_run && !store.delete(&partition, id)? {
            return found_nothing(read::missing(id), out);
        }
        return report(of, (1, &listed), &store.legacy_folders(&partition, Some(id))?, consent.dry_run, out);
    }
    let selection = of.names.select(None);
    let lists = store.select_all(&selection)?.partitions;
    let listed: Vec<_> = lists
        .iter()
        .flat_map(|list| list.entries.iter().map(|entry| (list.partition.clone(), entry.clone())))
        .collect();
    if listed.is_empty() {
        return found_nothing(Error::NothingSelected.into(), out);
    }
    let folders = folders(&store, &selection, &listed)?;
    if consent.dry_run {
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
    let ids: Vec<_> = doomed.iter().map(|(partition, entry)| (partition, Some(entry.id.as_str()))).collect();
    report(of, (doomed.len() as u64, &doomed), &store.legacy_folders_of(&ids)?, consent.dry_run, out)
}

/// The legacy folders of all that is selected, whether it is `listed` or was deleted before.
fn folders(store: &Store, selection: &Selection, listed: &Listed) -> crate::Result<Vec<PathBuf>> {
    let mut owners = store.legacy_owners(selection)?;
    owners.extend(listed.iter().map(|(partition, _)| partition.clone()));
    store.legacy_folders_of(&owners.iter().map(|owner| (owner, selection.id.as_deref())).collect::<Vec<_>>())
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
