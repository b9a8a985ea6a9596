//! Wakers that stamp a wake with the time at which it was made.
//!
//! Wakes are never merged, or a late stamp would swallow an early one. A waker is a single word,
//! with nothing to allocate or count.

use std::task::{RawWaker, RawWakerVTable, Waker};

use crate::context::{Sim, try_sim};
use crate::event::Action;
use crate::inbox::{self, Message, SimId};
use crate::slab::PACKED_BITS;
use crate::task::{State, TaskKey};
use crate::thread::ThreadKey;
use crate::world::World;
use crate::{HostId, ProcessId, cpu};

/// A task or a thread: the low bits of its simulation's id, which kind it is, and its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Target(u64);

const IS_THREAD: u64 = 1 << PACKED_BITS;
const SIM_SHIFT: u32 = PACKED_BITS + 1;

static VTABLE: RawWakerVTable = RawWakerVTable::new(raw, wake, wake, |_| {});

fn raw(data: *const ()) -> RawWaker {
    RawWaker::new(data, &VTABLE)
}

fn wake(data: *const ()) {
    let target = Target(data.addr() as u64);
    match try_sim().filter(|sim| target.is_in(sim.id)) {
        Some(sim) if sim.world().wakes_itself(target) => {}
        sim => wake_another(sim, target),
    }
}

#[inline(never)]
fn wake_another(sim: Option<&Sim>, target: Target) {
    match sim {
        Some(sim) => cpu::uncharged(|| sim.update(|world| world.stamp_wake(target))),
        None => inbox::post(|id| target.is_in(id), Message::Wake(target)),
    }
}

impl Target {
    #[inline]
    pub(crate) fn task(sim: SimId, key: TaskKey) -> Target {
        Target(sim.0 << SIM_SHIFT | key.pack())
    }

    #[inline]
    pub(crate) fn thread(sim: SimId, key: ThreadKey) -> Target {
        Target(sim.0 << SIM_SHIFT | IS_THREAD | key.pack())
    }

    /// What `waker` wakes, if it is one of `sim`'s own.
    #[inline]
    pub(crate) fn of(waker: &Waker, sim: SimId) -> Option<Target> {
        let target = Target(waker.data().addr() as u64);
        (std::ptr::eq(waker.vtable(), &VTABLE) && target.is_in(sim)).then_some(target)
    }

    /// The same, or else the waker.
    #[inline]
    pub(crate) fn take(waker: Waker, sim: SimId) -> Result<Target, Waker> {
        let Some(target) = Target::of(&waker, sim) else { return Err(waker) };
        // Dropping it would do nothing, slowly.
        std::mem::forget(waker);
        Ok(target)
    }

    #[inline]
    pub(crate) fn waker(self) -> Waker {
        // SAFETY: the vtable treats the data as a plain number, and works on any thread.
        unsafe { Waker::from_raw(raw(std::ptr::without_provenance(self.0 as usize))) }
    }

    #[inline]
    fn is_in(self, sim: SimId) -> bool {
        (self.0 ^ sim.0 << SIM_SHIFT) >> SIM_SHIFT == 0
    }
}

/// Something that a poll does to a task or a thread.
#[derive(Clone, Copy)]
pub(crate) enum Effect {
    /// Delivered even if the waker's host dies first. Channels wake once and rely on it.
    Wake(TaskKey),
    Unpark(ThreadKey),
    Abort(TaskKey),
    /// The first wake of a task, which is cancelled if the process that spawned it dies first.
    Begin(TaskKey, ProcessId),
}

impl World {
    /// If `target` is the task being polled, has it polled again. That needs no stamp.
    #[inline(always)]
    fn wakes_itself(&mut self, target: Target) -> bool {
        let own = self.running_thread().and_then(|thread| thread.task);
        let own = own.filter(|key| key.pack() == target.0 & (2 * IS_THREAD - 1));
        let task = own.and_then(|key| self.tasks.get_mut(key));
        task.map(|task| task.state = State::Running { woken: true }).is_some()
    }

    #[inline]
    pub(crate) fn wake(&mut self, target: Target) {
        if !self.wakes_itself(target) {
            self.stamp_wake(target);
        }
    }

    fn stamp_wake(&mut self, target: Target) {
        let packed = target.0 & (IS_THREAD - 1);
        if target.0 & IS_THREAD == 0 {
            let Some(key) = self.tasks.unpack(packed) else { return };
            if self.stamp(self.tasks[key].host, Effect::Wake(key)) {
                let task = &mut self.tasks[key];
                task.wake_ahead = task.wake_ahead.max(self.local);
            }
        } else {
            let Some(key) = self.threads.unpack(packed) else { return };
            if self.running == Some(key) {
                self.unpark(key);
            } else if self.stamp(self.threads[key].host, Effect::Unpark(key)) {
                let thread = &mut self.threads[key];
                thread.wake_ahead = thread.wake_ahead.max(self.local);
            }
        }
    }

    /// For the loop, whose wakes need no stamp. Returns the task's thread if it starts at once.
    #[inline(always)]
    pub(crate) fn wake_or_start(&mut self, target: Target) -> Option<ThreadKey> {
        if target.0 & IS_THREAD != 0 {
            self.unpark(self.threads.unpack(target.0 & (IS_THREAD - 1))?);
            return None;
        }
        let task = self.tasks.unpack(target.0 & (IS_THREAD - 1))?;
        self.start_at_once(task).or_else(|| {
            self.wake_task(task);
            None
        })
    }

    /// Applies `effect` to something on `host` at the local clock. Returns whether that is
    /// still to come.
    #[inline]
    pub(crate) fn stamp(&mut self, host: HostId, effect: Effect) -> bool {
        // Nothing can start on a host whose only core is ours, so there the time cannot matter.
        let ours = self.running_thread().is_some_and(|thread| thread.host == host);
        let now = (ours && self.hosts[host].cores == 1) || self.read_meter() == self.now;
        if now {
            self.apply(effect);
        } else {
            self.events.push(self.local, Action::Effect(effect));
        }
        !now
    }

    #[inline]
    pub(crate) fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Wake(task) => self.wake_task(task),
            Effect::Unpark(thread) => self.unpark(thread),
            Effect::Begin(task, parent) if self.hosts.is_alive(parent) => self.wake_task(task),
            Effect::Begin(task, _) | Effect::Abort(task) => self.abort_task(task),
        }
    }
}
