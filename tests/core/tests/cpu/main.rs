//! The CPU model, against arithmetic, queueing theory and the real CPU clock.

mod cores;
mod idle;
mod measured;

use std::time::Duration;

const MS: Duration = Duration::from_millis(1);

fn run<F: Future>(cpu: sim::Cpu, body: impl FnOnce() -> F) -> F::Output {
    sim::Builder::new().cpu(cpu).run(body).unwrap()
}

#[track_caller]
fn assert_within(percent: f64, actual: Duration, expected: Duration) {
    let error = (actual.div_duration_f64(expected) - 1.0) * 100.0;
    assert!(error.abs() <= percent, "{actual:?} is {error:+.1}% off {expected:?}");
}

/// How long four jobs take on a host with `cores`.
fn four_jobs(cpu: sim::Cpu, cores: usize, job: fn(Duration)) -> Duration {
    run(cpu, || async {
        let host = sim::host("worker").cores(cores).start();
        for job in [(); 4].map(|()| host.spawn(async move { job(100 * MS) })) {
            job.await.unwrap();
        }
        sim::elapsed()
    })
}
