//! One run, from set-up to teardown.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use crate::context::{self, Company, Sim};
use crate::cpu::Transfer;
use crate::fiber::Fibers;
use crate::inbox::Inbox;
use crate::task::{Place, Spawn};
use crate::world::World;
use crate::{Config, End, Failure, HostId, event, failure, thread};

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
        !crate::inside() || crate::ambient::is_current(),
        "a simulation cannot be started inside another"
    );
    let company = if config.isolated { Company::Isolated } else { Company::InProcess };
    let spawn = Spawn::new();
    crate::outside(|| run_with(config, company, Inbox::open(), spawn, body))
}

/// Does now what a process's first run would, so that processes forked from it need not each.
pub fn prepare() {
    failure::install_panic_hook();
    drop(Fibers::new(false));
    // The first draw asks the processor for its features, which is slow in a virtual machine.
    crate::Rng::from_seed(0, "", 0).next_u64();
}

pub(crate) fn run_with<F: Future>(
    config: Config,
    company: Company,
    inbox: Arc<Inbox>,
    spawn: Spawn,
    body: impl FnOnce() -> F,
) -> Outcome<F::Output> {
    failure::install_panic_hook();
    crate::probes::install();
    let fibers = Fibers::new(config.real_threads);
    let mut outcome = None;
    // The loop gets a fiber too, so that events find fresh thread-locals and leave ours alone.
    let mut fiber = fibers.make(0);
    let job: Box<dyn FnOnce() + '_> = Box::new(|| {
        // SAFETY: the fibers outlive the simulation, which is the only one to keep this.
        let fibers = unsafe { &*std::ptr::from_ref(&fibers) };
        outcome = Some(simulate(config, company, inbox, fibers, spawn, body));
    });
    // SAFETY: the loop never suspends, so the job is over when `run` returns.
    let job = unsafe { std::mem::transmute::<Box<dyn FnOnce() + '_>, Box<dyn FnOnce()>>(job) };
    fiber.run(&fibers, job);
    fibers.recycle(fiber);
    outcome.expect("the loop never suspends")
}

fn simulate<F: Future>(
    config: Config,
    company: Company,
    inbox: Arc<Inbox>,
    fibers: &'static Fibers,
    spawn: Spawn,
    body: impl FnOnce() -> F,
) -> Outcome<F::Output> {
    let (cores, costs) = (config.cores, config.costs);
    let sim = Sim {
        id: inbox.id,
        seed: config.seed,
        cpu: config.cpu,
        costs,
        send_cost: Transfer::new(costs.send, costs.send_per_kib),
        receive_cost: Transfer::new(costs.receive, costs.receive_per_kib),
        ticking: Cell::new(false),
        company,
        inbox,
        fibers,
        subsystems: Default::default(),
        world: RefCell::new(World::new(config, fibers.are_real_threads())),
    };
    // SAFETY: only this run's fibers and events get the reference, and none outlasts this call.
    let sim: &'static Sim = unsafe { &*std::ptr::from_ref(&sim) };
    context::set(Some(sim));
    let _exposed = crate::watch::expose(sim);

    for (name, cores) in [("<shared>", usize::MAX), ("test", cores)] {
        sim.start_process(crate::host::add(name, cores).expect("these are the first hosts"));
    }
    let value = Cell::new(None);
    let test = async {
        value.set(Some(body().await));
        sim.world().verdict.pass();
    };
    // SAFETY: `value`, and whatever `body` borrows, outlive the teardown below.
    drop(unsafe { spawn.name("test body").place(Place::Main(HostId::TEST)).spawn_borrowing(test) });
    sim.run_loop();

    let failure = sim.failure();
    let world = sim.world();
    let (digest, steps, elapsed) = (world.digest.0, world.steps, world.now.since_start());
    drop(world);
    let result = failure.map_or_else(|| Ok(value.take().expect("the body has returned")), Err);
    // Guests may still be using the ambient simulation, which ends only with the process.
    if let (Company::Ambient, Err(failure)) = (company, &result) {
        crate::ambient::exit_process(failure);
    }
    sim.tear_down();
    context::set(None);
    Outcome { result, digest, steps, elapsed }
}

impl Sim {
    /// Drops all that the run made, while the simulation is still there for the destructors.
    fn tear_down(&'static self) {
        let hosts = {
            let mut world = self.world();
            world.meter.switch_off();
            world.traced = false;
            world.hosts.ids()
        };
        for host in hosts.rev() {
            if host == HostId::SHARED {
                let mut world = self.world();
                while let Some(fiber) = world.common_fibers.pop() {
                    world.add_thread_on(host, *fiber, false);
                }
            }
            event::guarded(self, || self.end_process(host, End::Crash));
            let boot = self.world().hosts[host].boot.take();
            event::guarded(self, || drop(boot));
        }
        let events = std::mem::take(&mut self.world().events);
        event::guarded(self, || drop(events));
        thread::run_exit_hooks();
        event::guarded(self, || self.subsystems.clear());
        self.inbox.close();
    }
}
