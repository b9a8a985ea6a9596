//! A host's process: its clock, environment, signals and end, and the tokio that it runs.

mod about;
mod captured;
mod clock;
mod entry;
mod environment;
mod exit;
mod failures;
mod limits;
mod logs;
mod own_process;
mod runtime;
mod signals;
mod statics;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

/// Counts across hosts, and when it is dropped as a [`Counter::guard`].
#[derive(Clone, Default)]
struct Counter(Arc<AtomicUsize>);

impl Counter {
    fn add(&self) -> usize {
        self.0.fetch_add(1, SeqCst) + 1
    }

    fn get(&self) -> usize {
        self.0.load(SeqCst)
    }

    fn guard(&self) -> impl Send + use<> {
        struct Guard(Counter);
        impl Drop for Guard {
            fn drop(&mut self) {
                self.0.add();
            }
        }
        Guard(self.clone())
    }
}

fn two_hosts() -> [sim::Host; 2] {
    ["a", "b"].map(|name| sim::host(name).start())
}

fn failure_of<F: Future>(body: impl FnOnce() -> F) -> String {
    sim::Builder::new().run(body).err().expect("the run fails").to_string()
}
