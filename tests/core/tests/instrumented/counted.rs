//! Work moves the clock.

use std::hint::black_box;
use std::time::Duration;

use sim::{Builder, Cpu};

use crate::{ms, timed, work};

#[sim::test(seeds = 4)]
async fn a_hog_makes_the_heartbeat_of_its_own_host_late() {
    let longest_silence = |name, hog_millis| {
        sim::host(name).start().spawn(async move {
            tokio::spawn(async move {
                tokio::time::sleep(ms(25)).await;
                work(hog_millis);
            });
            let mut longest = Duration::ZERO;
            for _ in 0..10 {
                let start = sim::elapsed();
                tokio::time::sleep(ms(10)).await;
                longest = longest.max(sim::elapsed() - start);
            }
            longest
        })
    };
    let (busy, idle) = (longest_silence("busy", 100), longest_silence("idle", 0));
    assert!(busy.await.unwrap() > ms(50));
    assert!(idle.await.unwrap() < ms(11));
}

#[sim::test(seeds = 2, cpu = "counted")]
async fn time_follows_the_work_and_the_speed() {
    let [short, long] = [20, 100].map(|millis| timed(|| work(millis)));
    assert!((4.5..5.5).contains(&long.div_duration_f64(short)), "{short:?}, {long:?}");
    let slow = sim::host("slow").speed(0.5).start().spawn(async { timed(|| work(20)) });
    assert!((1.8..2.2).contains(&slow.await.unwrap().div_duration_f64(short)));
    assert!(timed(|| sim::cpu::untimed(|| work(20))) < Duration::from_micros(1));
}

#[sim::test(seeds = 2)]
async fn copies_and_allocations_count() {
    let mut bytes = vec![1u8; 16 << 20];
    assert!(timed(|| (0..8).for_each(|_| black_box(&mut bytes).copy_within(1.., 0))) > ms(3));
    assert!(timed(|| (0..200_000).for_each(|_| drop(black_box(Box::new(1u8))))) > ms(2));
}

/// rustc takes these from any crate that has them, optimised or not. So the simulator, which is not
/// instrumented, must not sort such types, nor collect them into a `BTreeSet`. libtest has the stable
/// sort of `String`s, of which only the comparisons count.
#[sim::test(seeds = 1)]
async fn sorting_counts() {
    fn check<T: Ord + Clone>(item: impl Fn(u32) -> T) {
        let items: Vec<_> =
            (0..100_000u32).map(|index| item(index.wrapping_mul(0x9e37_79b9))).collect();
        for sort in [<[T]>::sort, <[T]>::sort_unstable] {
            let mut items = items.clone();
            let time = timed(|| sort(black_box(&mut items)));
            assert!(time > Duration::from_micros(500), "{}", std::any::type_name::<T>());
        }
    }
    check(|number| number);
    check(u64::from);
    check(|number| number as usize);
    check(|number| (u64::from(number), 0usize));
    check(|number| number.to_string());
}

#[sim::test(seeds = 2)]
async fn a_short_poll_costs_the_draw_alone() {
    let start = sim::elapsed();
    for round in 0..100 {
        black_box(format!("round {round} of {:?}", black_box([1.5, 2.5])));
        tokio::task::yield_now().await;
    }
    assert!(sim::elapsed() - start < ms(1));
}

#[test]
fn runs_in_one_process_agree_whatever_else_goes_on() {
    let run = |cpu| Builder::new().cpu(cpu).run(|| async { timed(|| work(10)) }).unwrap();
    let alone = run(Cpu::Counted);
    assert!(alone > ms(3));
    assert!(run(Cpu::Seeded) < Duration::from_micros(1) && run(Cpu::Free).is_zero());
    std::thread::scope(|scope| {
        scope.spawn(|| work(50));
        scope.spawn(|| (0..3).for_each(|_| assert!(!run(Cpu::Measured).is_zero())));
        for _ in 0..2 {
            scope.spawn(|| (0..3).for_each(|_| assert_eq!(run(Cpu::Counted), alone)));
        }
    });
}

#[sim::test(seeds = 2)]
async fn polls_too_short_to_be_charged_still_overload_a_host_or_a_task() {
    fn job(rounds: u64) {
        (0..rounds).for_each(|round| _ = black_box(round));
    }
    // Each task does half of the work that is free.
    let free = if cfg!(debug_assertions) { ms(1) } else { ms(1) / 20 };
    let rounds = (free.div_duration_f64(timed(|| job(10_000_000))) * 5_000_000.0) as u64;
    let time_for = |name, cores, tasks| {
        sim::host(name).cores(cores).start().spawn(async move {
            let start = sim::elapsed();
            let jobs = (0..tasks).map(|_| tokio::spawn(async move { job(rounds) }));
            tokio::task::JoinSet::from_iter(jobs).join_all().await;
            (sim::elapsed() - start).div_duration_f64(free / 2 * tasks / cores as u32)
        })
    };
    assert!(time_for("few", 1, 50).await.unwrap() < 0.5);
    for (name, cores) in [("one", 1), ("two", 2)] {
        let share = time_for(name, cores, 1000).await.unwrap();
        assert!((0.7..1.5).contains(&share), "{share}");
    }
    // Free cores are of no use to a single task.
    let alone = sim::host("many").cores(16).start().spawn(async move {
        let start = sim::elapsed();
        for _ in 0..1000 {
            job(rounds);
            tokio::task::yield_now().await;
        }
        (sim::elapsed() - start).div_duration_f64(free / 2 * 1000)
    });
    let share = alone.await.unwrap();
    assert!((0.7..1.5).contains(&share), "{share}");
}

#[sim::test(seeds = 1)]
async fn a_call_into_a_shared_library_has_a_cost() {
    let time_of = |function: fn(f64) -> f64| {
        timed(|| (0..2_000_000).for_each(|_| _ = black_box(function(black_box(0.5)))))
    };
    // The first calls libm, and the second is an instruction.
    let each = (time_of(f64::sin).saturating_sub(time_of(f64::abs))) / 2_000_000;
    assert!(each >= Duration::from_nanos(5), "{each:?}");
}
