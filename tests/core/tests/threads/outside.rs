//! Outside a simulation the functions that were taken over are glibc's, even while one runs.
//!
//! The `real` half of every other test here shows the same.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each test is C, with valid arguments")]

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fs, thread};

use crate::errno;

fn beside_simulations(check: fn()) {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(SeqCst) {
                crate::simulate(|| thread::sleep(crate::MS));
            }
        });
        let checked = scope.spawn(check).join();
        done.store(true, SeqCst);
        checked.unwrap();
    });
}

#[test]
fn identity_and_time_are_the_machines() {
    beside_simulations(|| {
        let link = fs::read_link("/proc/thread-self").unwrap();
        let ids = format!("{}/task/{}", std::process::id(), unsafe { libc::gettid() });
        assert_eq!(link.to_str().unwrap(), ids);

        let mut name = [0; 256];
        unsafe { libc::gethostname(name.as_mut_ptr(), name.len()) };
        let name = unsafe { std::ffi::CStr::from_ptr(name.as_ptr()) }.to_str().unwrap();
        assert_eq!(name, fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim());

        let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        let before = now();
        let date = Command::new("date").arg("+%s").output().unwrap().stdout;
        let date: u64 = String::from_utf8(date).unwrap().trim().parse().unwrap();
        assert!((before..=now()).contains(&date));
    });
}

#[test]
fn a_stock_runtime_keeps_real_time_sockets_and_signals() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    // With `cargo sim`, a runtime built by a plain test is simulated by design.
    if sim::is_swapped() {
        return;
    }
    let simulated = || async { tokio::spawn(tokio::time::sleep(1000 * crate::MS)).await };
    sim::Builder::new().run(simulated).unwrap().unwrap();
    beside_simulations(|| {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let (mut near, mut far) = tokio::net::UnixStream::pair().unwrap();
            let fd = std::os::fd::AsRawFd::as_raw_fd(&near);
            assert!(fs::read_link(format!("/proc/self/fd/{fd}")).is_ok());
            tokio::time::sleep(crate::MS).await;
            near.write_u8(7).await.unwrap();
            assert_eq!(far.read_u8().await.unwrap(), 7);

            let kind = tokio::signal::unix::SignalKind::window_change();
            let mut resizes = tokio::signal::unix::signal(kind).unwrap();
            unsafe { libc::raise(libc::SIGWINCH) };
            assert_eq!(resizes.recv().await, Some(()));
        });
    });
}

#[test]
fn success_leaves_errno_alone_and_failure_sets_it() {
    beside_simulations(|| unsafe {
        *libc::__errno_location() = libc::EDOM;
        assert_eq!(libc::usleep(1), 0);
        assert!(libc::getppid() >= 0 && libc::sched_getcpu() >= 0);
        assert_eq!(libc::syscall(libc::SYS_getpid), libc::getpid().into());
        assert_eq!(errno(), libc::EDOM);

        assert_eq!((libc::syscall(-1), errno()), (-1, libc::ENOSYS));
        assert_eq!((libc::sysconf(-1), errno()), (-1, libc::EINVAL));
        assert_eq!((libc::epoll_create(0), errno()), (-1, libc::EINVAL));
        assert_eq!((libc::setenv(c"=".as_ptr(), c"".as_ptr(), 1), errno()), (-1, libc::EINVAL));
    });
}
