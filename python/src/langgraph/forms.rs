//! Spares most of a long list's messages the serialiser, whose validation takes most of a first read.
//!
//! The first message of each form goes through it. If that gave just what the bytes say, the others of that form
//! are made from its template and their own leaves.

use std::sync::Arc;

use foldhash::HashMap;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyString};
use turntree::langgraph::{Outline, Token, token};

use super::template::{Classes, Template};

/// The first message of a form.
struct Example<'a> {
    template: Arc<Template>,
    leaves: Vec<&'a [u8]>,
}

/// The forms that have been met. One has no example if the serialiser changed its message.
#[derive(Default)]
pub struct Forms<'a>(HashMap<Vec<u8>, Option<Example<'a>>>);

fn leaf(py: Python<'_>, mut bytes: &[u8]) -> Option<Py<PyAny>> {
    let object = match token(&mut bytes)? {
        Token::Nil => return Some(py.None()),
        Token::Bool(flag) => PyBool::new(py, flag).to_owned().into_any(),
        Token::Int(number) => number.into_pyobject(py).ok()?.into_any(),
        Token::Float(number) => PyFloat::new(py, number).into_any(),
        Token::Str(text) => PyString::from_bytes(py, text).ok()?.into_any(),
        _ => return None,
    };
    Some(object.unbind())
}

impl<'a> Forms<'a> {
    /// The template of a message whose form has an example.
    pub fn template(&self, py: Python<'_>, bytes: &[u8]) -> Option<Template> {
        let outline = Outline::of(bytes)?;
        let example = self.0.get(&outline.form)?.as_ref()?;
        let mut leaves = outline.leaves.iter().zip(&example.leaves);
        example.template.refilled(py, &mut |old| match leaves.next()? {
            (new, same) if new == same => Some(old.clone_ref(py)),
            (new, _) => leaf(py, new),
        })
    }

    /// Takes note of a message that the serialiser made from these bytes.
    pub fn meet(
        &mut self,
        bytes: &'a [u8],
        message: &Bound<'_, PyAny>,
        template: &Arc<Template>,
        classes: &Classes,
    ) {
        let Some(Outline { form, leaves }) = Outline::of(bytes) else { return };
        self.0.entry(form).or_insert_with(|| {
            let (py, mut rest) = (message.py(), leaves.iter());
            let literal = template.refilled(py, &mut |_| leaf(py, rest.next()?))?;
            // `matches` does not look into a container that is the template's own, so it is given a copy.
            let is_literal = rest.next().is_none() && literal.matches(&template.copy(py, classes).ok()?);
            (is_literal && !message.get_type().is(&classes.chunk))
                .then(|| Example { template: Arc::clone(template), leaves })
        });
    }
}
