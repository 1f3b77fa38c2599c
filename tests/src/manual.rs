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
                let is_listed = [$($path),+].iter().any(|page| path.ends_with(page));
                assert!(is_listed || !has_rust, "{path:?} has Rust that no test runs");
            }
        }
    };
}

pages! {
    readme: "README.md",
    algebra: "docs/algebra.md",
    architecture: "docs/architecture.md",
    composition: "docs/composition.md",
    floats: "docs/floats.md",
    guarantees: "docs/guarantees.md",
    interop: "docs/interop.md",
    language: "docs/language.md",
    ops: "docs/ops.md",
    products: "docs/products.md",
    programs: "docs/programs.md",
    reuse: "docs/reuse.md",
    tutorial: "docs/tutorial.md",
}
