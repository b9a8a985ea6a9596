//! Passing control from the loop to a thread, and back.

use sim_image::Image;

use crate::base::{TaskKey, ThreadKey};
use crate::context::Sim;
use crate::memory::exit_hooks::run_exit_hooks;
use crate::memory::fiber::Pause;
use crate::words::WATCHER;
use crate::{cpu, current, image, poll};

/// Lets a thread run until its job is done or it suspends.
#[inline(always)]
pub(crate) fn switch_to(sim: &'static Sim, key: ThreadKey) -> Pause {
    switch_with(sim, key, move |task| job(sim, key, task))
}

/// Has a thread that is blocked or idle call `question`, and leaves it as it was.
pub(crate) fn ask(sim: &'static Sim, key: ThreadKey, question: impl FnOnce() + 'static) {
    sim.world().verdict.question = Some(Box::new(question));
    switch_with(sim, key, move |_| {
        let question = sim.world().verdict.question.take();
        question.into_iter().for_each(|question| question());
    });
}

#[inline(always)]
fn switch_with(
    sim: &'static Sim,
    key: ThreadKey,
    job: impl FnOnce(Option<TaskKey>) + 'static,
) -> Pause {
    let mut world = sim.world();
    let outer = world.running();
    let (mut fiber, suspended, task) = world.enter_thread(key);
    let host = world.current_host();
    drop(world);
    let image = image::of(sim, host);
    announce(sim);
    let pause = if suspended {
        fiber.resume(sim.fibers)
    } else {
        let in_the_run = move || {
            Image::current().take_over();
            sim.enter();
            job(task);
            WATCHER.replace(0);
            current::leave();
        };
        fiber.run(sim.fibers, move || image.run(in_the_run))
    };
    Image::current().take_over();
    sim.world().leave_thread(key, fiber, pause, outer);
    announce(sim);
    pause
}

#[inline(always)]
fn announce(sim: &Sim) {
    if let Some(hook) = sim.switch_hook.get() {
        let host = sim.world().current_host();
        hook(host);
    }
}

/// What a thread does when it is started: poll its task, and exit if that was its last.
fn job(sim: &'static Sim, key: ThreadKey, mut task: Option<TaskKey>) {
    sim.wake_allocator();
    image::construct_once(sim);
    if sim.hears_of_atomics {
        WATCHER.replace(sim.world().watcher());
    }
    loop {
        if task.is_none_or(|task| poll::poll(sim, task)) {
            cpu::charged(sim, run_exit_hooks);
        }
        let mut world = sim.world();
        if !world.runs_again(key) {
            break;
        }
        task = world.threads()[key].task;
    }
}
