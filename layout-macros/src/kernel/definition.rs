//! A `#[device]` or `#[monoid]` item, as a kernel that uses it sees it.

use std::collections::HashMap;
use std::rc::Rc;

use quote::ToTokens;
use syn::{Generics, Item};

use super::options::MonoidOptions;
use super::syntax;

/// What each path in an item means, where the item is written.
pub type Uses = HashMap<String, Rc<Definition>>;

pub struct Definition {
    /// The same whichever path led to it.
    pub id: String,
    /// A function, a struct or a constant.
    pub item: Item,
    pub monoid: Option<MonoidOptions>,
    pub uses: Rc<Uses>,
}

/// The name and the type parameters of `item`, if it is a function, a struct or a constant.
pub fn heading(item: &Item) -> Option<(&syn::Ident, &Generics)> {
    match item {
        Item::Fn(item) => Some((&item.sig.ident, &item.sig.generics)),
        Item::Struct(item) => Some((&item.ident, &item.generics)),
        Item::Const(item) => Some((&item.ident, &item.generics)),
        _ => None,
    }
}

impl Definition {
    fn heading(&self) -> (&syn::Ident, &Generics) {
        heading(&self.item).expect("the library admits no other item")
    }

    pub fn name(&self) -> String {
        syntax::name(self.heading().0)
    }

    pub fn generics(&self) -> &Generics {
        self.heading().1
    }

    pub fn is_generic(&self) -> bool {
        !self.generics().params.is_empty()
    }

    pub fn field_names(&self) -> Vec<String> {
        let Item::Struct(item) = &self.item else { return Vec::new() };
        item.fields.members().map(|member| syntax::member_name(&member)).collect()
    }

    /// A field as Rust spells it.
    pub fn member(&self, position: usize) -> String {
        let Item::Struct(item) = &self.item else { unreachable!("only a struct has fields") };
        item.fields.members().nth(position).to_token_stream().to_string()
    }

    pub fn derives_copy(&self) -> bool {
        let Item::Struct(item) = &self.item else { return false };
        let mut derives = item.attrs.iter().filter(|attribute| attribute.path().is_ident("derive"));
        derives.any(|derive| {
            derive
                .to_token_stream()
                .to_string()
                .split(|c: char| !c.is_alphanumeric())
                .any(|word| word == "Copy")
        })
    }
}
