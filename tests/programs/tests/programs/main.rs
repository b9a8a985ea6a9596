//! Real programs in a simulation.

#![cfg(target_arch = "x86_64")]

mod children;
mod etcd;
mod failures;
mod hosts;
mod languages;
mod linux;
mod postgres;
mod redis;
mod servers;
mod speed;

use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);

/// Runs `f` on a thread of `host`.
async fn on<T: Send + 'static>(host: &sim::Host, f: impl FnOnce() -> T + Send + 'static) -> T {
    host.spawn(async { tokio::task::spawn_blocking(f).await.unwrap() }).await.unwrap()
}

/// What `command` prints on a new host, in a run of its own.
#[track_caller]
fn simulated(seed: u64, mut command: std::process::Command) -> String {
    let body = || async {
        let host = sim::host("box").cores(2).start();
        on(&host, move || sim_program_tests::output(&mut command)).await
    };
    sim::Builder::new().seed(seed).run(body).unwrap()
}
