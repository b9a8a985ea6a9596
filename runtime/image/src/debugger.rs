//! Showing copies to a debugger, as shared objects in a namespace of their own.
//!
//! The types are those of glibc's `link.h`, which has had namespaces since 2.35.

use std::ffi::{CStr, CString, c_char, c_int};
use std::os::unix::ffi::OsStringExt;
use std::sync::Mutex;
use std::{env, fs, ptr, slice};

use crate::Single;
use crate::elf::Executable;

const DT_DEBUG: usize = 21;

#[repr(C)]
struct Namespace {
    version: c_int,
    objects: *mut Object,
    breakpoint: usize,
    state: c_int,
    loader: usize,
    next: *mut Namespace,
}

#[repr(C)]
struct Object {
    bias: usize,
    name: *const c_char,
    dynamic: usize,
    next: *mut Object,
    previous: *mut Object,
}

struct Ours {
    namespace: &'static mut Namespace,
    executable: CString,
    is_traced: bool,
}

// SAFETY: what the namespace points to is leaked, and changed only through it.
unsafe impl Send for Ours {}

static OURS: Single<Mutex<Option<Ours>>> = Single::new(Mutex::new(None));

/// Whether one was attached when the first copy was made.
pub(crate) fn is_attached() -> bool {
    OURS.lock().unwrap().as_ref().is_some_and(|ours| ours.is_traced)
}

/// It allocates the same with and without a debugger, so that a run is the same under one.
pub(crate) fn announce(executable: &Executable, distance: usize) {
    let mut ours = OURS.lock().unwrap();
    if ours.is_none() {
        *ours = open(executable);
    }
    let Some(ours) = ours.as_mut() else { return };
    let next = ours.namespace.objects;
    ours.namespace.objects = Box::leak(Box::new(Object {
        bias: executable.bias.wrapping_add(distance),
        name: ours.executable.as_ptr(),
        dynamic: executable.span(libc::PT_DYNAMIC, 0).start.wrapping_add(distance),
        next,
        previous: ptr::null_mut(),
    }));
    // SAFETY: objects are never freed. The library is one of glibc's that holds no code.
    unsafe {
        if let Some(next) = next.as_mut() {
            next.previous = ours.namespace.objects;
        }
        // A debugger reads the lists again when the loader has unloaded something.
        if ours.is_traced
            && let Some(library) = libc::dlopen(c"libanl.so.1".as_ptr(), libc::RTLD_NOW).as_mut()
        {
            libc::dlclose(library);
        }
    }
}

/// Adds a namespace to the loader's.
fn open(executable: &Executable) -> Option<Ours> {
    // SAFETY: glibc's version is a C string.
    let version = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) };
    if version < c"2.35" {
        return None;
    }
    let path = CString::new(env::current_exe().ok()?.into_os_string().into_vec()).ok()?;
    let is_traced = !fs::read_to_string("/proc/self/status").ok()?.contains("TracerPid:\t0\n");
    let dynamic = executable.span(libc::PT_DYNAMIC, 0);
    // SAFETY: the segment holds pairs of words, where the loader has left its first namespace.
    let first = unsafe {
        let entries = slice::from_raw_parts(dynamic.start as *const [usize; 2], dynamic.len() / 16);
        (entries.iter().find(|[tag, _]| *tag == DT_DEBUG)?[1] as *mut Namespace).as_mut()?
    };
    first.version = 2;
    let namespace = Box::leak(Box::new(Namespace { objects: ptr::null_mut(), ..*first }));
    first.next = namespace;
    Some(Ours { namespace, executable: path, is_traced })
}
