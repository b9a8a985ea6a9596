//! What the scheduler schedules. Each part looks after its own state, and names the entries of the
//! others only by their keys.

pub(crate) mod atomics;
pub(crate) mod cores;
pub(crate) mod coverage;
pub(crate) mod host;
pub(crate) mod inbox;
pub(crate) mod meter;
pub(crate) mod pool;
pub(crate) mod process;
pub(crate) mod races;
pub(crate) mod sites;
pub(crate) mod stopwatch;
pub(crate) mod strategy;
pub(crate) mod tally;
mod tape;
pub(crate) mod task;
pub(crate) mod thread;
pub(crate) mod usage;
pub(crate) mod wake;

pub(crate) use cores::{Ready, Speed};
pub(crate) use host::{Boot, BootFuture, Host, Hosts, NameTaken};
pub(crate) use inbox::{Inbox, Message};
pub(crate) use meter::Meter;
pub(crate) use pool::{Order, Pool};
pub(crate) use sites::Sites;
pub(crate) use stopwatch::read_clock;
pub(crate) use strategy::{Candidate, Strategy, best_of};
pub(crate) use task::{Rules, Stage, Storage, Task, Tasks};
pub(crate) use thread::{Options, Role, Then, Thread, Threads};
pub(crate) use usage::Usage;
pub(crate) use wake::{Action, Effect, Event, Target, Wakers};
