//! The timing of TCP and the fate of datagrams, against Linux over a link with latency and loss.

mod against_linux;
mod known;
mod scripts;
mod tun;

use std::io;
use std::net::{IpAddr, TcpListener, TcpStream, UdpSocket};
use std::time::Duration;

use scripts::Ends;

use crate::support::millis;

#[derive(Clone, Copy)]
struct Conditions {
    /// One way.
    latency: Duration,
    loss: f64,
    /// Bytes of payload a second.
    bandwidth: Option<u64>,
}

impl Conditions {
    fn new(latency_in_millis: u64, loss: f64) -> Self {
        Self { latency: millis(latency_in_millis), loss, bandwidth: None }
    }

    fn lossless(self) -> Self {
        Self { loss: 0.0, ..self }
    }

    fn simulate(self, seed: u64, script: impl Fn(&Ends) -> f64 + Send + 'static) -> f64 {
        let change = |Self { latency, loss, bandwidth }| {
            let links = sim::net::all_links().latency(latency).loss(loss);
            bandwidth.inspect(|&rate| _ = links.bandwidth(rate));
        };
        let run = sim::Builder::new().seed(seed).run(move || async move {
            let server = sim::host("server").start();
            let sockets = server.spawn(async { bind() }).await.unwrap();
            change(self.lossless());
            self.play(sockets, server.ip(), &change, script)
        });
        run.unwrap_or_else(|failure| panic!("seed {seed}: {failure}"))
    }

    fn on_linux(self, seed: u64, script: impl Fn(&Ends) -> f64 + Send) -> io::Result<f64> {
        tun::run(self.lossless(), seed, move |dial| {
            let change = |conditions| *dial.lock().unwrap() = Some(conditions);
            self.play(bind(), tun::FAR.into(), &change, script)
        })
    }

    fn play(
        self,
        (listener, receiver): (TcpListener, UdpSocket),
        far: IpAddr,
        change: &dyn Fn(Self),
        script: impl Fn(&Ends) -> f64,
    ) -> f64 {
        let client = TcpStream::connect((far, PORT)).unwrap();
        let server = listener.accept().unwrap().0;
        let sender = UdpSocket::bind("0.0.0.0:0").unwrap();
        sender.connect((far, PORT)).unwrap();
        change(self);
        script(&Ends { client, server, datagrams: [sender, receiver], conditions: self, change })
    }
}

const PORT: u16 = 8000;

fn bind() -> (TcpListener, UdpSocket) {
    (TcpListener::bind(("0.0.0.0", PORT)).unwrap(), UdpSocket::bind(("0.0.0.0", PORT)).unwrap())
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
