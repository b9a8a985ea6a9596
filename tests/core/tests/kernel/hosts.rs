use std::cell::Cell;
use std::future::pending;

use crate::{Log, MS, OnDrop, exactly};

#[test]
fn crash_drops_tasks_and_restart_boots_again() {
    let log = Log::default();
    exactly(|| async {
        let boots = log.clone();
        let db = sim::host("db").boot(move || {
            boots.push("boot");
            let guard = boots.on_drop("dropped");
            async move {
                let _guard = guard;
                pending::<()>().await;
            }
        });
        let victim = db.spawn(pending::<()>());
        sim::sleep(MS).await;
        db.crash();
        assert_eq!(log.entries(), ["boot", "dropped"]);
        assert!(victim.await.unwrap_err().is_cancelled());
        assert!(db.spawn(async {}).await.unwrap_err().is_cancelled());

        db.restart();
        assert_eq!(db.spawn(async { sim::Host::current() }).await.unwrap(), db);
        sim::sleep(MS).await;
        assert_eq!(log.entries(), ["boot", "dropped", "boot"]);
    });
}

#[test]
fn a_task_that_dies_in_spend_is_dropped_and_goes_no_further() {
    let log = Log::default();
    exactly(|| async {
        let (db, inner) = (sim::host("db").start(), log.clone());
        let task = db.spawn(async move {
            let _guard = inner.on_drop("dropped");
            sim::cpu::spend(10 * MS);
            inner.push("went on");
        });
        sim::sleep(MS).await;
        db.crash();
        assert_eq!(log.entries(), ["dropped"]);
        assert!(task.await.unwrap_err().is_cancelled());
    });
}

#[test]
fn a_boot_future_may_never_return_and_takes_its_tasks_along_if_it_does() {
    let log = Log::default();
    exactly(|| async {
        sim::host("ticker").boot(|| async {
            loop {
                sim::sleep(MS).await;
            }
        });
        let log = log.clone();
        sim::host("daemon").cores(2).boot(move || {
            let log = log.clone();
            async move {
                sim::spawn(async move {
                    sim::sleep(MS).await;
                    log.push("went on");
                });
                Ok::<(), std::io::Error>(())
            }
        });
        sim::sleep(2 * MS).await;
    });
    assert!(log.entries().is_empty());
}

#[test]
fn thread_locals_belong_to_a_host_and_do_not_survive_a_restart() {
    thread_local!(static COUNT: Cell<u32> = const { Cell::new(0) });
    exactly(|| async {
        let (a, b) = (sim::host("a").start(), sim::host("b").start());
        let count = |host: &sim::Host| host.spawn(async { COUNT.replace(COUNT.get() + 1) });
        assert_eq!(count(&a).await.unwrap(), 0);
        assert_eq!(count(&a).await.unwrap(), 1);
        assert_eq!(count(&b).await.unwrap(), 0);
        a.restart();
        assert_eq!(count(&a).await.unwrap(), 0);
    });
}

#[test]
fn a_host_may_crash_or_restart_itself() {
    let log = Log::default();
    exactly(|| async {
        let boots = log.clone();
        let db = sim::host("db").boot(move || {
            boots.push("boot");
            std::future::pending::<()>()
        });
        for (fault, up) in [(sim::Host::restart as fn(&_), true), (sim::Host::crash, false)] {
            sim::sleep(MS).await;
            let log = log.clone();
            let task = db.spawn(async move {
                fault(&sim::Host::current());
                log.push("survived");
            });
            assert!(task.await.unwrap_err().is_cancelled());
            assert_eq!(db.is_up(), up);
        }
    });
    assert_eq!(log.entries(), ["boot", "boot"]);
}

#[test]
fn the_destructors_of_the_dead_cannot_act() {
    let log = Log::default();
    exactly(|| async {
        let (db, other) = (sim::host("db").start(), sim::host("other").start());
        let (bystander, log) = (other.clone(), log.clone());
        let guard = OnDrop(move || {
            let log = log.clone();
            bystander.spawn(async move { log.push("spawned by the dead") });
            bystander.crash();
            sim::cpu::spend(MS);
        });
        db.spawn(async move {
            let _guard = guard;
            pending::<()>().await;
        });
        sim::sleep(MS).await;
        db.crash();
        assert_eq!(sim::elapsed(), MS);
        sim::sleep(MS).await;
        assert!(other.is_up());
    });
    assert!(log.entries().is_empty());
}

#[test]
fn a_pause_freezes_work_in_progress() {
    exactly(|| async {
        let db = sim::host("db").start();
        let job = db.spawn(async {
            sim::cpu::spend(10 * MS);
            sim::elapsed()
        });
        sim::sleep(4 * MS).await;
        db.pause();
        sim::sleep(100 * MS).await;
        db.resume();
        assert_eq!(job.await.unwrap(), 110 * MS);
        assert_eq!(db.cpu_time(), 10 * MS);
    });
}

#[test]
fn thousands_of_hosts_can_block_at_once() {
    exactly(|| async {
        let jobs: Vec<_> = (0..3000)
            .map(|n| sim::host(&format!("h{n}")).start().spawn(async { sim::cpu::spend(MS) }))
            .collect();
        for job in jobs {
            job.await.unwrap();
        }
        assert_eq!(sim::elapsed(), MS);
    });
}
