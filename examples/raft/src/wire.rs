//! One message to a datagram.

use std::io;
use std::net::SocketAddr;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::UdpSocket;

/// Where nodes listen to each other.
pub const PEER_PORT: u16 = 7000;
/// Where they listen to clients.
pub const CLIENT_PORT: u16 = 7001;

const MAX_DATAGRAM_BYTES: usize = 4096;

/// Sends a message, which may be lost. So an error is no news.
pub async fn send(socket: &UdpSocket, to: impl Into<SocketAddr>, message: &impl Serialize) {
    let bytes = postcard::to_stdvec(message).expect("messages are plain data");
    let _ = socket.send_to(&bytes, to.into()).await;
}

/// The next message that makes sense, and its sender.
pub async fn receive<T: DeserializeOwned>(socket: &UdpSocket) -> io::Result<(T, SocketAddr)> {
    let mut buffer = [0; MAX_DATAGRAM_BYTES];
    loop {
        let (length, from) = socket.recv_from(&mut buffer).await?;
        if let Ok(message) = postcard::from_bytes(&buffer[..length]) {
            return Ok((message, from));
        }
    }
}
