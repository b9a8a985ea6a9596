//! Counted and measured time against the real time of a build without instrumentation.
//!
//! With the path of that build it prints the table. With the name of a workload it is that build.

mod fitted;
mod held_out;
mod input;

use std::process::Command;
use std::time::Duration;

use fitted::FITTED;
use held_out::HELD_OUT;
use input::Workload;
use sim::{Builder, Cpu};

/// The least of so many counts, since noise only adds.
const RUNS: usize = 7;

fn main() {
    let argument = std::env::args().nth(1).expect("see compute.sh");
    let mut all = FITTED.iter().chain(HELD_OUT);
    if let Some((_, prepare)) = all.find(|(name, _)| *name == argument) {
        let work = prepare();
        work();
        let start = thread_time();
        work();
        return println!("{}", (thread_time() - start).as_nanos());
    }
    let sets = [("The weights were fitted to", FITTED), ("Held out", HELD_OUT)];
    for (title, set) in sets.into_iter().take(if std::env::args().len() > 2 { 1 } else { 2 }) {
        println!("\n| {title} | Real | Counted | Measured |\n|---|---|---|---|");
        let mut errors: Vec<_> = set.iter().map(|workload| compare(workload, &argument)).collect();
        errors.sort_by(f64::total_cmp);
        let median = errors[errors.len() / 2].midpoint(errors[(errors.len() - 1) / 2]);
        println!("\nThe median is off by {median:.2} times.");
    }
}

/// Prints a row, and returns by what factor the counted time is off.
fn compare((name, prepare): &Workload, plain: &str) -> f64 {
    let work = prepare();
    work();
    let simulated = |cpu| {
        let timed = || async {
            work();
            sim::elapsed()
        };
        Builder::new().cpu(cpu).run(timed).unwrap()
    };
    let real = || {
        let output = Command::new(plain).arg(name).output().unwrap().stdout;
        Duration::from_nanos(String::from_utf8_lossy(&output).trim().parse().unwrap())
    };
    let (real, measured): (Vec<_>, Vec<_>) =
        (0..RUNS).map(|_| (real(), simulated(Cpu::Measured))).unzip();
    let [real, measured] = [real, measured].map(|times| times.into_iter().min().unwrap());
    let [counted, measured] =
        [simulated(Cpu::Counted), measured].map(|it| it.div_duration_f64(real));
    println!("| {name} | {real:.1?} | {counted:.2} | {measured:.2} |");
    counted.max(counted.recip())
}

fn thread_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writes.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
