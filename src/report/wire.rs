//! The JSON of reports and acknowledgements. Nothing here trusts what it reads.

use super::marks::Mark;
use crate::{Error, Json, Message, Result, limits};

pub(crate) struct Report {
    /// As it was sent: the sender's name, a dot and a number.
    pub(crate) id: Json,
    pub(crate) sender: u64,
    pub(crate) number: u64,
    /// The last message that still stands, with all before it.
    pub(super) after: Option<Mark>,
    pub(super) add: Vec<Entry>,
    pub(super) dependencies: Vec<Dependency>,
}

pub(super) enum Entry {
    /// Its dependencies are positions in the report's table.
    New(Json),
    Known(Mark),
}

pub(super) enum Dependency {
    New(Json),
    /// A stored message, and a position among its dependencies.
    Known(Mark, usize),
}

pub(super) fn invalid(reason: impl Into<String>) -> Error {
    Error::InvalidReport { reason: reason.into() }
}

pub(super) fn parse(text: &str) -> Result<Json> {
    limits::check("the size of a report in bytes", text.len(), limits::REPORT_BYTES)?;
    Json::parse(text).map_err(|error| {
        if matches!(error, Error::InvalidJson { .. }) { invalid(error.to_string()) } else { error }
    })
}

impl Report {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let (mut id, mut after, mut add, mut dependencies) = (None, None, Vec::new(), Vec::new());
        for (key, value) in parse(text)?.members() {
            match key.raw() {
                "id" => id = Some(value),
                "after" if value.is_null() => {}
                "after" => after = Some(Mark::read(&value)?),
                "add" => add = list(&value, "add", entry)?,
                "deps" => dependencies = list(&value, "deps", dependency)?,
                other => return Err(invalid(format!("it has the unknown key {other:.40?}"))),
            }
        }
        let id = id.ok_or_else(|| invalid("it must be an object with an id"))?;
        let (sender, number) = split_id(&id)?;
        let sender = xxhash_rust::xxh3::xxh3_64(sender.as_bytes());
        Ok(Self { id, sender, number, after, add, dependencies })
    }
}

pub(super) fn split_id(id: &Json) -> Result<(&str, u64)> {
    let parts =
        id.as_escaped().map(|id| id.raw()).filter(|id| id.len() <= 100).and_then(|id| id.rsplit_once('.'));
    let parts = parts.and_then(|(sender, number)| Some((sender, number.parse().ok()?)));
    parts.ok_or_else(|| invalid("id must be a name, a dot and a number, in at most 100 bytes"))
}

pub(super) fn list<T>(json: &Json, name: &str, read: impl Fn(Json) -> Result<T>) -> Result<Vec<T>> {
    if !json.is_array() {
        return Err(invalid(format!("{name} must be a list")));
    }
    let check = |(count, element)| {
        limits::check("the length of a list in a report", count, limits::REPORT_ITEMS)
            .and_then(|()| read(element))
    };
    (1..).zip(json.elements()).map(check).collect()
}

fn entry(json: Json) -> Result<Entry> {
    if json.as_escaped().is_some() {
        return Mark::read(&json).map(Entry::Known);
    }
    check_message(&json).map(|()| Entry::New(json))
}

pub(super) fn check_message(json: &Json) -> Result<()> {
    json.get("role")
        .and_then(|role| role.as_text())
        .map(drop)
        .ok_or_else(|| invalid("a message must be an object with a role"))
}

fn dependency(json: Json) -> Result<Dependency> {
    let position = json.get("at").and_then(|at| usize::try_from(at.as_i64()?).ok());
    match (json.get("value"), json.get("in").zip(position)) {
        (Some(value), None) => Ok(Dependency::New(value)),
        (None, Some((mark, position))) => Ok(Dependency::Known(Mark::read(&mark)?, position)),
        _ => Err(invalid("a dependency must have either value, or in and at")),
    }
}

/// The answer to a report: a mark for each message that it added, as far as those are stored.
pub(crate) fn acknowledgement(report: &Report, outcome: &str, leaf: Option<&str>, marks: &[Mark]) -> String {
    let fields = [
        ("id", report.id.clone()),
        ("outcome", outcome.into()),
        ("leaf", leaf.map_or_else(Json::null, Json::from)),
        ("marks", Json::array(marks.iter().map(Mark::json))),
    ];
    Json::object(fields).to_string()
}

/// The message with each of its dependencies swapped for another value, in the order of its text.
pub(super) fn swap_dependencies(message: &Json, swap: &mut dyn FnMut(Json) -> Result<Json>) -> Result<Json> {
    fn within(object: &Json, is_message: bool, swap: &mut dyn FnMut(Json) -> Result<Json>) -> Result<Json> {
        if !object.is_object()
            || !["\"html_deps\":[", "\"htmlDeps\":["].iter().any(|key| object.as_str().contains(key))
        {
            return Ok(object.clone());
        }
        let members = object.members().map(|(key, value)| {
            let elements: Result<Vec<Json>> = match key.raw() {
                "html_deps" | "htmlDeps" if value.is_array() => value.elements().map(&mut *swap).collect(),
                "segments" if is_message && value.is_array() => {
                    value.elements().map(|one| within(&one, false, swap)).collect()
                }
                _ => return Ok((key, value)),
            };
            Ok((key, Json::array(elements?)))
        });
        members.collect::<Result<Vec<_>>>().map(Json::object)
    }
    within(message, true, swap)
}

pub(super) fn dependencies(message: &Message) -> Result<Vec<Json>> {
    let mut found = Vec::new();
    swap_dependencies(message.json(), &mut |dependency| {
        found.push(dependency);
        Ok(0.into())
    })?;
    Ok(found)
}
