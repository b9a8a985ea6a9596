//! Messages to a simulation from real threads and from other simulations.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use concurrent_queue::ConcurrentQueue;

use crate::context::{Company, Sim};
use crate::fiber::Fiber;
use crate::outside;
use crate::task::TaskKey;
use crate::waker::Target;

/// How long a run that shares its process waits for a real thread before it is a deadlock.
const PATIENCE: Duration = Duration::from_millis(200);

/// Tells apart the runs of one process. It never affects a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SimId(pub(crate) u64);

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
}

static OPEN: Mutex<Vec<Arc<Inbox>>> = Mutex::new(Vec::new());

impl Inbox {
    pub(crate) fn open() -> Arc<Inbox> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        outside(|| {
            let inbox = Arc::new(Inbox {
                id: SimId(NEXT.fetch_add(1, Relaxed)),
                messages: ConcurrentQueue::unbounded(),
                asleep: Mutex::new(()),
                arrived: Condvar::new(),
            });
            OPEN.lock().unwrap().push(inbox.clone());
            inbox
        })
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
    crate::ambient::notify(inbox.id);
}

impl Sim {
    #[inline]
    pub(crate) fn has_mail(&self) -> bool {
        self.company != Company::Isolated && !self.inbox.messages.is_empty()
    }

    /// Returns whether there was anything.
    pub(crate) fn read_inbox(&self) -> bool {
        if !self.has_mail() {
            return false;
        }
        while let Ok(message) = outside(|| self.inbox.messages.pop()) {
            let mut world = self.world();
            match message {
                Message::Wake(target) => world.wake(target),
                Message::Abort(task) => world.abort_task(task),
                Message::Adopt(guest) => world.adopt(guest.0),
            }
        }
        true
    }

    /// Waits for as long as a message could still come, and returns whether one did.
    pub(crate) fn await_inbox(&self) -> bool {
        if self.company == Company::Isolated {
            return false;
        }
        let Inbox { messages, asleep, arrived, .. } = &*self.inbox;
        outside(|| {
            drop(
                arrived
                    .wait_timeout_while(asleep.lock().unwrap(), PATIENCE, |()| messages.is_empty()),
            );
        });
        self.read_inbox()
    }
}
