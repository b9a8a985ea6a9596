//! Taking threads through the states in `state/thread.rs`.

use super::World;
use crate::base::{TaskKey, ThreadId, ThreadKey};
use crate::memory::fiber::{Fiber, Pause, STACK_SIZE};
use crate::state::thread::EVENT_LOOP;
use crate::state::thread::{Options, Role, State};
use crate::state::{Action, Effect, Ready};
use crate::{HostId, Time};

impl World {
    pub(super) fn add_thread(&mut self, host: HostId, role: Role, fiber: Fiber) -> ThreadKey {
        self.threads.add(host, &mut self.hosts[host].process.threads, role, fiber, self.now)
    }

    pub(super) fn add_worker(&mut self, host: HostId, role: Role) -> ThreadKey {
        let pool = if let Role::Worker(pool) = role { self.pools.get(pool) } else { None };
        let runtime = pool.and_then(|pool| pool.runtime.as_ref());
        let size = runtime.and_then(|runtime| runtime.stack_size).unwrap_or(STACK_SIZE);
        self.add_thread(host, role, self.threads.fibers.make(size))
    }

    pub(super) fn add_spawned_thread(&mut self, host: HostId, options: Options) -> ThreadKey {
        let fiber = self.threads.fibers.make(options.stack_size.unwrap_or(STACK_SIZE));
        let key = self.add_thread(host, Role::Own, fiber);
        self.threads[key].name = options.name.map(String::into_boxed_str);
        key
    }

    /// If it is in the middle of a job, that never goes on.
    pub(super) fn remove_thread(&mut self, key: ThreadKey) {
        self.cancel_alarm(key);
        self.spinner.take_if(|spinner| *spinner == key);
        let host = self.threads[key].host;
        self.threads.retire(key, &mut self.hosts[host].process.threads);
    }

    /// Makes it the running thread. Returns its fiber, whether that is in the middle of a job, and
    /// the task for a new one.
    #[inline]
    pub(crate) fn enter_thread(&mut self, key: ThreadKey) -> (Box<Fiber>, bool, Option<TaskKey>) {
        self.running = Some(key);
        let thread = &mut self.threads[key];
        let fiber = thread.fiber.take().expect("a thread runs once at a time");
        (fiber, std::mem::replace(&mut thread.mid_job, true), thread.task)
    }

    /// Undoes that. `outer` is the thread that ran before.
    #[inline]
    pub(crate) fn leave_thread(
        &mut self,
        key: ThreadKey,
        fiber: Box<Fiber>,
        pause: Pause,
        outer: Option<ThreadKey>,
    ) {
        self.running = outer;
        let Some(thread) = self.threads.get_mut(key) else {
            return self.threads.fibers.recycle(*fiber);
        };
        (thread.fiber, thread.mid_job) = (Some(fiber), pause == Pause::Suspended);
    }

    pub(crate) fn interject(&mut self, host: HostId, id: ThreadId, f: fn()) -> Option<ThreadKey> {
        let key =
            *self.hosts[host].process.threads.iter().find(|&&key| self.threads[key].id == id)?;
        let thread = Some(&mut self.threads[key]).filter(|it| it.mid_job && it.fiber.is_some())?;
        thread.interjection = Some(f);
        Some(key)
    }

    /// The thread is about to block, waiting for `what`.
    pub(crate) fn set_alarm(&mut self, key: ThreadKey, what: &'static str, deadline: Option<Time>) {
        let alarm =
            deadline.map(|time| self.events.push(time, Action::Effect(Effect::Unpark(key))));
        let thread = &mut self.threads[key];
        (thread.waits_for, thread.alarm) = (what, alarm);
        self.note_blocking(key);
    }

    /// An event loop sleeps until its next timer even if that has been cancelled since. If nothing
    /// else is due, this wakes them all to look again, and returns true.
    pub(crate) fn hurry_event_loops(&mut self) -> bool {
        let all = self.hosts.ids().flat_map(|host| &self.hosts[host].process.threads).copied();
        let sleeps = |&key: &ThreadKey| {
            self.threads[key].alarm.is_some() && self.threads[key].waits_for == EVENT_LOOP
        };
        let loops: Vec<_> = all.filter(sleeps).collect();
        let is_all = loops.len() == self.events.len() && self.busy.len() == 0;
        for key in loops.into_iter().filter(|_| is_all) {
            self.threads[key].times_out_early = true;
            self.unpark(key);
        }
        is_all
    }

    #[inline]
    pub(crate) fn cancel_alarm(&mut self, key: ThreadKey) {
        if let Some(alarm) = self.threads[key].alarm.take() {
            self.events.cancel(alarm);
        }
    }

    #[inline]
    pub(super) fn block(&mut self, key: ThreadKey) {
        let thread = &mut self.threads[key];
        thread.state = State::Blocked;
        if std::mem::take(&mut thread.notified) {
            self.make_ready(key);
        }
    }

    #[inline]
    pub(super) fn unpark(&mut self, key: ThreadKey) {
        let Some(thread) = self.threads.get_mut(key) else { return };
        thread.unparks = thread.unparks.wrapping_add(1);
        match thread.state {
            State::Blocked => self.make_ready(key),
            State::Running | State::Busy(_) | State::Preempted => thread.notified = true,
            State::Idle | State::Ready => {}
        }
    }

    #[inline]
    pub(super) fn make_ready(&mut self, key: ThreadKey) {
        let thread = &mut self.threads[key];
        let host = thread.host;
        if self.hosts[host].process.alive {
            thread.state = State::Ready;
            thread.ready_at = self.local;
            self.queue_for_core(host, Ready::Thread(key));
        }
    }
}
