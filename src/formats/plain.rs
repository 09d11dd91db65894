//! Spells parts as plain messages in OpenAI's chat shape, for importers and exporters alike.

use crate::Json;
use crate::json::{ObjectWriter, write_array};
use crate::model::part::{File, Part, Speaker, paragraphs, spelled};

/// Collects messages twice: with everything that a person should see, and as turns that a model's API accepts,
/// in which each result follows its call. Most are the same in both lists.
#[derive(Default)]
pub(super) struct Plain {
    pub(super) shown: Vec<Json>,
    pub(super) turns: Vec<Json>,
    /// The ids and names of the calls that have no result yet.
    unanswered: Vec<(String, String)>,
    /// The id, name and text of the last turn, if it is a result.
    last_result: Option<(String, String, String)>,
    /// Makes the ids of calls that have none.
    calls: u64,
}

impl Plain {
    /// The ids that it makes for calls depend only on `seed`.
    pub(super) fn new(seed: &str) -> Self {
        Self { calls: xxhash_rust::xxh3::xxh3_64(seed.as_bytes()) >> 16, ..Self::default() }
    }

    /// Adds one message, which becomes several if it has tools' results in it.
    pub(super) fn add(&mut self, speaker: Speaker, parts: &[Part]) {
        let is_result = |part: &Part| matches!(part, Part::Result { .. });
        for run in parts.chunk_by(|one, next| !is_result(one) && !is_result(next)) {
            match run {
                [Part::Result { id, name, text }] => self.result(id, name, text),
                run => self.message(speaker, run),
            }
        }
        if parts.is_empty() {
            self.message(speaker, &[]);
        }
    }

    /// Gives each call that is still open an empty result, since no API takes another message before that.
    pub(super) fn close_calls(&mut self) {
        self.turns.extend(self.unanswered.drain(..).map(|(id, _)| tool_message(&id, "")));
    }

    fn message(&mut self, speaker: Speaker, parts: &[Part]) {
        let (mut texts, mut thoughts, mut files, mut others) = (vec![], vec![], vec![], vec![]);
        let mut calls = Vec::new();
        for part in parts {
            match part {
                Part::Text(text) | Part::Result { text, .. } => texts.push(text.clone()),
                Part::Reasoning(text) => thoughts.push(text.clone()),
                Part::Call { id, name, arguments } => calls.push(self.call(id, name, arguments)),
                Part::File(file) => files.push(file),
                Part::Other(block) => others.push(block.clone()),
            }
        }
        let (text, thoughts) = (paragraphs(texts), paragraphs(thoughts));
        // What a tool makes, such as an image, is shown as the assistant's.
        let speaker = if speaker == Speaker::Tool { Speaker::Assistant } else { speaker };
        let shown = Json::build(|out| {
            let mut message = start(out, speaker, &text, &others, &calls);
            if !thoughts.is_empty() {
                message.string("reasoning_content", &thoughts);
            }
            if !files.is_empty() {
                write_array(message.key("attachments"), &files, |out, file| write_attachment(out, file));
            }
            message.end();
        });
        let inputs = files.iter().filter(|_| speaker == Speaker::User).map(|file| as_input(file));
        let inputs: Vec<Json> = inputs.collect();
        if !text.trim().is_empty() || !calls.is_empty() || !inputs.is_empty() {
            self.close_calls();
            self.turns.push(match thoughts.is_empty() && files.is_empty() && others.is_empty() {
                true => shown.clone(),
                false => Json::build(|out| start(out, speaker, &text, &inputs, &calls).end()),
            });
            self.unanswered = calls.into_iter().map(|call| (call.id, call.name)).collect();
            self.last_result = None;
        }
        self.shown.push(shown);
    }

    fn call(&mut self, id: &str, name: &str, arguments: &str) -> Call {
        self.calls += 1;
        let arguments = match Json::parse(arguments) {
            Ok(object) if object.is_object() => object,
            _ if arguments.is_empty() => Json::empty_object(),
            _ => Json::object([("input", arguments.into())]),
        };
        let id = if id.is_empty() { format!("call_{:012x}", self.calls) } else { id.to_owned() };
        Call { id, name: function_name(name), arguments }
    }

    fn result(&mut self, id: &str, name: &str, text: &str) {
        let name = function_name(name);
        let by_id = self.unanswered.iter().position(|(own, _)| own == id);
        let by_name = || self.unanswered.iter().position(|(_, own)| *own == name);
        let call = by_id.or_else(by_name).or((!self.unanswered.is_empty()).then_some(0));
        let (id, before) = match (call, self.last_result.take().filter(|(_, own, _)| *own == name)) {
            (Some(at), _) => (self.unanswered.remove(at).0, String::new()),
            // A call has one result, so a further one joins it.
            (None, Some((id, _, before))) if before.len() < 1 << 16 => {
                self.turns.pop();
                (id, before)
            }
            (None, _) => {
                let calls = [self.call("", &name, "")];
                self.turns.push(Json::build(|out| start(out, Speaker::Assistant, "", &[], &calls).end()));
                let [Call { id, .. }] = calls;
                (id, String::new())
            }
        };
        let (shown, is_whole) = (tool_message(&id, text), before.is_empty());
        let whole = paragraphs([before, text.to_owned()]);
        self.turns.push(if is_whole { shown.clone() } else { tool_message(&id, &whole) });
        self.shown.push(shown);
        self.last_result = Some((id, name, whole));
    }
}

struct Call {
    id: String,
    name: String,
    arguments: Json,
}

/// APIs allow only letters, digits, `_` and `-`.
fn function_name(name: &str) -> String {
    let name = if name.is_empty() { "tool" } else { name };
    name.replace(|character: char| !character.is_alphanumeric() && character != '-', "_")
}

/// Writes a message's role, content and calls. `blocks` follow the text.
fn start<'a>(
    out: &'a mut String,
    speaker: Speaker,
    text: &str,
    blocks: &[Json],
    calls: &[Call],
) -> ObjectWriter<'a> {
    out.reserve(text.len() + text.len() / 16 + 48);
    let mut message = ObjectWriter::new(out);
    message.string("role", speaker.as_str());
    if !blocks.is_empty() {
        let first = (!text.is_empty()).then(|| text_block(text));
        message.json("content", &Json::array(first.iter().chain(blocks)));
    } else if text.is_empty() && !calls.is_empty() {
        message.null("content");
    } else {
        message.string("content", text);
    }
    if !calls.is_empty() {
        write_array(message.key("tool_calls"), calls, |out, Call { id, name, arguments }| {
            let function = [("name", name.as_str().into()), ("arguments", arguments.as_str().into())];
            let call = [
                ("id", id.as_str().into()),
                ("type", "function".into()),
                ("function", Json::object(function)),
            ];
            out.push_str(Json::object(call).as_str());
        });
    }
    message
}

fn tool_message(id: &str, text: &str) -> Json {
    Json::object([("role", "tool".into()), ("tool_call_id", id.into()), ("content", text.into())])
}

fn text_block(text: &str) -> Json {
    Json::object([("type", "text".into()), ("text", text.into())])
}

fn write_attachment(out: &mut String, file: &File) {
    let mut object = ObjectWriter::new(out);
    for (key, value) in [("name", &file.name), ("mime", &file.mime), ("text", &file.text)] {
        if !value.is_empty() {
            object.string(key, value);
        }
    }
    if let Some(url) = &file.url {
        object.json("data_url", url);
    }
    object.end();
}

/// A user's file as a model takes it: its text, the image or the PDF itself, or else only its name.
fn as_input(file: &File) -> Json {
    let block = |kind: &str, inner| Json::object([("type", kind.into()), (kind, inner)]);
    let is_remote_image =
        |url| file.inline().is_none() && file.name.is_empty() && spelled(url).starts_with("http");
    match (&file.url, file.inline().map_or("", |(mime, _)| mime)) {
        _ if !file.text.is_empty() => text_block(&format!("[File: {}]\n{}", file.name, file.text)),
        (Some(url), mime) if mime.starts_with("image/") || is_remote_image(url) => {
            block("image_url", Json::object([("url", url.clone())]))
        }
        (Some(url), "application/pdf") => {
            block("file", Json::object([("filename", file.name.as_str().into()), ("file_data", url.clone())]))
        }
        _ => text_block(&format!("[File: {}]", file.name)),
    }
}
