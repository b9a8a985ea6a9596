//! Something to run code on that has its own thread-locals and can be suspended.
//!
//! Plain coroutines share thread-locals, which breaks every lock that keeps its waiter in one.
//! So a fiber is a coroutine together with a thread-local block of its own, and where that
//! cannot be had, a real thread that runs only while it holds a baton.
//!
//! Either way exactly one side runs at a time: the caller of [`Fiber::run`], or the fiber.

mod baton;
#[cfg(target_arch = "x86_64")]
mod locals;
mod stack;
#[cfg(target_arch = "x86_64")]
mod switched;

use std::cell::Cell;
use std::ops::Range;

pub(crate) use baton::Guest;
pub(crate) use stack::scatter_stacks;

/// Linux's default for a main thread. Untouched pages cost nothing.
pub const STACK_SIZE: usize = 8 << 20;
/// Added to every stack, since the simulated kernel runs on it too.
const KERNEL_STACK: usize = 128 << 10;

/// Why a fiber handed control back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pause {
    Finished,
    Suspended,
}

/// Dropping a suspended fiber never unwinds it. Its stack and thread-locals are leaked, since
/// other threads may still point into them.
pub(crate) enum Fiber {
    #[cfg(target_arch = "x86_64")]
    Switched(switched::Switched),
    Baton(baton::Baton),
}

/// Makes fibers, and keeps the parts of old ones for reuse.
#[derive(Default)]
pub(crate) struct Fibers {
    real_threads: bool,
    #[cfg(target_arch = "x86_64")]
    spares: switched::Spares,
}

thread_local! {
    static STACK: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

impl Fibers {
    pub(crate) fn new(real_threads: bool) -> Fibers {
        #[cfg(target_arch = "x86_64")]
        if !real_threads && locals::Locals::are_available() {
            return Fibers { real_threads, spares: switched::Spares::from_earlier_runs() };
        }
        let _ = real_threads;
        Fibers { real_threads: true, ..Fibers::default() }
    }

    pub(crate) fn are_real_threads(&self) -> bool {
        self.real_threads
    }

    /// A fiber whose thread-locals are all in their initial state.
    pub(crate) fn make(&self, stack_size: usize) -> Fiber {
        let stack_size = (stack_size + KERNEL_STACK).next_multiple_of(stack::GUARD);
        #[cfg(target_arch = "x86_64")]
        if !self.real_threads {
            return Fiber::Switched(switched::Switched::new(&self.spares, stack_size));
        }
        Fiber::Baton(baton::Baton::spawn(stack_size))
    }

    pub(crate) fn recycle(&self, fiber: Fiber) {
        match fiber {
            #[cfg(target_arch = "x86_64")]
            Fiber::Switched(fiber) => fiber.recycle(&self.spares),
            Fiber::Baton(fiber) => drop(fiber),
        }
    }
}

#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
impl Fiber {
    /// Runs `job` until it returns or calls [`suspend`]. A panic out of `job` aborts.
    #[inline]
    pub(crate) fn run(&mut self, fibers: &Fibers, job: impl FnOnce() + 'static) -> Pause {
        match self {
            #[cfg(target_arch = "x86_64")]
            Fiber::Switched(fiber) => fiber.run(&fibers.spares, job),
            Fiber::Baton(fiber) => fiber.run(Box::new(job)),
        }
    }

    /// Goes on with a suspended job.
    #[inline]
    pub(crate) fn resume(&mut self, fibers: &Fibers) -> Pause {
        match self {
            #[cfg(target_arch = "x86_64")]
            Fiber::Switched(fiber) => fiber.resume(&fibers.spares),
            Fiber::Baton(fiber) => fiber.resume(),
        }
    }

    /// The calling real thread as a suspended fiber. It goes on when the [`Guest`] has waited
    /// for its turn.
    pub(crate) fn adopt() -> (Fiber, Guest) {
        let (baton, guest) = baton::Baton::adopt();
        (Fiber::Baton(baton), guest)
    }
}

/// Hands control back to whoever ran or resumed the calling fiber.
pub(crate) fn suspend() {
    if !cfg_select! { target_arch = "x86_64" => switched::suspend(), _ => false } {
        baton::suspend();
    }
    sim_image::Image::current().take_over();
}

/// The addresses of the calling fiber's stack.
pub(crate) fn stack() -> Range<usize> {
    let (low, high) = STACK.get();
    low..high
}
