//! A real link with a chosen latency, loss and bandwidth, in a network namespace of its own.
//!
//! The namespace has one TUN device. A thread reads each packet that is sent to the far address,
//! waits, swaps the two addresses and writes it back. So the kernel plays both ends.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use super::Conditions;
use crate::support::{Random, millis};

pub const FAR: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);

/// IP's and TCP's, which the simulation does not count against a bandwidth.
const HEADERS: usize = 52;

const SET_UP: [&str; 3] = [
    "address add 192.0.2.1 dev wire",
    "link set wire up txqueuelen 20000",
    "route add 192.0.2.2 dev wire congctl cubic",
];

/// The link's conditions, which may change while it runs. `None` ends it.
pub type Dial = Mutex<Option<Conditions>>;

/// Runs `traffic` on a thread whose only network is the link.
pub fn run<T: Send>(
    conditions: Conditions,
    seed: u64,
    traffic: impl FnOnce(&Dial) -> T + Send,
) -> io::Result<T> {
    let dial = Mutex::new(Some(conditions));
    let inside = || {
        let device = enter_namespace()?;
        // SAFETY: the parameter is valid. Where this is allowed, other work cannot delay the link.
        unsafe {
            libc::sched_setscheduler(0, libc::SCHED_FIFO, &libc::sched_param { sched_priority: 1 })
        };
        thread::scope(|scope| {
            scope.spawn(|| carry(device, &dial, Random(seed)));
            let outcome = scope.spawn(|| traffic(&dial)).join();
            *dial.lock().unwrap() = None;
            Ok(outcome.unwrap())
        })
    };
    thread::scope(|scope| scope.spawn(inside).join().unwrap())
}

/// Moves this thread, and what it starts, to a new namespace, and returns the device in it.
fn enter_namespace() -> io::Result<File> {
    let check = |result| if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
    // SAFETY: it takes no pointer.
    check(unsafe { libc::unshare(libc::CLONE_NEWNET) })?;
    let mut options = File::options();
    let device =
        options.read(true).write(true).custom_flags(libc::O_NONBLOCK).open("/dev/net/tun")?;
    // SAFETY: zeros are a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..4].copy_from_slice(&b"wire".map(|byte| byte as _));
    request.ifr_ifru.ifru_flags = (libc::IFF_TUN | libc::IFF_NO_PI) as _;
    // SAFETY: `TUNSETIFF` takes an `ifreq`.
    check(unsafe { libc::ioctl(device.as_raw_fd(), libc::TUNSETIFF, &raw mut request) })?;
    for command in SET_UP {
        if !Command::new("ip").args(command.split(' ')).status()?.success() {
            return Err(io::Error::other(format!("`ip {command}` failed")));
        }
    }
    Ok(device)
}

fn carry(mut device: File, dial: &Dial, mut random: Random) {
    let (mut travelling, mut buffer) = (VecDeque::<(Instant, Vec<u8>)>::new(), [0; 1500]);
    let mut free_at = Instant::now();
    loop {
        let wait = |(due, _): &(Instant, _)| due.saturating_duration_since(Instant::now());
        wait_for_packet(&device, travelling.front().map_or(millis(5), wait).min(millis(5)));
        let Some(Conditions { latency, loss, bandwidth }) = *dial.lock().unwrap() else { return };
        while let Ok(size) = device.read(&mut buffer) {
            let is_ipv4 = buffer[0] >> 4 == 4;
            if is_ipv4 && random.below(1_000_000) as f64 >= loss * 1e6 {
                // Swapping the addresses leaves every checksum as it is.
                buffer[12..20].rotate_left(4);
                let payload = size.saturating_sub(HEADERS) as f64;
                let time = bandwidth.map_or(0.0, |rate| payload / rate as f64);
                let mut gone = Instant::now();
                if time > 0.0 {
                    free_at = free_at.max(gone) + Duration::from_secs_f64(time);
                    gone = free_at;
                }
                let place = travelling.partition_point(|&(due, _)| due <= gone + latency);
                travelling.insert(place, (gone + latency, buffer[..size].to_vec()));
            }
        }
        if let Some((_, packet)) = travelling.pop_front_if(|(due, _)| *due <= Instant::now()) {
            device.write_all(&packet).unwrap();
        }
    }
}

fn wait_for_packet(device: &File, longest: Duration) {
    let mut entry = libc::pollfd { fd: device.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    let timeout = libc::timespec { tv_sec: 0, tv_nsec: longest.subsec_nanos().into() };
    // SAFETY: there is one entry, and the mask may be null.
    unsafe { libc::ppoll(&mut entry, 1, &timeout, std::ptr::null()) };
}
