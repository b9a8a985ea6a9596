//! The run that the tests trace.

use std::time::Duration;
use std::{io, net};

use sim::history::{History, Model};
use sim_kernel::fault;
use sim_tests::rerun::scenario;

/// It would end a script, start another, and break out of a JSON string.
pub const HOSTILE: &str = "</script><!--<script>alert(1)</script> \"\\ \u{1} \u{2028} é";

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

async fn echo() -> io::Result<()> {
    let (socket, mut buffer) = (net::UdpSocket::bind("0.0.0.0:7")?, [0; 16]);
    loop {
        let (length, peer) = socket.recv_from(&mut buffer)?;
        eprint!("echoing ");
        sim::cpu::spend(millis(1));
        eprintln!("\x1b[1m{length}\x1b[0m bytes");
        socket.send_to(&buffer[..length], peer)?;
    }
}

/// One datagram every 100 ms, from 100 ms on. The second and the third meet a partition.
#[sim::test(seeds = 4)]
#[ignore = "run by the other tests"]
async fn cluster() {
    let (db, app) = (sim::host("db").boot(echo), sim::host("app").cores(2).start());
    sim::net::link(&app, &db).latency(millis(20));
    if scenario() == "rich" {
        let name = "orders-replica-7.eu-central-1.internal.example";
        sim::host(name).start().spawn(async { println!("ready") });
    }
    let socket = app.spawn(async { net::UdpSocket::bind("0.0.0.0:0").unwrap() }).await.unwrap();
    app.spawn(async move {
        for _ in 0..4 {
            sim::sleep(millis(100)).await;
            socket.send_to(b"ping", "db:7").unwrap();
            println!("seen {:p} {:x}", Box::new(0_u64), sim::digest());
        }
    });
    for _ in 0..2 {
        app.spawn(async {
            sim::sleep(millis(10)).await;
            sim::cpu::spend(millis(50));
        });
    }
    sim::sleep(millis(210)).await;
    sim::net::partition(&app, &db);
    sim::sleep(millis(140)).await;
    sim::net::heal_all();
    sim::sleep(millis(150)).await;
    db.crash();
    sim::sleep(millis(100)).await;
    db.restart();
    app.pause();
    sim::sleep(millis(100)).await;
    app.resume();
    if scenario() == "tcp" {
        let listener = net::TcpListener::bind("0.0.0.0:80").unwrap();
        app.spawn(async {
            let mut stream = net::TcpStream::connect("test:80").unwrap();
            io::Write::write_all(&mut stream, b"hello").unwrap();
            sim::sleep(millis(10)).await;
        });
        io::read_to_string(listener.accept().unwrap().0).unwrap();
    }
    println!("{HOSTILE}");
    app.spawn(async { end() }).await.unwrap();
}

fn end() {
    match scenario().as_str() {
        "panic" => panic!("{HOSTILE}"),
        "always" => sim::always!(false),
        "late" => assert_ne!(sim::seed(), 2),
        "abort" => sim_kernel::outside(|| std::process::abort()),
        "drawn" => draw_faults(),
        "rich" => {
            draw_faults();
            read_a_stale_value();
        }
        _ => {}
    }
}

/// As chaos does: one fault that lasts, and one that takes no time.
fn draw_faults() {
    let here = [sim_kernel::host::current()];
    assert!(fault::begin(1, &here, format_args!("slow disk")));
    assert!(fault::begin(2, &here, format_args!("clock jump")));
    fault::end(2);
    sim::cpu::spend(millis(30));
    fault::end(1);
}

fn read_a_stale_value() {
    #[derive(Clone, PartialEq, Eq, Hash)]
    struct Flag(bool);

    impl Model for Flag {
        type Op = &'static str;
        type Answer = bool;

        fn apply(&mut self, op: &&str) -> bool {
            self.0 |= *op == "set";
            self.0
        }
    }
    let history = History::new(Flag(false));
    for (op, answer) in [("set", true), ("get", false)] {
        let call = history.begin(op);
        sim::cpu::spend(millis(5));
        call.end(answer);
    }
    history.check();
}

/// For trying the page on a long run, as docs/timeline.md does.
#[sim::test(seeds = 1)]
#[ignore = "run by hand"]
async fn a_million_events() {
    let nodes: Vec<_> = (0..10).map(|n| sim::host(&format!("n{n}")).start()).collect();
    for (number, node) in nodes.iter().enumerate() {
        node.spawn(async move {
            let socket = net::UdpSocket::bind("0.0.0.0:7").unwrap();
            socket.set_nonblocking(true).unwrap();
            for round in 0..50_000 {
                sim::sleep(millis(1)).await;
                let peer = format!("n{}:7", (number + 1 + round % 9) % 10);
                socket.send_to(b"gossip", peer).unwrap();
                while socket.recv(&mut [0; 16]).is_ok() {}
                if round % 5 == 0 {
                    println!("round {round}");
                }
            }
        });
    }
    for node in &nodes {
        sim::net::partition(node, &nodes[..3]);
        sim::sleep(millis(2000)).await;
        sim::net::heal_all();
        sim::sleep(millis(3100)).await;
    }
}
