//! The command line, and its help.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Parser, Subcommand};

use super::quantity;
use crate::{Format, Json, Order, Schema, Selection, Timestamp};

const ABOUT_STATUSES: &str = "\
Examples:
  turntree import chats.turntree .shinychat/conversations
  turntree list chats.turntree
  turntree show chats.turntree ID

Exit status:
  0  success                      4  the store is damaged
  1  some conversations failed    5  the disk or the database failed or timed out, or it is not a store
  2  wrong usage                  6  the input or the request was refused
  3  not found";

/// Stores branching LLM conversations.
#[derive(Parser)]
#[command(name = "turntree", bin_name = "turntree", version, after_help = ABOUT_STATUSES)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub(super) command: Command,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Merge in history from shinychat, ChatGPT, Claude.ai, Open WebUI, LibreChat, OpenAI chat or ShareGPT
    #[command(after_help = "Examples:\n  turntree import chats.turntree .shinychat/conversations\n  \
        turntree import chats.turntree chatgpt-export.zip\n  \
        turntree import chats.turntree record.json --chat-id chat --scope ada@example.com\n\n\
        --chat-id and --scope pick one partition out of a history, and say where a bare record or one\n\
        user's export goes. The defaults are the chat `chat`, and the owner that the export names or the empty scope.")]
    Import(Import),
    /// List conversations, newest first
    #[command(
        after_help = "Examples:\n  turntree list chats.turntree --scope ada@example.com --limit 20\n  \
        turntree list chats.turntree --order updated --where pinned=true"
    )]
    List(List),
    /// List the partitions that have conversations
    #[command(after_help = "Example:\n  turntree partitions chats.turntree --chat-id chat")]
    Partitions(Partitions),
    /// Print a conversation as JSON
    #[command(after_help = "Example:\n  turntree get chats.turntree ID --as-stored")]
    Get(Get),
    /// Print the model's turns on a branch, as JSON
    #[command(after_help = "Example:\n  turntree turns chats.turntree ID --at n_0004")]
    Turns(Turns),
    /// Print the displayed messages of the active branch: as prose on a terminal, and else as JSON
    #[command(after_help = "Example:\n  turntree transcript chats.turntree ID")]
    Transcript(Conversation),
    /// Draw a conversation's branches, with the active one marked
    #[command(after_help = "Example:\n  turntree show chats.turntree ID | less")]
    Show(Conversation),
    /// Find words in titles and messages on all branches, whatever their case and accents
    #[command(after_help = "Example:\n  turntree search chats.turntree 'high tide' --scope ada@example.com")]
    Search(Search),
    /// Write conversations for shinychat, a person, an analyst or a training job
    #[command(after_help = "Examples:\n  turntree export chats.turntree history --schema 1\n  \
        turntree export chats.turntree ada --format html --scope ada@example.com\n  \
        turntree export chats.turntree - --scope ada@example.com | gzip > ada.jsonl.gz")]
    Export(Export),
    /// Merge one store into another, or rescue what a damaged one still has
    #[command(after_help = "Example:\n  turntree copy chats.turntree postgresql://app@db.example.com/chats")]
    Copy(Copy),
    /// Turn v2 conversations into v1 in place, to return to shinychat 0.7.2
    #[command(after_help = "Example:\n  turntree downgrade chats.turntree --dry-run")]
    Downgrade(Downgrade),
    /// Move a conversation, or all of one owner's, to another owner or chat
    #[command(
        override_usage = "turntree move [OPTIONS] <STORE> <--scope <SCOPE>|--chat-id <CHAT_ID>|--id <ID>> \
        <--to-scope <SCOPE>|--to-chat-id <CHAT_ID>>"
    )]
    #[command(
        after_help = "Example:\n  turntree move chats.turntree --scope ada@example.com --to-scope ada@example.org"
    )]
    Move(Move),
    /// Delete a conversation, or all of one owner's
    #[command(override_usage = "turntree delete [OPTIONS] <STORE> <ID>\n       \
        turntree delete [OPTIONS] <STORE> <--chat-id <CHAT_ID>|--scope <SCOPE>>")]
    #[command(after_help = "Examples:\n  turntree delete chats.turntree ID\n  \
        turntree delete chats.turntree --scope ada@example.com --yes")]
    Delete(Delete),
    /// Delete the conversations that were written longest ago
    #[command(override_usage = "turntree prune [OPTIONS] <STORE> \
        <--older-than <AGE>|--max-size <SIZE>|--max-partition-size <SIZE>>")]
    #[command(after_help = "Examples:\n  turntree prune chats.turntree --older-than 90d --dry-run\n  \
        turntree prune chats.turntree --max-size 2GB --yes")]
    Prune(Prune),
    /// Count conversations, exchanges and bytes
    #[command(after_help = "Example:\n  turntree stats chats.turntree --json")]
    Stats(Whole),
    /// Check every page, row, tree and count, and name what is damaged
    #[command(after_help = "Example:\n  turntree verify chats.turntree")]
    Verify(Whole),
    /// Return free space to the file system, and erase what was deleted
    #[command(after_help = "Example:\n  turntree compact chats.turntree")]
    Compact(Whole),
    /// Write a consistent copy to a new file, while the app runs
    #[command(after_help = "Example:\n  turntree backup chats.turntree backups/monday.turntree")]
    Backup(Backup),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(turntree completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub(super) struct Place {
    /// A file, or a postgresql:// URL
    pub(super) store: PathBuf,
    /// A shinychat history directory that the store adopts lazily [default: the one that holds a history.turntree]
    #[arg(long, value_name = "DIR", display_order = 900)]
    pub(super) legacy_dir: Option<PathBuf>,
    /// Give up after waiting this long for another writer or for the database, such as 5 (seconds) or 2m
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = quantity::parse_timeout, display_order = 901)]
    pub(super) timeout: Duration,
    /// A file with the key of an encrypted store [default: the key in TURNTREE_KEY, if that is set]
    #[arg(long, value_name = "FILE", display_order = 902)]
    pub(super) key_file: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct Names {
    /// Only this chat's conversations
    #[arg(long, allow_hyphen_values = true)]
    pub(super) chat_id: Option<String>,
    /// Only this owner's conversations
    #[arg(long, allow_hyphen_values = true)]
    pub(super) scope: Option<String>,
}

impl Names {
    pub(super) fn select(&self, id: Option<&String>) -> Selection {
        Selection {
            chat_id: self.chat_id.as_ref().map(Into::into),
            scope: self.scope.as_ref().map(Into::into),
            id: id.cloned(),
        }
    }
}

#[derive(Args)]
pub(super) struct Whole {
    #[command(flatten)]
    pub(super) place: Place,
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
}

#[derive(Args)]
pub(super) struct Partitions {
    #[command(flatten)]
    pub(super) whole: Whole,
    #[command(flatten)]
    pub(super) names: Names,
}

#[derive(Args)]
pub(super) struct Conversation {
    #[command(flatten)]
    pub(super) of: Partitions,
    /// The conversation's id
    pub(super) id: String,
}

#[derive(Args)]
pub(super) struct Bulk {
    #[command(flatten)]
    pub(super) of: Partitions,
    /// Only this conversation
    #[arg(long)]
    pub(super) id: Option<String>,
}

#[derive(Args)]
pub(super) struct Consent {
    /// Only say what would be done
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Do not ask first
    #[arg(long, short)]
    pub(super) yes: bool,
}

#[derive(Args)]
pub(super) struct Import {
    #[command(flatten)]
    pub(super) bulk: Bulk,
    /// Directories, files and zips, or - for standard input
    #[arg(required = true, value_name = "SOURCE")]
    pub(super) sources: Vec<PathBuf>,
    /// Also bring back what was deleted, and merge v1 into what is now v2
    #[arg(long)]
    pub(super) force: bool,
}

#[derive(Args)]
pub(super) struct List {
    #[command(flatten)]
    pub(super) of: Partitions,
    /// By when each was created, or last updated in any way
    #[arg(long, value_name = "created|updated", default_value = "created")]
    pub(super) order: Order,
    /// Only those whose metadata has this value, which is JSON or else text; null means none. It can be repeated
    #[arg(long = "where", value_name = "KEY=VALUE", value_parser = parse_condition)]
    pub(super) conditions: Vec<(String, Json)>,
    /// At most this many
    #[arg(long)]
    pub(super) limit: Option<usize>,
    /// Start after the entry that has this cursor
    #[arg(long, value_name = "CURSOR", allow_hyphen_values = true)]
    pub(super) after: Option<String>,
}

fn parse_condition(text: &str) -> Result<(String, Json), &'static str> {
    let (key, value) = text.split_once('=').ok_or("give a key and its value, such as pinned=true")?;
    Ok((key.to_owned(), Json::parse(value).unwrap_or_else(|_| value.into())))
}

#[derive(Args)]
pub(super) struct Get {
    #[command(flatten)]
    pub(super) conversation: Conversation,
    /// In the schema that it was written in, instead of v2
    #[arg(long)]
    pub(super) as_stored: bool,
    /// The v1 record that it was converted from, where that was kept
    #[arg(long, conflicts_with = "as_stored")]
    pub(super) original: bool,
}

#[derive(Args)]
pub(super) struct Turns {
    #[command(flatten)]
    pub(super) conversation: Conversation,
    /// The node where the branch ends [default: the active leaf]
    #[arg(long, value_name = "NODE")]
    pub(super) at: Option<String>,
}

#[derive(Args)]
pub(super) struct Search {
    #[command(flatten)]
    pub(super) of: Partitions,
    /// The words to find, in any order. A "quoted phrase" stays together
    pub(super) text: String,
    /// At most this many hits
    #[arg(long)]
    pub(super) limit: Option<usize>,
}

#[derive(Args)]
pub(super) struct Export {
    #[command(flatten)]
    pub(super) bulk: Bulk,
    /// A directory; a file that ends in .jsonl, .md or .html; or - for standard output
    #[arg(value_name = "TARGET")]
    pub(super) to: PathBuf,
    /// Convert to this schema [default: as stored]
    #[arg(long, value_name = "1|2")]
    pub(super) schema: Option<Schema>,
    /// markdown or html to read, openai or preferences to train on, messages to analyse [default: whole records]
    #[arg(long, conflicts_with = "schema")]
    pub(super) format: Option<Format>,
    /// Overwrite files that no export wrote
    #[arg(long)]
    pub(super) force: bool,
}

#[derive(Args)]
pub(super) struct Copy {
    #[command(flatten)]
    pub(super) bulk: Bulk,
    /// The store to merge into, which is created if need be
    pub(super) other: PathBuf,
    /// A file with the key of that store, to encrypt the copy or to change the key [default: the source's key]
    #[arg(long, value_name = "FILE")]
    pub(super) target_key_file: Option<PathBuf>,
    /// Write a plain store from an encrypted one
    #[arg(long, conflicts_with = "target_key_file")]
    pub(super) decrypt: bool,
    /// Also bring back what was deleted there, and merge v1 into what is now v2
    #[arg(long)]
    pub(super) force: bool,
}

#[derive(Args)]
pub(super) struct Downgrade {
    #[command(flatten)]
    pub(super) bulk: Bulk,
    #[command(flatten)]
    pub(super) consent: Consent,
}

#[derive(Args)]
#[command(group(ArgGroup::new("what").args(["id", "chat_id", "scope"]).required(true).multiple(true)))]
#[command(group(ArgGroup::new("target").required(true).multiple(true)))]
pub(super) struct Move {
    #[command(flatten)]
    pub(super) bulk: Bulk,
    /// The new chat [default: the same]
    #[arg(long, group = "target", value_name = "CHAT_ID", allow_hyphen_values = true)]
    pub(super) to_chat_id: Option<String>,
    /// The new owner [default: the same]
    #[arg(long, group = "target", value_name = "SCOPE", allow_hyphen_values = true)]
    pub(super) to_scope: Option<String>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("what").args(["id", "chat_id", "scope"]).required(true).multiple(true)))]
pub(super) struct Delete {
    #[command(flatten)]
    pub(super) of: Partitions,
    /// The conversation's id. Without it, all that --chat-id and --scope name are deleted
    pub(super) id: Option<String>,
    #[command(flatten)]
    pub(super) consent: Consent,
}

#[derive(Args)]
#[command(group(ArgGroup::new("rule").required(true).multiple(true)))]
pub(super) struct Prune {
    #[command(flatten)]
    pub(super) of: Partitions,
    /// Those last written longer ago than this, such as 90d, 12w or 1y, or before a date
    #[arg(long, group = "rule", value_name = "AGE", value_parser = quantity::parse_age)]
    pub(super) older_than: Option<Timestamp>,
    /// Enough to bring the rest within this size, such as 500MB or 2GiB
    #[arg(long, group = "rule", value_name = "SIZE", value_parser = quantity::parse_size)]
    pub(super) max_size: Option<u64>,
    /// Enough to bring each partition within this size
    #[arg(long, group = "rule", value_name = "SIZE", value_parser = quantity::parse_size)]
    pub(super) max_partition_size: Option<u64>,
    #[command(flatten)]
    pub(super) consent: Consent,
}

#[derive(Args)]
pub(super) struct Backup {
    #[command(flatten)]
    pub(super) whole: Whole,
    /// The file to create
    pub(super) to: PathBuf,
}
