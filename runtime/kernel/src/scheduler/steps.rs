//! The kernel's loop, and the five steps of every poll: wake, start, run, stop, catch up.

use std::task::Waker;

use super::World;
use crate::base::ThreadKey;
use crate::exclusive::Exclusive;
use crate::memory::fiber::Pause;
use crate::state::thread::{State, Then};
use crate::state::{Action, Event};
use crate::{End, ProcessId, Time};

/// The next thing to happen that runs code from outside the kernel.
pub(crate) enum Turn {
    Run(ThreadKey),
    Fire(Box<dyn Event>),
    Wake(Waker),
    Exit(ProcessId, End),
    /// Nothing will happen by itself.
    Stall,
    End,
}

impl World {
    pub(super) fn next_turn(&mut self) -> Turn {
        while !self.verdict.is_reached() {
            if !self.to_wake.is_empty() || self.next_due() <= self.now {
                // 1. Wake. All that is due comes first, so that the seed chooses among all
                //    the tasks that become ready at one instant.
                if let Some(turn) = self.take_due() {
                    return turn;
                }
            } else if !self.startable.is_empty() {
                // 2. Start. Something that is ready is given a worker and a core.
                if let Some(thread) = self.start_something() {
                    return Turn::Run(thread);
                }
            } else if !self.skip_idle_time() {
                return Turn::Stall;
            }
        }
        Turn::End
    }
}

/// Runs until there is a verdict. `take` takes the turns that run no thread.
pub(crate) fn run(
    cell: &Exclusive<World>,
    switch_to: impl Fn(ThreadKey) -> Pause,
    take: impl Fn(Turn),
) {
    loop {
        let mut world = cell.borrow();
        let mut turn = world.handed_back.take().unwrap_or_else(|| world.next_turn());
        if let Turn::Run(thread) = &mut turn
            && world.may_have_to_wait(*thread)
        {
            *thread = world.keep_apart(*thread);
        }
        drop(world);
        match turn {
            Turn::Run(thread) => {
                // 3. Run. The meter adds what it costs to the local clock.
                let pause = switch_to(thread);
                let mut world = cell.borrow();
                if world.handed_back.is_none() {
                    world.handed_back = world.stop(thread, pause);
                }
            }
            Turn::End => return,
            other => take(other),
        }
    }
}

impl World {
    /// 4. Stop. The core stays busy until the world reaches the local clock. Returns the next
    ///    turn, if it is known already.
    #[inline(always)]
    pub(super) fn stop(&mut self, key: ThreadKey, pause: Pause) -> Option<Turn> {
        let mut runs_on = false;
        // The thread is gone if it ended its own process.
        if let Some(thread) = self.threads.get_mut(key) {
            if pause == Pause::Finished {
                thread.then = Then::Finish;
            }
            let (ends_step, has_core) = (thread.then.ends_step(), thread.state != State::Preempted);
            if ends_step {
                self.end_step(key);
            }
            if !has_core {
                self.threads[key].owed = self.local.nanos_since(self.now);
            } else if ends_step && !self.is_nested && self.skip_to_local() {
                runs_on = self.caught_up(key);
            } else {
                self.hold_core(key);
            }
        }
        self.local = self.now;
        runs_on.then_some(Turn::Run(key))
    }

    /// 5. Catch up. The world has reached the end of this thread's work. Returns whether the
    ///    thread runs on.
    #[inline(always)]
    fn caught_up(&mut self, key: ThreadKey) -> bool {
        let thread = &mut self.threads[key];
        thread.state = State::Running;
        match thread.then {
            _ if thread.owed > 0 => {
                self.end_slice(key);
                false
            }
            Then::Resume | Then::ResumeEvenIfDead => true,
            Then::Interrupted => {
                thread.stall.take().inspect(|&nanos| self.preempt(key, nanos)).is_none()
            }
            Then::Finish => self.finish_job(key),
            Then::Block => {
                self.release_core(key);
                self.block(key);
                false
            }
        }
    }

    /// Takes one thing that is due, and does it unless it is a turn.
    #[inline(always)]
    fn take_due(&mut self) -> Option<Turn> {
        let woken = self.to_wake.pop_front().map(Action::Wake);
        let Some(action) = woken.or_else(|| self.events.pop_due(self.now)) else {
            let thread = self.busy.pop_due(self.now)?;
            return self.caught_up(thread).then_some(Turn::Run(thread));
        };
        self.prefetch_events();
        match action {
            Action::Effect(effect) => self.apply(effect),
            Action::Wake(waker) => match self.wakers.take(waker) {
                Ok(target) => return self.wake_or_start(target).map(Turn::Run),
                Err(waker) => return Some(Turn::Wake(waker)),
            },
            Action::Tick(host, waker) => self.tick(host, waker),
            Action::Exit(process, how) => {
                self.journal.digest.fold(self.now.as_nanos());
                return Some(Turn::Exit(process, how));
            }
            Action::Event(event) => {
                self.journal.digest.fold(self.now.as_nanos());
                return Some(Turn::Fire(event));
            }
        }
        None
    }

    /// Idle time costs nothing: the clock jumps. Returns false if there is nowhere to jump to.
    #[inline]
    fn skip_idle_time(&mut self) -> bool {
        let next = self.next_due();
        let jumps = next != Time::MAX && next <= self.time_limit && !self.has_mail();
        if jumps {
            self.advance_to(next);
        }
        jumps
    }
}
