//! Commands about a store as a whole.

use super::args::{Backup, Whole};
use super::quantity::{count, size};
use super::terminal::{self, plain, print_json, print_table};
use super::{Exit, Out, ignore_closed_pipe, status};
use crate::{Describe, Error, Json, Store, Verification};

const LARGEST: usize = 10;

pub(super) fn stats(args: &Whole, out: Out<'_>) -> Exit {
    let stats = args.place.open()?.stats()?;
    if args.json {
        return print_json(out, &stats.describe());
    }
    let total = stats.total;
    let ratio = total.json_bytes as f64 / total.stored_bytes.max(1) as f64;
    writeln!(
        out,
        "Conversations  {} ({} as v1), and {} deleted or moved away",
        total.conversations, total.v1_conversations, total.deleted
    )?;
    if stats.legacy_conversations > 0 {
        let more = stats.legacy_conversations;
        writeln!(out, "Not imported   {more} more, only in the legacy directory and not counted below")?;
    }
    writeln!(out, "Exchanges      {}", total.exchanges)?;
    writeln!(out, "Partitions     {}", stats.partitions.len())?;
    writeln!(out, "As JSON        {}", size(total.json_bytes))?;
    writeln!(
        out,
        "Deduplicated   {}, with {}",
        size(total.deduplicated_bytes),
        count(total.shared_values, "shared value")
    )?;
    writeln!(out, "Stored         {}, {ratio:.1} times smaller", size(total.stored_bytes))?;
    writeln!(out, "On disk        {}, free space included\n", size(stats.disk_bytes))?;
    let rows = stats.partitions.iter().take(LARGEST).map(|(partition, own)| {
        let (chat_id, scope) = (partition.chat_id().to_string(), partition.scope().to_string());
        [
            chat_id,
            scope,
            own.conversations.to_string(),
            own.exchanges.to_string(),
            size(own.json_bytes),
            size(own.stored_bytes),
        ]
    });
    print_table(out, ["CHAT", "SCOPE", ">CONVERSATIONS", ">EXCHANGES", ">AS JSON", ">STORED"], rows)?;
    Ok(status::OK)
}

pub(super) fn verify(args: &Whole, out: Out<'_>) -> Exit {
    let found = Store::verify_opened(args.place.open())?;
    ignore_closed_pipe(match args.json {
        true => writeln!(out, "{}", found.describe().to_portable()),
        false => print_verification(&found, out),
    })?;
    Ok(if found.damage.is_empty() { status::OK } else { status::DAMAGED })
}

fn print_verification(found: &Verification, out: Out<'_>) -> std::io::Result<()> {
    for damage in &found.damage {
        let id = damage.id.as_ref().map(|id| format!(" {id}")).unwrap_or_default();
        let partition =
            damage.partition.as_ref().map(|own| format!(" ({})", terminal::name(own))).unwrap_or_default();
        writeln!(out, "{}", plain(&format!("damaged{id}{partition}: {}", damage.reason)))?;
    }
    let checked =
        [(found.conversations, "conversation"), (found.nodes, "node"), (found.shared_values, "shared value")];
    let verdict = if found.damage.is_empty() {
        "no damage"
    } else {
        "damaged; restore a backup, or rescue what can be read with `turntree copy`"
    };
    writeln!(out, "Checked {}: {verdict}", checked.map(|(number, noun)| count(number, noun)).join(", "))
}

pub(super) fn compact(args: &Whole, out: Out<'_>) -> Exit {
    let done = args.place.open()?.compact()?;
    if args.json {
        return print_json(out, &done.describe());
    }
    let erasure = match (done.erased, crate::is_database(&args.place.store)) {
        (true, _) => "Deleted content is erased.",
        (false, false) => {
            "Could not erase deleted content: that takes room for a copy, and a file that can be replaced. \
             A mount point, a file with hard links and another user's file cannot."
        }
        (false, true) => {
            "Could not erase deleted content: on a server, that takes VACUUM FULL and the expiry of its logs."
        }
    };
    writeln!(out, "Compacted from {} to {}. {erasure}", size(done.bytes_before), size(done.bytes_after))?;
    Ok(status::OK)
}

pub(super) fn backup(Backup { whole, to }: &Backup, out: Out<'_>) -> Exit {
    let store = whole.place.open()?;
    let left_out = store.count_legacy()?;
    store.backup(to)?;
    let bytes = to.metadata().map_err(|error| Error::io(to, error))?.len();
    if left_out > 0 {
        terminal::complain(&format!(
            "The backup lacks {} that only the legacy directory holds; import that directory first.",
            count(left_out, "conversation")
        ));
    }
    if whole.json {
        return print_json(
            out,
            &Json::object([
                ("path", to.to_string_lossy().as_ref().into()),
                ("bytes", (bytes as i64).into()),
                ("legacy_conversations", (left_out as i64).into()),
            ]),
        );
    }
    writeln!(out, "Backed up to {to:?} ({})", size(bytes))?;
    Ok(status::OK)
}
