//! A transcript for a person at a terminal.

use std::io;

use console::style;

use super::Out;
use super::terminal::{self, excerpt, plain};
use crate::Message;
use crate::formats::write::{Block, file_label, speeches};
use crate::model::part::Speaker;

/// Longer lines are hard to read.
const WIDEST: usize = 100;

pub(super) fn print(out: Out<'_>, messages: &[Message]) -> io::Result<()> {
    let width = terminal::width().min(WIDEST);
    for (number, speech) in speeches(messages).iter().enumerate() {
        let name = style(speech.name()).bold();
        let name = if speech.speaker == Speaker::User { name.cyan() } else { name.green() };
        writeln!(out, "{}{name}", if number > 0 { "\n" } else { "" })?;
        for block in &speech.blocks {
            let aside = match block {
                Block::Text(text) => {
                    text.trim_end().lines().try_for_each(|line| print_wrapped(out, line, width))?;
                    continue;
                }
                Block::Aside { label, text } => format!("{label}: {text}"),
                Block::File(file) => format!("Attachment: {}", file_label(file)),
            };
            writeln!(out, "  {}", style(format!("[{}]", excerpt(&aside, width - 4))).dim())?;
        }
    }
    Ok(())
}

fn print_wrapped(out: Out<'_>, line: &str, width: usize) -> io::Result<()> {
    let line = line.replace('\t', "    ");
    let (words, own_indent) =
        (line.trim_start_matches(' '), line.bytes().take_while(|&byte| byte == b' ').count());
    let indent = " ".repeat(2 + own_indent.min(width / 2));
    let options = textwrap::Options::new(width).initial_indent(&indent).subsequent_indent(&indent);
    writeln!(out, "{}", textwrap::fill(&plain(words), options).trim_end())
}
