//! All that is printed passes through here, so that no user's text can steer the terminal.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};

use console::{Alignment, Term, measure_text_width, pad_str};

use super::args::Consent;
use super::{Exit, Failure, Out, status};
use crate::{Json, Partition};

/// The text on one line, with control characters and changes of direction spelled out.
pub(super) fn plain(text: &str) -> Cow<'_, str> {
    let is_unsafe =
        |one: char| one.is_control() || matches!(one, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars()
        .map(|one| if is_unsafe(one) { one.escape_default().to_string() } else { one.into() })
        .collect()
}

/// The start of the text, in at most `width` columns.
pub(super) fn excerpt(text: &str, width: usize) -> String {
    let words = text.split_whitespace().flat_map(|word| word.chars().chain([' ']));
    let start: String = words.take(4 * width).collect();
    console::truncate_str(&plain(start.trim_end()), width, "…").into_owned()
}

/// The terminal's width, or a comfortable one for a pipe.
pub(super) fn width() -> usize {
    Term::stdout().size_checked().map_or(120, |(_, columns)| usize::from(columns).max(40))
}

pub(super) fn print_json(out: Out<'_>, json: &Json) -> Exit {
    writeln!(out, "{}", json.to_portable())?;
    Ok(status::OK)
}

/// Prints aligned columns. A heading that starts with `>` is of a column that is aligned to the right.
pub(super) fn print_table<const N: usize>(
    out: Out<'_>,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    Table::new(headings, rows).print(out)
}

/// Rows of cells that are safe to print, under their headings.
pub(super) struct Table<const N: usize> {
    rows: Vec<[String; N]>,
    to_the_right: [bool; N],
    /// None for a column that is left out.
    widths: [Option<usize>; N],
}

impl<const N: usize> Table<N> {
    pub(super) fn new(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Self {
        let rows = rows.into_iter().map(|row| row.map(|cell| plain(&cell).into_owned()));
        let first = headings.map(|heading| heading.trim_start_matches('>').to_owned());
        let rows: Vec<_> = [first].into_iter().chain(rows).collect();
        let widths =
            std::array::from_fn(|at| rows.iter().map(|row| measure_text_width(&row[at]).min(56)).max());
        Self { rows, to_the_right: headings.map(|heading| heading.starts_with('>')), widths }
    }

    /// On a terminal, leaves out the `spare` columns, in that order, until the last column has room. What
    /// still overflows there is passed to `shorten` with the width, and cut. A pipe gets everything.
    pub(super) fn fit(mut self, spare: &[usize], shorten: impl Fn(&str, usize) -> String) -> Self {
        if !io::stdout().is_terminal() {
            return self;
        }
        let (whole, wanted) = (width(), self.widths[N - 1].unwrap_or(0).min(24));
        let room = |widths: &[Option<usize>]| {
            whole.saturating_sub(widths[..N - 1].iter().flatten().map(|width| width + 2).sum())
        };
        for &column in spare {
            if room(&self.widths) < wanted {
                self.widths[column] = None;
            }
        }
        let room = room(&self.widths).max(1);
        for cell in self.rows.iter_mut().map(|row| &mut row[N - 1]) {
            if measure_text_width(cell) > room {
                *cell = excerpt(&shorten(cell, room), room);
            }
        }
        self
    }

    pub(super) fn print(&self, out: Out<'_>) -> io::Result<()> {
        for row in &self.rows {
            let cell = |at: usize| {
                let alignment = if self.to_the_right[at] { Alignment::Right } else { Alignment::Left };
                Some(pad_str(&row[at], self.widths[at]?, alignment, None))
            };
            writeln!(out, "{}", (0..N).filter_map(cell).collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}

pub(super) fn name(partition: &Partition) -> String {
    format!("--chat-id {:?} --scope {:?}", partition.chat_id(), partition.scope())
}

/// Prints a line on standard error.
pub(super) fn complain(line: &str) {
    _ = writeln!(io::stderr(), "{}", plain(line));
}

/// An error may quote an argument, and one in the wrong place may be a connection string.
pub(super) fn without_passwords(message: &str, arguments: &[OsString]) -> String {
    arguments.iter().fold(message.to_owned(), |message, argument| {
        let argument = argument.to_string_lossy();
        let given = argument
            .strip_prefix("--")
            .and_then(|flag| flag.split_once('='))
            .map_or(&*argument, |(_, value)| value);
        if !crate::is_database(given) {
            return message;
        }
        let shown = crate::display_location(given);
        message.replace(&format!("{given:?}"), &format!("{shown:?}")).replace(given, &shown)
    })
}

impl Consent {
    /// Passes if the user has said yes, beforehand or when asked. `what` completes "This will".
    pub(super) fn ask(&self, what: &str) -> Exit<()> {
        if self.yes {
            return Ok(());
        } else if !io::stdin().is_terminal() {
            return Err(Failure::Stated(
                status::USAGE,
                format!("this would {what}; add --yes to go ahead, or --dry-run to see more"),
            ));
        }
        _ = write!(io::stderr(), "This will {}. Go ahead? [y/N] ", plain(what));
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Failure::Stated(status::REFUSED, "nothing was changed".to_owned())),
        }
    }
}
