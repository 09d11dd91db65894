//! The title and metadata of a copy that has outlived its conversation.
//!
//! It goes on having what was deleted, so only what its writer changes is stored. A base shows what that is. For
//! copies with none, the conversation's past has a hash of all that such a copy's first save left out.

use xxhash_rust::xxh3::xxh3_64;

use super::judge::Verdict;
use super::matching::Matching;
use super::writer::Base;
use super::{Incoming, Origin, details};
use crate::model::{Info, Nodes, Part, hash_all};
use crate::tables::{Author, Draft};
use crate::{Json, Schema, Text, TitleSource};

/// Stands in the past where a node's id would. No node has a title or metadata.
const LEFT_OUT: &str = "deleted";

/// Among the titles that were left out, says that such a first save has taken place.
const MARK: u64 = 1;

type Member = (Text, Json);

fn members(metadata: Option<&Json>) -> Vec<Member> {
    metadata.into_iter().flat_map(Json::members).map(|(key, value)| (key.into(), value)).collect()
}

fn value<'a>(members: &'a [Member], key: &Text) -> Option<&'a Json> {
    members.iter().find(|(own, _)| own == key).map(|(_, value)| value)
}

fn version((key, value): &Member) -> u64 {
    hash_all([key.escaped(), value.as_str()].map(|text| xxh3_64(text.as_bytes())))
}

fn was_noted(stored: &Draft<'_>, part: Part, version: u64) -> bool {
    [Author::Informed, Author::Unknown]
        .into_iter()
        .any(|by| stored.was_overwritten(LEFT_OUT, part, version, by))
}

/// Whether a first save left out this version of a member of the metadata, or of a field of the details.
pub(super) fn was_left_out(stored: &Draft<'_>, version: u64) -> bool {
    was_noted(stored, Part::Metadata, version)
}

/// The members of the copy's metadata that the store does not have.
fn lacking(stored: &Draft<'_>, info: &Info) -> Vec<Member> {
    let (kept, mut own) = (members(stored.info().metadata.as_ref()), members(info.metadata.as_ref()));
    own.retain(|member| !kept.contains(member));
    own
}

/// Whether the copy still has a title that was left out, or by its base some metadata that was.
pub(crate) fn has_left_out(stored: &Draft<'_>, info: &Info, base: Option<&Base>) -> bool {
    let base = base.filter(|base| base.slot == stored.slot() && was_noted(stored, Part::Title, MARK));
    let before = members(base.and_then(|base| base.own_metadata.as_ref()));
    stored.info().title != info.title && was_noted(stored, Part::Title, info.version_of(Part::Title))
        || lacking(stored, info).iter().any(|member| before.contains(member))
}

/// `stored`, with the members that differ between `before` and `now` as they are now.
fn changed(stored: &[Member], before: &[Member], now: &[Member]) -> Vec<Member> {
    let is_changed = |key: &Text| value(before, key) != value(now, key);
    let old = stored.iter().filter_map(|(key, own)| {
        Some((key.clone(), if is_changed(key) { value(now, key)? } else { own }.clone()))
    });
    old.chain(now.iter().filter(|(key, _)| is_changed(key) && value(stored, key).is_none()).cloned())
        .collect()
}

fn object(members: Vec<Member>) -> Option<Json> {
    (!members.is_empty()).then(|| Json::object(members))
}

/// What a save makes of the title and the metadata.
pub(super) struct Judged {
    /// For each of `header::PARTS`.
    pub(super) verdicts: [Verdict; 2],
    /// What is stored if the copy's is taken.
    pub(super) metadata: Option<Json>,
    left_out: Vec<(Part, u64)>,
}

impl Judged {
    /// `base` is the writer's if it is of the stored conversation, and `any_base` also if it is from before.
    pub(super) fn new<N: Nodes>(
        stored: &Draft<'_>,
        copy: &Incoming<'_, N>,
        matching: &Matching,
        [base, any_base]: [Option<&Base>; 2],
    ) -> Self {
        let verdicts = super::header::PARTS.map(|part| copy.judge(stored, base, part, &copy.info));
        let mut judged = Self { verdicts, metadata: copy.info.metadata.clone(), left_out: Vec::new() };
        let [kept, now] = [stored.info(), &copy.info].map(|info| members(info.metadata.as_ref()));
        let is_left_out = |member: &Member| was_left_out(stored, version(member));
        match base {
            Some(base) if base.has_outlived || copy.is_of_deleted => {
                judged.metadata = object(changed(&kept, &members(base.own_metadata.as_ref()), &now));
            }
            None if copy.is_of_deleted => {
                judged.without_base(
                    stored,
                    copy,
                    matching,
                    any_base.filter(|base| base.slot == stored.slot()),
                );
            }
            // Nothing else in the copy shows whether it has had this since before the deletion.
            None if copy.origin == Origin::Live
                && verdicts[1] == Verdict::Take
                && lacking(stored, &copy.info).iter().any(is_left_out) =>
            {
                judged.verdicts[1] = Verdict::Clash;
            }
            _ => {}
        }
        judged
    }

    /// For a copy of a deleted conversation. `earlier` is its writer's base from before the deletion.
    fn without_base<N: Nodes>(
        &mut self,
        stored: &Draft<'_>,
        copy: &Incoming<'_, N>,
        matching: &Matching,
        earlier: Option<&Base>,
    ) {
        let (tree, title) = (copy.nodes.tree(), copy.info.version_of(Part::Title));
        let mut exchanges = tree.all().filter(|&ix| copy.schema() == Schema::V1 || tree.parent(ix).is_some());
        let is_first =
            !was_noted(stored, Part::Title, MARK) || exchanges.all(|ix| matching.added.contains_key(&ix));
        let [kept, now] = [stored.info(), &copy.info].map(|info| members(info.metadata.as_ref()));
        let (has_old_title, before) = match earlier {
            Some(base) => (base.title.own == title, members(base.own_metadata.as_ref())),
            None if is_first => (true, now.clone()),
            None => {
                let old = lacking(stored, &copy.info).into_iter();
                let old = old.filter(|member| was_left_out(stored, version(member)));
                (was_noted(stored, Part::Title, title), old.collect())
            }
        };
        let is_title_new = !has_old_title
            && !copy.has_deleted_title
            && TitleSource::stored(&copy.info) == Some(TitleSource::User);
        if !is_title_new && self.verdicts[0] != Verdict::Same {
            self.verdicts[0] = Verdict::Keep;
            self.left_out.push((Part::Title, title));
        }

        let own = changed(&[], &before, &now);
        // A copy that has been saved here before may also have removed a member that it added.
        let is_whole = earlier.is_none()
            && !is_first
            && stored.info().created_at.micros() == copy.info.created_at.micros();
        self.metadata = object(if is_whole { own } else { changed(&kept, &[], &own) });
        if self.verdicts[1] != Verdict::Same {
            let metadata = self.metadata.clone();
            self.verdicts[1] = match () {
                () if members(self.metadata.as_ref()) == kept => Verdict::Keep,
                () if self.metadata.is_none() => {
                    super::judge::by_past(stored, "", Part::Metadata, 0).unwrap_or(Verdict::Unclear)
                }
                () => copy.judge(stored, None, Part::Metadata, &Info { metadata, ..copy.info.clone() }),
            };
        }

        if !is_first || matching.added.is_empty() {
            return self.left_out.clear();
        }
        self.left_out.push((Part::Title, MARK));
        // A v1 copy has its values among its details, and is known by its exchanges.
        let fields = details::versions(copy.details.as_ref().filter(|_| copy.schema() == Schema::V2));
        self.left_out.extend(before.iter().map(version).chain(fields).map(|own| (Part::Metadata, own)));
    }

    pub(super) fn note_left_out(&self, draft: &mut Draft<'_>) {
        self.left_out.iter().for_each(|&(part, version)| draft.note_overwritten(LEFT_OUT, part, version));
    }
}
