//! Streams one response into a conversation.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, thread};

use parking_lot::{Condvar, Mutex};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::chat::plain::is_plain;
use crate::chat::{TURNS, edit};
use crate::model::{Ix, Nodes, Shown};
use crate::store::Store;
use crate::tables::Draft;
use crate::{Error, Json, Message, NewExchange, NodeId, Partition, Result, State, Status, Text, limits};

/// The longest that what is written waits for its save to begin.
const SAVE_EVERY: Duration = Duration::from_millis(250);

/// Stands for the number of saved messages once the end is stored too.
const ENDED: usize = usize::MAX;

/// A response under way, from [`Store::reply`].
///
/// [`write`](Self::write) and [`add`](Self::add) never wait: a thread saves what they bring four times a
/// second, and the end saves the rest. A reply that is dropped before its end is cancelled, with what it has.
#[must_use = "a reply that is dropped is cancelled"]
pub struct Reply {
    shared: Arc<Shared>,
    state: State,
}

struct Shared {
    store: Store,
    partition: Partition,
    id: String,
    node: NodeId,
    response: Mutex<Response>,
    ended: Condvar,
    /// Whoever saves holds it throughout, so saves keep their order.
    saved: Mutex<Saved>,
}

struct Saved {
    /// How many whole messages are stored.
    count: usize,
    /// The input and those messages.
    whole: Shown,
    /// What the node shows if nobody else has changed it: as of the last good save, or any that failed since.
    expected: Vec<Shown>,
}

#[derive(Default)]
struct Response {
    messages: Vec<Message>,
    /// The text of the message that follows those, escaped as in JSON.
    text: String,
    bytes: usize,
    is_unsaved: bool,
    has_saver: bool,
    has_ended: bool,
    /// Why the last save failed, until the caller has been told.
    failure: Option<Error>,
}

/// Streaming.
impl Store {
    /// Adds a pending exchange under `parent`, by default the active leaf, and returns its response to fill in.
    /// `input` is a message as a model takes it. To edit or regenerate an exchange, reply under its parent.
    ///
    /// ```
    /// # use serde_json::{Value, json};
    /// # let directory = tempfile::tempdir().unwrap();
    /// # let store = turntree::Store::open(directory.path().join("chats"))?;
    /// # let ada = turntree::Partition::new("chat", "ada");
    /// store.create(&ada, "c", "Tides")?;
    /// let reply = store.reply(&ada, "c", &json!({"role": "user", "content": "Tide?"}), None)?;
    /// assert_eq!(reply.context::<Vec<Value>>()?.len(), 1);
    /// ["Hi", "gh."].into_iter().try_for_each(|token| reply.write(token))?;
    /// reply.finish()?;
    /// assert_eq!(store.transcript(&ada, "c")?[1].text(), "High.");
    /// # Ok::<(), turntree::Error>(())
    /// ```
    pub fn reply(
        &self,
        partition: &Partition,
        id: &str,
        input: &impl Serialize,
        parent: Option<&str>,
    ) -> Result<Reply> {
        let exchange = NewExchange {
            parent: parent.map(Into::into),
            input: Some(plain(input)?),
            ..NewExchange::default()
        };
        let ((node, state), _) = self.commit_with(partition, id, |conversation| {
            let draft = conversation.as_v2()?;
            let ix = edit::append(draft, &exchange)?;
            if draft.summary(ix).entry(TURNS).is_none() {
                return Err(Error::operation(
                    "this branch has chatlas's turns, which plain messages cannot extend",
                ));
            }
            Ok((draft.tree().id(ix).clone(), crate::chat::state::state(draft, Some(ix))?))
        })?;
        let whole = Shown::of(&exchange.input);
        let shared = Shared {
            // An expected revision is for the opening alone.
            store: Self(Arc::clone(&self.0), None),
            partition: partition.clone(),
            id: id.to_owned(),
            node,
            response: Mutex::default(),
            ended: Condvar::new(),
            saved: Mutex::new(Saved { count: 0, whole, expected: vec![whole] }),
        };
        Ok(Reply { shared: Arc::new(shared), state })
    }
}

fn plain(message: &impl Serialize) -> Result<Message> {
    Some(Message::from_serde(message)?).filter(is_plain).ok_or_else(|| {
        Error::operation("a reply takes messages as a model does, with `content`; for `segments`, use append")
    })
}

impl Reply {
    /// The exchange's id.
    pub fn node(&self) -> &NodeId {
        &self.shared.node
    }

    /// The turns to send to the model, this input included, as a list of your own type.
    pub fn context<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(self.state.turns.to_serde()?)
    }

    /// Those turns as JSON, with the system prompt and the values in effect.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// Adds text to the assistant's message. It fails if an earlier save has, as when the conversation is deleted.
    pub fn write(&self, text: impl Into<Text>) -> Result<()> {
        let text = text.into();
        self.extend(text.escaped().len(), |response| {
            response.text.push_str(text.escaped());
            Ok(())
        })
    }

    /// Adds a whole message, such as a tool call or its result. Text that is written later starts a new one.
    pub fn add(&self, message: &impl Serialize) -> Result<()> {
        let message = plain(message)?;
        self.extend(message.json().as_str().len(), |response| {
            let said = said(&response.text)?;
            response.text.clear();
            response.messages.extend(said.into_iter().chain([message]));
            Ok(())
        })
    }

    /// Saves the rest, and ends the response as `ok`.
    pub fn finish(&self) -> Result<()> {
        self.end(Status::Ok, None)
    }

    /// Saves the rest, and ends the response with this status, and for `error` this text. If that fails, it can
    /// be tried again.
    pub fn end(&self, status: Status, error: Option<&str>) -> Result<()> {
        if status == Status::Pending {
            return Err(Error::operation("a reply ends as ok, error or cancelled, not as pending"));
        }
        self.shared.save(Some((status, error)))
    }

    fn extend(&self, bytes: usize, change: impl FnOnce(&mut Response) -> Result<()>) -> Result<()> {
        let mut response = self.shared.response.lock();
        if response.has_ended {
            return Err(Error::operation("the reply has ended"));
        }
        // Its turns take as much again.
        limits::check("the size of an exchange in bytes", 2 * (response.bytes + bytes), limits::NODE_BYTES)?;
        change(&mut response)?;
        (response.bytes, response.is_unsaved) = (response.bytes + bytes, true);
        if !response.has_saver {
            let shared = Arc::clone(&self.shared);
            // With no thread to be had, the next write tries again, and the end saves it all.
            response.has_saver = thread::Builder::new().spawn(move || shared.keep_saving()).is_ok();
        }
        response.failure.take().map_or(Ok(()), Err)
    }
}

/// The assistant's message that has this escaped text. Parsing joins a surrogate pair that came in two tokens.
fn said(text: &str) -> Result<Option<Message>> {
    let message =
        || Json::parse(&format!(r#"{{"role":"assistant","content":"{text}"}}"#)).and_then(Message::new);
    (!text.is_empty()).then(message).transpose()
}

impl Shared {
    fn keep_saving(&self) {
        let mut response = self.response.lock();
        while response.is_unsaved && !response.has_ended {
            self.ended.wait_while_for(&mut response, |response| !response.has_ended, SAVE_EVERY);
            response.failure = parking_lot::MutexGuard::unlocked(&mut response, || self.save(None)).err();
        }
        response.has_saver = false;
    }

    fn save(&self, end: Option<(Status, Option<&str>)>) -> Result<()> {
        let mut saved = self.saved.lock();
        let mut response = self.response.lock();
        if response.has_ended && (end.is_none() || saved.count == ENDED) {
            return end.map_or(Ok(()), |_| Err(Error::operation("the reply has ended")));
        }
        (response.is_unsaved, response.has_ended) = (false, end.is_some());
        let (whole, text) = (response.messages.len(), response.text.clone());
        let mut unsaved = response.messages[saved.count..].to_vec();
        drop(response);
        end.inspect(|_| _ = self.ended.notify_all());
        let shown_whole = unsaved.iter().fold(saved.whole, Shown::then);
        let said = said(&text)?;
        let shown = said.iter().fold(shown_whole, Shown::then);
        unsaved.extend(said);
        let has_news = saved.expected != [shown];

        self.store.commit_with(&self.partition, &self.id, |conversation| {
            conversation.at_node(&self.node, |draft, ix| {
                if has_news {
                    if !saved.expected.contains(&draft.summary(ix).shown) {
                        return Err(Error::conflict(format!(
                            "the messages of node {:?} were changed during its reply; add them through the reply",
                            self.node
                        )));
                    }
                    saved.expected.push(shown);
                    set_messages_from(draft, ix, saved.count, &unsaved)?;
                }
                let Some((status, error)) = end else { return Ok(()) };
                edit::finish(draft, ix, status, error).and_then(|()| edit::settle(draft, ix))
            })
        })?;
        let count = if end.is_some() { ENDED } else { whole };
        *saved = Saved { count, whole: shown_whole, expected: vec![shown] };
        Ok(())
    }
}

/// It can be repeated, as it must be after a save whose outcome is unknown.
fn set_messages_from(draft: &mut Draft<'_>, ix: Ix, first: usize, messages: &[Message]) -> Result<()> {
    let summary = draft.summary(ix);
    let stored = summary.shown.count as usize - usize::from(summary.has_input);
    let (begun, added) = messages.split_at(stored.saturating_sub(first).min(messages.len()));
    begun.last().map_or(Ok(()), |last| edit::replace_message(draft, ix, last))?;
    if added.is_empty() { Ok(()) } else { edit::add_messages(draft, ix, added, true) }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if !self.shared.response.lock().has_ended {
            _ = self.end(if thread::panicking() { Status::Error } else { Status::Cancelled }, None);
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").field("node", self.node()).finish_non_exhaustive()
    }
}
