//! What being idle costs.

use std::net::UdpSocket;
use std::time::Duration;

use sim::Cpu;

use crate::{MS, run};

const COLD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cpu/cold.toml");

/// How late a host wakes from a long sleep, and the CPU time that it used.
fn wake_with_cold_start(cpu: Cpu) -> (Duration, Duration) {
    let run = sim::Builder::new().cpu(cpu).profile(COLD).run(|| async {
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

#[test]
fn a_send_on_loopback_pays_for_waking_another_core() {
    let cost_on = |cores| {
        let run = sim::Builder::new().cpu(Cpu::Measured).profile(COLD).run(|| async {
            let send = sim::host("db").cores(cores).start().spawn(async {
                let receiver = UdpSocket::bind("127.0.0.1:53").unwrap();
                std::thread::spawn(move || receiver.recv(&mut [0]));
                sim::sleep(10 * MS).await;
                let start = sim::elapsed();
                UdpSocket::bind("127.0.0.1:0").unwrap().send_to(b"?", "127.0.0.1:53").unwrap();
                sim::elapsed() - start
            });
            send.await.unwrap()
        });
        run.unwrap().as_secs()
    };
    assert_eq!([cost_on(1), cost_on(2)], [0, 1]);
}

/// Stock tokio is the oracle here too.
#[test]
fn a_busy_current_thread_runtime_hears_of_io_at_its_next_turn() {
    async fn order() -> Vec<&'static str> {
        let (log, mut logged) = tokio::sync::mpsc::unbounded_channel();
        let socket = tokio::net::UdpSocket::bind("127.0.0.1:53").await.unwrap();
        let reader_log = log.clone();
        tokio::spawn(
            async move { reader_log.send(socket.readable().await.map_or("", |()| "reader")) },
        );
        tokio::time::sleep(MS).await;
        tokio::spawn(async move {
            UdpSocket::bind("127.0.0.1:0").unwrap().send_to(b"?", "127.0.0.1:53").unwrap();
            sim::cpu::spend(MS);
            tokio::spawn(async move { log.send("spawned later") });
        });
        vec![logged.recv().await.unwrap(), logged.recv().await.unwrap()]
    }
    let on_own_runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
            .block_on(order())
    };
    let order = run(Cpu::Measured, || async { std::thread::spawn(on_own_runtime).join().unwrap() });
    assert_eq!(order, ["spawned later", "reader"]);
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
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.unwrap().block_on(median_sleep())
    };
    let of_host = run(Cpu::Measured, || async { tokio::spawn(median_sleep()).await.unwrap() });
    let built = run(Cpu::Measured, || async { std::thread::spawn(on_own_runtime).join().unwrap() });
    for sleep in [of_host, built] {
        assert!((11 * MS..12 * MS).contains(&sleep), "{of_host:?}, {built:?}");
    }
}
