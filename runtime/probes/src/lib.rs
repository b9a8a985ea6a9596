//! Probes that production code can keep, and that come alive in an `async-sim` simulation.
//!
//! Outside one, a probe loads a pointer and does nothing: its arguments are not evaluated. This
//! crate has no dependencies, does not need `std`, and links no part of the simulator.
//!
//! ```
//! use sim_probes::{always, buggify, sometimes};
//!
//! fn take_batch(queue: &mut Vec<u32>) -> Vec<u32> {
//!     let limit = if buggify!() { 1 } else { 64 };
//!     sometimes!(queue.len() > limit, "a batch leaves work behind");
//!     let batch: Vec<_> = queue.drain(..limit.min(queue.len())).collect();
//!     always!(batch.is_sorted(), "out of order: {batch:?}");
//!     batch
//! }
//! assert_eq!(take_batch(&mut vec![2, 1]), [2, 1]);
//! ```

#![no_std]

#[doc(hidden)]
pub mod __private;

/// Whether to take a legal but unlikely path now. Always `false` outside a simulation.
///
/// Each seed switches on about half of the program's `buggify!`s. One that is on gives `true`
/// with the given probability, by default 0.25.
///
/// ```
/// let batch_size = if sim_probes::buggify!(0.1) { 1 } else { 64 };
/// assert_eq!(batch_size, 64);
/// ```
#[macro_export]
macro_rules! buggify {
    () => {
        $crate::buggify!(0.25)
    };
    ($probability:expr $(,)?) => {
        match $crate::__private::simulator() {
            ::core::option::Option::Some(simulator) => {
                (simulator.buggify)($crate::__probe!(Buggify, ""), $probability)
            }
            ::core::option::Option::None => false,
        }
    };
}

/// Fails the simulation unless the condition holds. A message may follow, as in `assert!`.
///
/// It does not panic, so neither `catch_unwind` nor a supervisor can hide the failure. Outside a
/// simulation the condition is not evaluated.
///
/// ```
/// let (applied, committed) = (7, 9);
/// sim_probes::always!(applied <= committed, "applied {applied} of {committed}");
/// ```
#[macro_export]
macro_rules! always {
    ($condition:expr $(,)?) => {
        $crate::always!($condition, "{}", ::core::stringify!($condition))
    };
    ($condition:expr, $($message:tt)+) => {
        if let ::core::option::Option::Some(simulator) = $crate::__private::simulator() {
            let holds: bool = $condition;
            if !holds {
                let place = (::core::file!(), ::core::line!(), ::core::column!());
                (simulator.violated)(place, ::core::format_args!($($message)+));
            }
        }
    };
}

/// Says that the condition should hold in at least one run. A name may follow, as a literal.
///
/// A sweep reports each one that never held, including those that it never reached: the tests
/// have not been there. `cargo sim explore` goes on from the runs in which one holds that seldom
/// does. Outside a simulation the condition is not evaluated.
///
/// ```
/// let attempts = 1;
/// sim_probes::sometimes!(attempts > 1, "a request is retried");
/// ```
#[macro_export]
macro_rules! sometimes {
    ($condition:expr $(,)?) => {
        $crate::sometimes!($condition, ::core::stringify!($condition))
    };
    ($condition:expr, $name:expr $(,)?) => {
        if let ::core::option::Option::Some(simulator) = $crate::__private::simulator() {
            (simulator.observe)($crate::__probe!(Sometimes, $name), $condition);
        }
    };
}

/// Declares a probe. The linker gathers the entries, which is how unreached ones are known.
#[doc(hidden)]
#[macro_export]
macro_rules! __probe {
    ($kind:ident, $name:expr) => {{
        static __SIM_PROBE: $crate::__private::Probe = $crate::__private::Probe::new(
            $crate::__private::Kind::$kind,
            $name,
            ::core::module_path!(),
            (::core::file!(), ::core::line!(), ::core::column!()),
        );
        #[cfg(target_os = "linux")]
        #[used]
        #[unsafe(link_section = "sim_probes_v2")]
        static __SIM_ENTRY: ::core::option::Option<&$crate::__private::Probe> =
            ::core::option::Option::Some(&__SIM_PROBE);
        &__SIM_PROBE
    }};
}
