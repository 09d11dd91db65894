//! The command that moves conversations to another owner.

use super::args::Move;
use super::terminal::{self, print_json};
use super::{Exit, Failure, Out, quantity, status};
use crate::{Error, Json, Partition};

pub(super) fn relocate(Move { bulk, to_chat_id, to_scope }: &Move, out: Out<'_>) -> Exit {
    let (store, names) = (bulk.of.whole.place.open()?, &bulk.of.names);
    let mut moves = Vec::new();
    for found in store.partitions(&names.select(bulk.id.as_ref()))? {
        // History that its owner has not yet opened is known only by its directories, whose names are hashed.
        let name = |given: &Option<String>, own: &crate::Text| {
            given.as_ref().map(Into::into).or_else(|| found.is_named().then(|| own.clone()))
        };
        let chat_id = name(&names.chat_id, found.chat_id()).or_else(|| {
            let guess = crate::Text::from(found.chat_id().escaped().rsplit_once('-')?.0);
            let selection = crate::Selection { chat_id: Some(guess.clone()), ..Default::default() };
            selection.covers(&found).then_some(guess)
        });
        let Some((chat_id, scope)) = chat_id.zip(name(&names.scope, found.scope())) else {
            let message = format!(
                "the partition {} is known only by its directories; give both its --chat-id and its --scope",
                terminal::name(&found)
            );
            return Err(Failure::Stated(status::USAGE, message));
        };
        let to = Partition::new(
            to_chat_id.as_ref().map_or_else(|| chat_id.clone(), Into::into),
            to_scope.as_ref().map_or_else(|| scope.clone(), Into::into),
        );
        moves.push((Partition::new(chat_id, scope), to));
    }
    if moves.is_empty() {
        return Err(Error::NothingSelected.into());
    }
    let moved = moves
        .iter()
        .map(|(from, to)| store.move_to(from, to, bulk.id.as_deref()))
        .sum::<crate::Result<u64>>()?;
    if bulk.of.whole.json {
        return print_json(out, &Json::object([("moved", (moved as i64).into())]));
    }
    writeln!(out, "{} moved", quantity::count(moved, "conversation"))?;
    Ok(status::OK)
}
