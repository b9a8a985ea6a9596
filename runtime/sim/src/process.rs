//! What a host's process is given, and what can happen to it: its environment, its wall clock,
//! signals, and a supervisor.

use std::ffi::{CString, OsStr};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitStatus;
use std::time::{Duration, SystemTime};

use sim_kernel::{cpu, host as kernel, inside, process, require};
use sim_os::{clock, env, signal};

use crate::{Host, HostBuilder};

const DRIFTS: std::ops::RangeInclusive<f64> = -0.5..=1.0;

/// A Unix signal, for [`Host::signal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(i32)]
pub enum Signal {
    /// `SIGHUP`.
    Hangup = 1,
    /// `SIGINT`, which is what Ctrl-C sends.
    Interrupt = 2,
    /// `SIGQUIT`.
    Quit = 3,
    /// `SIGKILL`, which cannot be caught.
    Kill = 9,
    /// `SIGUSR1`.
    User1 = 10,
    /// `SIGUSR2`.
    User2 = 12,
    /// `SIGTERM`.
    Terminate = 15,
}

impl HostBuilder {
    /// Gives the host an environment variable of its own, at every boot.
    ///
    /// # Panics
    /// If the name is empty or has a `=`, or if either has a NUL.
    #[track_caller]
    pub fn env(self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> HostBuilder {
        let (name, value) = (name.as_ref(), value.as_ref());
        let usable = !name.is_empty() && !name.as_bytes().contains(&b'=');
        let (true, Ok(c_name)) = (usable, CString::new(name.as_bytes())) else {
            panic!(
                "{name:?} cannot name an environment variable: it is empty, or has a `=` or a NUL"
            )
        };
        let Ok(c_value) = CString::new(value.as_bytes()) else {
            panic!("the value {value:?} of the environment variable {name:?} has a NUL")
        };
        self.setup(move |host| env::configure(host, c_name, c_value))
    }

    /// Lets each of its processes have at most `limit` descriptors open, as `ulimit -n` would.
    /// By default it is 1,024, which a process may raise to 524,288.
    pub fn open_files(self, limit: u64) -> HostBuilder {
        self.setup(move |host| sim_os::process::limit(host, libc::RLIMIT_NOFILE, limit))
    }

    /// Lets each of its processes allocate at most `bytes`, as `ulimit -d` would. Past that the run
    /// fails, or a [program](Self::exec) gets `ENOMEM`. By default there is no limit.
    pub fn memory(self, bytes: u64) -> HostBuilder {
        self.setup(move |host| sim_os::process::limit(host, libc::RLIMIT_DATA, bytes))
    }

    /// Boots the host again `delay` after its process ends by itself, as a supervisor would.
    ///
    /// That covers an exit with any code, a fatal signal, and the return of the boot future. It
    /// does not cover [`Host::crash`], and it excuses no panic: see [`allow_panics`](Self::allow_panics).
    pub fn restart_after(self, delay: Duration) -> HostBuilder {
        self.setup(move |host| kernel::supervise(host, delay))
    }

    /// Lets a panic there do what it does in production, while the run goes on.
    ///
    /// A task or a thread then dies alone. A panic in `main` or in the boot future ends the process
    /// with code 101.
    pub fn allow_panics(self) -> HostBuilder {
        self.setup(kernel::allow_panics)
    }
}

impl Host {
    /// Waits for its current process to end, or tells how its last one did.
    ///
    /// A failing status fails the run, unless it is collected here or the host has
    /// [`restart_after`](HostBuilder::restart_after). A crash or a power cut reads as `SIGKILL`.
    ///
    /// ```
    /// # sim::Builder::new().run(|| async {
    /// let job = sim::host("job").boot(|| async { Err::<(), _>("no input") });
    /// assert_eq!(job.exited().await.code(), Some(1));
    /// # }).unwrap();
    /// ```
    #[track_caller]
    pub fn exited(&self) -> impl Future<Output = ExitStatus> + Send + Sync + use<> {
        let end = kernel::exited(self.id_for("`Host::exited`"));
        async { end.await.status() }
    }

    /// Sends a signal to its process. If nothing there listens for it, the process ends.
    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        signal::send(self.id_for("`Host::signal`"), signal as i32);
    }

    /// Makes its wall clock jump ahead. `Instant` is not affected.
    #[track_caller]
    pub fn clock_forward(&self, jump: Duration) {
        let host = self.id_for("`Host::clock_forward`");
        change_clocks(|| clock::step(host, jump.as_nanos() as i128));
    }

    /// Makes its wall clock jump back. `Instant` is not affected.
    #[track_caller]
    pub fn clock_back(&self, jump: Duration) {
        let host = self.id_for("`Host::clock_back`");
        change_clocks(|| clock::step(host, -(jump.as_nanos() as i128)));
    }

    /// From now on its clocks gain `rate` seconds a second, or lose them if that is
    /// negative. A poor crystal is off by about `50e-6`. `Instant` and the host's timers follow.
    ///
    /// # Panics
    /// Unless `rate` is from -0.5 to 1.
    #[track_caller]
    pub fn set_clock_drift(&self, rate: f64) {
        assert!(DRIFTS.contains(&rate), "a clock's drift is in {DRIFTS:?}, and {rate} is not");
        let host = self.id_for("`Host::set_clock_drift`");
        change_clocks(|| clock::set_drift(host, (rate * 1e9).round() as i64));
    }
}

/// Makes `date` the true time, from now on. A host whose clock is off stays off by as much.
///
/// A run starts at 2027-01-01 00:00:00 UTC.
///
/// # Panics
/// If `date` is before 1970, which Linux does not allow either.
#[track_caller]
pub fn set_wall_clock(date: SystemTime) {
    require("`sim::set_wall_clock`");
    let since_epoch = since_epoch(date);
    change_clocks(|| clock::set_date(since_epoch));
}

#[track_caller]
pub(crate) fn since_epoch(date: SystemTime) -> Duration {
    match date.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(since_epoch) => since_epoch,
        Err(early) => panic!("the wall clock cannot be set to {:?} before 1970", early.duration()),
    }
}

fn change_clocks(change: impl FnOnce()) {
    cpu::catch_up();
    if !process::is_dead() {
        change();
    }
}

/// The virtual time and the host, such as `12.000350s db`, to begin a log line with.
///
/// It costs no virtual time, and is empty outside a simulation.
///
/// ```
/// # sim::Builder::new().cpu(sim::Cpu::Free).run(|| async {
/// sim::sleep(std::time::Duration::from_millis(1500)).await;
/// assert_eq!(sim::log_prefix().to_string(), "1.500000s test");
/// # }).unwrap();
/// ```
pub fn log_prefix() -> impl fmt::Display {
    let here = inside().then(|| (sim_kernel::clock::now(), kernel::name(kernel::current())));
    fmt::from_fn(move |f| {
        let Some((time, host)) = &here else { return Ok(()) };
        let time = time.since_start();
        write!(f, "{}.{:06}s {host}", time.as_secs(), time.subsec_micros())
    })
}
