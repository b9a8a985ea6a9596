//! Each host's environment variables.
//!
//! A process sees those of the real process until it is given, or sets, one of its own. From then
//! on it has a copy. The test's own host always uses the real ones, so what it sets is inherited.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::ptr;

use sim_kernel::{HostId, ProcessId, Subsystem, host, is_isolated, with};

type List = *const *const c_char;

unsafe extern "C" {
    static mut environ: List;
}

/// Gives every future process of `host` a variable.
pub fn configure(host: HostId, name: CString, value: CString) {
    with(|all: &mut Environments| all.configured.entry(host).or_default().push((name, value)));
}

/// Whether the calling host has a copy.
pub fn is_private() -> bool {
    with(|all: &mut Environments| all.private.contains_key(&host::current()))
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
    with(|all: &mut Environments| {
        let result = edit(all.private_to(host::current()));
        all.show(host::current());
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

#[derive(Default)]
struct Environments {
    configured: BTreeMap<HostId, Vec<(CString, CString)>>,
    private: BTreeMap<HostId, Variables>,
    /// The real list, while `environ` shows a host's.
    displaced: Cell<Option<List>>,
}

impl Environments {
    fn private_to(&mut self, host: HostId) -> &mut Variables {
        // `std::env::vars` reads `environ` without a call. That can only follow the running host
        // if no real thread is looking.
        if is_isolated() {
            host::set_switch_hook(|host| with(|all: &mut Environments| all.show(host)));
        }
        // SAFETY: changing the environment while another thread reads it is already undefined.
        let real = self.displaced.get().unwrap_or(unsafe { environ });
        // The real variables differ between a run and its replay, which must not move the heap.
        let copy = || sim_kernel::outside(|| Variables::copy_of(real));
        self.private.entry(host).or_insert_with(copy)
    }

    fn show(&self, host: HostId) {
        self.show_real();
        if let Some(variables) = self.private.get(&host).filter(|_| is_isolated()) {
            // SAFETY: no other thread runs, and the list is shown again after every change.
            self.displaced
                .set(Some(unsafe { (&raw mut environ).replace(variables.list.as_ptr()) }));
        }
    }

    fn show_real(&self) {
        if let Some(real) = self.displaced.take() {
            // SAFETY: no other thread runs, or nothing would have been displaced.
            unsafe { environ = real };
        }
    }
}

impl Subsystem for Environments {
    fn process_started(&mut self, ProcessId { host, .. }: ProcessId) {
        self.private.remove(&host);
        for (name, value) in self.configured.get(&host).cloned().unwrap_or_default() {
            self.private_to(host).set(name.to_bytes(), Some(value.to_bytes()));
        }
    }
}

impl Drop for Environments {
    fn drop(&mut self) {
        self.show_real();
    }
}
