//! Signals, and graceful shutdown.

use sim::Signal;
use std::os::unix::process::ExitStatusExt;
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
    assert!(deaf.spawn(async move { ring() }).await.is_err());
    assert_eq!(deaf.exited().await.signal(), Some(libc::SIGALRM));

    let mut alarms = signal(SignalKind::alarm()).unwrap();
    assert_eq!(real_handler(), watchdog);
    ring();
    assert_eq!(alarms.recv().await, Some(()));
}

extern "C" fn do_nothing(_: libc::c_int) {}

/// Installs a handler without `SA_RESTART`.
fn catch(signal: libc::c_int) {
    // SAFETY: zeroes are a valid action, and the handler has the right signature.
    unsafe {
        let handler = do_nothing as *const () as usize;
        let action = libc::sigaction { sa_sigaction: handler, ..std::mem::zeroed() };
        assert_eq!(libc::sigaction(signal, &action, std::ptr::null_mut()), 0);
    }
}

fn read_for_ever() -> std::io::ErrorKind {
    std::net::UdpSocket::bind("127.0.0.1:0").unwrap().recv(&mut [0]).unwrap_err().kind()
}

#[sim::test(seeds = 2)]
async fn a_handled_signal_ends_a_blocking_call() {
    let host = sim::host("db").start();
    let read = host.spawn(async { (catch(libc::SIGUSR1), read_for_ever()).1 });
    sim::sleep(SECOND).await;
    host.signal(Signal::User1);
    assert_eq!(read.await.unwrap(), std::io::ErrorKind::Interrupted);
}

#[sim::test(seeds = 2)]
async fn the_main_thread_takes_a_signal_and_others_wait_on() {
    let interrupted = Counter::default();
    let counted = interrupted.clone();
    let host = sim::host("db").boot(move || {
        let interrupted = counted.clone();
        async move {
            catch(libc::SIGUSR1);
            std::thread::spawn(move || (read_for_ever(), interrupted.add()));
            std::future::pending::<()>().await;
        }
    });
    sim::sleep(SECOND).await;
    host.signal(Signal::User1);
    sim::sleep(SECOND).await;
    assert_eq!((interrupted.get(), host.is_up()), (0, true));
}

#[sim::test(seeds = 2, cpu = "seeded")]
async fn a_signal_that_every_thread_blocks_goes_to_sigwait() {
    let heard = Counter::default();
    let counted = heard.clone();
    let host = sim::host("db").boot(move || {
        let heard = counted.clone();
        // SAFETY: the set and the number are locals.
        let wait = async move || unsafe {
            let (mut set, mut number) = std::mem::zeroed();
            libc::sigaddset(&mut set, libc::SIGTERM);
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
            std::thread::spawn(move || {
                while libc::sigwait(&set, &mut number) == 0 && number == libc::SIGTERM {
                    heard.add();
                    std::thread::sleep(10 * SECOND);
                }
            });
            std::future::pending::<()>().await;
        };
        async move { wait().await }
    });
    for expected in [1, 1, 1] {
        sim::sleep(SECOND).await;
        host.signal(Signal::Terminate);
        sim::sleep(MS).await;
        assert_eq!((heard.get(), host.is_up()), (expected, true));
    }
    sim::sleep(60 * SECOND).await;
    assert_eq!(heard.get(), 2, "two that were pending together count as one");
}

#[sim::test(seeds = 1, cpu = "free")]
async fn an_alarm_rings_in_virtual_time() {
    catch(libc::SIGALRM);
    // SAFETY: they take no pointers.
    unsafe { assert_eq!((libc::alarm(60), libc::alarm(30), libc::sleep(100)), (0, 60, 70)) };
    assert_eq!(sim::elapsed().as_secs(), 30);
}

#[sim::test(seeds = 1)]
async fn a_broken_pipe_ends_a_process_that_asks_for_that() {
    let write = || {
        let (_, mut writer) =
            std::io::pipe().map(|(reader, writer)| (drop(reader), writer)).unwrap();
        std::io::Write::write(&mut writer, b"x").unwrap_err().kind()
    };
    let host = sim::host("db").restart_after(SECOND).start();
    assert_eq!(host.spawn(async move { write() }).await.unwrap(), std::io::ErrorKind::BrokenPipe);
    // SAFETY: it takes no pointers.
    let fatal = async move { (unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) }, write()) };
    assert!(host.spawn(fatal).await.is_err() && !host.is_up());
}

#[sim::test(seeds = 2)]
async fn a_handler_is_one_processs_own() {
    let (caught, plain) =
        (sim::host("caught").start(), sim::host("plain").restart_after(SECOND).start());
    caught.spawn(async { catch(libc::SIGUSR1) }).await.unwrap();
    catch(libc::SIGUSR1);
    [&caught, &plain].into_iter().for_each(|host| host.signal(Signal::User1));
    assert_eq!([caught.is_up(), plain.is_up()], [true, false]);
    sim::sleep(MS).await;
    caught.restart();
    caught.signal(Signal::User1);
    assert!(!caught.is_up());
}

#[sim::test(seeds = 2, statics = "shared")]
async fn with_shared_statics_a_listener_hears_at_every_boot() {
    let (host, heard) = (sim::host("db").start(), Counter::default());
    for round in 1..=2 {
        let counted = heard.clone();
        host.spawn(async move { (tokio::signal::ctrl_c().await.unwrap(), counted.add()) });
        sim::sleep(SECOND).await;
        host.signal(Signal::Interrupt);
        sim::sleep(SECOND).await;
        assert_eq!((heard.get(), host.is_up()), (round, true));
        host.restart();
    }
}

#[sim::test(seeds = 2)]
async fn a_real_main_is_the_main_thread_and_its_exit_runs_handlers() {
    extern "C" fn say_goodbye() {
        std::net::UdpSocket::bind("0.0.0.0:0").unwrap().send_to(b"bye", "test:9").unwrap();
    }
    let socket = std::net::UdpSocket::bind("0.0.0.0:9").unwrap();
    let host = sim::host("db").main(|| {
        // SAFETY: they take no pointers but to a function.
        unsafe { assert_eq!((libc::gettid(), libc::atexit(say_goodbye)), (libc::getpid(), 0)) };
        catch(libc::SIGTERM);
        assert_eq!(read_for_ever(), std::io::ErrorKind::Interrupted);
    });
    sim::sleep(SECOND).await;
    host.signal(Signal::Terminate);
    socket.set_read_timeout(Some(SECOND)).unwrap();
    assert_eq!((socket.recv(&mut [0; 8]).unwrap(), host.is_up()), (3, false));
}

#[sim::test(seeds = 2)]
async fn a_signal_reaches_the_listeners_of_one_host() {
    let heard = Counter::default();
    let hosts = ["a", "b", "c"].map(|name| {
        let (host, heard) = (sim::host(name).start(), heard.clone());
        host.spawn(async move { (tokio::signal::ctrl_c().await.unwrap(), heard.add()) });
        host
    });
    sim::sleep(SECOND).await;
    hosts[0].signal(Signal::Interrupt);
    sim::sleep(SECOND).await;
    assert_eq!(heard.get(), 1);
}
