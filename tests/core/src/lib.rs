//! Helpers for the tests that span crates.

pub mod rerun;

use std::fmt::Display;
use std::io::{self, Write};
use std::net::UdpSocket;
use std::thread;

/// Says that the calling test cannot run on this machine.
pub fn skipped(why: impl Display) {
    let line = format!("{} SKIPPED: {why}\n", thread::current().name().unwrap_or("a test"));
    // Not `eprintln!`, since libtest hides what a test that passes has printed.
    io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Whether loopback works, which under `unshare -n` it does not. If not, the test is [`skipped`].
pub fn has_loopback() -> bool {
    let works = UdpSocket::bind("127.0.0.1:0").and_then(|it| it.connect(it.local_addr()?));
    works.map_err(|error| skipped(format!("there is no loopback interface: {error}"))).is_ok()
}

/// Calls its function when it is dropped.
pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
