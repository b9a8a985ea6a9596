//! Where the programs of a host print: our own streams, the timeline, and the report of a failure.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::IoSlice;
use std::os::fd::RawFd;
use std::rc::Rc;

use sim_kernel::trace::{self, Mark};
use sim_kernel::{HostId, host};
use sim_os::fd::{Description, OpenFile, Readiness, Ready, Result, Status};
use sim_os::memory::Sink;

const KEPT_BYTES: usize = 2048;
const SHOWN_LINES: usize = 10;

/// The end of what a host's programs have printed.
#[derive(Default)]
pub(crate) struct Console {
    kept: RefCell<VecDeque<u8>>,
    /// Whether a panic has been reported since this was last taken.
    pub(crate) shows_panic: Cell<bool>,
}

impl Console {
    /// A file that stands for our own descriptor 0, 1 or 2. There is never any input.
    pub(crate) fn stream(self: &Rc<Self>, fd: RawFd) -> Rc<OpenFile> {
        let (access, level) =
            if fd == 0 { (libc::O_RDONLY, Ready::HUP) } else { (libc::O_WRONLY, Ready::OUT) };
        let stream =
            Stream { fd, console: self.clone(), readiness: Rc::new(Readiness::new(level)) };
        OpenFile::new(Rc::new(stream), Status::opened_with(access))
    }

    /// The last few lines, each after a line break and an indent.
    pub(crate) fn last_lines(&self) -> String {
        let mut kept = self.kept.borrow_mut();
        let text = String::from_utf8_lossy(kept.make_contiguous());
        let lines: Vec<_> = text.lines().collect();
        let shown = &lines[lines.len().saturating_sub(SHOWN_LINES)..];
        let is_shown = |c: &char| !c.is_control() || *c == '\t';
        shown
            .iter()
            .flat_map(|line| "\n    ".chars().chain(line.chars().filter(is_shown)))
            .collect()
    }

    fn keep(&self, bytes: &[u8]) {
        let mut kept = self.kept.borrow_mut();
        kept.extend(&bytes[bytes.len().saturating_sub(KEPT_BYTES)..]);
        let excess = kept.len().saturating_sub(KEPT_BYTES);
        kept.drain(..excess);
        if bytes.ends_with(b"\n")
            && ends_with_panic(&String::from_utf8_lossy(kept.make_contiguous()))
        {
            self.shows_panic.set(true);
        }
    }
}

/// Whether the line before the last is that by which Rust or Go reports a panic. Neither dies of a
/// signal then, and Rust loses only the thread or the task.
fn ends_with_panic(text: &str) -> bool {
    let mut lines = text.lines().rev().skip(1);
    let is_cause = |line: &str| line.starts_with("panic: ") || line.starts_with("fatal error: ");
    lines.next().is_some_and(|line| {
        line.starts_with("thread '") && line.contains(" panicked at ")
            || line.starts_with("goroutine ") && lines.take(4).any(is_cause)
    })
}

/// To a program it is a pipe that is never full.
struct Stream {
    fd: RawFd,
    console: Rc<Console>,
    readiness: Rc<Readiness>,
}

impl Description for Stream {
    fn file_type(&self) -> libc::mode_t {
        libc::S_IFIFO
    }

    fn read(&self, _: &mut Sink<'_, '_>, _: Status) -> Result<usize> {
        Ok(0)
    }

    fn write(&self, buffers: &[IoSlice<'_>], _: Status) -> Result<usize> {
        for bytes in buffers {
            trace::mark(&Mark::Output { host: host::current(), is_error: self.fd == 2, bytes });
            for line in bytes.split_inclusive(|&byte| byte == b'\n') {
                let is_new = self.console.kept.borrow().back().is_none_or(|&last| last == b'\n');
                let is_named = is_new && host::current() != HostId::TEST;
                let name =
                    if is_named { host::name(host::current()) + " | " } else { String::new() };
                print(self.fd, &[name.as_bytes(), line].concat());
                self.console.keep(line);
            }
        }
        Ok(buffers.iter().map(|bytes| bytes.len()).sum())
    }

    fn readiness(&self) -> Option<&Rc<Readiness>> {
        Some(&self.readiness)
    }
}

/// Writes to our own `fd`. Whether that works must make no difference to the run.
pub(crate) fn print(fd: RawFd, bytes: &[u8]) {
    use std::io::Write;
    use std::os::fd::FromRawFd;
    // SAFETY: the standard streams are always open, and this is never dropped.
    let mut stream = std::mem::ManuallyDrop::new(unsafe { std::fs::File::from_raw_fd(fd) });
    let _ = sim_kernel::outside(|| stream.write_all(bytes));
}
