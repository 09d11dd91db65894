//! Through PgBouncer in transaction mode, which refuses the `options` that name each test's schema.

use std::path::PathBuf;

use super::super::pooler::settings;
use super::{Schema, provided, table_name};
use crate::backend::contract::{TABLE, increment};

fn through_pooler() -> Option<(Schema, PathBuf)> {
    let (schema, port) = (Schema::new()?, provided("TURNTREE_TEST_PGBOUNCER")?);
    let url = format!("{}&port={port}", schema.url).into();
    Some((schema, url))
}

crate::backend::contract::contract_tests!(through_pooler());

#[test]
fn options_take_effect_and_reach_no_other_client() {
    let Some((schema, url)) = through_pooler() else { return };
    crate::backend::open(&url, true).unwrap().write(&mut |tables| increment(tables, 1)).unwrap();
    assert_eq!(schema.sql(&format!("SELECT count(*) FROM {}", table_name(TABLE))), "1");
    let left = "SELECT current_setting('search_path'), count(*) FROM pg_prepared_statements";
    let bare = url.to_str().unwrap().replace(&format!("options=-csearch_path={}&", schema.name), "");
    // PgBouncer takes its sessions in turn.
    for _ in 0..20 {
        assert_eq!(super::outcome(super::psql().args([&bare, "-c", left])).unwrap(), "\"$user\", public|0");
    }
}

#[test]
fn options_are_read_as_the_server_reads_them() {
    let read = settings(r"-c search_path=a,\ b  -cjit=off --lock-timeout=1s").unwrap();
    let expected = [("search_path", "a, b"), ("jit", "off"), ("lock_timeout", "1s")];
    assert_eq!(read, expected.map(|(name, value)| (name.to_owned(), value.to_owned())));
    assert!(settings("-B 100").is_err());
}
