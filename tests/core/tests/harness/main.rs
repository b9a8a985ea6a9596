//! `#[sim::test]`, as its user meets it.

mod attribute;
