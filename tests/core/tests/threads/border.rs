//! Runs that share their process, and so its locks, with real threads.

use std::sync::{Mutex, mpsc};
use std::thread;

use crate::MS;

/// Keeps the simulation from calling it a deadlock while a slow real thread gets going.
fn tick_for_ever() {
    thread::spawn(|| {
        loop {
            thread::sleep(MS);
        }
    });
}

#[test]
fn wakes_cross_in_both_directions() {
    let ((to_real, from_simulated), (to_simulated, from_real)) = (mpsc::channel(), mpsc::channel());
    let echo = thread::spawn(move || {
        from_simulated.iter().try_for_each(|n: u32| to_simulated.send(n + 1))
    });
    let last = sim::Builder::new().time_limit(std::time::Duration::MAX).run(|| async move {
        tick_for_ever();
        (0..50).fold(0, |number, _| {
            to_real.send(number).unwrap();
            from_real.recv().unwrap()
        })
    });
    assert_eq!(last.unwrap(), 50);
    echo.join().unwrap().unwrap();
}

#[test]
fn brief_contention_with_a_real_thread_leaves_the_digest_alone() {
    static LOCK: Mutex<()> = Mutex::new(());
    let run = |started: mpsc::Sender<()>| {
        let body = || async move {
            let _ = started.send(());
            drop(LOCK.lock());
            sim::sleep(MS).await;
            sim::digest()
        };
        sim::Builder::new().run(body).unwrap()
    };
    let alone = run(mpsc::channel().0);

    let held = LOCK.lock();
    let (started, has_started) = mpsc::channel();
    let contended = thread::spawn(move || run(started));
    has_started.recv().unwrap();
    thread::sleep(2 * MS);
    drop(held);
    assert_eq!(contended.join().unwrap(), alone);
}

#[test]
fn a_join_handle_may_outlive_its_run() {
    let handle = sim::Builder::new().run(|| async { thread::spawn(thread::park) }).unwrap();
    assert!(!handle.is_finished());
}

#[test]
fn a_copy_of_a_real_socket_is_that_socket() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let copied = sim::Builder::new().run(|| async { listener.try_clone()?.local_addr() });
    assert_eq!(copied.unwrap().unwrap(), listener.local_addr().unwrap());
}
