//! Each host's tokio, be it the stock one or the simulator's.

use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};

use crate::{Counter, MS, SECOND, failure_of};

#[sim::test(seeds = 4, cpu = "free")]
async fn tasks_run_on_the_cores_of_the_host_that_spawned_them() {
    let jobs = async {
        let job = || {
            tokio::spawn(async {
                sim::cpu::spend(100 * MS);
                sim::Host::current().name().to_owned()
            })
        };
        for job in [job(), job(), job(), job()] {
            assert_eq!(job.await.unwrap(), "db");
        }
    };
    sim::host("db").cores(2).start().spawn(jobs).await.unwrap();
    assert_eq!(sim::elapsed(), 200 * MS);
}

#[sim::test(seeds = 2)]
async fn timers_and_blocking_tasks_use_virtual_time() {
    let start = Instant::now();
    sleep(600 * SECOND).await;
    tokio::task::spawn_blocking(|| std::thread::sleep(600 * SECOND)).await.unwrap();
    assert!((1200 * SECOND..1200 * SECOND + 5 * MS).contains(&start.elapsed()));
}

#[sim::test(seeds = 4)]
async fn tasks_that_always_yield_do_not_starve_the_rest() {
    tokio::spawn(async {
        loop {
            tokio::task::yield_now().await;
        }
    });
    sim::spawn(async {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        while sender.send(()).is_ok() {
            receiver.recv().await;
        }
    });
    sleep(5 * MS).await;
}

#[sim::test(seeds = 8)]
async fn a_crash_drops_the_hosts_tasks_and_spares_the_others() {
    let (dropped, ticks) = (Counter::default(), Counter::default());
    let serve = |name, cores| {
        let (dropped, ticks) = (dropped.clone(), ticks.clone());
        sim::host(name).cores(cores).boot(move || {
            let (guard, ticks) = (dropped.guard(), ticks.clone());
            tokio::spawn(async move {
                let _guard = guard;
                loop {
                    sleep(SECOND).await;
                    tokio::task::spawn_blocking(|| ()).await.unwrap();
                    ticks.add();
                }
            });
            pending::<()>()
        })
    };
    let (small, large, _survivor) = (serve("small", 1), serve("large", 4), serve("survivor", 2));
    sleep(1500 * MS).await;
    small.crash();
    large.power_cut();
    assert_eq!((dropped.get(), ticks.get()), (2, 3));
    sleep(SECOND).await;
    assert_eq!(ticks.get(), 4);
    large.restart();
    sleep(1200 * MS).await;
    assert_eq!(ticks.get(), 6);
}

#[sim::test(seeds = 16)]
async fn nothing_runs_after_a_crash_in_the_middle_of_work() {
    let (db, polls) = (sim::host("db").cores(2).start(), Counter::default());
    let (sender, receiver) = oneshot::channel::<()>();
    let counted = polls.clone();
    db.spawn(async move {
        tokio::spawn(receiver);
        for polls in std::iter::repeat_n(counted, 8) {
            tokio::spawn(async move {
                loop {
                    sim::cpu::spend(MS / 10);
                    polls.add();
                    tokio::task::yield_now().await;
                }
            });
        }
    });
    sleep(3 * MS).await;
    db.pause();
    let before = polls.get();
    db.crash();
    let _ = sender.send(());
    sleep(SECOND).await;
    assert!(before > 0 && polls.get() == before);
}

async fn echo_server() -> std::io::Result<()> {
    let listener = TcpListener::bind("0.0.0.0:7").await?;
    loop {
        let (mut reader, mut writer) = listener.accept().await?.0.into_split();
        tokio::spawn(async move { tokio::io::copy(&mut reader, &mut writer).await });
    }
}

async fn echo(server: &str, times: u8) -> std::io::Result<()> {
    let mut stream = TcpStream::connect((server, 7)).await?;
    for byte in 0..times {
        stream.write_u8(byte).await?;
        assert_eq!(stream.read_u8().await?, byte);
    }
    Ok(())
}

#[sim::test(seeds = 8)]
async fn crashes_at_any_moment_leave_the_other_runtimes_working() {
    let stable = sim::host("stable").cores(2).boot(echo_server);
    let flaky = sim::host("flaky").cores(1 + sim::seed() as usize % 3).boot(|| async {
        for _ in 0..2 {
            tokio::spawn(echo("stable", u8::MAX));
            tokio::spawn(echo("localhost", 10));
        }
        echo_server().await
    });
    stable.listening(7).await;
    for _ in 0..12 {
        let clients = [tokio::spawn(echo("stable", 5)), tokio::spawn(echo("flaky", u8::MAX))];
        sim::sleep(MS.mul_f64(rand::random())).await;
        flaky.restart();
        let [served, _] = clients;
        served.await.unwrap().unwrap();
    }
    flaky.listening(7).await;
    echo("flaky", 5).await.unwrap();
}

#[sim::test(seeds = 4)]
async fn a_dying_task_wakes_a_task_elsewhere_and_may_spawn() {
    struct Spawns;
    impl Drop for Spawns {
        fn drop(&mut self) {
            tokio::spawn(async { panic!("the dead run no tasks") });
        }
    }
    let (db, (sender, receiver)) = (sim::host("db").start(), oneshot::channel::<()>());
    db.spawn(async {
        let _spawns = Spawns;
        tokio::spawn(async {
            let _held = (sender, Spawns);
            pending::<()>().await;
        })
        .await
    });
    let closed = tokio::spawn(receiver);
    sleep(MS).await;
    db.crash();
    assert!(closed.await.unwrap().is_err());
}

#[sim::test(seeds = 2)]
async fn a_shared_task_outlives_the_host_that_spawned_it() {
    let db = sim::host("db").start();
    let spawn = async { [sim::shared(|| tokio::spawn(sleep(SECOND)))] };
    let [task] = db.spawn(spawn).await.unwrap();
    db.crash();
    task.await.unwrap();
}

#[sim::test(seeds = 1)]
async fn thousands_of_hosts_each_have_a_runtime() {
    let nap =
        |number| sim::host(&format!("node-{number}")).start().spawn(async { sleep(SECOND).await });
    for task in (0..2000).map(nap).collect::<Vec<_>>() {
        task.await.unwrap();
    }
}

#[sim::test(seeds = 1)]
async fn plain_futures_cost_one_poll_a_wake() {
    let db = sim::host("db").start();
    db.spawn(async {}).await.unwrap();
    sim::sleep(SECOND).await;
    assert!(db.cpu_time() <= MS / 100);
}

#[test]
fn a_panic_that_nobody_collects_fails_the_run() {
    let detached = failure_of(|| async {
        tokio::spawn(async { panic!("lost {}", sim::seed()) });
        sleep(SECOND).await;
    });
    assert!(detached.contains("lost 0") && detached.contains("runtime.rs"), "{detached}");

    let never_awaited = failure_of(|| async {
        let _handle = tokio::task::spawn_blocking(|| panic!("ignored"));
        sleep(SECOND).await;
    });
    assert!(never_awaited.contains("ignored"), "{never_awaited}");
}

#[sim::test(seeds = 2)]
async fn a_panic_that_is_collected_or_caught_does_not() {
    assert!(tokio::spawn(async { panic!("collected") }).await.unwrap_err().is_panic());
    let payload = tokio::spawn(async { panic!("unpacked") }).await.unwrap_err().into_panic();
    let again = catch_unwind(AssertUnwindSafe(|| std::panic::resume_unwind(payload)));
    assert_eq!(again.unwrap_err().downcast_ref(), Some(&"unpacked"));
    assert!(tokio::spawn(async { catch_unwind(|| panic!("caught")).is_err() }).await.unwrap());
}

#[test]
fn runs_in_one_process_each_get_their_own() {
    let run = |seed| {
        let body =
            || async { tokio::spawn(async { sleep(SECOND).await }).await.map(|()| sim::elapsed()) };
        assert!(sim::Builder::new().seed(seed).run(body).unwrap().unwrap() >= SECOND);
    };
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| (0..20).for_each(run));
        }
    });
}
