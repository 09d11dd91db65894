//! Stores of format 1.

use crate::Result;
use crate::backend::{Read, Table, Write};

/// Puts the rows of format 2 that hold all that `old` does.
pub(crate) fn convert(old: &dyn Read, new: &dyn Write) -> Result<()> {
    for table in Table::FORMAT_1 {
        let mut rows = Vec::new();
        old.scan(table, &[], &mut |key, row| {
            rows.push((key.to_vec(), row.to_vec()));
            Ok(())
        })?;
        rows.iter().try_for_each(|(key, row)| new.put(table, key, row))?;
    }
    Ok(())
}
