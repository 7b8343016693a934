//! Each mistake gives one message, at the right place, with the fix in it.

#[test]
fn mistakes_do_not_compile() {
    trybuild::TestCases::new().compile_fail("cases/*.rs");
}
