//! `eventfd`: a counter with which one thread wakes another's event loop.

use std::cell::Cell;
use std::io::IoSlice;
use std::rc::Rc;

use super::{announce, read_count};
use crate::fd::{Description, Errno, Readiness, Ready, Result, Status};
use crate::memory::Sink;

const MAX_COUNT: u64 = u64::MAX - 1;

/// The description behind an `eventfd`.
pub struct EventFd {
    count: Cell<u64>,
    semaphore: bool,
    readiness: Rc<Readiness>,
}

impl EventFd {
    /// Starts at `count`. A read takes one from a `semaphore`, and otherwise everything.
    pub fn new(count: u64, semaphore: bool) -> Self {
        Self { count: Cell::new(count), semaphore, readiness: Readiness::new(level(count)).into() }
    }

    fn set(&self, count: u64, renewed: Ready) {
        self.count.set(count);
        announce(&self.readiness, level(count), renewed);
    }

    fn take(&self) -> Result<u64> {
        let count = self.count.get();
        if count == 0 {
            return Err(Errno::AGAIN);
        }
        let taken = if self.semaphore { 1 } else { count };
        self.set(count - taken, Ready::OUT);
        Ok(taken)
    }

    fn add(&self, amount: u64) -> Result<()> {
        if amount > MAX_COUNT - self.count.get() {
            return Err(Errno::AGAIN);
        }
        self.set(self.count.get() + amount, Ready::IN);
        Ok(())
    }
}

fn level(count: u64) -> Ready {
    Ready::IN.when(count > 0) | Ready::OUT.when(count < MAX_COUNT)
}

impl Description for EventFd {
    fn read(&self, into: &mut Sink<'_, '_>, status: Status) -> Result<usize> {
        read_count(into, || {
            self.readiness.retry("a read of an eventfd", Ready::IN, status.wait(), || self.take())
        })
    }

    fn write(&self, buffers: &[IoSlice<'_>], status: Status) -> Result<usize> {
        let bytes = buffers.first().and_then(|buffer| buffer.first_chunk());
        let amount = u64::from_ne_bytes(*bytes.ok_or(Errno::INVAL)?);
        if amount > MAX_COUNT {
            return Err(Errno::INVAL);
        }
        let add = || self.add(amount);
        self.readiness.retry("a write to an eventfd", Ready::OUT, status.wait(), add)?;
        Ok(size_of::<u64>())
    }

    fn writes_are_wakes(&self) -> bool {
        true
    }

    fn readiness(&self) -> Option<&Rc<Readiness>> {
        Some(&self.readiness)
    }
}
