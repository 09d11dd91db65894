//! Merges the fields that are stored together as a conversation's details.
//!
//! The client, the bookmark, each of a v1 record's values and each unknown key is merged on its own. None can be
//! made a branch, and all describe the branch that was saved last, so of two changes to one the later stands.

use foldhash::HashMap;

use super::judge::Verdict;
use super::outlived;
use crate::model::{Fingerprint, Part, hash_all};
use crate::shinychat::stored;
use crate::tables::{Author, Draft};
use crate::{Json, Result, Text};

/// A field's place among the details, and its key where that place is merged by key.
type Name = (usize, Option<Text>);

/// The places of the values and of the unknown keys.
const BY_KEY: [usize; 2] = [2, 3];

/// How to tell what a copy's writer has changed.
#[derive(Clone, Copy)]
pub(super) enum Guide<'a> {
    /// The details that the copy had when it was read or last saved.
    Base(Option<&'a Json>),
    /// All has changed, except where the copy has a version that was overwritten.
    Past { is_stale: bool, is_live: bool },
    /// Nothing has.
    Ignored,
}

/// What becomes of the stored details.
#[derive(Default)]
pub(super) struct Merged {
    /// The store has a field that the copy does not.
    pub(super) is_behind: bool,
    /// None if they stay as they are.
    details: Option<Option<Json>>,
    overwritten: Vec<(String, u64)>,
}

impl Merged {
    pub(super) fn new(draft: &Draft<'_>, copy: Option<&Json>, guide: Guide<'_>) -> Result<Self> {
        if Fingerprint::of_json(copy).digest == draft.version_of(Part::Details) {
            return Ok(Self::default());
        }
        let base = match guide {
            Guide::Base(base) if base != copy => Some(fields(base)),
            Guide::Past { .. } => None,
            _ => return Ok(Self { is_behind: true, ..Self::default() }),
        };
        let (old, new) = (fields(draft.conversation_details()?.as_ref()), fields(copy));
        let (in_base, in_old, in_new) = (base.as_deref().map(by_name), by_name(&old), by_name(&new));
        let judge = |name: &Name| {
            let own = in_new.get(name).copied();
            let was_overwritten = |by| draft.was_overwritten(&label(name), Part::Details, version(own), by);
            let is_old = || match &in_base {
                Some(base) => base.get(name).copied() == own,
                None => {
                    was_overwritten(Author::Informed)
                        || matches!(guide, Guide::Past { is_stale: true, .. })
                            && was_overwritten(Author::Unknown)
                        || matches!(guide, Guide::Past { is_live: true, .. })
                            && outlived::was_left_out(draft, named_version(name, own))
                }
            };
            match () {
                () if in_old.get(name).copied() == own => Verdict::Same,
                () if is_old() => Verdict::Keep,
                () => Verdict::Take,
            }
        };

        let (mut merged, mut left) = (Self::default(), Vec::new());
        for (name, _) in old.iter().chain(new.iter().filter(|(name, _)| !in_old.contains_key(name))) {
            let own = in_new.get(name).copied();
            let (verdict, stored) = (judge(name), in_old.get(name).copied());
            merged.is_behind |= verdict == Verdict::Keep;
            merged.overwritten.extend((verdict == Verdict::Take).then(|| (label(name), version(stored))));
            left.extend(if verdict == Verdict::Keep { stored } else { own }.map(|value| (name, value)));
        }
        if !merged.is_behind {
            merged.details = Some(copy.cloned());
        } else if !merged.overwritten.is_empty() {
            merged.details = Some(stored::details(std::array::from_fn(|place| {
                let mut here = left.iter().filter(|((own, _), _)| *own == place);
                match BY_KEY.contains(&place) {
                    true => {
                        Json::object(here.filter_map(|&((_, key), own)| Some((key.clone()?, own.clone()))))
                    }
                    false => here.next().map_or_else(Json::null, |&(_, own)| own.clone()),
                }
            })));
        }
        Ok(merged)
    }

    pub(super) fn apply(&self, draft: &mut Draft<'_>) -> Result<()> {
        for (label, version) in &self.overwritten {
            draft.note_overwritten(label, Part::Details, *version);
        }
        self.details.iter().try_for_each(|details| draft.set_conversation_details(details.as_ref()))
    }
}

fn fields(details: Option<&Json>) -> Vec<(Name, Json)> {
    let (details, mut fields) = (details.cloned().unwrap_or_else(stored::blank_details), Vec::new());
    for (place, field) in details.elements().enumerate() {
        match BY_KEY.contains(&place) {
            true => fields.extend(field.members().map(|(key, value)| ((place, Some(key.into())), value))),
            false => fields.push(((place, None), field)),
        }
    }
    fields
}

fn by_name(fields: &[(Name, Json)]) -> HashMap<&Name, &Json> {
    fields.iter().map(|(name, value)| (name, value)).collect()
}

/// What the conversation's past knows a field by.
fn label((place, key): &Name) -> String {
    format!("{place}{}", key.as_ref().map_or("", Text::escaped))
}

/// The version of each field, with its name.
pub(super) fn versions(details: Option<&Json>) -> Vec<u64> {
    let blank = fields(None);
    let set = fields(details).into_iter().filter(|field| !blank.contains(field));
    set.map(|(name, value)| named_version(&name, Some(&value))).collect()
}

fn named_version(name: &Name, value: Option<&Json>) -> u64 {
    hash_all([xxhash_rust::xxh3::xxh3_64(label(name).as_bytes()), version(value)])
}

/// A field's absence is a version like any other.
fn version(value: Option<&Json>) -> u64 {
    hash_all([1, Fingerprint::of_json(value).digest])
}
