//! Stamping a wake with the time at which it was made, and delivering it then.

use super::{NEAR_NANOS, World};
use crate::HostId;
use crate::base::ThreadKey;
use crate::state::task::State;
use crate::state::{Action, Effect, Message, Role, Target};

impl World {
    /// If `target` is the task being polled, has it polled again. That needs no stamp.
    #[inline(always)]
    pub(crate) fn wakes_itself(&mut self, target: Target) -> bool {
        let own = self.running_thread().and_then(|thread| thread.task);
        let own = own.filter(|key| !target.is_thread() && key.pack() == target.packed_key());
        let task = own.and_then(|key| self.tasks.get_mut(key));
        task.map(|task| task.state = State::Running { woken: true }).is_some()
    }

    #[inline]
    pub(crate) fn wake(&mut self, target: Target) {
        if !self.wakes_itself(target) {
            self.stamp_wake(target);
        }
    }

    pub(crate) fn stamp_wake(&mut self, target: Target) {
        let packed = target.packed_key();
        if !target.is_thread() {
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

    /// Applies `effect` to something on `host` at the local clock. Returns whether that is
    /// still to come.
    #[inline]
    pub(crate) fn stamp(&mut self, host: HostId, effect: Effect) -> bool {
        // Nothing can start on a host whose only core is ours, so there the time cannot matter,
        // unless that core is shared in time slices.
        let ours = self.running_thread().is_some_and(|thread| thread.host == host);
        let is_alone = ours
            && self.hosts[host].cores.count == 1
            && (!self.meter.is_counted() || self.read_meter().nanos_since(self.now) <= NEAR_NANOS);
        let now = is_alone || self.read_meter() == self.now;
        if now {
            self.apply(effect);
        } else {
            self.events.push(self.local, Action::Effect(effect));
        }
        !now
    }

    /// For the loop, whose wakes need no stamp. Returns the task's thread if it starts at once.
    #[inline(always)]
    pub(super) fn wake_or_start(&mut self, target: Target) -> Option<ThreadKey> {
        if target.is_thread() {
            self.unpark(self.threads.unpack(target.packed_key())?);
            return None;
        }
        let task = self.tasks.unpack(target.packed_key())?;
        self.start_at_once(task).or_else(|| {
            self.wake_task(task);
            None
        })
    }

    #[inline]
    pub(super) fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Wake(task) => self.wake_task(task),
            Effect::Displace(task) => self.leave_lifo_slot(task),
            Effect::Unpark(thread) => self.unpark(thread),
            Effect::Requeue(thread) => self.requeue(thread),
            Effect::Begin(task, parent) if self.hosts.is_alive(parent) => self.wake_task(task),
            Effect::Begin(task, _) | Effect::Abort(task) => self.abort_task(task),
        }
    }

    #[inline(always)]
    pub(super) fn has_mail(&self) -> bool {
        self.inbox.as_ref().is_some_and(|inbox| !inbox.is_empty())
    }

    /// Returns whether there was anything.
    pub(crate) fn read_inbox(&mut self) -> bool {
        let had_mail = self.has_mail();
        while let Some(message) =
            self.inbox.as_ref().filter(|_| had_mail).and_then(|inbox| inbox.pop())
        {
            match message {
                Message::Wake(target) => self.wake(target),
                Message::Abort(task) => self.abort_task(task),
                Message::Adopt(real) => {
                    let key = self.add_thread(HostId::TEST, Role::Own, real.0);
                    self.threads[key].mid_job = true;
                    self.make_ready(key);
                }
            }
        }
        had_mail
    }
}
