//! Runs a service and a load generator for real and in simulation, and compares them.
//!
//! `accuracy compare <the same program built by cargo sim> <cargo-sim> <plot.svg>` is the whole
//! benchmark, and `redis` in place of `compare` is its part on mini-redis. The other commands are
//! the processes that it starts.

mod load;
mod noise;
mod redis;
mod report;
mod service;

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use load::{Load, Outcome};
use noise::undisturbed;
use service::Service;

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

/// The sizes of mini-redis's values. Its users never pause.
const VALUES: [(&str, usize); 2] = [("mini-redis, 16 B", 16), ("mini-redis, 16 KiB", 16 << 10)];
const REDIS_USERS: [usize; 2] = [1, 8];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [part @ ("compare" | "redis"), simulated, cargo_sim, plot] => {
            let programs = Programs { simulated, cargo_sim };
            if part == "compare" {
                let curves = HANDLERS.map(|(name, work, pause, users)| {
                    let service = Service::Http { steps: service::steps_for(work) };
                    let points =
                        programs.compare(&users.map(|users| Load { service, users, pause }));
                    report::Curve { name, points }
                });
                report::print_table(&curves);
                report::plot(&curves, Path::new(plot)).unwrap();
            }
            let loads = VALUES.map(|(_, size)| {
                let (service, pause) = (Service::Redis { size }, Duration::ZERO);
                REDIS_USERS.map(|users| Load { service, users, pause })
            });
            let mut points = programs.compare(loads.as_flattened()).into_iter();
            report::print_table(&VALUES.map(|(name, _)| report::Curve {
                name,
                points: points.by_ref().take(REDIS_USERS.len()).collect(),
            }));
        }
        ["serve", service] => serve(service.parse().unwrap()),
        [how @ ("real" | "simulate"), service, users, pause_micros] => {
            let pause = Duration::from_micros(pause_micros.parse().unwrap());
            let load =
                Load { service: service.parse().unwrap(), users: users.parse().unwrap(), pause };
            println!("{}", if how == "real" { run_real(load) } else { simulate(load) });
        }
        _ => panic!("usage: accuracy compare|redis <simulated program> <cargo-sim> <plot.svg>"),
    }
}

struct Programs<'a> {
    simulated: &'a str,
    cargo_sim: &'a str,
}

impl Programs<'_> {
    fn compare(&self, loads: &[Load]) -> Vec<report::Point> {
        let this = std::env::current_exe().unwrap();
        let round = |number| {
            eprintln!("{}, round {number} of {ROUNDS}", loads[0].service.argument());
            let calibrate = || {
                output(Command::new(self.cargo_sim).args([
                    "sim",
                    "calibrate",
                    "--output",
                    PROFILE,
                ]));
                std::fs::read(PROFILE).unwrap()
            };
            std::fs::write(PROFILE, undisturbed(calibrate)).unwrap();
            Vec::from_iter(loads.iter().map(|Load { service, users, pause }| {
                let arguments =
                    [service.argument(), users.to_string(), pause.as_micros().to_string()];
                let run = |program: &Path, how| -> Outcome {
                    output(Command::new(program).arg(how).args(&arguments)).parse().unwrap()
                };
                (undisturbed(|| run(&this, "real")), run(self.simulated.as_ref(), "simulate"))
            }))
        };
        let rounds: Vec<_> = (1..=ROUNDS).map(round).collect();
        let point = |(index, load): (usize, &Load)| {
            let (real, simulated): (Vec<_>, Vec<_>) =
                rounds.iter().map(|round| round[index]).unzip();
            let (real, simulated) = (Outcome::median(&real), Outcome::median(&simulated));
            report::Point { users: load.users, real, simulated }
        };
        loads.iter().enumerate().map(point).collect()
    }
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

fn serve(service: Service) {
    pin_to(1);
    runtime().block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        println!("{}", listener.local_addr().unwrap());
        service.serve(listener).await;
    });
}

fn run_real(load: Load) -> Outcome {
    pin_to(0);
    let mut command = Command::new(std::env::current_exe().unwrap());
    let mut server =
        command.args(["serve", &load.service.argument()]).stdout(Stdio::piped()).spawn().unwrap();
    let address = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let outcome = runtime().block_on(load::generate(address.parse().unwrap(), load));
    server.kill().unwrap();
    server.wait().unwrap();
    outcome
}

/// As for real: one machine with two cores, a runtime on each, and loopback between them.
fn simulate(load: Load) -> Outcome {
    let address = SocketAddr::from(([127, 0, 0, 1], 80));
    let run = sim::Builder::new().cpu(sim::Cpu::Measured).profile(PROFILE).run(|| async {
        let machine = sim::host("machine").cores(2).start();
        let server = move || {
            runtime().block_on(async {
                load.service.serve(tokio::net::TcpListener::bind(address).await.unwrap()).await;
            })
        };
        machine.spawn(async move { drop(std::thread::spawn(server)) });
        machine.listening(address.port()).await;
        let client = move || runtime().block_on(load::generate(address, load));
        machine.spawn(async move { std::thread::spawn(client).join().unwrap() }).await.unwrap()
    });
    run.unwrap()
}
