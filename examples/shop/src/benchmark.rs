//! What a boot of the shop costs. docs/benchmarks.md has the command and the figures.

use std::fs;
use std::time::Duration;

use sim_kernel::{cpu, outside};

use crate::simulation::{PORT, node};

const BOOTS: u32 = 1000;

/// The real CPU time so far, and the memory in KiB with its page tables. Shared pages count once.
fn usage() -> (Duration, u32) {
    let field = |file, name| {
        let text = fs::read_to_string(file).unwrap();
        text.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse::<u32>().unwrap()
    };
    let memory = || field("/proc/self/smaps_rollup", "Pss:") + field("/proc/self/status", "VmPTE:");
    outside(|| (cpu::thread_time(), memory()))
}

async fn measure(what: &str, mut boot: impl AsyncFnMut(u32)) {
    boot(0).await;
    let before = usage();
    for number in 1..=BOOTS {
        boot(number).await;
    }
    let after = usage();
    let (time, memory) = ((after.0 - before.0) / BOOTS, (after.1 - before.1) / BOOTS);
    println!("benchmark: {BOOTS} {what}: {time:.2?} and {memory} KiB each, until it listens");
}

#[sim::test(seeds = 1)]
#[ignore = "a benchmark"]
async fn hosts() {
    measure("hosts", async |number| node(&format!("n{number}"), &[]).listening(PORT).await).await;
}

#[sim::test(seeds = 1)]
#[ignore = "a benchmark"]
async fn restarts() {
    let node = node("a", &[]);
    measure("restarts", async |_| {
        node.restart();
        node.listening(PORT).await;
    })
    .await;
}
