//! Saying who waits, for what and where, when a run cannot finish.

use std::backtrace::Backtrace;
use std::path::Path;

use super::{Cause, Waiter};
use crate::context::Sim;
use crate::outside;
use crate::task::{self, Task};
use crate::thread::{Role, State, Thread};
use crate::world::World;

/// Backtraces are slow, so only this many blocked threads are asked where they are.
const MAX_INSPECTED: usize = 32;

impl World {
    /// The thread that is in the middle of polling `task`.
    fn polling(&self, task: &Task) -> Option<&Thread> {
        let running = matches!(task.state, task::State::Running { .. });
        self.threads.get(task.thread.filter(|_| running)?)
    }

    pub(super) fn name_of(&self, task: &Task) -> Option<String> {
        let own = task.thread.and_then(|key| self.threads.get(key)).filter(|t| t.role == Role::Own);
        let of_thread = own.and_then(|thread| thread.name.as_deref());
        of_thread.map(|name| format!("thread {name}")).or(task.name.map(str::to_owned))
    }

    pub(super) fn waiter(&self, task: &Task) -> Waiter {
        let host = &self.hosts[task.host];
        let state = match self.polling(task) {
            _ if host.paused => Some("paused with its host".to_owned()),
            Some(thread) if thread.state == State::Blocked && thread.lingers => {
                Some("idle; the tasks of its own runtime are not listed".to_owned())
            }
            Some(thread) if thread.state == State::Blocked => {
                Some(format!("blocked, waits for {}", thread.waits_for))
            }
            Some(_) => Some("running".to_owned()),
            None if task.state == task::State::Ready => {
                Some("ready, but has no worker or core".to_owned())
            }
            None => None,
        };
        Waiter {
            host: host.name.to_string(),
            task: task.id,
            name: self.name_of(task),
            site: self.sites.location(task.site),
            state,
        }
    }
}

impl Sim {
    pub(crate) fn report_deadlock(&'static self) {
        let cause = Cause::Deadlock(self.waiters());
        self.world().verdict.fail(cause);
    }

    pub(crate) fn report_time_limit(&'static self) {
        let waiting = self.waiters();
        let mut world = self.world();
        let limit = world.time_limit;
        world.advance_to(limit);
        world.verdict.fail(Cause::TimeLimit { limit: limit.since_start(), waiting });
    }

    fn waiters(&'static self) -> Vec<Waiter> {
        let world = self.world();
        let mut found: Vec<_> = (world.hosts.ids())
            .flat_map(|host| world.tasks_of(host))
            .map(|key| &world.tasks[key])
            .map(|task| {
                let blocked =
                    world.polling(task).is_some_and(|t| t.state == State::Blocked && !t.lingers);
                (world.waiter(task), task.thread.filter(|_| blocked))
            })
            .collect();
        drop(world);

        let blocked = found.iter_mut().filter_map(|(waiter, thread)| Some((waiter, (*thread)?)));
        for (waiter, thread) in blocked.take(MAX_INSPECTED) {
            self.world().verdict.inspection = Some(None);
            self.switch_to(thread);
            let site = self.world().verdict.inspection.take().flatten();
            if let (Some(state), Some(site)) = (&mut waiter.state, site) {
                *state += &format!(" at {site}");
            }
        }
        found.into_iter().map(|(waiter, _)| waiter).collect()
    }
}

/// Runs on a blocked thread, and finds the innermost frame that is the user's own.
pub(crate) fn note_blocking_site(sim: &Sim) {
    let site = outside(|| {
        let backtrace = format!("{:#}", Backtrace::force_capture());
        // A backtrace runs on from the thread's own stack into that of whoever started the run.
        let own = backtrace.lines().take_while(|line| !line.contains("abort_on_panic"));
        let mut files = own.filter_map(|line| line.trim_start().strip_prefix("at "));
        files.find(|file| !is_library(file)).map(str::to_owned)
    });
    sim.world().verdict.inspection = Some(site);
}

fn is_library(file: &str) -> bool {
    const LIBRARIES: [&str; 6] =
        ["/rustc/", "/rustlib/", "/registry/src/", "/git/checkouts/", "/vendor/", "/sim/swap/"];
    // Our crates are this one's siblings, wherever they were vendored. A checkout also has `shims`.
    let siblings = Path::new(env!("CARGO_MANIFEST_DIR")).parent();
    let is_ours = siblings.is_some_and(|folder| {
        [folder, &folder.with_file_name("shims")]
            .iter()
            .any(|ours| Path::new(file).starts_with(ours))
    });
    !file.contains(".rs:") || is_ours || LIBRARIES.iter().any(|part| file.contains(part))
}
