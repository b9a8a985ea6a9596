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

use crate::redis;
use crate::service::Service;

const WARM_UP: Duration = Duration::from_millis(150);

enum Session {
    Http(SendRequest<Empty<Bytes>>),
    Redis(redis::Session),
}

#[derive(Clone, Copy)]
pub struct Load {
    pub service: Service,
    pub users: usize,
    /// The mean of an exponential distribution.
    pub pause: Duration,
}

impl Load {
    /// With large values a round of mini-redis can take 90 ms, and a short run would count too few.
    fn length(self) -> Duration {
        let stalls = matches!(self.service, Service::Redis { size: 1024.. });
        Duration::from_millis(if stalls { 1500 } else { 500 })
    }
}

#[derive(Clone, Copy)]
pub struct Outcome {
    pub per_second: f64,
    pub median_ms: f64,
    pub p99_ms: f64,
}

pub async fn generate(server: SocketAddr, load: Load) -> Outcome {
    // One at a time, or some would overflow the listener's backlog and come a second late.
    let mut sessions = Vec::new();
    for user in 0..load.users {
        sessions.push(match load.service {
            Service::Http { .. } => connect(server).await,
            Service::Redis { size } => {
                Session::Redis(redis::Session::open(server, user, size).await)
            }
        });
        request(&mut sessions[user]).await;
    }
    let start = Instant::now() + WARM_UP;
    let spawn = |(session, number)| tokio::spawn(user(session, number, load, start));
    let users: Vec<_> = sessions.into_iter().zip(0..).map(spawn).collect();
    let mut latencies = Vec::new();
    for user in users {
        latencies.extend(user.await.unwrap());
    }
    latencies.sort();
    let percentile =
        |percent: usize| latencies[latencies.len() * percent / 100].as_secs_f64() * 1e3;
    let per_second = latencies.len() as f64 / load.length().as_secs_f64();
    Outcome { per_second, median_ms: percentile(50), p99_ms: percentile(99) }
}

async fn connect(server: SocketAddr) -> Session {
    let stream = TcpStream::connect(server).await.unwrap();
    stream.set_nodelay(true).unwrap();
    let (sender, connection) = handshake(TokioIo::new(stream)).await.unwrap();
    tokio::spawn(connection);
    Session::Http(sender)
}

async fn request(session: &mut Session) {
    let sender = match session {
        Session::Http(sender) => sender,
        Session::Redis(session) => return session.round().await,
    };
    let request = Request::get("/").header("host", "service").body(Empty::new());
    sender.ready().await.unwrap();
    sender.send_request(request.unwrap()).await.unwrap().collect().await.unwrap();
}

/// The latencies of the replies that came within the length of the run from `start`.
async fn user(mut session: Session, mut random: u64, load: Load, start: Instant) -> Vec<Duration> {
    let mut latencies = Vec::new();
    loop {
        random = random.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        let uniform = (random % 100_000 + 1) as f64 / 100_000.0;
        if !load.pause.is_zero() {
            tokio::time::sleep(load.pause.mul_f64(-uniform.ln())).await;
        }

        let sent = Instant::now();
        request(&mut session).await;
        let now = Instant::now();
        if now > start + load.length() {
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
