//! Processes that end by themselves, and their supervisor.

use crate::{Counter, MS, SECOND, failure_of};

async fn exit(code: i32) {
    std::process::exit(code)
}

#[sim::test(seeds = 2)]
async fn exit_ends_one_host_and_can_be_called_again() {
    let bystander = sim::host("bystander").start();
    for name in ["a", "b", "c"] {
        let host = sim::host(name).start();
        assert!(host.spawn(exit(3)).await.is_err());
        assert_eq!(host.exited().await.code(), Some(3));
        assert!(!host.is_up() && bystander.is_up());
    }
}

#[test]
fn exit_on_the_tests_own_host_fails_the_run_and_spares_the_process() {
    let report = failure_of(|| exit(7));
    assert!(report.contains("exited with code 7"), "{report}");
}

#[sim::test(seeds = 4)]
async fn a_supervisor_restarts_after_every_kind_of_ending() {
    let boots = Counter::default();
    let counted = boots.clone();
    let host = sim::host("db").allow_panics().restart_after(SECOND).boot(move || {
        let boot = counted.add();
        async move {
            match boot {
                1 => std::process::exit(1),
                2 => panic!("in the boot future"),
                3 => return Err("cannot start"),
                4 => drop(std::thread::spawn(|| std::process::exit(0))),
                5 => drop(tokio::spawn(exit(2))),
                6 => return Ok(()),
                _ => {}
            }
            std::future::pending().await
        }
    });
    sim::sleep(500 * MS).await;
    for expected in 1..=6 {
        assert_eq!((boots.get(), host.is_up()), (expected, false));
        sim::sleep(SECOND).await;
    }
    assert!(host.is_up());

    host.signal(sim::Signal::Kill);
    sim::sleep(2 * SECOND).await;
    assert_eq!((boots.get(), host.is_up()), (8, true));
    host.crash();
    sim::sleep(2 * SECOND).await;
    assert!(!host.is_up());
}

#[sim::test(seeds = 1)]
async fn a_fault_during_the_supervisors_delay_keeps_the_host_down() {
    for (name, stop) in [("a", sim::Host::crash as fn(&sim::Host)), ("b", sim::Host::power_cut)] {
        let host = sim::host(name).restart_after(SECOND).boot(std::future::pending::<()>);
        host.signal(sim::Signal::Kill);
        host.exited().await;
        stop(&host);
        sim::sleep(5 * SECOND).await;
        assert!(!host.is_up());
    }
}
