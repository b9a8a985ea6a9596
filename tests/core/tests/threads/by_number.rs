//! System calls that are made through `syscall`, and not by their names.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each test is C, with valid arguments")]

use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::time::Instant;

use libc::syscall;

use crate::MS;

both! {
    fn a_socket_tells_its_type_and_its_port() {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let (fd, level) = (socket.as_raw_fd(), libc::SOL_SOCKET);
        let (mut kind, mut length) = (0, 4_u32);
        unsafe { syscall(libc::SYS_getsockopt, fd, level, libc::SO_TYPE, &mut kind, &mut length) };
        assert_eq!(kind, libc::SOCK_DGRAM);

        let (mut name, mut length) = ([0_u16; 8], 16_u32);
        unsafe { syscall(libc::SYS_getsockname, fd, &mut name, &mut length) };
        assert_eq!(u16::from_be(name[1]), socket.local_addr().unwrap().port());
    }

    fn a_poll_waits_by_the_same_clock() {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let mut entry = libc::pollfd { fd: socket.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        let mut timeout = libc::timespec { tv_sec: 0, tv_nsec: 2_000_000 };
        let (start, no_mask) = (Instant::now(), std::ptr::null::<u8>());
        assert_eq!(unsafe { syscall(libc::SYS_ppoll, &mut entry, 1_u64, &mut timeout, no_mask) }, 0);
        assert!(start.elapsed() >= 2 * MS);
    }
}

#[test]
fn the_working_directory_is_the_hosts_own() {
    crate::simulate(|| {
        std::env::set_current_dir("/proc").unwrap();
        let mut path = [0_u8; 8];
        assert_eq!(unsafe { syscall(libc::SYS_getcwd, &mut path, 8_usize) }, 6);
        assert_eq!(&path[..6], b"/proc\0");
    });
}
