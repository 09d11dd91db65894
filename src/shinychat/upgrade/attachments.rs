//! The text that stands for an attachment in a message drawn from turns.

use super::derive::{ensure_text, string};
use crate::{Json, Text};

const APPLICATION_TEXTS: [&str; 3] = ["json", "xml", "x-ipynb+json"];
const TEXTS: [&str; 16] = [
    "plain",
    "markdown",
    "csv",
    "html",
    "css",
    "javascript",
    "typescript",
    "yaml",
    "x-python",
    "x-r",
    "x-toml",
    "x-rst",
    "x-tex",
    "x-sql",
    "x-sh",
    "x-ini",
];

enum Trace {
    Block(Json),
    Text(Text),
}

/// Removes what the attachments left in the segments, since the message shows them on their own.
pub(super) fn strip(segments: &mut Vec<Json>, attachments: &Json) {
    let Some(traces) = attachments.elements().map(|one| trace(&one)).collect::<Option<Vec<_>>>() else {
        return;
    };
    let text_of = |segment: &Json| segment.get("type").is_none().then(|| string(segment, "content"));
    for trace in traces.iter().rev() {
        match trace {
            Trace::Block(block) => {
                if let Some(at) = segments.iter().rposition(|segment| segment.equivalent(block)) {
                    segments.remove(at);
                }
            }
            Trace::Text(tail) => {
                let mut shortened = segments.iter_mut().rev().filter_map(|segment| {
                    let rest = without_tail(&text_of(segment)?.to_string_lossy(), &tail.to_string_lossy())?;
                    Some((segment, rest))
                });
                if let Some((segment, rest)) = shortened.next() {
                    *segment = segment.with("content", Some(rest));
                }
            }
        }
    }
    segments.retain(|segment| text_of(segment).is_none_or(|text| text != ""));
    ensure_text(segments);
}

fn without_tail(text: &str, tail: &str) -> Option<Json> {
    let rest = text.strip_suffix(tail)?;
    if rest.is_empty() { Some(rest) } else { rest.strip_suffix("\n\n") }.map(Json::from)
}

/// None if the attachment is of no supported type, or cannot be decoded.
fn trace(attachment: &Json) -> Option<Trace> {
    let [mime, name, url] = ["mime", "name", "data_url"].map(|key| string(attachment, key));
    let url = url.to_string_lossy();
    let (family, kind) = mime.escaped().split_once('/')?;
    if family == "image" {
        return Some(Trace::Block(image(&url)));
    }
    let (_, data) = url.strip_prefix("data:")?.split_once(',')?;
    let bytes = base64_simd::forgiving_decode_to_vec(data.as_bytes()).ok()?;
    match family {
        "application" if kind == "pdf" => return Some(Trace::Text(pdf_name(name))),
        "application" if APPLICATION_TEXTS.contains(&kind) => {}
        "text" if TEXTS.contains(&kind) => {}
        _ => return None,
    }
    let name = attribute(&if name == "" { "file".into() } else { name.to_string_lossy() });
    let content = String::from_utf8_lossy(&bytes);
    Some(Trace::Text(
        format!("<file-attachment name=\"{name}\" type=\"{mime}\">\n{content}\n</file-attachment>").into(),
    ))
}

pub(super) fn pdf_name(name: Text) -> Text {
    if name == "" { "document.pdf".into() } else { name }
}

pub(super) fn image(url: &str) -> Json {
    let tag = format!("<img src=\"{}\"/>", attribute(url));
    Json::object([
        ("type", "html_block".into()),
        ("version", 1.into()),
        ("content", Json::from(tag.as_str())),
    ])
}

fn attribute(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    let mut copied = 0;
    for (at, byte) in text
        .bytes()
        .enumerate()
        .filter(|(_, byte)| matches!(byte, b'&' | b'<' | b'>' | b'"' | b'\'' | b'\r' | b'\n'))
    {
        out.push_str(&text[copied..at]);
        out.push_str(match byte {
            b'&' => "&amp;",
            b'<' => "&lt;",
            b'>' => "&gt;",
            b'"' => "&quot;",
            b'\'' => "&apos;",
            b'\r' => "&#13;",
            _ => "&#10;",
        });
        copied = at + 1;
    }
    out.push_str(&text[copied..]);
    out
}
