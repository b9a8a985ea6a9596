//! Those of this crate.

use std::ffi::OsStr;
use std::net::IpAddr;
use std::path::Path;
use std::process::*;
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use self::net::Region;
use super::__private::refuse;
use super::types::*;

pub fn chaos<'a>(hosts: impl IntoIterator<Item = &'a Host>) -> Chaos { refuse() }
pub fn host(name: &str) -> HostBuilder { refuse() }
pub fn spawn<F: Future + 'static>(future: F) -> JoinHandle<F::Output> { refuse() }
pub fn sleep(duration: Duration) -> impl Future<Output = ()> + Send + Sync + Unpin { std::future::ready(refuse::<()>()) }
pub async fn yield_now() { refuse() }
pub fn elapsed() -> Duration { refuse() }
pub const fn is_swapped() -> bool { false }
pub fn seed() -> u64 { refuse() }
pub fn digest() -> u64 { refuse() }
pub fn set_buggify(on: bool) { refuse() }
pub fn schedule(delay: Duration, event: impl Event) { refuse() }
pub fn shared<R>(f: impl FnOnce() -> R) -> R { refuse() }
pub fn set_wall_clock(date: SystemTime) { refuse() }
pub fn log_prefix() -> impl fmt::Display { refuse::<String>() }

impl Builder {
    pub fn new() -> Builder { refuse() }
    pub fn seed(self, seed: u64) -> Builder { refuse() }
    pub fn cpu(self, cpu: Cpu) -> Builder { refuse() }
    pub fn time_limit(self, time_limit: Duration) -> Builder { refuse() }
    pub fn profile(self, path: impl AsRef<Path>) -> Builder { refuse() }
    pub fn wall_clock(self, date: SystemTime) -> Builder { refuse() }
    pub fn run<F: Future>(&self, body: impl FnOnce() -> F) -> Result<F::Output, Failure> { refuse() }
}

impl Chaos {
    pub fn only(self, kinds: impl IntoIterator<Item = FaultKind>) -> Chaos { refuse() }
    pub fn with(self, kinds: impl IntoIterator<Item = FaultKind>) -> Chaos { refuse() }
    pub fn without(self, kinds: impl IntoIterator<Item = FaultKind>) -> Chaos { refuse() }
    pub fn max_down(self, count: usize) -> Chaos { refuse() }
    pub fn max_at_once(self, count: usize) -> Chaos { refuse() }
    pub fn pace(self, pace: Duration) -> Chaos { refuse() }
    pub fn stop(&self) { refuse() }
    pub fn faults(&self) -> Vec<Fault> { refuse() }
}

impl Disk {
    pub fn latency(&self, latency: Duration) -> &Disk { refuse() }
    pub fn bandwidth(&self, bytes_per_second: u64) -> &Disk { refuse() }
    pub fn sync_cost(&self, cost: Duration) -> &Disk { refuse() }
    pub fn capacity(&self, bytes: u64) -> &Disk { refuse() }
    pub fn used(&self) -> u64 { refuse() }
    pub fn read_errors(&self, probability: f64) -> &Disk { refuse() }
    pub fn write_errors(&self, probability: f64) -> &Disk { refuse() }
    pub fn sync_errors(&self, probability: f64) -> &Disk { refuse() }
    pub fn bit_rot(&self, probability: f64) -> &Disk { refuse() }
    pub fn stall(&self, duration: Duration) -> &Disk { refuse() }
    pub fn corrupt(&self, path: impl AsRef<Path>, offset: u64) -> io::Result<()> { refuse() }
    pub fn fill_from(&self, folder: impl AsRef<Path>) -> io::Result<()> { refuse() }
    pub fn export_to(&self, folder: impl AsRef<Path>) -> io::Result<()> { refuse() }
    pub fn capture(&self, folder: impl AsRef<Path>) -> io::Result<()> { refuse() }
    pub fn start_from(&self, folder: impl AsRef<Path>) -> io::Result<()> { refuse() }
    pub fn export_on_failure(&self, folder: impl AsRef<Path>) -> &Disk { refuse() }
}

impl Fault {
    pub fn kind(&self) -> FaultKind { refuse() }
    pub fn start(&self) -> Duration { refuse() }
    pub fn hosts(&self) -> &[Host] { refuse() }
}

impl Host {
    pub fn disk(&self, path: impl AsRef<Path>) -> Disk { refuse() }
    pub fn current() -> Host { refuse() }
    pub fn name(&self) -> &str { refuse() }
    pub fn spawn<F: Future + 'static>(&self, future: F) -> JoinHandle<F::Output> { refuse() }
    pub fn is_up(&self) -> bool { refuse() }
    pub fn cpu_time(&self) -> Duration { refuse() }
    pub fn set_speed(&self, factor: f64) { refuse() }
    pub fn crash(&self) { refuse() }
    pub fn power_cut(&self) { refuse() }
    pub fn restart(&self) { refuse() }
    pub fn pause(&self) { refuse() }
    pub fn resume(&self) { refuse() }
    pub fn ip(&self) -> IpAddr { refuse() }
    pub fn ipv6(&self) -> IpAddr { refuse() }
    pub fn restart_at_new_address(&self) { refuse() }
    pub fn listening(&self, port: u16) -> impl Future<Output = ()> + Send + use<> { std::future::ready(refuse::<()>()) }
    pub fn set_bandwidth(&self, bytes_per_second: u64) { refuse() }
    pub fn signal(&self, signal: Signal) { refuse() }
    pub fn clock_forward(&self, jump: Duration) { refuse() }
    pub fn clock_back(&self, jump: Duration) { refuse() }
    pub fn set_clock_drift(&self, rate: f64) { refuse() }
    pub fn exited(&self) -> impl Future<Output = ExitStatus> + Send + Sync + use<> { std::future::ready(refuse()) }
}

impl HostBuilder {
    pub fn disk(self, path: impl AsRef<Path>) -> HostBuilder { refuse() }
    pub fn share_files(self, path: impl AsRef<Path>) -> HostBuilder { refuse() }
    pub fn args(self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> HostBuilder { refuse() }
    pub fn main<T: Termination>(self, main: impl Fn() -> T + 'static) -> Host { refuse() }
    pub fn cores(self, cores: usize) -> HostBuilder { refuse() }
    pub fn speed(self, factor: f64) -> HostBuilder { refuse() }
    pub fn start(self) -> Host { refuse() }
    pub fn boot<F>(self, boot: impl FnMut() -> F + 'static) -> Host where F: Future<Output: BootOutput> + 'static { refuse() }
    pub fn address(self, ip: impl Into<IpAddr>) -> HostBuilder { refuse() }
    pub fn region(self, region: Region) -> HostBuilder { refuse() }
    pub fn bandwidth(self, bytes_per_second: u64) -> HostBuilder { refuse() }
    pub fn env(self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> HostBuilder { refuse() }
    pub fn open_files(self, limit: u64) -> HostBuilder { refuse() }
    pub fn memory(self, bytes: u64) -> HostBuilder { refuse() }
    pub fn restart_after(self, delay: Duration) -> HostBuilder { refuse() }
    pub fn exec(self, command: &Command) -> Host { refuse() }
    pub fn prepare<S, F>(self, set_up: S) -> HostBuilder where S: FnOnce() -> F + Send + 'static, F: Future<Output: crate::BootOutput> + 'static { refuse() }
    pub fn strace(self) -> HostBuilder { refuse() }
    pub fn allow_panics(self) -> HostBuilder { refuse() }
}

pub mod cpu {
    use super::*;

    #[derive(Clone, Debug)]
    pub struct Profile { pub elapsed: Duration, pub hosts: Vec<HostProfile>, pub sites: Vec<SiteProfile> }
    #[derive(Clone, Debug)]
    pub struct HostProfile {
        pub name: String, pub cores: usize, pub cpu_time: Duration, pub utilisation: f64,
        pub timeline: Vec<f64>, pub interval: Duration, pub queued: Duration, pub longest_queued: Duration,
    }
    #[derive(Clone, Debug)]
    pub struct SiteProfile { pub location: Site, pub polls: u64, pub total: Duration, pub longest: Duration }

    displayed!(Profile);

    impl Profile {
        pub fn host(&self, name: &str) -> Option<&HostProfile> { refuse() }
    }

    pub fn spend(duration: Duration) { refuse() }
    pub fn untimed<R>(f: impl FnOnce() -> R) -> R { refuse() }
    pub fn profile() -> Profile { refuse() }
}

pub mod history {
    use std::hash::Hash;
    use std::marker::PhantomData;

    use super::*;

    pub trait Model: Clone + Eq + Hash {
        type Op: fmt::Debug;
        type Answer: fmt::Debug + PartialEq;
        fn apply(&mut self, op: &Self::Op) -> Self::Answer;
        fn key(op: &Self::Op) -> impl Ord {}
    }

    #[derive(Clone, Debug)]
    pub struct History<M: Model>(PhantomData<fn(M)>);
    #[derive(Debug)]
    pub struct Call<M: Model>(PhantomData<fn(M)>);

    impl<M: Model> Call<M> {
        pub fn end(self, answer: M::Answer) { refuse() }
        pub fn refused(self) { refuse() }
    }

    impl<M: Model> History<M> {
        pub fn new(initial: M) -> Self { refuse() }
        pub fn begin(&self, op: M::Op) -> Call<M> { refuse() }
        pub fn check(&self) { refuse() }
    }
}

pub mod net {
    use super::*;

    opaque!(Link, Name, Region);
    impl Copy for Region {}

    pub trait Hosts {}
    impl<T: ?Sized> Hosts for T {}

    pub fn region(name: &str) -> Region { refuse() }
    pub fn link(a: impl Hosts, b: impl Hosts) -> Link { refuse() }
    pub fn link_one_way(from: impl Hosts, to: impl Hosts) -> Link { refuse() }
    pub fn all_links() -> Link { refuse() }
    pub fn partition(a: impl Hosts, b: impl Hosts) { refuse() }
    pub fn partition_one_way(from: impl Hosts, to: impl Hosts) { refuse() }
    pub fn heal(a: impl Hosts, b: impl Hosts) { refuse() }
    pub fn heal_all() { refuse() }
    pub fn reset_connections(a: impl Hosts, b: impl Hosts) { refuse() }
    pub fn hold(a: impl Hosts, b: impl Hosts) { refuse() }
    pub fn release(a: impl Hosts, b: impl Hosts) { refuse() }
    pub fn release_all() { refuse() }
    pub fn split_reads(split: bool) { refuse() }
    pub fn name(name: &str) -> Name { refuse() }

    impl Link {
        pub fn latency(&self, latency: Duration) -> Link { refuse() }
        pub fn jitter(&self, jitter: Duration) -> Link { refuse() }
        pub fn bandwidth(&self, bytes_per_second: u64) -> Link { refuse() }
        pub fn mtu(&self, bytes: u16) -> Link { refuse() }
        pub fn loss(&self, probability: f64) -> Link { refuse() }
        pub fn duplicate(&self, probability: f64) -> Link { refuse() }
    }

    impl Name {
        pub fn point_to(&self, hosts: impl Hosts) -> Name { refuse() }
        pub fn remove(&self) -> Name { refuse() }
        pub fn fail(&self) -> Name { refuse() }
        pub fn delay(&self, delay: Duration) -> Name { refuse() }
        pub fn heal(&self) -> Name { refuse() }
    }
}
