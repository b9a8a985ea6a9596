//! The API on a platform that the simulator does not run on.
//!
//! It is there so that a project's other tests compile and run. `#[sim::test]`s are ignored, and
//! every function here panics with the reason. A test compares the signatures with the real ones.

#![allow(missing_docs, missing_debug_implementations, unused_variables, clippy::all)]

macro_rules! opaque {
    ($($name:ident),*) => {$(
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(());
    )*};
}

macro_rules! displayed {
    ($($name:ident),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                std::fmt::Debug::fmt(self, f)
            }
        }
    )*};
}

#[rustfmt::skip]
mod functions;
#[rustfmt::skip]
mod types;

pub use functions::*;
pub use types::*;

/// What the macros expand to. Not part of the API.
#[doc(hidden)]
pub mod __private {
    #[track_caller]
    pub fn test<F>(body: impl FnOnce() -> F) {
        refuse()
    }

    #[track_caller]
    pub fn refuse<T>() -> T {
        panic!("async-sim needs 64-bit Linux with glibc; run this test in a container")
    }
}
