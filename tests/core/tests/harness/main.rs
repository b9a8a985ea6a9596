//! `#[sim::test]`, as its user meets it.

mod attribute;
mod check;
mod crashes;
mod failures;
mod profiles;
mod program;
mod replay;
mod seeds;
