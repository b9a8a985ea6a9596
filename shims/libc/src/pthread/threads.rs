//! Starting, naming and joining threads.
//!
//! A simulated thread's `pthread_t` is a number, not the address that glibc would follow, so every
//! function that takes one has a door here.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::future::{pending, poll_fn};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Poll, Waker};

use libc::{clockid_t, cpu_set_t, pthread_attr_t, pthread_t, sched_param, timespec};
use sim_kernel::{Subsystem, Time, ambient, cpu, inside, thread, wake_later, with};
use sim_os::fd::{Errno, Result};

use super::{code, real_threads};
use crate::machine::{all_cores, copy_name};
use crate::real::{door, real, unsupported};
use crate::time::{self, store};

/// Far above any address.
const FIRST_ID: pthread_t = 1 << 62;
const MAX_NAME_BYTES: usize = 15;
const GUARD_BYTES: usize = 4096;
const NO_SUCH_THREAD: Errno = Errno(libc::ESRCH);

pub(super) type Start = unsafe extern "C" fn(*mut c_void) -> *mut c_void;

thread_local! {
    /// Set on the threads that `pthread_create` started. Others go by their thread block's address.
    static OWN_ID: Cell<Option<pthread_t>> = const { Cell::new(None) };
    static RESULT: Cell<*mut c_void> = const { Cell::new(std::ptr::null_mut()) };
}

door! {
    fn pthread_create(
        out: *mut pthread_t,
        attributes: *const pthread_attr_t,
        start: Start,
        argument: *mut c_void,
    ) -> c_int {
        const LARGEST_STACK: usize = 1 << 40;
        // SAFETY: the caller gives attributes or null.
        let attributes = unsafe { Attributes::read(attributes) };
        if attributes.stack_bytes > LARGEST_STACK {
            return libc::EAGAIN;
        }
        // SAFETY: the caller gives room for the id, and a function to call.
        unsafe { out.write(create(attributes, start, argument)) };
        0
    } else if (ambient::expects_guests() && !inside()) {
        // SAFETY: the caller meant to call this very function.
        unsafe { real_threads::create(out, attributes, start, argument) }
    }

    // glibc would start a real thread for this, without coming through the door above.
    fn thrd_create(_out: *mut pthread_t, _start: *const c_void, _argument: *mut c_void) -> c_int {
        unsupported("thrd_create")
    }

    fn pthread_self() -> pthread_t where (OWN_ID.get().is_some()) {
        OWN_ID.get().unwrap_or_default()
    }

    fn pthread_exit(result: *mut c_void) -> ! {
        RESULT.set(result);
        thread::run_exit_hooks();
        thread::block_on("nothing: it has called `pthread_exit`", None, pending::<()>());
        unreachable!("a pending future completed")
    }

    fn pthread_tryjoin_np(id: pthread_t, result: *mut *mut c_void) -> c_int where (id >= FIRST_ID) {
        // SAFETY: the caller gives room for the result, or null.
        match unsafe { join(id, Some(Time::ZERO), result) } {
            Err(Errno(libc::ETIMEDOUT)) => libc::EBUSY,
            joined => code(joined),
        }
    }

    fn pthread_timedjoin_np(id: pthread_t, result: *mut *mut c_void, at: *const timespec) -> c_int
    where (id >= FIRST_ID) {
        // SAFETY: the arguments mean the same there.
        unsafe { pthread_clockjoin_np(id, result, libc::CLOCK_REALTIME, at) }
    }

    fn pthread_clockjoin_np(
        id: pthread_t,
        result: *mut *mut c_void,
        clock: clockid_t,
        at: *const timespec,
    ) -> c_int where (id >= FIRST_ID) {
        // SAFETY: the caller gives a deadline, and room for the result or null.
        code(unsafe { time::deadline(clock, at).and_then(|deadline| join(id, deadline, result)) })
    }

    fn pthread_setname_np(id: pthread_t, name: *const c_char) -> c_int where (is_simulated(id)) {
        // SAFETY: the caller gives a C string.
        let name = unsafe { CStr::from_ptr(name) };
        if name.count_bytes() > MAX_NAME_BYTES {
            return libc::ERANGE;
        }
        if is_own(id) {
            thread::set_name(&name.to_string_lossy());
        }
        let _ = edit(id, |thread| thread.name = name.into());
        0
    }

    fn pthread_getname_np(id: pthread_t, out: *mut c_char, room: usize) -> c_int
    where (is_simulated(id)) {
        if room <= MAX_NAME_BYTES {
            return libc::ERANGE;
        }
        let name = edit(id, |thread| thread.name.clone()).unwrap_or_default();
        // SAFETY: the caller gives `room` bytes.
        unsafe { copy_name(name.to_bytes(), out, room) };
        0
    }

    fn pthread_getattr_np(id: pthread_t, out: *mut pthread_attr_t) -> c_int
    where (is_simulated(id)) {
        let (stack, detached) = edit(id, |thread| (thread.stack.clone(), thread.detached))
            .unwrap_or_default();
        let stack = if is_own(id) { thread::stack() } else { stack };
        // SAFETY: the caller gives room for attributes.
        unsafe {
            libc::pthread_attr_init(out);
            libc::pthread_attr_setstack(out, stack.start as *mut c_void, stack.len());
            libc::pthread_attr_setguardsize(out, GUARD_BYTES);
            libc::pthread_attr_setdetachstate(out, detached.into())
        }
    }

    fn pthread_getaffinity_np(id: pthread_t, size: usize, out: *mut cpu_set_t) -> c_int
    where (is_simulated(id)) {
        // SAFETY: the caller gives `size` bytes.
        code(unsafe { all_cores(size, out) }.map(drop))
    }

    fn pthread_getcpuclockid(id: pthread_t, out: *mut clockid_t) -> c_int where (is_simulated(id)) {
        // SAFETY: the caller gives room for a clock's id.
        code(unsafe { store(out, libc::CLOCK_THREAD_CPUTIME_ID) }.map(drop))
    }

    fn pthread_getschedparam(id: pthread_t, policy: *mut c_int, out: *mut sched_param) -> c_int
    where (is_simulated(id)) {
        // SAFETY: the caller gives room for both.
        code(unsafe {
            store(policy, libc::SCHED_OTHER).and(store(out, sched_param { sched_priority: 0 }))
        }.map(drop))
    }

    // The seed picks which thread runs and where, so these three are accepted and change nothing.
    fn pthread_setaffinity_np(id: pthread_t, _size: usize, _cores: *const cpu_set_t) -> c_int
    where (is_simulated(id)) {
        0
    }

    fn pthread_setschedparam(id: pthread_t, _policy: c_int, _priority: *const sched_param) -> c_int
    where (is_simulated(id)) {
        0
    }

    fn pthread_setschedprio(id: pthread_t, _priority: c_int) -> c_int where (is_simulated(id)) {
        0
    }

    fn pthread_kill(id: pthread_t, signal: c_int) -> c_int where (is_simulated(id)) {
        if signal == 0 { 0 } else { not_simulated("pthread_kill") }
    }

    fn pthread_sigqueue(id: pthread_t, _signal: c_int, _value: usize) -> c_int
    where (is_simulated(id)) {
        not_simulated("pthread_sigqueue")
    }

    fn pthread_cancel(id: pthread_t) -> c_int where (is_simulated(id)) {
        not_simulated("pthread_cancel")
    }
}

// A `JoinHandle` may outlive its simulation, so these two look at the id even outside one.
real! {
    fn pthread_join(id: pthread_t, result: *mut *mut c_void) -> c_int;
    fn pthread_detach(id: pthread_t) -> c_int;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_join(id: pthread_t, result: *mut *mut c_void) -> c_int {
    if id >= FIRST_ID && ambient::has_begun() {
        ambient::join();
    }
    // SAFETY: the caller gives a thread, and room for its result or null.
    unsafe {
        match (id >= FIRST_ID, inside()) {
            (true, true) => cpu::uncharged(|| code(join(id, None, result))),
            (true, false) => libc::ESRCH,
            (false, true) => cpu::uncharged(|| real_threads::join(id, result)),
            (false, false) => pthread_join::real(id, result),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_detach(id: pthread_t) -> c_int {
    if inside() && is_simulated(id) {
        let _ = edit(id, |thread| thread.detached = true);
        reap(id);
    } else if id < FIRST_ID {
        // SAFETY: the caller gives a real thread.
        return unsafe { pthread_detach::real(id) };
    }
    0
}

fn is_own(id: pthread_t) -> bool {
    // SAFETY: it has no preconditions.
    id == unsafe { pthread_self() }
}

fn is_simulated(id: pthread_t) -> bool {
    id >= FIRST_ID || is_own(id)
}

fn not_simulated(call: &str) -> c_int {
    unsupported::<c_int>(call);
    libc::ENOSYS
}

struct Attributes {
    stack_bytes: usize,
    detached: bool,
}

impl Attributes {
    unsafe fn read(attributes: *const pthread_attr_t) -> Self {
        /// What glibc takes from the usual `ulimit -s`, which must not affect a run.
        const DEFAULT_STACK_BYTES: usize = 8 << 20;
        unsafe extern "C" {
            fn pthread_attr_getdetachstate(of: *const pthread_attr_t, out: *mut c_int) -> c_int;
        }
        let (mut stack, mut stack_bytes, mut state) = (MaybeUninit::uninit(), 0, 0);
        if !attributes.is_null() {
            // SAFETY: the caller gives initialised attributes.
            unsafe {
                libc::pthread_attr_getstack(attributes, stack.as_mut_ptr(), &mut stack_bytes);
                pthread_attr_getdetachstate(attributes, &mut state);
            }
        }
        Self {
            stack_bytes: if stack_bytes == 0 { DEFAULT_STACK_BYTES } else { stack_bytes },
            detached: state == libc::PTHREAD_CREATE_DETACHED,
        }
    }
}

#[derive(Default)]
struct Thread {
    name: CString,
    stack: Range<usize>,
    detached: bool,
    result: Option<*mut c_void>,
    joiner: Option<Waker>,
}

#[derive(Default)]
struct Threads(BTreeMap<pthread_t, Thread>);

impl Subsystem for Threads {}

fn edit<R>(id: pthread_t, edit: impl FnOnce(&mut Thread) -> R) -> Result<R> {
    with(|threads: &mut Threads| threads.0.get_mut(&id).map(edit).ok_or(NO_SUCH_THREAD))
}

unsafe fn create(attributes: Attributes, start: Start, argument: *mut c_void) -> pthread_t {
    // Counted across simulations, so that an id left over from one means nothing in the next.
    static NEXT_ID: AtomicU64 = AtomicU64::new(FIRST_ID);
    let id = NEXT_ID.fetch_add(1, Relaxed);
    let thread = Thread { detached: attributes.detached, ..Thread::default() };
    with(|threads: &mut Threads| threads.0.insert(id, thread));

    let options = thread::Options { name: None, stack_size: Some(attributes.stack_bytes) };
    thread::spawn(options, move || {
        OWN_ID.set(Some(id));
        thread::at_exit(move || finish(id));
        let _ = edit(id, |thread| thread.stack = thread::stack());
        // SAFETY: the creator vouches for the function and its argument.
        RESULT.set(unsafe { start(argument) });
    });
    id
}

/// The last exit hook to run, so that a join returns after the thread-locals are destroyed.
fn finish(id: pthread_t) {
    cpu::catch_up();
    let _ = edit(id, |thread| {
        thread.result = Some(RESULT.get());
        thread.joiner.take().map(wake_later)
    });
    reap(id);
}

/// Forgets a thread that has ended and that nobody will join.
fn reap(id: pthread_t) {
    if edit(id, |thread| thread.detached && thread.result.is_some()) == Ok(true) {
        with(|threads: &mut Threads| threads.0.remove(&id));
    }
}

unsafe fn join(id: pthread_t, deadline: Option<Time>, out: *mut *mut c_void) -> Result<()> {
    if is_own(id) {
        return Err(Errno(libc::EDEADLK));
    }
    let ended = poll_fn(|context| {
        let state = edit(id, |thread| match thread.result {
            _ if thread.detached => Poll::Ready(Err(Errno::INVAL)),
            Some(result) => Poll::Ready(Ok(result)),
            None => {
                thread.joiner = Some(context.waker().clone());
                Poll::Pending
            }
        });
        state?
    });
    let result = thread::block_on("a thread to end", deadline, ended);
    let result = result.ok_or(Errno(libc::ETIMEDOUT))??;
    with(|threads: &mut Threads| threads.0.remove(&id));
    // SAFETY: the caller gives room for the result, or null.
    let _ = unsafe { store(out, result) };
    Ok(())
}
