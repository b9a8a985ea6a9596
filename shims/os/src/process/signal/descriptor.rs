//! `signalfd`.

use std::cell::Cell;
use std::rc::{Rc, Weak};

use super::{Info, Set};
use crate::errno::{Errno, Result};
use crate::fd::{Description, Readiness, Ready, Status};
use crate::memory::{Dense, Sink};
use crate::process::{Process, Thread};

const RECORD_BYTES: usize = size_of::<libc::signalfd_siginfo>();

/// The description behind a `signalfd`.
pub(crate) struct SignalFd {
    mask: Cell<Set>,
    readiness: Rc<Readiness>,
}

impl SignalFd {
    /// One that takes nothing yet.
    pub fn new() -> Rc<Self> {
        let new = Rc::new(Self { mask: Cell::default(), readiness: Rc::default() });
        Process::current().signals.descriptors.borrow_mut().push(Rc::downgrade(&new));
        new
    }

    pub fn set_mask(&self, mask: Set) {
        self.mask.set(mask & !Set::UNCATCHABLE);
        Process::current().refresh_descriptors(Set::EMPTY);
    }
}

impl Process {
    pub(super) fn refresh_descriptors(&self, arrived: Set) {
        let mut all = self.signals.descriptors.borrow_mut();
        all.retain(|weak| weak.upgrade().is_some_and(|fd| fd.readiness.level() != Ready::NVAL));
        let open: Vec<_> = all.iter().filter_map(Weak::upgrade).collect();
        drop(all);
        for fd in open {
            let threads = self.threads();
            let pending =
                threads.iter().fold(self.signals.pending.set(), |set, t| set | t.pending());
            let readable = |set: Set| Ready::IN.when(set & fd.mask.get() != Set::EMPTY);
            crate::with(|_| fd.readiness.set(readable(pending), readable(arrived)));
        }
    }
}

impl Description for SignalFd {
    fn read(&self, into: &mut Sink<'_, '_>, status: Status) -> Result<usize> {
        if into.room() < RECORD_BYTES {
            return Err(Errno::INVAL);
        }
        let thread = Thread::current();
        let take = || thread.take_signal(self.mask.get());
        let first = || take().ok_or(Errno::AGAIN);
        let first =
            self.readiness.retry("a read of a signalfd", Ready::IN, status.wait(), first)?;
        let all =
            [first].into_iter().chain(std::iter::from_fn(take)).take(into.room() / RECORD_BYTES);
        Ok(all.map(|info| into.put(record(info).as_bytes())).sum())
    }

    fn readiness(&self) -> Option<&Rc<Readiness>> {
        Some(&self.readiness)
    }
}

/// A `struct signalfd_siginfo`, in words.
fn record(info: Info) -> [u32; RECORD_BYTES / 4] {
    let mut words = [0; _];
    words[..3].copy_from_slice(&[info.signal, info.errno, info.code].map(i32::cast_unsigned));
    let [id, count] = if info.code == libc::SI_TIMER { [6, 8] } else { [3, 4] };
    (words[id], words[count]) = (info.pid as u32, info.uid);
    let (low, high) = (info.value as u32, (info.value >> 32) as u32);
    match info.signal {
        libc::SIGCHLD if info.code > 0 => words[10] = low,
        _ => words[11..14].copy_from_slice(&[low, low, high]),
    }
    words
}
