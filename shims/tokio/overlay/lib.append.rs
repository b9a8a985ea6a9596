/// Tells `async-sim` that this is not stock tokio.
#[doc(hidden)]
pub const __SIMULATED: bool = true;

/// `cargo sim` replaces the module in a project that uses `rand`.
#[doc(hidden)]
pub const __SIM_RESEED: Option<fn(u64)> = Some(generators::reseed);
mod generators;

/// What the attributes expand to.
#[doc(hidden)]
pub mod __sim {
    pub use sim_harness::spec;
    use sim_tokio::entry;
    pub use sim_tokio::sim_macros::{
        tokio_enter_main as enter_main, tokio_enter_test as enter_test,
    };

    #[cfg(all(feature = "macros", feature = "rt-multi-thread"))]
    pub use ::tokio_macros::{main as stock_main, test as stock_test};
    #[cfg(all(feature = "macros", not(feature = "rt-multi-thread")))]
    pub use ::tokio_macros::{main_rt as stock_main, test_rt as stock_test};

    /// Runs what `#[tokio::test]` made of a test: code that builds a runtime and blocks on it.
    #[track_caller]
    pub fn test<R: std::process::Termination>(spec: sim_harness::Spec, body: impl FnOnce() -> R) {
        sim_harness::test(
            spec.tokio().swapped(crate::__SIM_RESEED).cores(entry::CORES),
            || async { entry::as_main_thread(body) },
        );
    }

    /// Runs what `#[tokio::main]` made of `main`, in the caller's simulation or else a new one.
    #[track_caller]
    pub fn main<R>(spec: sim_harness::Spec, body: impl FnOnce() -> R) -> R {
        if entry::inside() {
            return entry::nested_main(body);
        }
        if entry::is_for_a_test() {
            return body();
        }
        sim_harness::main(spec.tokio().swapped(crate::__SIM_RESEED).cores(entry::CORES), || async {
            entry::as_main_thread(body)
        })
    }
}

// Shadows the crate of this name, so that the re-exports above pick our attributes.
#[cfg(feature = "macros")]
mod tokio_macros {
    pub use ::tokio_macros::*;
    pub use sim_tokio::sim_macros::{tokio_main as main, tokio_main as main_rt};
    pub use sim_tokio::sim_macros::{tokio_test as test, tokio_test as test_rt};
}

// A task may use a channel before it calls anything of ours, so this cannot wait for first use.
#[used]
#[link_section = ".init_array"]
static INSTALL_POLL_HOOK: extern "C" fn() = {
    extern "C" fn install() {
        sim_tokio::context::install_poll_hook();
        sim_tokio::entry::expect_guests();
        // SAFETY: constructors run before `main`.
        unsafe { sim_tokio::entry::mark_descendants() };
    }
    install
};

#[cfg(all(
    tokio_unstable,
    any(feature = "io-uring", feature = "taskdump", tokio_uring, tokio_taskdump)
))]
compile_error!(
    "tokio's unstable io-uring and taskdump cannot be simulated: turn them off for `cargo sim`"
);
