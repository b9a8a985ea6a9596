//! Starting tasks.

use std::panic::Location;

use super::body::Rules;
use super::storage::{self, Storage};
use super::{AbortHandle, JoinHandle, State, Task, TaskId, TaskKey};
use crate::context::{Sim, sim};
use crate::pool::PoolKey;
use crate::thread::Options;
use crate::waker::Effect;
use crate::world::World;
use crate::{HostId, Pool, Site, Time, cpu};

/// Spawns `future` in the current [`Pool`].
///
/// It need not be `Send`: simulated threads run one at a time.
#[inline]
#[track_caller]
pub fn spawn<F: Future + 'static>(future: F) -> JoinHandle<F::Output> {
    Spawn::new().spawn(future)
}

#[derive(Clone, Debug)]
pub(crate) enum Place {
    Current,
    Pool(Pool),
    Host(HostId),
    /// As `main` runs: on the only worker of a host with one core, otherwise beside the workers.
    Main(HostId),
    Thread(Options),
}

/// Options for a task.
#[derive(Clone, Debug)]
#[must_use]
pub struct Spawn {
    site: Site,
    name: Option<&'static str>,
    place: Place,
    lenient: bool,
}

impl Default for Spawn {
    #[inline]
    #[track_caller]
    fn default() -> Spawn {
        Spawn::new()
    }
}

impl Spawn {
    /// A task in the current pool, which reports attribute to the caller.
    #[inline]
    #[track_caller]
    pub fn new() -> Spawn {
        let site = Location::caller();
        Spawn { site, name: None, place: Place::Current, lenient: false }
    }

    /// Where reports say that it was spawned.
    #[inline]
    pub fn site(self, site: Site) -> Spawn {
        Spawn { site, ..self }
    }

    /// What reports call it.
    pub fn name(self, name: &'static str) -> Spawn {
        Spawn { name: Some(name), ..self }
    }

    /// Spawn in `pool`. If that has shut down, the task is cancelled at once.
    #[inline]
    pub fn pool(self, pool: &Pool) -> Spawn {
        self.place(Place::Pool(pool.clone()))
    }

    /// Spawn in the default pool of `host`. If that is down, the task is cancelled at once.
    pub fn host(self, host: HostId) -> Spawn {
        self.place(Place::Host(host))
    }

    #[inline]
    pub(crate) fn place(self, place: Place) -> Spawn {
        Spawn { place, ..self }
    }

    /// A panic that nobody collects does not fail the run.
    #[inline]
    pub fn lenient(self) -> Spawn {
        Spawn { lenient: true, ..self }
    }

    /// Starts the task.
    #[inline]
    #[track_caller]
    pub fn spawn<F: Future + 'static>(self, future: F) -> JoinHandle<F::Output> {
        // SAFETY: a `'static` future borrows nothing.
        unsafe { self.spawn_borrowing(future) }
    }

    /// Runs `f` on a thread of its own. The options for a place do not apply.
    #[track_caller]
    pub fn thread<T: 'static>(
        self,
        options: Options,
        f: impl FnOnce() -> T + 'static,
    ) -> JoinHandle<T> {
        self.place(Place::Thread(options)).spawn(async move { f() })
    }

    /// # Safety
    /// What `future` and its output borrow must outlive the run and the handle.
    #[inline]
    #[track_caller]
    pub(crate) unsafe fn spawn_borrowing<F: Future>(self, future: F) -> JoinHandle<F::Output> {
        let sim = sim();
        cpu::uncharged(|| {
            let rules = self.rules();
            let (id, key) = sim.world().add_task(sim, self);
            let task = AbortHandle { sim: sim.id, key, id };
            let Some(key) = key else { return JoinHandle { task, claim: None } };
            // SAFETY: the caller's promise, and the run ends or leaks all of its tasks.
            let (storage, claim) = unsafe { storage::allocate(future, sim.id, id, rules) };
            begin(sim, key, storage);
            JoinHandle { task, claim: Some(claim) }
        })
    }

    #[inline]
    fn rules(&self) -> Rules {
        Rules { lenient: self.lenient, is_thread: matches!(self.place, Place::Thread(_)) }
    }
}

fn begin(sim: &Sim, key: TaskKey, storage: Storage) {
    sim.update(|world| {
        let task = &mut world.tasks[key];
        task.storage = Some(storage);
        let (host, parent) = (task.host, world.hosts.process(world.current_host()));
        world.stamp(host, Effect::Begin(key, parent));
    });
}

impl World {
    /// The host and pool for a task, or `None` if that place is gone.
    fn resolve(&mut self, sim: &Sim, place: &Place) -> Option<(HostId, Option<PoolKey>)> {
        let pool = match *place {
            Place::Current => self.current_pool()?,
            Place::Pool(ref pool) => pool.key_in(sim)?,
            Place::Main(host) if self.hosts[host].cores > 1 => return Some((host, None)),
            Place::Host(host) | Place::Main(host) => self.hosts[host].default_pool?,
            Place::Thread(_) => return Some((self.current_owner(), None)),
        };
        let state = self.pools.get(pool).filter(|pool| !pool.closed)?;
        Some((state.host, Some(pool)))
    }

    fn add_task(&mut self, sim: &Sim, spawn: Spawn) -> (TaskId, Option<TaskKey>) {
        let id = self.next_task_id();
        let place = self.resolve(sim, &spawn.place);
        let Some((host, pool)) = place.filter(|(host, _)| self.hosts[*host].up) else {
            return (id, None);
        };
        let pinned = matches!(spawn.place, Place::Main(_));
        let rules = spawn.rules();
        let thread = match spawn.place {
            Place::Thread(options) => Some(self.add_spawned_thread(sim, host, options)),
            _ => None,
        };
        let key = self.tasks.insert(Task {
            id,
            state: State::Waiting,
            host,
            site: self.sites.index_of(spawn.site),
            rank: self.ranking.as_ref().map_or(0, |ranking| ranking.usual_rank(id)),
            name: spawn.name,
            pool,
            thread,
            rules,
            pinned,
            aborted: false,
            finished: false,
            ready_at: Time::ZERO,
            wake_ahead: Time::ZERO,
            storage: None,
            joiner: None,
        });
        self.hosts[host].tasks.push(key);
        if let Some(pool) = pool {
            self.pools[pool].tasks += 1;
        }
        (id, Some(key))
    }
}
