//! Wall clocks that are off, drift and jump.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use crate::{MS, SECOND, failure_of};

async fn wall_clock(host: &sim::Host) -> SystemTime {
    host.spawn(async { SystemTime::now() }).await.unwrap()
}

#[test]
fn the_date_can_be_set_before_and_during_a_run() {
    let date = UNIX_EPOCH + 1000 * SECOND;
    let run = sim::Builder::new().cpu(sim::Cpu::Free).wall_clock(date).run(|| async move {
        sim::sleep(SECOND).await;
        assert_eq!(SystemTime::now(), date + SECOND);
        sim::set_wall_clock(date);
        assert_eq!(wall_clock(&sim::host("db").start()).await, date);
    });
    run.unwrap();
}

#[sim::test(seeds = 1, cpu = "free")]
async fn a_jump_moves_one_hosts_wall_clock_and_no_instant() {
    let (db, start) = (sim::host("db").start(), Instant::now());
    db.clock_forward(5 * SECOND);
    assert_eq!(wall_clock(&db).await, SystemTime::now() + 5 * SECOND);
    db.clock_back(7 * SECOND);
    assert_eq!(wall_clock(&db).await, SystemTime::now() - 2 * SECOND);
    assert_eq!(db.spawn(async { Instant::now() }).await.unwrap(), start);
}

#[sim::test(seeds = 1, cpu = "free")]
async fn drift_adds_up_even_while_the_host_is_down() {
    let db = sim::host("db").start();
    db.set_clock_drift(100e-6);
    db.power_cut();
    sim::sleep(1000 * SECOND).await;
    db.restart();
    assert_eq!(wall_clock(&db).await, SystemTime::now() + 100 * MS);
    db.set_clock_drift(-0.001);
    sim::sleep(300 * SECOND).await;
    assert_eq!(wall_clock(&db).await, SystemTime::now() - 200 * MS);
}

#[sim::test(seeds = 1, cpu = "free")]
async fn a_sleep_until_a_date_follows_the_hosts_clock() {
    let db = sim::host("db").start();
    db.set_clock_drift(1.0);
    let sleep = async {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
        let until = libc::timespec { tv_sec: now.as_secs() as i64 + 10, tv_nsec: 0 };
        let (clock, flags) = (libc::CLOCK_REALTIME, libc::TIMER_ABSTIME);
        // SAFETY: the time left may be null.
        unsafe { libc::clock_nanosleep(clock, flags, &until, std::ptr::null_mut()) }
    };
    assert_eq!(db.spawn(sleep).await.unwrap(), 0);
    assert_eq!(sim::elapsed(), 5 * SECOND);
}

#[sim::test(seeds = 1)]
async fn a_clock_stops_at_the_ends_of_time() {
    let db = sim::host("db").start();
    db.clock_back(Duration::MAX);
    assert_eq!(wall_clock(&db).await, UNIX_EPOCH);
    (0..2).for_each(|_| db.clock_forward(Duration::MAX));
    assert_eq!(wall_clock(&db).await, UNIX_EPOCH + Duration::from_secs(i64::MAX as u64));
}

#[test]
fn impossible_settings_are_refused_by_value() {
    for rate in [-1.0, 50.0, f64::NAN] {
        let report = failure_of(|| async move { sim::host("db").start().set_clock_drift(rate) });
        assert!(report.contains(&format!("{rate} is not")), "{report}");
    }
    let report = failure_of(|| async { sim::set_wall_clock(UNIX_EPOCH - SECOND) });
    assert!(report.contains("1s before 1970"), "{report}");
}

#[sim::test(seeds = 2)]
async fn drift_moves_instant_and_every_kind_of_wait() {
    let host = sim::host("slow").start();
    host.set_clock_drift(-0.5);
    let waits = host.spawn(async {
        let start = std::time::Instant::now();
        tokio::time::sleep(10 * SECOND).await;
        std::thread::sleep(10 * SECOND);
        std::thread::park_timeout(10 * SECOND);
        let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_read_timeout(Some(10 * SECOND)).unwrap();
        socket.recv(&mut [0]).unwrap_err();
        start.elapsed()
    });
    assert_eq!((waits.await.unwrap().as_secs(), sim::elapsed().as_secs()), (40, 80));
}

#[sim::test(seeds = 2)]
async fn no_sleep_ends_early_when_the_clock_slows_during_it() {
    let host = sim::host("slow").cores(2).start();
    let sleeps = [true, false].map(|is_blocking| {
        host.spawn(async move {
            let start = std::time::Instant::now();
            match is_blocking {
                true => std::thread::sleep(10 * SECOND),
                false => tokio::time::sleep(10 * SECOND).await,
            }
            start.elapsed().as_secs()
        })
    });
    sim::sleep(4 * SECOND).await;
    host.set_clock_drift(-0.5);
    for sleep in sleeps {
        assert_eq!((sleep.await.unwrap(), sim::elapsed().as_secs()), (10, 16));
    }
}

#[sim::test(seeds = 1, cpu = "free")]
async fn a_sleep_until_a_date_follows_a_jump() {
    let db = sim::host("db").start();
    let sleep = db.spawn(async {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
        let until = libc::timespec { tv_sec: now.as_secs() as i64 + 100, tv_nsec: 0 };
        // SAFETY: the time left may be null.
        unsafe {
            libc::clock_nanosleep(
                libc::CLOCK_REALTIME,
                libc::TIMER_ABSTIME,
                &until,
                std::ptr::null_mut(),
            )
        }
    });
    sim::sleep(10 * SECOND).await;
    db.clock_back(50 * SECOND);
    sim::sleep(100 * SECOND).await;
    db.clock_forward(30 * SECOND);
    assert_eq!((sleep.await.unwrap(), sim::elapsed()), (0, 120 * SECOND));
}
