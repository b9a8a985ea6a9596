//! A shop that confirms an order once a majority of its nodes have it on disk.
//!
//! It is written as services are, with statics for its settings, its client, its cache, its logs
//! and its metrics. Only its test modules know of the simulator.

mod api;
#[cfg(test)]
mod benchmark;
mod config;
#[cfg(feature = "postgres")]
mod database;
mod metrics;
mod peers;
#[cfg(test)]
mod simulation;
mod store;

use std::io;

use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main]
async fn main() -> io::Result<()> {
    let config = config::get();
    tracing_subscriber::fmt().with_max_level(config.log).init();
    let mut terminate = signal(SignalKind::terminate())?;

    let orders = store::open().await?;
    let listener = TcpListener::bind(config.listen).await?;
    tracing::info!(node = config.id, orders, "open");
    let closing = async move {
        terminate.recv().await;
        tracing::info!(node = config.id, "closing");
    };
    let routes = api::routes();
    #[cfg(feature = "postgres")]
    let routes = if config.database.is_some() { database::routes() } else { routes };
    axum::serve(listener, routes).with_graceful_shutdown(closing).await
}
