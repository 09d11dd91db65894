//! A conversation as other programs have it: a tree of single messages.

use xxhash_rust::xxh3::xxh3_128;

use super::Imported;
use super::exchanges::Exchanges;
use super::tree::Tree;
use crate::formats::TOOLS;
use crate::json::Nulls;
use crate::model::part::{Fields, Part, Speaker};
use crate::shinychat::merge::MadeFrom;
use crate::shinychat::stored::METADATA;
use crate::{Header, Json, Record, Result, StateEntry, Status, Text, Timestamp, TitleSource, limits};

/// Characters in a title that is made from the first question.
const TITLE_LENGTH: usize = 60;

/// Whatever the source lacks is empty.
#[derive(Default)]
pub(super) struct Chat {
    pub(super) id: String,
    pub(super) title: Option<Text>,
    pub(super) created_at: Option<Timestamp>,
    pub(super) updated_at: Option<Timestamp>,
    pub(super) owner: Option<String>,
    /// The model of the replies that name none.
    pub(super) model: Option<Json>,
    pub(super) system_prompt: String,
    pub(super) tools: Option<Json>,
    pub(super) metadata: Vec<(&'static str, Option<Json>)>,
    pub(super) posts: Vec<Post>,
    /// The id of the post that ends the branch on display.
    pub(super) leaf: String,
    pub(super) repairs: Vec<String>,
}

/// One message in the source's tree.
pub(super) struct Post {
    pub(super) id: String,
    /// Empty at the top.
    pub(super) parent: String,
    /// Used only to put siblings in order.
    pub(super) children: Vec<String>,
    pub(super) speaker: Speaker,
    /// The model saw it, and the user did not. The system's posts are always hidden.
    pub(super) is_hidden: bool,
    pub(super) parts: Vec<Part>,
    /// The message itself, where the source has plain ones.
    pub(super) plain: Option<Json>,
    pub(super) status: Status,
    pub(super) time: Option<Timestamp>,
    pub(super) model: Option<Json>,
    pub(super) tokens: Option<Json>,
    /// The pages or documents that it cites.
    pub(super) sources: Option<Json>,
}

impl Post {
    pub(super) fn new(speaker: Speaker, parts: Vec<Part>) -> Self {
        let (id, parent, children, plain, time, model, tokens, sources) = Default::default();
        let (is_hidden, status) = (speaker == Speaker::System, Status::Ok);
        Self { id, parent, children, speaker, is_hidden, parts, plain, status, time, model, tokens, sources }
    }

    pub(super) fn is_input(&self) -> bool {
        self.speaker == Speaker::User
    }

    pub(super) fn text(&self) -> String {
        let texts = self.parts.iter().filter(|part| matches!(part, Part::Text(_)));
        crate::model::part::paragraphs(texts.map(|part| part.words()[1].to_owned()))
    }
}

impl Chat {
    pub(super) fn from_source(source: &str) -> Self {
        Self { metadata: vec![("source", Some(source.into()))], ..Self::default() }
    }

    /// Links posts that have only an order, each given with its JSON. A post's id depends on all that is said up to
    /// the end of its exchange, so two chats that share an id become branches and neither is lost.
    pub(super) fn chain(&mut self, posts: impl IntoIterator<Item = (Post, Json)>) {
        let prompt = Some(self.system_prompt.as_bytes()).filter(|prompt| !prompt.is_empty());
        let (mut hash, mut exchange_start) = (prompt.map_or(0, xxhash_rust::xxh3::xxh3_64), 0);
        for (mut post, json) in posts {
            hash = xxhash_rust::xxh3::xxh3_64_with_seed(spelled_alike(&json).as_bytes(), hash);
            post.id = format!("{:012x}", hash >> 16);
            match self.posts.get_mut(exchange_start).filter(|_| !post.is_input()) {
                Some(first) if post.speaker != Speaker::System && first.speaker != Speaker::System => {
                    first.id = format!("{:012x}", hash.rotate_left(32) >> 16);
                }
                _ => exchange_start = self.posts.len(),
            }
            self.posts.push(post);
        }
        self.link_in_order();
    }

    pub(super) fn link_in_order(&mut self) {
        self.name_posts();
        for at in 1..self.posts.len() {
            self.posts[at].parent = self.posts[at - 1].id.clone();
        }
    }

    /// Gives an id to each post that has none, or has another's.
    fn name_posts(&mut self) {
        let mut taken = foldhash::HashSet::from_iter(["", super::exchanges::ROOT].map(str::to_owned));
        for (at, post) in self.posts.iter_mut().enumerate() {
            while !taken.insert(post.id.clone()) {
                post.id = format!("{}m{at}", post.id);
            }
        }
    }

    /// `json` is the whole conversation, and `fallback` its time if it has none.
    pub(super) fn into_record(mut self, json: &Json, fallback: &Timestamp) -> Result<Imported> {
        self.name_posts();
        let tree = Tree::new(&self.posts, &self.leaf, &mut self.repairs)?;
        let header = self.header(json, &tree, fallback);
        let mut exchanges = Exchanges::build(&self, &tree, &header.created_at)?;

        let prompts = tree.prompt.iter().map(|&at| self.posts[at].text());
        let prompt = crate::model::part::paragraphs([self.system_prompt.clone()].into_iter().chain(prompts));
        let root = &mut exchanges.nodes[0].content;
        if !prompt.is_empty() {
            root.set_entry(StateEntry::SYSTEM_PROMPT, Some(StateEntry::system_prompt(&prompt.into())));
        }
        root.extra
            .extend(self.tools.filter(|tools| !tools.inside().is_empty()).map(|tools| (TOOLS.into(), tools)));
        let nodes: Vec<_> = exchanges.nodes.iter().collect();
        let response_count = nodes.iter().filter(|node| !node.content.messages.is_empty()).count() as i64;
        let header = Header { response_count, next_node_seq: nodes.len() as i64, ..header };
        let record = Record::from_nodes(header, &nodes, Some(&nodes[exchanges.leaf].id))?;
        let is_dated = self.created_at.is_some()
            || self.updated_at.is_some()
            || self.posts.iter().any(|post| post.time.is_some());
        let made_from = if is_dated { MadeFrom::Chat } else { MadeFrom::UndatedChat };
        Ok(Imported { record, owner: self.owner, repairs: self.repairs, made_from })
    }

    fn header(&self, json: &Json, tree: &Tree, fallback: &Timestamp) -> Header {
        let first = tree.order.iter().map(|&at| &self.posts[at]).find(|post| post.is_input());
        let id = match (self.id.as_str(), first.and_then(|post| Some((post, post.time.as_ref()?)))) {
            // The first message stays the same in a later export.
            ("", Some((post, time))) => content_id(&format!("{} {time} {}", post.id, post.text())),
            ("", None) => content_id(&spelled_alike(json)),
            (id, _) => id.to_owned(),
        };
        let title = self.title.clone().filter(|title| !title.escaped().trim().is_empty());
        let opening = || {
            let text = first.map(Post::text).unwrap_or_default();
            let words = text.split_whitespace().flat_map(|word| word.chars().chain([' ']));
            words.take(TITLE_LENGTH).collect::<String>().trim_end().into()
        };
        let times = || self.posts.iter().filter_map(|post| post.time.as_ref());
        let created_at = self.created_at.as_ref().or(times().min_by_key(|time| time.micros()));
        let created_at = created_at.or(self.updated_at.as_ref()).unwrap_or(fallback);
        let updated_at = self.updated_at.as_ref().or(times().max_by_key(|time| time.micros()));
        let metadata =
            self.metadata.iter().cloned().chain([("owner", self.owner.as_deref().map(Json::from))]);
        let metadata = metadata.filter_map(|(key, value)| Some((key, value?)));
        let metadata = metadata.filter(|(_, value)| !matches!(value.as_str(), "\"\"" | "[]"));
        // A value that is too long for metadata must not cost the conversation, so it lies beside it.
        let (metadata, long): (Vec<_>, Vec<_>) =
            metadata.partition(|(_, value)| value.as_str().len() < limits::METADATA_BYTES / 8);
        let long = long.into_iter().map(|(key, value)| (format!("turntree:{key}").into(), value));
        Header {
            title_source: title.is_some().then_some(TitleSource::Llm),
            created_at: created_at.clone(),
            updated_at: updated_at.unwrap_or(created_at).clone(),
            extra: long.chain([(METADATA.into(), Json::object(metadata))]).collect(),
            ..Header::new(id, title.unwrap_or_else(opening))
        }
    }
}

/// The same whatever the order of keys, so that a file that another tool has rewritten adds nothing.
fn spelled_alike(json: &Json) -> String {
    match limits::check_nesting(json.as_str(), 0) {
        Ok(()) => json.canonical(Nulls::Drop),
        Err(_) => json.to_string(),
    }
}

fn content_id(content: &str) -> String {
    format!("c_{:024x}", xxh3_128(content.as_bytes()) >> 32)
}

/// The first of these keys that holds an id, which may be a number.
pub(super) fn id(fields: &Fields<'_>, keys: &[&str]) -> String {
    let number = || {
        let number = fields.first(keys)?.as_str();
        number.parse::<f64>().ok().map(|_| number.strip_suffix(".0").unwrap_or(number).to_owned())
    };
    Some(fields.string(keys)).filter(|id| !id.is_empty()).or_else(number).unwrap_or_default()
}

pub(super) fn ids(fields: &Fields<'_>, key: &str) -> Vec<String> {
    fields.list(key).map(|id| crate::model::part::spelled(&id)).collect()
}

pub(super) fn owner(fields: &Fields<'_>, key: &str) -> Option<String> {
    Some(id(fields, &[key])).filter(|owner| !owner.is_empty())
}

/// The first of these keys that holds a time: ISO 8601, or Unix time in seconds or any smaller unit.
pub(super) fn time(fields: &Fields<'_>, keys: &[&str]) -> Option<Timestamp> {
    keys.iter().find_map(|key| {
        let text = fields.get(key)?.as_str().trim_matches('"');
        let Ok(number) = text.parse::<f64>() else {
            return text.parse().ok().map(|time: Timestamp| time.to_utc());
        };
        // 10^11 seconds are past the year 5000, and as many milliseconds are in 1973.
        let per_second =
            [1.0, 1e3, 1e6, 1e9].into_iter().find(|unit| number > 0.0 && number / unit < 1e11)?;
        Timestamp::from_micros((number * (1e6 / per_second)).round() as i64).ok()
    })
}
