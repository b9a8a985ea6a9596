//! mini-redis, as published. It never sets `TCP_NODELAY`, so large values stall.

use std::net::SocketAddr;

use hyper::body::Bytes;
use mini_redis::client::{self, Client};
use tokio::net::TcpListener;

pub async fn serve(listener: TcpListener) {
    mini_redis::server::run(listener, std::future::pending::<()>()).await.unwrap();
}

pub struct Session {
    client: Client,
    key: String,
    value: Bytes,
}

impl Session {
    pub async fn open(server: SocketAddr, user: usize, size: usize) -> Self {
        let client = client::connect(server).await.unwrap();
        Self { client, key: format!("key {user}"), value: vec![b'x'; size].into() }
    }

    /// Sets a value and gets it back.
    pub async fn round(&mut self) {
        self.client.set(&self.key, self.value.clone()).await.unwrap();
        assert_eq!(self.client.get(&self.key).await.unwrap().as_ref(), Some(&self.value));
    }
}
