//! Runs each workload on each simulator in turn, and prints CPU time and peak memory.
//!
//! Usage: `compare <folder with the programs seeded, counted, madsim and turmoil> [workload]...`

use std::io::read_to_string;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

const ROUNDS: usize = 5;
/// Runs this long even out the noise by themselves.
const ENOUGH: Duration = Duration::from_secs(15);
const BOTH: &[&str] = &["madsim", "turmoil"];

/// The name, the operations that must be counted, and the peers that can run it. Turmoil keeps
/// state for every pair of hosts and visits it at every tick, so it sits out the gossip.
const WORKLOADS: &[(&str, u64, &[&str])] = &[
    ("yield", 5_000_000, BOTH),
    ("spawn", 200_000, BOTH),
    ("sleep", 1_000_000, BOTH),
    ("ping-pong", 500_000, BOTH),
    ("bulk", 1 << 30, BOTH),
    ("gossip-1k", 100_000, &["madsim"]),
    ("gossip-10k", 1_000_000, &["madsim"]),
    ("heartbeat", 5 * 24 * 3600, BOTH),
    ("seeds", 20_000, BOTH),
    ("gossip-100k", 10_000_000, &[]),
    ("yield-measured", 5_000_000, &[]),
    ("yield-ranked", 5_000_000, &[]),
    ("thread-switch", 2_000_000, &[]),
    ("timeouts-1m", 1_000_000, &[]),
    ("timeouts-10m", 10_000_000, &[]),
    ("seeds-100k", 200_000, &[]),
    ("restarts-1k", 1_000, &[]),
    ("restarts-10k", 10_000, &[]),
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Usage {
    cpu: Duration,
    peak_mib: i64,
}

#[expect(clippy::zombie_processes, reason = "`wait4` reaps it, and gives its usage")]
fn measure(program: &Path, workload: &str, operations: u64) -> Usage {
    let mut child = Command::new(program).arg(workload).stdout(Stdio::piped()).spawn().unwrap();
    let counted = read_to_string(child.stdout.take().unwrap()).unwrap();
    // SAFETY: zeroes are a valid `rusage`, and both pointers are valid for writes.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut 0, 0, &mut usage);
        usage
    };
    assert_eq!(counted.trim(), operations.to_string(), "{} on {workload}", program.display());
    let duration =
        |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Usage {
        cpu: duration(usage.ru_utime) + duration(usage.ru_stime),
        peak_mib: usage.ru_maxrss >> 10,
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (folder, chosen) = arguments.split_first().expect("usage: compare <folder> [workload]...");
    println!(
        "| Workload | seeded | counted | madsim | turmoil | Faster peer / seeded | / counted |"
    );
    println!("|---|---|---|---|---|---|---|");
    for &(workload, operations, peers) in WORKLOADS {
        if !chosen.is_empty() && !chosen.iter().any(|name| name == workload) {
            continue;
        }
        let mut runs = Vec::new();
        for _ in 0..ROUNDS {
            for &name in ["seeded", "counted"].iter().chain(peers) {
                runs.push((name, measure(&Path::new(folder).join(name), workload, operations)));
            }
            if runs.iter().map(|run| run.1.cpu).sum::<Duration>() > ENOUGH {
                break;
            }
        }
        let best = |name: &str| runs.iter().filter(|run| run.0 == name).map(|run| run.1).min();
        let cell = |name| match best(name) {
            Some(Usage { cpu, peak_mib }) => format!("{} ms, {peak_mib} MiB", cpu.as_millis()),
            None => String::new(),
        };
        let peer = peers.iter().filter_map(|peer| best(peer)).min();
        let ratio =
            |ours: &str| Some(format!("{:.2}", peer?.cpu.div_duration_f64(best(ours)?.cpu)));
        let cells = ["seeded", "counted", "madsim", "turmoil"].map(cell).join(" | ");
        let ratios = ["seeded", "counted"].map(|ours| ratio(ours).unwrap_or_default()).join(" | ");
        println!("| {workload} | {cells} | {ratios} |");
    }
}
