//! Who may use the tables. Every table's name here is one of ours, and the server quotes the roles'.

use super::connection::Connection;
use super::fault::Attempt;

const ROLE: &str = "CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END";

/// Queues the statements that `query` returns.
fn queue_each(connection: &mut Connection, query: &str) -> Attempt {
    let block =
        format!("DO $$ DECLARE made text; BEGIN FOR made IN {query} LOOP EXECUTE made; END LOOP; END $$");
    connection.queue_once(&block, &[])
}

/// Takes back what default privileges gave away. On some hosts they open every new table to the web.
pub(super) fn make_private(connection: &mut Connection, table: &str) -> Attempt {
    let query = format!(
        "SELECT DISTINCT 'REVOKE ALL ON {table} FROM ' || {ROLE} FROM pg_class, aclexplode(relacl)
        WHERE oid = '{table}'::regclass AND grantee <> relowner"
    );
    queue_each(connection, &query)
}

/// Gives a new table the privileges that a role has on every one of `models`, and the first one's owner and
/// row security.
pub(super) fn copy(connection: &mut Connection, models: &[String], table: &str) -> Attempt {
    let (count, list) = (models.len(), models.join(","));
    let first = format!("'{}'::regclass", models.first().map_or(table, String::as_str));
    let owner = format!(
        "SELECT 'ALTER TABLE {table} OWNER TO ' || relowner::regrole::text FROM pg_class WHERE oid = {first}"
    );
    let grants = format!(
        "SELECT concat('GRANT ', privilege_type, ' ON {table} TO ', {ROLE},
            CASE WHEN bool_and(is_grantable) THEN ' WITH GRANT OPTION' END)
        FROM pg_class, aclexplode(relacl) WHERE oid = ANY ('{{{list}}}'::regclass[]) AND grantee <> relowner
        GROUP BY grantee, privilege_type HAVING count(DISTINCT oid) = {count}"
    );
    // Without these, a grant that row security kept in check would open every row.
    let row_security = format!(
        "SELECT 'ALTER TABLE {table} ' || verb || ' ROW LEVEL SECURITY'
        FROM pg_class, LATERAL (VALUES ('ENABLE', relrowsecurity), ('FORCE', relforcerowsecurity)) AS own (verb, is_set)
        WHERE oid = {first} AND is_set"
    );
    let policies = format!(
        "SELECT concat('CREATE POLICY ', quote_ident(polname), ' ON {table}',
            CASE WHEN NOT polpermissive THEN ' AS RESTRICTIVE' END,
            ' FOR ', CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
            ' TO ', (SELECT string_agg({ROLE}, ', ') FROM unnest(polroles) AS grantee),
            ' USING (' || pg_get_expr(polqual, polrelid) || ')',
            ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
        FROM pg_policy WHERE polrelid = {first}"
    );
    [owner, grants, row_security, policies].iter().try_for_each(|query| queue_each(connection, query))
}
