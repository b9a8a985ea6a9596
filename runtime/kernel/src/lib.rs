//! The kernel of the `async-sim` simulator: events, clock, executor, threads, CPUs and hosts.
//!
//! It knows nothing of sockets, disks or tokio; those are [`Subsystem`]s and shims built on
//! it. Users depend on `async-sim`, whose API is the stable one.
//!
//! Start reading at `scheduler.rs`, which takes every poll through wake, start, run, stop and
//! catch up. Calls panic outside a simulation unless they say otherwise.

#[cfg(not(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64")))]
compile_error!(
    "async-sim needs 64-bit Linux with glibc. Elsewhere, run your tests in a container, \
     such as the official `rust` image."
);

pub mod ambient;
pub mod clock;
mod config;
mod confined;
mod context;
pub mod cpu;
mod digest;
mod dispatch;
pub mod event;
mod failure;
pub mod fault;
mod fiber;
pub mod heap;
pub mod host;
mod inbox;
mod pool;
mod prefetch;
pub mod probes;
pub mod process;
mod queue;
mod rng;
mod run;
mod scheduler;
mod shortcut;
mod site;
pub mod slab;
mod strategy;
mod subsystem;
mod switch;
pub mod task;
pub mod thread;
mod time;
pub mod timer;
pub mod trace;
mod waker;
mod watch;
mod world;

pub use config::{Config, Observer, Step};
pub use confined::Confined;
pub use context::{
    OnDrop, WORKER_VARIABLE, inside, is_callable, is_isolated, outside, require, seed,
};
pub use cpu::{Costs, Cpu};
pub use digest::{digest, fold};
pub use failure::{Cause, Failure, Panic, Waiter, Whereabouts, fail};
pub use host::HostId;
pub use pool::{Entered, Order, Pool};
pub use process::{End, ProcessId};
pub use rng::Rng;
pub use run::{Outcome, prepare, run};
pub use site::{Site, SiteName};
pub use subsystem::{Subsystem, wake_later, with};
pub use time::Time;
pub use watch::{Progress, progress, whereabouts};
