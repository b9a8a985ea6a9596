//! Spawning and joining tasks, which are the kernel's.

mod builder;
mod local;

pub use builder::Builder;
pub use local::{LocalEnterGuard, LocalSet, spawn_local};

use std::future::poll_fn;
use std::task::Poll;

use sim_kernel::thread;

pub use crate::context::try_id;
use crate::context::{self, Region};
pub use crate::join::{AbortHandle, Id, JoinError, JoinHandle};
use crate::runtime::{self, Handle};
use crate::{coop, misuse};

/// Starts a task on the current runtime.
#[track_caller]
pub fn spawn<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future + Send + 'static,
    F::Output: Send + 'static,
{
    if const { runtime::is_large::<F>() } {
        Handle::current().spawn(Box::pin(future))
    } else {
        Handle::current().spawn(future)
    }
}

/// Runs `work` on a simulated thread of the current runtime, where it may block.
#[track_caller]
pub fn spawn_blocking<F, R>(work: F) -> JoinHandle<R>
where
    F: FnOnce() -> R + Send + 'static,
    R: Send + 'static,
{
    Handle::current().spawn_blocking(work)
}

/// Like [`spawn_blocking`], for work that must not be lost: `None` if the runtime has shut down.
#[track_caller]
pub fn spawn_mandatory_blocking<F, R>(work: F) -> Option<JoinHandle<R>>
where
    F: FnOnce() -> R + Send + 'static,
    R: Send + 'static,
{
    let runtime = Handle::current();
    if runtime.is_shut_down() {
        return None;
    }
    Some(runtime.spawn_blocking_as(sim_kernel::task::Spawn::new(), runtime::AtShutdown::Run, work))
}

/// Runs `work` here and now, having let another worker take the place of this one.
#[track_caller]
pub fn block_in_place<R>(work: impl FnOnce() -> R) -> R {
    match context::region() {
        Region::Blocking => return work(),
        Region::HostTask => thread::release_worker(),
        Region::Async => runtime::hand_over(),
        Region::Exclusive => panic!("{}", misuse::BLOCK_IN_PLACE),
    }
    coop::as_blocking(work)
}

/// The id of the running task. Panics outside one.
#[track_caller]
pub fn id() -> Id {
    try_id().expect("Can't get a task id when not inside a task")
}

pub(crate) async fn yield_now() {
    let mut yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context::defer(cx.waker());
        Poll::Pending
    })
    .await;
}
