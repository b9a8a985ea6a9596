//! Bounces messages over real loopback TCP between two threads, on a core each.

use std::hint::black_box;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use sim_kernel::cpu::thread_time;

use super::median;

const LENGTH: Duration = Duration::from_millis(80);
/// A side sends at least this many messages, however long that takes.
const FEWEST: usize = 5;
const HEADER: usize = 16;

#[derive(Clone, Copy)]
pub struct Load {
    /// Each has one message under way at all times.
    pub connections: usize,
    pub bytes: usize,
    /// How long the client rests before each message.
    pub pause: Duration,
    /// How long the server stays busy before it answers.
    pub delay: Duration,
}

/// What one message costs.
#[derive(Clone, Copy)]
pub struct Sample {
    pub send: Duration,
    /// The rest of the system's CPU time, which includes waiting for readiness.
    pub receive: Duration,
    /// The program's own work.
    pub work: Duration,
    /// With all the work of both sides. Meaningful with one connection.
    pub round_trip: Duration,
}

pub fn sample(load: Load) -> io::Result<Sample> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let (mut clients, mut servers) = (Vec::new(), Vec::new());
    for _ in 0..load.connections {
        clients.push(TcpStream::connect(listener.local_addr()?)?);
        servers.push(listener.accept()?.0);
    }
    servers.iter().try_for_each(|mut server| server.write_all(&vec![0; load.bytes]))?;
    std::thread::scope(|scope| {
        let client = scope.spawn(|| bounce(0, clients, load, || std::thread::sleep(load.pause)));
        let server = scope.spawn(|| bounce(1, servers, load, || spin(load.delay)));
        let [client, server] = [client, server].map(|side| side.join().expect("it does not panic"));
        // The server's sends are the ones that do not follow a rest.
        client.and_then(|client| Ok(Sample { send: server?.send, ..client }))
    })
}

/// Answers every message after a `wait`, until the time is up or the other side has left.
fn bounce(core: usize, streams: Vec<TcpStream>, load: Load, wait: impl Fn()) -> io::Result<Sample> {
    if let Some(&core) = core_affinity::get_core_ids().unwrap_or_default().get(core) {
        core_affinity::set_for_current(core);
    }
    let mut poll = Poll::new()?;
    for (index, stream) in streams.iter().enumerate() {
        stream.set_nodelay(true)?;
        let mut source = SourceFd(&stream.as_raw_fd());
        poll.registry().register(&mut source, Token(index), Interest::READABLE)?;
    }
    let (mut events, mut message) = (Events::with_capacity(streams.len()), vec![0; load.bytes]);
    let (mut sends, mut works, mut trips) = (Vec::new(), Vec::new(), Vec::new());
    let (start, cpu_at_start) = (Instant::now(), thread_time());
    let mut began = start;
    'bouncing: while sends.len() < FEWEST || began - start < LENGTH {
        poll.poll(&mut events, None)?;
        for event in &events {
            let mut stream = &streams[event.token().0];
            let received = stream.read_exact(&mut message);
            let (document, parsing) = timed(parse);
            trips.push(began.elapsed());
            wait();
            began = Instant::now();
            works.push(parsing + timed(|| print(document)).1);
            match timed(|| received.and_then(|()| send(stream, message.split_at(HEADER)))) {
                (Err(error), _) if has_left(&error) && !sends.is_empty() => break 'bouncing,
                (result, sending) => result.map(|()| sends.push(sending))?,
            }
        }
    }
    let each = (thread_time() - cpu_at_start) / sends.len() as u32;
    let (send, work) = (median(sends), median(works));
    Ok(Sample { send, receive: each.saturating_sub(send + work), work, round_trip: median(trips) })
}

fn timed<R>(f: impl FnOnce() -> R) -> (R, Duration) {
    let start = Instant::now();
    (f(), start.elapsed())
}

fn spin(length: Duration) {
    let start = Instant::now();
    while start.elapsed() < length {}
}

/// With [`print()`], stands for a service's own code. That shares the caches with the system's,
/// which makes both slower, above all after a rest.
fn parse() -> toml::Table {
    const DOCUMENT: &str = "id = 7\nitem = { name = 'tea', price = 2.5, tags = [true] }";
    black_box(DOCUMENT).parse().expect("it is TOML")
}

fn print(document: toml::Table) {
    black_box(serde_json::to_string(&document).expect("it has only text for keys"));
}

/// Protocols send a header and a body in one call.
fn send(mut stream: &TcpStream, (header, body): (&[u8], &[u8])) -> io::Result<()> {
    let sent = stream.write_vectored(&[IoSlice::new(header), IoSlice::new(body)])?;
    stream.write_all(&header[sent.min(header.len())..])?;
    stream.write_all(&body[sent.saturating_sub(header.len())..])
}

fn has_left(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}
