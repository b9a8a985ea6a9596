//! One run, from set-up to teardown.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use crate::base::Variations;
use crate::context::{Bridge, Sim, try_sim};
use crate::costs::Transfer;
use crate::exclusive::Exclusive;
use crate::memory::fiber::{self, Fibers};
use crate::owners::News;
use crate::scheduler::{self, Place, Turn, World};
use crate::state::Inbox;
use crate::task::Spawn;
use crate::{Cause, Config, End, Failure, HostId, Statics, Time};
use crate::{alarm, current, host, process, reap, stuck, switch, thread, waker};

/// How a run went.
#[derive(Debug)]
pub struct Outcome<T> {
    /// What the body returned, or why it did not.
    pub result: Result<T, Failure>,
    /// The fingerprint of the run.
    pub digest: u64,
    /// How many polls and stretches there were.
    pub steps: u64,
    /// The virtual time at the end.
    pub elapsed: Duration,
}

/// Runs `body` on the host `test` of a new simulation, until it returns or the run fails.
///
/// Several real threads may do so at once.
#[track_caller]
pub fn run<F: Future>(config: Config, body: impl FnOnce() -> F) -> Outcome<F::Output> {
    assert!(
        try_sim().is_none_or(|sim| sim.bridge.is_some()),
        "a simulation cannot be started inside another"
    );
    let (spawn, mut body, value) = (Spawn::new(), Some(body), &Cell::new(None));
    let test: Test = &mut || {
        let body = body.take().expect("it is called once");
        Box::pin(async move { value.set(Some(body().await)) })
    };
    let Outcome { result, digest, steps, elapsed } =
        crate::outside(|| run_with(config, None, Inbox::open(|| ()), spawn, test));
    let result = result.map(|()| value.take().expect("the body has returned"));
    Outcome { result, digest, steps, elapsed }
}

/// Makes the first task's future. Were this generic, the kernel's loop would be compiled for each
/// test, in the user's crate: instrumented, and not optimised.
pub(crate) type Test<'a, 'b> = &'a mut dyn FnMut() -> Pin<Box<dyn Future<Output = ()> + 'b>>;

/// Has the test's body end with `check`, which may [fail](crate::fail) the run.
pub fn before_passing(check: impl FnOnce() + 'static) {
    let check = Box::new(check);
    crate::cpu::uncharged(|| crate::context::sim().world().verdict.last_checks.push(check));
}

/// Does now what a process's first run would, so that processes forked from it need not each.
pub fn prepare() {
    alarm::install_panic_hook();
    drop(Fibers::new(false));
    // It maps the executable, which would move the mappings of only those runs that need it.
    sim_image::is_instrumented().then(sim_image::Calls::get);
    #[cfg(target_arch = "x86_64")]
    crate::traps::prepare();
    // The first draw asks the processor for its features, which is slow in a virtual machine.
    crate::Rng::from_seed(0, "", 0).next_u64();
}

/// Lets a run on fibers go on in a copy of its process. To be called there, [outside](crate::outside).
pub fn go_on_after_fork() {
    #[cfg(target_arch = "x86_64")]
    crate::traps::catch_calls();
}

pub(crate) fn run_with(
    config: Config,
    bridge: Option<&'static dyn Bridge>,
    inbox: Arc<Inbox>,
    spawn: Spawn,
    test: Test,
) -> Outcome<()> {
    alarm::install_panic_hook();
    crate::probes::install();
    let _code = crate::instrumentation::arrange(&config);
    let fibers = Fibers::new(config.real_threads);
    fiber::scatter_stacks(config.seed);
    let mut outcome = None;
    // The loop gets a fiber too, so that events find fresh thread-locals and leave ours alone.
    let mut fiber = fibers.make(fiber::STACK_SIZE);
    let job: Box<dyn FnOnce() + '_> = Box::new(|| {
        // SAFETY: the fibers outlive the simulation, which is the only one to keep this.
        let fibers = unsafe { &*std::ptr::from_ref(&fibers) };
        outcome = Some(simulate(config, bridge, inbox, fibers, spawn, test));
    });
    // SAFETY: the loop never suspends, so the job is over when `run` returns.
    let job = unsafe { std::mem::transmute::<Box<dyn FnOnce() + '_>, Box<dyn FnOnce()>>(job) };
    fiber.run(&fibers, job);
    fibers.recycle(fiber);
    outcome.expect("the loop never suspends")
}

fn simulate(
    config: Config,
    bridge: Option<&'static dyn Bridge>,
    inbox: Arc<Inbox>,
    fibers: &'static Fibers,
    spawn: Spawn,
    test: Test,
) -> Outcome<()> {
    let (cores, costs, wakers) = (config.cores, config.costs, waker::wakers(inbox.id));
    let variations = Variations::default();
    let sim = Sim {
        id: inbox.id,
        seed: config.seed,
        salt: config.salt,
        variations: variations.clone(),
        reseed: config.reseed,
        install_probes: &crate::probes::install,
        cpu: config.cpu,
        costs,
        send_cost: Transfer::new(costs.send, costs.send_per_kib),
        receive_cost: Transfer::new(costs.receive, costs.receive_per_kib),
        hears_of_atomics: (sim_image::is_instrumented() || config.cpu == crate::Cpu::Measured)
            && bridge.is_none(),
        locates: config.locates,
        ticking: Cell::new(false),
        allocator_words: RefCell::default(),
        counter: Cell::new(0),
        watchdog: config.watchdog,
        is_watched: Cell::new(true),
        isolated: config.isolated,
        statics: if config.isolated { config.statics } else { Statics::Shared },
        bridge,
        wakers,
        switch_hook: Default::default(),
        fibers,
        owners: Default::default(),
        world: Exclusive::new(World::new(config, variations, fibers, wakers, inbox.clone())),
    };
    // SAFETY: only this run's fibers and events get the reference, and none outlasts this call.
    let sim: &'static Sim = unsafe { &*std::ptr::from_ref(&sim) };
    sim.enter();
    let _heap = crate::heap::claim(sim.seed);
    let _exposed = crate::watch::expose(sim);
    #[cfg(target_arch = "x86_64")]
    let _traps = crate::traps::set(sim);

    for (name, cores) in [("<shared>", usize::MAX), ("test", cores)] {
        host::start_process(sim, host::add(name, cores).expect("these are the first hosts"));
    }
    let test = async {
        test().await;
        let next_check = || sim.world().verdict.last_checks.pop();
        std::iter::from_fn(next_check).for_each(|check| check());
        sim.world().verdict.pass();
    };
    let spawn = spawn.name("test body").pinned().place(Place::Main(HostId::TEST));
    // SAFETY: whatever `test` borrows outlives the teardown below.
    drop(unsafe { spawn.spawn_borrowing(test) });
    let take = |turn| match turn {
        Turn::Fire(event) => sim.guarded(|| event.fire()),
        Turn::Wake(waker) => sim.wake(waker),
        Turn::Exit(process, _) if !process::is_alive(process) => {}
        Turn::Exit(process, how) => sim.guarded(|| host::stop(process.host, how)),
        _ => stall(sim, &inbox),
    };
    scheduler::run(&sim.world, |thread| switch::switch_to(sim, thread), take);

    let failure = failure(sim);
    let world = sim.world();
    let (digest, steps, now) = (world.journal.digest.0, world.journal.steps, world.now());
    drop(world);
    let result = failure.map_or(Ok(()), Err);
    if let (Some(bridge), Err(failure)) = (bridge, &result) {
        bridge.fail(failure);
    }
    tear_down(sim);
    inbox.close();
    current::leave();
    Outcome { result, digest, steps, elapsed: now.since_start() }
}

fn stall(sim: &'static Sim, inbox: &Inbox) {
    if let Some(bridge) = sim.bridge {
        return bridge.wait(sim);
    }
    let is_deadlock = sim.world().next_due() == Time::MAX;
    if is_deadlock && !sim.isolated {
        inbox.wait();
    }
    if sim.world().read_inbox() {
        return;
    }
    let mut world = sim.world();
    let limit = world.time_limit;
    let cause = |waiting| match is_deadlock {
        true => Cause::Deadlock(waiting),
        false => Cause::TimeLimit { limit: limit.since_start(), waiting },
    };
    if !is_deadlock && world.verdict.overdue.is_none() {
        let waiting = world.waiters().into_iter().map(|(waiter, _)| waiter).collect();
        if world.hurry_event_loops() {
            return world.verdict.overdue = Some(cause(waiting));
        }
    }
    // Nothing that the waiters do while they are looked at counts.
    world.stop_recording();
    world.verdict.fail(cause(Vec::new()));
    let digest = world.journal.digest;
    drop(world);
    let waiting = stuck::waiters(sim, true);
    let mut world = sim.world();
    (world.verdict.cause, world.journal.digest) = (Some(cause(waiting)), digest);
    if !is_deadlock {
        world.advance_to(limit);
    }
}

/// Closes the verdict.
fn failure(sim: &Sim) -> Option<Failure> {
    let mut world = sim.world();
    world.hosts().ids().for_each(|host| world.hold_unfinished(host));
    let (time, digest) = (world.now(), world.journal.digest.0);
    let mut failure = world.verdict.close(sim.seed, time, digest)?;
    drop(world);
    sim.owners.tell(News::Failed { notes: &mut failure.notes });
    Some(failure)
}

/// Drops all that the run made, while the simulation is still there for the destructors.
fn tear_down(sim: &'static Sim) {
    sim.world().stop_recording();
    let hosts = sim.world().hosts().ids();
    for host in hosts.rev() {
        sim.guarded(|| _ = reap::end_process(sim, host, End::Crash));
        let boot = sim.world().host_mut(host).boot.take();
        sim.guarded(|| drop(boot));
    }
    let events = std::mem::take(&mut sim.world().events);
    sim.guarded(|| drop(events));
    thread::run_exit_hooks();
    sim.wake_allocator_again();
    sim.guarded(|| sim.owners.clear());
}
