//! Bounces messages over real loopback TCP between two threads, on a core each.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

const LENGTH: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Load {
    /// Each has one message under way at all times.
    pub connections: usize,
    pub bytes: usize,
    /// How long the client rests before each message.
    pub pause: Duration,
}

/// What one message costs.
pub struct Sample {
    pub send: Duration,
    /// The rest of the CPU time, which includes waiting for readiness.
    pub receive: Duration,
    /// Meaningful with one connection.
    pub round_trip: Duration,
}

pub fn sample(load: Load) -> io::Result<Sample> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let (mut clients, mut servers) = (Vec::new(), Vec::new());
    for _ in 0..load.connections {
        let mut client = TcpStream::connect(listener.local_addr()?)?;
        client.write_all(&vec![0; load.bytes])?;
        clients.push(client);
        servers.push(listener.accept()?.0);
    }
    std::thread::scope(|scope| {
        let sides = [(0, clients, load.pause), (1, servers, Duration::ZERO)].map(
            |(core, streams, pause)| {
                scope.spawn(move || bounce(core, streams, Load { pause, ..load }))
            },
        );
        let [client, server] = sides.map(|side| side.join().expect("bouncing does not panic"));
        server.and(client)
    })
}

/// Sends every message back, until the time is up or the other side has left.
fn bounce(core: usize, mut streams: Vec<TcpStream>, load: Load) -> io::Result<Sample> {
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
    let (mut sends, mut trips, mut last_sent) = (Vec::new(), Vec::new(), Instant::now());
    let (start, cpu_at_start) = (Instant::now(), cpu_time());
    'bouncing: while sends.len() < 100 || last_sent - start < LENGTH {
        poll.poll(&mut events, None)?;
        for event in &events {
            let stream = &mut streams[event.token().0];
            let received = stream.read_exact(&mut message);
            trips.push(last_sent.elapsed());
            std::thread::sleep(load.pause);
            last_sent = Instant::now();
            match received.and_then(|()| stream.write_all(&message)) {
                Err(error) if has_left(&error) && !sends.is_empty() => break 'bouncing,
                result => result?,
            }
            sends.push(last_sent.elapsed());
        }
    }
    let each = (cpu_time() - cpu_at_start) / sends.len() as u32;
    let send = super::median(sends);
    let round_trip = super::median(trips);
    Ok(Sample { send, receive: each.saturating_sub(send), round_trip })
}

fn has_left(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}

fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writes.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
