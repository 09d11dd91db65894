//! A message's msgpack, parted into its form and the values that fill it.

use super::msgpack::{self, MODEL, Token};

const DEEPEST: usize = 32;

/// The keys whose values say what kind of thing holds them, and so belong to the form.
const KINDS: [&str; 2] = ["type", "status"];

/// Two messages of one form have the same class, keys and lengths of lists, and their leaves have the same types.
#[derive(Default)]
pub struct Outline<'a> {
    pub form: Vec<u8>,
    /// The msgpack of each key, and of each value that is neither a map nor an array, in order.
    pub leaves: Vec<&'a [u8]>,
}

impl<'a> Outline<'a> {
    /// None unless the bytes are a pydantic model whose fields hold only what JSON could.
    pub fn of(mut bytes: &'a [u8]) -> Option<Self> {
        let Token::Ext(MODEL, model) = msgpack::token(&mut bytes)? else { return None };
        let [module, class, mut fields, method] = msgpack::elements(model)?.try_into().ok()?;
        let mut outline = Self { form: Vec::with_capacity(256), leaves: Vec::with_capacity(32) };
        [module, class, method].iter().for_each(|name| outline.form.extend_from_slice(name));
        outline.add(&mut fields, false, 0).map(|()| outline)
    }

    fn add(&mut self, rest: &mut &'a [u8], is_kind: bool, depth: usize) -> Option<()> {
        let (start, token) = (*rest, msgpack::token(rest).filter(|_| depth < DEEPEST)?);
        let own = start.get(..start.len() - rest.len())?;
        // Of a number or a text, only the type goes into the form.
        let in_form: &[u8] = match token {
            Token::Bin | Token::Ext(..) => return None,
            Token::Int(_) if !is_kind => &[0],
            Token::Str(_) if !is_kind => &[0xa0],
            Token::Float(_) if !is_kind => &[0xca, 0, 0, 0, 0],
            _ => own,
        };
        self.form.extend_from_slice(in_form);
        match token {
            Token::Array(len) => (0..len).try_for_each(|_| self.add(rest, false, depth + 1)),
            Token::Map(len) => (0..len).try_for_each(|_| {
                let key = msgpack::value(rest)?;
                self.form.extend_from_slice(key);
                self.leaves.push(key);
                self.add(rest, KINDS.contains(&msgpack::string(key)?), depth + 1)
            }),
            _ => {
                self.leaves.push(own);
                Some(())
            }
        }
    }
}
