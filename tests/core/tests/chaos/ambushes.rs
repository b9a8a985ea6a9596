//! Windows of well under a millisecond, which open a few times a second at most. Hardly one
//! crash in a thousand would hit one by chance.

use std::cell::Cell;
use std::fs::File;
use std::io::Write;
use std::net::UdpSocket;
use std::rc::Rc;
use std::time::Duration;

use sim::{Builder, FaultKind};

const SECOND: Duration = Duration::from_secs(1);

/// Open while the host is in the middle of something. A boot that finds it so has a hit.
#[derive(Default)]
struct Window {
    is_open: Cell<bool>,
    was_hit: Cell<bool>,
}

async fn send_heartbeats() {
    let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
    loop {
        socket.send_to(b"alive", "db:9").unwrap();
        sim::sleep(SECOND / 20).await;
    }
}

/// For each of 16 seeds in which a crash hits the window of `work`, the faults.
fn hits<F: Future<Output = ()> + 'static>(work: fn(Rc<Window>) -> F) -> Vec<String> {
    let run = || async {
        let window = Rc::new(Window::default());
        let seen = window.clone();
        let peer = sim::host("peer").boot(send_heartbeats);
        let db = sim::host("db").disk("/data").boot(move || {
            window.was_hit.set(window.was_hit.get() | window.is_open.take());
            work(window.clone())
        });
        let chaos = sim::chaos([&peer, &db]).only([FaultKind::Crash]);
        sim::sleep(20 * SECOND).await;
        seen.was_hit.get().then(|| chaos.faults().iter().map(|f| format!("{f}\n")).collect())
    };
    (0..16).filter_map(|seed| Builder::new().seed(seed).run(run).unwrap()).collect()
}

#[test]
fn a_crash_comes_between_two_syncs() {
    let hits = hits(|window| async move {
        loop {
            sim::sleep(SECOND / 2).await;
            for name in ["/data/records", "/data/index"] {
                let mut file = File::create(name).unwrap();
                file.write_all(b"x").unwrap();
                window.is_open.set(name == "/data/records");
                file.sync_all().unwrap();
            }
        }
    });
    assert!(hits.len() >= 5, "{hits:?}");
    assert!(hits[0].contains(r#", just after "db" synced its disk"#), "{}", hits[0]);
}

#[test]
fn a_crash_follows_the_reaction_to_another() {
    let hits = hits(|window| async move {
        let socket = UdpSocket::bind("0.0.0.0:9").unwrap();
        socket.set_read_timeout(Some(SECOND / 5)).unwrap();
        loop {
            while socket.recv(&mut [0]).is_ok() {
                socket.send_to(b"ok", "peer:9").unwrap();
            }
            window.is_open.set(true);
            socket.send_to(b"I am taking over", "peer:9").unwrap();
            sim::sleep(Duration::from_micros(100)).await;
            window.is_open.set(false);
        }
    });
    assert!(hits.len() >= 3, "{hits:?}");
    assert!(hits[0].contains(r#", just after "db" sent 16 B to "peer""#), "{}", hits[0]);
}
