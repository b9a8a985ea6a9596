//! Plays the same random file operations on the real file system and in a simulation.
//!
//! This is a binary of its own, since a child that another test started would hold real locks
//! until its `exec`.

mod operation;
mod player;

use std::fs;
use std::path::Path;

use sim_disk_tests::{Folder, names, on, run};
use sim_kernel::Rng;

use operation::Operation;
use player::{play, survey};

const OPERATIONS: usize = 300;

fn script(seed: u64, purpose: &'static str) -> Vec<Operation> {
    let mut rng = Rng::from_seed(seed, purpose, 0);
    (0..OPERATIONS).map(|_| Operation::draw(&mut rng)).collect()
}

fn assert_same(seed: u64, script: &[Operation], simulated: &[String], real: &[String]) {
    for (step, (real, simulated)) in real.iter().zip(simulated).enumerate() {
        assert_eq!(simulated, real, "seed {seed}, step {step}: {:?}", script.get(step));
    }
}

fn on_a_disk(seed: u64) {
    let (folder, script) = (Folder::new(), script(seed, "operations"));
    let (root, copy) = (folder.to_owned(), script.clone());
    let simulated = run(seed, async || {
        on(&sim::host("db").disk(&root).start(), move || play(&root, &copy)).await
    });
    assert!(names(&*folder).is_empty(), "seed {seed} reached the real disk");
    assert_same(seed, &script, &simulated, &play(&folder, &script));
}

/// Some trees have a file that is too large to be copied when it is changed.
fn grow_a_tree(root: &Path, seed: u64) {
    play(root, &script(seed, "tree"));
    let large = root.join("home/a");
    if seed.is_multiple_of(16) && large.symlink_metadata().is_ok_and(|found| found.is_file()) {
        fs::write(large, b"0123456789".repeat(105_000)).unwrap();
    }
}

fn on_a_layer(seed: u64) {
    let (folder, script) = (Folder::new(), script(seed, "operations"));
    grow_a_tree(&folder, seed);
    let (root, copy, before) = (folder.to_owned(), script.clone(), survey(&folder).unwrap());
    let simulated = run(seed, async || {
        let db = sim::host("db").start();
        let outcomes = on(&db, move || play(&root, &copy)).await;
        // Whatever a power cut leaves of it must be a tree.
        db.power_cut();
        db.restart();
        let root = folder.to_owned();
        on(&db, move || survey(&root).map(|_| fs::remove_dir_all(root))).await.unwrap().unwrap();
        outcomes
    });
    assert_eq!(survey(&folder).unwrap(), before, "seed {seed} changed the real tree");
    assert_same(seed, &script, &simulated, &play(&folder, &script));
}

fn as_the_test(seed: u64) {
    let (folder, script) = (Folder::new(), script(seed, "operations"));
    let simulated = run(seed, async || play(&folder, &script));
    assert_eq!(simulated.last(), Some(&survey(&folder).unwrap()));
    names(&*folder).iter().for_each(|name| {
        let path = folder.join(name);
        fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path)).unwrap();
    });
    assert_same(seed, &script, &simulated, &play(&folder, &script));
}

#[test]
fn a_disk_gives_the_same_results_and_errors() {
    (0..60).for_each(on_a_disk);
}

#[test]
fn a_layer_gives_the_same_results_and_leaves_the_real_tree_alone() {
    (0..60).for_each(on_a_layer);
}

#[test]
fn the_tests_real_files_give_the_same_results() {
    (0..20).for_each(as_the_test);
}

#[test]
#[ignore = "a long sweep"]
fn a_disk_at_length() {
    (60..2000).for_each(on_a_disk);
}

#[test]
#[ignore = "a long sweep"]
fn a_layer_at_length() {
    (60..2000).for_each(on_a_layer);
}

#[test]
#[ignore = "a long sweep"]
fn the_tests_real_files_at_length() {
    (20..2000).for_each(as_the_test);
}
