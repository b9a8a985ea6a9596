//! Signals sent to one thread. Each case has a signal of its own, for they share the real process.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each test is C, with valid arguments")]

use std::cell::Cell;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::thread::JoinHandleExt;
use std::{mem, ptr, thread};

use libc::{EINTR, SA_RESTART, c_int, sigset_t};

use crate::{MS, errno};

thread_local! {
    static CAUGHT: Cell<u32> = const { Cell::new(0) };
}

fn catch(offset: c_int, flags: c_int) -> c_int {
    extern "C" fn count(_: c_int) {
        CAUGHT.set(CAUGHT.get() + 1);
    }
    let signal = libc::SIGRTMIN() + offset;
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    (action.sa_sigaction, action.sa_flags) = (count as *const () as usize, flags);
    assert_eq!(unsafe { libc::sigaction(signal, &action, ptr::null_mut()) }, 0);
    signal
}

fn set_of(signal: c_int) -> sigset_t {
    let mut set = unsafe { mem::zeroed() };
    unsafe { libc::sigaddset(&mut set, signal) };
    set
}

fn mask(how: c_int, signal: c_int) {
    assert_eq!(unsafe { libc::pthread_sigmask(how, &set_of(signal), ptr::null_mut()) }, 0);
}

/// Signals a thread that is in `wait` until it comes back.
fn pester<T: Send + 'static>(signal: c_int, wait: impl FnOnce() -> T + Send + 'static) -> T {
    let waiter = thread::spawn(move || (wait(), CAUGHT.get()));
    while !waiter.is_finished() {
        thread::sleep(MS);
        unsafe { libc::pthread_kill(waiter.as_pthread_t(), signal) };
    }
    let (outcome, caught) = waiter.join().unwrap();
    assert!(caught > 0, "the handler runs on the thread that was signalled");
    outcome
}

fn on_a_thread(case: impl FnOnce() + Send + 'static) {
    thread::spawn(case).join().unwrap();
}

both! {
    fn a_handler_shortens_a_write_even_with_sa_restart() {
        let (mut ours, _theirs) = UnixStream::pair().unwrap();
        let written = pester(catch(14, SA_RESTART), move || ours.write(&vec![0; 8 << 20]).unwrap());
        assert!(written < 8 << 20);
    }

    fn a_handler_ends_a_read() {
        let (mut ours, _theirs) = UnixStream::pair().unwrap();
        let error = pester(catch(1, 0), move || ours.read(&mut [0]).unwrap_err());
        assert_eq!(error.kind(), ErrorKind::Interrupted);
    }

    fn a_read_goes_on_with_sa_restart() {
        let (mut ours, mut theirs) = UnixStream::pair().unwrap();
        let signal = catch(2, SA_RESTART);
        let reader = thread::spawn(move || (ours.read(&mut [0]).unwrap(), CAUGHT.get()));
        for _ in 0..3 {
            thread::sleep(2 * MS);
            assert_eq!(unsafe { libc::pthread_kill(reader.as_pthread_t(), signal) }, 0);
        }
        thread::sleep(MS);
        theirs.write_all(b"x").unwrap();
        assert_eq!(reader.join().unwrap(), (1, 3));
    }

    fn timed_reads_sleeps_and_polls_end_even_with_sa_restart() {
        let signal = catch(3, SA_RESTART);
        let (mut ours, _theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(60_000 * MS)).unwrap();
        assert_eq!(pester(signal, move || ours.read(&mut [0]).unwrap_err().kind()), ErrorKind::Interrupted);

        let (result, left) = pester(signal, || {
            let mut length = libc::timespec { tv_sec: 600, tv_nsec: 0 };
            ((unsafe { libc::nanosleep(&raw const length, &raw mut length) }, errno()), length.tv_sec)
        });
        assert!(result == (-1, EINTR) && (500..=600).contains(&left), "{result:?} {left}");

        let waits: [fn() -> c_int; 3] = [
            || unsafe { libc::poll(ptr::null_mut(), 0, -1) },
            || unsafe { libc::epoll_wait(libc::epoll_create1(0), &mut mem::zeroed(), 1, -1) },
            || unsafe { libc::pause() },
        ];
        for wait in waits {
            assert_eq!(pester(signal, move || (wait(), errno())), (-1, EINTR));
        }
    }

    fn a_blocked_signal_waits_and_a_new_thread_blocks_it_too() {
        let signal = catch(4, 0);
        on_a_thread(move || {
            mask(libc::SIG_BLOCK, signal);
            on_a_thread(move || {
                let mut pending = set_of(0);
                unsafe { (libc::raise(signal), libc::raise(signal), libc::sigpending(&mut pending)) };
                assert_eq!((CAUGHT.get(), unsafe { libc::sigismember(&pending, signal) }), (0, 1));
                mask(libc::SIG_UNBLOCK, signal);
                assert_eq!(CAUGHT.get(), 2);
            });
        });
    }

    fn sigsuspend_lets_a_pending_signal_in_and_blocks_it_again() {
        let signal = catch(5, SA_RESTART);
        on_a_thread(move || {
            mask(libc::SIG_BLOCK, signal);
            unsafe { libc::raise(signal) };
            assert_eq!((unsafe { libc::sigsuspend(&set_of(0)) }, errno(), CAUGHT.get()), (-1, EINTR, 1));
            unsafe { libc::raise(signal) };
            assert_eq!(CAUGHT.get(), 1);
        });
    }

    fn a_blocked_signal_is_read_from_a_signalfd_or_awaited() {
        let signal = catch(6, 0);
        on_a_thread(move || unsafe {
            mask(libc::SIG_BLOCK, signal);
            let fd = libc::signalfd(-1, &set_of(signal), 0);
            let mut entry = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
            assert_eq!(libc::poll(&mut entry, 1, 0), 0);
            libc::raise(signal);
            assert_eq!(libc::poll(&mut entry, 1, 0), 1);
            let mut record: libc::signalfd_siginfo = mem::zeroed();
            assert_eq!(libc::read(fd, (&raw mut record).cast(), 128), 128);
            assert_eq!((record.ssi_signo as c_int, record.ssi_pid), (signal, std::process::id()));
            assert_eq!((libc::poll(&mut entry, 1, 0), libc::close(fd)), (0, 0));

            let brief = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };
            let wait = || libc::sigtimedwait(&set_of(signal), ptr::null_mut(), &brief);
            assert_eq!((wait(), errno()), (-1, libc::EAGAIN));
            libc::raise(signal);
            assert_eq!((wait(), CAUGHT.get()), (signal, 0));
        });
    }

    fn a_timer_signals_its_thread_with_its_value() {
        let signal = catch(7, 0);
        on_a_thread(move || unsafe {
            mask(libc::SIG_BLOCK, signal);
            let (mut event, mut timer): (libc::sigevent, libc::timer_t) = mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
            event.sigev_notify_thread_id = libc::gettid();
            event.sigev_value.sival_ptr = ptr::without_provenance_mut(77);
            assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer), 0);
            let period = libc::timespec { tv_sec: 0, tv_nsec: 2_000_000 };
            let setting = libc::itimerspec { it_interval: period, it_value: period };
            assert_eq!(libc::timer_settime(timer, 0, &setting, ptr::null_mut()), 0);
            for _ in 0..2 {
                let mut info: libc::siginfo_t = mem::zeroed();
                assert_eq!(libc::sigwaitinfo(&set_of(signal), &mut info), signal);
                assert_eq!((info.si_code, info.si_value().sival_ptr.addr()), (libc::SI_TIMER, 77));
            }
            assert_eq!(libc::timer_delete(timer), 0);
        });
    }
}

#[sim::test(seeds = 4, cores = 2)]
async fn a_handler_runs_on_a_thread_that_computes_and_so_meets_its_locks() {
    static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
    extern "C" fn try_the_lock(_: c_int) {
        CAUGHT.set(if LOCK.try_lock().is_ok() { 1 } else { 2 });
    }
    unsafe { libc::signal(libc::SIGUSR1, try_the_lock as *const () as usize) };
    let worker = thread::spawn(|| {
        let _held = LOCK.lock().unwrap();
        sim::cpu::spend(10 * MS);
        CAUGHT.get()
    });
    thread::sleep(3 * MS);
    unsafe { libc::pthread_kill(worker.as_pthread_t(), libc::SIGUSR1) };
    assert_eq!(worker.join().unwrap(), 2);
}
