//! What the seeds print, and what the harness says beside them.

use std::io::{self, Write as _};
use std::{fmt, mem};

/// The most that is kept of one seed's output, and of all the passing seeds' together.
const LIMIT_BYTES: usize = 16 << 20;

/// Prints past libtest's capture, which would hide a warning from a test that passes.
pub(crate) fn warn(message: impl fmt::Display) {
    say(format_args!("warning: {message}"));
}

/// Prints at once, past libtest's capture.
pub(crate) fn say(message: impl fmt::Display) {
    let _ = io::stderr().write_all(format!("sim: {message}\n").as_bytes());
}

/// One seed's stdout and stderr, in the order written. Of a flood, the end is kept.
#[derive(Default)]
pub(crate) struct Output {
    bytes: Vec<u8>,
    dropped: usize,
}

impl Output {
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        if self.bytes.len() > 2 * LIMIT_BYTES {
            let excess = self.bytes.len() - LIMIT_BYTES;
            self.bytes.drain(..excess);
            self.dropped += excess;
        }
    }

    /// Whether nothing has been dropped.
    pub(crate) fn is_whole(&self) -> bool {
        self.dropped == 0
    }

    pub(crate) fn text(&self) -> String {
        let text = String::from_utf8_lossy(&self.bytes);
        match self.dropped {
            0 => text.into_owned(),
            dropped => format!("sim: {dropped} bytes of output are left out here\n{text}"),
        }
    }

    /// Prints the finished lines, and forgets them.
    pub(crate) fn print_lines(&mut self) {
        if let Some(end) = self.bytes.iter().rposition(|&byte| byte == b'\n') {
            let unfinished = self.bytes.split_off(end + 1);
            mem::replace(self, Self { bytes: unfinished, dropped: 0 }).print();
        }
    }

    /// Goes through `print!`, the only way into libtest's capture.
    pub(crate) fn print(&self) {
        match self.text() {
            text if text.is_empty() || text.ends_with('\n') => print!("{text}"),
            text => println!("{text}"),
        }
    }
}

/// The output of the seeds that passed. Unless the user is watching, it is held back until all
/// have, so that a failure shows the output of its own seed only.
pub(crate) struct Transcript {
    live: bool,
    held: Vec<Output>,
    held_bytes: usize,
    first_left_out: Option<u64>,
}

impl Transcript {
    pub(crate) fn new(live: bool) -> Self {
        Self { live, held: Vec::new(), held_bytes: 0, first_left_out: None }
    }

    pub(crate) fn is_live(&self) -> bool {
        self.live
    }

    pub(crate) fn add(&mut self, seed: u64, output: Output) {
        if output.bytes.is_empty() {
            return;
        }
        if self.live {
            output.print();
        } else if self.held_bytes < LIMIT_BYTES {
            self.held_bytes += output.bytes.len() + size_of::<Output>();
            self.held.push(output);
        } else {
            self.first_left_out.get_or_insert(seed);
        }
    }

    pub(crate) fn print(self) {
        self.held.iter().for_each(Output::print);
        if let Some(seed) = self.first_left_out {
            println!("sim: the output from seed {seed} on is left out; --nocapture shows it all");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_a_flood_the_end_is_kept() {
        let mut output = Output::default();
        let megabyte = vec![b'x'; 1 << 20];
        (0..40).for_each(|_| output.push(&megabyte));
        output.push(b"the end");
        let text = output.text();
        assert!(text.starts_with("sim: 17825792 bytes of output are left out here\n"));
        assert!(text.ends_with("the end"));
    }
}
