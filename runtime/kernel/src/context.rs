//! The simulation that the calling thread is part of.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;

use crate::base::{SimId, Variations};
use crate::costs::Transfer;
use crate::exclusive::{Borrow, Exclusive};
use crate::memory::fiber::{self, Fibers};
use crate::owners::Owners;
use crate::scheduler::World;
use crate::state::{Then, Wakers};
use crate::{Cause, Costs, Cpu, Failure, HostId, Rng, Statics, current, inside};

/// One run. All of its fibers share it, one at a time.
pub(crate) struct Sim {
    pub(crate) id: SimId,
    pub(crate) seed: u64,
    pub(crate) salt: u64,
    pub(crate) variations: Variations,
    pub(crate) reseed: Option<fn(u64)>,
    /// Brings the probes to life in the copy of the executable that it is called in.
    pub(crate) install_probes: &'static dyn Fn(),
    /// How often `rdtsc` has been answered.
    pub(crate) counter: Cell<u64>,
    pub(crate) cpu: Cpu,
    pub(crate) costs: Costs,
    pub(crate) send_cost: Transfer,
    pub(crate) receive_cost: Transfer,
    /// The user's code tells of its atomics: of all if it is instrumented, and else of some in `measured`.
    pub(crate) hears_of_atomics: bool,
    pub(crate) locates: bool,
    /// Whether the stopwatch runs, as it does only in the user's code. It never does across a switch
    /// of threads, nor at all where that code is neither measured nor instrumented.
    pub(crate) ticking: Cell<bool>,
    pub(crate) watchdog: std::time::Duration,
    pub(crate) is_watched: Cell<bool>,
    /// The atomics that have been used while the world was borrowed, as only an allocator does.
    pub(crate) allocator_words: RefCell<smallvec::SmallVec<[usize; 32]>>,
    /// It has the real process to itself.
    pub(crate) isolated: bool,
    pub(crate) statics: Statics,
    pub(crate) bridge: Option<&'static dyn Bridge>,
    pub(crate) wakers: Wakers,
    pub(crate) switch_hook: std::cell::OnceCell<Box<dyn Fn(HostId)>>,
    pub(crate) fibers: &'static Fibers,
    pub(crate) owners: Owners,
    pub(crate) world: Exclusive<World>,
}

/// What opens a run to the real machine. It is all that the kernel knows of `ambient`.
pub(crate) trait Bridge {
    /// Nothing is due within the time limit. Waits for the machine, and moves the limit on.
    fn wait(&self, sim: &'static Sim);
    /// The run has failed. It cannot be torn down, since real threads are in it.
    fn fail(&self, failure: &Failure) -> !;
}

impl Sim {
    /// Never hold this across a suspension, a foreign waker or anything else of the user's.
    #[inline(always)]
    pub(crate) fn world(&self) -> Borrow<'_, World> {
        self.world.borrow()
    }

    /// Has a global allocator set itself up for the calling thread while the kernel is not
    /// [callable](is_callable). Otherwise its calls to libc would allocate, and so come back to it.
    #[inline]
    pub(crate) fn wake_allocator(&self) {
        thread_local!(static AWAKE: Cell<bool> = const { Cell::new(false) });
        if !AWAKE.replace(true) {
            self.wake_allocator_again();
        }
    }

    /// The same, after the thread's destructors, with which the allocator may have let it go.
    pub(crate) fn wake_allocator_again(&self) {
        let _busy = self.world();
        drop(std::hint::black_box(Box::new(0u8)));
    }

    /// After a branch, has the calling thread's own generators forget what they were seeded with.
    #[inline]
    pub(crate) fn follow_branches(&self) {
        thread_local!(static FOLLOWED: Cell<u64> = const { Cell::new(0) });
        if let bits @ 1.. = self.variations.others.get()
            && FOLLOWED.replace(bits) != bits
            && let Some(reseed) = self.reseed
        {
            reseed(bits);
        }
    }

    /// Runs `f`, then wakes whatever it left in [`World::to_wake`].
    #[inline]
    pub(crate) fn update<R>(&self, f: impl FnOnce(&mut World) -> R) -> R {
        let mut world = self.world();
        let result = f(&mut world);
        while let Some(waker) = world.to_wake.pop_front() {
            drop(world);
            self.wake(waker);
            world = self.world();
        }
        result
    }

    /// Calls a waker that may be the user's. It may panic twice, when woken and when dropped.
    #[inline]
    pub(crate) fn wake(&self, waker: Waker) {
        self.guarded(|| waker.wake_by_ref());
        self.guarded(|| drop(waker));
    }

    /// Runs the user's code on the kernel's behalf. A panic fails the run, unless other tests
    /// share that over a bridge.
    #[inline]
    pub(crate) fn guarded(&self, f: impl FnOnce()) {
        if let Err(payload) = catch_unwind(AssertUnwindSafe(f))
            && self.bridge.is_none()
        {
            let mut world = self.world();
            let panic = world.describe_panic(&*payload);
            world.verdict.fail(Cause::Panic(panic));
        }
    }

    /// Hands control to the kernel, which does `then` when the world has reached the local clock.
    pub(crate) fn suspend(&self, then: Then) {
        assert!(!self.owners.are_lent(), "a thread cannot wait while it borrows a layer's state");
        if let Some(thread) = self.world().running_thread() {
            (thread.then, thread.is_panicking) = (then, std::thread::panicking());
        }
        fiber::suspend();
        // A failed run resumes its blocked threads only to ask where they are.
        while let Some(question) = { self.world().verdict.question.take() } {
            question();
            fiber::suspend();
        }
        let interjection = self.world().running_thread().and_then(|thread| {
            thread.is_panicking = false;
            thread.interjection.take()
        });
        if let Some(interjection) = interjection {
            let mut world = self.world();
            world.running().into_iter().for_each(|key| world.cancel_alarm(key));
            drop(world);
            interjection();
        }
    }

    /// Puts the calling thread in this run.
    #[inline]
    pub(crate) fn enter(&'static self) {
        // SAFETY: no fiber of a run goes on after it.
        unsafe { current::enter(std::ptr::from_ref(self).cast()) }
    }
}

/// The reference is good until the run ends.
#[inline(always)]
pub(crate) fn try_sim() -> Option<&'static Sim> {
    // SAFETY: as promised to `current::enter`, and null is `None`.
    unsafe { std::mem::transmute::<*const (), Option<&Sim>>(current::get()) }
}

/// The current simulation, if it is the one named.
#[inline(always)]
pub(crate) fn sim_if(id: SimId) -> Option<&'static Sim> {
    try_sim().filter(|sim| sim.id == id)
}

#[inline(always)]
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

/// Whether the caller is [`inside`], and not the allocator in the middle of the kernel's own work.
/// Some allocators read the clock and take locks. Works anywhere.
#[inline(always)]
pub fn is_callable() -> bool {
    matches!(try_sim(), Some(sim) if !sim.world.is_borrowed())
}

/// Set in the environment of a process that exists only to fork isolated runs. They inherit its
/// state, so it must get the same random bytes every time.
pub const FORK_SERVER_VARIABLE: &std::ffi::CStr = c"SIM_WORKER";

/// Takes the caller out of its simulation for good. It is a copy of the real process, made by `fork`.
pub fn leave_after_fork() {
    current::leave();
}

/// The run's seed.
#[track_caller]
pub fn seed() -> u64 {
    sim().seed
}

/// Whether the run has its process to itself.
pub fn is_isolated() -> bool {
    sim().isolated
}

/// The fingerprint of the run so far.
pub fn digest() -> u64 {
    sim().world().journal.digest.0
}

/// Mixes `value` into the digest.
#[inline(always)]
pub fn fold(value: u64) {
    sim().world().journal.digest.fold(value);
}

impl Rng {
    /// Stream `number` of `concern`, in the current run.
    pub fn stream(concern: &str, number: u64) -> Rng {
        Rng::from_seed(seed(), concern, number).varied_by(&sim().variations.others)
    }

    /// The same for a stream that draws faults, which some branches leave as it is.
    pub fn fault_stream(concern: &str, number: u64) -> Rng {
        Rng::from_seed(seed(), concern, number).varied_by(&sim().variations.faults)
    }

    /// Like [`stream`](Self::stream), but another for each test.
    pub fn salted(concern: &str, number: u64) -> Rng {
        Rng::from_seed(seed() ^ sim().salt, concern, number).varied_by(&sim().variations.others)
    }
}

/// What a generator other than [`Rng`] is to give in place of `bits`, so that it follows the run's
/// [branches](crate::Branch) too. Works anywhere.
#[inline(always)]
pub fn vary(bits: u64) -> u64 {
    if let Some(sim) = try_sim() { sim.variations.others.vary(bits) } else { bits }
}
