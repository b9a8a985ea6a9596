//! What being idle costs.

use std::time::Duration;

use sim::Cpu;

use crate::{MS, run};

/// How late a host wakes from a long sleep, and the CPU time that it used.
fn wake_with_cold_start(cpu: Cpu) -> (Duration, Duration) {
    let profile = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cpu/cold.toml");
    let run = sim::Builder::new().cpu(cpu).profile(profile).run(|| async {
        let db = sim::host("db").start();
        let sleeper = db.spawn(async {
            let start = sim::elapsed();
            sim::sleep(50 * MS).await;
            sim::elapsed() - start - 50 * MS
        });
        (sleeper.await.unwrap(), db.cpu_time())
    });
    run.unwrap()
}

#[test]
fn a_rested_core_starts_late_in_measured_but_is_not_busy() {
    let (late, busy) = wake_with_cold_start(Cpu::Measured);
    assert!((500 * MS..750 * MS).contains(&late), "{late:?}");
    assert!(busy < 250 * MS, "{busy:?}");
    assert!(wake_with_cold_start(Cpu::Seeded).0 < MS);
}

/// Sleeps start at all phases of the millisecond. Stock tokio is the oracle here.
async fn median_sleep() -> Duration {
    let mut sleeps = Vec::new();
    for _ in 0..101 {
        sim::cpu::spend(Duration::from_micros(370));
        let start = sim::elapsed();
        tokio::time::sleep(10 * MS).await;
        sleeps.push(sim::elapsed() - start);
    }
    *sleeps.select_nth_unstable(50).1
}

#[test]
fn an_idle_runtime_oversleeps_by_a_millisecond() {
    let on_own_runtime = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        runtime.unwrap().block_on(median_sleep())
    };
    let of_host = run(Cpu::Measured, || async { tokio::spawn(median_sleep()).await.unwrap() });
    let built = run(Cpu::Measured, || async { std::thread::spawn(on_own_runtime).join().unwrap() });
    for sleep in [of_host, built] {
        assert!((11 * MS..12 * MS).contains(&sleep), "{of_host:?}, {built:?}");
    }
}
