//! JSON Lines of flat rows as the columns of a data frame.

use savvy::{ListSexp, NotAvailableValue, OwnedIntegerSexp, OwnedLogicalSexp, Sexp};
use turntree::Json;

use crate::failure::Result;
use crate::value::Value;

/// `wanted` has an empty vector for each column, which gives its name and its type.
pub fn columns(lines: &[u8], wanted: &ListSexp) -> Result<Value> {
    let lines = lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
    let rows = lines.map(Json::from_slice).collect::<turntree::Result<Vec<_>>>()?;
    Value::named_list(wanted.iter().map(|(name, empty)| (name, column(&rows, name, &empty))))
}

fn column(rows: &[Json], name: &str, empty: &Sexp) -> Result<Value> {
    let cells = rows.iter().map(|row| row.get(name).unwrap_or_else(Json::null));
    if empty.is_logical() {
        let flags: Vec<bool> = cells.map(|cell| cell.as_bool() == Some(true)).collect();
        Ok(Value::new(OwnedLogicalSexp::try_from_slice(flags)?))
    } else if empty.is_integer() {
        let integer =
            |cell: Json| cell.as_i64().and_then(|wide| wide.try_into().ok()).unwrap_or_else(i32::na);
        Ok(Value::new(OwnedIntegerSexp::try_from_slice(cells.map(integer).collect::<Vec<_>>())?))
    } else {
        let string = |cell: Json| Some(cell.as_escaped()?.to_string_lossy().into_owned());
        Value::strings(&cells.map(string).collect::<Vec<_>>())
    }
}
