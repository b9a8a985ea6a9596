//! The types, and the functions of those that are the kernel's.

use std::any::Any;
use std::error::Error;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{io, ops};

use super::__private::refuse;

#[doc(hidden)]
pub type Site = &'static std::panic::Location<'static>;

opaque!(AbortHandle, Builder, Chaos, Disk, Fault, Host, HostBuilder, JoinError, TaskId, Time, UnknownCpu);
displayed!(Cpu, End, Failure, Fault, JoinError, Panic, TaskId, Time, UnknownCpu, Waiter, Whereabouts);
impl Copy for TaskId {}
impl Copy for Time {}
impl Error for Failure {}
impl Error for JoinError {}
impl Error for UnknownCpu {}
impl Default for Builder { fn default() -> Self { refuse() } }
impl From<JoinError> for io::Error { fn from(error: JoinError) -> Self { refuse() } }
impl std::str::FromStr for Cpu { type Err = UnknownCpu; fn from_str(text: &str) -> Result<Cpu, UnknownCpu> { refuse() } }

pub trait BootOutput {}
impl<T> BootOutput for T {}

pub trait Event: 'static { fn fire(self: Box<Self>); }
impl<F: FnOnce() + 'static> Event for F { fn fire(self: Box<Self>) { self() } }

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Cpu {
    Counted, Seeded, Measured, Free,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum End {
    Crash, PowerCut, Exit(i32), Signal(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum FaultKind {
    Partition, Crash, PowerCut, Pause, SlowCpu, SlowLink, LossyLink, ClockJump, DiskError,
    SlowDisk, Reset, NoRoute, Terminate, FailingLookups, SlowLookups, FullDisk, NewAddress,
    NoDescriptors,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Signal {
    Hangup = 1, Interrupt = 2, Quit = 3, Kill = 9, User1 = 10, User2 = 12, Terminate = 15,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    Panic(Box<Panic>), Error(String), Deadlock(Vec<Waiter>), Ended(End),
    TimeLimit { limit: Duration, waiting: Vec<Waiter> },
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub seed: u64, pub cause: Cause, pub first_panic: Option<Box<Panic>>, pub time: Time,
    pub digest: u64, pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Panic { pub message: String, pub location: Option<String>, pub at: Whereabouts }

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiter {
    pub host: String, pub task: TaskId, pub name: Option<String>, pub site: Site, pub state: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Whereabouts {
    pub step: u64, pub time: Time, pub host: Option<String>, pub task: Option<TaskId>,
    pub name: Option<String>, pub site: Option<Site>,
}

#[derive(Debug)]
pub struct JoinHandle<T>(PhantomData<fn() -> T>);

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;
    fn poll(self: Pin<&mut Self>, cx: &mut Context) -> Poll<Self::Output> { refuse() }
}

impl<T> JoinHandle<T> {
    pub fn id(&self) -> TaskId { refuse() }
    pub fn abort(&self) { refuse() }
    pub fn abort_handle(&self) -> AbortHandle { refuse() }
    pub fn is_finished(&self) -> bool { refuse() }
}

impl AbortHandle {
    pub fn id(&self) -> TaskId { refuse() }
    pub fn abort(&self) { refuse() }
    pub fn is_finished(&self) -> bool { refuse() }
}

impl JoinError {
    pub fn id(&self) -> TaskId { refuse() }
    pub fn is_cancelled(&self) -> bool { refuse() }
    pub fn is_panic(&self) -> bool { refuse() }
    pub fn try_into_panic(self) -> Result<Box<dyn Any + Send>, JoinError> { refuse() }
    pub fn into_panic(self) -> Box<dyn Any + Send> { refuse() }
    pub fn panic_message(&self) -> Option<String> { refuse() }
}

impl Time {
    pub const ZERO: Time = Time(());
    pub const MAX: Time = Time(());
    pub fn from_nanos(nanos: u64) -> Time { refuse() }
    pub fn as_nanos(self) -> u64 { refuse() }
    pub fn since_start(self) -> Duration { refuse() }
}

impl ops::Add<Duration> for Time { type Output = Time; fn add(self, other: Duration) -> Time { refuse() } }
impl ops::Sub for Time { type Output = Duration; fn sub(self, other: Time) -> Duration { refuse() } }
