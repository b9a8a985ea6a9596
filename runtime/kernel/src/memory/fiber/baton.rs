//! Fibers that are real threads, taking turns. Portable, and some hundred times slower.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::sync::{Arc, Condvar, Mutex};

use super::stack::Stack;
use super::{Pause, STACK};
use crate::outside;

const SIGNAL_STACK: usize = 256 << 10;

struct Job(Box<dyn FnOnce()>);

// SAFETY: the sender waits while the job runs, and the mutex orders the two, so whatever they
// share is used by one thread at a time.
unsafe impl Send for Job {}

/// Whose turn it is, and to do what.
enum Turn {
    Run(Job),
    Resume,
    Exit,
    /// The fiber has taken its order.
    Running,
    Paused(Pause),
}

struct Exchange {
    turn: Mutex<Turn>,
    changed: Condvar,
}

impl Exchange {
    fn new() -> Arc<Exchange> {
        Arc::new(Exchange { turn: Mutex::new(Turn::Running), changed: Condvar::new() })
    }

    fn pass(&self, turn: Turn) {
        outside(|| {
            *self.turn.lock().unwrap() = turn;
            self.changed.notify_all();
        });
    }

    fn await_order(&self) -> Turn {
        outside(|| {
            let none = |turn: &mut Turn| matches!(turn, Turn::Running | Turn::Paused(_));
            let mut turn = self.changed.wait_while(self.turn.lock().unwrap(), none).unwrap();
            std::mem::replace(&mut *turn, Turn::Running)
        })
    }

    fn await_pause(&self) -> Pause {
        outside(|| {
            let mut turn = self.turn.lock().unwrap();
            loop {
                match *turn {
                    Turn::Paused(pause) => return pause,
                    _ => turn = self.changed.wait(turn).unwrap(),
                }
            }
        })
    }

    /// Makes this the exchange that [`suspend`] uses on the calling thread.
    fn install(self: &Arc<Self>) {
        EXCHANGE.set(Arc::as_ptr(self));
        // SAFETY: the attributes are filled in before they are read, and then destroyed.
        outside(|| unsafe {
            let mut attributes = std::mem::zeroed();
            let (mut low, mut size) = (null_mut(), 0);
            libc::pthread_getattr_np(libc::pthread_self(), &mut attributes);
            libc::pthread_attr_getstack(&attributes, &mut low, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
            STACK.set((low.addr(), low.addr() + size));
        });
    }
}

thread_local! {
    static EXCHANGE: Cell<*const Exchange> = const { Cell::new(std::ptr::null()) };
}

pub(crate) struct Baton {
    exchange: Arc<Exchange>,
    thread: Option<(libc::pthread_t, Stack)>,
    last_pause: Pause,
}

impl Baton {
    /// A thread of std's would not do: a simulated one of std's that ran on it would abort.
    pub(super) fn spawn(stack_size: usize) -> Baton {
        outside(|| {
            let exchange = Exchange::new();
            let theirs = Arc::into_raw(exchange.clone()).cast_mut().cast();
            let (mut thread, stack) = (0, Stack::new(stack_size));
            // SAFETY: the attributes are set up before they are used, `serve` gets its `Arc`, and the
            // stack is unmapped only after a join.
            let error = unsafe {
                let mut attributes = std::mem::zeroed();
                libc::pthread_attr_init(&mut attributes);
                libc::pthread_attr_setstack(&mut attributes, stack.range().start as _, stack_size);
                let error = libc::pthread_create(&mut thread, &attributes, serve, theirs);
                libc::pthread_attr_destroy(&mut attributes);
                error
            };
            assert_eq!(error, 0, "could not start a real thread for a simulated one");
            Baton { exchange, thread: Some((thread, stack)), last_pause: Pause::Finished }
        })
    }

    pub(super) fn adopt() -> (Baton, Guest) {
        let exchange = Exchange::new();
        exchange.install();
        let guest = Guest(exchange.clone());
        (Baton { exchange, thread: None, last_pause: Pause::Suspended }, guest)
    }

    pub(super) fn run(&mut self, job: Box<dyn FnOnce()>) -> Pause {
        self.order(Turn::Run(Job(job)))
    }

    pub(super) fn resume(&mut self) -> Pause {
        self.order(Turn::Resume)
    }

    fn order(&mut self, turn: Turn) -> Pause {
        self.exchange.pass(turn);
        self.last_pause = self.exchange.await_pause();
        self.last_pause
    }
}

impl Drop for Baton {
    fn drop(&mut self) {
        let Some((thread, stack)) = self.thread.take() else { return };
        if self.last_pause == Pause::Suspended {
            return Stack::lift_guard(&ManuallyDrop::new(stack).range());
        }
        self.exchange.pass(Turn::Exit);
        // SAFETY: nobody else joins the thread.
        outside(|| unsafe { libc::pthread_join(thread, null_mut()) });
    }
}

extern "C" fn serve(exchange: *mut c_void) -> *mut c_void {
    // SAFETY: `spawn` has given up this `Arc`.
    let exchange = unsafe { Arc::from_raw(exchange.cast::<Exchange>()) };
    exchange.install();
    // An overflow of the stack is reported from another.
    let mut spare = Vec::<u8>::with_capacity(SIGNAL_STACK);
    let ss_sp = spare.as_mut_ptr().cast();
    // SAFETY: it is taken back before it is freed.
    let lend = |ss_flags| unsafe {
        libc::sigaltstack(&libc::stack_t { ss_sp, ss_flags, ss_size: SIGNAL_STACK }, null_mut())
    };
    lend(0);
    while let Turn::Run(job) = exchange.await_order() {
        abort_on_panic(job.0);
        exchange.pass(Turn::Paused(Pause::Finished));
    }
    lend(libc::SS_DISABLE);
    null_mut()
}

/// A real thread's side of being adopted as a fiber.
pub(crate) struct Guest(Arc<Exchange>);

impl Guest {
    pub(crate) fn await_turn(&self) {
        self.0.await_order();
    }

    pub(crate) fn leave(&self) {
        EXCHANGE.set(std::ptr::null());
        self.0.pass(Turn::Paused(Pause::Finished));
    }
}

pub(super) fn suspend() {
    // SAFETY: whoever installed the exchange holds it for as long as this thread is a fiber.
    let exchange = unsafe { EXCHANGE.get().as_ref() }.expect("only a fiber can be suspended");
    exchange.pass(Turn::Paused(Pause::Suspended));
    exchange.await_order();
}

/// A backtrace is read as far as this frame.
#[inline(never)]
pub(super) fn abort_on_panic(job: impl FnOnce()) {
    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(job)).is_err() {
        outside(|| std::process::abort());
    }
}
