//! Passing control from the loop to a thread, and back.

use crate::context::{self, Sim};
use crate::cpu;
use crate::fiber::Pause;
use crate::scheduler::Turn;
use crate::task::{self, TaskKey};
use crate::thread::{self, Role, ThreadKey};
use crate::world::World;

impl Sim {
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
}
