//! A node joins a gossip cluster. In a large one the seed nodes then spend so long on their
//! token ring that their neighbours declare them dead. Where compute is free, nobody notices.

use std::time::Duration;

use sim_examples::gossip::{Node, Update};
use tokio::sync::mpsc;

const SMALL: u32 = 20;
const LARGE: u32 = 400;

/// The live nodes that are declared dead when one more joins a cluster of `size`.
async fn false_deaths(size: u32, update: Update) -> Vec<u32> {
    let (obituaries, mut declared) = mpsc::unbounded_channel();
    let boot = |number, members| {
        let node = Node { number, members, update, obituaries: obituaries.clone() };
        sim::host(&format!("node-{number}")).boot(move || node.clone().run());
    };
    (0..size).for_each(|number| boot(number, size));
    sim::sleep(Duration::from_millis(500)).await;
    assert!(declared.is_empty(), "the cluster was sick before anyone joined");

    boot(size, size + 1);
    sim::sleep(Duration::from_secs(2)).await;
    std::iter::from_fn(|| declared.try_recv().ok()).collect()
}

#[sim::test(seeds = 1)]
async fn a_small_cluster_is_healthy() {
    assert_eq!(false_deaths(SMALL, Update::Rebuild).await, []);
}

#[sim::test(seeds = 1)]
async fn a_large_cluster_declares_live_nodes_dead() {
    let dead = false_deaths(LARGE, Update::Rebuild).await;
    let profile = sim::cpu::profile();
    println!("declared dead: {dead:?}\n\n{profile}");
    assert!(!dead.is_empty() && dead.iter().all(|&node| node < 2));

    let guilty = profile.sites.iter().max_by_key(|site| site.longest).unwrap();
    assert!(guilty.longest > Duration::from_millis(250));
    let line = include_str!("../src/gossip.rs").lines().nth(guilty.location.line() as usize - 1);
    assert!(line.unwrap().contains("spawn(maintain_ring"), "{}", guilty.location);
}

#[sim::test(seeds = 1, cpu = "free", statics = "shared")]
async fn with_free_compute_the_large_cluster_looks_healthy() {
    assert_eq!(false_deaths(LARGE, Update::Rebuild).await, []);
}

#[sim::test(seeds = 1, statics = "shared")]
async fn the_incremental_update_cures_it() {
    assert_eq!(false_deaths(LARGE, Update::Incremental).await, []);
}
