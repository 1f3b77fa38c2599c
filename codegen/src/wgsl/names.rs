//! The one owner of identifiers.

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
        let stem: String = wish.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        let stem = stem.trim_start_matches(|c: char| !c.is_ascii_alphabetic()).trim_end_matches('_');
        let stem = if stem.is_empty() { "v" } else { stem };
        let uses = self.uses.entry(stem.into()).or_default();
        *uses += 1;
        format!("{stem}_{}", *uses - 1)
    }
}

/// `text` as it can stand in a line comment.
pub fn comment(text: &str) -> String {
    text.chars().map(|c| if c.is_control() || (c.is_whitespace() && c != ' ') { ' ' } else { c }).collect()
}
