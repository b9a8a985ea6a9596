//! Starting, naming and joining threads.
//!
//! A simulated thread's `pthread_t` is a number, not the address that glibc would follow, so every
//! function that takes one has a door here.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::future::pending;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use libc::{clockid_t, cpu_set_t, pid_t, pthread_attr_t, pthread_t, sched_param, timespec};
use sim_image::Single;
use sim_kernel::{Time, ambient, cpu, inside, thread};
use sim_os::clock::{Deadline, deadline};
use sim_os::fd::{Errno, Result};
use sim_os::process::Thread;
use sim_os::process::pthread::{self, edit};
use sim_os::syscall::unsupported;

use super::{code, real_threads};
use crate::machine::{copy_name, sched_getaffinity};
use crate::real::{door, errno, real, store};
use crate::syscall::sys;

/// Far above any address.
const FIRST_ID: pthread_t = 1 << 62;
const MAX_NAME_BYTES: usize = 15;
const GUARD_BYTES: usize = 4096;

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
        code(unsafe { create(attributes, start, argument).map(|id| out.write(id)) })
    } else if (ambient::expects_guests() && !inside()) {
        // SAFETY: the caller meant to call this very function.
        unsafe { real_threads::create(out, attributes, start, argument) }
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
        match unsafe { join(id, Some(Time::ZERO).into(), result) } {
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
        code(unsafe { deadline(clock, at.as_ref().copied()).and_then(|deadline| join(id, deadline, result)) })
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
        if unsafe { sched_getaffinity(0, size, out) } == 0 { 0 } else { errno() }
    }

    fn pthread_getcpuclockid(id: pthread_t, out: *mut clockid_t) -> c_int where (is_simulated(id)) {
        // SAFETY: the caller gives room for a clock's id.
        unsafe { store(out, libc::CLOCK_THREAD_CPUTIME_ID) };
        0
    }

    fn pthread_getschedparam(id: pthread_t, policy: *mut c_int, out: *mut sched_param) -> c_int
    where (is_simulated(id)) {
        // SAFETY: the caller gives room for both.
        unsafe { (store(policy, libc::SCHED_OTHER), store(out, sched_param { sched_priority: 0 })) };
        0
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

    // glibc would signal the real thread, which the executor's threads share.
    fn pthread_kill(id: pthread_t, signal: c_int) -> c_int where (is_simulated(id) || pthread::by_block(id).is_some()) {
        // SAFETY: it takes no pointers.
        signal_thread(id, |pid, tid| unsafe { sys!(SYS_tgkill(pid, tid, signal)) })
    }

    fn pthread_sigqueue(id: pthread_t, signal: c_int, value: u64) -> c_int where (is_simulated(id)) {
        let info = crate::signal::queued(signal, value);
        // SAFETY: the information is a local.
        signal_thread(id, |pid, tid| unsafe { sys!(SYS_rt_tgsigqueueinfo(pid, tid, signal, &raw const info)) })
    }

    fn pthread_cancel(id: pthread_t) -> c_int where (is_simulated(id)) {
        unsupported("pthread_cancel").into()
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
            (true, true) => cpu::uncharged(|| code(join(id, None.into(), result))),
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

/// A thread that has ended, and has not been joined, takes any signal and does nothing.
fn signal_thread(id: pthread_t, send: impl FnOnce(pid_t, pid_t) -> isize) -> c_int {
    let found = match id {
        FIRST_ID.. => edit(id, |record| record.thread.clone()),
        _ if is_own(id) => Ok(Some(Thread::current())),
        _ => Ok(pthread::by_block(id)),
    };
    match found.map(|thread| thread.map(|thread| send(thread.process.pid, thread.tid))) {
        Ok(None | Some(0)) => 0,
        Ok(Some(_)) => errno(),
        Err(errno) => errno.into(),
    }
}

struct Attributes {
    stack_bytes: usize,
    detached: bool,
}

impl Attributes {
    /// # Safety
    /// `attributes` is null or initialised.
    unsafe fn read(attributes: *const pthread_attr_t) -> Self {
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
            stack_bytes: if stack_bytes == 0 {
                sim_kernel::thread::STACK_SIZE
            } else {
                stack_bytes
            },
            detached: state == libc::PTHREAD_CREATE_DETACHED,
        }
    }
}

/// # Safety
/// `start` may be called with `argument` on another thread.
unsafe fn create(attributes: Attributes, start: Start, argument: *mut c_void) -> Result<pthread_t> {
    // Counted across simulations, so that an id left over from one means nothing in the next.
    static NEXT_ID: Single<AtomicU64> = Single::new(AtomicU64::new(FIRST_ID));
    let id = NEXT_ID.fetch_add(1, Relaxed);
    let new = pthread::add(id, attributes.detached)?;

    // SAFETY: it has no preconditions.
    let parent = unsafe { pthread_self() };
    let options = thread::Options { name: None, stack_size: Some(attributes.stack_bytes) };
    thread::spawn(options, move || {
        OWN_ID.set(Some(id));
        new.attach();
        drop(new);
        // The last exit hook to run, so that a join returns after the thread-locals are destroyed.
        thread::at_exit(move || {
            // What is left to run is the destructors of keys.
            thread::run_exit_hooks();
            pthread::finish(id, RESULT.get().expose_provenance());
        });
        let _ = edit(id, |thread| thread.stack = thread::stack());
        // SAFETY: the creator vouches for the function and its argument.
        RESULT.set(unsafe { crate::unwinding::threads::start(parent, start, argument) });
    });
    Ok(id)
}

/// # Safety
/// `out` is null or has room for the result.
unsafe fn join(id: pthread_t, deadline: Deadline, out: *mut *mut c_void) -> Result<()> {
    if is_own(id) {
        return Err(Errno(libc::EDEADLK));
    }
    let result = pthread::join(id, deadline)?;
    // SAFETY: the caller gives room for the result, or null.
    unsafe { store(out, std::ptr::with_exposed_provenance_mut(result)) };
    Ok(())
}
