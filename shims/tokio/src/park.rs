//! Blocking a thread until a waker is called.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Release};
use std::task::{Context, Poll, Wake, Waker};

use atomic_waker::AtomicWaker;
use sim_kernel::{Time, process, thread};

use crate::{context, coop};

/// What a deadlock report says that a caller of `block_on` waits for.
pub(crate) const BLOCK_ON: &str = "the future that it gave to `block_on`";

/// A waker that remembers being called, and that one simulated thread can wait for.
#[derive(Debug, Default)]
pub(crate) struct Notify {
    permit: AtomicBool,
    waiter: AtomicWaker,
}

impl Notify {
    pub(crate) fn notify_one(&self) {
        self.permit.store(true, Release);
        self.waiter.wake();
    }

    pub(crate) fn take_permit(&self) -> bool {
        self.permit.swap(false, AcqRel)
    }

    /// Blocks until it can take the permit. False if `deadline` came first.
    pub(crate) fn wait(&self, what: &'static str, deadline: Option<Time>) -> bool {
        scopeguard::defer!(drop(self.waiter.take()));
        let notified = poll_fn(|cx| {
            // Before looking, since a thread outside the simulation may notify at any moment.
            self.waiter.register(cx.waker());
            if self.take_permit() || thread::has_lingered_to_the_end() {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        });
        thread::block_on(what, deadline, notified).is_some()
    }
}

impl Wake for Notify {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.notify_one();
    }
}

/// Called when a channel or a lock is polled with no budget. A plain thread that does so in a loop
/// counts on being preempted, so from time to time it yields.
#[cold]
pub fn polled_without_budget() {
    const POLLS_IN_A_TURN: u8 = 32;
    thread_local!(static POLLS: Cell<u8> = const { Cell::new(0) });
    if sim_kernel::is_callable() && context::may_block() && !process::is_dead() {
        POLLS.set((POLLS.get() + 1) % POLLS_IN_A_TURN);
        if POLLS.get() == 0 {
            thread::yield_now();
        }
    }
}

struct Unpark(std::thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.unpark();
    }
}

/// A waker that ends this thread's `std::thread::park`, simulated or not.
pub fn unparker() -> Waker {
    Waker::from(Arc::new(Unpark(std::thread::current())))
}

/// Blocks on `future`, giving each poll a full budget. Deadlock reports say it waits for `what`.
///
/// Tokio's channels and locks need no runtime, so this works outside a simulation too.
pub fn block_on<F: Future>(what: &'static str, future: F) -> F::Output {
    let mut future = pin!(future);
    let mut poll =
        |cx: &mut Context<'_>| coop::with_budget(context::FULL, || future.as_mut().poll(cx));
    if sim_kernel::inside() {
        return thread::block_on(what, None, poll_fn(poll)).expect("there is no deadline to miss");
    }
    let waker = unparker();
    loop {
        match poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::park(),
        }
    }
}
