//! The shop's real `main` on three hosts.

#[cfg(feature = "postgres")]
mod with_postgres;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use reqwest::Client;
use sim::{Host, Signal};

use crate::store::Order;

const NODES: [&str; 3] = ["a", "b", "c"];
pub const PORT: u16 = 8080;
const SECOND: Duration = Duration::from_secs(1);

pub fn node(name: &str, peers: &[&str]) -> Host {
    let peers = peers.iter().filter(|peer| **peer != name);
    sim::host(name)
        .args(["--id", name])
        .args(peers.map(|peer| format!("--peers={peer}:{PORT}")))
        .restart_after(SECOND)
        .main(crate::main)
}

async fn get(node: &str, path: &str) -> String {
    let response = reqwest::get(format!("http://{node}:{PORT}{path}")).await.unwrap();
    response.error_for_status().unwrap().text().await.unwrap()
}

async fn place(client: &Client, node: &str, order: Order) -> reqwest::Result<()> {
    let request = client.put(format!("http://{node}:{PORT}/orders/{order}")).timeout(SECOND);
    request.send().await?.error_for_status().map(drop)
}

/// Orders from each node in turn, for ever, and notes what was confirmed.
async fn customer(confirmed: Rc<RefCell<BTreeSet<Order>>>) {
    let client = Client::new();
    for (order, node) in (0..).zip(NODES.iter().cycle()) {
        if place(&client, node, order).await.is_ok() {
            confirmed.borrow_mut().insert(order);
        }
        sim::sleep(SECOND / 4).await;
    }
}

#[sim::test(seeds = 8)]
async fn orders_survive_chaos_and_a_rolling_restart() {
    let nodes = NODES.map(|name| node(name, &NODES));
    let confirmed = Rc::default();
    sim::host("customer").start().spawn(customer(Rc::clone(&confirmed)));

    let chaos = sim::chaos(&nodes);
    sim::sleep(SECOND * 10).await;
    chaos.stop();
    // A node that failed to open its disk is booted again a second later.
    sim::sleep(SECOND * 2).await;

    let before = confirmed.borrow().len();
    for node in &nodes {
        node.listening(PORT).await;
        node.signal(Signal::Terminate);
        // A connection that lost its peer halfway through a request holds up the shutdown.
        match tokio::time::timeout(SECOND * 30, node.exited()).await {
            Ok(status) => assert!(status.success(), "{node:?} ended with {status}"),
            Err(_) => node.crash(),
        }
        node.restart();
        node.listening(PORT).await;
        sim::sleep(SECOND).await;
    }
    assert!(confirmed.borrow().len() > before, "the shop was closed during the restart");

    let confirmed = confirmed.take();
    for node in NODES {
        let listed = get(node, "/orders").await.lines().flat_map(str::parse).collect();
        let lost: Vec<_> = confirmed.difference(&listed).collect();
        assert!(lost.is_empty(), "{node} lost the confirmed orders {lost:?}");
    }
}

#[sim::test(seeds = 2)]
async fn each_boot_has_its_own_settings_and_metrics() {
    let nodes = NODES.map(|name| node(name, &NODES));
    for node in &nodes {
        node.listening(PORT).await;
    }
    let client = Client::new();
    for (order, node) in (0..).zip(["a", "a", "b", "c"]) {
        place(&client, node, order).await.unwrap();
    }
    nodes[2].restart();
    nodes[2].listening(PORT).await;

    let counts = async |node| {
        let metrics = get(node, "/metrics").await;
        metrics.lines().filter(|line| !line.starts_with('#')).collect::<String>()
    };
    assert_eq!(counts("a").await, r#"shop_confirmed_total{node="a"} 2"#);
    assert_eq!(counts("b").await, r#"shop_confirmed_total{node="b"} 1"#);
    assert_eq!(counts("c").await, "");
}

#[sim::test(seeds = 1)]
async fn a_mistyped_option_is_a_usage_error() {
    let node = sim::host("a").args(["--idd", "a"]).main(crate::main);
    assert_eq!(node.exited().await.code(), Some(2));
}
