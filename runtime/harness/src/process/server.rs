//! A fork server's own side: it forks a child for each order.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{env, mem, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{PidfdFlags, Signal, kill_process, pidfd_open};
use sim_kernel::Statics;

use super::{checkpoint, child, fork, leave, or_leave, reap, signals};
use crate::board::{Board, Shared};
use crate::libtest::Call;
use crate::spec::Spec;

/// The descriptors that a launcher leaves to the process it executes.
#[derive(Clone, Copy)]
pub(crate) struct Inherited {
    pub(super) board: RawFd,
    /// Without one, the order is already on the board and is run in place, for a debugger.
    pub(super) socket: Option<RawFd>,
}

/// What this process is, for one test.
pub(crate) enum Role {
    Launcher,
    Server(Inherited),
    /// A server on its way to a later call that the same `#[test]` makes.
    Passing,
}

impl Role {
    pub(crate) fn of(call: Call) -> Self {
        let Ok(text) = env::var(Inherited::VARIABLE) else { return Self::Launcher };
        let mut words = text.splitn(3, ' ');
        let mut descriptor = || words.next()?.parse::<RawFd>().ok();
        let (Some(board), Some(socket)) = (descriptor(), descriptor()) else {
            return Self::Launcher;
        };
        if words.next() != Some(&call.to_string()) {
            return Self::Passing;
        }
        Self::Server(Inherited { board, socket: (socket >= 0).then_some(socket) })
    }
}

impl Inherited {
    pub(super) const VARIABLE: &str = match sim_kernel::FORK_SERVER_VARIABLE.to_str() {
        Ok(name) => name,
        Err(_) => unreachable!(),
    };

    /// Always of the same length for a test, since the environment's size moves the main stack.
    pub(super) fn text(self, call: Call) -> String {
        format!("{:010} {:010} {call}", self.board, self.socket.unwrap_or(-1))
    }

    pub(crate) fn is_in_place(self) -> bool {
        self.socket.is_none()
    }

    /// Returns in each process that is to run a seed, with the board that holds its order.
    pub(crate) fn serve(self, spec: &Spec) -> &'static Shared {
        or_leave(|| {
            await_quiet()?;
            if spec.statics == Statics::Private && spec.seeds != Some(1) {
                // SAFETY: the other threads are asleep until this test ends.
                unsafe { sim_image::prepare() };
            }
            // SAFETY: the other threads are asleep until this test ends. The launcher left the
            // descriptors open for this very purpose, and nothing else knows of them.
            let (board, socket) = unsafe {
                env::remove_var(Self::VARIABLE);
                (File::from_raw_fd(self.board), self.socket.map(|fd| UnixStream::from_raw_fd(fd)))
            };
            let board = Board::attach(board)?;
            match socket {
                Some(socket) => serve(board, socket),
                None => child::prepare().map(|()| board),
            }
        })
    }
}

/// Forks a child whenever the launcher asks. Returns `Ok` only in the children.
pub(super) fn serve(board: &'static Shared, mut socket: UnixStream) -> io::Result<&'static Shared> {
    child::prepare()?;
    super::once::share_with_parent();
    signals::install(board)?;
    io::stdout().flush()?;
    let mut status = 0_i32;
    while socket.write_all(&status.to_ne_bytes()).is_ok() && socket.read_exact(&mut [0]).is_ok() {
        let order = board.order();
        let mut slots = board.checkpoints.iter().filter(|it| it.is_dismissed.swap(false, Relaxed));
        slots.try_for_each(checkpoint::end)?;
        // Only the child keeps the writing end, so its death can be polled for.
        let (death, life) = io::pipe()?;
        if order.conditions.is_measured() {
            sim_kernel::prepare_to_measure();
        }
        let child = match order.resumes {
            Some(slot) => Some(checkpoint::wake(&board.checkpoints[slot])?),
            // SAFETY: any other thread is asleep and holds no lock.
            None => unsafe { fork() }?,
        };
        let Some(child) = child else {
            mem::forget(life);
            return Ok(board);
        };
        drop(life);
        // The checkpoints of a trial keep it too.
        let death =
            if order.is_trial { pidfd_open(child, PidfdFlags::empty())? } else { death.into() };
        let mut events = [PollFd::new(&death, PollFlags::IN), PollFd::new(&socket, PollFlags::IN)];
        retry_on_intr(|| poll(&mut events, None))?;
        // The launcher has hung up.
        if !events[1].revents().is_empty() {
            kill_process(child, Signal::KILL)?;
        }
        status = reap(child)?;
    }
    board.checkpoints.iter().try_for_each(checkpoint::end)?;
    leave(0)
}

/// Gives the other threads time to fall asleep. libtest's main thread still allocates after it
/// has started the test's, and a child must inherit neither a held lock nor half of that work.
/// How long this takes does not change what it allocates.
fn await_quiet() -> io::Result<()> {
    const PAUSE: Duration = Duration::from_micros(100);
    const ATTEMPTS: usize = 20_000;
    // SAFETY: the call only returns a number.
    let this_thread = unsafe { libc::gettid() };
    for entry in fs::read_dir("/proc/self/task")? {
        let Some(thread) = entry?.file_name().to_str().and_then(|name| name.parse().ok()) else {
            continue;
        };
        for _ in 0..ATTEMPTS {
            if thread == this_thread || is_asleep(thread).unwrap_or(true) {
                break;
            }
            thread::sleep(PAUSE);
        }
    }
    Ok(())
}

fn is_asleep(thread: libc::pid_t) -> Option<bool> {
    let (mut path, mut stat) = (io::Cursor::new([0; 48]), [0; 64]);
    write!(path, "/proc/self/task/{thread}/stat").ok()?;
    let path = str::from_utf8(&path.get_ref()[..path.position() as usize]).ok()?;
    let length = File::open(path).ok()?.read(&mut stat).ok()?;
    // The state follows the thread's name, which is in brackets.
    let name_end = stat[..length].iter().rposition(|&byte| byte == b')')?;
    Some(*stat.get(name_end + 2)? == b'S')
}
