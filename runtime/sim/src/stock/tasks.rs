//! Stock tokio's tasks, for the report of a run that is stuck.
//!
//! tokio has no way to list them. But the data of a task's waker is all that its `JoinHandle` holds,
//! and points to a word of state. This is checked on a sample, and used only in a copy of the process.

use std::future::{pending, poll_fn};
use std::mem::{self, ManuallyDrop};
use std::num::NonZeroU64;
use std::task::{Poll, RawWakerVTable};

use sim_kernel::Executor;
use tokio::runtime::Builder;
use tokio::task::JoinHandle;

/// The bits of the state that say that a task is running, complete, woken or cancelled.
const BUSY: usize = 0b10_0111;
/// The rest counts references.
const REFERENCE_SHIFT: u32 = 6;
/// A task begins a cache line.
const ALIGN: usize = 64;

pub(super) struct Tasks;

impl Executor for Tasks {
    fn vtable(&self) -> Option<&'static RawWakerVTable> {
        let runtime = Builder::new_current_thread().build().ok()?;
        let (sender, receiver) = std::sync::mpsc::channel();
        let sample = runtime.spawn(async move {
            let _ = sender.send(poll_fn(|context| Poll::Ready(context.waker().clone())).await);
            pending::<()>().await;
        });
        runtime.block_on(runtime.spawn(async {})).ok()?;
        let waker = receiver.try_recv().ok()?;
        // SAFETY: the handle has the size of a pointer, and the waker keeps its task alive.
        let is_as_expected = unsafe {
            size_of_val(&sample) == size_of::<usize>()
                && mem::transmute_copy::<_, *const ()>(&sample) == waker.data()
                && self.is_waiting(waker.data())
        };
        is_as_expected.then(|| waker.vtable())
    }

    unsafe fn is_waiting(&self, task: *const ()) -> bool {
        // The runtime has a reference, and so has the waker.
        let waits = |state| state & BUSY == 0 && (2..1 << 16).contains(&(state >> REFERENCE_SHIFT));
        // SAFETY: as the caller promises.
        task.addr().is_multiple_of(ALIGN) && waits(unsafe { *task.cast::<usize>() })
    }

    unsafe fn cancel(&self, task: *const ()) {
        // SAFETY: `vtable` has seen that a handle is this pointer. `abort` does not use its type.
        unsafe { mem::transmute_copy::<_, ManuallyDrop<JoinHandle<()>>>(&task) }.abort();
    }

    fn current(&self) -> Option<NonZeroU64> {
        super::current_task().and_then(NonZeroU64::new)
    }

    fn root(&self) -> &'static str {
        "runtime/task/harness.rs"
    }
}
