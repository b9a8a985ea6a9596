//! Three members of etcd: Debian's, or the program that `ETCD` names.

use serde_json::{Value, json};
use sim::FaultKind;
use sim::history::{History, Model};
use sim_program_tests::{command, lacks, output};
use sim_tests::rerun::{Rerun, scenario};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{SECOND, on};

const MEMBERS: [&str; 3] = ["a", "b", "c"];
/// Keys and values are in base 64.
const KEY: &str = "AAAA";

fn server() -> String {
    std::env::var("ETCD").unwrap_or("/usr/bin/etcd".into())
}

fn start(name: &str) -> sim::Host {
    let cluster = MEMBERS.map(|name| format!("{name}=http://{name}:2380")).join(",");
    let line = format!(
        "{} --name {name} --data-dir /data --initial-cluster {cluster} \
         --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls http://{name}:2379 \
         --listen-peer-urls http://0.0.0.0:2380 --initial-advertise-peer-urls http://{name}:2380",
        server()
    );
    sim::host(name).restart_after(SECOND).exec(&command(line.split(' ')))
}

/// The answer, if there is one in time and it is no error.
async fn post(member: &str, path: &str, request: Value) -> Option<Value> {
    let exchange = async {
        let (mut stream, body) =
            (TcpStream::connect((member, 2379)).await.ok()?, request.to_string());
        let head = format!("POST /v3/kv/{path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n", body.len());
        stream.write_all((head + &body).as_bytes()).await.ok()?;
        let mut response = String::new();
        stream.read_to_string(&mut response).await.ok()?;
        serde_json::from_str::<Value>(response.split_once("\r\n\r\n")?.1).ok()
    };
    tokio::time::timeout(SECOND, exchange).await.ok()?.filter(|answer| answer["header"].is_object())
}

/// The key's value. An operation may write another, and answers with the one before.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Register(String);

impl Model for Register {
    type Op = Option<String>;
    type Answer = String;

    fn apply(&mut self, written: &Option<String>) -> String {
        let next = written.as_ref().unwrap_or(&self.0).clone();
        std::mem::replace(&mut self.0, next)
    }
}

/// Reads or writes the key. Gives `None` if there was no answer.
async fn call(history: &History<Register>, member: &str, writes: bool) -> Option<()> {
    let written = writes.then(|| format!("{member}{:011}", sim::elapsed().as_micros()));
    let call = history.begin(written.clone());
    let pair = if let Some(value) = written {
        let request = json!({ "key": KEY, "value": value, "prev_kv": true });
        post(member, "put", request).await?["prev_kv"].take()
    } else {
        let request = json!({ "key": KEY, "serializable": scenario() == "stale reads" });
        post(member, "range", request).await?["kvs"].get(0).cloned().unwrap_or_default()
    };
    call.end(pair["value"].as_str().unwrap_or_default().into());
    Some(())
}

#[sim::test(seeds = 1, time_limit = "2m")]
async fn three_members_stay_linearizable() {
    if lacks(&server(), "etcd-server") {
        return;
    }
    let (members, history) = (MEMBERS.map(start), History::new(Register(String::new())));
    let reach_all = async |writes| {
        for member in MEMBERS {
            while call(&history, member, writes).await.is_none() {
                sim::sleep(SECOND / 5).await;
            }
        }
    };
    reach_all(false).await;
    // etcd never syncs the folders above its log, so an early power cut could take the whole log.
    for member in &members {
        on(member, || output(&mut command(["sync"]))).await;
    }
    for member in MEMBERS {
        let history = history.clone();
        sim::spawn(async move {
            for turn in 0.. {
                call(&history, member, turn % 3 == 0).await;
                sim::sleep(SECOND / 7).await;
            }
        });
    }
    let chaos = sim::chaos(&members).without([FaultKind::DiskError]).pace(2 * SECOND);
    sim::sleep(10 * SECOND).await;
    chaos.stop();
    reach_all(true).await;
    history.check();
}

#[test]
#[ignore = "a long sweep"]
fn reads_from_one_members_copy_are_found_stale() {
    if !lacks(&server(), "etcd-server") {
        let run = Rerun::new("etcd::three_members_stay_linearizable", "stale reads");
        run.env("SIM_SEEDS", "20").fails().has("linearizable");
    }
}
