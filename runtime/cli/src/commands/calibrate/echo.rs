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

#[derive(Clone, Copy)]
pub struct Load {
    /// Each has one message under way at all times.
    pub connections: usize,
    pub bytes: usize,
    /// How long the client rests before each message.
    pub pause: Duration,
}

/// What one message costs.
#[derive(Clone, Copy)]
pub struct Sample {
    pub send: Duration,
    /// The rest of the system's CPU time, which includes waiting for readiness.
    pub receive: Duration,
    /// The program's own work.
    pub work: Duration,
    /// From the start of the client's work on a message to the end of the server's.
    pub one_way: Duration,
}

pub fn sample(load: Load) -> io::Result<Sample> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let (mut clients, mut servers) = (Vec::new(), Vec::new());
    for _ in 0..load.connections {
        clients.push(TcpStream::connect(listener.local_addr()?)?);
        servers.push(listener.accept()?.0);
    }
    servers.iter().try_for_each(|mut server| server.write_all(&vec![0; load.bytes]))?;
    let start = Instant::now();
    std::thread::scope(|scope| {
        let sides = [(0, clients, load.pause), (1, servers, Duration::ZERO)].map(
            |(core, streams, pause)| {
                scope.spawn(move || bounce(core, streams, Load { pause, ..load }, start))
            },
        );
        let [client, server] = sides.map(|side| side.join().expect("bouncing does not panic"));
        client.and(server)
    })
}

/// Answers every message, until the time is up or the other side has left. A message begins with
/// the time, since `start`, at which work on it began.
fn bounce(core: usize, streams: Vec<TcpStream>, load: Load, start: Instant) -> io::Result<Sample> {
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
    let (mut sends, mut works, mut ways) = (Vec::new(), Vec::new(), Vec::new());
    let cpu_at_start = thread_time();
    'bouncing: while sends.len() < FEWEST || start.elapsed() < LENGTH {
        poll.poll(&mut events, None)?;
        for event in &events {
            let mut stream = &streams[event.token().0];
            let received = stream.read_exact(&mut message);
            std::thread::sleep(load.pause);
            let began = start.elapsed();
            work();
            let worked = start.elapsed();
            let (stamp, rest) = message.split_first_chunk().expect("a message holds a stamp");
            let own_stamp = (began.as_nanos() as u64).to_ne_bytes();
            match received.and_then(|()| send(stream, &own_stamp, rest)) {
                Err(error) if has_left(&error) && !sends.is_empty() => break 'bouncing,
                result => result?,
            }
            sends.push(start.elapsed() - worked);
            works.push(worked - began);
            ways.push(worked.saturating_sub(Duration::from_nanos(u64::from_ne_bytes(*stamp))));
        }
    }
    let each = (thread_time() - cpu_at_start) / sends.len() as u32;
    let (send, work) = (median(sends), median(works));
    Ok(Sample { send, receive: each.saturating_sub(send + work), work, one_way: median(ways) })
}

/// Stands for a service's own code. That shares the caches with the system's, which makes both
/// slower, above all after a rest.
fn work() {
    const DOCUMENT: &str = "id = 7\nitem = { name = 'tea', price = 2.5, tags = [true] }";
    let table: toml::Table = black_box(DOCUMENT).parse().expect("it is TOML");
    black_box(serde_json::to_string(&table).expect("it has only text for keys"));
}

/// Protocols send a header and a body in one call.
fn send(mut stream: &TcpStream, header: &[u8], body: &[u8]) -> io::Result<()> {
    let sent = stream.write_vectored(&[IoSlice::new(header), IoSlice::new(body)])?;
    stream.write_all(&header[sent.min(header.len())..])?;
    stream.write_all(&body[sent.saturating_sub(header.len())..])
}

fn has_left(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}
