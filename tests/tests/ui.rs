//! The exact errors of what must not build. `TRYBUILD=overwrite` rewrites them.

#[test]
fn ui() {
    // One `pass` case would make trybuild build every dependency, where it now only checks them.
    trybuild::TestCases::new().compile_fail("tests/ui/fail/*.rs");
}
