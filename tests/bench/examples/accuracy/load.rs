//! The load generator: users who each send a request, wait for the reply, and pause.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Empty};
use hyper::Request;
use hyper::body::Bytes;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

const WARM_UP: Duration = Duration::from_millis(150);
const LENGTH: Duration = Duration::from_millis(500);

type Sender = SendRequest<Empty<Bytes>>;

#[derive(Clone, Copy)]
pub struct Load {
    pub users: usize,
    /// The mean of an exponential distribution.
    pub pause: Duration,
}

#[derive(Clone, Copy)]
pub struct Outcome {
    pub per_second: f64,
    pub median_ms: f64,
    pub p99_ms: f64,
}

pub async fn generate(server: SocketAddr, load: Load) -> Outcome {
    // One at a time, or some would overflow the listener's backlog and come a second late.
    let mut senders = Vec::new();
    for _ in 0..load.users {
        senders.push(connect(server).await);
    }
    let start = Instant::now() + WARM_UP;
    let spawn = |(sender, number)| tokio::spawn(user(sender, number, load.pause, start));
    let users: Vec<_> = senders.into_iter().zip(0..).map(spawn).collect();
    let mut latencies = Vec::new();
    for user in users {
        latencies.extend(user.await.unwrap());
    }
    latencies.sort();
    let percentile =
        |percent: usize| latencies[latencies.len() * percent / 100].as_secs_f64() * 1e3;
    let per_second = latencies.len() as f64 / LENGTH.as_secs_f64();
    Outcome { per_second, median_ms: percentile(50), p99_ms: percentile(99) }
}

async fn connect(server: SocketAddr) -> Sender {
    let stream = TcpStream::connect(server).await.unwrap();
    stream.set_nodelay(true).unwrap();
    let (mut sender, connection) = handshake(TokioIo::new(stream)).await.unwrap();
    tokio::spawn(connection);
    request(&mut sender).await;
    sender
}

async fn request(sender: &mut Sender) {
    let request = Request::get("/").header("host", "service").body(Empty::new());
    sender.ready().await.unwrap();
    sender.send_request(request.unwrap()).await.unwrap().collect().await.unwrap();
}

/// The latencies of the replies that came within `LENGTH` of `start`.
async fn user(
    mut sender: Sender,
    mut random: u64,
    pause: Duration,
    start: Instant,
) -> Vec<Duration> {
    let mut latencies = Vec::new();
    loop {
        random = random.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        let uniform = (random % 100_000 + 1) as f64 / 100_000.0;
        tokio::time::sleep(pause.mul_f64(-uniform.ln())).await;

        let sent = Instant::now();
        request(&mut sender).await;
        let now = Instant::now();
        if now > start + LENGTH {
            return latencies;
        } else if now > start {
            latencies.push(now - sent);
        }
    }
}

impl Outcome {
    pub fn median(outcomes: &[Outcome]) -> Outcome {
        let of = |figure: fn(&Outcome) -> f64| {
            let mut figures: Vec<_> = outcomes.iter().map(figure).collect();
            *figures.select_nth_unstable_by(outcomes.len() / 2, f64::total_cmp).1
        };
        Outcome {
            per_second: of(|outcome| outcome.per_second),
            median_ms: of(|outcome| outcome.median_ms),
            p99_ms: of(|outcome| outcome.p99_ms),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.per_second, self.median_ms, self.p99_ms)
    }
}

impl FromStr for Outcome {
    type Err = String;

    fn from_str(text: &str) -> Result<Outcome, String> {
        match text.split_whitespace().flat_map(str::parse).collect::<Vec<_>>()[..] {
            [per_second, median_ms, p99_ms] => Ok(Outcome { per_second, median_ms, p99_ms }),
            _ => Err(format!("not an outcome: {text:?}")),
        }
    }
}
