//! Hosts whose process is a program.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use sim::Signal;
use sim_program_tests::{DYNAMIC, command, output, shell};
use sim_tests::rerun::Rerun;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::{SECOND, on};

const GREETER: &str = env!("CARGO_BIN_EXE_greeter");

#[sim::test]
async fn a_program_has_the_variables_of_its_host_and_its_command_and_no_others() {
    let mut script =
        shell(r#"test "$A $B $PWD $HOSTNAME ${CARGO-none} ${LANG-none}" = "1 3 /usr a none none""#);
    script.env("B", "3").env_remove("LANG").current_dir("/usr");
    assert!(sim::host("a").env("A", "1").env("B", "2").exec(&script).exited().await.success());
}

#[sim::test(seeds = 4)]
async fn a_program_runs_at_every_boot_and_takes_its_children_along() {
    let script = shell("echo boot >> /boots; (sleep 2; echo late >> /boots) & wait");
    let host = sim::host("a").exec(&script);
    for _ in 0..3 {
        sim::sleep(SECOND).await;
        host.restart();
    }
    sim::sleep(SECOND).await;
    assert_eq!(on(&host, || std::fs::read("/boots").unwrap()).await, b"boot\n".repeat(4));
}

#[test]
fn a_crash_frees_locks_and_memory_and_leaves_no_real_process() {
    let body = || async {
        let host = sim::host("a").start();
        on(&host, || command([DYNAMIC, "hold"]).spawn().map(drop).unwrap()).await;
        sim::sleep(SECOND).await;
        host.restart();
        on(&host, || output(&mut command([DYNAMIC, "hold"]))).await
    };
    let said = sim::Builder::new().run(body).unwrap();
    assert!(said.contains("shm_nattch) = 1 ") && said.contains("EOWNERDEAD = 1 "), "{said}");
    assert_eq!(std::fs::read_to_string("/proc/thread-self/children").unwrap(), "");
}

#[sim::test(seeds = 4)]
async fn signals_go_to_the_program() {
    let polite = sim::host("polite").exec(&shell("trap 'exit 7' TERM; sleep 100 & wait"));
    let plain = sim::host("plain").exec(&command(["sleep", "100"]));
    sim::sleep(SECOND).await;
    polite.signal(Signal::Terminate);
    plain.signal(Signal::Terminate);
    let (polite, plain) = tokio::join!(polite.exited(), plain.exited());
    assert_eq!((polite.code(), plain.signal()), (Some(7), Some(libc::SIGTERM)));
}

#[sim::test(seeds = 4)]
async fn a_paused_program_stands_still() {
    let host = sim::host("a").exec(&command(["sleep", "2"]));
    sim::sleep(SECOND).await;
    host.pause();
    sim::sleep(9 * SECOND).await;
    host.resume();
    host.exited().await;
    assert_eq!(sim::elapsed().as_secs(), 10);
}

#[sim::test]
async fn a_program_finds_hosts_by_name() {
    let db = sim::host("db").start();
    let found =
        on(&sim::host("a").start(), || output(&mut command(["getent", "ahostsv4", "db"]))).await;
    assert!(found.starts_with(&db.ip().to_string()), "{found}");
}

#[sim::test(seeds = 4)]
async fn every_seed_starts_from_the_prepared_files() {
    let set_up = || async {
        println!("preparing");
        output(&mut shell("sleep 100; mkdir /data; echo ready > /data/state"));
    };
    let [a, b] = ["a", "b"].map(|name| sim::host(name).prepare(set_up).start());
    on(&a, || output(&mut shell("echo changed >> /data/state; sync"))).await;
    for host in [&a, &b] {
        host.power_cut();
        host.restart();
    }
    let state = || std::fs::read_to_string("/data/state").unwrap();
    assert_eq!([on(&a, state).await, on(&b, state).await], ["ready\nchanged\n", "ready\n"]);
    assert!(sim::elapsed() < SECOND);
}

#[test]
fn preparing_leaves_no_mark_on_the_seed_that_does_it() {
    Rerun::new("hosts::every_seed_starts_from_the_prepared_files", "")
        .env("SIM_CHECK", "1")
        .passes();
}

#[sim::test(seeds = 2)]
async fn the_users_own_binary_is_a_host() {
    let host = sim::host("greeter").cores(2).exec(&command([GREETER, "0.0.0.0:80"]));
    host.listening(80).await;
    sim::sleep(60 * SECOND).await;
    let (began, mut greeting) = (sim::elapsed(), String::new());
    TcpStream::connect("greeter:80").await.unwrap().read_to_string(&mut greeting).await.unwrap();
    assert_eq!((&*greeting, (sim::elapsed() - began).as_secs()), ("hello", 1));
    host.signal(Signal::Terminate);
    assert!(host.exited().await.success());
}

#[test]
fn the_users_own_binary_serves_a_plain_test_on_the_real_machine() {
    let mut child = command([GREETER, "127.0.0.1:0"]).stdout(Stdio::piped()).spawn().unwrap();
    let address = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let mut greeting = String::new();
    let talked =
        std::net::TcpStream::connect(address).and_then(|mut to| to.read_to_string(&mut greeting));
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!((talked.unwrap(), &*greeting), (5, "hello"));
}
