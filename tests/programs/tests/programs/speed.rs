//! What programs cost, beside the real ones. It starts real servers: see `docs/programs.md`.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use sim_program_tests::{STATIC, command, output};
use sim_tests::rerun::Scratch;

use crate::{SECOND, postgres, redis};

const CALLS: u32 = 100_000;
const ROUNDS: u64 = 7;

/// Prints the median real time of `work` and its CPU time, children included, each over `count`.
fn measure(what: &str, count: u32, mut work: impl FnMut(u64)) {
    let cpu_time = || {
        let mut times = libc::tms { tms_utime: 0, tms_stime: 0, tms_cutime: 0, tms_cstime: 0 };
        // SAFETY: the call fills `times`.
        unsafe { libc::times(&raw mut times) };
        SECOND / 100
            * (times.tms_utime + times.tms_stime + times.tms_cutime + times.tms_cstime) as u32
    };
    work(ROUNDS);
    let before = cpu_time();
    let timed = |round| {
        let began = Instant::now();
        work(round);
        began.elapsed()
    };
    let mut times: Vec<Duration> = (0..ROUNDS).map(timed).collect();
    times.sort();
    let (real, cpu) =
        (times[times.len() / 2] / count, (cpu_time() - before) / ROUNDS as u32 / count);
    println!("{what:40} {real:>9.2?} of real time, {cpu:>9.2?} of CPU time");
}

fn in_simulation<F: Future<Output = ()>>(seed: u64, body: impl FnOnce() -> F) {
    sim::Builder::new().seed(seed).run(body).unwrap();
}

fn with_real_server(mut server: Command, stop: libc::c_int, client: impl Future<Output = ()>) {
    let mut server = server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(client);
    // SAFETY: it takes no pointer, and the child has not been waited for.
    unsafe { libc::kill(server.id() as libc::pid_t, stop) };
    server.wait().unwrap();
}

async fn requests(host: &str) {
    let mut client = loop {
        match redis::Client::connect(host, 6379).await {
            Ok(client) => break client,
            Err(_) => tokio::time::sleep(SECOND / 1000).await,
        }
    };
    for count in 1..=1000 {
        assert_eq!(client.ask("INCR count").await.unwrap(), count.to_string());
    }
}

async fn transactions(host: &str) {
    let mut client = postgres::Client::connect(host).await;
    client.run("DROP TABLE IF EXISTS t; CREATE TABLE t (n int PRIMARY KEY)").await.unwrap();
    for n in 0..100 {
        client.run(&format!("BEGIN; INSERT INTO t VALUES ({n}); COMMIT")).await.unwrap();
    }
}

#[test]
#[ignore = "a benchmark"]
fn benchmark() {
    for (what, scene) in [("getppid", "bare_calls"), ("getrandom", "calls")] {
        let calls = || command([STATIC, scene, &CALLS.to_string()]);
        measure(&format!("{what}, real"), CALLS, |_| drop(output(&mut calls())));
        measure(&format!("{what}, simulated"), CALLS, |seed| {
            in_simulation(seed, async || drop(output(&mut calls())))
        });
    }

    if !redis::is_missing() {
        let server = || redis::server("--loglevel warning");
        measure("redis, 1,000 requests, real", 1, |_| {
            with_real_server(server(), libc::SIGKILL, requests("127.0.0.1"));
        });
        measure("redis, 1,000 requests, simulated", 1, |seed| {
            in_simulation(seed, async || requests(sim::host("db").exec(&server()).name()).await);
        });
    }

    if !postgres::is_missing() {
        let scratch = Scratch::new();
        let data = scratch.path("data").display().to_string();
        output(&mut postgres::initdb(&data));
        measure("PostgreSQL, 100 transactions, real", 1, |_| {
            let server = command([&postgres::program("postgres"), "-D", &data, "-k", ""]);
            with_real_server(server, libc::SIGINT, transactions("127.0.0.1"));
        });
        measure("PostgreSQL, 100 transactions, simulated", 1, |seed| {
            in_simulation(seed, async || {
                postgres::start();
                transactions("db").await;
            });
        });
    }
}
