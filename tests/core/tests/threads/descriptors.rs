//! epoll, eventfd, timerfd and pipes.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each test is C, with valid arguments")]

use std::fs::File;
use std::io::{ErrorKind, Read, Write, pipe};
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::null_mut;
use std::thread;

use libc::{EEXIST, EINVAL, ENOENT, EPOLL_CTL_ADD, EPOLL_CTL_DEL, EPOLL_CTL_MOD};
use libc::{EPOLLET, EPOLLHUP, EPOLLIN, EPOLLONESHOT, EPOLLOUT, c_int, epoll_event};

use crate::{MS, errno};

fn own(fd: c_int) -> File {
    assert!(fd >= 0);
    unsafe { File::from_raw_fd(fd) }
}

fn counter(flags: c_int) -> File {
    own(unsafe { libc::eventfd(0, libc::EFD_NONBLOCK | flags) })
}

fn add(mut counter: &File, amount: u64) -> Result<(), ErrorKind> {
    counter.write_all(&amount.to_ne_bytes()).map_err(|error| error.kind())
}

fn take(mut counter: &File) -> Result<u64, ErrorKind> {
    let mut bytes = [0; 8];
    counter.read_exact(&mut bytes).map_err(|error| error.kind())?;
    Ok(u64::from_ne_bytes(bytes))
}

struct Epoll(File);

impl Epoll {
    fn watching(file: &impl AsRawFd, events: c_int) -> Self {
        let epoll = Self(own(unsafe { libc::epoll_create1(libc::EPOLL_CLOEXEC) }));
        epoll.control(EPOLL_CTL_ADD, file, events).unwrap();
        epoll
    }

    fn control(&self, operation: c_int, file: &impl AsRawFd, events: c_int) -> Result<(), c_int> {
        let mut event = epoll_event { events: events as u32, u64: 7 };
        let set = self.0.as_raw_fd();
        match unsafe { libc::epoll_ctl(set, operation, file.as_raw_fd(), &mut event) } {
            0 => Ok(()),
            _ => Err(errno()),
        }
    }

    fn wait(&self, timeout_ms: c_int) -> Option<c_int> {
        let mut event = epoll_event { events: 0, u64: 0 };
        let count = unsafe { libc::epoll_wait(self.0.as_raw_fd(), &mut event, 1, timeout_ms) };
        assert_eq!({ event.u64 }, 7 * count as u64);
        (count == 1).then_some(event.events as c_int)
    }
}

both! {
    fn a_close_does_not_cut_a_blocked_write() {
        let (mut reader, writer) = pipe().unwrap();
        let (fd, bytes) = (writer.as_raw_fd(), vec![0u8; 300_000]);
        let writing = thread::spawn(move || unsafe { libc::write(fd, bytes.as_ptr().cast(), bytes.len()) });
        reader.read_exact(&mut [0]).unwrap();
        thread::sleep(20 * MS);
        drop(writer);
        assert_eq!(reader.read_to_end(&mut Vec::new()).unwrap(), 299_999);
        assert_eq!(writing.join().unwrap(), 300_000);
    }

    fn a_drained_set_is_not_readable() {
        let counter = counter(0);
        let inner = Epoll::watching(&counter, EPOLLIN);
        let outer = Epoll::watching(&inner.0, EPOLLIN);
        add(&counter, 1).unwrap();
        assert_eq!(inner.wait(0), Some(EPOLLIN));
        take(&counter).unwrap();
        assert_eq!(outer.wait(0), None);
    }

    fn an_eventfd_sums_and_overflows() {
        let (sum, semaphore) = (counter(0), counter(libc::EFD_SEMAPHORE));
        assert_eq!(take(&sum), Err(ErrorKind::WouldBlock));
        assert_eq!((add(&sum, 2), add(&sum, 3), take(&sum)), (Ok(()), Ok(()), Ok(5)));
        assert_eq!(add(&sum, u64::MAX), Err(ErrorKind::InvalidInput));
        assert_eq!((add(&sum, u64::MAX - 1), add(&sum, 1)), (Ok(()), Err(ErrorKind::WouldBlock)));
        add(&semaphore, 2).unwrap();
        assert_eq!((take(&semaphore), take(&semaphore)), (Ok(1), Ok(1)));
    }

    fn level_edge_and_one_shot_differ() {
        let counter = counter(0);
        let sets = [0, EPOLLET, EPOLLONESHOT].map(|mode| Epoll::watching(&counter, EPOLLIN | mode));
        let ready = || sets.each_ref().map(|set| set.wait(0) == Some(EPOLLIN));
        assert_eq!(ready(), [false, false, false]);
        add(&counter, 1).unwrap();
        assert_eq!(ready(), [true, true, true]);
        assert_eq!(ready(), [true, false, false]);
        add(&counter, 1).unwrap();
        assert_eq!(ready(), [true, true, false]);
        sets[2].control(EPOLL_CTL_MOD, &counter, EPOLLIN).unwrap();
        assert_eq!(ready(), [true, false, true]);
        take(&counter).unwrap();
        assert_eq!(ready(), [false, false, false]);
    }

    fn epoll_ctl_reports_misuse() {
        let (known, unknown) = (counter(0), counter(0));
        let set = Epoll::watching(&known, EPOLLOUT);
        assert_eq!(set.control(EPOLL_CTL_ADD, &known, EPOLLIN), Err(EEXIST));
        assert_eq!(set.control(EPOLL_CTL_MOD, &unknown, EPOLLIN), Err(ENOENT));
        assert_eq!(set.control(EPOLL_CTL_ADD, &set.0, EPOLLIN), Err(EINVAL));
        assert_eq!(set.control(EPOLL_CTL_DEL, &known, 0), Ok(()));
        assert_eq!(set.wait(1), None);
    }

    fn an_item_lasts_until_the_last_duplicate_closes() {
        let counter = counter(0);
        let (set, duplicate) = (Epoll::watching(&counter, EPOLLOUT), counter.try_clone().unwrap());
        drop(counter);
        assert_eq!(set.wait(0), Some(EPOLLOUT));
        drop(duplicate);
        while set.wait(1).is_some() {}
    }

    fn a_wait_on_nested_sets_ends_when_another_thread_writes() {
        let counter = counter(0);
        let inner = Epoll::watching(&counter, EPOLLIN);
        let outer = Epoll::watching(&inner.0, EPOLLIN);
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(MS);
                add(&counter, 1)
            });
            assert_eq!(outer.wait(-1), Some(EPOLLIN));
        });
    }

    fn a_pipe_carries_more_than_it_holds_and_then_ends() {
        let (mut reader, mut writer) = pipe().unwrap();
        let set = Epoll::watching(&reader, EPOLLIN);
        let sent: Vec<u8> = (0..200_000).map(|number| (number % 251) as u8).collect();
        let mut received = Vec::new();
        thread::scope(|scope| {
            let sent = &sent;
            scope.spawn(move || writer.write_all(sent).unwrap());
            reader.read_to_end(&mut received).unwrap();
        });
        assert!(received == sent);
        assert_eq!(set.wait(0), Some(EPOLLHUP));
    }

    fn a_pipe_fills_up_and_breaks() {
        let mut ends = [0; 2];
        unsafe { libc::pipe2(ends.as_mut_ptr(), libc::O_NONBLOCK | libc::O_CLOEXEC) };
        let [reader, mut writer] = ends.map(own);
        let written = writer.write(&[0; 100_000]).unwrap();
        let capacity = unsafe { libc::fcntl(writer.as_raw_fd(), libc::F_GETPIPE_SZ) };
        assert_eq!(written, capacity as usize);
        assert_eq!(writer.write(&[0]).unwrap_err().kind(), ErrorKind::WouldBlock);
        drop(reader);
        assert_ne!(Epoll::watching(&writer, EPOLLOUT).wait(-1).unwrap() & libc::EPOLLERR, 0);
        assert_eq!(writer.write(&[0]).unwrap_err().kind(), ErrorKind::BrokenPipe);
    }

    fn a_pipe_holds_whole_pages() {
        let mut ends = [0; 2];
        unsafe { libc::pipe2(ends.as_mut_ptr(), libc::O_NONBLOCK | libc::O_CLOEXEC) };
        let [mut reader, mut writer] = ends.map(own);
        let mut fill = |size| std::iter::from_fn(|| writer.write(&vec![0; size]).ok()).sum::<usize>();
        assert_eq!(fill(2049), 16 * 2049);
        assert_eq!(fill(1000), 2000);
        reader.read_exact(&mut [0; 2048]).unwrap();
        assert_eq!(fill(100), 0);
        reader.read_exact(&mut [0; 1]).unwrap();
        assert_eq!(fill(4100), 4100);
    }

    fn a_timerfd_counts_its_expiries() {
        let timer = own(unsafe { libc::timerfd_create(libc::CLOCK_MONOTONIC, 0) });
        let period = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };
        let setting = libc::itimerspec { it_interval: period, it_value: period };
        unsafe { libc::timerfd_settime(timer.as_raw_fd(), 0, &setting, null_mut()) };
        assert_eq!(Epoll::watching(&timer, EPOLLIN).wait(-1), Some(EPOLLIN));
        thread::sleep(3 * MS);
        assert!(take(&timer).unwrap() >= 4);
        assert!(take(&timer).unwrap() >= 1);
    }
}

// On the real machine, other tests would take the number that these close.

#[sim::test(seeds = 4)]
async fn a_read_that_a_shutdown_ended_survives_the_close() {
    let (ours, _theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    let fd = ours.as_raw_fd();
    let reading = thread::spawn(move || unsafe { libc::read(fd, [0u8].as_mut_ptr().cast(), 1) });
    thread::sleep(50 * MS);
    ours.shutdown(std::net::Shutdown::Both).unwrap();
    drop(ours);
    assert_eq!(reading.join().unwrap(), 0);
}

#[sim::test(seeds = 2)]
async fn a_close_does_not_end_a_poll() {
    let counter = counter(0);
    let mut entry = libc::pollfd { fd: counter.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    thread::spawn(move || (thread::sleep(50 * MS), drop(counter)));
    unsafe { libc::poll(&mut entry, 1, 200) };
    assert!(sim::elapsed() >= 200 * MS);
}
