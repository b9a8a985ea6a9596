//! Fibers that are real threads, taking turns. Portable, and some hundred times slower.

use std::cell::Cell;
use std::sync::{Arc, Condvar, Mutex};
use std::thread::JoinHandle;

use super::{Pause, STACK};
use crate::outside;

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
            let (mut low, mut size) = (std::ptr::null_mut(), 0);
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
    thread: Option<JoinHandle<()>>,
    last_pause: Pause,
}

impl Baton {
    pub(super) fn spawn(stack_size: usize) -> Baton {
        outside(|| {
            let exchange = Exchange::new();
            let ours = exchange.clone();
            let thread = std::thread::Builder::new().stack_size(stack_size).spawn(move || {
                ours.install();
                while let Turn::Run(job) = ours.await_order() {
                    abort_on_panic(job.0);
                    ours.pass(Turn::Paused(Pause::Finished));
                }
            });
            let thread = thread.expect("could not start a real thread for a simulated one");
            Baton { exchange, thread: Some(thread), last_pause: Pause::Finished }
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
        let thread = self.thread.take().filter(|_| self.last_pause == Pause::Finished);
        if let Some(thread) = thread {
            self.exchange.pass(Turn::Exit);
            outside(|| thread.join()).expect("jobs abort rather than unwind");
        }
    }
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

#[inline]
pub(super) fn abort_on_panic(job: impl FnOnce()) {
    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(job)).is_err() {
        outside(|| std::process::abort());
    }
}
