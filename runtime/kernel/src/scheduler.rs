//! The kernel's loop, and the five steps of every poll: wake, start, run, stop, catch up.

use std::task::Waker;

use crate::Time;
use crate::context::Sim;
use crate::cpu::Then;
use crate::event::{self, Action, Event};
use crate::fiber::Pause;
use crate::thread::{self, ThreadKey};
use crate::waker::Target;
use crate::world::World;

/// The next thing to happen that runs code from outside the kernel.
pub(crate) enum Turn {
    Run(ThreadKey),
    Fire(Box<dyn Event>),
    Wake(Waker),
    /// Nothing will happen by itself.
    Stall,
    End,
}

impl World {
    pub(crate) fn next_turn(&mut self, sim: &Sim) -> Turn {
        while !self.verdict.is_reached() {
            if !self.to_wake.is_empty() || self.next_due() <= self.now {
                // 1. Wake. All that is due comes first, so that the seed chooses among all
                //    the tasks that become ready at one instant.
                if let Some(turn) = self.take_due(sim) {
                    return turn;
                }
            } else if !self.startable.is_empty() {
                // 2. Start. Something that is ready is given a worker and a core.
                if let Some(thread) = self.start_something(sim) {
                    return Turn::Run(thread);
                }
            } else if !self.skip_idle_time(sim) {
                return Turn::Stall;
            }
        }
        Turn::End
    }
}

impl Sim {
    /// Runs until there is a verdict.
    pub(crate) fn run_loop(&'static self) {
        loop {
            let mut world = self.world();
            let turn = world.handed_back.take().unwrap_or_else(|| world.next_turn(self));
            drop(world);
            match turn {
                Turn::Run(thread) => {
                    // 3. Run. The meter adds what it costs to the local clock.
                    let pause = self.switch_to(thread);
                    let mut world = self.world();
                    if world.handed_back.is_none() {
                        world.handed_back = world.stop(self, thread, pause);
                    }
                }
                Turn::Fire(event) => event::guarded(self, || event.fire()),
                Turn::Wake(waker) => event::wake(self, waker),
                Turn::Stall => self.stall(),
                Turn::End => return,
            }
        }
    }
}

impl World {
    /// 4. Stop. The core stays busy until the world reaches the local clock. Returns the next
    ///    turn, if it is known already.
    #[inline(always)]
    pub(crate) fn stop(&mut self, sim: &Sim, key: ThreadKey, pause: Pause) -> Option<Turn> {
        let mut runs_on = false;
        // The thread is gone if it ended its own process.
        if let Some(thread) = self.threads.get_mut(key) {
            if pause == Pause::Finished {
                thread.then = Then::Finish;
            }
            let ends_step = thread.then.ends_step();
            if ends_step {
                self.end_step(key);
            }
            if ends_step && self.skip_to_local() {
                runs_on = self.caught_up(sim, key);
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
    fn caught_up(&mut self, sim: &Sim, key: ThreadKey) -> bool {
        let thread = &mut self.threads[key];
        thread.state = thread::State::Running;
        match thread.then {
            Then::Resume | Then::ResumeEvenIfDead => true,
            Then::Finish => self.finish_job(sim, key),
            Then::Block => {
                self.release_core(key);
                self.block(key);
                false
            }
        }
    }

    /// Takes one thing that is due, and does it unless it is a turn.
    #[inline(always)]
    fn take_due(&mut self, sim: &Sim) -> Option<Turn> {
        let woken = self.to_wake.pop_front().map(Action::Wake);
        let Some(action) = woken.or_else(|| self.events.pop_due(self.now)) else {
            let thread = self.busy.pop_due(self.now)?;
            return self.caught_up(sim, thread).then_some(Turn::Run(thread));
        };
        self.prefetch_events();
        match action {
            Action::Effect(effect) => self.apply(effect),
            Action::Wake(waker) => match Target::take(waker, sim.id) {
                Ok(target) => return self.wake_or_start(target).map(Turn::Run),
                Err(waker) => return Some(Turn::Wake(waker)),
            },
            Action::Tick(host, waker) => self.tick(host, waker),
            Action::Event(event) => {
                self.digest.fold(self.now.as_nanos());
                return Some(Turn::Fire(event));
            }
        }
        None
    }

    /// Idle time costs nothing: the clock jumps. Returns false if there is nowhere to jump to.
    #[inline]
    fn skip_idle_time(&mut self, sim: &Sim) -> bool {
        let next = self.next_due();
        let may = next != Time::MAX && next <= self.time_limit;
        let jumps = may && !sim.has_mail() && !sim.is_ambient();
        if jumps {
            self.advance_to(next);
        }
        jumps
    }
}

impl Sim {
    fn stall(&'static self) {
        if self.is_ambient() {
            return self.keep_pace();
        }
        if self.read_inbox() {
            return;
        }
        if self.world().next_due() != Time::MAX {
            self.report_time_limit();
        } else if !self.await_inbox() {
            self.report_deadlock();
        }
    }
}
