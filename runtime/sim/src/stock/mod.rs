//! Stock tokio on the simulated system, for plain `cargo test`.
//!
//! A process gets a multi-thread runtime when one of our tasks on it first uses tokio. Its workers
//! are simulated threads, one a core, and our tasks are polled within it from then on.

mod panics;
mod tasks;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::rc::{Rc, Weak};
use std::sync::{Arc, Mutex, Once};
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use sim_kernel::layer::{Layer, Owner, wake_later, with};
use sim_kernel::{End, HostId, ProcessId, cpu, event, host, outside, process, task, thread};
use tokio::runtime::{Builder, EnterGuard, Handle, Runtime};

/// Whether `cargo sim` has replaced tokio. Its root then has a constant that shadows ours.
pub(crate) const SWAPPED: bool = {
    #[allow(dead_code)]
    const __SIMULATED: bool = false;
    {
        #[allow(unused_imports)]
        use tokio::*;
        __SIMULATED
    }
};

/// Prepares the real process. Must be called before a simulation starts.
pub(crate) fn install() {
    static PREPARED: Once = Once::new();
    outside(|| {
        PREPARED.call_once(|| {
            sim_libc::unwinding::follow(panics::recruit);
            if SWAPPED {
                return;
            }
            sim_kernel::set_executor(&tasks::Tasks);
            let lazy = std::thread::spawn(prepare).join().expect("tokio can build a runtime");
            task::set_poll_hook(if lazy { &poll_lazily } else { &poll_within_runtime });
        });
    });
}

/// Needs a thread that has never used tokio. Returns whether first uses can be noticed.
fn prepare() -> bool {
    sim_libc::first_use::watch(|| drop(Handle::try_current()), &on_first_use)
}

/// The first runtime opens a socket pair for signals and keeps it in a static. Where statics outlast
/// a process it has to be a real one, since other hosts and real runtimes will use it too.
pub(crate) fn prepare_signals() {
    static PREPARED: Once = Once::new();
    if SWAPPED
        || sim_kernel::inside() && sim_kernel::image::statics() != sim_kernel::Statics::Shared
    {
        return;
    }
    let build = || drop(Builder::new_current_thread().enable_all().build());
    outside(|| {
        PREPARED.call_once(|| std::thread::spawn(build).join().expect("tokio can build a runtime"))
    });
}

/// Runs `f` for no host, with the runtime that belongs to none.
pub(crate) fn shared<R>(f: impl FnOnce() -> R) -> R {
    if SWAPPED {
        return process::shared(f);
    }
    // A first use within `f` would leave the wrong runtime entered for the rest of the poll.
    drop(Handle::try_current());
    process::shared(|| {
        let handle = current_runtime();
        let _entered = handle.as_deref().map(Handle::enter);
        f()
    })
}

/// How a worker thread stands with tokio.
enum Use {
    Never,
    /// Not before the poll that is in progress.
    NotYet,
    /// Since some point in the poll that is in progress.
    Begun {
        _entered: EnterGuard<'static>,
    },
    Regular,
}

thread_local! {
    static USE: RefCell<ManuallyDrop<Use>> = const { RefCell::new(ManuallyDrop::new(Use::Never)) };
}

fn set_use(new: Use) -> Use {
    ManuallyDrop::into_inner(USE.replace(ManuallyDrop::new(new)))
}

/// The number of tokio's current task. Always `None` before tokio 1.41, whose `try_id` shadows ours.
fn current_task() -> Option<u64> {
    #[allow(dead_code)]
    fn try_id() -> Option<u64> {
        None
    }
    // Asking on a thread that has never used tokio would count as its first use.
    USE.with_borrow(|state| matches!(**state, Use::Begun { .. } | Use::Regular)).then(|| {
        #[allow(unused_imports)]
        use tokio::task::*;
        // The allocator may be the caller.
        let mut text = [b' '; 20];
        write!(&mut text[..], "{}", try_id()?).ok()?;
        str::from_utf8(&text).ok()?.trim_end().parse().ok()
    })?
}

fn poll_lazily(poll: &mut dyn FnMut()) {
    if USE.with_borrow(|state| matches!(**state, Use::Regular)) {
        return poll_within_runtime(poll);
    }
    set_use(Use::NotYet);
    scopeguard::defer! {
        if let Use::NotYet = set_use(Use::Regular) {
            set_use(Use::Never);
        }
    }
    poll();
}

fn on_first_use() {
    if let Use::NotYet = set_use(Use::Regular)
        && let Some(handle) = current_runtime()
    {
        // SAFETY: the guard holds a handle of its own, and borrows this one only in name.
        let guard =
            unsafe { std::mem::transmute::<EnterGuard<'_>, EnterGuard<'static>>(handle.enter()) };
        set_use(Use::Begun { _entered: guard });
    }
}

/// `block_on` rather than `enter`, for the cooperative budget and tokio's rules against blocking.
fn poll_within_runtime(poll: &mut dyn FnMut()) {
    let Some(handle) = current_runtime() else { return poll() };
    handle.block_on(poll_fn(|_| {
        poll();
        Poll::Ready(())
    }));
}

/// `None` if the process died without one.
fn current_runtime() -> Option<Rc<Handle>> {
    let process = process::current();
    let known = with(|Runtimes(all)| all.borrow().get(&process.host)?.handle.upgrade());
    if known.is_some() || process::is_dead() {
        return known;
    }
    let runtime = cpu::untimed(|| build(host::cores(process.host)));
    let handle = Rc::new(runtime.handle().clone());
    let slot = Slot { handle: Rc::downgrade(&handle), running: Some((runtime, handle.clone())) };
    with(|Runtimes(all)| all.borrow_mut().insert(process.host, slot));
    Some(handle)
}

/// A worker that is idle when its process dies runs on, to find the runtime shut down and drop
/// the tasks. One that is busy must not, for it would poll more of them first.
fn build(cores: usize) -> Runtime {
    prepare_signals();
    Builder::new_multi_thread()
        .worker_threads(cores)
        .enable_all()
        .on_thread_park(|| thread::set_lingering(true))
        .on_thread_unpark(|| thread::set_lingering(false))
        .build()
        .expect("the simulated system has all that a runtime needs")
}

struct Slot {
    running: Option<(Runtime, Rc<Handle>)>,
    handle: Weak<Handle>,
}

#[derive(Default)]
struct Runtimes(RefCell<BTreeMap<HostId, Slot>>);

impl Owner for Runtimes {
    const LAYER: Layer = Layer::Tokio;

    fn process_started(&self, process: ProcessId) {
        self.0.borrow_mut().remove(&process.host);
    }

    fn process_ended(&self, process: ProcessId, _: End) {
        let running =
            self.0.borrow_mut().get_mut(&process.host).and_then(|slot| slot.running.take());
        let Some((runtime, handle)) = running else { return };
        wake_later(Waker::from(Arc::new(Shutdown(Mutex::new(Some(runtime))))));
        // The destructors of the process's tasks may still use tokio. They run before any event.
        event::schedule(Duration::ZERO, move || drop(handle));
    }
}

/// Shuts a runtime down as soon as no layer's state is borrowed.
struct Shutdown(Mutex<Option<Runtime>>);

impl Wake for Shutdown {
    fn wake(self: Arc<Self>) {
        if let Some(runtime) = self.0.lock().unwrap().take() {
            runtime.shutdown_background();
        }
    }
}
