//! Running the chaos test with each bug, as a user would, and measuring what it takes.

use std::fs;

use sim_raft::Bug;
use sim_tests::rerun::Rerun;

/// Ranges of seeds begin this far apart.
const STRIDE: u64 = 1_000_000;
const RANGES: u64 = 5;
const SEEDS: u64 = 3000;

/// The first failure in a range of seeds.
struct Find {
    seeds: u64,
    cpu_seconds: f64,
}

fn rerun(bug: &str) -> Rerun {
    Rerun::new("the_store_survives_chaos", "").env("RAFT_BUG", bug)
}

fn find(bug: &str, first: u64) -> Find {
    let (range, before) = (format!("{first}..{}", first + SEEDS), cpu_seconds_of_children());
    let report = rerun(bug).env("SIM_SEEDS", range).env("SIM_SHRINK", "off").fails();
    let seeds = leading_number(report.failure()) - first + 1;
    Find { seeds, cpu_seconds: cpu_seconds_of_children() - before }
}

/// How many faults the seed's failure has, and how many after shrinking.
fn shrink(bug: &str, seed: u64) -> (u64, u64) {
    let report = rerun(bug).env("SIM_SEED", seed.to_string()).fails();
    eprintln!("{bug}: seed {}\n", report.failure());
    let Some(story) = report.after("Shrunk from ").pop() else { return (0, 0) };
    let after = story.split_once(" to ").unwrap().1;
    (leading_number(story), if after.starts_with("none") { 0 } else { leading_number(after) })
}

fn leading_number(text: &str) -> u64 {
    text.split(' ').next().unwrap().parse().unwrap()
}

/// User and system time: fields 16 and 17 of proc_pid_stat(5), in hundredths of a second.
fn cpu_seconds_of_children() -> f64 {
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    let from_third = stat.rsplit_once(") ").unwrap().1.split(' ');
    from_third.skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

#[test]
fn chaos_finds_a_bug() {
    let hunt = rerun("unchecked-prefix").env("SIM_SEEDS", SEEDS.to_string());
    hunt.env("SIM_SHRINK", "off").fails().has("tests/chaos/referee.rs");
}

#[test]
#[ignore = "takes minutes; with --nocapture it prints the reports and a table"]
fn chaos_finds_every_bug() {
    let row = |(bug, _)| {
        let finds: Vec<_> = (0..RANGES).map(|range| find(bug, range * STRIDE)).collect();
        let (before, after) = shrink(bug, finds[0].seeds - 1);
        let slowest = finds.iter().max_by_key(|find| find.seeds).unwrap();
        let cell = |find: &Find| format!("{} ({:.1} s)", find.seeds, find.cpu_seconds);
        format!("| `{bug}` | {} | {} | {before} | {after} |", cell(&finds[0]), cell(slowest))
    };
    let rows = Bug::ALL.map(row);
    println!(
        "\n| `RAFT_BUG` | Seeds to first failure | In the worst of {RANGES} ranges | Faults | \
         After shrinking |\n|---|---|---|---|---|\n{}",
        rows.join("\n")
    );
}
