//! Each process's environment variables.
//!
//! A process sees those of the real process until it is given, or sets, one of its own. From then
//! on it has a copy. The test's own host always uses the real ones, so what it sets is inherited.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char};
use std::ptr;

use sim_kernel::{HostId, host, is_isolated};

use super::Process;
use crate::with;

type List = *const *const c_char;

unsafe extern "C" {
    static mut environ: List;
}

/// Gives every future process of `host` a variable.
pub fn configure(host: HostId, name: CString, value: CString) {
    with(|os| os.hosts.get(host).variables.borrow_mut().push((name, value)));
}

/// Whether the calling host has a copy.
pub fn is_private() -> bool {
    Process::current().environment.0.borrow().is_some()
}

/// Whether what the calling host sets is its own.
pub fn can_be_private() -> bool {
    host::current() > HostId::TEST
}

/// The value of a variable in the calling host's copy.
pub fn get(name: &[u8]) -> Option<&'static CStr> {
    edit(|variables| Some(&variables.entries[variables.find(name)?][name.len() + 1..]))
}

/// Sets a variable in the calling host's copy, or removes it.
pub fn set(name: &[u8], value: Option<&[u8]>) {
    edit(|variables| variables.set(name, value));
}

/// Empties the calling host's copy.
pub fn clear() {
    edit(|variables| *variables = Variables::of(Vec::new()));
}

fn edit<R>(edit: impl FnOnce(&mut Variables) -> R) -> R {
    with(|os| {
        let (process, shown) = (os.processes.current(), &os.processes.environ);
        let result = process.environment.edit(shown, edit);
        shown.show(&process.environment);
        result
    })
}

struct Variables {
    /// `NAME=value`. Never freed, as in glibc, since a program may keep what `getenv` returns.
    entries: Vec<&'static CStr>,
    /// The same as C sees it, with a null at the end.
    list: Vec<*const c_char>,
}

impl Variables {
    fn of(entries: Vec<&'static CStr>) -> Self {
        let list = entries.iter().map(|entry| entry.as_ptr()).chain([ptr::null()]).collect();
        Self { entries, list }
    }

    fn copy_of(mut list: List) -> Self {
        let mut entries = Vec::new();
        // SAFETY: an environment is null, or C strings up to a null. glibc never frees them.
        unsafe {
            while let Some(&entry) = list.as_ref().filter(|entry| !entry.is_null()) {
                entries.push(CStr::from_ptr(entry));
                list = list.add(1);
            }
        }
        Self::of(entries)
    }

    fn find(&self, name: &[u8]) -> Option<usize> {
        let rest = |entry: &'static CStr| entry.to_bytes().strip_prefix(name);
        self.entries.iter().position(|entry| rest(entry).is_some_and(|rest| rest.starts_with(b"=")))
    }

    fn set(&mut self, name: &[u8], value: Option<&[u8]>) {
        if let Some(at) = self.find(name) {
            self.entries.remove(at);
            self.list.remove(at);
        }
        if let Some(value) = value {
            let entry = CString::new([name, b"=", value].concat()).expect("both were C strings");
            let entry = &*Box::leak(entry.into_boxed_c_str());
            sim_kernel::outside(|| {
                self.list.insert(self.entries.len(), entry.as_ptr());
                self.entries.push(entry);
            });
        }
    }
}

/// The copy of one process, if it has one.
#[derive(Default)]
pub(super) struct Environment(RefCell<Option<Variables>>);

impl Environment {
    pub(super) fn begin(&self, shown: &Environ, given: &[(CString, CString)]) {
        for (name, value) in given {
            self.edit(shown, |variables| variables.set(name.to_bytes(), Some(value.to_bytes())));
        }
    }

    fn edit<R>(&self, shown: &Environ, edit: impl FnOnce(&mut Variables) -> R) -> R {
        // `std::env::vars` reads `environ` without a call. That can only follow the running host
        // if no real thread is looking.
        if is_isolated() {
            host::set_switch_hook(|host| {
                with(|os| os.processes.environ.show(&os.processes.main(host).environment));
            });
        }
        // SAFETY: changing the environment while another thread reads it is already undefined.
        let real = shown.displaced.get().unwrap_or(unsafe { environ });
        // The real variables differ between a run and its replay, which must not move the heap.
        let copy = || sim_kernel::outside(|| Variables::copy_of(real));
        edit(self.0.borrow_mut().get_or_insert_with(copy))
    }
}

/// C's `environ`.
#[derive(Default)]
pub(super) struct Environ {
    /// The real list, while `environ` shows a host's.
    displaced: Cell<Option<List>>,
}

impl Environ {
    fn show(&self, environment: &Environment) {
        self.show_real();
        if let Some(Variables { list, .. }) =
            environment.0.borrow().as_ref().filter(|_| is_isolated())
        {
            // SAFETY: no other thread runs, and the list is shown again after every change.
            self.displaced.set(Some(unsafe { (&raw mut environ).replace(list.as_ptr()) }));
        }
    }

    fn show_real(&self) {
        if let Some(real) = self.displaced.take() {
            // SAFETY: no other thread runs, or nothing would have been displaced.
            unsafe { environ = real };
        }
    }
}

impl Drop for Environ {
    fn drop(&mut self) {
        self.show_real();
    }
}
