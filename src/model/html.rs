//! What a piece of HTML shows.

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};

use super::part::{File, Part, paragraphs};

/// Elements that do not end a word.
const INLINE: [&str; 19] = [
    "a", "abbr", "b", "cite", "code", "del", "em", "i", "ins", "kbd", "mark", "q", "s", "small", "span",
    "strong", "sub", "sup", "u",
];

/// The text, without markup, scripts or styles.
pub(crate) fn text(html: &str) -> String {
    let mut parts = Vec::new();
    read(html, &mut parts);
    paragraphs(parts.iter().map(|part| part.words()[1].to_owned()))
}

/// Adds the text, and the images and the cards of tools, which keep their words in attributes.
pub(super) fn read(html: &str, parts: &mut Vec<Part>) {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let (mut text, mut is_hidden) = (String::new(), false);
    for Ok(token) in Tokenizer::new_with_emitter(html, emitter) {
        let name = match token {
            Token::String(words) if !is_hidden => {
                text.push_str(&String::from_utf8_lossy(&words));
                continue;
            }
            Token::StartTag(tag) => {
                is_hidden = matches!(&tag.name[..], b"script" | b"style");
                if let Some(part) = embedded(&tag) {
                    parts.extend([lines(&std::mem::take(&mut text)), part]);
                }
                tag.name
            }
            Token::EndTag(tag) => {
                is_hidden = false;
                tag.name
            }
            _ => continue,
        };
        match &name[..] {
            b"td" | b"th" => text.push(' '),
            name if INLINE.iter().any(|inline| inline.as_bytes() == name) => {}
            _ => text.push('\n'),
        }
    }
    parts.push(lines(&text));
}

fn lines(text: &str) -> Part {
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    Part::Text(lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n"))
}

fn embedded(tag: &StartTag<()>) -> Option<Part> {
    let attribute = |name| attribute_of(tag, name);
    let (id, name) = (attribute("request-id"), attribute("tool-name"));
    if &tag.name[..] == b"img" {
        let url = Some(attribute("src").as_str().into());
        Some(Part::File(File { name: attribute("alt"), url, ..File::default() }))
    } else if tag.name.ends_with(b"-tool-request") {
        Some(Part::call(id, name, attribute("arguments")))
    } else if tag.name.ends_with(b"-tool-result") {
        // Each level of nesting escapes the next once more, so few levels fit in any text.
        let value = attribute("value");
        Some(Part::Result {
            id,
            name,
            text: if attribute("value-type") == "html" { text(&value) } else { value },
        })
    } else {
        None
    }
}

/// An attribute of the element that the HTML opens with, or the empty string.
pub(crate) fn attribute(html: &str, name: &str) -> String {
    match Tokenizer::new(html).next() {
        Some(Ok(Token::StartTag(tag))) => attribute_of(&tag, name),
        _ => String::new(),
    }
}

fn attribute_of(tag: &StartTag<()>, name: &str) -> String {
    let value = tag.attributes.get(name.as_bytes());
    value.map(|value| String::from_utf8_lossy(value).into_owned()).unwrap_or_default()
}
