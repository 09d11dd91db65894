//! Markdown. Each message is a block quote, so nothing in it can pass for a heading of ours or run on past its end.

use std::fmt::Write;

use pulldown_cmark::{Event, Parser, Tag};

use super::outline::{self, Block, Step};
use crate::Record;
use crate::model::part::Speaker;

pub(super) fn write(record: &Record) -> String {
    let (mut out, branches) = (String::new(), outline::branches(record));
    let title = record.header.title.to_string_lossy();
    _ = writeln!(out, "# {}\n", literal(if title.is_empty() { "Untitled" } else { &title }));
    _ = writeln!(out, "{}\n", outline::minute(&record.header.created_at));
    for (number, branch) in (1..).zip(&branches) {
        match branch.from {
            Some(_) => _ = writeln!(out, "## Branch {number}\n\n*{}.*\n", branch.origin()),
            None if branches.len() > 1 => out.push_str("## Branch 1\n\n*The active branch.*\n\n"),
            None => {}
        }
        branch.steps.iter().for_each(|step| write_step(&mut out, step));
    }
    // The file may be printed on a terminal.
    let is_unsafe = |character: char| character.is_control() && !matches!(character, '\n' | '\t');
    out.replace(is_unsafe, "\u{fffd}")
}

fn write_step(out: &mut String, step: &Step<'_>) {
    step.system_prompt().iter().for_each(|prompt| quote(out, &spell(prompt)));
    for speech in outline::speeches(step.node.content().displayed()) {
        let number =
            if speech.speaker == Speaker::User { format!("{}\\. ", step.depth) } else { String::new() };
        _ = writeln!(out, "**{number}{}**\n", speech.name());
        speech.blocks.iter().for_each(|block| quote(out, &spell(block)));
    }
    step.remark().iter().for_each(|remark| _ = writeln!(out, "*{remark}*\n"));
    if !step.forks.is_empty() {
        let links: Vec<_> =
            step.forks.iter().map(|number| format!("[branch {number}](#branch-{number})")).collect();
        _ = writeln!(out, "*Other ways from here: {}.*\n", links.join(", "));
    }
}

fn spell(block: &Block) -> String {
    match block {
        Block::Text(text) => inert(&text.replace("\r\n", "\n").replace('\r', "\n")),
        Block::Aside { label, text } => format!("*{}*\n{}", literal(label), fenced(text)),
        Block::File(file) => {
            format!("*Attachment: {}*\n{}", literal(&outline::file_label(file)), fenced(&file.text))
        }
    }
}

fn quote(out: &mut String, text: &str) {
    for line in text.trim_end().lines() {
        out.extend([if line.is_empty() { ">" } else { "> " }, line, "\n"]);
    }
    out.push('\n');
}

fn fenced(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    if text.is_empty() { String::new() } else { format!("{fence}\n{text}\n{fence}") }
}

/// Text on one line, in which nothing is markup.
fn literal(text: &str) -> String {
    let mut out = String::new();
    for character in text.split_whitespace().collect::<Vec<_>>().join(" ").chars() {
        out.extend("\\`*_[]<>&#|~".contains(character).then_some('\\'));
        out.push(character);
    }
    out
}

/// The same Markdown with its HTML as text and its images as links, so that a viewer runs and fetches nothing.
/// Only what lies in code is left alone.
fn inert(markdown: &str) -> String {
    if !markdown.contains('<') && !markdown.contains("![") {
        return markdown.to_owned();
    }
    // Escaping HTML changes what is code, as does quoting a line with tabs, so the quoted text is checked.
    let is_live = |event: Event<'_>| {
        matches!(event, Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }))
    };
    let (mut out, mut copied) = (String::new(), 0);
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        if matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))) && range.start >= copied {
            out.extend([&escape(&markdown[copied..range.start]), &markdown[range.clone()]]);
            copied = range.end;
        }
    }
    out.push_str(&escape(&markdown[copied..]));
    let mut quoted = String::new();
    quote(&mut quoted, &out);
    if Parser::new(&quoted).any(is_live) { fenced(markdown) } else { out }
}

fn escape(prose: &str) -> String {
    prose.replace('<', "&lt;").replace("![", "&#33;[")
}
