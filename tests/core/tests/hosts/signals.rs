//! Signals, and graceful shutdown.

use sim::Signal;
use tokio::signal::unix::{SignalKind, signal};

use crate::{Counter, MS, SECOND};

#[sim::test(seeds = 4)]
async fn a_server_drains_on_ctrl_c_at_every_boot() {
    let drained = Counter::default();
    let counted = drained.clone();
    let server = sim::host("server").boot(move || {
        let drained = counted.clone();
        async move {
            tokio::signal::ctrl_c().await.unwrap();
            tokio::time::sleep(SECOND).await;
            drained.add();
            std::process::exit(0)
        }
    });
    for round in 0..2 {
        sim::sleep(MS).await;
        server.signal(Signal::Interrupt);
        sim::sleep(900 * MS).await;
        assert_eq!((drained.get(), server.is_up()), (round, true));
        sim::sleep(200 * MS).await;
        assert_eq!((drained.get(), server.is_up()), (round + 1, false));
        server.restart();
    }
}

#[sim::test(seeds = 4)]
async fn each_signal_is_heard_and_a_paused_host_hears_it_later() {
    let (server, reloads) = (sim::host("server").start(), Counter::default());
    let counted = reloads.clone();
    server.spawn(async move {
        let mut hangups = signal(SignalKind::hangup()).unwrap();
        while hangups.recv().await.is_some() {
            counted.add();
        }
    });
    let hang_up = async || {
        server.signal(Signal::Hangup);
        sim::sleep(MS).await;
        reloads.get()
    };
    sim::sleep(MS).await;
    assert_eq!((hang_up().await, hang_up().await), (1, 2));
    server.pause();
    assert_eq!(hang_up().await, 2);
    server.resume();
    sim::sleep(MS).await;
    assert_eq!(reloads.get(), 3);
}

#[sim::test(seeds = 1)]
async fn a_signal_that_nobody_listens_for_ends_the_process() {
    let (victim, bystander) = (sim::host("victim").start(), sim::host("bystander").start());
    victim.signal(Signal::Terminate);
    assert!(!victim.is_up() && bystander.is_up());
    victim.signal(Signal::Terminate);

    // SAFETY: it takes no pointers.
    let ignore = async { unsafe { libc::signal(libc::SIGTERM, libc::SIG_IGN) } };
    bystander.spawn(ignore).await.unwrap();
    bystander.signal(Signal::Terminate);
    assert!(bystander.is_up());
    bystander.signal(Signal::Kill);
    assert!(!bystander.is_up());
}

#[sim::test(seeds = 2)]
async fn a_host_can_signal_itself_and_no_other_process() {
    let mut received = signal(SignalKind::user_defined1()).unwrap();
    // SAFETY: they take no pointers.
    unsafe {
        assert_eq!(libc::kill(libc::getpid() + 1, 0), -1);
        assert_eq!(libc::kill(libc::getpid(), libc::SIGUSR1), 0);
    }
    assert_eq!(received.recv().await, Some(()));
}

/// The harness's watchdog ticks with this signal, in real time.
#[sim::test(seeds = 1)]
async fn the_alarm_signal_is_the_programs_own() {
    let real_handler = || {
        // SAFETY: zeroes are a valid action, and with no new one the call only reads.
        sim_kernel::outside(|| unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGALRM, std::ptr::null(), &mut action);
            action.sa_sigaction
        })
    };
    // SAFETY: it takes no pointers.
    let ring = || unsafe { libc::raise(libc::SIGALRM) };
    let watchdog = real_handler();
    let deaf = sim::host("deaf").start();
    assert!(deaf.spawn(async move { ring() }).await.is_err() && !deaf.is_up());

    let mut alarms = signal(SignalKind::alarm()).unwrap();
    assert_eq!(real_handler(), watchdog);
    ring();
    assert_eq!(alarms.recv().await, Some(()));
}
