//! R values that Rust holds, and the few things that it does with them.

use std::borrow::Cow;

use savvy::ffi::SEXP;
use savvy::protect::{insert_to_preserved_list, release_from_preserved_list};
use savvy::{FunctionArgs, FunctionSexp, ListSexp, NullSexp, OwnedListSexp, OwnedStringSexp, Sexp};

use crate::failure::{Result, invalid};

/// An R value that the garbage collector leaves alone. R also counts this as a reference, so it copies
/// the value rather than change it in place.
pub struct Value {
    sexp: SEXP,
    token: SEXP,
}

impl Value {
    pub fn new(value: impl Into<Sexp>) -> Self {
        let sexp = value.into().0;
        Self { sexp, token: insert_to_preserved_list(sexp) }
    }

    pub fn null() -> Self {
        Self::new(NullSexp)
    }

    /// A vector of one logical, integer or double.
    pub fn scalar(value: impl TryInto<Sexp, Error = savvy::Error>) -> Result<Self> {
        Ok(Self::new(value.try_into()?))
    }

    pub fn string(text: &str) -> Result<Self> {
        Ok(Self::new(OwnedStringSexp::try_from_scalar(without_nul(text))?))
    }

    pub fn strings(texts: &[Option<impl AsRef<str>>]) -> Result<Self> {
        let mut vector = OwnedStringSexp::new(texts.len())?;
        for (at, text) in texts.iter().enumerate() {
            match text {
                Some(text) => vector.set_elt(at, &without_nul(text.as_ref()))?,
                None => vector.set_na(at)?,
            }
        }
        Ok(Self::new(vector))
    }

    pub fn list(elements: impl IntoIterator<Item = Result<Self>>) -> Result<Self> {
        let elements = elements.into_iter().collect::<Result<Vec<_>>>()?;
        let mut list = OwnedListSexp::new(elements.len(), false)?;
        for (at, element) in elements.iter().enumerate() {
            list.set_value(at, element.sexp())?;
        }
        Ok(Self::new(list))
    }

    pub fn named_list<K: AsRef<str>>(members: impl IntoIterator<Item = (K, Result<Self>)>) -> Result<Self> {
        let (names, values): (Vec<_>, Vec<_>) =
            members.into_iter().map(|(name, value)| (Some(name), value)).unzip();
        Self::list(values)?.with("names", &Self::strings(&names)?)
    }

    /// Sets an attribute of a value that is still being built.
    pub fn with(self, attribute: &str, value: &Self) -> Result<Self> {
        self.sexp().set_attrib(attribute, value.sexp())?;
        Ok(self)
    }

    pub fn sexp(&self) -> Sexp {
        Sexp(self.sexp)
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        release_from_preserved_list(self.token);
    }
}

/// R's strings cannot hold U+0000.
fn without_nul(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.into() }
}

/// Calls an R function. The argument must not be code, which R would run.
pub fn call(function: &FunctionSexp, argument: Sexp) -> Result<Value> {
    let mut arguments = FunctionArgs::new();
    arguments.add("", argument)?;
    Ok(Value::new(function.call(arguments)?))
}

/// R's `identical`, which is immediate for the very same object.
pub fn identical(a: &Sexp, b: &Sexp) -> bool {
    const DEFAULT_FLAGS: i32 = 16;
    // SAFETY: both are live values, and this is R's thread.
    a.0 == b.0 || unsafe { savvy_ffi::R_compute_identical(a.0, b.0, DEFAULT_FLAGS) } != 0
}

/// The member with this name, or NULL.
pub fn member(list: &ListSexp, name: &str) -> Sexp {
    list.get(name).unwrap_or_else(|| NullSexp.into())
}

/// The elements of a character vector, with U+FFFD for bytes that are not UTF-8. None for any other value.
pub fn texts(vector: &Sexp) -> Option<Vec<Cow<'_, str>>> {
    // SAFETY: `vector` is a live character vector, whose strings end in NUL and live as long as it does.
    let text = |at| unsafe {
        std::ffi::CStr::from_ptr(savvy_ffi::R_CHAR(savvy_ffi::STRING_ELT(vector.0, at))).to_string_lossy()
    };
    // SAFETY: `vector` is a live value.
    vector.is_string().then(|| (0..unsafe { savvy_ffi::Rf_xlength(vector.0) }).map(text).collect())
}

/// The one string of a character vector. An error calls the value `name`.
pub fn text<'a>(vector: &'a Sexp, name: &str) -> Result<Cow<'a, str>> {
    let single = texts(vector).filter(|all| all.len() == 1).and_then(|mut all| all.pop());
    single.ok_or_else(|| invalid(name, "must be a string"))
}
