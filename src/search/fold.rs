//! Gives one spelling to text that differs only in case, accents or Unicode form.

use std::sync::OnceLock;

use caseless::Caseless;
use compact_str::CompactString;
use unicode_normalization::UnicodeNormalization;

const PAGE: usize = 128;

/// What each character folds to, worked out a page at a time when first needed.
static PAGES: [OnceLock<Box<[CompactString; PAGE]>>; 0x11_0000 / PAGE] =
    [const { OnceLock::new() }; 0x11_0000 / PAGE];

pub(super) fn fold(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    let mut rest = text;
    while !rest.is_ascii() {
        let (ascii, others) = rest.split_at(rest.bytes().take_while(u8::is_ascii).count());
        folded.push_str(ascii);
        rest = others.trim_start_matches(|character: char| !character.is_ascii());
        folded.extend(others[..others.len() - rest.len()].chars().map(folded_form));
    }
    folded.push_str(rest);
    folded.make_ascii_lowercase();
    folded
}

/// The position in `text` of the character from which byte `at` of its folded form comes.
pub(super) fn source_position(text: &str, at: usize) -> usize {
    let mut end = 0;
    let source = text.char_indices().find(|&(_, character)| {
        end += folded_form(character).len();
        end > at
    });
    source.map_or(text.len(), |(position, _)| position)
}

fn folded_form(character: char) -> &'static str {
    let (page, offset) = (character as usize / PAGE, character as usize % PAGE);
    let entry = |offset| char::from_u32((page * PAGE + offset) as u32).map(work_out).unwrap_or_default();
    &PAGES[page].get_or_init(|| Box::new(std::array::from_fn(entry)))[offset]
}

/// Unicode's compatibility caseless form, without the marks that people leave out when they type. Marks that
/// make another letter, as in Japanese, Thai and the scripts of India, stay.
fn work_out(character: char) -> CompactString {
    let mut folded = CompactString::default();
    for piece in [character].into_iter().nfkd().default_case_fold().nfkd() {
        match piece {
            // Accents, Hebrew points, and Arabic vowel signs and stretching.
            '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5bd}' | '\u{5c1}' | '\u{5c2}' => {}
            '\u{640}' | '\u{64b}'..='\u{65f}' | '\u{670}' => {}
            // The soft hyphen, and other characters that do not show.
            '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' => {}
            // Letters and punctuation that Unicode does not take apart.
            'æ' => folded.push_str("ae"),
            'œ' => folded.push_str("oe"),
            'đ' => folded.push('d'),
            'ħ' => folded.push('h'),
            'ı' => folded.push('i'),
            'ł' => folded.push('l'),
            'ø' => folded.push('o'),
            '‘' | '’' => folded.push('\''),
            '“' | '”' | '„' => folded.push('"'),
            '‐'..='—' | '−' => folded.push('-'),
            piece => folded.push(piece),
        }
    }
    folded
}
