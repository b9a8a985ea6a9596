//! The threads that linked processes have started, until they are joined.
//!
//! There is one list for the run, because a `JoinHandle` can move between hosts.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::CString;
use std::future::poll_fn;
use std::ops::Range;
use std::task::{Poll, Waker};

use libc::pthread_t;
use sim_kernel::{Time, cpu, thread, wake_later};

use crate::errno::{Errno, Result};
use crate::with;

/// What is known of one started thread.
#[derive(Default)]
pub struct Record {
    /// As `pthread_setname_np` set it.
    pub name: CString,
    /// Empty until it has begun to run.
    pub stack: Range<usize>,
    /// Whether nobody will join it.
    pub detached: bool,
    result: Option<usize>,
    joiner: Option<Waker>,
}

#[derive(Default)]
pub(super) struct Started(RefCell<BTreeMap<pthread_t, Record>>);

fn started<R>(f: impl FnOnce(&mut BTreeMap<pthread_t, Record>) -> R) -> R {
    with(|os| f(&mut os.processes.pthreads.0.borrow_mut()))
}

/// Notes a thread that is about to start.
pub fn add(id: pthread_t, detached: bool) {
    started(|all| all.insert(id, Record { detached, ..Record::default() }));
}

/// Looks at a thread's record, or changes it. One that has ended and is detached is then forgotten.
pub fn edit<R>(id: pthread_t, edit: impl FnOnce(&mut Record) -> R) -> Result<R> {
    started(|all| {
        let record = all.get_mut(&id).ok_or(Errno(libc::ESRCH))?;
        let outcome = edit(record);
        if record.detached && record.result.is_some() {
            all.remove(&id);
        }
        Ok(outcome)
    })
}

/// The calling thread has ended with `result`.
pub fn finish(id: pthread_t, result: usize) {
    cpu::catch_up();
    let _ = edit(id, |record| {
        record.result = Some(result);
        record.joiner.take().map(wake_later)
    });
}

/// Waits for a thread to end, and gives its result.
pub fn join(id: pthread_t, deadline: Option<Time>) -> Result<usize> {
    let ended = poll_fn(|context| {
        edit(id, |record| match record.result {
            _ if record.detached => Poll::Ready(Err(Errno::INVAL)),
            Some(result) => Poll::Ready(Ok(result)),
            None => {
                record.joiner = Some(context.waker().clone());
                Poll::Pending
            }
        })?
    });
    let result = thread::block_on("a thread to end", deadline, ended);
    let result = result.ok_or(Errno(libc::ETIMEDOUT))??;
    started(|all| all.remove(&id));
    Ok(result)
}
