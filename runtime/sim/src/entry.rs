//! Running a program's `main` as a host's process.

use std::cell::UnsafeCell;
use std::ffi::{CString, OsStr};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::{ExitCode, Termination};
use std::rc::Rc;
use std::{future, thread};

use sim_kernel::thread::STACK_SIZE;
use sim_kernel::{End, Statics, host, image};

use crate::{Host, HostBuilder};

/// With one, no two of a service's tasks could race.
const CORES: usize = 2;

impl HostBuilder {
    /// Adds arguments. On the host, `std::env::args` gives its name and then these.
    ///
    /// # Panics
    /// If one has a NUL, or if statics are shared, as they are under [`Builder`](crate::Builder):
    /// `std` keeps the arguments in one.
    #[track_caller]
    pub fn args(self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> HostBuilder {
        assert!(
            image::statics() == Statics::Private,
            "`args` needs a host with statics of its own, so it works in a `#[sim::test]` without \
             `statics = \"shared\"`, and not under `sim::Builder`"
        );
        let mut strings = Vec::new();
        for argument in arguments {
            let Ok(string) = CString::new(argument.as_ref().as_bytes()) else {
                panic!("the argument {:?} has a NUL", argument.as_ref())
            };
            strings.push(string);
        }
        self.setup(move |id| image::add_arguments(id, strings))
    }

    /// Starts the host, and calls `main` on its main thread now and at every restart.
    ///
    /// It may be a `#[tokio::main]` function. When it returns the process exits, with the code
    /// that a real one would have.
    ///
    /// ```
    /// # sim::Builder::new().run(|| async {
    /// let job = sim::host("job").main(|| std::process::ExitCode::SUCCESS);
    /// assert!(job.exited().await.success());
    /// # }).unwrap();
    /// ```
    ///
    /// # Panics
    /// If another host has the same name.
    #[track_caller]
    pub fn main<T: Termination>(mut self, main: impl Fn() -> T + 'static) -> Host {
        self.cores.get_or_insert(CORES);
        let main = Rc::new(UnsafeCell::new(main));
        self.boot(move || {
            let main = Main(main.clone());
            let thread = thread::Builder::new().name("main".into()).stack_size(STACK_SIZE);
            thread.spawn(move || main.run()).expect("a new process can start a thread");
            future::pending::<()>()
        })
    }
}

/// Every boot calls the same function, and one that was killed never gives it back.
struct Main<F>(Rc<UnsafeCell<F>>);

// SAFETY: simulated threads take turns, and a boot's closure is likewise called on any of them.
unsafe impl<F> Send for Main<F> {}

impl<F: Fn() -> T, T: Termination> Main<F> {
    fn run(self) {
        // SAFETY: only the threads of earlier boots have used it, and they never run again.
        let main = unsafe { &mut *self.0.get() };
        sim_os::process::pthread::become_main();
        image::adopt(host::current(), main);
        // An exit in the middle of a panic fails the run, unless the host allows panics.
        let _panicked = scopeguard::guard((), |()| exit(End::PANIC_CODE));
        let code = main().report();
        exit((0..=u8::MAX).find(|&number| ExitCode::from(number) == code).map_or(1, i32::from))
    }
}

/// Does what Rust's runtime does after `main`.
fn exit(code: i32) -> ! {
    let _ = io::stdout().flush();
    // SAFETY: it ends the simulated process alone.
    unsafe { libc::exit(code) }
}
