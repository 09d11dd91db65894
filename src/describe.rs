//! The JSON form of each result, which the command prints, Python returns and serde writes.

use crate::{
    AnyRecord, Compaction, Damage, Error, Hit, Json, ListEntry, Message, Node, NodeId, Note, Order, PageItem,
    Partition, Record, RecordV1, Saved, State, Stats, Status, Text, Timestamp, Transfer, Usage, Verification,
};

/// A result as a JSON object whose keys are the names of its fields.
pub trait Describe {
    /// The object's members.
    fn fields(&self) -> Vec<(&'static str, Json)>;

    /// The object.
    fn describe(&self) -> Json {
        Json::object(self.fields())
    }

    /// A list of objects.
    fn describe_all(all: &[Self]) -> Json
    where
        Self: Sized,
    {
        Json::array(all.iter().map(Self::describe))
    }
}

fn number(number: impl TryInto<i64>) -> Json {
    number.try_into().unwrap_or(i64::MAX).into()
}

fn string(string: Option<&str>) -> Json {
    string.map_or_else(Json::null, Json::from)
}

fn text(text: Option<&Text>) -> Json {
    text.map_or_else(Json::null, Json::from)
}

fn located(partition: Option<&Partition>, id: Option<&str>, reason: &str) -> [(&'static str, Json); 4] {
    let (chat_id, scope) = (text(partition.map(Partition::chat_id)), text(partition.map(Partition::scope)));
    [("chat_id", chat_id), ("scope", scope), ("id", string(id)), ("reason", reason.into())]
}

impl<A: Describe, B: Describe> Describe for (A, B) {
    fn fields(&self) -> Vec<(&'static str, Json)> {
        [self.0.fields(), self.1.fields()].concat()
    }
}

impl Describe for Partition {
    fn fields(&self) -> Vec<(&'static str, Json)> {
        vec![
            ("chat_id", self.chat_id().into()),
            ("scope", self.scope().into()),
            ("named", self.is_named().into()),
        ]
    }
}

impl Describe for ListEntry {
    fn fields(&self) -> Vec<(&'static str, Json)> {
        self.fields_in(Order::Created)
    }
}

impl ListEntry {
    /// Its [`fields`](Describe::fields), with its cursor in the list of this order.
    pub fn fields_in(&self, order: Order) -> Vec<(&'static str, Json)> {
        vec![
            ("id", self.id.as_str().into()),
            ("title", (&self.title).into()),
            ("title_source", string(self.title_source.map(crate::TitleSource::as_str))),
            ("created_at", self.created_at.as_str().into()),
            ("updated_at", self.updated_at.as_str().into()),
            ("written_at", self.written_at.as_str().into()),
            ("metadata", self.metadata.clone()),
            ("revision", number(self.revision)),
            ("generation", number(self.generation)),
            ("dialect", self.dialect.as_str().into()),
            ("size_bytes", number(self.size_bytes)),
            ("schema", number(self.schema.number())),
            ("nodes", number(self.nodes)),
            ("cursor", self.cursor_in(order).as_str().into()),
        ]
    }
}

impl Describe for Saved {
    fn fields(&self) -> Vec<(&'static str, Json)> {
        vec![
            ("outcome", self.outcome.as_str().into()),
            ("added", number(self.added)),
            (
                "renamed",
                Json::object(self.renamed.iter().map(|(old, new)| (old.as_str(), new.as_str().into()))),
            ),
            ("converted", self.converted.into()),
        ]
    }
}

impl Describe for State {
    fn fields(&self) -> Vec<(&'static str, Json)> {
        vec![
            ("turns", self.turns.clone()),
            ("kind", text(self.kind.as_ref())),
            ("available", self.available.into()),
            ("system_prompt", text(self.system_prompt.as_ref())),
            ("values", self.values.clone()),
        ]
    }
}

impl Describe for Hit {
    fn fields(&self) -> Vec<(&'static str, Json)> {
        vec![
            ("id", self.id.as_str().into()),
            ("title", (&self.title).into()),
            ("node", string(self.node.as_deref())),
            ("role", text(self.role.as_ref())),
            ("snippet", self.snippet.as_str().into()),
        ]
    }
}

impl Describe for Transfer {
    fn fields(&self) -> Vec<(&'static str, Json)> {
        vec![
            ("added", number(self.added)),
            ("updated", number(self.updated)),
            ("unchanged", number(self.unchanged)),
            ("skipped", number(self.skipped)),
            ("failed", number(self.failed)),
            ("repaired", number(self.repaired)),
            ("notes", Note::describe_all(&self.notes)),
        ]
    }
}

impl Describe for Note {
    fn fields(&self) -> Vec<(&'static str, Json)> {
        let Self { kind, subject, reason } = self;
        let mut fields = vec![("kind", kind.as_str().into()), ("source", string(subject.source.as_deref()))];
        fields.extend(located(subject.partition.as_ref(), subject.id.as_deref(), reason));
        fields
    }
}

impl Describe for Usage {
    fn fields(&self) -> Vec<(&'static str, Json)> {
        vec![
            ("conversations", number(self.conversations)),
            ("v1_conversations", number(self.v1_conversations)),
            ("exchanges", number(self.exchanges)),
            ("deleted", number(self.deleted)),
            ("json_bytes", number(self.json_bytes)),
            ("deduplicated_bytes", number(self.deduplicated_bytes)),
            ("stored_bytes", number(self.stored_bytes)),
            ("shared_values", number(self.shared_values)),
        ]
    }
}

impl Describe for Stats {
    fn fields(&self) -> Vec<(&'static str, Json)> {
        let mut fields = self.total.fields();
        fields.extend([
            ("legacy_conversations", number(self.legacy_conversations)),
            ("disk_bytes", number(self.disk_bytes)),
            ("partitions", Describe::describe_all(&self.partitions)),
        ]);
        fields
    }
}

impl Describe for Verification {
    fn fields(&self) -> Vec<(&'static str, Json)> {
        vec![
            ("ok", self.damage.is_empty().into()),
            ("conversations", number(self.conversations)),
            ("nodes", number(self.nodes)),
            ("shared_values", number(self.shared_values)),
            ("damage", Damage::describe_all(&self.damage)),
        ]
    }
}

impl Describe for Damage {
    fn fields(&self) -> Vec<(&'static str, Json)> {
        located(self.partition.as_ref(), self.id.as_deref(), &self.reason).into()
    }
}

impl Describe for Compaction {
    fn fields(&self) -> Vec<(&'static str, Json)> {
        vec![
            ("bytes_before", number(self.bytes_before)),
            ("bytes_after", number(self.bytes_after)),
            ("erased", self.erased.into()),
        ]
    }
}

impl Node {
    /// The node as it stands in a record, led by its id.
    pub fn to_json_with_id(&self) -> Json {
        led_by(vec![("id", self.id.as_str().into())], self)
    }
}

impl PageItem {
    /// The node as it stands in a record, led by its `id`, `siblings` and `position`.
    pub fn to_json(&self) -> Json {
        let siblings = Json::array(self.siblings.iter().map(|id| Json::from(id.as_str())));
        let id = self.node.id.as_str().into();
        led_by(vec![("id", id), ("siblings", siblings), ("position", number(self.position))], &self.node)
    }
}

fn led_by(leading: Vec<(&str, Json)>, node: &Node) -> Json {
    let json = node.to_json();
    let own = json.members().filter(|(key, _)| !leading.iter().any(|(taken, _)| key.is(taken)));
    let leading = leading.iter().map(|(key, value)| (Text::from(*key), value.clone()));
    Json::object(leading.chain(own.map(|(key, value)| (key.into(), value))))
}

macro_rules! serialize {
    ($($method:ident: $($type:ty),+;)+) => {$($(
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serde::Serialize::serialize(&self.$method(), serializer)
            }
        }
    )+)+};
}

serialize! {
    describe: Compaction, Damage, Hit, ListEntry, Note, Partition, Saved, State, Stats, Transfer, Usage, Verification;
    to_json: AnyRecord, PageItem, Record, RecordV1;
    to_json_with_id: Node;
    json: Message;
    as_str: NodeId, Status, Timestamp;
}

/// So that `?` works on [`Json::to_serde`].
impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::record("the value", format!("does not fit its type: {error}"))
    }
}
