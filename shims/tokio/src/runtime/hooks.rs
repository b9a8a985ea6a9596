//! Watching tasks, which tokio offers under `--cfg tokio_unstable`.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::panic::Location;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use scopeguard::{defer, guard};
use sim_kernel::Pool;
use sim_kernel::task::Spawn;

use crate::context::try_id;
use crate::join::{self, JoinHandle};

/// What happens when a task panics.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum UnhandledPanic {
    /// Only its `JoinHandle` hears of it.
    Ignore,
    /// All other tasks are cancelled, and `block_on` panics.
    ShutdownRuntime,
}

/// The task that a hook is called for.
#[derive(Clone, Copy, Debug)]
pub struct TaskMeta<'a> {
    id: join::Id,
    site: &'static Location<'static>,
    _call: PhantomData<&'a ()>,
}

impl TaskMeta<'_> {
    /// Its id.
    pub fn id(&self) -> join::Id {
        self.id
    }

    /// Where it was spawned.
    pub fn spawned_at(&self) -> &'static Location<'static> {
        self.site
    }
}

pub(super) type Hook = Option<Arc<dyn Fn(&TaskMeta<'_>) + Send + Sync>>;

#[derive(Clone, Default)]
pub(crate) struct TaskHooks {
    pub(super) on_spawn: Hook,
    pub(super) before_poll: Hook,
    pub(super) after_poll: Hook,
    pub(super) on_end: Hook,
    /// Under [`UnhandledPanic::ShutdownRuntime`]: whether a task has panicked.
    panicked: Option<Arc<AtomicBool>>,
}

impl TaskHooks {
    pub(crate) fn on_panic(&mut self, behavior: &UnhandledPanic) {
        self.panicked = (*behavior == UnhandledPanic::ShutdownRuntime).then(Arc::default);
    }

    /// The same hooks for another runtime.
    pub(super) fn renewed(&self) -> Self {
        Self { panicked: self.panicked.as_ref().map(|_| Arc::default()), ..self.clone() }
    }

    #[track_caller]
    pub(crate) fn spawn<F: Future + 'static>(
        &self,
        task: Spawn,
        future: F,
    ) -> JoinHandle<F::Output> {
        let site = Location::caller();
        let call = move |hook: &Hook, id: Option<join::Id>| {
            if let Some((hook, id)) = hook.as_ref().zip(id) {
                hook(&TaskMeta { id, site, _call: PhantomData });
            }
        };
        let (hooks, on_end) = (self.clone(), self.on_end.clone());
        let end = guard((), move |()| call(&on_end, try_id()));
        let watched: Pin<Box<dyn Future<Output = F::Output>>> = Box::pin(async move {
            let _end = end;
            let mut future = pin!(future);
            poll_fn(|cx| {
                call(&hooks.before_poll, try_id());
                defer! {
                    if let Some(panicked) = &hooks.panicked {
                        panicked.fetch_or(std::thread::panicking(), Relaxed);
                    }
                    call(&hooks.after_poll, try_id());
                }
                future.as_mut().poll(cx)
            })
            .await
        });
        let handle = JoinHandle::new(task.spawn(watched));
        call(&self.on_spawn, Some(handle.id()));
        handle
    }

    /// If a task's panic is to end them all, does that and panics.
    pub(crate) fn stop_after_panic(&self, pool: &Pool, configured: &str) {
        if self.panicked.as_ref().is_some_and(|panicked| panicked.load(Relaxed)) {
            pool.shutdown();
            panic!("a spawned task panicked and the {configured} on unhandled panic");
        }
    }
}
