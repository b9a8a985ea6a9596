//! The service under test.

use std::hint::black_box;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::get;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;

#[inline(never)]
fn compute(steps: u64) -> u64 {
    (0..black_box(steps)).fold(1, |state, step| (state ^ state >> 7).wrapping_mul(step | 1))
}

/// How many steps take about `work` on this machine. Both sides then do that many.
pub fn steps_for(work: Duration) -> u64 {
    const TRIAL: u64 = 2_000_000;
    let trial = |_| {
        let start = Instant::now();
        black_box(compute(TRIAL));
        start.elapsed()
    };
    (TRIAL as f64 * work.div_duration_f64((0..20).map(trial).min().unwrap())) as u64
}

pub async fn serve(listener: TcpListener, steps: u64) -> std::io::Result<()> {
    let app = Router::new().route("/", get(move || async move { compute(steps).to_string() }));
    axum::serve(listener.tap_io(|stream| stream.set_nodelay(true).unwrap()), app).await
}
