//! Debian's `redis-server`.

use std::io;
use std::process::Command;

use sim::FaultKind;
use sim_program_tests::{command, lacks};
use sim_tests::rerun::{Rerun, scenario};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::SECOND;

const SERVER: &str = "/usr/bin/redis-server";

pub fn is_missing() -> bool {
    lacks(SERVER, "redis-server")
}

pub fn server(options: &str) -> Command {
    command([SERVER, "--protected-mode", "no"].into_iter().chain(options.split_whitespace()))
}

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub async fn connect(host: &str, port: u16) -> io::Result<Self> {
        Ok(Self(BufReader::new(TcpStream::connect((host, port)).await?)))
    }

    /// The words of the answer to `request`, which has none with a line break.
    pub async fn ask(&mut self, request: &str) -> io::Result<String> {
        self.0.write_all(format!("{request}\r\n").as_bytes()).await?;
        let (mut words, mut lines_left) = (Vec::new(), 1);
        while lines_left > 0 {
            let mut line = String::new();
            self.0.read_line(&mut line).await?;
            lines_left -= 1;
            match line.trim_end().split_at_checked(1).ok_or(io::ErrorKind::UnexpectedEof)? {
                ("*" | "$", "-1") => {}
                ("*", count) => lines_left += count.parse::<u32>().unwrap(),
                ("$", _) => lines_left += 1,
                ("-", error) => return Err(io::Error::other(error.to_owned())),
                ("+" | ":", word) => words.push(word.to_owned()),
                _ => words.push(line.trim_end().to_owned()),
            }
        }
        Ok(words.join(" "))
    }
}

async fn ask(host: &str, port: u16, request: &str) -> io::Result<String> {
    tokio::time::timeout(SECOND, async { Client::connect(host, port).await?.ask(request).await })
        .await?
}

#[sim::test(seeds = 4)]
async fn what_was_saved_survives_a_power_cut() {
    if is_missing() {
        return;
    }
    let db = sim::host("db").exec(&server(""));
    db.listening(6379).await;
    for request in ["SET saved 1", "SET brief 1 EX 5", "BGSAVE", "SET unsaved 1"] {
        ask("db", 6379, request).await.unwrap();
    }
    sim::sleep(10 * SECOND).await;
    db.power_cut();
    db.restart();
    sim::sleep(SECOND).await;
    assert_eq!(ask("db", 6379, "KEYS *").await.unwrap(), "saved");
}

/// A primary, a replica and three sentinels. Replication is asynchronous, so a write that the old
/// primary confirmed may be missing on the new one.
#[sim::test(seeds = 100)]
#[ignore = "fails on purpose, for another test"]
async fn failover() {
    if scenario().is_empty() {
        return;
    }
    let a = sim::host("a").exec(&server(""));
    let b = sim::host("b").exec(&server("--replicaof a 6379"));
    for name in ["s1", "s2", "s3"] {
        let settings = format!(
            "sentinel monitor db {} 6379 2\\nsentinel down-after-milliseconds db 1000\\n",
            a.ip()
        );
        let script = format!(
            "printf '{settings}' > /s.conf; exec {SERVER} /s.conf --sentinel --protected-mode no"
        );
        sim::host(name).exec(&sim_program_tests::shell(&script));
    }
    sim::sleep(12 * SECOND).await;
    let on_primary = async |request: &str| {
        let address = ask("s1", 26379, "SENTINEL get-master-addr-by-name db").await?;
        ask(address.split(' ').next().unwrap(), 6379, request).await
    };

    let chaos = sim::chaos(&[a, b]).only([FaultKind::Partition, FaultKind::Pause]).pace(2 * SECOND);
    let mut confirmed = Vec::new();
    for number in 0..60 {
        confirmed.extend(on_primary(&format!("SADD all {number}")).await.map(|_| number));
        sim::sleep(SECOND / 5).await;
    }
    chaos.stop();
    sim::sleep(15 * SECOND).await;
    let kept = on_primary("SMEMBERS all").await.unwrap();
    confirmed.retain(|number| !kept.split(' ').any(|word| word == number.to_string()));
    assert!(
        confirmed.is_empty() || scenario() == "lenient",
        "confirmed writes were lost: {confirmed:?}"
    );
}

#[test]
#[ignore = "a long sweep"]
fn a_failover_loses_a_confirmed_write() {
    if !is_missing() {
        let report = Rerun::new("redis::failover", "strict").fails();
        println!("{}", report.has("confirmed writes were lost").failure());
    }
}
