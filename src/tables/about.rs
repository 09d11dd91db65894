//! A conversation's first row in `tree`: the record's open-ended fields, which an append leaves alone.

use super::{Slot, shared};
use crate::backend::{Read, Table};
use crate::codec::rows::{AboutRow, Ref};
use crate::codec::{Effort, Found, Frame, Hole, Template, row};
use crate::{Header, Json, Result, limits};

/// Whether two headers have the same open-ended fields.
pub(super) fn same(a: &Header, b: &Header) -> bool {
    (&a.client_info, &a.bookmark_state_id, &a.values, &a.extra)
        == (&b.client_info, &b.bookmark_state_id, &b.values, &b.extra)
}

/// `[client_info, bookmark_state_id, values, unknown keys]`
pub(super) fn json(header: &Header) -> Json {
    Json::array([
        header.client_info.clone(),
        header.bookmark_state_id.as_ref().map_or_else(Json::null, Json::from),
        header.values.clone().unwrap_or_else(Json::null),
        Json::object(header.extra.iter().cloned()),
    ])
}

/// Sets the header's open-ended fields to parts of `json`.
pub(super) fn fill_header(header: &mut Header, json: &Json) {
    let mut fields = json.elements();
    header.client_info = fields.next().unwrap_or_else(Json::empty_object);
    header.bookmark_state_id = fields.next().and_then(|bookmark| bookmark.as_text());
    header.values = fields.next().filter(Json::is_object);
    header.extra =
        fields.next().iter().flat_map(Json::members).map(|(key, value)| (key.into(), value)).collect();
}

/// `refs` are the template's addresses, sorted.
pub(super) fn encode(slot: Slot, template: &Template, refs: &[Ref], past_titles: &[u64]) -> Result<Vec<u8>> {
    let position = |address| refs.partition_point(|known| known.address < address) as u32;
    let offsets = template.holes.iter().map(|&(offset, _)| offset as u32);
    let holes = offsets.zip(Template::addresses(&template.holes).map(position)).collect();
    let mut payload = Vec::new();
    let frame = Frame::pack(template.text.as_bytes(), "", Effort::Quick, &mut payload);
    let about = AboutRow { past_titles: past_titles.to_vec(), refs: refs.to_vec(), holes, frame };
    row::encode(Table::Tree, &slot.about(), &about, &payload)
}

pub(super) fn decode(tx: &dyn Read, slot: Slot, bytes: &[u8]) -> Result<(AboutRow, Json)> {
    let (about, payload) = row::decode::<AboutRow>(Table::Tree, &slot.about(), bytes)?;
    let hole = |&(offset, at): &(u32, u32)| {
        Some((offset as usize, Hole::Shared(about.refs.get(at as usize)?.address)))
    };
    let holes: Option<Vec<_>> = about.holes.iter().map(hole).collect();
    let holes = holes.ok_or_else(|| row::damaged(Table::Tree, "refers to a value that it does not list"))?;
    let (mut values, mut json) = (Found::default(), String::new());
    shared::fetch(tx, slot.partition, Template::addresses(&holes), &mut values)?;
    Template::fill(
        (&about.frame.unpack_text(payload, "")?, &holes),
        &values,
        "",
        limits::NODE_BYTES,
        &mut json,
    )?;
    Ok((about, Json::trusted(json)))
}
