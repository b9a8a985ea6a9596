//! Messages to a simulation from real threads and from other simulations.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use concurrent_queue::ConcurrentQueue;
use sim_image::Single;

use super::wake::Target;
use crate::base::{SimId, TaskKey};
use crate::memory::fiber::Fiber;
use crate::outside;

/// How long a run that shares its process waits for a real thread before it is a deadlock.
const PATIENCE: Duration = Duration::from_millis(200);

pub(crate) enum Message {
    Wake(Target),
    Abort(TaskKey),
    Adopt(Adopted),
}

/// A real thread that asks to become a simulated one.
pub(crate) struct Adopted(pub(crate) Fiber);

// SAFETY: an adopted fiber is only a handle to an exchange behind a mutex.
unsafe impl Send for Adopted {}

pub(crate) struct Inbox {
    pub(crate) id: SimId,
    messages: ConcurrentQueue<Message>,
    asleep: Mutex<()>,
    arrived: Condvar,
    /// Called after each message, for a run that waits for more than this.
    doorbell: fn(),
}

static OPEN: Single<Mutex<Vec<Arc<Inbox>>>> = Single::new(Mutex::new(Vec::new()));

impl Inbox {
    pub(crate) fn open(doorbell: fn()) -> Arc<Inbox> {
        static NEXT: Single<AtomicU64> = Single::new(AtomicU64::new(0));
        outside(|| {
            let inbox = Arc::new(Inbox {
                id: SimId(NEXT.fetch_add(1, Relaxed)),
                messages: ConcurrentQueue::unbounded(),
                asleep: Mutex::new(()),
                arrived: Condvar::new(),
                doorbell,
            });
            OPEN.lock().unwrap().push(inbox.clone());
            inbox
        })
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub(crate) fn pop(&self) -> Option<Message> {
        outside(|| self.messages.pop().ok())
    }

    /// Waits for as long as a message could still come.
    pub(crate) fn wait(&self) {
        let none = |(): &mut ()| self.is_empty();
        outside(|| {
            drop(self.arrived.wait_timeout_while(self.asleep.lock().unwrap(), PATIENCE, none))
        });
    }

    pub(crate) fn close(&self) {
        outside(|| OPEN.lock().unwrap().retain(|inbox| inbox.id != self.id));
    }
}

fn find(is_addressee: impl Fn(SimId) -> bool) -> Option<Arc<Inbox>> {
    outside(|| OPEN.lock().unwrap().iter().find(|inbox| is_addressee(inbox.id)).cloned())
}

pub(crate) fn is_open(sim: SimId) -> bool {
    find(|id| id == sim).is_some()
}

/// A message to a run that has ended is dropped.
pub(crate) fn post(is_addressee: impl Fn(SimId) -> bool, message: Message) {
    let Some(inbox) = find(is_addressee) else { return };
    outside(|| {
        let _asleep = inbox.asleep.lock().unwrap();
        // The queue is unbounded and never closed.
        let _ = inbox.messages.push(message);
        inbox.arrived.notify_one();
    });
    (inbox.doorbell)();
}
