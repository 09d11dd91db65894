//! Errors on their way to R.

use savvy::Sexp;
use turntree::Error;

use crate::value::Value;

pub type Result<T> = std::result::Result<T, Failure>;

pub enum Failure {
    Engine(Error),
    /// R itself has raised a condition, which goes on once Rust has returned.
    R(savvy::Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Engine(error)
    }
}

impl From<savvy::Error> for Failure {
    fn from(error: savvy::Error) -> Self {
        Self::R(error)
    }
}

pub fn invalid(place: impl Into<String>, reason: &str) -> Failure {
    Error::InvalidRecord { place: place.into(), reason: reason.to_owned() }.into()
}

unsafe extern "C" {
    /// In init.c. It only reads a flag, so any thread may call it.
    safe fn turntree_interrupt_pending() -> i32;
}

/// Runs `work` until it is done or the user interrupts. An error of the engine's is returned as a list of
/// class `turntree_failure`, for R to raise when no Rust is on the stack.
pub fn answer(work: impl FnOnce() -> Result<Value>) -> savvy::Result<Sexp> {
    let describe = |error: Error| {
        let fields = [
            ("class", Value::string(turntree::bindings::error_class(&error))),
            ("message", Value::string(&error.to_string())),
        ];
        Value::named_list(fields)?.with("class", &Value::string("turntree_failure")?)
    };
    let result =
        match turntree::interruptible(std::sync::Arc::new(|| turntree_interrupt_pending() != 0), work) {
            Err(Failure::Engine(error)) => describe(error),
            other => other,
        };
    match result {
        Ok(value) => Ok(value.sexp()),
        Err(Failure::R(error)) => Err(error),
        Err(Failure::Engine(error)) => Err(error.into()),
    }
}
