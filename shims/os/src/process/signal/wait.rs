//! Waits that a signal can end.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use sim_kernel::{Time, clock, thread};

use super::{Info, Set};
use crate::clock::Deadline;
use crate::errno::{Errno, Restart, Result};
use crate::process::Thread;

/// Blocks the calling thread until `future` is ready, or until `deadline`, which gives `None`.
///
/// A linked thread runs its handlers in here, and waits on if `restart` allows. A traced one gets
/// [`Errno::RESTART`] where that is up to the handler.
pub(crate) fn block_on<F: Future>(
    what: &'static str,
    deadline: Deadline,
    restart: Restart,
    future: F,
) -> Result<Option<F::Output>> {
    let (thread, mut future) = (Thread::current(), pin!(future));
    let (signals, is_linked) = (&thread.signals, thread.process.is_linked());
    let kept = signals.kept_deadline.get().filter(|_| deadline.moment().is_some());
    let deadline = kept.unwrap_or(deadline);
    loop {
        let moment = deadline.moment();
        signals.has_deadline.set(moment.is_some());
        let either = poll_fn(|context| match future.as_mut().poll(context) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending if thread.has_signal() || signals.is_interrupted.get() => {
                Poll::Ready(None)
            }
            // Its clock has changed.
            Poll::Pending if moment.is_some() && !signals.has_deadline.get() => Poll::Ready(None),
            Poll::Pending => {
                signals.waker.borrow_mut().get_or_insert_with(|| context.waker().clone());
                Poll::Pending
            }
        });
        let ended = thread::block_on(what, moment, either);
        signals.waker.take();
        let is_interrupted =
            matches!(ended, Some(None)) && (thread.has_signal() || signals.is_interrupted.get());
        let restarts = if is_linked { thread.run_handlers() } else { None };
        match (ended, restart) {
            (Some(Some(output)), _) => return Ok(Some(output)),
            (None, _) if deadline.moment() == moment => return Ok(None),
            (None, _) if deadline.moment().is_some_and(|moment| moment <= clock::now()) => {
                return Ok(None);
            }
            _ if !is_interrupted => {}
            _ if signals.is_interrupted.get() => return Err(Errno::INTR),
            (_, Restart::Never) if !is_linked => {
                moment.inspect(|_| signals.kept_deadline.set(Some(deadline)));
                return Err(Errno::INTR);
            }
            _ if !is_linked => return Err(Errno::RESTART),
            (_, Restart::Never) if restarts.is_some() => return Err(Errno::INTR),
            (_, Restart::IfAsked) if restarts == Some(false) => return Err(Errno::INTR),
            _ => {}
        }
    }
}

impl Thread {
    /// Runs `wait` with another mask, as `ppoll` does. A traced thread that is interrupted keeps
    /// that mask until its handler has been entered.
    pub(crate) fn with_mask<T>(
        &self,
        mask: Set,
        wait: impl FnOnce() -> T,
        was_interrupted: impl FnOnce(&T) -> bool,
    ) -> T {
        let before = self.mask();
        self.set_mask(mask);
        let outcome = wait();
        if self.process.is_linked() {
            self.set_mask(before);
            self.run_handlers();
        } else if was_interrupted(&outcome) {
            self.signals.saved_mask.set(Some(before));
        } else {
            self.set_mask(before);
        }
        outcome
    }

    /// The traced thread's last call is not to be made again, so its next has a timeout of its own.
    pub fn forget_deadline(&self) {
        self.signals.kept_deadline.take();
    }

    /// Has it look at its deadline again, if it is waiting for one.
    pub(crate) fn retime(&self) {
        if self.signals.has_deadline.take() {
            self.wake();
        }
    }

    /// Blocks the calling traced thread, which this is, until `future` is ready or a signal that is
    /// not in `mask` is pending.
    pub fn suspend(&self, what: &'static str, mask: Set, future: impl Future) {
        let _ =
            self.with_mask(mask, || block_on(what, None.into(), Restart::Never, future), |_| false);
    }

    /// `sigprocmask`, by the calling thread, which this is.
    pub(crate) fn change_mask(&self, mask: Set) {
        self.set_mask(mask);
        if self.process.is_linked() {
            // The executor's threads would have been started by the main one.
            if self.tid == self.process.pid || !super::linked::has_main_thread(&self.process) {
                self.process.signals.usual_mask.set(self.mask());
            }
            self.run_handlers();
        }
    }

    /// `sigtimedwait`, by the calling thread, which this is.
    pub(crate) fn wait_for_signal(&self, wanted: Set, deadline: Option<Time>) -> Result<Info> {
        let wanted = wanted & !Set::UNCATCHABLE;
        self.signals.awaited.set(wanted);
        let next = poll_fn(|_| self.take_signal(wanted).map_or(Poll::Pending, Poll::Ready));
        let taken = block_on("a signal", deadline.into(), Restart::Never, next);
        self.signals.awaited.take();
        taken?.ok_or(Errno::AGAIN)
    }
}
