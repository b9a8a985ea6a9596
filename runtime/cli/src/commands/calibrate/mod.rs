//! `cargo sim calibrate`: measures the costs that a simulation has to model.

mod echo;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{fs, io};

use clap::Args;
use sim_harness::profile::{self, Costs};
use sim_kernel::cpu::{ColdStart, thread_time};

use self::echo::{Load, Sample};
use crate::error::{Error, Result};
use crate::instrument::weights;

/// Each figure is the median of this many samples, so that a burst of noise does not count.
const SAMPLES: usize = 9;
const SMALL: usize = 64;
const LARGE_KIB: u32 = 16;
/// Enough that neither side goes to sleep, as under load.
const BUSY: usize = 128;

#[derive(Args)]
pub struct Options {
    /// Where to write the profile
    #[arg(short, long, value_name = "FILE", default_value = "sim-profile.toml")]
    output: PathBuf,
}

pub fn run(Options { output }: Options) -> Result<ExitCode> {
    // Find out now, not after measuring, that the profile has nowhere to go.
    let folder = output.parent().filter(|folder| !folder.as_os_str().is_empty());
    let draft = tempfile::NamedTempFile::new_in(folder.unwrap_or(".".as_ref()));
    drop(draft.map_err(Error::io("write", &output))?);

    let text = profile::to_toml(&measure().map_err(Error::Calibration)?);
    fs::write(&output, &text).map_err(Error::io("write", &output))?;
    text.lines().filter(|line| line.contains(" = ")).for_each(|line| println!("{line}"));
    eprintln!("Wrote {output:?}. Set SIM_PROFILE to that path, and tests use these costs.");
    Ok(ExitCode::SUCCESS)
}

fn measure() -> io::Result<Costs> {
    let timer_overhead = sim_kernel::cpu::measure_timer_overhead();
    let none = Duration::ZERO;
    let small = Load { connections: BUSY, bytes: SMALL, works: false, pause: none, delay: none };
    let large = Load { bytes: SMALL + 1024 * LARGE_KIB as usize, ..small };
    let alone = Load { connections: 1, ..small };
    let warm = Load { works: true, ..alone };
    // A reply finds the client after the shortest of the rests, and a request the server after any.
    let [delay, ..] = ColdStart::RESTS;
    let [short, medium, long] = ColdStart::RESTS.map(|pause| Load { pause, delay, ..warm });
    // Cores take a while to recover from the rests, so the first sample of each round does not count.
    let [_, small, large, alone, warm, rested @ ..] =
        sample_each([small, small, large, alone, warm, short, medium, long])?;
    let both_ways = rested.map(|cold| cold.round_trip.saturating_sub(warm.round_trip + delay));
    Ok(Costs {
        timer_overhead,
        thousand_instructions: median((0..SAMPLES).map(|_| thousand_instructions()).collect()),
        send: small.send,
        send_per_kib: large.send.saturating_sub(small.send) / LARGE_KIB,
        receive: small.receive,
        receive_per_kib: large.receive.saturating_sub(small.receive) / LARGE_KIB,
        // A simulated message leaves as the send begins, so the latency covers that call.
        loopback_latency: (alone.round_trip / 2).saturating_sub(alone.work + small.receive),
        cold_start: ColdStart(both_ways.map(|both| both.saturating_sub(both_ways[0] / 2))),
        cold_send: rested[0].send.saturating_sub(small.send),
    })
}

/// The counted processor is as fast as this one's clock, which a chain of multiplications shows.
fn thousand_instructions() -> Duration {
    const THOUSANDS: u32 = 2_000;
    if cfg!(not(target_arch = "x86_64")) {
        return Costs::default().thousand_instructions;
    }
    let start = thread_time();
    #[cfg(target_arch = "x86_64")]
    for _ in 0..THOUSANDS {
        // SAFETY: it changes only the register that it is given, and the flags.
        unsafe { std::arch::asm!(".rept 1000", "imul {0}, {0}", ".endr", inout(reg) 3u64 => _) };
    }
    (thread_time() - start) / (THOUSANDS * weights::OF_A_CHAINED_MULTIPLICATION)
}

/// The loads take turns, so that all of them meet the same noise.
fn sample_each<const N: usize>(loads: [Load; N]) -> io::Result<[Sample; N]> {
    let mut samples = Vec::new();
    for round in 1..=SAMPLES {
        eprintln!(
            "[{round}/{SAMPLES}] Measuring small and large messages, and latency after a rest"
        );
        for load in loads {
            samples.push(echo::sample(load)?);
        }
    }
    Ok(std::array::from_fn(|load| {
        let own = samples[load..].iter().step_by(N);
        let of = |field: fn(&Sample) -> Duration| median(own.clone().map(field).collect());
        Sample {
            send: of(|sample| sample.send),
            receive: of(|sample| sample.receive),
            work: of(|sample| sample.work),
            round_trip: of(|sample| sample.round_trip),
        }
    }))
}

fn median(mut durations: Vec<Duration>) -> Duration {
    let middle = durations.len() / 2;
    *durations.select_nth_unstable(middle).1
}
