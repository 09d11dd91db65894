//! The tree of a source's posts, built from their parents.

use foldhash::HashMap;

use super::chat::Post;
use crate::model::part::{Part, Speaker};
use crate::{Error, Result, limits};

/// Posts are named by their positions. The position after the last stands for the top.
pub(super) struct Tree {
    /// Without the system's posts, whose children take their place.
    pub(super) children: Vec<Vec<usize>>,
    /// The system's posts that come just before each post.
    pub(super) context: Vec<Vec<usize>>,
    /// The system's posts that come before all others.
    pub(super) prompt: Vec<usize>,
    /// The posts in `children`, each before those below it.
    pub(super) order: Vec<usize>,
    /// The end of the branch on display.
    pub(super) leaf: Option<usize>,
}

impl Tree {
    pub(super) fn new(posts: &[Post], leaf: &str, repairs: &mut Vec<String>) -> Result<Self> {
        let positions: HashMap<&str, usize> = posts.iter().map(|post| post.id.as_str()).zip(0..).collect();
        let (top, below) = (posts.len(), families(posts, &positions, repairs));
        let (children, context) = (vec![Vec::new(); top + 1], vec![Vec::new(); top]);
        let mut tree = Self { children, context, prompt: Vec::new(), order: Vec::new(), leaf: None };
        // For each post that is reached, itself or else the nearest one above that stays.
        let mut nearest = vec![None; top];
        let mut start = top;
        while let [only] = below[start][..]
            && posts[only].speaker == Speaker::System
            && posts[only].parts.iter().all(|part| matches!(part, Part::Text(_)))
        {
            tree.prompt.push(only);
            (nearest[only], start) = (Some(top), only);
        }
        let mut pending: Vec<_> = below[start].iter().rev().map(|&at| (at, top, Vec::new())).collect();
        let mut copied = 0;
        while let Some((at, mut parent, mut context)) = pending.pop() {
            let says_something = !posts[at].parts.is_empty();
            // The system's last word stays, as there is no later post to carry it.
            if posts[at].speaker != Speaker::System || (says_something && below[at].is_empty()) {
                tree.children[parent].push(at);
                tree.order.push(at);
                (tree.context[at], parent) = (std::mem::take(&mut context), at);
            } else if says_something {
                context.push(at);
            }
            nearest[at] = Some(parent);
            copied += context.len() * below[at].len();
            limits::check("the number of copies of hidden messages", copied, 1 << 24)?;
            pending.extend(below[at].iter().rev().map(|&child| (child, parent, context.clone())));
        }
        if let Some(unreached) = nearest.iter().position(Option::is_none) {
            return Err(Error::tree(&posts[unreached].id, "is in or below a cycle of parents"));
        }
        let named = positions.get(leaf).and_then(|&at| nearest[at]).unwrap_or(top);
        // A branch does not end between a question and its answer.
        let ends_there = posts.get(named).is_some_and(|post| !post.is_input() && !post.is_hidden);
        tree.leaf = if ends_there { Some(named) } else { tree.newest_leaf(posts, named) };
        Ok(tree)
    }

    /// A post with no time has that of the one above. On a tie, the last wins.
    fn newest_leaf(&self, posts: &[Post], from: usize) -> Option<usize> {
        let (mut pending, mut newest) = (vec![(from, None)], None);
        while let Some((at, above)) = pending.pop() {
            let time = posts.get(at).and_then(|post| Some(post.time.as_ref()?.micros())).or(above);
            if self.children[at].is_empty() && newest.is_none_or(|(_, best)| time >= best) {
                newest = Some((at, time));
            }
            pending.extend(self.children[at].iter().rev().map(|&child| (child, time)));
        }
        newest.map(|(at, _)| at).filter(|&at| at < posts.len())
    }
}

/// Each post's children: those that it lists in that order, and the others after them as the file has them.
fn families(posts: &[Post], positions: &HashMap<&str, usize>, repairs: &mut Vec<String>) -> Vec<Vec<usize>> {
    let (mut below, mut ranks) = (vec![Vec::new(); posts.len() + 1], vec![usize::MAX; posts.len()]);
    for (at, post) in posts.iter().enumerate() {
        let parent = positions.get(post.parent.as_str());
        // Some programs give the first message a parent of zeros.
        if parent.is_none() && !post.parent.is_empty() && !post.parent.starts_with("00000000-0000-") && at > 0
        {
            repairs.push(format!("message {:?} had lost its parent, and is now at the top", post.id));
        }
        below[parent.copied().unwrap_or(posts.len())].push(at);
        for (rank, child) in post.children.iter().enumerate() {
            if let Some(&child) =
                positions.get(child.as_str()).filter(|&&child| posts[child].parent == post.id)
            {
                ranks[child] = rank;
            }
        }
    }
    below.iter_mut().for_each(|family| family.sort_by_key(|&child| ranks[child]));
    below
}
