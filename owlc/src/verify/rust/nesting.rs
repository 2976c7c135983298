//! Refuses text that nests so deeply that reading it could overflow the verifier's own stack.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::verify::refusal::{Place, Result};

/// The most tokens that the statements around any one token may have before it.
/// The syntax tree is no higher than that, since each of its levels takes a token.
const MOST_OPEN_TOKENS: usize = 4096;

/// Splitting text into tokens needs no recursion, so it is safe on any text.
pub(super) fn check(text: &str, place: &Place) -> Result<()> {
    let tokens: TokenStream = match text.parse() {
        Ok(tokens) => tokens,
        Err(error) => return place.at(error.span()).refuse(error.to_string()),
    };
    let mut groups = vec![(tokens, 0)];
    while let Some((tokens, outer)) = groups.pop() {
        // A comma ends an item of a list, unless it may be within `<..>` or `|..|`.
        let (mut open, mut commas_end, mut after_block) = (outer, true, false);
        for token in tokens {
            let starts_anew = match &token {
                TokenTree::Punct(it) if it.as_char() == '#' => after_block,
                TokenTree::Punct(it) => it.as_char() == ';' || (it.as_char() == ',' && commas_end),
                TokenTree::Ident(word) => {
                    after_block && word != "else" && word != "as" && word != "in"
                }
                _ => false,
            };
            if starts_anew {
                (open, commas_end) = (outer, true);
            }
            (open, after_block) = (open + 1, false);
            if open > MOST_OPEN_TOKENS {
                return place.at(token.span()).refuse(format!(
                    "this nests more than {MOST_OPEN_TOKENS} tokens deep, which is the limit"
                ));
            }
            match token {
                TokenTree::Group(group) => {
                    after_block = group.delimiter() == Delimiter::Brace;
                    groups.push((group.stream(), open));
                }
                TokenTree::Punct(it) => commas_end &= !matches!(it.as_char(), '<' | '|'),
                _ => {}
            }
        }
    }
    Ok(())
}
