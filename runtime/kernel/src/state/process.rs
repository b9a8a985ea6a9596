//! What runs on a host, from one start to the next death.

use futures_channel::oneshot;
use sim_image::Image;

use crate::End;
use crate::base::{PoolKey, TaskKey, ThreadKey};

#[derive(Default)]
pub(crate) struct Process {
    /// Counts the host's starts.
    pub(crate) incarnation: u32,
    pub(crate) alive: bool,
    /// Its copy of the executable, once that is loaded.
    pub(crate) image: Option<Image>,
    pub(crate) needs_constructing: bool,
    pub(crate) default_pool: Option<PoolKey>,
    /// The boot future, or the test's body.
    pub(crate) main: Option<TaskKey>,
    /// That of the runtime which it has without building one, once that is used.
    pub(crate) runtime_pool: Option<PoolKey>,
    pub(crate) pools: Vec<PoolKey>,
    pub(crate) threads: Vec<ThreadKey>,
    /// Those of its fellows that were stopped in the middle of a poll.
    pub(crate) interrupted: Vec<ThreadKey>,
    /// Oldest first. Those that have ended are swept out in batches.
    pub(crate) tasks: Vec<TaskKey>,
    ended_tasks: usize,
    /// How it is about to end, once the world has caught up with it.
    pub(crate) ending: Option<End>,
    /// Whether its supervisor is to start the next.
    pub(crate) awaits_restart: bool,
    /// Why it is about to exit.
    pub(crate) last_words: Option<String>,
    /// How it ended, once it has, and who waits to hear that.
    pub(crate) end: Option<End>,
    pub(crate) awaited_by: Vec<oneshot::Sender<End>>,
}

impl Process {
    pub(crate) fn note_ended_task(&mut self, is_live: impl Fn(TaskKey) -> bool) {
        self.ended_tasks += 1;
        if 4 * self.ended_tasks > 3 * self.tasks.len() {
            self.tasks.retain(|&key| is_live(key));
            self.ended_tasks = 0;
        }
    }
}
