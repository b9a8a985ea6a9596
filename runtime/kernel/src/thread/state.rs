//! The life of a thread.
//!
//! ```text
//! Idle --start--> Running --stop--> Busy --catch up--> Idle, Running or Blocked
//!                    ^                                                     |
//!                    +---------------start------- Ready <------wake--------+
//! ```
//!
//! It holds a core exactly when it is `Running` or `Busy`.

use super::{Options, ThreadId};
use crate::context::Sim;
use crate::cpu::{Held, Then};
use crate::dispatch::Ready;
use crate::event::Action;
use crate::fiber::{Fiber, Pause};
use crate::pool::PoolKey;
use crate::slab::Key;
use crate::task::TaskKey;
use crate::world::World;
use crate::{HostId, Time};

pub(crate) type ThreadKey = Key<Thread>;

/// With more threads than this, new workers share thread-locals, which take some KiB each.
const MAX_RESIDENTS: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Idle,
    Ready,
    Running,
    Busy(Held),
    Blocked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Worker(PoolKey),
    /// It serves one task, and exits with it.
    Own,
}

pub(crate) struct Thread {
    pub(crate) id: ThreadId,
    pub(crate) name: Option<Box<str>>,
    pub(crate) host: HostId,
    position: u32,
    pub(crate) role: Role,
    pub(crate) state: State,
    pub(crate) then: Then,
    /// See [`set_lingering`](super::set_lingering).
    pub(crate) lingers: bool,

    /// `None` while it runs, and between the jobs of a thread that is not resident.
    fiber: Option<Box<Fiber>>,
    /// It has thread-locals of its own.
    pub(crate) resident: bool,
    /// A job has frames on its stack.
    pub(crate) mid_job: bool,
    pub(crate) task: Option<TaskKey>,
    /// It counts as one of its pool's workers.
    pub(crate) holds_slot: bool,
    /// Ready tasks that are pinned to it.
    pub(crate) awaited_by: Vec<TaskKey>,

    pub(crate) spawns_into: Option<PoolKey>,
    /// Within [`process::shared`](crate::process::shared).
    pub(crate) sharing: bool,
    pub(crate) untimed: bool,

    /// It was woken while it was not blocked.
    pub(crate) notified: bool,
    pub(crate) unparks: u32,
    pub(crate) waits_for: &'static str,
    pub(crate) alarm: Option<Key<Action>>,
    pub(crate) wake_ahead: Time,

    pub(crate) ready_at: Time,
    pub(crate) idle_since: Time,
    pub(crate) core_since: Time,
    pub(crate) step_start: Time,
    pub(crate) clock_reads: u32,
}

impl World {
    fn add_thread(&mut self, host: HostId, role: Role, fiber: Option<Fiber>) -> ThreadKey {
        self.threads_spawned += 1;
        let key = self.threads.insert(Thread {
            id: ThreadId(self.threads_spawned),
            name: None,
            host,
            position: self.hosts[host].threads.len() as u32,
            role,
            state: State::Idle,
            then: Then::Finish,
            lingers: false,
            resident: fiber.is_some(),
            fiber: fiber.map(Box::new),
            mid_job: false,
            task: None,
            holds_slot: false,
            awaited_by: Vec::new(),
            spawns_into: None,
            sharing: false,
            untimed: false,
            notified: false,
            unparks: 0,
            waits_for: "",
            alarm: None,
            wake_ahead: Time::ZERO,
            ready_at: self.now,
            idle_since: self.now,
            core_since: self.now,
            step_start: self.now,
            clock_reads: 0,
        });
        self.hosts[host].threads.push(key);
        key
    }

    pub(crate) fn add_worker(&mut self, sim: &Sim, host: HostId, role: Role) -> ThreadKey {
        let fiber = (self.threads.len() < MAX_RESIDENTS).then(|| sim.fibers.make(0));
        self.add_thread(host, role, fiber)
    }

    pub(crate) fn add_spawned_thread(
        &mut self,
        sim: &Sim,
        host: HostId,
        options: Options,
    ) -> ThreadKey {
        let fiber = sim.fibers.make(options.stack_size.unwrap_or(0));
        let key = self.add_thread(host, Role::Own, Some(fiber));
        self.threads[key].name = options.name.map(String::into_boxed_str);
        key
    }

    /// A thread that is ready to exit, or to go on if `fiber` is `mid_job`.
    pub(crate) fn add_thread_on(&mut self, host: HostId, fiber: Fiber, mid_job: bool) -> ThreadKey {
        let key = self.add_thread(host, Role::Own, Some(fiber));
        self.threads[key].mid_job = mid_job;
        key
    }

    /// If it is in the middle of a job, that never goes on.
    pub(crate) fn remove_thread(&mut self, sim: &Sim, key: ThreadKey) {
        self.cancel_alarm(key);
        let thread = self.threads.remove(key).expect("a thread is removed once");
        let roster = &mut self.hosts[thread.host].threads;
        roster.swap_remove(thread.position as usize);
        if let Some(&moved) = roster.get(thread.position as usize) {
            self.threads[moved].position = thread.position;
        }
        if let Some(fiber) = thread.fiber {
            sim.fibers.recycle(*fiber);
        }
    }

    #[inline]
    pub(crate) fn cancel_alarm(&mut self, key: ThreadKey) {
        if let Some(alarm) = self.threads[key].alarm.take() {
            self.events.cancel(alarm);
        }
    }

    /// The thread's fiber, whether that is in the middle of a job, and the task for a new one.
    #[inline]
    pub(crate) fn take_fiber(
        &mut self,
        sim: &Sim,
        key: ThreadKey,
    ) -> (Box<Fiber>, bool, Option<TaskKey>) {
        let thread = &mut self.threads[key];
        let fiber = (thread.fiber.take().or_else(|| self.common_fibers.pop()))
            .unwrap_or_else(|| Box::new(sim.fibers.make(0)));
        (fiber, std::mem::replace(&mut thread.mid_job, true), thread.task)
    }

    #[inline]
    pub(crate) fn return_fiber(
        &mut self,
        sim: &Sim,
        key: ThreadKey,
        fiber: Box<Fiber>,
        pause: Pause,
    ) {
        let Some(thread) = self.threads.get_mut(key) else { return sim.fibers.recycle(*fiber) };
        thread.mid_job = pause == Pause::Suspended;
        if thread.resident || thread.mid_job {
            thread.fiber = Some(fiber);
        } else {
            self.common_fibers.push(fiber);
        }
    }

    #[inline]
    pub(crate) fn block(&mut self, key: ThreadKey) {
        let thread = &mut self.threads[key];
        thread.state = State::Blocked;
        if std::mem::take(&mut thread.notified) {
            self.make_ready(key);
        }
    }

    #[inline]
    pub(crate) fn unpark(&mut self, key: ThreadKey) {
        let Some(thread) = self.threads.get_mut(key) else { return };
        thread.unparks = thread.unparks.wrapping_add(1);
        match thread.state {
            State::Blocked => self.make_ready(key),
            State::Running | State::Busy(_) => thread.notified = true,
            State::Idle | State::Ready => {}
        }
    }

    #[inline]
    pub(crate) fn make_ready(&mut self, key: ThreadKey) {
        let thread = &mut self.threads[key];
        let host = thread.host;
        if self.hosts[host].up {
            thread.state = State::Ready;
            thread.ready_at = self.local;
            self.queue_for_core(host, Ready::Thread(key));
        }
    }
}
