//! The shop's real `main`, with Debian's PostgreSQL on another host.

use std::collections::BTreeSet;
use std::process::Command;
use std::rc::Rc;

use sim::{FaultKind, Host};

use super::{NODES, PORT, SECOND, customer};

/// One of the programs of the newest version that is installed.
fn postgres(program: &str) -> Command {
    let versions = std::fs::read_dir("/usr/lib/postgresql").expect("`apt-get install postgresql`");
    let newest = versions.map(|entry| entry.unwrap().path()).max().unwrap();
    Command::new(newest.join("bin").join(program))
}

async fn create_database() {
    assert!(
        postgres("initdb")
            .args(["-D", "/data", "-U", "shop", "-A", "trust"])
            .status()
            .unwrap()
            .success()
    );
    std::fs::write("/data/pg_hba.conf", "host all all all trust\n").unwrap();
    std::fs::write("/schema.sql", "CREATE TABLE orders (id bigint PRIMARY KEY)\n").unwrap();
    let schema = std::fs::File::open("/schema.sql").unwrap();
    let mut alone = postgres("postgres");
    assert!(
        alone
            .args(["--single", "-D", "/data", "postgres"])
            .stdin(schema)
            .status()
            .unwrap()
            .success()
    );
}

fn node(name: &str) -> Host {
    let database = "host=db user=shop dbname=postgres";
    sim::host(name)
        .args(["--id", name, "--database", database])
        .restart_after(SECOND)
        .main(crate::main)
}

async fn no_confirmed_order_is_lost(setting: &str) {
    let mut server = postgres("postgres");
    server.args(["-D", "/data", "-h", "*", "-k", "", "-c", setting]);
    let db = sim::host("db").prepare(create_database).restart_after(SECOND).exec(&server);
    let nodes = NODES.map(node);
    let confirmed = Rc::default();
    let customers = sim::host("customer").start();
    customers.spawn(customer(Rc::clone(&confirmed)));

    // PostgreSQL aborts when a sync fails, as it should.
    let anything = sim::chaos(&[&nodes[..], std::slice::from_ref(&db)].concat())
        .without([FaultKind::DiskError]);
    let power_cuts = sim::chaos(&[db]).only([FaultKind::PowerCut]).pace(2 * SECOND);
    sim::sleep(10 * SECOND).await;
    anything.stop();
    power_cuts.stop();
    sim::sleep(3 * SECOND).await;
    customers.crash();

    let listed: BTreeSet<_> = loop {
        let response = reqwest::get(format!("http://a:{PORT}/orders")).await;
        match response.and_then(reqwest::Response::error_for_status) {
            Ok(response) => {
                break response.text().await.unwrap().lines().flat_map(str::parse).collect();
            }
            Err(_) => sim::sleep(SECOND).await,
        }
    };
    let confirmed = confirmed.take();
    sim::sometimes!(confirmed.len() > 20, "most orders were confirmed");
    let lost: Vec<_> = confirmed.difference(&listed).collect();
    assert!(lost.is_empty(), "the confirmed orders {lost:?} were lost");
}

#[sim::test(seeds = 4, time_limit = "5m")]
async fn commits_survive_chaos() {
    no_confirmed_order_is_lost("synchronous_commit=on").await;
}

#[sim::test(seeds = 100, time_limit = "5m")]
#[ignore = "fails, to show how a lost commit is reported"]
async fn asynchronous_commits_do_not() {
    no_confirmed_order_is_lost("synchronous_commit=off").await;
}
