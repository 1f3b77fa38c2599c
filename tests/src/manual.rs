//! The Rust blocks of the manual, as doctests.

macro_rules! pages {
    ($($name:ident: $path:literal,)+) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../../", $path))]
            mod $name {}
        )+

        #[test]
        fn every_page_with_rust_is_listed() {
            for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs")).unwrap() {
                let path = entry.unwrap().path();
                let has_rust = path.is_file() && std::fs::read_to_string(&path).unwrap().contains("```rust");
                assert!(!has_rust || [$($path),+].iter().any(|page| path.ends_with(page)), "{path:?} is not");
            }
        }
    };
}

pages! {
    readme: "README.md",
    algebra: "docs/algebra.md",
    composition: "docs/composition.md",
    guarantees: "docs/guarantees.md",
    interop: "docs/interop.md",
    language: "docs/language.md",
    ops: "docs/ops.md",
    tutorial: "docs/tutorial.md",
}
