//! Starting tasks.

use std::panic::Location;

use super::{AbortHandle, JoinHandle};
use crate::base::TaskKey;
use crate::context::{Sim, sim};
use crate::poll;
use crate::scheduler::{NewTask, Place};
use crate::state::{Effect, Options, Rules, Storage};
use crate::{HostId, Pool, Site, cpu};

/// Spawns `future` on the caller's host, [`pinned`](Spawn::pinned).
#[inline(always)]
#[track_caller]
pub fn spawn<F: Future + 'static>(future: F) -> JoinHandle<F::Output> {
    Spawn::new().pinned().spawn(future)
}

/// Options for a task.
#[derive(Clone, Debug)]
#[must_use]
pub struct Spawn(NewTask);

#[expect(clippy::new_without_default, reason = "it names its caller")]
impl Spawn {
    /// A task on the caller's host, which reports attribute to the caller.
    #[inline]
    #[track_caller]
    pub fn new() -> Spawn {
        let site = Location::caller();
        Spawn(NewTask { site, name: None, place: Place::Current, rules: Rules::default() })
    }

    /// Where reports say that it was spawned.
    #[inline(always)]
    pub fn site(self, site: Site) -> Spawn {
        Spawn(NewTask { site, ..self.0 })
    }

    /// What reports call it.
    pub fn name(self, name: &str) -> Spawn {
        Spawn(NewTask { name: Some(name.into()), ..self.0 })
    }

    /// Spawn in `pool`. If that has shut down, the task is cancelled at once.
    #[inline(always)]
    pub fn pool(self, pool: &Pool) -> Spawn {
        self.place(Place::Pool(pool.key()))
    }

    /// Spawn in the default pool of `host`. If that is down, the task is cancelled at once.
    pub fn host(self, host: HostId) -> Spawn {
        self.place(Place::Host(host))
    }

    #[inline(always)]
    pub(crate) fn place(self, place: Place) -> Spawn {
        Spawn(NewTask { place, ..self.0 })
    }

    /// A panic that nobody collects does not fail the run.
    #[inline]
    pub fn lenient(mut self) -> Spawn {
        self.0.rules.lenient = true;
        self
    }

    /// For a future that is not `Send`: it stays with the thread-locals of its first poll.
    #[inline]
    pub fn pinned(mut self) -> Spawn {
        self.0.rules.pinned = true;
        self
    }

    /// Starts the task. Unless it is [`pinned`](Self::pinned), any thread of its pool polls it.
    #[inline]
    #[track_caller]
    pub fn spawn<F: Future + 'static>(self, future: F) -> JoinHandle<F::Output> {
        // SAFETY: a `'static` future borrows nothing.
        unsafe { self.spawn_borrowing(future) }
    }

    /// Runs `f` on a thread of its own. It may be given a host, but no pool.
    #[track_caller]
    pub fn thread<T: 'static>(
        mut self,
        options: Options,
        f: impl FnOnce() -> T + 'static,
    ) -> JoinHandle<T> {
        self.0.rules.is_thread = true;
        let host = if let Place::Host(host) = self.0.place { Some(host) } else { None };
        self.place(Place::Thread(options, host)).spawn(async move { f() })
    }

    /// # Safety
    /// What `future` and its output borrow must outlive the run and the handle.
    #[inline]
    #[track_caller]
    pub(crate) unsafe fn spawn_borrowing<F: Future>(self, future: F) -> JoinHandle<F::Output> {
        let sim = sim();
        cpu::uncharged(|| {
            let rules = self.0.rules;
            let (id, key) = sim.world().add_task(self.0);
            let task = AbortHandle { sim: sim.id, key, id };
            let Some(key) = key else { return JoinHandle { task, storage: None } };
            // SAFETY: the caller's promise, and the run ends or leaks all of its tasks.
            let (storage, handle) = unsafe { poll::allocate(future, sim.id, id, rules) };
            begin(sim, key, storage);
            JoinHandle { task, storage: Some(handle) }
        })
    }
}

fn begin(sim: &Sim, key: TaskKey, storage: Storage) {
    sim.update(|world| {
        let task = world.task_mut(key).expect("it has just been added");
        task.storage = Some(storage);
        let (host, parent) = (task.host, world.hosts().process(world.current_host()));
        world.fill_lifo_slot(key);
        world.stamp(host, Effect::Begin(key, parent));
    });
}
