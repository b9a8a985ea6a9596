//! How a function of the C library is taken over, and how the real one is reached.
//!
//! A *door* is our definition of such a function. The linker prefers it to glibc's, so the whole
//! process comes through it: before `main`, while a thread exits, and outside any simulation.
//! The way out to the real function therefore takes no lock and needs nothing set up.
//!
//! A variadic function is declared with its longest list of arguments. On x86-64 and aarch64
//! Linux, integers and pointers travel the same way whether or not they are variadic; those that
//! the caller left out hold garbage, which is handed on and ignored.

use std::ffi::{CStr, c_int, c_long, c_void};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use sim_image::{Image, Single};

/// Defines doors.
///
/// ```text
/// door! {
///     fn clearenv() -> c_int where (env::is_private()) {
///         env::clear();
///         0
///     }
/// }
/// ```
///
/// The body runs inside a simulation, if the optional `where` condition holds, and is not charged
/// as the user's CPU time. Otherwise the call goes to glibc,
/// which `clearenv::real()` also reaches.
/// With `as well if (condition)` the body also answers some of those calls, and so does an
/// `else if (condition) { .. }` after it.
macro_rules! door {
    ($(
        $(#[$attribute:meta])*
        fn $name:ident($($arg:ident: $type:ty),* $(,)?) $(-> $result:ty)?
        $(where ($condition:expr))? $(as well if ($also:expr))?
        $body:block $(else if ($otherwise:expr) $stand_in:block)?
    )*) => {$(
        $crate::real::real! { fn $name($($arg: $type),*) $(-> $result)?; }

        $(#[$attribute])*
        #[unsafe(no_mangle)]
        pub(crate) unsafe extern "C" fn $name($($arg: $type),*) $(-> $result)? {
            if sim_kernel::is_callable() $(&& $condition)? $(|| $also)? {
                sim_kernel::cpu::uncharged(|| $body)
            } $(else if $otherwise $stand_in)? else {
                // SAFETY: the caller meant to call this very function.
                unsafe { $name::real($($arg),*) }
            }
        }
    )*};
}
pub(crate) use door;

/// Defines doors that, in a simulation, are another door under a different name.
macro_rules! aliases {
    ($(fn $name:ident($($arg:ident: $type:ty),* $(,)?) -> $result:ty = $call:expr;)*) => {
        $crate::real::door! {$(
            fn $name($($arg: $type),*) -> $result {
                // SAFETY: the two calls ask the same of their arguments.
                unsafe { $call }
            }
        )*}
    };
}
pub(crate) use aliases;

/// Defines functions that always go on to doors, outside a simulation too.
macro_rules! forwards {
    ($(fn $name:ident($($arg:ident: $type:ty),*) $(-> $result:ty)? = $call:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $type),*) $(-> $result)? {
            // SAFETY: the two calls ask the same of their arguments.
            unsafe { $call }
        }
    )*};
}
pub(crate) use forwards;

/// Declares `name::real(..)`, glibc's own `name`, for a door that is written by hand.
macro_rules! real {
    ($(fn $name:ident($($arg:ident: $type:ty),* $(,)?) $(-> $result:ty)?;)*) => {$(
        #[allow(non_snake_case)]
        pub(crate) mod $name {
            #[allow(unused_imports)]
            use super::*;

            /// # Safety
            /// The arguments are what the function requires.
            #[allow(clippy::too_many_arguments)]
            pub(crate) unsafe fn real($($arg: $type),*) $(-> $result)? {
                type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
                static SYMBOL: $crate::real::Symbol =
                    $crate::real::Symbol::new(concat!(stringify!($name), "\0"));
                // SAFETY: the declaration repeats glibc's, and the caller keeps its contract.
                unsafe {
                    let function: Function = std::mem::transmute(SYMBOL.address());
                    function($($arg),*)
                }
            }
        }
    )*};
}
pub(crate) use real;

real! {
    fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize;
}

/// # Safety
///
/// The arguments are what the system call requires.
pub(crate) unsafe fn real_syscall(number: c_long, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    // SAFETY: as the caller promises.
    unsafe { syscall::real(number, a, b, c, d, e, f) }
}

/// A function of glibc, looked up on first use.
pub(crate) struct Symbol {
    name: &'static CStr,
    address: Single<AtomicPtr<c_void>>,
}

impl Symbol {
    pub(crate) const fn new(name: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else {
            panic!("a symbol's name ends with its only NUL")
        };
        Self { name, address: Single::new(AtomicPtr::new(ptr::null_mut())) }
    }

    #[inline]
    pub(crate) fn address(&self) -> *mut c_void {
        let address = self.address.load(Relaxed);
        // `RTLD_NEXT` goes by the caller, and the loader knows of no copy.
        if address.is_null() { Image::ORIGINAL.run(|| self.look_up()) } else { address }
    }

    /// Threads that race here store the same value. `dlsym` reaches glibc's functions directly,
    /// never through a door, so this does not recurse.
    #[cold]
    fn look_up(&self) -> *mut c_void {
        let saved = errno();
        // SAFETY: the name and the version are C strings.
        let address = sim_kernel::outside(|| unsafe {
            match current_version(self.name) {
                Some(version) => {
                    libc::dlvsym(libc::RTLD_NEXT, self.name.as_ptr(), version.as_ptr())
                }
                None => libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()),
            }
        });
        if address.is_null() {
            self.missing();
        }
        set_errno(saved);
        self.address.store(address, Relaxed);
        address
    }

    /// Goes through C's stdio, because Rust's would need doors that may be missing too.
    fn missing(&self) -> ! {
        unsafe extern "C" {
            fn dprintf(fd: c_int, format: *const std::ffi::c_char, ...) -> c_int;
        }
        let format = c"sim: the C library has no `%s`; a dynamically linked glibc is needed\n";
        // SAFETY: the format takes one C string.
        unsafe { dprintf(libc::STDERR_FILENO, format.as_ptr(), self.name.as_ptr()) };
        std::process::abort()
    }
}

/// Before glibc 2.36, `dlsym(RTLD_NEXT)` picks the *oldest* of a function's versions.
fn current_version(name: &CStr) -> Option<&'static CStr> {
    if cfg!(not(target_arch = "x86_64")) {
        return None;
    }
    match name.to_bytes() {
        b"pthread_cond_broadcast"
        | b"pthread_cond_signal"
        | b"pthread_cond_timedwait"
        | b"pthread_cond_wait" => Some(c"GLIBC_2.3.2"),
        b"pthread_getaffinity_np"
        | b"pthread_setaffinity_np"
        | b"sched_getaffinity"
        | b"sched_setaffinity" => Some(c"GLIBC_2.3.4"),
        b"posix_spawn" | b"posix_spawnp" => Some(c"GLIBC_2.15"),
        b"realpath" => Some(c"GLIBC_2.3"),
        b"timer_create" | b"timer_settime" | b"timer_gettime" | b"timer_getoverrun"
        | b"timer_delete" => Some(c"GLIBC_2.3.3"),
        _ => None,
    }
}

pub(crate) fn errno() -> c_int {
    // SAFETY: every thread has an `errno`.
    unsafe { *libc::__errno_location() }
}

pub(crate) fn set_errno(code: impl Into<c_int>) {
    // SAFETY: every thread has an `errno`.
    unsafe { *libc::__errno_location() = code.into() }
}

/// A C return type with a value that means "failed, see `errno`".
pub(crate) trait Fallible {
    const FAILED: Self;
}

impl Fallible for i32 {
    const FAILED: Self = -1;
}

impl Fallible for i64 {
    const FAILED: Self = -1;
}

impl Fallible for isize {
    const FAILED: Self = -1;
}

impl<T> Fallible for *mut T {
    const FAILED: Self = ptr::null_mut();
}

/// Sets `errno` and gives -1 or null.
pub(crate) fn refuse<T: Fallible>(code: impl Into<c_int>) -> T {
    set_errno(code);
    T::FAILED
}

/// A result the way C reports it.
pub(crate) fn answer<T: Fallible>(result: Result<T, impl Into<c_int>>) -> T {
    result.unwrap_or_else(refuse)
}

/// Writes a result for the caller, unless it wants none.
///
/// # Safety
///
/// `out` is null or has room for a `T`.
pub(crate) unsafe fn store<T>(out: *mut T, value: T) {
    if !out.is_null() {
        // SAFETY: it is not null.
        unsafe { out.write_unaligned(value) };
    }
}
