//! The simulation that the calling thread is part of.

use std::cell::{Cell, RefCell, RefMut};
use std::sync::Arc;

use crate::cpu::Transfer;
use crate::fiber::Fibers;
use crate::inbox::{Inbox, SimId};
use crate::subsystem::Subsystems;
use crate::world::World;
use crate::{Costs, Cpu};

/// One run. All of its fibers share it, one at a time.
pub(crate) struct Sim {
    pub(crate) id: SimId,
    pub(crate) seed: u64,
    pub(crate) cpu: Cpu,
    pub(crate) costs: Costs,
    pub(crate) send_cost: Transfer,
    pub(crate) receive_cost: Transfer,
    /// Whether the stopwatch of `measured` runs. It never does across a switch of threads.
    pub(crate) ticking: Cell<bool>,
    pub(crate) company: Company,
    pub(crate) inbox: Arc<Inbox>,
    pub(crate) fibers: &'static Fibers,
    pub(crate) subsystems: Subsystems,
    pub(crate) world: RefCell<World>,
}

/// What else is going on in the process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Company {
    /// Nothing.
    Isolated,
    /// Real threads, which could wake a task.
    InProcess,
    /// Real threads that come and go as guests.
    Ambient,
}

thread_local! {
    static CURRENT: Cell<Option<&'static Sim>> = const { Cell::new(None) };
}

impl Sim {
    /// Never hold this across a suspension, a foreign waker or anything else of the user's.
    #[inline]
    pub(crate) fn world(&self) -> RefMut<'_, World> {
        self.world.borrow_mut()
    }

    /// Has a global allocator set itself up for the calling thread while the kernel is not
    /// [callable](is_callable). Otherwise its calls to libc would allocate, and so come back to it.
    #[inline]
    pub(crate) fn wake_allocator(&self) {
        thread_local!(static AWAKE: Cell<bool> = const { Cell::new(false) });
        if !AWAKE.replace(true) {
            let _busy = self.world();
            drop(std::hint::black_box(Box::new(0u8)));
        }
    }

    /// Runs `f`, then wakes whatever it left in [`World::to_wake`].
    #[inline]
    pub(crate) fn update<R>(&self, f: impl FnOnce(&mut World) -> R) -> R {
        let mut world = self.world();
        let result = f(&mut world);
        while let Some(waker) = world.to_wake.pop_front() {
            drop(world);
            crate::event::wake(self, waker);
            world = self.world();
        }
        result
    }
}

#[inline]
pub(crate) fn set(sim: Option<&'static Sim>) {
    CURRENT.set(sim);
}

/// The reference is good until the run ends, and no fiber of a run goes on after that.
#[inline]
pub(crate) fn try_sim() -> Option<&'static Sim> {
    CURRENT.get()
}

/// The current simulation, if it is the one named.
#[inline]
pub(crate) fn sim_if(id: SimId) -> Option<&'static Sim> {
    try_sim().filter(|sim| sim.id == id)
}

#[inline]
#[track_caller]
pub(crate) fn sim() -> &'static Sim {
    match try_sim() {
        Some(sim) => sim,
        None => not_inside("this call"),
    }
}

#[cold]
#[track_caller]
fn not_inside(call: &str) -> ! {
    panic!(
        "{call} was used outside a simulation; \
         it works only within a `#[sim::test]` or `sim::Builder::run`"
    )
}

/// Panics, naming `call`, unless the caller is in a simulation.
#[inline]
#[track_caller]
pub fn require(call: &str) {
    if !inside() {
        not_inside(call);
    }
}

/// Whether the caller is a simulated thread or an event. Works anywhere.
#[inline]
pub fn inside() -> bool {
    try_sim().is_some()
}

/// Whether the caller is [`inside`], and not the allocator in the middle of the kernel's own work.
/// Some allocators read the clock and take locks. Works anywhere.
#[inline]
pub fn is_callable() -> bool {
    try_sim().is_some_and(|sim| sim.world.try_borrow_mut().is_ok())
}

/// Set in the environment of a process that exists only to fork isolated runs. They inherit its
/// state, so it must get the same random bytes every time.
pub const WORKER_VARIABLE: &std::ffi::CStr = c"SIM_WORKER";

/// Runs `f` as if there were no simulation: libc calls are real, and so is the heap. Works
/// anywhere.
#[inline]
pub fn outside<R>(f: impl FnOnce() -> R) -> R {
    let sim = CURRENT.take();
    let _restore = OnDrop(|| set(sim));
    f()
}

/// The run's seed.
#[track_caller]
pub fn seed() -> u64 {
    sim().seed
}

/// Whether the run has its process to itself.
pub fn is_isolated() -> bool {
    sim().company == Company::Isolated
}

/// Calls its closure when dropped, also while unwinding.
pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    #[inline]
    fn drop(&mut self) {
        (self.0)();
    }
}
