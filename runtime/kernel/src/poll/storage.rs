//! The one allocation of a task: its future, and then its result.
//!
//! The kernel and the task's handle share it. Until `ended` is set only the kernel touches the
//! stage and the error, from one poll at a time; afterwards only the handle does. Whichever lets
//! go last drops a result that nobody collected.

use std::cell::UnsafeCell;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Context, Poll, Waker, ready};

use atomic_waker::AtomicWaker;

use super::{JoinError, Rules, drop_quietly, hooked};
use crate::base::ids::{SimId, TaskId};
use crate::context::sim_if;

enum Stage<F: Future> {
    Running(F),
    Done(F::Output),
    Empty,
}

/// All that is compiled once for each type of future.
trait Advance {
    /// # Safety
    /// The stage must never move.
    unsafe fn advance(&mut self, cx: &mut Context<'_>) -> Poll<()>;
    fn clear(&mut self);
    fn holds_destructor(&self) -> bool;
}

trait Yield<T>: Advance {
    fn take(&mut self) -> Option<T>;
}

impl<F: Future> Advance for Stage<F> {
    unsafe fn advance(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        /// Drops a future that panics while it unwinds, as tokio does.
        struct Unwinding<'a, F: Future>(&'a mut Stage<F>);
        impl<F: Future> Drop for Unwinding<'_, F> {
            fn drop(&mut self) {
                self.0.clear();
            }
        }
        let guard = Unwinding(self);
        let Stage::Running(future) = guard.0 else { unreachable!("a task ends once") };
        // SAFETY: the stage does not move, and the future is only ever dropped in place.
        let polled = unsafe { Pin::new_unchecked(future) }.poll(cx);
        std::mem::forget(guard);
        *self = Stage::Done(ready!(polled));
        Poll::Ready(())
    }

    fn clear(&mut self) {
        *self = Stage::Empty;
    }

    fn holds_destructor(&self) -> bool {
        std::mem::needs_drop::<F::Output>() && matches!(self, Stage::Done(_))
    }
}

impl<F: Future> Yield<F::Output> for Stage<F> {
    fn take(&mut self) -> Option<F::Output> {
        // Only a future must not be moved.
        if let Stage::Done(_) = self
            && let Stage::Done(output) = std::mem::replace(self, Stage::Empty)
        {
            return Some(output);
        }
        None
    }
}

#[repr(C)]
struct Shared<S: ?Sized + Advance> {
    /// A real thread that waits for the result. It has no virtual clock to go by.
    outsider: AtomicWaker,
    error: UnsafeCell<Option<Box<JoinError>>>,
    sim: SimId,
    id: TaskId,
    rules: Rules,
    ended: AtomicBool,
    stage: UnsafeCell<S>,
}

/// The kernel's hold on a task that has not ended.
pub(crate) struct Storage(Arc<Shared<dyn Advance>>);

/// The handle's hold.
pub(crate) struct Claim<T>(Arc<Shared<dyn Yield<T>>>);

// SAFETY: a claim reaches only the result, and only after the release of `ended`. It is never
// the one to drop a future, since the kernel ends or leaks every task.
unsafe impl<T: Send> Send for Claim<T> {}
// SAFETY: a shared claim reads only atomics.
unsafe impl<T> Sync for Claim<T> {}

/// # Safety
/// What `future` and its output borrow must outlive both holds.
#[inline]
pub(crate) unsafe fn allocate<F: Future>(
    future: F,
    sim: SimId,
    id: TaskId,
    rules: Rules,
) -> (Storage, Claim<F::Output>) {
    let shared = Arc::new(Shared {
        outsider: AtomicWaker::new(),
        error: UnsafeCell::new(None),
        sim,
        id,
        rules,
        ended: AtomicBool::new(false),
        stage: UnsafeCell::new(Stage::Running(future)),
    });
    type Erased<'a, T> = (Arc<Shared<dyn Advance + 'a>>, Arc<Shared<dyn Yield<T> + 'a>>);
    let holds: Erased<'_, F::Output> = (shared.clone(), shared);
    // SAFETY: only the lifetime changes, which the caller vouches for.
    let (storage, claim) =
        unsafe { std::mem::transmute::<Erased<'_, _>, Erased<'static, _>>(holds) };
    (Storage(storage), Claim(claim))
}

impl Storage {
    #[inline]
    fn stage(&mut self) -> &mut dyn Advance {
        // SAFETY: `ended` is not set while this hold exists, and there is only one.
        unsafe { &mut *self.0.stage.get() }
    }

    /// Polls the future. Once that is ready it is dropped, and its output kept.
    #[inline]
    pub(crate) fn advance(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        // SAFETY: the stage stays in its `Arc`.
        unsafe { self.stage().advance(cx) }
    }

    #[inline]
    pub(crate) fn prefetch(&self, bytes: usize) {
        crate::prefetch::fetch(Arc::as_ptr(&self.0), bytes);
    }

    /// Drops the future or its output.
    pub(crate) fn clear(&mut self) {
        self.stage().clear();
    }

    /// Passes the result to the handle. With an `error`, the stage must have been cleared.
    #[inline]
    pub(crate) fn end(self, error: Option<JoinError>) {
        // SAFETY: `ended` is not set yet.
        unsafe { *self.0.error.get() = error.map(Box::new) };
        self.0.ended.store(true, Release);
        self.0.outsider.wake();
    }
}

impl<T> Claim<T> {
    #[inline]
    pub(crate) fn has_result(&self) -> bool {
        self.0.ended.load(Acquire)
    }

    /// For a real thread: has `waker` woken when there is a result.
    pub(crate) fn notify(&self, waker: &Waker) {
        self.0.outsider.register(waker);
    }

    pub(crate) fn collect(self) -> Result<T, JoinError> {
        assert!(self.has_result(), "the task has ended");
        // SAFETY: `ended` is set, so the kernel is done with both, and there is only one claim.
        let (error, stage) = unsafe { (&mut *self.0.error.get(), &mut *self.0.stage.get()) };
        let Some(error) = error.take() else { return Ok(stage.take().expect("it ended well")) };
        if let Some(sim) = sim_if(self.0.sim).filter(|_| error.is_panic()) {
            sim.world().verdict.take_uncollected(self.0.id);
        }
        Err(*error)
    }
}

impl<S: ?Sized + Advance> Drop for Shared<S> {
    #[inline]
    fn drop(&mut self) {
        let (error, stage) = (self.error.get_mut().take(), self.stage.get_mut());
        if error.is_some() || stage.holds_destructor() {
            discard(self.sim, self.id, self.rules, error, &mut || stage.clear());
        }
    }
}

/// Drops a result that nobody collected.
fn discard(
    sim: SimId,
    id: TaskId,
    rules: Rules,
    mut error: Option<Box<JoinError>>,
    drop_output: &mut dyn FnMut(),
) {
    if let Some(sim) = sim_if(sim).filter(|_| error.as_ref().is_some_and(|e| e.is_panic())) {
        crate::cpu::uncharged(|| sim.world().panic_went_uncollected(id));
    }
    let mut drop_both = || {
        error = None;
        drop_output();
    };
    // With no handle to take it, it is dropped at the end of the task, whose poll that still is.
    if sim_if(sim).is_some() && super::current() == Some(id) {
        drop_quietly(|| hooked(rules, &mut drop_both));
    } else {
        drop_quietly(drop_both);
    }
}
