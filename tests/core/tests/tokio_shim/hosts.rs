//! Runtimes belong to hosts.

use std::collections::BTreeSet;
use std::future::pending;

use tokio::runtime::{Builder, Handle, RuntimeFlavor};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{self, LocalSet};
use tokio::time::sleep;

use crate::{Log, ms, swapped};

fn here() -> String {
    sim::Host::current().name().to_owned()
}

#[sim::test(seeds = 4)]
async fn a_handle_spawns_on_its_own_host() {
    let db = sim::host("db").cores(3).start();
    let runtime = db.spawn(async { Handle::current() }).await.unwrap();
    assert_eq!(runtime.runtime_flavor(), RuntimeFlavor::MultiThread);
    assert_eq!(runtime.metrics().num_workers(), 3);
    assert_eq!(runtime.spawn(async { here() }).await.unwrap(), "db");
    if swapped() {
        assert_eq!(runtime.spawn_blocking(here).await.unwrap(), "db");
    }
}

#[sim::test(seeds = 4)]
async fn a_crash_cancels_tasks_and_jobs_and_outdates_handles() {
    if !swapped() {
        return;
    }
    let db = sim::host("db").start();
    let runtime = db.spawn(async { Handle::current() }).await.unwrap();
    let task = runtime.spawn(pending::<()>());
    let job = runtime.spawn_blocking(|| std::thread::sleep(ms(1000)));
    sleep(ms(1)).await;
    db.restart();
    let (late_task, late_job) = (runtime.spawn(async {}), runtime.spawn_blocking(|| ()));
    for handle in [task, job, late_task, late_job] {
        assert!(handle.await.unwrap_err().is_cancelled());
    }
}

#[sim::test(seeds = 4)]
async fn a_task_may_spawn_as_a_crash_drops_it() {
    struct SpawnOnDrop(Log);
    impl Drop for SpawnOnDrop {
        fn drop(&mut self) {
            let log = self.0.clone();
            tokio::spawn(async move { log.push("ran") });
            self.0.push("spawned");
        }
    }
    if !swapped() {
        return;
    }
    let (db, log) = (sim::host("db").start(), Log::default());
    let guard = SpawnOnDrop(log.clone());
    db.spawn(async move {
        let _guard = guard;
        pending::<()>().await;
    });
    sleep(ms(1)).await;
    db.crash();
    sleep(ms(1)).await;
    assert_eq!(log.entries(), ["spawned"]);
}

#[sim::test(seeds = 4)]
async fn a_services_main_runs_on_the_host_that_calls_it_and_dies_with_it() {
    #[tokio::main(worker_threads = 2)]
    async fn serve(beats: mpsc::UnboundedSender<String>) {
        loop {
            beats.send(tokio::spawn(async { here() }).await.unwrap()).unwrap();
            sleep(ms(100)).await;
        }
    }
    let (sender, mut beats) = mpsc::unbounded_channel();
    let db = sim::host("db").main(move || serve(sender.clone()));
    assert_eq!(beats.recv().await.unwrap(), "db");
    db.crash();
    sleep(ms(1000)).await;
    assert!(beats.is_empty());
    db.restart();
    assert_eq!(beats.recv().await.unwrap(), "db");
}

#[sim::test(seeds = 4)]
async fn a_boot_future_may_call_main() {
    #[tokio::main]
    async fn main() -> String {
        tokio::spawn(async { here() }).await.unwrap()
    }
    if swapped() {
        assert_eq!(sim::host("db").start().spawn(async { main() }).await.unwrap(), "db");
    }
}

#[sim::test(seeds = 4)]
async fn the_body_may_run_a_local_set() {
    let set = LocalSet::new();
    let shared = set.run_until(async { task::spawn_local(async { std::rc::Rc::new(7) }).await });
    assert_eq!(*shared.await.unwrap(), 7);
}

fn outcomes<T: Ord, F: Future<Output = T>>(body: impl Fn() -> F) -> BTreeSet<T> {
    (0..40).map(|seed| sim::Builder::new().seed(seed).run(&body).unwrap()).collect()
}

#[test]
fn the_seed_picks_the_order_on_a_private_runtime() {
    if !swapped() {
        return;
    }
    let race = || {
        let (runtime, log) = (Builder::new_current_thread().build().unwrap(), Log::default());
        let tasks = ["a", "b", "c"].map(|name| {
            let log = log.clone();
            runtime.spawn(async move { log.push(name) })
        });
        tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());
        log.entries()
    };
    assert_eq!(outcomes(|| async { task::spawn_blocking(race).await.unwrap() }).len(), 6);
}

#[test]
fn the_seed_alone_picks_the_branch_of_a_select() {
    if !swapped() {
        return;
    }
    let picks = |seed| {
        let run = sim::Builder::new().seed(seed).run(|| async {
            let mut picks = 0u32;
            for _ in 0..32 {
                picks = picks << 1 | tokio::select! { () = async {} => 0, () = async {} => 1 };
            }
            picks
        });
        run.unwrap()
    };
    assert_eq!(picks(1), picks(1));
    assert_ne!(picks(1), picks(2));
}

#[test]
fn a_deadlock_report_says_where_a_task_was_spawned() {
    if !swapped() {
        return;
    }
    let line = line!() + 3;
    let failure = sim::Builder::new().run(|| async {
        let (_sender, receiver) = oneshot::channel::<()>();
        tokio::spawn(receiver).await.unwrap()
    });
    let report = failure.unwrap_err().to_string();
    assert!(report.contains(&format!("{}:{line}:", file!())), "{report}");
}

#[test]
fn a_panic_that_nobody_collects_fails_the_run() {
    if !swapped() {
        return;
    }
    let failure = sim::Builder::new().run(|| async {
        tokio::spawn(async { panic!("on purpose") });
        sleep(ms(1)).await;
    });
    assert!(failure.unwrap_err().to_string().contains("on purpose"));
}

#[sim::test(seeds = 4)]
async fn the_default_action_displaces_a_listener_until_the_old_one_is_back() {
    for (name, restores) in [("a", true), ("b", false)] {
        let app = sim::host(name).start();
        let listening = app.spawn(async move {
            let listener = signal(SignalKind::terminate()).unwrap();
            // SAFETY: zeroes are the default action, and the other is one that was there.
            unsafe {
                let (default, mut old) = (std::mem::zeroed(), std::mem::zeroed());
                libc::sigaction(libc::SIGTERM, &default, &mut old);
                libc::sigaction(libc::SIGTERM, if restores { &old } else { &default }, &mut old);
            }
            Some(listener)
        });
        let _listener = listening.await.unwrap();
        app.signal(sim::Signal::Terminate);
        assert_eq!(tokio::time::timeout(ms(1000), app.exited()).await.is_err(), restores);
    }
}

#[sim::test(seeds = 4)]
async fn a_job_queues_when_no_thread_can_be_started() {
    let jobs = sim::host("app").start().spawn(async {
        let first = task::spawn_blocking(|| std::thread::sleep(ms(50)));
        let limit = libc::rlimit { rlim_cur: 1, rlim_max: 1 };
        // SAFETY: the limit is valid for the call.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NPROC, &limit) }, 0);
        task::spawn_blocking(|| ()).await.and(first.await)
    });
    jobs.await.unwrap().unwrap();
}
