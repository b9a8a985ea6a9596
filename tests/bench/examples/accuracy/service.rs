//! The services under test.

use std::hint::black_box;
use std::str::FromStr;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::get;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;

use crate::redis;

#[derive(Clone, Copy)]
pub enum Service {
    /// axum, with a handler that computes so many steps.
    Http { steps: u64 },
    /// mini-redis, whose users store values of this size.
    Redis { size: usize },
}

impl Service {
    pub async fn serve(self, listener: TcpListener) {
        match self {
            Self::Http { steps } => serve_http(listener, steps).await.unwrap(),
            Self::Redis { .. } => redis::serve(listener).await,
        }
    }

    pub fn argument(self) -> String {
        match self {
            Self::Http { steps } => format!("http={steps}"),
            Self::Redis { size } => format!("redis={size}"),
        }
    }
}

impl FromStr for Service {
    type Err = std::num::ParseIntError;

    fn from_str(argument: &str) -> Result<Self, Self::Err> {
        match argument.strip_prefix("redis=") {
            Some(size) => Ok(Self::Redis { size: size.parse()? }),
            None => Ok(Self::Http { steps: argument.trim_start_matches("http=").parse()? }),
        }
    }
}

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

async fn serve_http(listener: TcpListener, steps: u64) -> std::io::Result<()> {
    let app = Router::new().route("/", get(move || async move { compute(steps).to_string() }));
    axum::serve(listener.tap_io(|stream| stream.set_nodelay(true).unwrap()), app).await
}
