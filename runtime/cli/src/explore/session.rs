//! A running test binary that takes seeds. `sim-harness` has the other end, in `explore.rs`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::fstat;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{
    self as unix, Pid, Signal, WaitId, WaitIdOptions, WaitIdStatus, WaitOptions,
};
use serde::Deserialize;
use sim_kernel::{Moment, Time};

use super::guide::Path;
use super::{TICK, Target};
use crate::results::{Example, Sometimes};

const PROTOCOL: u32 = 3;

/// How long a test is given to clean up after itself.
const FAREWELL: Duration = Duration::from_secs(1);
/// How often to look whether it has ended.
const GLANCE: Duration = Duration::from_millis(1);

/// A line from the test.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply {
    Hello(Hello),
    MeantToPanic,
    Ran(Ran),
    Example(Example),
    Error(String),
}

#[derive(Deserialize)]
pub struct Hello {
    protocol: u32,
    /// Those of its binary.
    pub sometimes: Vec<Sometimes>,
    pub can_branch: bool,
    /// How many basic blocks of the workspace's code its binary has.
    pub blocks: usize,
}

#[derive(Deserialize)]
pub struct Ran {
    /// Why it failed, without what varies between seeds.
    pub cause: Option<String>,
    /// For each `sometimes!` of the greeting: whether it was reached, and whether it held.
    pub sometimes: Vec<(bool, bool)>,
    /// Each with its nanoseconds and its ticks.
    pub landmarks: Vec<(u64, (u64, u64))>,
    /// The blocks that it reached, by when it first did.
    pub blocks: Vec<((u64, u64), Vec<u64>)>,
}

impl Ran {
    /// A block's number is one too.
    pub fn all_landmarks(&self) -> impl Iterator<Item = (u64, Moment)> {
        let blocks = self.blocks.iter().flat_map(|(at, blocks)| blocks.iter().map(|&it| (it, *at)));
        let moment = |(nanos, ticks)| Moment { time: Time::from_nanos(nanos), ticks };
        self.landmarks.iter().copied().chain(blocks).map(move |(id, at)| (id, moment(at)))
    }
}

/// Why a session cannot go on.
pub enum Halt {
    /// The test is an ordinary one that passed, or is ignored, or meant to panic.
    NotSimulated,
    /// The sweep stopped waiting.
    GaveUp,
    Broken(String),
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

/// Says whether to stop waiting.
type GiveUp<'a> = &'a dyn Fn() -> bool;

pub struct Session {
    /// Also the number of the process group, which keeps the terminal's Ctrl-C from the seeds.
    pid: Pid,
    socket: BufReader<UnixStream>,
    output: File,
    is_waiting: bool,
}

/// Makes this process the parent of those whose own is killed, so that it can wait for them.
pub fn adopt_orphans() {
    let _ = unix::set_child_subreaper(Some(unix::getpid()));
}

impl Session {
    pub fn start(target: &Target) -> io::Result<Self> {
        let (socket, far_end) = UnixStream::pair()?;
        socket.set_read_timeout(Some(TICK))?;
        let (output, descriptor) = (tempfile::tempfile()?, far_end.as_raw_fd());
        let (inode, mut command) = (fstat(&far_end)?.st_ino, target.command());
        command.env("SIM_EXPLORE", format!("{descriptor} {inode} {}", target.name));
        command.stdout(output.try_clone()?).stderr(output.try_clone()?).process_group(0);
        let hook = move || {
            unix::set_parent_process_death_signal(Some(Signal::KILL))?;
            Ok(fcntl_setfd(&far_end, FdFlags::empty())?)
        };
        // SAFETY: the hook makes only system calls.
        let pid = Pid::from_child(&unsafe { command.pre_exec(hook) }.spawn()?);
        Ok(Self { pid, socket: BufReader::new(socket), output, is_waiting: false })
    }

    /// Waits for the test to start.
    pub fn greeting(&mut self, give_up: GiveUp) -> Result<Hello, Halt> {
        match self.reply(give_up)? {
            Some(Reply::Hello(hello @ Hello { protocol: PROTOCOL, .. })) => Ok(hello),
            Some(Reply::MeantToPanic) => Err(Halt::NotSimulated),
            Some(_) => Err(mismatch()),
            None => Err(self.await_end(give_up)),
        }
    }

    /// Only its exit tells an ordinary test from one that died on the way to its simulation.
    fn await_end(&mut self, give_up: GiveUp) -> Halt {
        let status = loop {
            match self.status() {
                Ok(Some(status)) => break status,
                Ok(None) if give_up() => return Halt::GaveUp,
                Ok(None) => thread::sleep(GLANCE),
                Err(error) => return error.into(),
            }
        };
        let how = match (status.exit_status(), status.terminating_signal()) {
            (Some(0), _) => return Halt::NotSimulated,
            (Some(code), _) => format!("exit code {code}"),
            (None, signal) => format!("signal {}", signal.unwrap_or_default()),
        };
        let printed = self.printed();
        Halt::Broken(format!(
            "the test failed before any simulation, with {how}. It printed:\n{printed}"
        ))
    }

    pub fn run(&mut self, path: &Path, give_up: GiveUp) -> Result<Ran, Halt> {
        let Reply::Ran(ran) = self.ask(&path.to_string(), give_up)? else { return Err(mismatch()) };
        Ok(ran)
    }

    /// Has the test `describe` or `shrink` the failure that it has just had.
    pub fn example(&mut self, request: &str, give_up: GiveUp) -> Result<Example, Halt> {
        let Reply::Example(example) = self.ask(request, give_up)? else { return Err(mismatch()) };
        Ok(example)
    }

    /// What the harness has warned of. It must be waiting, for this moves the file's position.
    pub fn warnings(&mut self) -> Vec<String> {
        let printed = self.printed();
        let warnings = printed.lines().filter_map(|line| line.split_once("sim: warning: "));
        warnings.map(|(_, warning)| warning.to_owned()).collect()
    }

    fn printed(&mut self) -> String {
        let mut bytes = Vec::new();
        let _ = self.output.rewind().and_then(|()| self.output.read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn ask(&mut self, request: &str, give_up: GiveUp) -> Result<Reply, Halt> {
        // If the test has gone, reading tells more of why.
        let _ = self.socket.get_mut().write_all(format!("{request}\n").as_bytes());
        self.reply(give_up)?.ok_or_else(|| {
            Halt::Broken(format!("the test ended unexpectedly. It printed:\n{}", self.printed()))
        })
    }

    /// The next line, or `None` if the test has ended.
    fn reply(&mut self, give_up: GiveUp) -> Result<Option<Reply>, Halt> {
        let mut line = Vec::new();
        self.is_waiting = false;
        let mut had_ended = false;
        while let Err(error) = self.socket.read_until(b'\n', &mut line) {
            if error.kind() != ErrorKind::WouldBlock || had_ended {
                return Ok(None);
            } else if give_up() {
                return Err(Halt::GaveUp);
            }
            // What an ordinary test leaves running may keep the socket open. One more read follows,
            // for a test may have said its last since this one.
            had_ended = self.has_ended();
        }
        self.is_waiting = true;
        match serde_json::from_slice(&line) {
            _ if !line.ends_with(b"\n") => Ok(None),
            Ok(Reply::Error(message)) => Err(Halt::Broken(message)),
            reply => reply.map(Some).map_err(|_| mismatch()),
        }
    }

    /// It is not reaped yet, so that its number stays its own.
    fn status(&self) -> io::Result<Option<WaitIdStatus>> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(unix::waitid(WaitId::Pid(self.pid), options)?)
    }

    fn has_ended(&self) -> bool {
        !matches!(self.status(), Ok(None))
    }
}

fn mismatch() -> Halt {
    Halt::Broken("install the cargo-sim that was released with this project's async-sim".to_owned())
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.socket.get_ref().shutdown(Shutdown::Both);
        let began = Instant::now();
        while self.is_waiting && !self.has_ended() && began.elapsed() < FAREWELL {
            thread::sleep(GLANCE);
        }
        let _ = unix::kill_process_group(self.pid, Signal::KILL);
        while unix::waitpgid(self.pid, WaitOptions::empty()).is_ok() {}
    }
}
