//! Simulated machines, and the faults of their processes.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use sim_kernel::layer::Aspect;
use sim_kernel::task::Spawn;
use sim_kernel::{End, HostId, host as kernel, image, require};

use crate::JoinHandle;

/// The longest name that DNS allows.
const MAX_NAME: usize = 253;
const MAX_CORES: usize = 1 << 16;
const SPEEDS: std::ops::RangeInclusive<f64> = 1e-6..=1e3;

/// Describes a new host, which other hosts reach by `name`.
///
/// ```
/// # use std::net::{TcpListener, TcpStream};
/// # sim::Builder::new().run(|| async {
/// let db = sim::host("db").cores(2).boot(|| async { TcpListener::bind("0.0.0.0:80")?.accept() });
/// db.listening(80).await;
/// assert_eq!(TcpStream::connect("db:80").unwrap().peer_addr().unwrap().ip(), db.ip());
/// # }).unwrap();
/// ```
///
/// # Panics
/// If the name is empty, too long, or has spaces or control characters.
#[track_caller]
pub fn host(name: &str) -> HostBuilder {
    require("`sim::host`");
    let printable = !name.chars().any(|c| c.is_whitespace() || c.is_control());
    assert!(
        printable && (1..=MAX_NAME).contains(&name.len()),
        "the host name {name:.300?} is not 1 to {MAX_NAME} bytes without spaces"
    );
    HostBuilder { name: name.into(), cores: None, setup: Vec::new() }
}

/// A host that has not been started yet. See [`host()`].
#[must_use = "a host exists only once `start` or `boot` is called"]
pub struct HostBuilder {
    name: Arc<str>,
    pub(crate) cores: Option<usize>,
    setup: Vec<Box<dyn FnOnce(HostId)>>,
}

impl HostBuilder {
    /// How many polls and threads can run at once. The default is 1, or 2 for a [`main`](Self::main).
    ///
    /// # Panics
    /// Unless it is from 1 to 65,536.
    #[track_caller]
    pub fn cores(self, cores: usize) -> HostBuilder {
        assert!((1..=MAX_CORES).contains(&cores), "a host has 1 to {MAX_CORES} cores, not {cores}");
        HostBuilder { cores: Some(cores), ..self }
    }

    /// How fast its cores are. See [`Host::set_speed`].
    #[track_caller]
    pub fn speed(self, factor: f64) -> HostBuilder {
        check_speed(factor);
        self.setup(move |id| kernel::set_speed(id, factor))
    }

    /// Calls `f` when the host exists, before it first starts.
    pub(crate) fn setup(mut self, f: impl FnOnce(HostId) + 'static) -> HostBuilder {
        self.setup.push(Box::new(f));
        self
    }

    /// Starts the host with nothing running.
    ///
    /// # Panics
    /// If another host has the same name.
    #[track_caller]
    pub fn start(self) -> Host {
        let host = self.add();
        kernel::start(host.id);
        host
    }

    /// Starts the host, and calls `boot` on it now and at every restart.
    ///
    /// The future plays the part of `main`: when it returns the process ends, with its tasks and
    /// threads. After an error the code is 1: see [`Host::exited`].
    ///
    /// # Panics
    /// If another host has the same name.
    #[track_caller]
    pub fn boot<F>(self, mut boot: impl FnMut() -> F + 'static) -> Host
    where
        F: Future<Output: BootOutput> + 'static,
    {
        let host = self.add();
        kernel::set_boot(host.id, move || {
            let future = boot();
            async move { future.await.into_result() }
        });
        kernel::start(host.id);
        host
    }

    #[track_caller]
    pub(crate) fn add(self) -> Host {
        sim_os::env::prepare();
        let id = match kernel::add(&self.name, self.cores.unwrap_or(1)) {
            Ok(id) => id,
            Err(taken) => panic!("{taken}"),
        };
        self.setup.into_iter().for_each(|setup| setup(id));
        Host { id, name: self.name }
    }
}

impl fmt::Debug for HostBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostBuilder").field("name", &self.name).finish_non_exhaustive()
    }
}

/// What a boot future may return: `()`, or a `Result`.
pub trait BootOutput {
    /// The error, as the report shows it.
    fn into_result(self) -> Result<(), String>;
}

impl BootOutput for () {
    fn into_result(self) -> Result<(), String> {
        Ok(())
    }
}

/// For a future that never returns, such as one that ends in `loop`.
impl BootOutput for <fn() -> ! as never::Returns>::Type {
    fn into_result(self) -> Result<(), String> {
        self
    }
}

impl<T, E: fmt::Debug> BootOutput for Result<T, E> {
    fn into_result(self) -> Result<(), String> {
        self.map(drop).map_err(|error| format!("{error:?}"))
    }
}

/// Names the type `!`, which stable Rust allows only as a return type.
mod never {
    pub trait Returns {
        type Type;
    }

    impl<T> Returns for fn() -> T {
        type Type = T;
    }
}

/// A simulated machine. Dropping it stops nothing.
///
/// ```
/// # use std::{cell::Cell, rc::Rc, time::Duration};
/// # sim::Builder::new().run(|| async {
/// let boots = Rc::new(Cell::new(0));
/// let counted = boots.clone();
/// let db = sim::host("db").boot(move || {
///     counted.set(counted.get() + 1);
///     std::future::pending::<()>()
/// });
/// sim::sleep(Duration::from_secs(1)).await;
///
/// db.crash();
/// assert!(db.spawn(async {}).await.is_err());
/// db.restart();
/// sim::sleep(Duration::from_secs(1)).await;
/// assert_eq!(boots.get(), 2);
/// # }).unwrap();
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Host {
    pub(crate) id: HostId,
    name: Arc<str>,
}

impl Host {
    /// The host that the caller runs on. The test's body runs on one named `test`.
    #[track_caller]
    pub fn current() -> Host {
        require("`Host::current`");
        let id = kernel::current();
        Host { id, name: kernel::name(id).into() }
    }

    /// The name that it resolves by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its id, once it is known that `call` can use it.
    #[track_caller]
    pub(crate) fn id_for(&self, call: &str) -> HostId {
        require(call);
        assert!(self.id.index() < kernel::count(), "{self:?} belongs to another simulation");
        self.id
    }

    /// Starts a task on this host, now. Dropping the handle lets the task run on.
    ///
    /// Awaiting the handle gives an error if the task panicked, or if the host was down or died.
    #[track_caller]
    pub fn spawn<F: Future + 'static>(&self, mut future: F) -> JoinHandle<F::Output> {
        let id = self.id_for("`Host::spawn`");
        image::adopt(id, &mut future);
        Spawn::new().host(id).pinned().spawn(future)
    }

    /// Whether its process is running, or paused.
    #[track_caller]
    pub fn is_up(&self) -> bool {
        kernel::is_up(self.id_for("`Host::is_up`"))
    }

    /// For how long its cores have been busy, summed, across restarts.
    #[track_caller]
    pub fn cpu_time(&self) -> Duration {
        kernel::cpu_time(self.id_for("`Host::cpu_time`"))
    }

    /// Sets how fast its cores are: at 0.5 all work takes twice as long, including the rest of
    /// what is in progress. The default is 1.0.
    ///
    /// # Panics
    /// Unless `factor` is from a millionth to a thousand.
    #[track_caller]
    pub fn set_speed(&self, factor: f64) {
        check_speed(factor);
        let id = self.id_for("`Host::set_speed`");
        kernel::overrule(id, Aspect::Speed, |id| kernel::set_speed(id, factor));
    }

    /// Kills its process: sockets close, and the page cache survives.
    #[track_caller]
    pub fn crash(&self) {
        kernel::overrule(self.id_for("`Host::crash`"), Aspect::Life, |id| {
            kernel::stop(id, End::Crash)
        });
    }

    /// Kills the machine: it falls silent, and writes that were not synced may be lost.
    #[track_caller]
    pub fn power_cut(&self) {
        kernel::overrule(self.id_for("`Host::power_cut`"), Aspect::Life, |id| {
            kernel::stop(id, End::PowerCut)
        });
    }

    /// Boots it again, after crashing it if it is up.
    #[track_caller]
    pub fn restart(&self) {
        kernel::restart(self.id_for("`Host::restart`"));
    }

    /// Freezes its process, as `SIGSTOP` does. Its clocks and its network stack go on.
    #[track_caller]
    pub fn pause(&self) {
        kernel::overrule(self.id_for("`Host::pause`"), Aspect::Pause, kernel::pause);
    }

    /// Lets it go on after [`Host::pause`].
    #[track_caller]
    pub fn resume(&self) {
        kernel::resume(self.id_for("`Host::resume`"));
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Host").field(&self.name).finish()
    }
}

#[track_caller]
fn check_speed(factor: f64) {
    assert!(SPEEDS.contains(&factor), "a host's speed is in {SPEEDS:?}, and {factor} is not");
}
