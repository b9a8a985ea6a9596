//! Starting children of a host's process.
//!
//! The ambient simulation's children are real, and glibc starts those.

use std::ffi::{CStr, CString, c_char, c_int, c_short};
use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;

use libc::{mode_t, pid_t, posix_spawn_file_actions_t, posix_spawnattr_t, sigset_t};
use sim_os::fd::Result;
use sim_os::process::Process;
use sim_ptrace::{Invocation, Spawn, Step};

use crate::bridge;
use crate::real::{answer, door, store};

type Strings = *const *const c_char;
type Actions = *mut posix_spawn_file_actions_t;

/// The steps in a list of file actions. They take the place of glibc's own, which is private and
/// has no room for our descriptors.
///
/// # Safety
///
/// Our `posix_spawn_file_actions_init` has set `actions` up.
unsafe fn steps<'a>(actions: Actions) -> &'a mut Vec<Step> {
    const { assert!(size_of::<Vec<Step>>() <= size_of::<posix_spawn_file_actions_t>()) };
    // SAFETY: as the caller promises.
    unsafe { &mut *actions.cast() }
}

/// Each of these doors adds one step.
macro_rules! file_actions {
    ($($name:ident($($arg:ident: $type:ty),*) => $step:expr;)*) => { door! {$(
        fn $name(actions: Actions, $($arg: $type),*) -> c_int where (!bridge::is_open()) {
            // SAFETY: the caller has set the list up, and gives C strings.
            unsafe { steps(actions).push($step) };
            0
        }
    )*}};
}

file_actions! {
    posix_spawn_file_actions_adddup2(from: c_int, to: c_int) => Step::Duplicate { from, to };
    posix_spawn_file_actions_addclose(fd: c_int) => Step::Close(fd..=fd);
    posix_spawn_file_actions_addclosefrom_np(first: c_int) => Step::Close(first..=c_int::MAX);
    posix_spawn_file_actions_addopen(fd: c_int, path: *const c_char, flags: c_int, mode: mode_t) =>
        Step::Open { fd, path: CStr::from_ptr(path).into(), flags, mode };
    posix_spawn_file_actions_addchdir_np(path: *const c_char) => Step::Enter(CStr::from_ptr(path).into());
    posix_spawn_file_actions_addfchdir_np(fd: c_int) => Step::EnterOpen(fd);
}

door! {
    fn posix_spawn_file_actions_init(actions: Actions) -> c_int where (!bridge::is_open()) {
        // SAFETY: see `steps`.
        unsafe { actions.cast::<Vec<Step>>().write(Vec::new()) };
        0
    }

    fn posix_spawn_file_actions_destroy(actions: Actions) -> c_int where (!bridge::is_open()) {
        // SAFETY: the caller has set the list up.
        drop(std::mem::take(unsafe { steps(actions) }));
        0
    }

    fn posix_spawn(
        pid: *mut pid_t,
        path: *const c_char,
        actions: Actions,
        attributes: *const posix_spawnattr_t,
        arguments: Strings,
        environment: Strings,
    ) -> c_int where (!bridge::is_open()) {
        // SAFETY: the caller keeps the function's contract.
        unsafe { report(describe(path, actions, attributes, arguments, environment).start(), pid) }
    }

    fn posix_spawnp(
        pid: *mut pid_t,
        name: *const c_char,
        actions: Actions,
        attributes: *const posix_spawnattr_t,
        arguments: Strings,
        environment: Strings,
    ) -> c_int where (!bridge::is_open()) {
        // SAFETY: the caller keeps the function's contract.
        unsafe {
            let spawn = describe(name, actions, attributes, arguments, environment);
            let path = sim_os::env::get(c"PATH").map_or(sim_ptrace::DEFAULT_PATH, CStr::to_bytes);
            report(Spawn { search: Some(sim_kernel::outside(|| path.to_vec())), ..spawn }.start(), pid)
        }
    }

    fn system(command: *const c_char) -> c_int where (!bridge::is_open()) {
        if command.is_null() {
            return 1;
        }
        let arguments = [c"sh".as_ptr(), c"-c".as_ptr(), command, std::ptr::null()];
        let (actions, attributes) = (std::ptr::null_mut(), std::ptr::null());
        // SAFETY: the command is a C string, and `environ` a list of them.
        let spawn = unsafe { describe(c"/bin/sh".as_ptr(), actions, attributes, arguments.as_ptr(), environ) };
        answer(spawn.start().and_then(|pid| Process::current().wait_for(pid)).map(ExitStatusExt::into_raw))
    } else if (bridge::can_wait()) {
        // SAFETY: the caller meant to call this very function.
        bridge::aside(|| unsafe { system::real(command) })
    }

    fn fork() -> pid_t where (!bridge::is_open()) {
        answer(sim_ptrace::fork())
    }
}

unsafe extern "C" {
    static mut environ: Strings;
}

/// # Safety
///
/// The arguments are as for `posix_spawn`.
unsafe fn describe(
    path: *const c_char,
    actions: Actions,
    attributes: *const posix_spawnattr_t,
    arguments: Strings,
    environment: Strings,
) -> Spawn {
    /// # Safety
    /// `get` is one of glibc's functions that give an attribute.
    unsafe fn attribute<T>(
        attributes: *const posix_spawnattr_t,
        get: unsafe extern "C" fn(*const posix_spawnattr_t, *mut T) -> c_int,
    ) -> T {
        let mut value = MaybeUninit::zeroed();
        // SAFETY: every attribute is made of integers.
        unsafe {
            attributes.as_ref().map(|attributes| get(attributes, value.as_mut_ptr()));
            value.assume_init()
        }
    }

    // SAFETY: as the caller promises. A set begins with the bits of Linux's 64 signals.
    unsafe {
        let flags: c_short = attribute(attributes, libc::posix_spawnattr_getflags);
        let has = |flag: c_int| c_int::from(flags) & flag != 0;
        let signals = |get| std::mem::transmute_copy::<sigset_t, u64>(&attribute(attributes, get));
        let first = [
            has(libc::POSIX_SPAWN_SETSIGDEF)
                .then(|| Step::Default(signals(libc::posix_spawnattr_getsigdefault))),
            has(libc::POSIX_SPAWN_SETSIGMASK)
                .then(|| Step::Mask(signals(libc::posix_spawnattr_getsigmask))),
            has(libc::POSIX_SPAWN_SETSID.into()).then_some(Step::StartSession),
            has(libc::POSIX_SPAWN_SETPGROUP)
                .then(|| Step::JoinGroup(attribute(attributes, libc::posix_spawnattr_getpgroup))),
        ];
        let then = if actions.is_null() { &[][..] } else { steps(actions) };
        // `environ` shows a host's variables only in an isolated run.
        let own = sim_os::env::entries().filter(|_| environment == environ);
        let invocation = Invocation {
            path: CStr::from_ptr(path).into(),
            arguments: strings(arguments),
            // The real variables differ between a run and its replay, which must not move the heap.
            environment: sim_kernel::outside(|| {
                own.map_or_else(
                    || strings(environment),
                    |own| own.into_iter().map(CString::from).collect(),
                )
            }),
        };
        Spawn {
            invocation,
            search: None,
            steps: first.into_iter().flatten().chain(then.iter().cloned()).collect(),
        }
    }
}

/// # Safety
///
/// `list` is null, or C strings up to a null.
unsafe fn strings(list: Strings) -> Vec<CString> {
    // SAFETY: as the caller promises.
    let string = |index| unsafe { (*list.add(index)).as_ref().map(|first| CStr::from_ptr(first)) };
    if list.is_null() { Vec::new() } else { (0..).map_while(string).map(CString::from).collect() }
}

/// # Safety
///
/// `out` is null or valid.
unsafe fn report(started: Result<pid_t>, out: *mut pid_t) -> c_int {
    // SAFETY: as the caller promises.
    started.map(|pid| unsafe { store(out, pid) }).map_or_else(c_int::from, |()| 0)
}
