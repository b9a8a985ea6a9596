//! Environment variables.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;

use sim_os::env;

use crate::real::{door, refuse};

door! {
    fn getenv(name: *const c_char) -> *const c_char where (env::is_private()) {
        // SAFETY: the caller gives a C string.
        env::get(unsafe { CStr::from_ptr(name) }.to_bytes()).map_or(ptr::null(), CStr::as_ptr)
    }

    fn secure_getenv(name: *const c_char) -> *const c_char where (env::is_private()) {
        // SAFETY: the argument means the same there.
        unsafe { getenv(name) }
    }

    fn setenv(name: *const c_char, value: *const c_char, replace: c_int) -> c_int
    where (env::can_be_private()) {
        // SAFETY: the caller gives two C strings.
        let (name, value) = unsafe { (valid_name(name), CStr::from_ptr(value).to_bytes()) };
        let Some(name) = name else { return refuse(libc::EINVAL) };
        if replace != 0 || env::get(name).is_none() {
            env::set(name, Some(value));
        }
        0
    }

    fn unsetenv(name: *const c_char) -> c_int where (env::can_be_private()) {
        // SAFETY: the caller gives a C string.
        let Some(name) = (unsafe { valid_name(name) }) else { return refuse(libc::EINVAL) };
        env::set(name, None);
        0
    }

    fn putenv(entry: *mut c_char) -> c_int where (env::can_be_private()) {
        // SAFETY: the caller gives a C string.
        let mut parts = unsafe { CStr::from_ptr(entry) }.to_bytes().splitn(2, |&byte| byte == b'=');
        env::set(parts.next().unwrap_or_default(), parts.next());
        0
    }

    fn clearenv() -> c_int where (env::can_be_private()) {
        env::clear();
        0
    }
}

unsafe fn valid_name<'a>(name: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the caller gives a C string, or null.
    let name = unsafe { CStr::from_ptr(name.as_ref()?) }.to_bytes();
    (!name.is_empty() && !name.contains(&b'=')).then_some(name)
}
