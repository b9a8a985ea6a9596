//! The launcher's end of a worker.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Once;
use std::time::Duration;
use std::{env, mem};

use super::capture::Capture;
use super::server::{self, Summons};
use super::{Board, Order, Shared, checked, die_with_parent, reap, uninterrupted};
use crate::output::Output;
use crate::report::warn;
use crate::settings::VARIABLES;
use crate::spec::Origin;

pub(crate) struct Worker {
    pid: libc::pid_t,
    socket: UnixStream,
    board: Board,
    capture: Option<Capture>,
    ready: bool,
}

/// What a worker has to say.
pub(crate) enum Reply {
    /// It has reached the test.
    Ready,
    /// Its child has ended.
    Ended(ExitStatus),
    /// It has ended itself.
    Gone,
}

pub(crate) enum Forked {
    Launcher(Worker),
    /// This is now a child of the new worker.
    Child(&'static Shared),
}

impl Worker {
    /// Executes this binary again, with `arguments` that lead it to the test at `origin`.
    pub(crate) fn spawn(origin: &Origin, arguments: &[&str]) -> io::Result<Self> {
        let (board, board_file) = Board::new()?;
        let (socket, far_end) = UnixStream::pair()?;
        let capture = Capture::new()?;
        let summons = Summons { board: board_file.as_raw_fd(), socket: Some(far_end.as_raw_fd()) };
        let mut command = this_binary(origin, arguments, summons);
        command.stdin(Stdio::null()).stdout(capture.stdio()?).stderr(capture.stdio()?);
        let hook = || {
            die_with_parent();
            Ok(())
        };
        // SAFETY: the hook makes one system call.
        unsafe { command.pre_exec(hook) };
        let pid = with_steady_addresses(|| command.spawn())?.id() as libc::pid_t;
        Ok(Self { pid, socket, board, capture: Some(capture), ready: false })
    }

    /// Makes a worker of a copy of this process, which must have only one thread.
    pub(crate) fn fork(captured: bool) -> io::Result<Forked> {
        let (board, board_file) = Board::new()?;
        let (socket, far_end) = UnixStream::pair()?;
        let capture = captured.then(Capture::new).transpose()?;
        io::stdout().flush()?;
        // SAFETY: there is no other thread to leave a lock held.
        let pid = checked(unsafe { libc::fork() })?;
        if pid != 0 {
            return Ok(Forked::Launcher(Self { pid, socket, board, capture, ready: false }));
        }
        // The launcher's mapping was not inherited.
        mem::forget(board);
        drop(socket);
        die_with_parent();
        Ok(Forked::Child(server::or_leave(|| {
            capture.map(Capture::redirect).transpose()?;
            server::serve(Board::attach(board_file)?, far_end)
        })))
    }

    pub(crate) fn board(&self) -> &Shared {
        &self.board
    }

    /// Has the worker fork a child for `order`.
    pub(crate) fn start(&mut self, order: Order) -> io::Result<()> {
        self.capture.as_mut().map(Capture::rewind).transpose()?;
        self.board.post(order);
        self.socket.write_all(&[0])
    }

    pub(crate) fn reply(&mut self) -> Reply {
        let mut status = [0; 4];
        match self.socket.read_exact(&mut status) {
            Err(_) => Reply::Gone,
            Ok(()) if !mem::replace(&mut self.ready, true) => Reply::Ready,
            Ok(()) => Reply::Ended(ExitStatus::from_raw(i32::from_ne_bytes(status))),
        }
    }

    /// Adds what has been printed since the last call to `output`.
    pub(crate) fn collect(&mut self, output: &mut Output) -> io::Result<()> {
        self.capture.as_mut().map_or(Ok(()), |capture| capture.collect(output))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // At this a worker kills its child, reaps it and leaves. One that is still on its way to
        // the test has no child, and may never get there.
        let _ = self.socket.shutdown(Shutdown::Both);
        if !self.ready {
            // SAFETY: the process is a child that has not been reaped, so the number is still its.
            unsafe { libc::kill(self.pid, libc::SIGKILL) };
        }
        let _ = reap(self.pid);
    }
}

/// Waits until some of `workers` have a reply, or for `timeout`, and says which have.
pub(crate) fn wait_for_any<'a>(
    workers: impl Iterator<Item = &'a Worker>,
    timeout: Duration,
) -> io::Result<Vec<bool>> {
    let mut sockets: Vec<_> = workers.map(|worker| server::readable(&worker.socket)).collect();
    let (count, timeout) = (sockets.len() as libc::nfds_t, timeout.as_millis() as libc::c_int);
    // SAFETY: the pointer and the count describe the vector.
    uninterrupted(|| unsafe { libc::poll(sockets.as_mut_ptr(), count, timeout) })?;
    Ok(sockets.iter().map(|socket| socket.revents != 0).collect())
}

/// Replaces this process with one that runs the order on `board` without forking, so that a
/// debugger stays with it. It starts as a worker does, and so has the same addresses.
pub(crate) fn become_child(origin: &Origin, arguments: &[&str], board: &File) -> io::Error {
    let summons = Summons { board: board.as_raw_fd(), socket: None };
    with_steady_addresses(|| this_binary(origin, arguments, summons).exec())
}

fn this_binary(origin: &Origin, arguments: &[&str], summons: Summons) -> Command {
    // This path reaches the running binary even if cargo has replaced it since.
    let mut command = Command::new("/proc/self/exe");
    command.arg0(crate::command::executable()).args(arguments);
    let names = env::vars_os().map(|(name, _)| name);
    for name in names.filter(|name| name.as_encoded_bytes().starts_with(b"RUST_TEST_")) {
        command.env_remove(name);
    }
    for name in VARIABLES {
        command.env_remove(name);
    }
    command.env(Summons::VARIABLE, summons.text(origin));
    let inherited = [Some(summons.board), summons.socket];
    // SAFETY: the hook makes only system calls.
    unsafe { command.pre_exec(move || inherited.into_iter().flatten().try_for_each(keep_on_exec)) };
    command
}

fn keep_on_exec(descriptor: RawFd) -> io::Result<()> {
    // SAFETY: the command takes flags and touches no memory.
    checked(unsafe { libc::fcntl(descriptor, libc::F_SETFD, 0) }).map(drop)
}

/// Programs that this thread executes during `execute` get the same addresses every time.
fn with_steady_addresses<T>(execute: impl FnOnce() -> T) -> T {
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
