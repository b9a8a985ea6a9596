//! One program with every primitive in it replays exactly.
#![allow(clippy::undocumented_unsafe_blocks, reason = "the C mutex outlives its threads")]

use std::collections::BTreeSet;
use std::sync::{Barrier, Condvar, Mutex, Once, RwLock, mpsc};
use std::thread;

use rayon::prelude::*;

use crate::MS;

const WORKERS: usize = 5;

/// The order in which things happened.
fn mix() -> Vec<usize> {
    let (log, barrier, once) = (Mutex::new(Vec::new()), Barrier::new(WORKERS), Once::new());
    let (shared, parked, logged) = (RwLock::new(0), parking_lot::Mutex::new(()), Condvar::new());
    let note = |event| {
        log.lock().unwrap().push(event);
        logged.notify_all();
    };
    let mut c_mutex = libc::PTHREAD_MUTEX_INITIALIZER;
    let c_mutex = (&raw mut c_mutex).expose_provenance();
    let (sender, receiver) = mpsc::sync_channel(1);
    let (fast_sender, fast_receiver) = crossbeam_channel::bounded(0);
    let work = |id: usize| {
        once.call_once(|| thread::sleep(MS));
        barrier.wait();
        *shared.write().unwrap() += id;
        let held = parked.lock();
        thread::yield_now();
        drop(held);
        unsafe { libc::pthread_mutex_lock(c_mutex as *mut _) };
        thread::park_timeout(MS);
        note(id);
        unsafe { libc::pthread_mutex_unlock(c_mutex as *mut _) };
        sender.send(id).unwrap();
        fast_sender.send(id).unwrap();
    };
    thread::scope(|scope| {
        (0..WORKERS).for_each(|id| drop(scope.spawn(move || work(id))));
        drop(logged.wait_while(log.lock().unwrap(), |log| log.is_empty()));
        receiver.iter().take(WORKERS).chain(fast_receiver.iter().take(WORKERS)).for_each(note);
    });
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    pool.install(|| (100..104).into_par_iter().inspect(|_| thread::sleep(MS)).for_each(note));
    log.into_inner().unwrap()
}

async fn run() -> (Vec<usize>, u64) {
    let order = sim::host("app").cores(2).start().spawn(async { mix() }).await.unwrap();
    (order, sim::digest())
}

#[test]
fn seeds_differ_in_their_interleaving() {
    let order = |seed| sim::Builder::new().seed(seed).run(run).unwrap().0;
    assert!((0..20).map(order).collect::<BTreeSet<_>>().len() >= 10);
}

#[sim::test(seeds = 1)]
#[ignore = "run by the test below"]
async fn print_digest() {
    println!("outcome {:?}", run().await);
}

fn same_every_time(runs: usize) {
    let outcome = |_| {
        let mut test = std::process::Command::new(std::env::current_exe().unwrap());
        let output =
            test.args(["mixed::print_digest", "--exact", "--ignored", "--nocapture"]).output();
        let output = String::from_utf8(output.unwrap().stdout).unwrap();
        output.split_once("outcome").expect("it prints one").1.lines().next().unwrap().to_owned()
    };
    assert_eq!((0..runs).map(outcome).collect::<BTreeSet<_>>().len(), 1);
}

#[test]
fn a_seed_gives_the_same_digest_every_time() {
    same_every_time(20);
}

#[test]
#[ignore = "takes a while"]
fn a_seed_gives_the_same_digest_a_thousand_times() {
    same_every_time(1000);
}
