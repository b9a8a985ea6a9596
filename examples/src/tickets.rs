//! A box office with two planted bugs, neither of which has an `await` in it.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hasher};
use std::sync::Mutex;

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{get, post};
use tokio::net::TcpListener;

use crate::Error;

const HASH_ROUNDS: u64 = if cfg!(debug_assertions) { 1_000_000 } else { 40_000_000 };

static SOLD: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

/// Serves `POST /seats/{seat}`, `POST /logins/{password}` and `GET /health` on port 80. With
/// `--buggy` among its arguments, it has the bugs.
#[tokio::main]
pub async fn main() -> Result<(), Error> {
    let (sell, log_in) = match std::env::args().any(|argument| argument == "--buggy") {
        true => (post(sell_in_two_steps), post(log_in_on_a_worker)),
        false => (post(sell), post(log_in)),
    };
    let routes = Router::new()
        .route("/seats/{seat}", sell)
        .route("/logins/{password}", log_in)
        .route("/health", get(async || ()));
    Ok(axum::serve(TcpListener::bind("0.0.0.0:80").await?, routes).await?)
}

async fn sell(Path(seat): Path<u32>) -> StatusCode {
    if SOLD.lock().unwrap().insert(seat) { StatusCode::OK } else { StatusCode::CONFLICT }
}

async fn sell_in_two_steps(Path(seat): Path<u32>) -> StatusCode {
    if SOLD.lock().unwrap().contains(&seat) {
        return StatusCode::CONFLICT;
    }
    SOLD.lock().unwrap().insert(seat);
    StatusCode::OK
}

async fn log_in(Path(password): Path<String>) -> String {
    tokio::task::spawn_blocking(move || stretch(&password)).await.unwrap()
}

async fn log_in_on_a_worker(Path(password): Path<String>) -> String {
    stretch(&password)
}

/// Slow on purpose, as the hash of a password is.
fn stretch(password: &str) -> String {
    let mut hasher = DefaultHasher::new();
    (0..HASH_ROUNDS).for_each(|_| hasher.write(password.as_bytes()));
    hasher.finish().to_string()
}
