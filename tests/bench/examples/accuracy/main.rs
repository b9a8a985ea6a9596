//! Runs one axum service and one load generator for real and in simulation, and compares them.
//!
//! `accuracy compare <the same program built by cargo sim> <profile> <plot.svg>` is the whole
//! benchmark. The other commands are the processes that it starts.

mod load;
mod report;
mod service;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use load::{Load, Outcome};

/// Real and simulated runs alternate this often, and the best of each counts: noise from
/// other programs only ever makes a run slower.
const ROUNDS: usize = 3;

/// A handler's name, about how long it computes, a user's mean pause, and the numbers of users.
const HANDLERS: [(&str, Duration, Duration, [usize; 6]); 3] = [
    ("empty", Duration::ZERO, Duration::from_millis(1), [2, 8, 32, 64, 128, 256]),
    ("0.2 ms", Duration::from_micros(200), Duration::from_millis(5), [2, 4, 8, 16, 32, 64]),
    ("2 ms", Duration::from_millis(2), Duration::from_millis(30), [1, 2, 4, 8, 32, 64]),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["compare", simulated, profile, plot] => compare(simulated, profile, Path::new(plot)),
        ["serve", steps] => serve(steps.parse().unwrap()),
        ["simulate", profile, steps, users, pause_micros] => {
            let pause = Duration::from_micros(pause_micros.parse().unwrap());
            let load = Load { users: users.parse().unwrap(), pause };
            println!("{}", simulate(profile, steps.parse().unwrap(), load));
        }
        _ => panic!("usage: accuracy compare <simulated program> <profile> <plot.svg>"),
    }
}

fn compare(simulated: &str, profile: &str, plot: &Path) {
    pin_to(0);
    let curves = HANDLERS.map(|(name, work, pause, users)| {
        let steps = service::steps_for(work);
        let points = users.map(|users| {
            eprintln!("{name}, {users} users");
            let load = Load { users, pause };
            let round = |_| (run_real(steps, load), run_simulated(simulated, profile, steps, load));
            let (real, simulated): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
            report::Point { users, real: Outcome::best(real), simulated: Outcome::best(simulated) }
        });
        report::Curve { name, points: points.into() }
    });
    report::print_table(&curves);
    report::plot(&curves, plot).unwrap();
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
    let mut command = Command::new(std::env::current_exe().unwrap());
    let mut server =
        command.args(["serve", &steps.to_string()]).stdout(Stdio::piped()).spawn().unwrap();
    let address = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let outcome = runtime().block_on(load::generate(address.parse().unwrap(), load));
    server.kill().unwrap();
    server.wait().unwrap();
    outcome
}

fn run_simulated(program: &str, profile: &str, steps: u64, load: Load) -> Outcome {
    let numbers = [steps, load.users as u64, load.pause.as_micros() as u64].map(|n| n.to_string());
    let mut command = Command::new(program);
    let output =
        command.args(["simulate", profile]).args(numbers).stderr(Stdio::inherit()).output();
    String::from_utf8(output.unwrap().stdout).unwrap().parse().unwrap()
}

/// One host with two cores, so that the traffic goes over its loopback as it does for real.
fn simulate(profile: &str, steps: u64, load: Load) -> Outcome {
    let run = sim::Builder::new().cpu(sim::Cpu::Measured).profile(profile).run(|| async {
        let machine = sim::host("machine").cores(2).start();
        let run = machine.spawn(async move {
            let own_worker = || {
                tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()
            };
            let (server, client) = (own_worker().unwrap(), own_worker().unwrap());
            server.spawn(async move {
                service::serve(tokio::net::TcpListener::bind("127.0.0.1:80").await?, steps).await
            });
            sim::sleep(Duration::from_millis(10)).await;
            let outcome = client.spawn(load::generate(([127, 0, 0, 1], 80).into(), load)).await;
            client.shutdown_background();
            server.shutdown_background();
            outcome.unwrap()
        });
        run.await.unwrap()
    });
    run.unwrap()
}
