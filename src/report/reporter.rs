//! The sending side.

use std::collections::VecDeque;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_128;

use super::wire::{self, invalid};
use crate::{Json, Message, Result};

/// Acknowledgements of reports older than this many are ignored.
const AWAITED: usize = 16;

/// Turns the messages that are displayed into small reports for [`Store::apply_report`](crate::Store::apply_report).
/// Use one for each conversation. It keeps hashes and marks, and no text.
///
/// ```
/// # use turntree::{Message, Partition, Reporter, Store};
/// # let directory = tempfile::tempdir().unwrap();
/// # let store = Store::open(directory.path().join("history.turntree"))?;
/// # let partition = Partition::new("chat", "ada");
/// let mut reporter = Reporter::new();
/// let displayed = [Message::user("Tide at noon?"), Message::assistant("High.")];
/// let acknowledgement = store.apply_report(&partition, "c_1", &reporter.report(&displayed)?)?;
/// reporter.acknowledge(&acknowledgement)?;
/// assert_eq!(store.transcript(&partition, "c_1")?, displayed);
/// # Ok::<(), turntree::Error>(())
/// ```
#[derive(Debug)]
pub struct Reporter {
    name: String,
    sent: u64,
    /// The hash of each start of the transcript that was last reported or resumed.
    displayed: Vec<u128>,
    /// Marks, by the hash of the whole transcript that ends with their message.
    transcripts: HashMap<u128, Json>,
    /// Marks, by the hash of their message alone.
    messages: HashMap<u128, Json>,
    /// A message that has each dependency, and where.
    dependencies: HashMap<u128, (Json, usize)>,
    /// The messages that each unacknowledged report added.
    awaited: VecDeque<(u64, Vec<Hashes>)>,
}

#[derive(Debug)]
struct Hashes {
    transcript: u128,
    message: u128,
    dependencies: Vec<u128>,
}

impl Default for Reporter {
    fn default() -> Self {
        Self::new()
    }
}

impl Reporter {
    /// A reporter that knows of nothing stored, so its first report holds every message.
    pub fn new() -> Self {
        Self::named(
            &base64_simd::URL_SAFE_NO_PAD.encode_to_string(&crate::model::random().to_le_bytes()[..6]),
        )
    }

    /// A reporter with a name of your own, which no other reporter of the conversation may ever have had.
    pub fn named(name: &str) -> Self {
        let (displayed, transcripts, messages, dependencies, awaited) = Default::default();
        Self { name: name.to_owned(), sent: 0, displayed, transcripts, messages, dependencies, awaited }
    }

    /// The report, as JSON text, that makes the stored transcript equal to `displayed`.
    pub fn report(&mut self, displayed: &[Message]) -> Result<String> {
        self.report_after(0, displayed)
    }

    /// How many of the first messages of the last report, or of the resumed transcript, the store is known
    /// to have.
    pub fn acknowledged(&self) -> usize {
        self.displayed.partition_point(|transcript| self.transcripts.contains_key(transcript))
    }

    /// Like [`report`](Self::report), for the first `kept` messages of the last report followed by `rest`.
    /// It takes time only for `rest`. `kept` may be at most [`acknowledged`](Self::acknowledged).
    pub fn report_after(&mut self, kept: usize, rest: &[Message]) -> Result<String> {
        if kept > self.acknowledged() {
            return Err(invalid(format!("it keeps {kept} messages, and fewer are acknowledged")));
        }
        let mut added = hashes(self.displayed[..kept].last().copied().unwrap_or(0), rest);
        let transcripts: Vec<u128> = added.iter().map(|own| own.transcript).collect();
        let standing = transcripts.partition_point(|transcript| self.transcripts.contains_key(transcript));
        added.drain(..standing);

        let (mut add, mut table, mut positions) = (Vec::new(), Vec::new(), HashMap::default());
        for (message, own) in rest[standing..].iter().zip(&mut added) {
            if let Some(mark) = self.messages.get(&own.message) {
                add.push(mark.clone());
                continue;
            }
            wire::check_message(message.json())?;
            add.push(wire::swap_dependencies(message.json(), &mut |dependency| {
                let hash = hash(&dependency);
                own.dependencies.push(hash);
                let position = positions.entry(hash).or_insert_with(|| {
                    table.push(match self.dependencies.get(&hash) {
                        Some((mark, at)) => Json::object([("in", mark.clone()), ("at", (*at as i64).into())]),
                        None => Json::object([("value", dependency)]),
                    });
                    table.len() as i64 - 1
                });
                Ok((*position).into())
            })?);
        }

        self.displayed.splice(kept.., transcripts);
        let after = self.displayed[..kept + standing].last().and_then(|last| self.transcripts.get(last));
        self.sent += 1;
        self.awaited.truncate(AWAITED - 1);
        self.awaited.push_front((self.sent, added));
        let list = |list: Vec<Json>| (!list.is_empty()).then(|| Json::array(list));
        let fields = [
            ("id", Some(format!("{}.{}", self.name, self.sent).as_str().into())),
            ("after", after.cloned()),
            ("add", list(add)),
            ("deps", list(table)),
        ];
        Ok(Json::object(fields.into_iter().filter_map(|(key, value)| Some((key, value?)))).to_string())
    }

    /// Takes note of what the store answered. An answer that is repeated, or is another's, is ignored.
    pub fn acknowledge(&mut self, acknowledgement: &str) -> Result<()> {
        let json = wire::parse(acknowledgement)?;
        let id = json.get("id").ok_or_else(|| invalid("an acknowledgement must be an object with an id"))?;
        let ((name, number), marks) = (wire::split_id(&id)?, marks(&json)?);
        let awaited = self.awaited.iter().position(|&(own, _)| own == number).filter(|_| name == self.name);
        if let Some((_, added)) = awaited.and_then(|at| self.awaited.remove(at)) {
            self.learn(added, marks);
        }
        Ok(())
    }

    /// Starts from the stored transcript, as [`Store::restore`](crate::Store::restore) gives it, so that
    /// none of it is sent again. Returns its messages.
    pub fn resume(&mut self, restored: &str) -> Result<Vec<Message>> {
        let json = Json::parse(restored)?;
        let messages =
            json.get("messages").ok_or_else(|| invalid("a restored transcript must have messages"))?;
        let messages = messages.elements().map(Message::new).collect::<Result<Vec<_>>>()?;
        let (mut hashes, marks) = (hashes(0, &messages), marks(&json)?);
        for (own, message) in hashes.iter_mut().zip(&messages) {
            own.dependencies = wire::dependencies(message)?.iter().map(hash).collect();
        }
        self.resync();
        self.displayed = hashes.iter().map(|own| own.transcript).collect();
        self.learn(hashes, marks);
        Ok(messages)
    }

    /// Forgets what the store was thought to have, so that the next report stands on its own. Call it
    /// after [`Error::Resync`](crate::Error::Resync).
    pub fn resync(&mut self) {
        *self = Self { sent: self.sent, ..Self::named(&self.name) };
    }

    fn learn(&mut self, hashes: Vec<Hashes>, marks: Vec<Json>) {
        for (own, mark) in hashes.into_iter().zip(marks) {
            self.dependencies.extend(
                own.dependencies.into_iter().enumerate().map(|(at, hash)| (hash, (mark.clone(), at))),
            );
            self.messages.insert(own.message, mark.clone());
            self.transcripts.insert(own.transcript, mark);
        }
    }
}

fn marks(json: &Json) -> Result<Vec<Json>> {
    wire::list(&json.get("marks").unwrap_or_else(Json::null), "marks", |mark| Ok(mark.detached()))
}

fn hash(json: &Json) -> u128 {
    xxh3_128(json.as_str().as_bytes())
}

/// `transcript` is the hash of all that comes before the messages.
fn hashes(mut transcript: u128, messages: &[Message]) -> Vec<Hashes> {
    let next = |message: &Message| {
        let message = hash(message.json());
        transcript = xxh3_128([transcript.to_le_bytes(), message.to_le_bytes()].as_flattened());
        Hashes { transcript, message, dependencies: Vec::new() }
    };
    messages.iter().map(next).collect()
}
