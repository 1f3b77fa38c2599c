//! What the tokens of a loop's body show before it is evaluated. Each answer errs towards yes.

use std::collections::HashSet;

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};

use super::syntax;

/// The names of the variables that `tokens` may assign to.
pub fn assigned(tokens: TokenStream) -> HashSet<String> {
    let (tokens, mut found, mut start) = (Vec::from_iter(tokens), HashSet::new(), 0);
    for (position, token) in tokens.iter().enumerate() {
        match token {
            TokenTree::Group(group) => found.extend(assigned(group.stream())),
            TokenTree::Punct(punct) if matches!(punct.as_char(), ';' | ',') => start = position + 1,
            TokenTree::Punct(_) if is_assignment(&tokens, position) => {
                targets(&tokens[start..position], &mut found);
                start = position + 1;
            }
            _ => {}
        }
    }
    found
}

/// Whether this is the `=` of an assignment or a `let`, and not of `==`, `!=`, `<=`, `>=`, `..=` or `=>`.
fn is_assignment(tokens: &[TokenTree], position: usize) -> bool {
    let sign = |at: Option<usize>, spacing: Option<Spacing>| match tokens.get(at?)? {
        TokenTree::Punct(punct) if spacing.is_none_or(|own| own == punct.spacing()) => Some(punct.as_char()),
        _ => None,
    };
    let [second, first] = [2, 1].map(|back| sign(position.checked_sub(back), Some(Spacing::Joint)));
    let next = sign(Some(position), Some(Spacing::Joint)).and(sign(Some(position + 1), None));
    sign(Some(position), None) == Some('=')
        && !matches!(next, Some('=' | '>'))
        && (!matches!(first, Some('=' | '!' | '<' | '>' | '.')) || (first == second && first != Some('.')))
}

/// The names on the left of an assignment, outside its subscripts.
fn targets(left: &[TokenTree], found: &mut HashSet<String>) {
    for token in left.iter().rev() {
        match token {
            TokenTree::Ident(name) => drop(found.insert(syntax::name(name))),
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => return,
            TokenTree::Group(group) if group.delimiter() != Delimiter::Bracket => {
                targets(&Vec::from_iter(group.stream()), found)
            }
            _ => {}
        }
    }
}

/// Whether `test` holds of any token, at any depth, given the one before it.
pub fn any(tokens: TokenStream, test: &impl Fn(Option<&TokenTree>, &TokenTree) -> bool) -> bool {
    let tokens = Vec::from_iter(tokens);
    tokens.iter().enumerate().any(|(position, token)| {
        test(tokens[..position].last(), token)
            || matches!(token, TokenTree::Group(group) if any(group.stream(), test))
    })
}
