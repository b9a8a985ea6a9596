//! The kernel of the `async-sim` simulator: events, clock, executor, threads, CPUs and hosts.
//!
//! It knows nothing of sockets, disks or tokio, which are the [`layer`]s above it. Users depend on
//! `async-sim`, whose API is the stable one.
//!
//! Start reading at `scheduler/steps.rs`, which takes every poll through wake, start, run, stop and
//! catch up. Each group of modules below uses only those before it. Calls panic outside a
//! simulation unless they say otherwise.

#[cfg(not(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64")))]
compile_error!(
    "async-sim needs 64-bit Linux with glibc. Elsewhere, run your tests in a container, \
     such as the official `rust` image."
);

// The core, and memory.
mod base;
mod current;
mod memory;
mod prefetch;

// What a run is told, and what it tells.
mod backtrace;
mod config;
mod costs;
mod exclusive;
mod failure;
mod join_error;
mod journal;
mod owners;
mod verdict;

// The scheduler, and its parts.
mod scheduler;
mod state;

// What the code in a run calls, and what runs that code.
mod alarm;
pub mod clock;
mod confined;
mod context;
pub mod cpu;
pub mod event;
pub mod fault;
pub mod host;
mod hurry;
pub mod image;
pub mod layer;
mod poll;
mod pool;
pub mod preempt;
pub mod probes;
pub mod process;
mod reap;
mod stuck;
mod switch;
pub mod task;
pub mod thread;
pub mod timer;
pub mod trace;
#[cfg(target_arch = "x86_64")]
mod traps;
mod waker;
mod watch;
mod words;

// A whole run, and the one that is open to the real machine.
pub mod ambient;
mod instrumentation;
mod run;

pub use alarm::{fail, note_panic};
pub use base::branch::{Branch, Moment};
pub use base::ids::{End, HostId, ProcessId};
pub use base::rng::Rng;
pub use base::site::{Site, SiteName};
pub use base::slab;
pub use base::time::Time;
pub use config::{Config, Statics};
pub use confined::Confined;
pub use context::{
    FORK_SERVER_VARIABLE, digest, fold, is_callable, is_isolated, leave_after_fork, require, seed,
    vary,
};
pub use costs::{Costs, Cpu, NotInstrumented};
pub use current::{inside, outside};
pub use failure::{Cause, Failure, Panic, Waiter, Whereabouts};
pub use instrumentation::prepare_to_measure;
pub use journal::{Observer, Step};
pub use layer::wake_later;
pub use memory::heap;
pub use pool::Pool;
pub use run::{Outcome, before_passing, go_on_after_fork, prepare, run};
pub use state::pool::{Order, Workers};
pub use stuck::{Executor, set_executor};
pub use waker::keep_waker;
pub use watch::{Progress, progress, unwatched, watchdog, whereabouts};
