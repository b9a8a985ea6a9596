//! What the network's tests share.

use std::io;
use std::os::fd::AsRawFd;
use std::time::Duration;

use sim::Host;
use tokio::net::{TcpListener, TcpStream, UdpSocket};

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// The error number of a call that must have failed.
#[track_caller]
pub fn errno<T: std::fmt::Debug>(result: io::Result<T>) -> i32 {
    result.unwrap_err().raw_os_error().expect("an error from the system")
}

/// A connection from the test to `peer`: the test's end, then the peer's.
pub async fn connect_to(peer: &Host) -> (TcpStream, TcpStream) {
    let listener = peer.spawn(TcpListener::bind("0.0.0.0:0")).await.unwrap().unwrap();
    let near = TcpStream::connect((peer.ip(), listener.local_addr().unwrap().port())).await;
    let far = peer.spawn(async move { listener.accept().await.unwrap().0 }).await.unwrap();
    (near.unwrap(), far)
}

pub async fn udp_on(host: &Host, address: &'static str) -> UdpSocket {
    host.spawn(UdpSocket::bind(address)).await.unwrap().unwrap()
}

/// The datagrams that arrive until a second passes without one.
pub async fn drain(socket: &UdpSocket) -> Vec<Vec<u8>> {
    let (mut all, mut buffer) = (Vec::new(), [0; 2048]);
    while let Ok(size) = tokio::time::timeout(seconds(1), socket.recv(&mut buffer)).await {
        all.push(buffer[..size.unwrap()].to_vec());
    }
    all
}

/// A small generator that gives the same numbers inside a simulation and outside.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ self.0 >> 31).wrapping_mul(0xd6e8_feb8_6659_fd93);
        ((bits ^ bits >> 32) % bound as u64) as usize
    }
}

pub fn set_int(socket: &impl AsRawFd, level: i32, name: i32, value: i32) -> io::Result<()> {
    // SAFETY: the value is four bytes long.
    match unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const value).cast(), 4) }
    {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
