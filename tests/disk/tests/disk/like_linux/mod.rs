//! Plays the same random file operations on the real file system and on a simulated disk.

mod operation;
mod player;

use std::fs;
use std::ops::Range;

use sim_disk_tests::on;
use sim_kernel::Rng;

use operation::Operation;
use player::play;

const OPERATIONS: usize = 300;

fn compare(seeds: Range<u64>) {
    for seed in seeds {
        let mut rng = Rng::from_seed(seed, "operations", 0);
        let script: Vec<_> = (0..OPERATIONS).map(|_| Operation::draw(&mut rng)).collect();
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();

        let (mount, copy) = (root.clone(), script.clone());
        let simulated = sim::Builder::new().seed(seed).run(|| async {
            on(&sim::host("db").disk(&mount).start(), move || play(&mount, &copy)).await
        });
        assert_eq!(fs::read_dir(&root).unwrap().count(), 0, "seed {seed} reached the real disk");

        let (real, simulated) = (play(&root, &script), simulated.unwrap());
        for (step, (real, simulated)) in real.iter().zip(&simulated).enumerate() {
            assert_eq!(simulated, real, "seed {seed}, step {step}: {:?}", script.get(step));
        }
    }
}

#[test]
fn random_operations_give_the_same_results_and_errors() {
    compare(0..60);
}

#[test]
#[ignore = "a long sweep"]
fn random_operations_give_the_same_results_and_errors_at_length() {
    compare(60..3000);
}
