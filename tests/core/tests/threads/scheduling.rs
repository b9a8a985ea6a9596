//! How threads share hosts, cores and time.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::Duration;

use crate::MS;

const HOUR: Duration = Duration::from_secs(3600);

#[sim::test(seeds = 1, cpu = "free", time_limit = "2h")]
async fn an_hour_of_sleep_is_only_virtual() {
    thread::spawn(|| (0..3600).for_each(|_| thread::sleep(1000 * MS))).join().unwrap();
    assert_eq!(sim::elapsed(), HOUR);
}

#[sim::test(seeds = 1)]
async fn a_thousand_threads_meet() {
    let (barrier, met) = (Barrier::new(1000), AtomicUsize::new(0));
    thread::scope(|scope| {
        for _ in 0..1000 {
            scope.spawn(|| {
                barrier.wait();
                met.fetch_add(1, SeqCst);
            });
        }
    });
    assert_eq!(met.into_inner(), 1000);
}

#[sim::test(seeds = 1, cpu = "free")]
async fn threads_queue_for_cores_and_give_them_up_to_sleep() {
    let work = async {
        thread::scope(|scope| {
            scope.spawn(|| thread::sleep(150 * MS));
            (0..4).for_each(|_| drop(scope.spawn(|| sim::cpu::spend(100 * MS))));
        });
    };
    sim::host("app").cores(2).start().spawn(work).await.unwrap();
    assert!([200 * MS, 250 * MS, 350 * MS].contains(&sim::elapsed()));
}

#[sim::test(seeds = 1, cpu = "free", statics = "shared")]
async fn threads_die_with_their_host_unless_shared() {
    static TICKS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
    let tick = |which: usize| loop {
        thread::sleep(10 * MS);
        TICKS[which].fetch_add(1, SeqCst);
    };
    let host = sim::host("app").boot(move || async move {
        thread::spawn(move || tick(0));
        sim::shared(|| thread::spawn(move || tick(1)));
        std::future::pending::<()>().await
    });
    sim::sleep(25 * MS).await;
    host.crash();
    sim::sleep(30 * MS).await;
    assert_eq!(TICKS.each_ref().map(|ticks| ticks.load(SeqCst)), [2, 5]);
}

#[sim::test(seeds = 4, statics = "shared")]
async fn a_dead_waiter_does_not_swallow_a_wake() {
    static LOCK: Mutex<()> = Mutex::new(());
    for dies_after_the_wake in [false, true] {
        let held = LOCK.lock().unwrap();
        let wait = || async { drop(LOCK.lock().unwrap()) };
        let doomed = sim::host(&format!("doomed-{dies_after_the_wake}")).boot(wait);
        thread::sleep(MS);
        let survivor = thread::spawn(|| drop(LOCK.lock().unwrap()));
        thread::sleep(MS);
        if dies_after_the_wake {
            doomed.pause()
        } else {
            doomed.crash()
        }
        drop(held);
        doomed.crash();
        survivor.join().unwrap();
    }
}

fn take_both(seed: u64) -> Result<(), sim::Failure> {
    sim::Builder::new().seed(seed).run(|| async {
        let locks = Arc::new([Mutex::new(()), Mutex::new(())]);
        let threads = [("left", 0, 1), ("right", 1, 0)].map(|(name, first, second)| {
            let locks = locks.clone();
            let take = move || {
                let _first = locks[first].lock();
                thread::yield_now();
                let _second = locks[second].lock();
            };
            thread::Builder::new().name(name.into()).spawn(take).unwrap()
        });
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    })
}

#[test]
fn a_sweep_finds_a_lock_order_deadlock_and_replays_it() {
    assert!((0..64).any(|seed| take_both(seed).is_ok()));
    let (seed, failure) = (0..64).find_map(|seed| Some((seed, take_both(seed).err()?))).unwrap();
    let report = failure.to_string();
    for part in ["deadlock", "thread left", "thread right", "waits for a lock", "scheduling.rs"] {
        assert!(report.contains(part), "{part:?} is missing from: {report}");
    }
    assert_eq!(take_both(seed).unwrap_err().to_string(), report);
}

#[test]
fn a_thread_that_runs_only_library_code_is_not_placed_in_the_test() {
    let run = sim::Builder::new().run(|| async {
        let _pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        std::future::pending::<()>().await;
    });
    let report = run.unwrap_err().to_string();
    let (spawn, wait) = report.lines().find_map(|line| line.split_once("blocked")).expect(&report);
    assert!(spawn.contains("scheduling.rs") && !wait.contains("scheduling.rs"), "{report}");
}

#[test]
fn a_stuck_thread_is_placed_in_the_users_code_and_not_in_ours_or_tokios() {
    let line = line!() + 3;
    let run = sim::Builder::new().run(|| async {
        let (_never, receiver) = tokio::sync::oneshot::channel::<()>();
        thread::spawn(|| receiver.blocking_recv().is_ok()).join().unwrap();
    });
    let report = run.unwrap_err().to_string();
    let thread =
        report.lines().filter_map(|line| line.split_once("blocked")).nth(1).expect(&report).1;
    assert!(thread.contains(&format!("scheduling.rs:{line}:")), "{report}");
    assert!(!report.contains("shims/") && !report.contains("runtime/"), "{report}");
}

#[test]
fn a_deadlock_names_the_thread_that_died_with_the_lock() {
    let run = sim::Builder::new().run(|| async {
        let lock = Arc::new(Mutex::new(()));
        let theirs = lock.clone();
        let hold = move || {
            let _held = theirs.lock();
            thread::sleep(HOUR);
        };
        let host = sim::host("db").start();
        host.spawn(async { thread::Builder::new().name("flusher".into()).spawn(hold) });
        sim::sleep(MS).await;
        host.crash();
        drop(lock.lock());
    });
    let report = run.unwrap_err().to_string();
    assert!(report.contains("died with its host") && report.contains("flusher"), "{report}");
}

#[test]
#[allow(deprecated, clippy::undocumented_unsafe_blocks, reason = "C, with valid arguments")]
fn nothing_slips_through_to_the_real_kernel() {
    let end = std::ptr::null::<u8>;
    let report = |start: fn()| sim::Builder::new().run(|| async move { start() }).unwrap_err();
    let cases: [(&str, fn()); 4] = [
        ("`vfork`", || _ = unsafe { libc::vfork() }),
        ("`execl`", || _ = unsafe { libc::execl(c"/bin/false".as_ptr(), std::ptr::null()) }),
        ("`shmget`", || _ = unsafe { libc::shmget(libc::IPC_PRIVATE, 0, 0) }),
        ("`msgrcv`", || _ = unsafe { libc::syscall(libc::SYS_msgrcv, -1, 0, 0, 0, 0) }),
    ];
    for (name, case) in cases {
        assert!(report(case).to_string().contains(name), "{name}");
    }
    // `cachestat` is newer than the table. The real kernel would answer EBADF.
    crate::simulate(|| {
        assert_eq!(
            (unsafe { libc::syscall(451, -1, 0, 0, 0) }, crate::errno()),
            (-1, libc::ENOSYS)
        );
    });
    // Outside a simulation, all of a variadic call arrives.
    let [sh, flag, script, word] = [c"/bin/sh", c"-c", c"exit $#", c"x"].map(|text| text.as_ptr());
    let mut status = 0;
    unsafe {
        match libc::fork() {
            0 => {
                libc::_exit(libc::execl(sh, sh, flag, script, word, word, word, word, word, end()))
            }
            child => libc::waitpid(child, &mut status, 0),
        }
    };
    assert_eq!(libc::WEXITSTATUS(status), 4);
}
