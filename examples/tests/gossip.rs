//! A node joins a gossip cluster. In a large one the seed node then spends so long on its
//! token ring that its neighbour declares it dead. Where compute is free, nobody notices.

use std::time::Duration;

use sim_examples::gossip::{Node, Update};
use tokio::sync::mpsc;

const SMALL: u32 = 20;
const LARGE: u32 = 400;

/// The first live node that is declared dead when one more joins a cluster of `size`.
async fn false_death(size: u32, update: Update) -> Option<u32> {
    let (obituaries, mut declared) = mpsc::unbounded_channel();
    let boot = |number, members| {
        let node = Node { number, members, update, obituaries: obituaries.clone() };
        sim::host(&format!("node-{number}")).boot(move || node.clone().run());
    };
    (0..size).for_each(|number| boot(number, size));
    sim::sleep(Duration::from_millis(200)).await;
    assert!(declared.is_empty(), "the cluster was sick before anyone joined");

    boot(size, size + 1);
    tokio::time::timeout(Duration::from_secs(2), declared.recv()).await.ok().flatten()
}

#[sim::test(seeds = 1)]
async fn a_small_cluster_is_healthy() {
    assert_eq!(false_death(SMALL, Update::Rebuild).await, None);
}

#[sim::test(seeds = 1)]
async fn a_large_cluster_declares_a_live_node_dead() {
    let dead = false_death(LARGE, Update::Rebuild).await;
    let profile = sim::cpu::profile();
    println!("declared dead: {dead:?}\n\n{profile}");
    assert_eq!(dead, Some(0));

    let guilty = profile.sites.iter().max_by_key(|site| site.longest).unwrap();
    assert!(guilty.longest > Duration::from_millis(250));
    let line = include_str!("../src/gossip.rs").lines().nth(guilty.location.line() as usize - 1);
    assert!(line.unwrap().contains("spawn(maintain_ring"), "{}", guilty.location);
}

#[sim::test(seeds = 1, cpu = "free", statics = "shared")]
async fn with_free_compute_the_large_cluster_looks_healthy() {
    assert_eq!(false_death(LARGE, Update::Rebuild).await, None);
}

#[sim::test(seeds = 1, statics = "shared")]
async fn the_incremental_update_cures_it() {
    assert_eq!(false_death(LARGE, Update::Incremental).await, None);
}
