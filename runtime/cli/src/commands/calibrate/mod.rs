//! `cargo sim calibrate`: measures the costs that a simulation has to model.

mod echo;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{fs, io};

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use sim_harness::profile::{self, Costs};

use self::echo::{Load, Sample};
use crate::error::{Error, Result};

/// Each figure is the median of this many samples, so that a burst of noise does not count.
const SAMPLES: usize = 9;
const SMALL: usize = 64;
const LARGE_KIB: u32 = 16;
/// Enough that neither side goes to sleep, as under load.
const BUSY: usize = 16;

/// Long enough for both cores to fall idle. Latency matters at light load, when they have.
const REST: Duration = Duration::from_millis(2);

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
    eprintln!("[1/4] Measuring the stopwatch");
    let timer_overhead = sim_kernel::cpu::measure_timer_overhead();
    let busy = Load { connections: BUSY, bytes: SMALL, pause: Duration::ZERO };
    let small = stage("[2/4] Measuring small messages", busy)?;
    let bytes = SMALL + 1024 * LARGE_KIB as usize;
    let large = stage("[3/4] Measuring large messages", Load { bytes, ..busy })?;
    let idle =
        stage("[4/4] Measuring loopback latency", Load { connections: 1, pause: REST, ..busy })?;
    Ok(Costs {
        timer_overhead,
        send: small.send,
        send_per_kib: large.send.saturating_sub(small.send) / LARGE_KIB,
        receive: small.receive,
        receive_per_kib: large.receive.saturating_sub(small.receive) / LARGE_KIB,
        // A simulated message leaves as the send begins, so the latency covers that call.
        loopback_latency: (idle.round_trip / 2).saturating_sub(small.receive),
    })
}

fn stage(title: &str, load: Load) -> io::Result<Sample> {
    eprintln!("{title}");
    let style = ProgressStyle::with_template("      {bar:30}").expect("the template is fixed");
    let bar = ProgressBar::new(SAMPLES as u64).with_style(style);
    let samples = bar.wrap_iter(0..SAMPLES).map(|_| echo::sample(load));
    let samples = samples.collect::<io::Result<Vec<_>>>()?;
    bar.finish_and_clear();
    let of = |field: fn(&Sample) -> Duration| median(samples.iter().map(field).collect());
    Ok(Sample {
        send: of(|s| s.send),
        receive: of(|s| s.receive),
        round_trip: of(|s| s.round_trip),
    })
}

fn median(mut durations: Vec<Duration>) -> Duration {
    let middle = durations.len() / 2;
    *durations.select_nth_unstable(middle).1
}
