//! The threads that linked processes have started, until they are joined.
//!
//! There is one list for the run, because a `JoinHandle` can move between hosts.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::CString;
use std::future::poll_fn;
use std::ops::Range;
use std::rc::Rc;
use std::task::{Poll, Waker};

use libc::pthread_t;
use sim_kernel::task::ForeignPanic;
use sim_kernel::{cpu, wake_later};

use super::Thread;
use crate::clock::Deadline;
use crate::errno::{Errno, Restart, Result};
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
    /// `None` once it has ended.
    pub thread: Option<Rc<Thread>>,
    result: Option<usize>,
    joiner: Option<Waker>,
}

#[derive(Default)]
pub(super) struct Started(RefCell<BTreeMap<pthread_t, Record>>, Panics);

/// Those that have ended a thread and wait for a join, each with the thread's creator.
type Panics = RefCell<BTreeMap<pthread_t, (pthread_t, ForeignPanic)>>;

fn started<R>(f: impl FnOnce(&mut BTreeMap<pthread_t, Record>) -> R) -> R {
    with(|os| f(&mut os.processes.pthreads.0.borrow_mut()))
}

/// Notes a thread that the caller is about to start, and that has to attach itself.
pub fn add(id: pthread_t, detached: bool) -> Result<Rc<Thread>> {
    let (creator, process) = (Thread::current(), with(|os| os.processes.owner()));
    process.check_threads()?;
    let thread = Thread::new(&process);
    thread.inherit(&creator, false);
    let record = Record { detached, thread: Some(thread.clone()), ..Record::default() };
    started(|all| all.insert(id, record));
    Ok(thread)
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
        (record.result, record.thread) = (Some(result), None);
        record.joiner.take().map(wake_later)
    });
}

/// Waits for a thread to end, and gives its result.
pub fn join(id: pthread_t, deadline: Deadline) -> Result<usize> {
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
    let result = crate::block_on("a thread to end", deadline, Restart::Always, ended)?;
    let result = result.ok_or(Errno(libc::ETIMEDOUT))??;
    started(|all| all.remove(&id));
    with(|os| os.processes.pthreads.1.borrow_mut().remove(&id))
        .into_iter()
        .for_each(|(_, panic)| panic.collect());
    Ok(result)
}

/// The executor's thread for which `pthread_self` gives `id`, the address of its thread block.
pub fn by_block(id: pthread_t) -> Option<Rc<Thread>> {
    super::Process::current().threads().into_iter().find(|thread| thread.block.get() == id)
}

/// Makes the caller, which `pthread_create` has started, the main thread of its process.
pub fn become_main() {
    let before = Thread::current();
    let main = before.lead();
    started(|all| {
        let is_callers = |thread: &&mut Rc<Thread>| Rc::ptr_eq(thread, &before);
        let own = all.values_mut().filter_map(|record| record.thread.as_mut()).find(is_callers);
        own.into_iter().for_each(|thread| *thread = main.clone());
    });
}

/// A panic is ending the thread `id`, which `parent` created.
pub fn panicked(id: pthread_t, parent: pthread_t, panic: ForeignPanic) {
    with(|os| os.processes.pthreads.1.borrow_mut().insert(id, (parent, panic)));
}

/// `parent` has learnt of the panics of its threads without joining them.
pub fn collect_children(parent: pthread_t) {
    with(|os| {
        let mut panics = os.processes.pthreads.1.borrow_mut();
        panics
            .extract_if(.., |_, (of, _)| *of == parent)
            .for_each(|(_, (_, panic))| panic.collect());
    });
}
