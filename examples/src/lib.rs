//! Ordinary tokio services. Nothing in here knows of the simulator; the tests do.

pub mod bank;
pub mod gossip;
pub mod tickets;
pub mod wal;

use std::future;

use tokio::net::TcpListener;

/// Any error.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The `mini-redis` server, on its usual port.
pub async fn redis() -> Result<(), Error> {
    let listener = TcpListener::bind("0.0.0.0:6379").await?;
    mini_redis::server::run(listener, future::pending::<()>()).await
}
