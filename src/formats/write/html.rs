//! A page that stands alone. It has no script, and its policy lets it load nothing.

use std::fmt::Write;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::outline::{self, Block, Step};
use crate::model::part::{File, Speaker};
use crate::{Header, Record};

const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'";
/// SVG is not among them, because it can hold a script.
const IMAGES: [&str; 5] = ["image/png", "image/jpeg", "image/gif", "image/webp", "image/avif"];

pub(super) fn frame(title: &str) -> [String; 2] {
    let head = format!(
        "<!doctype html>\n<html>\n<head>\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta http-equiv=\"x-dns-prefetch-control\" content=\"off\">\n\
         <meta name=\"referrer\" content=\"no-referrer\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{}</title>\n<style>\n{}</style>\n</head>\n<body>\n",
        escape(title),
        include_str!("page.css")
    );
    [head, "</body>\n</html>\n".to_owned()]
}

/// A page that links to the files of these conversations, newest first.
pub(crate) fn index(mut files: Vec<(String, Header)>) -> String {
    files.sort_by_key(|(_, header)| std::cmp::Reverse(header.created_at.micros()));
    let [mut out, end] = frame("Conversations");
    out.push_str("<h1>Conversations</h1>\n<ul>\n");
    for (name, header) in &files {
        let (title, time) = (title(header), outline::minute(&header.created_at));
        _ = writeln!(
            out,
            "<li><a dir=\"auto\" href=\"{}\">{title}</a> <span class=\"note\">{time}</span></li>",
            escape(name)
        );
    }
    out + "</ul>\n" + &end
}

/// `anchor` keeps its links apart from those of other conversations on the page.
pub(super) fn write(record: &Record, anchor: &str) -> String {
    let (title, time) = (title(&record.header), outline::minute(&record.header.created_at));
    let mut out = format!("<article>\n<h1 dir=\"auto\">{title}</h1>\n<p class=\"note\">{time}</p>\n");
    let branches = outline::branches(record);
    for (number, branch) in (1..).zip(&branches) {
        _ = writeln!(out, "<section id=\"{anchor}-{number}\">");
        if branches.len() > 1 {
            let back = format!("<a href=\"#{anchor}-to-{number}\">{}</a>", branch.origin());
            let origin = if branch.from.is_some() { &back } else { "The active branch" };
            _ = writeln!(out, "<h2>Branch {number}</h2>\n<p class=\"note\">{origin}.</p>");
        }
        branch.steps.iter().for_each(|step| write_step(&mut out, step, anchor));
        out.push_str("</section>\n");
    }
    out + "</article>\n"
}

fn title(header: &Header) -> String {
    let title = header.title.to_string_lossy();
    escape(if title.is_empty() { "Untitled" } else { &title })
}

fn write_step(out: &mut String, step: &Step<'_>, anchor: &str) {
    step.system_prompt().iter().for_each(|prompt| write_block(out, prompt, Speaker::System));
    for speech in outline::speeches(step.node.content().displayed()) {
        let number =
            if speech.speaker == Speaker::User { format!("{}. ", step.depth) } else { String::new() };
        let (class, name) = (speech.speaker.as_str(), speech.name());
        _ = writeln!(out, "<div class=\"speech {class}\">\n<div class=\"name\">{number}{name}</div>");
        speech.blocks.iter().for_each(|block| write_block(out, block, speech.speaker));
        out.push_str("</div>\n");
    }
    step.remark().iter().for_each(|remark| _ = writeln!(out, "<p class=\"note\">{remark}</p>"));
    if !step.forks.is_empty() {
        let link = |number| {
            format!("<a id=\"{anchor}-to-{number}\" href=\"#{anchor}-{number}\">branch {number}</a>")
        };
        let links: Vec<_> = step.forks.iter().map(link).collect();
        _ = writeln!(out, "<p class=\"note\">Other ways from here: {}.</p>", links.join(", "));
    }
}

fn write_block(out: &mut String, block: &Block, speaker: Speaker) {
    match block {
        Block::Text(text) if speaker == Speaker::Assistant => write_markdown(out, text),
        Block::Text(text) => _ = writeln!(out, "<p class=\"typed\" dir=\"auto\">{}</p>", escape(text)),
        Block::Aside { label, text } => write_aside(out, label, text),
        Block::File(file) => write_file(out, file),
    }
}

fn write_aside(out: &mut String, label: &str, text: &str) {
    _ = writeln!(
        out,
        "<details><summary>{}</summary><pre dir=\"auto\">{}</pre></details>",
        escape(label),
        escape(text)
    );
}

fn write_file(out: &mut String, file: &File) {
    let label = outline::file_label(file);
    let name = escape(&label);
    _ = match file.inline().map(|(mime, base64)| (mime, escape(base64))) {
        Some((mime, base64)) if IMAGES.contains(&mime) => {
            writeln!(out, "<img alt=\"{name}\" src=\"data:{mime};base64,{base64}\">")
        }
        Some((_, base64)) => writeln!(
            out,
            "<p class=\"note\">Attachment: <a download=\"{name}\" href=\"data:application/octet-stream;base64,{base64}\">{name}</a></p>"
        ),
        None if file.text.is_empty() => writeln!(out, "<p class=\"note\">Attachment: {name}</p>"),
        None => return write_aside(out, &format!("Attachment: {label}"), &file.text),
    };
}

/// A reply's Markdown gives only its layout. HTML in it is text, and a link or an image is text with its address.
fn write_markdown(out: &mut String, markdown: &str) {
    let mut addresses = Vec::new();
    let events = Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let events = events.map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
        }
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Link { dest_url, link_type, .. } | Tag::Image { dest_url, link_type, .. }) => {
            use pulldown_cmark::LinkType::{Autolink, Email};
            addresses.push(if matches!(link_type, Autolink | Email) {
                String::new()
            } else {
                format!(" <{dest_url}>")
            });
            Event::Text("".into())
        }
        Event::End(TagEnd::Link | TagEnd::Image) => Event::Text(addresses.pop().unwrap_or_default().into()),
        Event::SoftBreak => Event::HardBreak,
        event => event,
    });
    out.push_str("<div dir=\"auto\">\n");
    pulldown_cmark::html::push_html(out, events);
    out.push_str("</div>\n");
}

/// For text and for attributes in double quotes.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
