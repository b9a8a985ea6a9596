use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use sim::Cpu;
use sim::cpu::spend;

use crate::{MS, assert_within, four_jobs, run};

#[test]
fn jobs_share_the_cores() {
    for (cores, expected) in [(1, 400 * MS), (2, 200 * MS), (4, 100 * MS)] {
        assert_eq!(four_jobs(Cpu::Free, cores, spend), expected);
        assert_within(1.0, four_jobs(Cpu::Seeded, cores, spend), expected);
    }
}

#[test]
fn poisson_arrivals_wait_as_the_md1_formula_says() {
    const JOBS: u32 = 60_000;
    for load in [0.3, 0.5, 0.7] {
        let waited = run(Cpu::Free, || async {
            let (server, waited) =
                (sim::host("server").start(), Rc::new(Cell::new(Duration::ZERO)));
            let mut rng = sim_kernel::Rng::stream("arrivals", 0);
            for _ in 0..JOBS {
                let uniform = (rng.below(1 << 53) + 1) as f64 / (1u64 << 53) as f64;
                sim::sleep(MS.mul_f64(-uniform.ln() / load)).await;
                let (arrived, waited) = (sim::elapsed(), waited.clone());
                server.spawn(async move {
                    waited.set(waited.get() + (sim::elapsed() - arrived));
                    spend(MS);
                });
            }
            sim::sleep(1000 * MS).await;
            waited.get()
        });
        assert_within(5.0, waited / JOBS, MS.mul_f64(load / (2.0 * (1.0 - load))));
    }
}

#[test]
fn a_seeded_poll_costs_1_to_10_microseconds() {
    let per_poll = run(Cpu::Seeded, || async {
        let mut costs = Vec::new();
        for _ in 0..2000 {
            let before = sim::cpu::untimed(sim::elapsed);
            sim::yield_now().await;
            costs.push((sim::cpu::untimed(sim::elapsed) - before).as_nanos());
        }
        costs
    });
    assert!((1_000..1_100).contains(per_poll.iter().min().unwrap()));
    assert!((9_900..=10_000).contains(per_poll.iter().max().unwrap()));
}

#[test]
fn spinning_on_the_clock_ends_and_lets_other_hosts_go_on() {
    run(Cpu::Seeded, || async {
        let flag = Rc::new(Cell::new(false));
        let setter = flag.clone();
        sim::schedule(MS, move || setter.set(true));
        while !flag.get() {
            assert!(sim::elapsed() < 2 * MS);
        }
    });
}

#[test]
fn a_change_of_speed_applies_to_the_rest_of_the_work() {
    run(Cpu::Free, || async {
        let host = sim::host("worker").speed(2.0).start();
        let job = host.spawn(async { spend(100 * MS) });
        sim::sleep(25 * MS).await;
        assert_eq!(host.cpu_time(), 25 * MS);
        host.set_speed(0.5);
        job.await.unwrap();
        assert_eq!(sim::elapsed(), 125 * MS);
    });
}

#[test]
fn what_follows_spend_happens_after_it_or_not_at_all() {
    let log = Rc::new(RefCell::new(Vec::new()));
    run(Cpu::Free, || async {
        let (host, log) = (sim::host("worker").start(), log.clone());
        host.spawn(async move {
            loop {
                spend(10 * MS);
                log.borrow_mut().push(sim::elapsed());
            }
        });
        sim::sleep(25 * MS).await;
        host.crash();
        sim::sleep(25 * MS).await;
        assert_eq!(host.cpu_time(), 25 * MS);
    });
    assert_eq!(*log.borrow(), [10 * MS, 20 * MS]);
}

#[test]
fn the_profile_shows_use_queueing_and_the_guilty_site() {
    let profile = run(Cpu::Free, || async {
        let host = sim::host("worker").start();
        for job in [(); 2].map(|()| host.spawn(async { spend(50 * MS) })) {
            job.await.unwrap();
        }
        sim::sleep(100 * MS).await;
        sim::cpu::profile()
    });
    let worker = profile.host("worker").unwrap();
    assert_eq!((worker.cpu_time, worker.utilisation, worker.queued), (100 * MS, 0.5, 50 * MS));
    assert_eq!((worker.timeline[0], worker.timeline[worker.timeline.len() - 1]), (1.0, 0.0));
    let site = &profile.sites[0];
    assert_eq!((site.polls, site.total, site.longest), (2, 100 * MS, 50 * MS));
    assert_eq!(site.location.file(), file!());
    let row = "worker      1   100.0ms   50%    50.0ms    50.0ms  ███████████▇............";
    assert!(profile.to_string().contains(row), "{profile}");
}
