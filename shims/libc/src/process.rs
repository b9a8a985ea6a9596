//! A host's process: its id, its end, and the children that it cannot have.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::{FILE, pid_t};
use sim_kernel::process;
use sim_os::pid;

use crate::image;
use crate::real::{Fallible, door, refuse, unsupported};

type Strings = *const *const c_char;

door! {
    fn getpid() -> pid_t {
        pid::of(process::current())
    }

    fn getppid() -> pid_t {
        1
    }

    fn gettid() -> pid_t {
        thread_local!(static ID: Cell<pid_t> = const { Cell::new(0) });
        if ID.get() == 0 {
            ID.set(pid::next());
        }
        ID.get()
    }

    fn exit(code: c_int) -> ! {
        forget_exiting_thread();
        process::exit(code)
    }

    fn _exit(code: c_int) -> ! {
        process::exit(code)
    }

    fn _Exit(code: c_int) -> ! {
        process::exit(code)
    }

    fn quick_exit(code: c_int) -> ! {
        process::exit(code)
    }

    fn fork() -> pid_t {
        no_child("fork")
    }

    fn daemon(_keep_directory: c_int, _keep_streams: c_int) -> c_int {
        no_child("daemon")
    }

    fn system(_command: *const c_char) -> c_int {
        no_child("system")
    }

    fn popen(_command: *const c_char, _mode: *const c_char) -> *mut FILE {
        no_child("popen")
    }

    fn posix_spawn(
        _pid: *mut pid_t,
        program: *const c_char,
        _actions: *const c_void,
        _attributes: *const c_void,
        _arguments: Strings,
        _environment: Strings,
    ) -> c_int {
        // SAFETY: the caller names a program.
        unsafe { no_program("posix_spawn", program) }
    }

    fn posix_spawnp(
        _pid: *mut pid_t,
        program: *const c_char,
        _actions: *const c_void,
        _attributes: *const c_void,
        _arguments: Strings,
        _environment: Strings,
    ) -> c_int {
        // SAFETY: the caller names a program.
        unsafe { no_program("posix_spawnp", program) }
    }

    // glibc would refuse a simulated descriptor here, before the call that says what is wrong.
    fn posix_spawn_file_actions_adddup2(_actions: *mut c_void, _from: c_int, _to: c_int) -> c_int {
        0
    }

    fn execve(_program: *const c_char, _arguments: Strings, _environment: Strings) -> c_int {
        unsupported("execve")
    }

    fn execv(_program: *const c_char, _arguments: Strings) -> c_int {
        unsupported("execv")
    }

    fn execvp(_program: *const c_char, _arguments: Strings) -> c_int {
        unsupported("execvp")
    }
}

fn no_child<T: Fallible>(call: &str) -> T {
    sim_kernel::fail(format!("a simulation cannot start a child process: `{call}` was called"));
    refuse(libc::ENOSYS)
}

unsafe fn no_program(call: &str, program: *const c_char) -> c_int {
    // SAFETY: the caller gives a C string.
    let program = unsafe { std::ffi::CStr::from_ptr(program) };
    sim_kernel::fail(format!(
        "a simulation cannot start a child process: `{call}` was called for {program:?}"
    ));
    libc::ENOSYS
}

/// `std::process::exit` lets one thread through in the life of a real process, and stops any other
/// for ever. It remembers that thread by the address of its `errno`, in a private static. Here the
/// real process lives on, so the static is found by that value and cleared for the next host.
fn forget_exiting_thread() {
    /// A thread of another run that exits before this is done is stopped, so it has to be quick.
    static FOUND: OnceLock<Vec<&AtomicUsize>> = OnceLock::new();

    // SAFETY: every thread has an `errno`.
    let this_thread = unsafe { libc::__errno_location() }.addr();
    let remembers = |word: &&AtomicUsize| word.load(Relaxed) == this_thread;
    let search = || {
        let words = image::statics().iter().flat_map(|segment| {
            let start = segment.start.next_multiple_of(size_of::<usize>());
            (start..segment.end).step_by(size_of::<usize>())
        });
        // SAFETY: each word is aligned, and lies in a page that is mapped for good. It is only
        // written if it holds this thread's address, which no read-only relocation does.
        let words = words.map(|address| unsafe { AtomicUsize::from_ptr(address as *mut usize) });
        let found: Vec<_> = words.filter(remembers).collect();
        // C code that calls `exit` has not been through `std`.
        (!found.is_empty()).then(|| FOUND.get_or_init(|| found))
    };
    let words = FOUND.get().or_else(|| sim_kernel::outside(search));
    words.into_iter().flatten().copied().filter(remembers).for_each(|word| word.store(0, Relaxed));
}
