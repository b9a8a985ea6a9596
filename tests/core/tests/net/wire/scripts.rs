//! Traffic that runs the same on a real link and a simulated one, and gives one figure.

use std::io::{Read, Write, copy, sink};
use std::net::{Shutdown, TcpStream, UdpSocket};
use std::thread::{scope, sleep};
use std::time::Instant;

use socket2::SockRef;

use super::Conditions;
use crate::support::{errno, millis, seconds};

/// The two ends of a link, which loses nothing until the script begins.
pub struct Ends<'a> {
    pub client: TcpStream,
    pub server: TcpStream,
    /// A connected socket, and the one that it sends to.
    pub datagrams: [UdpSocket; 2],
    pub conditions: Conditions,
    pub change: &'a dyn Fn(Conditions),
}

fn millis_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1000.0
}

/// Milliseconds from the first write of `size` bytes to the last read.
pub fn transfer(Ends { client, server, .. }: &Ends, size: usize) -> f64 {
    let (data, mut buffer) = (vec![1; size], vec![1; size]);
    let start = Instant::now();
    scope(|scope| {
        scope.spawn(|| { client }.write_all(&data).unwrap());
        { server }.read_exact(&mut buffer).unwrap();
        millis_since(start)
    })
}

/// The same, on a connection that has carried as much before and then sat idle for `pause` ms.
pub fn second_transfer(ends: &Ends, size: usize, pause: u64) -> f64 {
    transfer(ends, size);
    sleep(millis(pause));
    transfer(ends, size)
}

/// The median milliseconds of a request that is written in `parts` and answered with a byte.
pub fn request(Ends { client, server, .. }: &Ends, parts: &[usize]) -> f64 {
    let mut times = scope(|scope| {
        scope.spawn(|| {
            while { server }.read_exact(&mut vec![0; parts.iter().sum()]).is_ok() {
                { server }.write_all(b"k").unwrap();
            }
        });
        let times = [(); 21].map(|()| {
            let start = Instant::now();
            parts.iter().for_each(|&part| { client }.write_all(&vec![0; part]).unwrap());
            { client }.read_exact(&mut [0]).unwrap();
            millis_since(start)
        });
        client.shutdown(Shutdown::Write).unwrap();
        times
    });
    times.sort_by(f64::total_cmp);
    times[10]
}

pub fn request_without_delay(ends: &Ends, parts: &[usize]) -> f64 {
    ends.client.set_nodelay(true).unwrap();
    request(ends, parts)
}

/// Milliseconds until 100 writes of a byte arrive, on a connection that has been answering requests.
pub fn tiny_writes(ends @ Ends { client, server, .. }: &Ends) -> f64 {
    client.set_nodelay(true).unwrap();
    transfer(ends, 1);
    { server }.write_all(b"k").unwrap();
    { client }.read_exact(&mut [0]).unwrap();
    let start = Instant::now();
    (0..100).for_each(|_| { client }.write_all(b"x").unwrap());
    while server.peek(&mut [0; 100]).unwrap() < 100 {
        sleep(millis(1));
    }
    millis_since(start)
}

/// Milliseconds until a few bytes get past a cork that is never pulled.
pub fn cork(ends: &Ends) -> f64 {
    SockRef::from(&ends.client).set_tcp_cork(true).unwrap();
    transfer(ends, 100)
}

/// The bytes that a first write of 500,000 takes without blocking.
pub fn first_write(Ends { client, .. }: &Ends) -> f64 {
    client.set_nonblocking(true).unwrap();
    { client }.write(&vec![1; 500_000]).unwrap() as f64
}

/// The silences over 150 ms in a stream of 100 bytes every 2 ms.
pub fn long_silences(Ends { client, server, .. }: &Ends) -> f64 {
    client.set_nodelay(true).unwrap();
    scope(|scope| {
        scope.spawn(|| {
            for _ in 0..3000 {
                { client }.write_all(&[1; 100]).unwrap();
                sleep(millis(2));
            }
            client.shutdown(Shutdown::Write).unwrap();
        });
        let (mut silences, mut last) = (0, Instant::now());
        while { server }.read(&mut [0; 65_536]).unwrap() > 0 {
            silences += u32::from(last.elapsed() > millis(150));
            last = Instant::now();
        }
        silences.into()
    })
}

/// The percentage of datagrams of `size` bytes that arrive.
pub fn survivors(Ends { datagrams: [sender, receiver], .. }: &Ends, size: usize) -> f64 {
    // Fragments that wait in vain would fill Linux's 4 MiB for reassembly.
    const COUNT: usize = 50;
    receiver.set_read_timeout(Some(millis(200))).unwrap();
    scope(|scope| {
        scope.spawn(|| {
            for _ in 0..COUNT {
                sender.send(&vec![1; size]).unwrap();
                sleep(millis(10));
            }
        });
        let arrived = std::iter::from_fn(|| receiver.recv(&mut [0]).ok()).count();
        (100 * arrived / COUNT) as f64
    })
}

/// Milliseconds until a user timeout of 1 s ends a connection whose latency jumps to 3 s.
pub fn user_timeout(Ends { client, conditions, change, .. }: &Ends) -> f64 {
    SockRef::from(client).set_tcp_user_timeout(Some(seconds(1))).unwrap();
    client.set_read_timeout(Some(seconds(10))).unwrap();
    change(Conditions { latency: seconds(3), ..*conditions });
    let start = Instant::now();
    { client }.write_all(b"?").unwrap();
    assert_eq!(errno({ client }.read(&mut [0])), libc::ETIMEDOUT);
    millis_since(start)
}

/// Milliseconds until `size` bytes arrive over a link that loses everything for the first second.
pub fn outage(Ends { client, server, conditions, change, .. }: &Ends, size: usize) -> f64 {
    change(Conditions { loss: 1.0, ..*conditions });
    let start = Instant::now();
    { client }.write_all(&vec![1; size]).unwrap();
    sleep(seconds(1));
    change(*conditions);
    copy(&mut server.take(size as u64), &mut sink()).unwrap();
    millis_since(start)
}
