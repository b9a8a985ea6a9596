//! Bounces messages over real loopback TCP between two tokio runtimes, on a core each.
//!
//! A simulation runs neither the system's code nor tokio's runtime, so both count as the cost.

use std::hint::black_box;
use std::io::{self, ErrorKind, Write};
use std::net::{self, Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use sim_kernel::cpu::thread_time;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::median;

const LENGTH: Duration = Duration::from_millis(80);
/// A side sends at least this many messages, however long that takes.
const FEWEST: usize = 5;

#[derive(Clone, Copy)]
pub struct Load {
    /// Each has one message under way at all times.
    pub connections: usize,
    pub bytes: usize,
    /// Whether each side has work of its own to do for a message.
    pub works: bool,
    /// How long the client rests before each message.
    pub pause: Duration,
    /// How long the server stays busy before it answers.
    pub delay: Duration,
}

/// What one message costs.
#[derive(Clone, Copy)]
pub struct Sample {
    pub send: Duration,
    /// The rest of the CPU time, which includes waiting for readiness and waking the task.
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
        clients.push(net::TcpStream::connect(listener.local_addr()?)?);
        servers.push(listener.accept()?.0);
    }
    servers.iter().try_for_each(|mut server| server.write_all(&vec![0; load.bytes]))?;
    std::thread::scope(|scope| {
        let client =
            scope.spawn(|| bounce(0, clients, load, |load| std::thread::sleep(load.pause)));
        let server = scope.spawn(|| bounce(1, servers, load, |load| spin(load.delay)));
        let [client, server] = [client, server].map(|side| side.join().expect("it does not panic"));
        // The server's sends are the ones that do not follow a rest.
        client.and_then(|client| Ok(Sample { send: server?.send, ..client }))
    })
}

#[derive(Default)]
struct Timings {
    sends: Vec<Duration>,
    works: Vec<Duration>,
    trips: Vec<Duration>,
}

/// What the connections of one side share.
struct Side {
    load: Load,
    /// Comes before each answer.
    wait: fn(Load),
    until: Instant,
    timings: Mutex<Timings>,
}

/// Answers every message until the time is up, or the other side has left.
fn bounce(
    core: usize,
    streams: Vec<net::TcpStream>,
    load: Load,
    wait: fn(Load),
) -> io::Result<Sample> {
    pin(core);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _entered = runtime.enter();
    let until = Instant::now() + LENGTH;
    let side = Arc::new(Side { load, wait, until, timings: Mutex::default() });
    let mut tasks = JoinSet::new();
    for stream in streams {
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        tasks.spawn(side.clone().answer(TcpStream::from_std(stream)?));
    }
    let cpu_at_start = thread_time();
    let ended = runtime.block_on(tasks.join_next()).expect("there is a connection")?;
    let cpu = thread_time() - cpu_at_start;
    let Timings { sends, works, trips } = std::mem::take(&mut *side.timings.lock().unwrap());
    ended
        .or_else(|error| if has_left(&error) && !sends.is_empty() { Ok(()) } else { Err(error) })?;
    let each = cpu / sends.len() as u32;
    let (send, work) = (median(sends), median(works));
    Ok(Sample { send, receive: each.saturating_sub(send + work), work, round_trip: median(trips) })
}

/// Keeps this thread to the `place`-th of the cores that it may use, if there are so many.
fn pin(place: usize) {
    let (allowed, mut only) = (sched_getaffinity(None).unwrap_or_default(), CpuSet::new());
    if let Some(core) = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).nth(place) {
        only.set(core);
        let _ = sched_setaffinity(None, &only);
    }
}

impl Side {
    async fn answer(self: Arc<Self>, mut stream: TcpStream) -> io::Result<()> {
        // With room to spare, as a service has, a short read saves the one that would block.
        let (length, mut buffer) = (self.load.bytes, vec![0; self.load.bytes + 1]);
        let mut began = Instant::now();
        loop {
            receive(&mut stream, &mut buffer, length).await?;
            let (document, parsing) = timed(|| self.load.works.then(parse));
            let trip = began.elapsed();
            (self.wait)(self.load);
            began = Instant::now();
            let ((), printing) = timed(|| document.into_iter().for_each(print));
            stream.write_all(&buffer[..length]).await?;
            let sending = began.elapsed() - printing;

            let mut timings = self.timings.lock().unwrap();
            timings.sends.push(sending);
            timings.works.push(parsing + printing);
            timings.trips.push(trip);
            if timings.sends.len() >= FEWEST && began >= self.until {
                return Ok(());
            }
        }
    }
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
/// which makes both slower after a rest. On a warm core, `measured` has that in the code's own time.
fn parse() -> toml::Table {
    const DOCUMENT: &str = "id = 7\nitem = { name = 'tea', price = 2.5, tags = [true] }";
    black_box(DOCUMENT).parse().expect("it is TOML")
}

fn print(document: toml::Table) {
    black_box(serde_json::to_string(&document).expect("it has only text for keys"));
}

async fn receive(stream: &mut TcpStream, buffer: &mut [u8], length: usize) -> io::Result<()> {
    let received = stream.read(buffer).await?;
    stream.read_exact(&mut buffer[received..length]).await.map(drop)
}

fn has_left(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}
