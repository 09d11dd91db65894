//! A conversation in reading order: the active branch, and then each other one from where it turns off.

use crate::model::part::{self, Fields, File, Part, Speaker, spelled};
use crate::{Json, Message, NodeRef, Record, StateEntry, Status, Timestamp};

pub(super) struct Branch<'a> {
    /// The number of the branch that it turns off from. The active one is number 1, and has none.
    pub(super) from: Option<usize>,
    pub(super) steps: Vec<Step<'a>>,
}

pub(super) struct Step<'a> {
    pub(super) node: NodeRef<'a>,
    /// How many exchanges are above it, with the root.
    pub(super) depth: usize,
    /// The numbers of the branches that turn off after it.
    pub(super) forks: Vec<usize>,
}

/// Every node is on exactly one branch.
pub(super) fn branches(record: &Record) -> Vec<Branch<'_>> {
    let is_active = active(record);
    let mut starts: Vec<_> = record.roots().into_iter().map(|root| (root, 0, None)).collect();
    let mut branches = Vec::new();
    while let Some(&(start, first_depth, from)) = starts.get(branches.len()) {
        let (number, mut steps, mut next) = (branches.len() + 1, Vec::new(), Some(start));
        while let Some(node) = next {
            next = match is_active[node.position()] {
                true => node.children().find(|child| is_active[child.position()]),
                false => node.selected_child().or(node.children().next_back()),
            };
            let (depth, before) = (first_depth + steps.len(), starts.len());
            let others = node.children().filter(|child| next.is_none_or(|next| next.id() != child.id()));
            starts.extend(others.map(|child| (child, depth + 1, Some(number))));
            steps.push(Step { node, depth, forks: (before + 1..=starts.len()).collect() });
        }
        branches.push(Branch { from, steps });
    }
    branches
}

/// By position, whether each node is on the active branch.
pub(super) fn active(record: &Record) -> Vec<bool> {
    let mut is_active = vec![false; record.nodes().len()];
    std::iter::successors(record.leaf(), |node| node.parent())
        .for_each(|node| is_active[node.position()] = true);
    is_active
}

impl Branch<'_> {
    /// Where it turns off, in words.
    pub(super) fn origin(&self) -> String {
        match (self.from, self.steps.first().map_or(0, |step| step.depth)) {
            (Some(from), depth @ 2..) => format!("Goes on from exchange {} of branch {from}", depth - 1),
            _ => "Another beginning".to_owned(),
        }
    }
}

impl Step<'_> {
    /// The system prompt, if one is set here.
    pub(super) fn system_prompt(&self) -> Option<Block> {
        let text = self.node.content().entry(StateEntry::SYSTEM_PROMPT)?.data.as_text()?.to_string();
        (!text.is_empty()).then(|| Block::Aside { label: "System prompt".to_owned(), text })
    }

    /// How the response ended, if not well.
    pub(super) fn remark(&self) -> Option<&'static str> {
        match self.node.status {
            Status::Ok => None,
            _ if self.depth == 0 => None,
            Status::Error => Some("The response failed."),
            _ if self.node.messages.is_empty() => Some("There was no response."),
            _ => Some("The response was not finished."),
        }
    }
}

/// What one side says without a break. A tool speaks on the assistant's side.
pub(crate) struct Speech {
    pub(crate) speaker: Speaker,
    pub(crate) blocks: Vec<Block>,
}

pub(crate) enum Block {
    Text(String),
    /// Reasoning, a tool's call or its result: text to show as it is, apart from the answer.
    Aside {
        label: String,
        text: String,
    },
    File(File),
}

impl Speech {
    pub(crate) fn name(&self) -> &'static str {
        match self.speaker {
            Speaker::User => "User",
            Speaker::System => "System",
            _ => "Assistant",
        }
    }
}

pub(crate) fn speeches<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Vec<Speech> {
    let mut speeches: Vec<Speech> = Vec::new();
    for message in messages {
        let parts = message.parts();
        let speaker = match Speaker::of(message.json(), &parts) {
            Speaker::Tool => Speaker::Assistant,
            speaker => speaker,
        };
        let blocks = parts.into_iter().map(block);
        match speeches.last_mut().filter(|last| last.speaker == speaker && speaker == Speaker::Assistant) {
            Some(last) => last.blocks.extend(blocks),
            None => speeches.push(Speech { speaker, blocks: blocks.collect() }),
        }
    }
    speeches
}

fn block(part: Part) -> Block {
    let aside = |label: String, text| Block::Aside { label, text };
    match part {
        Part::Text(text) => Block::Text(text),
        Part::File(file) => Block::File(file),
        Part::Reasoning(text) => aside("Reasoning".to_owned(), text),
        Part::Call { name, arguments, .. } => aside(format!("Call to {name}"), readable(arguments)),
        Part::Result { name, text, .. } if name.is_empty() => aside("Result".to_owned(), text),
        Part::Result { name, text, .. } => aside(format!("Result of {name}"), text),
        Part::Other(json) => {
            let kind = Fields::of(&json).string(&["type", "content_type"]);
            aside(format!("Other content {kind}").trim_end().to_owned(), json.to_string())
        }
    }
}

/// A line for each argument, so that code and long texts are not shown escaped.
fn readable(arguments: String) -> String {
    let Some(object) = Json::parse(&arguments).ok().filter(Json::is_object) else { return arguments };
    let lines =
        object.members().map(|(key, value)| format!("{}: {}", key.to_string_lossy(), spelled(&value)));
    lines.collect::<Vec<_>>().join("\n")
}

/// A file's name, or what it is.
pub(crate) fn file_label(file: &File) -> String {
    let remote = file.url.as_ref().filter(|url| !url.as_str().starts_with("\"data:")).map(part::spelled);
    [file.name.clone(), remote.unwrap_or_default()]
        .into_iter()
        .find(|name| !name.is_empty())
        .unwrap_or("unnamed".to_owned())
}

pub(super) fn minute(time: &Timestamp) -> String {
    format!("{:.16} UTC", time.to_utc()).replacen('T', " ", 1)
}
