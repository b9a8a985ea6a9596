use std::sync::Arc;
use std::time::Duration;

use sim::Cpu;
use tokio::sync::oneshot;

use crate::{MS, assert_within, four_jobs, run};

/// The real thread's CPU clock, which the simulator does not see being read.
fn real_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writes.
    sim_kernel::outside(|| unsafe {
        libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time)
    });
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Takes this much CPU time, however busy the machine is.
fn compute(duration: Duration) {
    let end = real_cpu_time() + duration;
    while real_cpu_time() < end {}
}

#[test]
fn real_work_shares_the_cores() {
    for (cores, expected) in [(1, 400 * MS), (2, 200 * MS), (4, 100 * MS)] {
        assert_within(10.0, four_jobs(Cpu::Measured, cores, compute), expected);
    }
}

#[test]
fn only_measured_sees_real_work_and_not_when_untimed() {
    let cost = |cpu, job: fn()| {
        run(cpu, || async {
            job();
            sim::elapsed()
        })
    };
    assert!(cost(Cpu::Measured, || compute(20 * MS)) >= 19 * MS);
    assert!(cost(Cpu::Measured, || sim::cpu::untimed(|| compute(20 * MS))) < 10 * MS);
    assert!(cost(Cpu::Seeded, || compute(20 * MS)) < MS);
    assert_eq!(cost(Cpu::Free, || compute(20 * MS)), Duration::ZERO);
}

#[test]
fn time_off_the_real_cpu_is_not_charged() {
    let elapsed = run(Cpu::Measured, || async {
        sim_kernel::outside(|| std::thread::sleep(100 * MS));
        sim::elapsed()
    });
    assert!(elapsed < 10 * MS, "{elapsed:?}");
}

#[test]
fn a_wake_lands_at_its_moment_inside_the_poll() {
    run(Cpu::Measured, || async {
        let (sender, receiver) = oneshot::channel();
        let job = sim::host("worker").start().spawn(async move {
            sim::sleep(20 * MS).await;
            compute(30 * MS);
            sender.send(sim::elapsed()).unwrap();
            compute(30 * MS);
        });
        let sent = receiver.await.unwrap();
        assert!((sent..sent + 10 * MS).contains(&sim::elapsed()));
        assert!(!job.is_finished());
        job.await.unwrap();
        assert!(sim::elapsed() >= sent + 29 * MS);
    });
}

#[test]
fn a_poll_cut_short_by_a_crash_has_no_result_and_spawns_nothing() {
    run(Cpu::Measured, || async {
        let (worker, other) = (sim::host("worker").start(), sim::host("other").start());
        let job = worker.spawn(async move {
            compute(50 * MS);
            other.spawn(async { panic!("spawned after the crash") });
        });
        sim::sleep(10 * MS).await;
        worker.crash();
        assert!(job.await.unwrap_err().is_cancelled());
        sim::sleep(100 * MS).await;
    });
}

#[test]
fn a_timeout_expires_on_a_result_that_is_still_being_computed() {
    run(Cpu::Measured, || async {
        let worker = sim::host("worker").cores(2).start();
        let job = worker.spawn(async { compute(100 * MS) });
        assert!(tokio::time::timeout(10 * MS, job).await.is_err());
        assert!(sim::elapsed() < 50 * MS);
    });
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "writes are not heard of here")]
fn a_timeout_expires_on_a_message_that_is_still_being_computed() {
    run(Cpu::Measured, || async {
        let (sender, receiver) = oneshot::channel();
        sim::host("worker").start().spawn(async move {
            compute(100 * MS);
            let _ = sender.send(());
        });
        assert!(tokio::time::timeout(10 * MS, receiver).await.is_err());
    });
}

/// On a host with statics of its own, and on another core of it.
#[sim::test(cpu = "measured", seeds = 2)]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "writes are not heard of here")]
async fn a_timeout_expires_on_whatever_another_core_is_still_computing() {
    async fn expires(result: impl Future) {
        assert!(tokio::time::timeout(5 * MS, result).await.is_err());
        tokio::time::sleep(50 * MS).await;
    }
    fn after_work(publish: impl FnOnce() + Send + 'static) {
        tokio::task::spawn_blocking(|| (compute(30 * MS), publish()));
    }
    let checks = sim::host("worker").cores(2).start().spawn(async {
        expires(tokio::spawn(async { compute(30 * MS) })).await;
        expires(tokio::task::spawn_blocking(|| compute(30 * MS))).await;

        let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
        after_work(move || sender.try_send(()).unwrap());
        expires(receiver.recv()).await;

        let (sender, mut receiver) = tokio::sync::watch::channel(0.5);
        after_work(move || _ = sender.send_replace(1.5));
        expires(receiver.changed()).await;
        assert_eq!(*receiver.borrow(), 1.5);

        let notify = Arc::new(tokio::sync::Notify::new());
        let notifier = notify.clone();
        after_work(move || notifier.notify_one());
        expires(notify.notified()).await;

        if cfg!(debug_assertions) || sim::is_swapped() {
            let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
            after_work(move || sender.send(()).unwrap());
            expires(receiver.recv()).await;

            let (sender, receiver) = std::sync::mpsc::channel();
            after_work(move || _ = sender.send(()));
            assert!(receiver.recv_timeout(5 * MS).is_err());
        }
    });
    checks.await.unwrap();
}

#[sim::test(cpu = "measured", seeds = 8)]
async fn a_crash_leaves_no_lock_taken_by_threads_that_only_compute() {
    let locks = Arc::new((std::sync::Mutex::new(0), parking_lot::Mutex::new(0)));
    let host = sim::host("worker").cores(2).start();
    for _ in 0..2 {
        let locks = locks.clone();
        host.spawn(async move {
            tokio::spawn(async move {
                for _ in 0..200 {
                    *locks.1.lock() += 1;
                    let mut outer = locks.0.lock().unwrap();
                    compute(MS / 20);
                    *outer += *locks.1.lock();
                }
            });
        });
    }
    sim::sleep(MS * rand::random_range(2..9)).await;
    host.crash();
    assert!(locks.0.try_lock().is_ok() && locks.1.try_lock().is_some());
}
