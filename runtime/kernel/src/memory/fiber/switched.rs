//! Fibers that are a thread-local block, plus a stack for as long as a job runs.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::Mutex;

use corosensei::{Coroutine, CoroutineResult, Yielder};
use sim_image::Single;

use super::locals::Locals;
use super::stack::Stack;
use super::{Pause, STACK, STACK_SIZE};
use crate::memory::heap;
use crate::outside;

thread_local! {
    static YIELDER: Cell<*const Yielder<(), ()>> = const { Cell::new(std::ptr::null()) };
}

#[derive(Default)]
struct Parts {
    /// By size, of which a run has few.
    stacks: Vec<(usize, Vec<Stack>)>,
    locals: Vec<Locals>,
}

impl Parts {
    #[inline]
    fn stacks_of(&mut self, size: usize) -> &mut Vec<Stack> {
        match self.stacks.iter().position(|(other, _)| *other == size) {
            Some(index) => &mut self.stacks[index].1,
            None => &mut self.stacks.push_mut((size, Vec::new())).1,
        }
    }
}

/// What finished runs left behind. A run takes one set whole, so that it needs no lock.
static EARLIER: Single<Mutex<Vec<Parts>>> = Single::new(Mutex::new(Vec::new()));

#[derive(Default)]
pub(super) struct Spares(RefCell<Parts>);

impl Spares {
    pub(super) fn from_earlier_runs() -> Spares {
        // Old parts would be at addresses that depend on what this process did before.
        if heap::is_mapped() {
            return Spares::default();
        }
        Spares(RefCell::new(outside(|| EARLIER.lock().unwrap().pop()).unwrap_or_default()))
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        let parts = self.0.take();
        if !parts.locals.is_empty() {
            outside(|| EARLIER.lock().unwrap().push(parts));
        }
    }
}

type Job = Coroutine<(), (), (), Stack>;

/// A job with frames on its stack.
struct Suspended {
    job: std::mem::ManuallyDrop<Job>,
    stack: Range<usize>,
}

pub(crate) struct Switched {
    locals: Locals,
    stack_size: usize,
    suspended: Option<Suspended>,
}

impl Switched {
    pub(super) fn new(spares: &Spares, stack_size: usize) -> Switched {
        let spare = spares.0.borrow_mut().locals.pop();
        let locals = spare.map_or_else(Locals::new, |mut locals| {
            locals.reset();
            locals
        });
        Switched { locals, stack_size, suspended: None }
    }

    pub(super) fn recycle(self, spares: &Spares) {
        match self.suspended {
            Some(suspended) => Stack::lift_guard(&suspended.stack),
            None => spares.0.borrow_mut().locals.push(self.locals),
        }
    }

    #[inline]
    pub(super) fn run(&mut self, spares: &Spares, job: impl FnOnce() + 'static) -> Pause {
        debug_assert!(self.suspended.is_none());
        let spare = spares.0.borrow_mut().stacks_of(self.stack_size).pop();
        let stack = spare.unwrap_or_else(|| Stack::new(self.stack_size));
        let range = stack.range();
        let bounds = (range.start, range.end);
        let job = Job::with_stack(stack, move |yielder, ()| {
            YIELDER.set(yielder);
            STACK.set(bounds);
            super::baton::abort_on_panic(job);
        });
        self.switch_to(spares, job, range)
    }

    #[inline]
    pub(super) fn resume(&mut self, spares: &Spares) -> Pause {
        let Suspended { job, stack } = self.suspended.take().expect("the fiber is suspended");
        self.switch_to(spares, std::mem::ManuallyDrop::into_inner(job), stack)
    }

    #[inline]
    fn switch_to(&mut self, spares: &Spares, mut job: Job, stack: Range<usize>) -> Pause {
        // SAFETY: a job aborts rather than unwinds, and runs behind the switch of stacks.
        match unsafe { self.locals.enter(|| job.resume(())) } {
            CoroutineResult::Yield(()) => {
                self.suspended = Some(Suspended { job: std::mem::ManuallyDrop::new(job), stack });
                Pause::Suspended
            }
            CoroutineResult::Return(()) => {
                let stack = job.into_stack();
                if self.stack_size < 2 * STACK_SIZE {
                    spares.0.borrow_mut().stacks_of(self.stack_size).push(stack);
                }
                Pause::Finished
            }
        }
    }
}

/// Suspends the calling fiber, or returns false if it is not of this kind.
pub(super) fn suspend() -> bool {
    // SAFETY: the job that set the pointer is the one running, and its yielder outlives it.
    unsafe { YIELDER.get().as_ref() }.map(|yielder| yielder.suspend(())).is_some()
}
