//! The one owner of identifiers.

use std::fmt::Write;

use rustc_hash::FxHashMap;

/// Hands out identifiers that resemble the user's names and clash with nothing.
///
/// Each ends in an underscore and a number. No word of WGSL and no fixed name of the printer does, which saves
/// keeping a list of reserved words.
#[derive(Default)]
pub struct Namer {
    uses: FxHashMap<String, u32>,
}

impl Namer {
    pub fn fresh(&mut self, wish: &str) -> String {
        let wish = wish.strip_prefix("r#").unwrap_or(wish);
        let is_foreign = |c: char| !c.is_ascii_alphanumeric();
        let stem = wish.trim_start_matches(|c: char| !c.is_ascii_alphabetic()).trim_end_matches(is_foreign);
        let mut name = String::with_capacity(stem.len() + 8);
        name.extend(
            if stem.is_empty() { "v" } else { stem }.chars().map(|c| if is_foreign(c) { '_' } else { c }),
        );
        let number = match self.uses.get_mut(&name) {
            Some(uses) => std::mem::replace(uses, *uses + 1),
            None => self.uses.insert(name.clone(), 1).unwrap_or(0),
        };
        write!(name, "_{number}").expect("a string takes any text");
        name
    }
}

/// `text` as it can stand in a line comment.
pub fn comment(text: &str) -> String {
    text.chars().map(|c| if c.is_control() || (c.is_whitespace() && c != ' ') { ' ' } else { c }).collect()
}
