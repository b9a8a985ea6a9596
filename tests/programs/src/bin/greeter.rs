//! A tokio service that knows nothing of the simulator. It greets whoever connects, after a second,
//! and ends at `SIGTERM`.

use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let listener = TcpListener::bind(std::env::args().nth(1).expect("an address")).await?;
    println!("{}", listener.local_addr()?);
    loop {
        let (mut stream, _) = tokio::select! {
            accepted = listener.accept() => accepted?,
            _ = terminate.recv() => return Ok(()),
        };
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(1)).await;
            stream.write_all(b"hello").await
        });
    }
}
