//! Interned strings, and all else that is made once.
//!
//! PyO3 lets go of the GIL while it makes such a thing. A `fork` by another thread just then would leave the
//! child waiting for it for ever, so they are all made when the module loads.

use pyo3::prelude::*;
use pyo3::types::{PyDateTime, PyString};

macro_rules! names {
    ($($function:ident = $text:literal,)+) => {
        $(
            #[inline]
            pub fn $function(py: Python<'_>) -> &Bound<'_, PyString> {
                pyo3::intern!(py, $text)
            }
        )+

        pub fn prepare(py: Python<'_>) -> PyResult<()> {
            $($function(py);)+
            py.get_type::<PyDateTime>();
            crate::encode::rare(py).and(py.import("json")).map(drop)
        }
    };
}

names! {
    dict = "__dict__",
    pydantic_extra = "__pydantic_extra__",
    pydantic_fields_set = "__pydantic_fields_set__",
    pydantic_private = "__pydantic_private__",
    empty = "",
    id = "id",
    join = "join",
    isoformat = "isoformat",
    key = "key",
    nodes = "nodes",
    plain = "plain",
    utcoffset = "utcoffset",
    without_nodes = "without_nodes",
}
