//! The launcher's end of a fork server.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::rc::Rc;
use std::sync::Once;
use std::time::{Duration, Instant};
use std::{env, mem};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::process::{Pid, Signal, kill_process};

use super::capture::Capture;
use super::server::{self, Inherited};
use super::{checked, die_with_parent, fork, or_leave, reap};
use crate::board::{Board, Order, Shared, Steps};
use crate::check;
use crate::checkpoints::{Base, Checkpoints};
use crate::draws::Draws;
use crate::error::Error;
use crate::libtest::Test;
use crate::output::{Output, warn};
use crate::plan::Plan;
use crate::run::Run;
use crate::settings::VARIABLES;

/// A short watchdog is meant for the test, not for loading the binary on a busy machine.
const MIN_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct ForkServer {
    pid: Pid,
    socket: UnixStream,
    board: Board,
    capture: Option<Capture>,
    output: Output,
    /// When it started, until it has reached the test. An order waits for that.
    starting: Option<Instant>,
    state: State,
    checkpoints: Checkpoints,
}

enum State {
    Idle,
    Running(Box<Order>),
    /// `SIM_CHECK` is running the seed for the second time.
    Repeating(Box<Run>),
}

pub(crate) enum Forked {
    Launcher(ForkServer),
    /// This is now a child of the new server.
    Child(&'static Shared),
}

impl ForkServer {
    /// Executes this binary again, to stop at the call that `test` is making.
    pub(crate) fn spawn(test: &Test) -> io::Result<Self> {
        let (board, board_file) = Board::new()?;
        let (socket, far_end) = UnixStream::pair()?;
        let capture = Capture::new()?;
        let inherited =
            Inherited { board: board_file.as_raw_fd(), socket: Some(far_end.as_raw_fd()) };
        let mut command = this_binary(test, inherited);
        command.stdin(Stdio::null()).stdout(capture.stdio()?).stderr(capture.stdio()?);
        // SAFETY: the hook makes one system call.
        unsafe { command.pre_exec(die_with_parent) };
        let child = with_steady_addresses(|| command.spawn())?;
        Ok(Self::new(Pid::from_child(&child), socket, board, Some(capture)))
    }

    /// Makes a server of a copy of this process, which must have only one thread.
    pub(crate) fn fork(captured: bool) -> io::Result<Forked> {
        let (board, board_file) = Board::new()?;
        let (socket, far_end) = UnixStream::pair()?;
        let capture = captured.then(Capture::new).transpose()?;
        io::stdout().flush()?;
        // SAFETY: there is no other thread to leave a lock held.
        if let Some(pid) = unsafe { fork() }? {
            return Ok(Forked::Launcher(Self::new(pid, socket, board, capture)));
        }
        // The launcher's mapping was not inherited.
        mem::forget(board);
        drop(socket);
        Ok(Forked::Child(or_leave(|| {
            capture.map(Capture::redirect).transpose()?;
            server::serve(Board::attach(board_file)?, far_end)
        })))
    }

    fn new(pid: Pid, socket: UnixStream, board: Board, capture: Option<Capture>) -> Self {
        super::once::remove_at_exit();
        let (output, starting) = (Output::default(), Some(Instant::now()));
        let (state, checkpoints) = (State::Idle, Checkpoints::default());
        Self { pid, socket, board, capture, output, starting, state, checkpoints }
    }

    pub(crate) fn is_busy(&self) -> bool {
        !matches!(self.state, State::Idle)
    }

    /// With a `base`, the run is a trial, and skips what it can of that which they share.
    pub(crate) fn start(
        &mut self,
        plan: &Plan,
        draws: &Draws,
        base: Option<&Rc<Base>>,
        horizon: Option<u64>,
    ) -> io::Result<()> {
        self.board.prepare(plan, draws);
        horizon
            .into_iter()
            .for_each(|horizon| self.board.post(Order { horizon, ..self.board.order() }));
        base.into_iter().for_each(|base| self.checkpoints.share(&self.board, base, draws));
        self.state = State::Running(Box::new(self.board.order()));
        if self.starting.is_some() { Ok(()) } else { self.ask_for_child() }
    }

    fn ask_for_child(&mut self) -> io::Result<()> {
        self.capture.as_mut().map(Capture::rewind).transpose()?;
        self.socket.write_all(&[0])
    }

    /// Looks after a server that has nothing to say. With `stream`, its output is printed now.
    pub(crate) fn watch(&mut self, plan: &Plan, stream: bool) -> Result<(), Error> {
        self.collect()?;
        match (self.starting, &self.state) {
            (Some(since), _) if since.elapsed() > plan.watchdog.max(MIN_PATIENCE) => {
                return Err(Error::ServerStuck { output: self.output.text() });
            }
            (None, State::Running(order)) if stream && order.steps == Steps::Ignore => {
                self.output.print_lines();
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes the server's reply, and returns the run if that finishes one.
    pub(crate) fn advance(&mut self, plan: &Plan) -> Result<Option<Run>, Error> {
        let mut status = [0; 4];
        let is_gone = self.socket.read_exact(&mut status).is_err();
        self.collect()?;
        let output = mem::take(&mut self.output);
        if is_gone {
            return Err(Error::ServerGone { output: output.text() });
        } else if self.starting.take().is_some() {
            self.is_busy().then(|| self.ask_for_child()).transpose()?;
            return Ok(None);
        }
        let board = &self.board;
        self.checkpoints.collect(board);
        let run = Run::read(board, ExitStatus::from_raw(i32::from_ne_bytes(status)), output);
        let can_repeat = run.digest.is_some() && board.tape.is_whole();
        match mem::replace(&mut self.state, State::Idle) {
            State::Running(order) if order.steps == Steps::Log && can_repeat => {
                let replay = order.replay || order.conditions.is_measured();
                board.post(Order { replay, steps: Steps::Compare, ..*order });
                self.state = State::Repeating(Box::new(run));
                Ok(self.ask_for_child().map(|()| None)?)
            }
            State::Repeating(first) => Ok(Some(check::compare(*first, run).finish(plan, board))),
            _ => Ok(Some(run.finish(plan, board))),
        }
    }

    fn collect(&mut self) -> io::Result<()> {
        self.capture.as_mut().map_or(Ok(()), |capture| capture.collect(&mut self.output))
    }
}

impl Drop for ForkServer {
    fn drop(&mut self) {
        // At this a server kills its child, reaps it and leaves. One that is still on its way to
        // the test has no child, and may never get there.
        let _ = self.socket.shutdown(Shutdown::Both);
        if self.starting.is_some() {
            let _ = kill_process(self.pid, Signal::KILL);
        }
        let _ = reap(self.pid);
    }
}

/// Waits until some of `servers` have a reply, or for `timeout`, and says which have.
pub(crate) fn wait_for_any<'a>(
    servers: impl Iterator<Item = &'a ForkServer>,
    timeout: Duration,
) -> io::Result<Vec<bool>> {
    let mut sockets: Vec<_> = servers.map(|it| PollFd::new(&it.socket, PollFlags::IN)).collect();
    retry_on_intr(|| poll(&mut sockets, Timespec::try_from(timeout).ok().as_ref()))?;
    Ok(sockets.iter().map(|socket| !socket.revents().is_empty()).collect())
}

/// Replaces this process with one that runs the order on `board` without forking, so that a
/// debugger stays with it. It starts as a server does, and so has the same addresses.
pub(crate) fn become_child(test: &Test, board: &File) -> io::Error {
    let inherited = Inherited { board: board.as_raw_fd(), socket: None };
    with_steady_addresses(|| this_binary(test, inherited).exec())
}

fn this_binary(test: &Test, inherited: Inherited) -> Command {
    // This path reaches the running binary even if cargo has replaced it since.
    let mut command = Command::new("/proc/self/exe");
    command.arg0(crate::command::executable()).args(test.alone());
    let names = env::vars_os().map(|(name, _)| name);
    let libtests = names.filter(|name| name.as_encoded_bytes().starts_with(b"RUST_TEST_"));
    libtests.chain(VARIABLES.map(Into::into)).for_each(|name| _ = command.env_remove(name));
    command.env(Inherited::VARIABLE, inherited.text(test.call));
    let descriptors = move || [inherited.board].into_iter().chain(inherited.socket);
    // SAFETY: the hook makes only system calls, on descriptors that the caller holds open.
    unsafe {
        let keep = |fd| Ok(fcntl_setfd(BorrowedFd::borrow_raw(fd), FdFlags::empty())?);
        command.pre_exec(move || descriptors().try_for_each(keep));
    }
    command
}

/// Programs that this thread executes during `execute` get the same addresses every time.
pub fn with_steady_addresses<T>(execute: impl FnOnce() -> T) -> T {
    const QUERY: libc::c_ulong = 0xffff_ffff;
    // SAFETY: the call touches no memory, and bears only on what this thread executes.
    let set = |persona| unsafe { libc::personality(persona) };
    let before = set(QUERY) as libc::c_ulong;
    if let Err(error) = checked(set(before | libc::ADDR_NO_RANDOMIZE as libc::c_ulong)) {
        static WARNED: Once = Once::new();
        WARNED.call_once(|| {
            warn(format_args!(
                "personality(ADDR_NO_RANDOMIZE) was refused ({error}), so a run that depends on \
                 addresses, as hashbrown's and ahash's maps do, may not replay. \
                 In Docker, pass --security-opt seccomp=unconfined."
            ));
        });
    }
    let result = execute();
    set(before);
    result
}
