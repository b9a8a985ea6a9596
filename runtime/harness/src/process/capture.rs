//! The file that stands in for a server's stdout and stderr.
//!
//! Unlike a pipe it never blocks the writer and does not wake the launcher for every line, so
//! printing disturbs neither the watchdog nor the measurement of a poll.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::process::Stdio;

use rustix::fs::{FallocateFlags, OFlags, fallocate, fcntl_setfl};
use rustix::stdio::{dup2_stderr, dup2_stdout};

use crate::board::memory_file;
use crate::output::Output;

pub(super) struct Capture {
    file: File,
    collected: u64,
}

impl Capture {
    pub(super) fn new() -> io::Result<Self> {
        let file = memory_file()?;
        fcntl_setfl(&file, OFlags::APPEND)?;
        Ok(Self { file, collected: 0 })
    }

    pub(super) fn stdio(&self) -> io::Result<Stdio> {
        Ok(self.file.try_clone()?.into())
    }

    /// Sends this process's own output here.
    pub(super) fn redirect(self) -> io::Result<()> {
        Ok(dup2_stdout(&self.file).and_then(|()| dup2_stderr(&self.file))?)
    }

    /// Moves what has been written since the last call to `output`, and frees its memory.
    pub(super) fn collect(&mut self, output: &mut Output) -> io::Result<()> {
        let end = self.file.metadata()?.len();
        if end == self.collected {
            return Ok(());
        }
        // Creating `/dev/stdout` truncates the file.
        let mut position = if end < self.collected { 0 } else { self.collected };
        let mut buffer = [0; 16 << 10];
        while position < end {
            let count = self.file.read_at(&mut buffer, position)?;
            if count == 0 {
                break;
            }
            output.push(&buffer[..count]);
            position += count as u64;
        }
        self.collected = position;
        // Should this fail, `rewind` frees the pages later.
        let mode = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let _ = fallocate(&self.file, mode, 0, position);
        Ok(())
    }

    /// Empties the file, while nobody writes to it.
    pub(super) fn rewind(&mut self) -> io::Result<()> {
        if self.collected > 0 {
            self.collected = 0;
            self.file.set_len(0)?;
        }
        Ok(())
    }
}
