use super::{Schema, table_name};
use crate::backend::contract::{TABLE, count, increment};

#[test]
fn new_tables_are_private_until_the_operator_grants_them() {
    let Some(schema) = Schema::new() else { return };
    let (name, anon, app) = (&schema.name, schema.role("anon"), schema.role("app"));
    schema.sql(&format!("ALTER DEFAULT PRIVILEGES IN SCHEMA {name} GRANT ALL ON TABLES TO {anon}, PUBLIC"));
    schema.open("").unwrap().write(&mut |tables| increment(tables, 1)).unwrap();
    let open_to_anon = format!(
        "SELECT count(*) FROM pg_class WHERE relnamespace = '{name}'::regnamespace AND relkind = 'r'
        AND has_table_privilege('{anon}', oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE')"
    );
    assert_eq!(schema.sql(&open_to_anon), "0");
    let denied = schema.try_sql(&format!("SET ROLE {anon}; TABLE {}", table_name(TABLE))).unwrap_err();
    assert!(denied.contains("permission denied"), "{denied}");

    schema.sql(&format!("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {name} TO {app}"));
    drop(schema.open("").unwrap());
    let backend = schema.open_as(&app).unwrap();
    backend.write(&mut |tables| increment(tables, 1)).unwrap();
    assert_eq!(count(&*backend, 1), 2);
}

#[test]
fn compact_names_the_tables_that_the_role_may_not_vacuum() {
    let Some(schema) = Schema::new() else { return };
    let (app, own) = (schema.role("app"), table_name(TABLE));
    schema.open("").unwrap().compact().unwrap();
    schema.sql(&format!("GRANT SELECT ON turntree_format TO {app}; ALTER TABLE {own} OWNER TO {app}"));
    let error = schema.open_as(&app).unwrap().compact().unwrap_err().to_string();
    assert!(error.contains("may not vacuum") && error.contains("turntree_receipts"), "{error}");
    assert!(!error.contains(&own), "{error}");
}
