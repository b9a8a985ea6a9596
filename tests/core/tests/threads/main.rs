//! Blocking code on simulated threads, with the real system as the oracle.

/// Runs each case, unedited, on the real system and in simulation under several seeds.
macro_rules! both {
    ($(fn $name:ident() $body:block)*) => {$(
        mod $name {
            use super::*;

            fn case() $body

            #[test]
            fn real() {
                case();
            }

            #[test]
            fn simulated() {
                crate::simulate(case);
            }
        }
    )*};
}

mod border;
mod by_number;
mod clocks;
mod crates;
mod descriptors;
mod interrupted;
mod mixed;
mod outside;
#[cfg(target_arch = "x86_64")]
mod processor;
mod pthread;
mod scheduling;
mod standard;

use std::time::Duration;

const MS: Duration = Duration::from_millis(1);

fn simulate(case: fn()) {
    for (seed, cpu) in
        (0..6).zip([sim::Cpu::Seeded, sim::Cpu::Seeded, sim::Cpu::Measured].repeat(2))
    {
        let run = sim::Builder::new().seed(seed).cpu(cpu).run(|| async move {
            let host = sim::host("app").cores(1 + seed as usize % 2).start();
            host.spawn(async move { case() }).await.unwrap();
        });
        run.unwrap();
    }
}

fn errno() -> i32 {
    std::io::Error::last_os_error().raw_os_error().unwrap()
}
