//! The kernel's loop, and the five steps of every poll: wake, start, run, stop, catch up.

use crate::context::{self, Sim};
use crate::cpu::{self, Then};
use crate::fiber::Pause;
use crate::task::{self, TaskKey};
use crate::thread::{self, ThreadKey};
use crate::world::World;
use crate::{Time, event};

impl Sim {
    /// Runs until there is a verdict.
    pub(crate) fn run_loop(&'static self) {
        loop {
            let mut world = self.world();
            let now = world.now;
            if world.verdict.is_reached() {
                return;
            } else if let Some(waker) = world.to_wake.pop_front() {
                drop(world);
                event::wake(self, waker);
            } else if let Some(action) = world.events.pop_due(now) {
                // 1. Wake. All that is due fires first, so that the seed chooses among all
                //    the tasks that become ready at one instant.
                event::fire(self, world, action);
            } else if let Some(thread) = world.busy.pop_due(now) {
                // 5. Catch up. The world has reached the end of this thread's work.
                if world.caught_up(self, thread) {
                    drop(world);
                    self.run_thread(thread);
                }
            } else if let Some(thread) = world.start_something(self) {
                // 2. Start. Something that was ready has been given a worker and a core.
                drop(world);
                self.run_thread(thread);
            } else {
                drop(world);
                self.wait_for_next_event();
            }
        }
    }

    #[inline]
    fn run_thread(&'static self, key: ThreadKey) {
        // 3. Run. The meter adds what it costs to the local clock.
        let pause = self.switch_to(key);
        // 4. Stop. The core stays busy until the world reaches that clock.
        let mut world = self.world();
        world.stop(self, key, pause);
        world.local = world.now;
    }

    /// Idle time costs nothing: the clock jumps.
    fn wait_for_next_event(&'static self) {
        if self.is_ambient() {
            return self.keep_pace();
        }
        if self.read_inbox() {
            return;
        }
        let mut world = self.world();
        let next = world.next_due();
        if next != Time::MAX && next <= world.time_limit {
            return world.advance_to(next);
        }
        drop(world);
        match next == Time::MAX {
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
            fiber.run(self.fibers, move || self.job(task))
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
    fn job(&'static self, task: Option<TaskKey>) {
        context::set(Some(self));
        self.wake_allocator();
        cpu::charged(self, || {
            if task.is_none_or(|task| task::poll(self, task)) {
                thread::run_exit_hooks();
            }
        });
        context::set(None);
    }
}

impl World {
    #[inline]
    fn stop(&mut self, sim: &Sim, key: ThreadKey, pause: Pause) {
        // The thread is gone if it ended its own process.
        let Some(thread) = self.threads.get(key) else { return };
        let then = if pause == Pause::Finished { Then::Finish } else { thread.then };
        if then.ends_step() {
            self.end_step(key);
        }
        if then.ends_step() && self.skip_to_local() {
            self.threads[key].then = then;
            self.caught_up(sim, key);
        } else {
            self.hold_core(key, then);
        }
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
            Then::Finish => {
                self.release_core(key);
                self.finish_job(sim, key);
            }
        }
        false
    }
}
