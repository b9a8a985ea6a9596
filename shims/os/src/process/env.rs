//! Each process's environment variables.
//!
//! The test's own host has the real ones, and what it reads of them goes into the replay line. Any
//! other starts with a few of its own, then those that the test has set, then those it was given.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::rc::Rc;

use sim_kernel::{HostId, host, is_isolated, outside, trace};

use crate::with;

const STANDARD: [&CStr; 4] = [
    c"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    c"HOME=/tmp",
    c"LANG=C.UTF-8",
    c"TZ=UTC",
];

/// The real variables that every host gets, for they are how a failure is looked into.
const PASSED_ON: [&CStr; 3] = [c"RUST_LOG", c"RUST_BACKTRACE", c"RUST_LIB_BACKTRACE"];

type List = *const *const c_char;

unsafe extern "C" {
    #[link_name = "environ"]
    static mut SHOWN: List;
}

/// Gives every future process of `host` a variable.
pub fn configure(host: HostId, name: CString, value: CString) {
    with(|os| os.hosts.get(host).variables.borrow_mut().push((name, value)));
}

/// Has the hosts that start from now on get their variables.
pub fn prepare() {
    with(|_| ());
}

/// Whether the calling host has variables of its own.
pub fn is_private() -> bool {
    host::current() > HostId::TEST
}

/// `getenv`.
pub fn get(name: &CStr) -> Option<&'static CStr> {
    let name_bytes = name.to_bytes();
    if is_private() {
        let process = with(|os| os.processes.main(host::current()));
        let variables = process.environment.variables.borrow();
        return Some(&variables.entries[variables.find(name_bytes)?][name_bytes.len() + 1..]);
    }
    with(|os| os.processes.environ.read_real(name))
}

/// Sets a variable of the calling host, or removes it. The test's own host has to change the
/// real one too, and the others follow unless they have made changes or were given that variable.
pub fn set(name: &[u8], value: Option<&[u8]>) {
    with(|os| {
        let (all, here) = (&os.processes, host::current());
        if is_private() {
            let process = all.main(here);
            process.environment.has_changed.set(true);
            return process
                .environment
                .edit(here, &all.environ, |variables| variables.set(name, value));
        }
        outside(|| all.environ.exported.borrow_mut().insert(name.into(), value.map(Into::into)));
        for host in (HostId::TEST.index() + 1..host::count()).map(HostId::from_index) {
            let is_given =
                os.hosts.get(host).variables.borrow().iter().any(|(it, _)| it.to_bytes() == name);
            let process = (host::is_up(host) && !is_given).then(|| all.main(host));
            if let Some(process) = process.filter(|process| !process.environment.has_changed.get())
            {
                process
                    .environment
                    .edit(host, &all.environ, |variables| variables.set(name, value));
            }
        }
    });
}

/// Empties the variables of the calling host, which are its own.
pub fn clear() {
    with(|os| {
        let process = os.processes.main(host::current());
        process.environment.has_changed.set(true);
        process
            .environment
            .edit(process.host, &os.processes.environ, |all| *all = Variables::default());
    });
}

/// `NAME=value` for each variable of the calling host, if they are its own.
pub fn entries() -> Option<Vec<&'static CStr>> {
    let process = is_private().then(|| with(|os| os.processes.main(host::current())))?;
    Some(process.environment.variables.borrow().entries.clone())
}

struct Variables {
    /// `NAME=value`. Never freed, as in glibc, since a program may keep what `getenv` returns.
    entries: Vec<&'static CStr>,
    /// The same as C sees it, with a null at the end.
    list: Vec<*const c_char>,
}

impl Default for Variables {
    fn default() -> Self {
        Self { entries: Vec::new(), list: outside(|| vec![ptr::null()]) }
    }
}

impl Variables {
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
            // Real values differ between a run and its replay, which must not move the heap.
            let entry = outside(|| {
                let entry =
                    CString::new([name, b"=", value].concat()).expect("both were C strings");
                &*Box::leak(entry.into_boxed_c_str())
            });
            self.push(entry);
        }
    }

    fn push(&mut self, entry: &'static CStr) {
        outside(|| {
            self.list.insert(self.entries.len(), entry.as_ptr());
            self.entries.push(entry);
        });
    }
}

/// The variables of one linked process.
#[derive(Default)]
pub(super) struct Environment {
    variables: RefCell<Variables>,
    has_changed: Cell<bool>,
}

impl Environment {
    pub(super) fn begin(&self, host: HostId, environ: &Environ, given: &[(CString, CString)]) {
        if host <= HostId::TEST {
            return;
        }
        self.edit(host, environ, |variables| {
            STANDARD.into_iter().for_each(|entry| variables.push(entry));
            variables.set(b"HOSTNAME", Some(host::name(host).replace('\0', "").as_bytes()));
            for name in PASSED_ON {
                variables.set(name.to_bytes(), environ.read_real(name).map(CStr::to_bytes));
            }
            environ
                .exported
                .borrow()
                .iter()
                .for_each(|(name, value)| variables.set(name, value.as_deref()));
            given
                .iter()
                .for_each(|(name, value)| variables.set(name.to_bytes(), Some(value.to_bytes())));
        });
    }

    fn edit(&self, host: HostId, environ: &Environ, edit: impl FnOnce(&mut Variables)) {
        let variables = &mut *self.variables.borrow_mut();
        environ.shown.show(HostId::TEST);
        edit(variables);
        // `std::env::vars` reads `environ` without a call. That can only follow the running host
        // if no real thread is looking.
        if is_isolated() {
            let mut lists = environ.shown.lists.borrow_mut();
            let length = lists.len().max(host.index() + 1);
            lists.resize(length, None);
            lists[host.index()] = Some(variables.list.as_ptr());
            drop(lists);
            let shown = environ.shown.clone();
            shown.show(host::current());
            host::set_switch_hook(move |host| shown.show(host));
        }
    }
}

/// What C's `environ` points to.
#[derive(Default)]
struct Shown {
    /// By host, what `environ` shows while it runs.
    lists: RefCell<Vec<Option<List>>>,
    /// The real list, while `environ` shows a host's.
    displaced: Cell<Option<List>>,
}

impl Shown {
    #[inline]
    fn show(&self, host: HostId) {
        let own = self.lists.borrow().get(host.index()).copied().flatten();
        // SAFETY: a list is only shown in an isolated run, where no other thread runs, and is shown
        // again after every change.
        unsafe {
            self.displaced.take().inspect(|&real| SHOWN = real);
            self.displaced.set(own.map(|own| (&raw mut SHOWN).replace(own)));
        }
    }
}

/// The real variables.
#[derive(Default)]
pub(super) struct Environ {
    shown: Rc<Shown>,
    /// What the test's own host has set or removed.
    exported: RefCell<BTreeMap<Vec<u8>, Option<Vec<u8>>>>,
    read: RefCell<BTreeSet<Vec<u8>>>,
}

impl Environ {
    fn read_real(&self, name: &CStr) -> Option<&'static CStr> {
        // SAFETY: it gives null, or a C string that glibc never frees.
        let value = outside(|| unsafe {
            libc::getenv(name.as_ptr()).as_ref().map(|at| CStr::from_ptr(at))
        });
        let name = name.to_bytes();
        if self.exported.borrow().contains_key(name) {
            return value;
        }
        // No real proxy can be reached.
        if name.len() > 6
            && name[name.len() - 6..].eq_ignore_ascii_case(b"_proxy")
            && !sim_kernel::ambient::is_on_machine()
        {
            return None;
        }
        if belongs_in_replay(name, value.is_some())
            && outside(|| self.read.borrow_mut().insert(name.into()))
        {
            trace::variable(name, value.map(CStr::to_bytes));
        }
        value
    }
}

impl Drop for Environ {
    fn drop(&mut self) {
        self.shown.lists.take();
        self.shown.show(HostId::TEST);
    }
}

/// Not what the replay's own cargo and shell set, nor what is only set to look into a failure, nor
/// the absence of what std and tokio ask for in every run.
fn belongs_in_replay(name: &[u8], is_set: bool) -> bool {
    let is_given =
        [&b"CARGO"[..], b"NEXTEST", b"SIM_", b"__SIM_"].iter().any(|start| name.starts_with(start));
    match name {
        b"PATH" | b"LD_LIBRARY_PATH" | b"OUT_DIR" | b"RUST_BACKTRACE" | b"RUST_LIB_BACKTRACE" => {
            false
        }
        b"RUST_LOG"
        | b"RUST_MIN_STACK"
        | b"TOKIO_WORKER_THREADS"
        | b"TMPDIR"
        | b"REQUEST_METHOD" => is_set,
        _ => !is_given,
    }
}
