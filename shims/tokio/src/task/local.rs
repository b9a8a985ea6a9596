//! Tasks that are not `Send`: a pool that is driven by whoever polls the set.

use std::cell::RefCell;
use std::fmt;
use std::future::poll_fn;
use std::mem::ManuallyDrop;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};

use sim_kernel::task::Spawn;
use sim_kernel::{Pool, ambient};

use super::JoinHandle;
use crate::context::{self, Region};
use crate::misuse;
use crate::runtime::{self, Rules, Runtime, TaskHooks, UnhandledPanic, current};

/// How many tasks one poll of the set polls at most.
const BATCH: usize = 61;

thread_local! {
    /// Where `spawn_local` spawns. Guards empty it again.
    static ENTERED: ManuallyDrop<RefCell<Option<Rc<LocalTasks>>>> = ManuallyDrop::default();
}

/// Starts a task on the current [`LocalSet`] or `LocalRuntime`.
#[track_caller]
pub fn spawn_local<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future + 'static,
    F::Output: 'static,
{
    spawn_local_as(Spawn::new(), future)
}

#[track_caller]
pub(super) fn spawn_local_as<F: Future + 'static>(task: Spawn, future: F) -> JoinHandle<F::Output> {
    if let Some(runtime) = current::runtime()
        && let Some(owner) = runtime.built().and_then(|built| built.local_to)
    {
        assert!(owner == std::thread::current().id(), "{}", misuse::FOREIGN_THREAD);
        return runtime.spawn_as(task, future);
    }
    match ENTERED.with(|set| set.borrow().clone()) {
        Some(tasks) => tasks.spawn(task, future),
        None => panic!("{}", misuse::NO_LOCAL_SET),
    }
}

pub(crate) struct LocalTasks {
    id: runtime::Id,
    pool: Pool,
    rules: Rules,
    hooks: Option<TaskHooks>,
}

impl LocalTasks {
    pub(super) fn spawn<F: Future + 'static>(
        &self,
        task: Spawn,
        future: F,
    ) -> JoinHandle<F::Output> {
        let task = self.rules.apply(task.pool(&self.pool));
        match &self.hooks {
            Some(hooks) if cfg!(tokio_unstable) => hooks.spawn(task, future),
            _ => JoinHandle::new(task.spawn(future)),
        }
    }
}

/// Tasks that all run on one thread, while the set is being polled. Awaiting it waits for them all.
pub struct LocalSet(pub(super) Rc<LocalTasks>);

impl LocalSet {
    /// An empty set.
    pub fn new() -> Self {
        let rules = Rules::current();
        let pool = Pool::driven(rules.order());
        Self(Rc::new(LocalTasks { id: runtime::Id::next(), pool, rules, hooks: None }))
    }

    /// Has [`spawn_local`] spawn here until the guard is dropped.
    pub fn enter(&self) -> LocalEnterGuard {
        LocalEnterGuard(ENTERED.with(|set| set.replace(Some(Rc::clone(&self.0)))))
    }

    /// Adds a task.
    #[track_caller]
    pub fn spawn_local<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future + 'static,
        F::Output: 'static,
    {
        self.0.spawn(Spawn::new(), future)
    }

    /// Blocks on [`run_until`](Self::run_until).
    #[track_caller]
    pub fn block_on<F: Future>(&self, runtime: &Runtime, future: F) -> F::Output {
        runtime.block_on(self.run_until(future))
    }

    /// Polls the tasks until `future`, which may spawn more, completes.
    pub async fn run_until<F: Future>(&self, future: F) -> F::Output {
        let mut future = pin!(future);
        poll_fn(|cx| {
            self.within(|| {
                let output = future.as_mut().poll(cx);
                if output.is_pending() {
                    self.poll_tasks(cx);
                }
                output
            })
        })
        .await
    }

    /// Tells this set from the others, and from runtimes.
    pub fn id(&self) -> runtime::Id {
        self.0.id
    }

    /// What happens when a task panics. Tokio offers this under `--cfg tokio_unstable`.
    pub fn unhandled_panic(&mut self, behavior: UnhandledPanic) -> &mut Self {
        let tasks = Rc::get_mut(&mut self.0).filter(|tasks| tasks.pool.is_empty());
        let tasks = tasks.expect("Unhandled Panic behavior modified after starting LocalSet");
        tasks.hooks.get_or_insert_default().on_panic(&behavior);
        self
    }

    fn within<R>(&self, f: impl FnOnce() -> R) -> R {
        let _entered = self.enter();
        let region = if context::may_block() { Region::Blocking } else { Region::Exclusive };
        context::in_region(region, f)
    }

    fn poll_tasks(&self, cx: &Context<'_>) {
        let LocalTasks { pool, hooks, .. } = &*self.0;
        for _ in 0..BATCH {
            let polled = pool.poll_next();
            if let Some(hooks) = hooks {
                hooks.stop_after_panic(pool, "LocalSet is configured to shutdown");
            }
            if !polled {
                return pool.on_ready(cx.waker());
            }
        }
        cx.waker().wake_by_ref();
    }
}

impl Default for LocalSet {
    fn default() -> Self {
        Self::new()
    }
}

impl Future for LocalSet {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.within(|| self.poll_tasks(cx));
        if self.0.pool.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Drop for LocalSet {
    fn drop(&mut self) {
        if self.0.rules == Rules::Ambient {
            ambient::join();
        }
        if sim_kernel::inside() {
            self.within(|| context::as_plain(|| self.0.pool.shutdown()));
        }
    }
}

impl fmt::Debug for LocalSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LocalSet")
    }
}

/// Keeps a [`LocalSet`] current.
pub struct LocalEnterGuard(Option<Rc<LocalTasks>>);

impl Drop for LocalEnterGuard {
    fn drop(&mut self) {
        ENTERED.with(|set| set.replace(self.0.take()));
    }
}

impl fmt::Debug for LocalEnterGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LocalEnterGuard")
    }
}
