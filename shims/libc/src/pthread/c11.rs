//! C11's threads, as POSIX's. glibc's own would call its POSIX functions directly, past the doors.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut, without_provenance_mut};

use libc::{pthread_cond_t, pthread_key_t, pthread_mutex_t, pthread_once_t, pthread_t, timespec};

use super::threads::{self, Start};
use crate::real::{real, store};

type Destructor = Option<unsafe extern "C" fn(*mut c_void)>;

/// Defines weak doors, since some libraries bring their own functions of these names.
macro_rules! as_posix {
    ($(fn $name:ident($($arg:ident: $type:ty),*) $(-> $result:ty)? = $call:expr;)*) => {$(
        real! { fn $name($($arg: $type),*) $(-> $result)?; }

        unsafe extern "C" fn $name($($arg: $type),*) $(-> $result)? {
            // SAFETY: in glibc both standards have the same types, and ask the same of them.
            unsafe { if sim_kernel::inside() { $call } else { $name::real($($arg),*) } }
        }

        std::arch::global_asm!(
            concat!(".weak ", stringify!($name), "; .type ", stringify!($name), ", %function"),
            ".balign 4",
            concat!(stringify!($name), ":"),
            #[cfg(target_arch = "x86_64")]
            "jmp {}",
            #[cfg(target_arch = "aarch64")]
            "b {}",
            sym $name,
        );
    )*};
}

/// The linker keeps an object for a name like this, and with it the weak ones.
#[unsafe(no_mangle)]
extern "C" fn sim_has_c11_threads() {}

as_posix! {
    // The routine returns an `int`, in the register that POSIX's returns a pointer in.
    fn thrd_create(out: *mut pthread_t, start: Start, argument: *mut c_void) -> c_int =
        status(threads::pthread_create(out, null(), start, argument));
    fn thrd_current() -> pthread_t = libc::pthread_self();
    fn thrd_detach(id: pthread_t) -> c_int = status(libc::pthread_detach(id));
    fn thrd_exit(result: c_int) -> ! = libc::pthread_exit(without_provenance_mut(result as usize));
    fn thrd_join(id: pthread_t, out: *mut c_int) -> c_int = {
        let mut result = null_mut();
        let code = libc::pthread_join(id, &mut result);
        store(out, result.addr() as c_int);
        status(code)
    };
    fn thrd_sleep(length: *const timespec, left: *mut timespec) -> c_int =
        match libc::clock_nanosleep(libc::CLOCK_REALTIME, 0, length, left) {
            0 => 0,
            libc::EINTR => -1,
            _ => -2,
        };
    fn thrd_yield() = _ = libc::sched_yield();

    fn mtx_lock(mutex: *mut pthread_mutex_t) -> c_int = status(libc::pthread_mutex_lock(mutex));
    fn mtx_trylock(mutex: *mut pthread_mutex_t) -> c_int = status(libc::pthread_mutex_trylock(mutex));
    fn mtx_timedlock(mutex: *mut pthread_mutex_t, at: *const timespec) -> c_int =
        status(libc::pthread_mutex_timedlock(mutex, at));
    fn mtx_unlock(mutex: *mut pthread_mutex_t) -> c_int = status(libc::pthread_mutex_unlock(mutex));

    fn cnd_signal(condition: *mut pthread_cond_t) -> c_int = status(libc::pthread_cond_signal(condition));
    fn cnd_broadcast(condition: *mut pthread_cond_t) -> c_int = status(libc::pthread_cond_broadcast(condition));
    fn cnd_wait(condition: *mut pthread_cond_t, mutex: *mut pthread_mutex_t) -> c_int =
        status(libc::pthread_cond_wait(condition, mutex));
    fn cnd_timedwait(condition: *mut pthread_cond_t, mutex: *mut pthread_mutex_t, at: *const timespec) -> c_int =
        status(libc::pthread_cond_timedwait(condition, mutex, at));

    fn call_once(once: *mut pthread_once_t, routine: extern "C" fn()) = _ = libc::pthread_once(once, routine);
    fn tss_create(out: *mut pthread_key_t, destructor: Destructor) -> c_int =
        status(libc::pthread_key_create(out, destructor));
    fn tss_delete(key: pthread_key_t) = _ = libc::pthread_key_delete(key);
    fn tss_set(key: pthread_key_t, value: *const c_void) -> c_int = status(libc::pthread_setspecific(key, value));
}

/// `thrd_success`, `thrd_busy`, `thrd_error`, `thrd_nomem` or `thrd_timedout`.
fn status(code: c_int) -> c_int {
    match code {
        0 => 0,
        libc::EBUSY => 1,
        libc::ENOMEM => 3,
        libc::ETIMEDOUT => 4,
        _ => 2,
    }
}
