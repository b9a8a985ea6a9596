use std::time::Duration;

use crate::{Log, MS, exactly};

#[test]
fn events_fire_by_time_then_in_the_order_scheduled() {
    struct Named(Log, &'static str);
    impl sim::Event for Named {
        fn fire(self: Box<Self>) {
            self.0.push(self.1);
        }
    }
    let log = Log::default();
    exactly(|| async {
        for (delay, name) in [(2, "c"), (1, "a"), (2, "d"), (1, "b"), (9, "too late")] {
            sim::schedule(delay * MS, Named(log.clone(), name));
        }
        sim::sleep(3 * MS).await;
    });
    assert_eq!(log.entries(), ["a", "b", "c", "d"]);
}

#[test]
fn an_event_sees_its_own_time_and_may_spawn() {
    let log = Log::default();
    exactly(|| async {
        let (db, log) = (sim::host("db").start(), log.clone());
        sim::schedule(5 * MS, move || {
            assert_eq!(sim::elapsed(), 5 * MS);
            db.spawn(async move { log.push("spawned") });
        });
        sim::sleep(6 * MS).await;
    });
    assert_eq!(log.entries(), ["spawned"]);
}

#[test]
fn idle_time_costs_nothing() {
    let century = Duration::from_secs(100 * 365 * 86_400);
    let run = sim::Builder::new().cpu(sim::Cpu::Free).time_limit(Duration::MAX).run(|| async {
        sim::sleep(century).await;
        sim::elapsed()
    });
    assert_eq!(run.unwrap(), century);
}

#[test]
#[should_panic = "`sim::host` was used outside a simulation"]
fn a_call_outside_a_simulation_is_named() {
    let _ = sim::host("db");
}
