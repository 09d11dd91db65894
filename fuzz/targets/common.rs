//! What must hold for any record that was accepted.

use turntree::fuzzing::Rows;
use turntree::{AnyRecord, Message, Record, RecordV1};

pub fn check(record: &AnyRecord) {
    assert_eq!(AnyRecord::parse(record.to_json().as_str()).unwrap().to_json(), record.to_json());
    if let Ok(rows) = Rows::of(record) {
        assert_eq!(rows.read_damaged(&[]).unwrap(), *record);
    }
    match record {
        AnyRecord::V1(record) => check_upgrade(record),
        AnyRecord::V2(record) => check_downgrade(record),
    }
}

fn check_upgrade(old: &RecordV1) {
    let new = old.upgrade().record;
    assert_eq!(new.to_parts().to_record().unwrap(), new);
    for node in new.nodes().skip(1) {
        if let Ok(turns) = new.turns(Some(node.id())) {
            assert_eq!(turns, old.turns(Some(node.id())).unwrap());
        }
    }
    check_downgrade(&new);
}

fn check_downgrade(new: &Record) {
    new.nodes().for_each(|node| _ = (new.state(Some(node.id())), new.versions(node.id())));
    let old = new.downgrade().unwrap().record;
    assert_eq!(old.to_parts().to_record().unwrap(), old);
    if let Ok(turns) = new.turns(None) {
        assert!(old.turns(None).unwrap().equivalent(&turns));
    }
    let shown = old.path(None).unwrap().into_iter().flat_map(|node| node.ui.clone().unwrap_or_default());
    assert!(shown.map(|message| message.text()).eq(new.transcript().iter().map(Message::text)));
}
