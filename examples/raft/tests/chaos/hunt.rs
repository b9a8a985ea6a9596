//! Running the chaos test with each bug, as a user would.

use sim_raft::Bug;
use sim_tests::rerun::{Report, Rerun};

const SEEDS: &str = "20000";

fn rerun(bug: &str) -> Rerun {
    Rerun::new("the_store_survives_chaos", "").env("RAFT_BUG", bug)
}

fn find(bug: &str) -> Report {
    rerun(bug).env("SIM_SEEDS", SEEDS).env("SIM_SHRINK", "off").fails()
}

#[test]
fn chaos_finds_a_bug() {
    find("unchecked-prefix").has("tests/chaos/referee.rs");
}

#[test]
#[ignore = "takes minutes; with --nocapture it prints the reports"]
fn every_bug_shrinks_to_a_few_faults() {
    let faults_left = |(bug, _)| {
        let found = find(bug);
        let seed = found.failure().split(' ').next().unwrap();
        let shrink = |jobs| rerun(bug).env("SIM_SEED", seed).env("SIM_JOBS", jobs).fails();
        let [one, two] = ["1", "2"].map(shrink);
        eprintln!("{bug}: seed {}\n", one.failure());
        assert_eq!(one.failure(), two.failure());
        let story = one.lacks("would try for longer").failure().split_once("\nShrunk from ");
        story.map_or(0, |(_, story)| story.lines().count() - 1)
    };
    let mut counts = Bug::ALL.map(faults_left);
    counts.sort_unstable();
    assert!(counts[counts.len() / 2] <= 4, "{counts:?}");
}
