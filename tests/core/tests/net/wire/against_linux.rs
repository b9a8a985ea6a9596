//! Runs each script on the real kernel and in simulation, and compares their figures.

use std::thread;

use super::scripts::{self, Ends};
use super::{Conditions, median};
use crate::support::millis;

const TOLERANCE: f64 = 0.25;

#[derive(Default)]
struct Table {
    misses: Vec<String>,
}

impl Table {
    /// Runs `test`, unless this machine cannot make the link.
    fn fill(test: impl FnOnce(&mut Self)) {
        if let Err(error) = Conditions::new(1, 0.0).on_linux(0, |_| 0.0) {
            return sim_tests::skipped(format!(
                "this needs /dev/net/tun, iproute2's `ip` and the right to make a network \
                 namespace, which `unshare -rn` gives: {error}"
            ));
        }
        let mut table = Self::default();
        test(&mut table);
        assert!(table.misses.is_empty(), "\n{}", table.misses.join("\n"));
    }

    fn compare(
        &mut self,
        what: &str,
        link: Conditions,
        script: impl Fn(&Ends) -> f64 + Copy + Send + 'static,
    ) {
        let (count, seeds) = if link.loss > 0.0 { (60, 101) } else { (4, 1) };
        // Trials over a long link mostly sleep, so several can run at a time.
        let at_once = if link.latency > millis(5) { 4 } else { 1 };
        let trials = |lane| {
            let seeds = (lane..count).step_by(at_once as usize).map(|trial: u64| trial << 32);
            thread::spawn(move || Vec::from_iter(seeds.map(|seed| link.on_linux(seed, script))))
        };
        let lanes = Vec::from_iter((0..at_once).map(trials));
        let real = lanes.into_iter().flat_map(|lane| lane.join().unwrap()).map(Result::unwrap);
        // Without loss, only a busy machine makes trials differ, and it can only slow them.
        let real =
            if link.loss > 0.0 { median(real.collect()) } else { real.fold(f64::MAX, f64::min) };
        let simulated = median((0..seeds).map(|seed| link.simulate(seed, script)).collect());
        let error = if simulated == real { 0.0 } else { simulated / real - 1.0 };
        let row = format!(
            "| {what} | {:?} | {}% | {real:.0} | {simulated:.0} | {:+.0}% |",
            link.latency,
            link.loss * 100.0,
            error * 100.0,
        );
        println!("{row}");
        if error.abs() > TOLERANCE {
            self.misses.push(row);
        }
    }

    fn transfers(&mut self, latencies: &[u64], loss: f64, sizes: &[usize]) {
        for &latency in latencies {
            for &size in sizes {
                let (what, link) = (format!("{size} B, in ms"), Conditions::new(latency, loss));
                self.compare(&what, link, move |ends| scripts::transfer(ends, size));
            }
        }
    }
}

#[test]
#[ignore = "takes real time, and needs a network namespace"]
fn transfers_take_as_long() {
    let sizes = [1000, 30_000, 100_000, 300_000, 1_000_000];
    Table::fill(|table| {
        table.transfers(&[5, 20, 50], 0.0, &sizes);
        table.transfers(&[50], 0.0, &[4_000_000]);
        for (latency, rate) in [(5, 20_000_000), (20, 20_000_000), (20, 2_000_000)] {
            let link = Conditions { bandwidth: Some(rate), ..Conditions::new(latency, 0.0) };
            let what = format!("4000000 B at {rate} B/s, in ms");
            table.compare(&what, link, |ends| scripts::transfer(ends, 4_000_000));
        }
    });
}

#[test]
#[ignore = "takes real time, and needs a network namespace"]
fn lossy_transfers_take_as_long() {
    Table::fill(|table| {
        for loss in [0.001, 0.01, 0.03] {
            table.transfers(&[5, 20], loss, &[30_000, 300_000, 1_000_000]);
        }
    });
}

#[test]
#[ignore = "takes real time, and needs a network namespace"]
fn stalls_and_timeouts_agree() {
    use scripts::*;
    Table::fill(|table| {
        let (link, lossy) = (Conditions::new(5, 0.0), Conditions::new(5, 0.01));
        for parts in [&[104][..], &[4, 100], &[4, 100, 2], &[4, 1000], &[4, 16_384, 2], &[5000]] {
            let what = format!("A request of {parts:?} B, in ms");
            table.compare(&what, link, move |ends| request(ends, parts));
        }
        table.compare("[4, 100] B without delay", link, |e| request_without_delay(e, &[4, 100]));
        table.compare("[1; 30] B without delay", link, |e| request_without_delay(e, &[1; 30]));
        table.compare("100 writes of a byte, in ms", link, tiny_writes);
        table.compare("A cork, in ms", link, cork);
        table.compare("A user timeout, in ms", link, user_timeout);
        table.compare("1 B after an outage, in ms", link, |ends| outage(ends, 1));
        table.compare("20000 B after an outage, in ms", link, |ends| outage(ends, 20_000));
        table.compare("60000 B datagrams, % that arrive", lossy, |ends| survivors(ends, 60_000));
        for pause in [50, 2000] {
            let what = format!("300000 B again after {pause} ms, in ms");
            let script = move |ends: &Ends| second_transfer(ends, 300_000, pause);
            table.compare(&what, Conditions::new(20, 0.0), script);
        }
        table.compare("A first write, in B", link, first_write);
    });
}
