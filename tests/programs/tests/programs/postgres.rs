//! Debian's PostgreSQL.

use std::io;
use std::process::Command;

use sim::Host;
use sim_program_tests::{command, lacks, output};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::SECOND;

/// One of the programs of the newest version that is installed.
pub fn program(name: &str) -> String {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let newest = versions.map(|entry| entry.file_name()).max().unwrap_or("15".into());
    format!("/usr/lib/postgresql/{}/bin/{name}", newest.display())
}

pub fn is_missing() -> bool {
    lacks(&program("postgres"), "postgresql")
}

pub fn initdb(folder: &str) -> Command {
    command([
        &program("initdb"),
        "-D",
        folder,
        "-U",
        "sim",
        "--auth=trust",
        "--no-sync",
        "--locale=C",
    ])
}

pub fn start() -> Host {
    let set_up = || async {
        output(&mut initdb("/data"));
        std::fs::write("/data/pg_hba.conf", "host all all all trust\n").unwrap();
    };
    let server = command([&program("postgres"), "-D", "/data", "-h", "*", "-k", ""]);
    sim::host("db").cores(2).prepare(set_up).exec(&server)
}

/// Speaks the protocol's simple queries.
pub struct Client(BufReader<TcpStream>);

impl Client {
    /// Waits until the server takes connections.
    pub async fn connect(host: &str) -> Self {
        let attempt = async || {
            let mut client = Self(BufReader::new(TcpStream::connect((host, 5432)).await?));
            client.exchange(b"", b"\0\x03\0\0user\0sim\0database\0postgres\0").await.map(|_| client)
        };
        loop {
            match attempt().await {
                Ok(client) => return client,
                Err(_) => tokio::time::sleep(SECOND / 100).await,
            }
        }
    }

    /// The last row of the answer, which has one column, or else nothing.
    pub async fn run(&mut self, sql: &str) -> io::Result<String> {
        self.exchange(b"Q", sql.as_bytes()).await
    }

    async fn exchange(&mut self, kind: &[u8], text: &[u8]) -> io::Result<String> {
        let length = (4 + text.len() as u32 + 1).to_be_bytes();
        self.0.write_all(&[kind, &length, text, b"\0"].concat()).await?;
        let mut row = String::new();
        loop {
            let kind = self.0.read_u8().await?;
            let mut body = vec![0; self.0.read_u32().await? as usize - 4];
            self.0.read_exact(&mut body).await?;
            match kind {
                b'D' => row = String::from_utf8_lossy(&body[6..]).into(),
                b'E' => return Err(io::Error::other(String::from_utf8_lossy(&body))),
                b'Z' => return Ok(row),
                _ => {}
            }
        }
    }
}

#[sim::test(seeds = 2)]
async fn a_commit_survives_a_crash_and_a_power_cut() {
    if is_missing() {
        return;
    }
    let db = start();
    Client::connect("db").await.run("CREATE TABLE t (n int)").await.unwrap();
    for fault in [Host::crash, Host::power_cut] {
        let mut client = Client::connect("db").await;
        client.run("INSERT INTO t VALUES (1)").await.unwrap();
        client.run("BEGIN; INSERT INTO t VALUES (100)").await.unwrap();
        fault(&db);
        db.restart();
    }
    let mut client = Client::connect("db").await;
    client.run("SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0").await.unwrap();
    assert_eq!(client.run("SELECT sum(n) FROM t").await.unwrap(), "2");

    client.run("SET statement_timeout = '10s'").await.unwrap();
    let slow = client.run("SELECT pg_sleep(600)").await.unwrap_err();
    assert!(slow.to_string().contains("statement timeout"), "{slow}");
    db.signal(sim::Signal::Interrupt);
    assert!(db.exited().await.success());
}
