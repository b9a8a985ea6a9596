//! The kernel's loop, and the five steps of every poll: wake, start, run, stop, catch up.

use std::task::Waker;

use crate::Time;
use crate::context::{self, Sim};
use crate::cpu::{self, Then};
use crate::event::{self, Action, Event};
use crate::fiber::Pause;
use crate::task::{self, TaskKey};
use crate::thread::{self, Role, ThreadKey};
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
    fn next_turn(&mut self, sim: &Sim) -> Turn {
        while !self.verdict.is_reached() {
            if let Some(action) = self.next_action() {
                // 1. Wake. All that is due fires first, so that the seed chooses among all
                //    the tasks that become ready at one instant.
                if let Some(turn) = self.act(sim, action) {
                    return turn;
                }
            } else if let Some(thread) = self.busy.pop_due(self.now) {
                // 5. Catch up. The world has reached the end of this thread's work.
                if self.caught_up(sim, thread) {
                    return Turn::Run(thread);
                }
            } else if let Some(thread) = self.start_something(sim) {
                // 2. Start. Something that was ready has been given a worker and a core.
                return Turn::Run(thread);
            } else if !self.skip_idle_time(sim) {
                return Turn::Stall;
            }
        }
        Turn::End
    }
}

impl Sim {
    fn run_thread(&'static self, key: ThreadKey) {
        // 3. Run. The meter adds what it costs to the local clock.
        let pause = self.switch_to(key);
        // 4. Stop. The core stays busy until the world reaches that clock.
        let mut world = self.world();
        if world.handed_back.is_none() {
            world.handed_back = world.stop(self, key, pause);
        }
    }

    /// Runs until there is a verdict.
    pub(crate) fn run_loop(&'static self) {
        loop {
            let mut world = self.world();
            let turn = world.handed_back.take().unwrap_or_else(|| world.next_turn(self));
            drop(world);
            match turn {
                Turn::Run(thread) => self.run_thread(thread),
                Turn::Fire(event) => event::guarded(self, || event.fire()),
                Turn::Wake(waker) => event::wake(self, waker),
                Turn::Stall if self.is_ambient() => self.keep_pace(),
                Turn::Stall => self.stall(),
                Turn::End => return,
            }
        }
    }

    fn stall(&'static self) {
        if self.read_inbox() {
            return;
        }
        let is_idle = self.world().next_due() == Time::MAX;
        match is_idle {
            true if self.await_inbox() => {}
            true => self.report_deadlock(),
            false => self.report_time_limit(),
        }
    }

    /// Lets a thread run until its job is done or it suspends.
    #[inline]
    pub(crate) fn switch_to(&'static self, key: ThreadKey) -> Pause {
        let mut world = self.world();
        let outer = world.running.replace(key);
        let (mut fiber, suspended, task) = world.take_fiber(self, key);
        let hook = world.switch_hook.map(|hook| (hook, world.current_host()));
        drop(world);
        if let Some((hook, host)) = hook {
            hook(host);
        }
        let pause = if suspended {
            fiber.resume(self.fibers)
        } else {
            fiber.run(self.fibers, move || self.job(key, task))
        };
        let mut world = self.world();
        world.running = outer;
        world.return_fiber(self, key, fiber, pause);
        if let Some((hook, host)) = world.switch_hook.map(|hook| (hook, world.current_host())) {
            drop(world);
            hook(host);
        }
        pause
    }

    /// What a thread does when it is started: poll its task, and exit if that was its last.
    fn job(&'static self, key: ThreadKey, mut task: Option<TaskKey>) {
        context::set(Some(self));
        self.wake_allocator();
        loop {
            cpu::charged(self, || {
                if task.is_none_or(|task| task::poll(self, task)) {
                    thread::run_exit_hooks();
                }
            });
            let mut world = self.world();
            if !world.runs_again(self, key) {
                break;
            }
            task = world.threads[key].task;
        }
        context::set(None);
    }
}

impl World {
    /// A worker that has ended a poll takes the loop's next turn itself. If that is its own, no
    /// stack or thread-locals have to be switched.
    #[inline]
    fn runs_again(&mut self, sim: &Sim, key: ThreadKey) -> bool {
        let thread = &self.threads[key];
        // The others may be removed by stopping, and the dead run outside the loop.
        if thread.role == Role::Own || thread.task.is_none() || !self.hosts[thread.host].up {
            return false;
        }
        self.running = None;
        match self.stop(sim, key, Pause::Finished).unwrap_or_else(|| self.next_turn(sim)) {
            Turn::Run(next) if next == key => self.running = Some(key),
            turn => self.handed_back = Some(turn),
        }
        self.running.is_some()
    }

    #[inline]
    fn next_action(&mut self) -> Option<Action> {
        self.to_wake.pop_front().map(Action::Wake).or_else(|| self.events.pop_due(self.now))
    }

    /// Does what the kernel can do by itself.
    #[inline]
    fn act(&mut self, sim: &Sim, action: Action) -> Option<Turn> {
        if let Some(Action::Wake(next)) = self.events.peek_if_large() {
            self.prefetch_target(next);
        }
        match action {
            Action::Effect(effect) => self.apply(effect),
            Action::Wake(waker) => match Target::take(waker, sim.id) {
                Ok(target) => self.wake(target),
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

    /// Returns the next turn, if it is known already.
    #[inline]
    fn stop(&mut self, sim: &Sim, key: ThreadKey, pause: Pause) -> Option<Turn> {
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

    /// Returns whether the thread runs on.
    #[inline]
    fn caught_up(&mut self, sim: &Sim, key: ThreadKey) -> bool {
        let thread = &mut self.threads[key];
        thread.state = thread::State::Running;
        match thread.then {
            Then::Resume | Then::ResumeEvenIfDead => return true,
            Then::Block => {
                self.release_core(key);
                self.block(key);
            }
            Then::Finish => return self.finish_job(sim, key),
        }
        false
    }
}
