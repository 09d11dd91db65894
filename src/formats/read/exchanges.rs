//! Groups a tree of posts into exchanges.
//!
//! An exchange is a user's post and the replies below it, up to the next user's post. Where the replies fork, each
//! way is a sibling exchange that repeats the posts above the fork, as a regeneration does. The first way has the
//! id of the user's post, and each other that of the post where it turns off, so ids hold in a later export.

use super::chat::{Chat, Post};
use super::tree::Tree;
use crate::chat::PLAIN;
use crate::formats::plain::Plain;
use crate::formats::{HIDDEN, MESSAGE_INFO};
use crate::json::ObjectWriter;
use crate::model::part::{Part, Speaker};
use crate::{Checkpoint, Exchange, Json, Message, Mode, Node, Result, StateEntry, Status, Timestamp, limits};

pub(super) const ROOT: &str = "n_0000";

pub(super) struct Exchanges {
    /// The root is the first.
    pub(super) nodes: Vec<Node>,
    pub(super) leaf: usize,
    parents: Vec<usize>,
}

/// An exchange that is still taking posts.
#[derive(Clone)]
struct Open {
    parent: usize,
    /// The post that gives it its id and its time.
    named_by: usize,
    posts: Vec<usize>,
}

impl Exchanges {
    pub(super) fn build(chat: &Chat, tree: &Tree, created_at: &Timestamp) -> Result<Self> {
        let (posts, top) = (&chat.posts, &tree.children[chat.posts.len()]);
        let mut root = Exchange::new(
            created_at.clone(),
            if top.is_empty() { Status::Pending } else { Status::Ok },
            None,
        );
        root.checkpoint = Some(Checkpoint::Valid);
        let root = Node {
            id: ROOT.into(),
            parent: None,
            children: Vec::new(),
            selected_child: None,
            content: root.into(),
        };
        let mut this = Self { nodes: vec![root], leaf: 0, parents: vec![0] };

        // Each step is an exchange, with the post that it takes next, or None where it ends unanswered.
        let begin = |parent, at| (Open { parent, named_by: at, posts: Vec::new() }, Some(at));
        let mut pending: Vec<_> = top.iter().rev().map(|&at| begin(0, at)).collect();
        let mut bytes = 0;
        while let Some((mut open, next)) = pending.pop() {
            open.posts.extend(next.iter().flat_map(|&at| tree.context[at].iter().copied().chain([at])));
            let Some(&last) = open.posts.last() else { continue };
            let (inputs, replies): (Vec<usize>, Vec<usize>) =
                tree.children[last].iter().partition(|&&child| posts[child].is_input());
            let is_answered = !posts[last].is_input();
            if next.is_some()
                && !replies.is_empty()
                && !(is_answered && (!inputs.is_empty() || tree.leaf == Some(last)))
            {
                // The posts of a user who went on without an answer hang below an exchange of their own.
                let mut ways: Vec<_> = replies.iter().map(|&reply| (reply, Some(reply))).collect();
                if let Some(&input) = inputs.first() {
                    let unanswered_first = tree.children[last].first() == Some(&input);
                    ways.insert(if unanswered_first { 0 } else { ways.len() }, (input, None));
                }
                bytes += (ways.len() - 1) * open.posts.len() * size_of::<Json>();
                limits::check("the size of a conversation in bytes", bytes, limits::RECORD_BYTES)?;
                pending.extend(
                    ways[1..].iter().rev().map(|&(named_by, next)| (Open { named_by, ..open.clone() }, next)),
                );
                pending.push((open, ways[0].1));
                continue;
            }
            let following = if is_answered { &tree.children[last] } else { &inputs };
            let time =
                posts[open.named_by].time.as_ref().unwrap_or(&this.nodes[open.parent].content.created_at);
            let exchange = exchange(chat, &open, time, !following.is_empty());
            bytes += exchange.displayed().map(|message| message.json().as_str().len()).sum::<usize>();
            bytes += exchange.state.iter().map(|(_, entry)| entry.data.as_str().len()).sum::<usize>();
            limits::check("the size of a conversation in bytes", bytes, limits::RECORD_BYTES)?;
            let mut id = posts[open.named_by].id.clone();
            if next.is_none() && !open.posts.contains(&open.named_by) {
                id.push_str(":unanswered");
            }
            let added = this.add(open.parent, id, exchange);
            this.leaf = if tree.leaf == Some(last) { added } else { this.leaf };
            pending.extend(following.iter().rev().map(|&at| begin(added, at)));
        }
        this.select_leaf();
        Ok(this)
    }

    fn add(&mut self, parent: usize, id: String, exchange: Exchange) -> usize {
        let (id, above) = (crate::NodeId::from(id), &mut self.nodes[parent]);
        above.children.push(id.clone());
        let parent_id = Some(above.id.clone());
        self.nodes.push(Node {
            id,
            parent: parent_id,
            children: Vec::new(),
            selected_child: None,
            content: exchange.into(),
        });
        self.parents.push(parent);
        self.nodes.len() - 1
    }

    fn select_leaf(&mut self) {
        let mut at = self.leaf;
        while at > 0 {
            self.nodes[self.parents[at]].selected_child = Some(self.nodes[at].id.clone());
            at = self.parents[at];
        }
    }
}

/// `goes_on` says whether other exchanges follow it.
fn exchange(chat: &Chat, open: &Open, time: &Timestamp, goes_on: bool) -> Exchange {
    let posts = || open.posts.iter().map(|&at| &chat.posts[at]);
    let mut plain = Plain::new(&chat.posts[open.named_by].id);
    let (mut info, mut hidden) = (Vec::new(), Vec::new());
    for post in posts() {
        match &post.plain {
            Some(message) => {
                [&mut plain.shown, &mut plain.turns].into_iter().for_each(|list| list.push(message.clone()))
            }
            None => plain.add(post.speaker, &post.parts),
        }
        if post.is_hidden {
            let is_more = |part: &Part| matches!(part, Part::Reasoning(_) | Part::File(_) | Part::Other(_));
            let has_more = post.plain.is_none() && post.parts.iter().any(is_more);
            hidden.extend(plain.shown.drain(info.len()..).filter(|_| has_more));
        }
        // Where one post gives several messages, its tokens count once.
        let first = info.len();
        info.extend((first..plain.shown.len()).map(|at| (post, at == first)));
    }
    if goes_on {
        plain.close_calls();
    }
    let mut shown = plain.shown.into_iter().map(Message::trusted);
    let input = posts().any(Post::is_input).then(|| shown.next()).flatten();
    let mut exchange = Exchange::new(time.clone(), Status::Ok, input);
    exchange.messages = shown.collect();
    exchange.checkpoint = Some(Checkpoint::Valid);
    exchange.status = match posts().rfind(|post| !post.is_hidden) {
        Some(last) if last.is_input() => Status::Cancelled,
        last => last.map_or(Status::Ok, |last| last.status),
    };
    let turns = StateEntry::new(PLAIN, Mode::Delta, Json::array(plain.turns));
    exchange.set_entry(StateEntry::TURNS, Some(turns));
    let info = Json::build(|out| {
        crate::json::write_array(out, info, |out, (post, is_first)| write_info(out, chat, post, is_first));
    });
    exchange.extra.push((MESSAGE_INFO.into(), info));
    exchange.extra.extend((!hidden.is_empty()).then(|| (HIDDEN.into(), Json::array(hidden))));
    exchange
}

fn write_info(out: &mut String, chat: &Chat, post: &Post, is_first: bool) {
    let mut object = ObjectWriter::new(out);
    object.string("id", &post.id);
    if let Some(time) = &post.time {
        object.string("time", time.as_str());
    }
    let model = post.model.as_ref().or(chat.model.as_ref()).filter(|_| post.speaker == Speaker::Assistant);
    let once = |value: &Option<Json>| value.clone().filter(|value| is_first && value.as_str() != "[]");
    for (key, value) in
        [("model", model.cloned()), ("tokens", once(&post.tokens)), ("sources", once(&post.sources))]
    {
        value.iter().for_each(|value| object.json(key, value));
    }
    object.end();
}
