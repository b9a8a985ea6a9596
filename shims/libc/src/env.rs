//! Environment variables.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;

use sim_os::env;

use crate::real::{door, refuse};

/// `rdrand` and `rdseed` cannot be trapped, but OpenSSL and its forks, aws-lc among them, let a
/// variable hide them. They may read it before `main`, so it is answered outside a simulation too.
const WITHOUT_RANDOM: &CStr = c"~0x4000000000000000:~0x40000";

/// The C string that a door is asked for.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Wanted(*const c_char);

impl Wanted {
    fn is_features(self) -> bool {
        // SAFETY: both are C strings.
        unsafe { libc::strcmp(self.0, c"OPENSSL_ia32cap".as_ptr()) == 0 }
    }
}

door! {
    fn getenv(name: Wanted) -> *const c_char where (!name.is_features()) {
        // SAFETY: the caller gives a C string.
        env::get(unsafe { CStr::from_ptr(name.0) }).map_or(ptr::null(), CStr::as_ptr)
    } else if (name.is_features()) {
        WITHOUT_RANDOM.as_ptr()
    }

    fn secure_getenv(name: Wanted) -> *const c_char as well if (name.is_features()) {
        // SAFETY: the argument means the same there.
        unsafe { getenv(name) }
    }

    fn setenv(name: *const c_char, value: *const c_char, replace: c_int) -> c_int {
        // SAFETY: the caller gives two C strings.
        unsafe {
            let Some(valid) = valid_name(name) else { return refuse(libc::EINVAL) };
            if replace == 0 && !getenv(Wanted(name)).is_null() {
                return 0;
            }
            env::set(valid, Some(CStr::from_ptr(value).to_bytes()));
            really(|| setenv::real(name, value, 1))
        }
    }

    fn unsetenv(name: *const c_char) -> c_int {
        // SAFETY: the caller gives a C string.
        unsafe {
            let Some(valid) = valid_name(name) else { return refuse(libc::EINVAL) };
            env::set(valid, None);
            really(|| unsetenv::real(name))
        }
    }

    fn putenv(entry: *mut c_char) -> c_int {
        // SAFETY: the caller gives a C string.
        unsafe {
            let mut parts = CStr::from_ptr(entry).to_bytes().splitn(2, |&byte| byte == b'=');
            env::set(parts.next().unwrap_or_default(), parts.next());
            really(|| putenv::real(entry))
        }
    }

    fn clearenv() -> c_int where (env::is_private()) {
        env::clear();
        0
    }
}

/// The test's own host changes the real variables, whose number must not move the heap.
fn really(change: impl FnOnce() -> c_int) -> c_int {
    if env::is_private() { 0 } else { sim_kernel::outside(change) }
}

/// # Safety
/// `name` is null, or a C string that lasts for `'a`.
unsafe fn valid_name<'a>(name: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the caller gives a C string, or null.
    let name = unsafe { CStr::from_ptr(name.as_ref()?) }.to_bytes();
    (!name.is_empty() && !name.contains(&b'=')).then_some(name)
}
