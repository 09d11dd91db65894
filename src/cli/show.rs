//! Draws a conversation's tree, one exchange to a line.
//!
//! At a fork, the active branch, or else the largest, goes straight on and the others are indented. So the
//! depth grows at most with the logarithm of the conversation's size.

use console::{measure_text_width, style};

use super::args::Conversation;
use super::terminal::{self, excerpt, plain};
use super::{Exit, Out, quantity, read, status};
use crate::model::part::{File, Part};
use crate::model::{Ix, Nodes, Tree};
use crate::{Json, Message, NodeRef, Record, Status};

struct Line {
    ix: Ix,
    depth: usize,
    /// It is the first of an indented branch.
    forks: bool,
    active: bool,
}

pub(super) fn show(args: &Conversation, out: Out<'_>) -> Exit {
    let (store, partition) = args.open()?;
    let record = store.get(&partition, &args.id)?.ok_or_else(|| read::missing(&args.id))?;
    let (tree, lines) = (record.tree(), lines(record.tree()));
    if args.of.whole.json {
        return terminal::print_json(out, &Json::array(lines.iter().map(|line| describe(&record, line))));
    }
    let width = terminal::width();
    let branches = tree.all().filter(|&ix| tree.children(ix).is_empty()).count();
    let exchanges = quantity::count(tree.len().saturating_sub(1) as u64, "exchange");
    writeln!(out, "{}", style(excerpt(&record.header.title.to_string_lossy(), width)).bold())?;
    writeln!(
        out,
        "{exchanges} on {branches} branch{}; ● marks the active one\n",
        if branches == 1 { "" } else { "es" }
    )?;
    for line in &lines {
        let node = record.at(line.ix);
        let indent =
            "│ ".repeat(line.depth - usize::from(line.forks)) + if line.forks { "├─" } else { "" };
        let start = format!(
            "{indent}{} {}{}",
            if line.active { '●' } else { '○' },
            plain(node.id()),
            remarks(tree, node)
        );
        let text = format!(
            "{start}  {}",
            summary(node, width.saturating_sub(measure_text_width(&start) + 2).max(24))
        );
        writeln!(out, "{}", if line.active { style(text.trim_end()) } else { style(text.trim_end()).dim() })?;
    }
    Ok(status::OK)
}

fn lines(tree: &Tree) -> Vec<Line> {
    let mut sizes = vec![1usize; tree.len()];
    for ix in tree.top_down().into_iter().rev() {
        sizes[ix as usize] += tree.children(ix).iter().map(|&child| sizes[child as usize]).sum::<usize>();
    }
    let mut active = vec![false; tree.len()];
    tree.ancestry(tree.leaf()).for_each(|ix| active[ix as usize] = true);
    let line = |ix: Ix, depth, forks| Line { ix, depth, forks, active: active[ix as usize] };
    let mut pending: Vec<Line> = tree.roots().iter().map(|&root| line(root, 0, false)).collect();
    let mut lines = Vec::with_capacity(tree.len());
    while let Some(next) = pending.pop() {
        let children = tree.children(next.ix);
        let main =
            children.iter().copied().max_by_key(|&child| (active[child as usize], sizes[child as usize]));
        pending.extend(main.map(|main| line(main, next.depth, false)));
        pending.extend(
            children
                .iter()
                .rev()
                .filter(|&&child| Some(child) != main)
                .map(|&child| line(child, next.depth + 1, true)),
        );
        lines.push(next);
    }
    lines
}

/// Which version of its exchange the node is, and how it ended if not well.
fn remarks(tree: &Tree, node: NodeRef<'_>) -> String {
    let ix = node.position() as Ix;
    let versions = tree.siblings(ix).len();
    let version =
        if versions > 1 { format!(" ({}/{versions})", tree.link(ix).rank + 1) } else { String::new() };
    if node.status == Status::Ok || node.parent().is_none() {
        version
    } else {
        format!("{version} [{}]", node.status)
    }
}

fn words(message: &Message) -> String {
    let names = message.parts().into_iter().filter_map(|part| match part {
        Part::Call { name, .. } | Part::File(File { name, .. }) if !name.is_empty() => {
            Some(format!("[{name}] "))
        }
        _ => None,
    });
    names.chain([message.text()]).collect()
}

/// The names of the tools that were called, up to the first words.
fn reply(node: NodeRef<'_>) -> String {
    let first_words = node.messages.iter().position(|message| !message.text().trim().is_empty());
    node.messages.iter().take(first_words.map_or(usize::MAX, |at| at + 1)).map(words).collect()
}

fn summary(node: NodeRef<'_>, width: usize) -> String {
    match (node.input.as_ref().map(words), node.messages.is_empty()) {
        (None, true) => if node.parent().is_none() { "(start)" } else { "" }.to_owned(),
        (Some(input), true) => excerpt(&input, width),
        (input, false) => {
            let input = input.map_or(String::new(), |input| excerpt(&input, width / 2) + " ");
            format!("{input}→ {}", excerpt(&reply(node), width - measure_text_width(&input) - 2))
        }
    }
}

fn describe(record: &Record, line: &Line) -> Json {
    let node = record.at(line.ix);
    Json::object([
        ("id", node.id().as_str().into()),
        ("parent_id", node.parent().map_or_else(Json::null, |parent| parent.id().as_str().into())),
        ("active", line.active.into()),
        ("status", node.status.as_str().into()),
        ("input", node.input.as_ref().map_or_else(Json::null, |input| words(input).as_str().into())),
        ("reply", reply(node).as_str().into()),
    ])
}
