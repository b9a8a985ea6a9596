//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::OnceLock;

use clap::Parser;

/// One node of the shop.
#[derive(Parser)]
pub struct Config {
    /// The node's name.
    #[arg(long)]
    pub id: String,
    /// The addresses of the other nodes.
    #[arg(long, value_delimiter = ',')]
    pub peers: Vec<String>,
    #[arg(long, default_value = "0.0.0.0:8080")]
    pub listen: SocketAddr,
    /// Where orders are kept.
    #[arg(long, default_value = "orders")]
    pub data: PathBuf,
    /// How to connect to PostgreSQL, which then keeps the orders.
    #[cfg(feature = "postgres")]
    #[arg(long)]
    pub database: Option<String>,
    #[arg(long, default_value = "info")]
    pub log: tracing::Level,
}

pub fn get() -> &'static Config {
    static CONFIG: OnceLock<Config> = OnceLock::new();
    CONFIG.get_or_init(Config::parse)
}
