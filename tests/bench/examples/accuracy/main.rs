//! Runs one axum service and one load generator for real and in simulation, and compares them.
//!
//! `accuracy compare <the same program built by cargo sim> <cargo-sim> <plot.svg>` is the whole
//! benchmark. The other commands are the processes that it starts.

mod load;
mod noise;
mod report;
mod service;

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use load::{Load, Outcome};
use noise::undisturbed;

/// Calibration, real runs and simulated ones alternate this often, so that all meet the same noise.
/// The median of each figure counts.
const ROUNDS: usize = 7;
const PROFILE: &str = "target/profile.toml";

/// A handler's name, about how long it computes, a user's mean pause, and the numbers of users.
const HANDLERS: [(&str, Duration, Duration, [usize; 6]); 3] = [
    ("empty", Duration::ZERO, Duration::from_millis(1), [2, 8, 32, 64, 128, 256]),
    ("0.2 ms", Duration::from_micros(200), Duration::from_millis(5), [2, 4, 8, 16, 32, 64]),
    ("2 ms", Duration::from_millis(2), Duration::from_millis(30), [1, 2, 4, 8, 32, 64]),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["compare", simulated, cargo_sim, plot] => compare(simulated, cargo_sim, Path::new(plot)),
        ["serve", steps] => serve(steps.parse().unwrap()),
        [how @ ("real" | "simulate"), steps, users, pause_micros] => {
            let pause = Duration::from_micros(pause_micros.parse().unwrap());
            let load = Load { users: users.parse().unwrap(), pause };
            let run = if how == "real" { run_real } else { simulate };
            println!("{}", run(steps.parse().unwrap(), load));
        }
        _ => panic!("usage: accuracy compare <simulated program> <cargo-sim> <plot.svg>"),
    }
}

fn compare(simulated: &str, cargo_sim: &str, plot: &Path) {
    let this = std::env::current_exe().unwrap();
    let curves = HANDLERS.map(|(name, work, pause, users)| {
        let steps = service::steps_for(work);
        let round = |number| {
            eprintln!("{name} handler, round {number} of {ROUNDS}");
            let calibrate = || {
                output(Command::new(cargo_sim).args(["sim", "calibrate", "--output", PROFILE]));
                std::fs::read(PROFILE).unwrap()
            };
            std::fs::write(PROFILE, undisturbed(calibrate)).unwrap();
            users.map(|users| {
                let numbers =
                    [steps, users as u64, pause.as_micros() as u64].map(|n| n.to_string());
                let run = |program: &Path, how| -> Outcome {
                    output(Command::new(program).arg(how).args(&numbers)).parse().unwrap()
                };
                (undisturbed(|| run(&this, "real")), run(simulated.as_ref(), "simulate"))
            })
        };
        let rounds: Vec<_> = (1..=ROUNDS).map(round).collect();
        let point = |(index, users)| {
            let (real, simulated): (Vec<_>, Vec<_>) =
                rounds.iter().map(|round| round[index]).unzip();
            let (real, simulated) = (Outcome::median(&real), Outcome::median(&simulated));
            report::Point { users, real, simulated }
        };
        report::Curve { name, points: users.into_iter().enumerate().map(point).collect() }
    });
    report::print_table(&curves);
    report::plot(&curves, plot).unwrap();
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn pin_to(core: usize) {
    // SAFETY: zeroes are an empty set, and the call reads no more than the set.
    let result = unsafe {
        let mut set = std::mem::zeroed();
        libc::CPU_SET(core, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set)
    };
    assert_eq!(result, 0, "the benchmark needs cores 0 and 1");
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

fn serve(steps: u64) {
    pin_to(1);
    runtime().block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        println!("{}", listener.local_addr().unwrap());
        service::serve(listener, steps).await.unwrap();
    });
}

fn run_real(steps: u64, load: Load) -> Outcome {
    pin_to(0);
    let mut command = Command::new(std::env::current_exe().unwrap());
    let mut server =
        command.args(["serve", &steps.to_string()]).stdout(Stdio::piped()).spawn().unwrap();
    let address = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let outcome = runtime().block_on(load::generate(address.parse().unwrap(), load));
    server.kill().unwrap();
    server.wait().unwrap();
    outcome
}

/// As for real: one machine with two cores, a runtime on each, and loopback between them.
fn simulate(steps: u64, load: Load) -> Outcome {
    let address = SocketAddr::from(([127, 0, 0, 1], 80));
    let run = sim::Builder::new().cpu(sim::Cpu::Measured).profile(PROFILE).run(|| async {
        let machine = sim::host("machine").cores(2).start();
        let server = move || {
            runtime().block_on(async {
                service::serve(tokio::net::TcpListener::bind(address).await?, steps).await
            })
        };
        machine.spawn(async move { drop(std::thread::spawn(server)) });
        machine.listening(address.port()).await;
        let client = move || runtime().block_on(load::generate(address, load));
        machine.spawn(async move { std::thread::spawn(client).join().unwrap() }).await.unwrap()
    });
    run.unwrap()
}
