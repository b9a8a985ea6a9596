//! The current-thread scheduler: whoever calls `block_on` drives it.
//!
//! Tests depend on the order in which tokio's does things, so this keeps it: the future that is
//! blocked on, if it was woken; then up to `event_interval` tasks; then timers; then whoever
//! yielded, latest first.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use scopeguard::defer;
use sim_kernel::{Cpu, Pool, clock, cpu, host, thread};

use super::built::Built;
use super::threads::call;
use super::{Handle, current};
use crate::clock::{Clock, Idle, whole_milliseconds};
use crate::park::{self, Notify};
use crate::{context, coop, lock};

/// How long a paused clock waits for what may be on its way over the simulated network before it
/// jumps to the next timer. On a real loopback interface nothing is ever on its way.
const IN_FLIGHT: Duration = Duration::from_millis(1);

/// The hosts that every simulation has: that of `sim::shared`, and the test's.
const STANDING_HOSTS: usize = 2;

pub(super) struct CurrentThread {
    pub(super) clock: Clock,
    /// Notified by whatever gives the driver something to do.
    notify: Arc<Notify>,
    /// Whether the future that the driver blocks on has been woken.
    woken: AtomicBool,
    /// While there is a driver: the other callers of `block_on`, who would take over.
    queue: Mutex<Option<Vec<Waker>>>,
}

/// The waker of the future that the driver blocks on.
impl Wake for CurrentThread {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.woken.store(true, Release);
        self.notify.notify_one();
    }
}

impl CurrentThread {
    pub(super) fn new(pool: &Pool, start_paused: bool) -> Arc<Self> {
        let notify = Arc::<Notify>::default();
        pool.on_each_ready(&Waker::from(Arc::clone(&notify)));
        let clock = Clock::new(start_paused, Arc::clone(&notify));
        Arc::new(Self { clock, notify, woken: AtomicBool::new(false), queue: Mutex::new(None) })
    }

    pub(super) fn is_driven(&self) -> bool {
        lock(&self.queue).is_some()
    }

    pub(super) fn block_on(
        self: &Arc<Self>,
        runtime: &Handle,
        mut future: Pin<&mut dyn Future<Output = ()>>,
    ) {
        if !self.become_driver(None) {
            let has_ended = poll_fn(|cx| match self.become_driver(Some(cx.waker())) {
                true => Poll::Ready(false),
                false => future.as_mut().poll(cx).map(|()| true),
            });
            if park::block_on(park::BLOCK_ON, has_ended) {
                return;
            }
        }
        context::with(|thread| thread.deferred.replace(Some(Vec::new())));
        current::with(|current| current.worker.replace(Some((runtime.clone(), 0))));
        defer! {
            wake_deferred();
            context::with(|thread| thread.deferred.take());
            current::with(|current| current.worker.take());
            let queue = lock(&self.queue).take();
            queue.into_iter().flatten().for_each(Waker::wake);
        }
        self.drive(runtime.built().expect("a scheduler belongs to a built runtime"), future);
    }

    /// False if another thread is the driver. Then `waker` is woken when that ends.
    fn become_driver(&self, waker: Option<&Waker>) -> bool {
        let mut queue = lock(&self.queue);
        let Some(waiting) = &mut *queue else {
            *queue = Some(Vec::new());
            return true;
        };
        let waker = waker.filter(|waker| !waiting.iter().any(|known| known.will_wake(waker)));
        waiting.extend(waker.map(sim_kernel::keep_waker));
        false
    }

    fn drive(self: &Arc<Self>, built: &Built, mut future: Pin<&mut dyn Future<Output = ()>>) {
        let waker = Waker::from(Arc::clone(self));
        let mut cx = Context::from_waker(&waker);
        self.woken.store(true, Release);
        let mut polls_in_a_row = 0u32;
        loop {
            if self.woken.swap(false, AcqRel)
                && coop::with_budget(context::FULL, || future.as_mut().poll(&mut cx)).is_ready()
            {
                return;
            }
            let polls = built.counts[0].while_busy(|| poll_tasks(built));
            if !self.has_work(built) {
                polls_in_a_row = 0;
                self.park(built);
                continue;
            }
            // Giving up the core is what charges for polling the future, and Linux would preempt
            // a thread that is never idle.
            polls_in_a_row = polls_in_a_row.saturating_add(polls);
            if polls == 0 || polls_in_a_row >= built.settings.event_interval {
                polls_in_a_row = 0;
                thread::yield_now();
            }
            self.turn();
        }
    }

    fn has_work(&self, built: &Built) -> bool {
        self.woken.load(Acquire)
            || built.pool.ready() > 0
            || context::with(|thread| thread.deferred.borrow().iter().any(|all| !all.is_empty()))
    }

    fn turn(&self) {
        self.clock.turn();
        wake_deferred();
    }

    fn park(&self, built: &Built) {
        call(&built.settings.on_park);
        self.notify.take_permit();
        if !self.has_work(built) {
            built.counts[0].while_parked(|| self.wait(built));
        }
        self.turn();
        call(&built.settings.on_unpark);
    }

    fn wait(&self, built: &Built) {
        let wait =
            |at_most: Option<Duration>| self.notify.wait(park::BLOCK_ON, at_most.map(clock::after));
        match self.clock.idle() {
            // `epoll_wait` counts whole milliseconds from now, and so overshoots the grid.
            Idle::Timer(ahead) if built.settings.io && cpu::mode() == Cpu::Measured => {
                wait(Some(whole_milliseconds(ahead)));
            }
            Idle::Timer(ahead) => _ = wait(Some(ahead)),
            Idle::PausedTimer(ahead) if built.blocking.jobs.is_empty() => {
                let networked = built.has_descriptors() || host::count() > STANDING_HOSTS;
                thread::yield_now();
                if !wait(Some(if networked { IN_FLIGHT } else { Duration::ZERO })) {
                    self.clock.advance(ahead);
                }
            }
            // A paused clock stands still for as long as a blocking job runs.
            Idle::Wake | Idle::PausedTimer(_) => _ = wait(None),
        }
    }
}

/// Returns how many it polled.
fn poll_tasks(built: &Built) -> u32 {
    for polls in 0..built.settings.event_interval {
        let polled = built.pool.poll_next();
        if let Some(hooks) = &built.settings.task_hooks {
            hooks.stop_after_panic(&built.pool, "runtime is configured to shut down");
        }
        if !polled {
            return polls;
        }
    }
    built.settings.event_interval
}

fn wake_deferred() {
    while let Some(waker) = context::with(|thread| thread.deferred.borrow_mut().as_mut()?.pop()) {
        // This also runs while unwinding, and the others must be woken whatever one waker does.
        _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
    }
}
