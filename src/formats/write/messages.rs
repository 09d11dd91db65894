//! JSON Lines with a flat row for each displayed message. Every row has every column, each of one type or null.

use crate::chat::PLAIN;
use crate::formats::MESSAGE_INFO;
use crate::model::part::{Fields, Part, Speaker, paragraphs};
use crate::{Json, Mode, NodeRef, Partition, Record, StateEntry, Timestamp};

pub(super) fn write(partition: &Partition, record: &Record) -> String {
    let (mut out, is_active) = (String::new(), super::outline::active(record));
    let client = Fields::of(&record.header.client_info);
    for step in super::outline::branches(record).into_iter().flat_map(|branch| branch.steps) {
        let node = step.node;
        let extra: Fields<'_> =
            node.content().extra.iter().map(|(key, value)| (key.escaped(), value.clone())).collect();
        let mut infos = extra.list(MESSAGE_INFO);
        let count = node.displayed().count();
        for (position, message) in node.displayed().enumerate() {
            let (info, parts) = (infos.next(), message.parts());
            let speaker = Speaker::of(message.json(), &parts);
            let (known, own) =
                (info.as_ref().map(Fields::of).unwrap_or_default(), Fields::of(message.json()));
            let time = match &info {
                Some(_) => known.string(&["time"]).parse().ok(),
                None => exchange_time(record, node),
            };
            let model = [&known, &own, &extra, &client].map(|fields| fields.string(&["model"]));
            let model = model.into_iter().find(|model| !model.is_empty() && speaker == Speaker::Assistant);
            let of_exchange = || {
                (position + 1 == count && speaker != Speaker::User).then(|| exchange_tokens(node, &extra))?
            };
            let tokens = tokens(&known).or_else(|| tokens(&own)).or_else(of_exchange);
            let tools: Vec<_> = parts
                .iter()
                .filter(|part| matches!(part, Part::Call { .. }))
                .map(|call| call.words()[0])
                .collect();
            let text = parts.iter().filter(|part| matches!(part, Part::Text(_) | Part::Result { .. }));
            let string = |text: Option<&str>| text.map_or_else(Json::null, Json::from);
            // Half a surrogate pair would make some readers refuse the file.
            let row = Json::object([
                ("chat_id", string(Some(&partition.chat_id().to_string_lossy()))),
                ("owner", string(Some(&partition.scope().to_string_lossy()))),
                ("conversation", string(Some(&record.header.id))),
                ("title", string(Some(&record.header.title.to_string_lossy()))),
                ("node", string(Some(node.id()))),
                ("parent", string(node.parent().map(|parent| parent.id().as_str()))),
                ("depth", (step.depth as i64).into()),
                ("position", (position as i64).into()),
                ("active", is_active[node.position()].into()),
                ("status", node.status.as_str().into()),
                ("role", speaker.as_str().into()),
                ("text", string(Some(&paragraphs(text.map(|part| part.words()[1].to_owned()))))),
                ("tools", string((!tools.is_empty()).then(|| tools.join(",")).as_deref())),
                ("time", string(time.and_then(|time| with_microseconds(&time)).as_deref())),
                ("model", string(model.as_deref())),
                ("tokens", tokens.map_or_else(Json::null, Json::from)),
            ]);
            out.extend([&row.to_portable(), "\n"]);
        }
    }
    out
}

/// Schema 1 has no times, so an exchange that comes from it is given the conversation's, with no checkpoint.
fn exchange_time(record: &Record, node: NodeRef<'_>) -> Option<Timestamp> {
    let is_borrowed = node.created_at.micros() == record.header.created_at.micros()
        && node.content().checkpoint.is_none()
        && node.id().starts_with("n_");
    (!is_borrowed).then(|| node.created_at.clone())
}

/// One spelling for all rows, since readers take a column's format from its first value.
fn with_microseconds(time: &Timestamp) -> Option<String> {
    jiff::Timestamp::from_microsecond(time.micros()).ok().map(|time| format!("{time:.6}"))
}

/// The tokens that were generated: a number, a list of input and output, or an API's report of usage.
fn tokens(fields: &Fields<'_>) -> Option<i64> {
    let count = fields.first(&["tokens", "usage", "usage_metadata"])?;
    let named = || Fields::of(count).first(&["output", "output_tokens", "completion_tokens"])?.as_i64();
    count.as_i64().or_else(|| count.elements().nth(1)?.as_i64()).or_else(named)
}

fn exchange_tokens(node: NodeRef<'_>, extra: &Fields<'_>) -> Option<i64> {
    let turns = node
        .content()
        .entry(StateEntry::TURNS)
        .filter(|turns| turns.mode == Mode::Delta && turns.kind != PLAIN);
    let of_turns =
        || turns?.data.elements().filter_map(|turn| tokens(&Fields::of(&turn))).reduce(i64::saturating_add);
    tokens(extra).or_else(of_turns)
}
