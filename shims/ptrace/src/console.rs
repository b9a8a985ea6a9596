//! Where the programs of a host print: our own streams, the timeline, and the report of a failure.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::IoSlice;
use std::mem;
use std::os::fd::RawFd;
use std::rc::Rc;

use sim_kernel::trace::{self, Mark};
use sim_kernel::{HostId, host};
use sim_os::fd::{Description, OpenFile, Readiness, Ready, Result, Status};
use sim_os::memory::Sink;

const KEPT_BYTES: usize = 2048;
const SHOWN_LINES: usize = 10;
/// This much of a line tells whether it reports a panic.
const HEAD_BYTES: usize = 512;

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
        let (console, readiness) = (self.clone(), Rc::new(Readiness::new(level)));
        let stream = Stream { fd, console, readiness, scanner: RefCell::default() };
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
    }
}

/// Finds the report of a Rust or Go panic in a stream. Neither dies of a signal then, and Rust loses
/// only the thread or the task.
#[derive(Default)]
struct Scanner {
    /// The start of the unfinished line.
    head: Vec<u8>,
    /// Go has named a cause. Any number of lines may come before its goroutines.
    has_cause: bool,
    /// The last line showed a panic. The next says more, so it is waited for.
    has_panic: bool,
}

impl Scanner {
    /// Takes a line or a part of one, and tells whether that completes a report.
    fn scan(&mut self, bytes: &[u8]) -> bool {
        self.head.extend(bytes.iter().take(HEAD_BYTES - self.head.len()));
        if !bytes.ends_with(b"\n") {
            return false;
        }
        let line = String::from_utf8_lossy(&self.head);
        self.has_cause |= line.starts_with("panic: ") || line.starts_with("fatal error: ");
        let shows_panic = line.starts_with("thread '") && line.contains(" panicked at ")
            || line.starts_with("goroutine ") && mem::take(&mut self.has_cause);
        self.head.clear();
        mem::replace(&mut self.has_panic, shows_panic)
    }
}

/// To a program it is a pipe that is never full.
struct Stream {
    fd: RawFd,
    console: Rc<Console>,
    readiness: Rc<Readiness>,
    scanner: RefCell<Scanner>,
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
                if self.scanner.borrow_mut().scan(line) {
                    self.console.shows_panic.set(true);
                }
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
    let mut stream = mem::ManuallyDrop::new(unsafe { std::fs::File::from_raw_fd(fd) });
    let _ = sim_kernel::outside(|| stream.write_all(bytes));
}
