use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use sim::{Builder, Cpu, Fault, FaultKind, Host, net};
use tokio::signal::unix::{SignalKind, signal};

const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

fn run<F: Future>(seed: u64, body: impl FnOnce() -> F) -> F::Output {
    Builder::new().seed(seed).cpu(Cpu::Free).run(body).unwrap()
}

fn cluster() -> [Host; 3] {
    ["a", "b", "c"].map(|name| sim::host(name).disk("/data").start())
}

fn drawn(seed: u64, configure: impl FnOnce(sim::Chaos) -> sim::Chaos) -> Vec<Fault> {
    run(seed, || async {
        let chaos = configure(sim::chaos(&cluster()));
        sim::sleep(20 * SECOND).await;
        chaos.faults()
    })
}

fn kinds(faults: &[Fault]) -> BTreeSet<FaultKind> {
    faults.iter().map(Fault::kind).collect()
}

/// What can be told of a host's health.
#[derive(Debug, PartialEq)]
struct Health {
    time_to_work: Duration,
    clock_at_start: SystemTime,
    time_to_sync: Result<Duration, io::ErrorKind>,
    time_to_look_up: Option<Duration>,
    refusal: Option<i32>,
    /// For each datagram that it sent to the test.
    trips: Vec<Duration>,
}

/// `None` if the host is down.
async fn examine(host: &Host) -> Option<Health> {
    let began = sim::elapsed();
    let inbox = UdpSocket::bind("0.0.0.0:9").unwrap();
    let test = Host::current().ip();
    let examination = host.spawn(async move {
        sim::cpu::spend(MS);
        let time_to_work = sim::elapsed() - began;
        let clock_at_start = SystemTime::now() - sim::elapsed();
        let time_to_sync = write_and_sync().map_err(|error| error.kind());
        let asked = sim::elapsed();
        let time_to_look_up = "test:9".to_socket_addrs().ok().map(|_| sim::elapsed() - asked);
        let send =
            |socket: UdpSocket| (0..5).try_for_each(|_| socket.send_to(b"x", (test, 9)).map(drop));
        let refusal =
            UdpSocket::bind("0.0.0.0:0").and_then(send).err().and_then(|e| e.raw_os_error());
        Health {
            time_to_work,
            clock_at_start,
            time_to_sync,
            time_to_look_up,
            refusal,
            trips: Vec::new(),
        }
    });
    let mut health = examination.await.ok()?;
    let sent = sim::elapsed();
    inbox.set_read_timeout(Some(50 * MS)).unwrap();
    while inbox.recv(&mut [0]).is_ok() {
        health.trips.push(sim::elapsed() - sent);
    }
    Some(health)
}

fn write_and_sync() -> io::Result<Duration> {
    let began = sim::elapsed();
    let mut file = File::create("/data/file")?;
    file.write_all(b"x")?;
    file.sync_all()?;
    Ok(sim::elapsed() - began)
}

#[test]
fn each_kind_is_felt_and_stopping_leaves_no_trace() {
    use FaultKind::*;
    type Symptom = fn(&Health, &Health) -> bool;
    let symptoms: [(_, Option<Symptom>); 17] = [
        (Crash, None),
        (PowerCut, None),
        (Terminate, None),
        (NewAddress, None),
        (Partition, Some(|ill, _| ill.trips.is_empty())),
        (LossyLink, Some(|ill, _| (1..5).contains(&ill.trips.len()))),
        (SlowLink, Some(|ill, well| ill.trips.first() > well.trips.first())),
        (Pause, Some(|ill, well| ill.time_to_work > well.time_to_work)),
        (SlowCpu, Some(|ill, well| ill.time_to_work >= 2 * well.time_to_work)),
        (ClockJump, Some(|ill, well| ill.clock_at_start != well.clock_at_start)),
        (DiskError, Some(|ill, _| ill.time_to_sync.is_err())),
        (SlowDisk, Some(|ill, well| ill.time_to_sync > well.time_to_sync)),
        (FullDisk, Some(|ill, _| ill.time_to_sync == Err(io::ErrorKind::StorageFull))),
        (NoRoute, Some(|ill, _| ill.refusal == Some(libc::EHOSTUNREACH))),
        (NoDescriptors, Some(|ill, _| ill.refusal == Some(libc::EMFILE))),
        (FailingLookups, Some(|ill, _| ill.time_to_look_up.is_none())),
        (SlowLookups, Some(|ill, well| ill.time_to_look_up > well.time_to_look_up)),
    ];
    for (kind, symptom) in symptoms {
        run(1, || async {
            let host = sim::host("db").disk("/data").speed(0.5).start();
            host.disk("/data").sync_cost(3 * MS);
            net::all_links().latency(2 * MS);
            let well = examine(&host).await.unwrap();
            let chaos = sim::chaos([&host]).only([kind]);
            while !match (examine(&host).await, symptom) {
                (Some(health), Some(symptom)) => symptom(&health, &well),
                (health, _) => health.is_none(),
            } {
                sim::sleep(10 * MS).await;
            }
            chaos.stop();
            let struck = chaos.faults();
            assert_eq!(kinds(&struck), [kind].into());
            sim::sleep(2 * SECOND).await;
            assert_eq!(examine(&host).await, Some(well), "{kind:?}");
            sim::sleep(60 * SECOND).await;
            assert_eq!(chaos.faults(), struck);
        });
    }
}

#[test]
fn kinds_that_a_service_need_not_survive_are_off_until_asked_for() {
    let harsh = [FaultKind::FullDisk, FaultKind::NewAddress, FaultKind::NoDescriptors];
    let struck = |ask: &[FaultKind]| {
        let runs = (0..16).flat_map(|seed| drawn(seed, |chaos| chaos.with(ask.iter().copied())));
        kinds(&Vec::from_iter(runs))
    };
    assert!(struck(&[]).is_disjoint(&harsh.into()));
    assert!(struck(&harsh).is_superset(&harsh.into()));
}

#[test]
fn a_reset_ends_a_connection_and_a_move_changes_an_address() {
    run(1, || async {
        let host = sim::host("db").start();
        let _listener = host.spawn(async { TcpListener::bind("0.0.0.0:80") }).await.unwrap();
        let (stream, before) = (TcpStream::connect("db:80").unwrap(), host.ip());
        let chaos = sim::chaos([&host]).only([FaultKind::Reset]);
        assert_eq!(stream.peek(&mut [0]).unwrap_err().kind(), io::ErrorKind::ConnectionReset);
        assert_eq!(chaos.faults()[0].start(), sim::elapsed());
        assert!(!chaos.faults()[0].to_string().contains(" for "));
        chaos.only([FaultKind::NewAddress]);
        sim::sleep(20 * SECOND).await;
        assert_ne!(host.ip(), before);
    });
}

#[sim::test(seeds = 4, cpu = "free")]
async fn a_host_that_ignores_sigterm_is_killed_later() {
    let warnings = Arc::new(AtomicU32::new(0));
    let counter = warnings.clone();
    let host = sim::host("db").boot(move || {
        let counter = counter.clone();
        async move {
            let mut terms = signal(SignalKind::terminate()).unwrap();
            while terms.recv().await.is_some() {
                counter.fetch_add(1, Ordering::Relaxed);
            }
        }
    });
    let chaos = sim::chaos([&host]).only([FaultKind::Terminate]);
    while warnings.load(Ordering::Relaxed) == 0 {
        sim::sleep(MS).await;
    }
    assert!(host.is_up());
    while host.is_up() {
        sim::sleep(MS).await;
    }
    assert_eq!((warnings.load(Ordering::Relaxed), chaos.faults().len()), (1, 1));
    chaos.stop();
    assert!(host.is_up());
}

#[test]
fn seeds_differ_in_kinds_and_strength_and_each_replays() {
    let runs: Vec<_> = (0..16).map(|seed| drawn(seed, |chaos| chaos)).collect();
    assert_eq!(kinds(&runs.concat()).len(), 15);
    assert!(runs.iter().map(|faults| kinds(faults)).collect::<BTreeSet<_>>().len() >= 12);
    let counts = || runs.iter().map(Vec::len);
    assert!(counts().min() > Some(0) && counts().max() > counts().min().map(|least| 3 * least));
    assert_eq!(drawn(5, |chaos| chaos), runs[5]);
}

#[test]
fn leaving_out_some_faults_moves_no_others() {
    let down = [FaultKind::Crash, FaultKind::PowerCut, FaultKind::Pause, FaultKind::Terminate];
    for seed in 0..8 {
        let mut all = drawn(seed, |chaos| chaos);
        all.retain(|fault| !down.contains(&fault.kind()));
        assert_eq!(drawn(seed, |chaos| chaos.max_down(0)), all);
    }
}

#[test]
fn the_cap_on_hosts_that_are_down_counts_the_tests_own_crashes() {
    let most_down = |seed, cap| {
        run(seed, || async {
            let hosts = cluster();
            hosts[0].crash();
            sim::chaos(&hosts).only([FaultKind::Crash, FaultKind::PowerCut]).max_down(cap);
            let mut most = 0;
            for _ in 0..2000 {
                sim::sleep(10 * MS).await;
                assert!(!hosts[0].is_up());
                most = most.max(hosts.iter().filter(|host| !host.is_up()).count());
            }
            most
        })
    };
    for cap in 1..=3 {
        assert_eq!((0..6).map(|seed| most_down(seed, cap)).max(), Some(cap));
    }
}

#[test]
fn one_at_once_is_one_host_down_at_most() {
    for seed in 0..6 {
        run(seed, || async {
            let hosts = cluster();
            let chaos = sim::chaos(&hosts).only([FaultKind::Crash]).pace(50 * MS).max_at_once(1);
            for _ in 0..1000 {
                sim::sleep(2 * MS).await;
                assert!(hosts.iter().filter(|host| !host.is_up()).count() <= 1);
            }
            assert!(chaos.faults().len() > 3);
        });
    }
}

#[test]
fn what_the_test_did_itself_outlasts_chaos() {
    run(0, || async {
        let host = sim::host("db").disk("/data").start();
        let chaos = sim::chaos([&host]).only([FaultKind::Partition, FaultKind::SlowCpu]);
        sim::sleep(10 * SECOND).await;
        net::partition(&host, Host::current());
        host.set_speed(0.25);
        chaos.stop();
        let health = examine(&host).await.unwrap();
        assert_eq!((health.time_to_work, health.trips.len()), (4 * MS, 0));
    });
}

#[test]
fn misuse_is_explained() {
    let message = |body: fn()| Builder::new().run(|| async { body() }).unwrap_err().to_string();
    assert!(message(|| _ = sim::chaos([])).contains("at least one host"));
    assert!(message(|| _ = sim::chaos([&Host::current()])).contains("the test itself runs"));
    assert!(message(|| _ = sim::chaos(&cluster()).pace(Duration::ZERO)).contains("from 1 ms"));
}

#[test]
fn what_the_test_does_to_a_host_in_a_fault_outlasts_the_fault() {
    run(1, || async {
        let overrule = async |name, kind, order: fn(&sim::Host)| {
            let host = sim::host(name).start();
            let chaos = sim::chaos([&host]).only([kind]);
            while chaos.faults().is_empty() {
                sim::sleep(MS).await;
            }
            order(&host);
            chaos.stop();
            host
        };
        assert!(!overrule("a", FaultKind::Crash, sim::Host::crash).await.is_up());
        assert!(!overrule("b", FaultKind::Terminate, sim::Host::power_cut).await.is_up());
        let paused = overrule("c", FaultKind::Pause, sim::Host::pause).await;
        assert!(tokio::time::timeout(SECOND, paused.spawn(async {})).await.is_err());
    });
}
