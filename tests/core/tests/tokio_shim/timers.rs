//! A host's timers, on the simulation's clock.

use std::future::pending;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{self, Instant, sleep, timeout};

use crate::{ms, swapped};

#[sim::test(seeds = 1, cpu = "free")]
async fn a_sleep_takes_exactly_its_whole_milliseconds() {
    if !swapped() {
        return;
    }
    sleep(ms(10)).await;
    assert_eq!(sim::elapsed(), ms(10));
    sleep(Duration::from_micros(1)).await;
    assert_eq!(sim::elapsed(), ms(11));
    assert!(timeout(ms(4), pending::<()>()).await.is_err());
    assert_eq!(sim::elapsed(), ms(15));
}

#[sim::test(seeds = 4)]
async fn a_loop_around_a_sleep_of_no_time_does_not_spin() {
    let mut rounds = 0;
    while sim::elapsed() < ms(20) {
        sleep(Duration::ZERO).await;
        rounds += 1;
    }
    assert!((10..=21).contains(&rounds), "{rounds} rounds");
}

#[sim::test(seeds = 1, cpu = "free")]
async fn resetting_a_sleep_moves_its_wake() {
    if !swapped() {
        return;
    }
    let mut nap = std::pin::pin!(sleep(ms(1000)));
    assert!(timeout(ms(1), &mut nap).await.is_err());
    assert!(!nap.is_elapsed());
    nap.as_mut().reset(Instant::now() + ms(4));
    (&mut nap).await;
    assert!(nap.is_elapsed());
    assert_eq!(sim::elapsed(), ms(5));
}

#[sim::test(seeds = 1)]
async fn the_longest_timeout_does_not_overflow() {
    assert_eq!(timeout(Duration::MAX, sleep(ms(1))).await, Ok(()));
    assert!(timeout(ms(1), sleep(Duration::MAX)).await.is_err());
}

#[sim::test(seeds = 1)]
async fn a_channel_that_is_always_ready_cannot_outrun_a_timeout() {
    // Stock tokio gives a budget only to the tasks that it polls itself.
    if !swapped() {
        return;
    }
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let spin = async {
        loop {
            sender.send(()).unwrap();
            receiver.recv().await;
        }
    };
    assert!(timeout(ms(2), spin).await.is_err());
}

#[sim::test(seeds = 4, cpu = "measured")]
async fn an_answer_computed_after_the_deadline_is_late() {
    if !swapped() {
        return;
    }
    let (sender, receiver) = oneshot::channel();
    sim::host("slow").start().spawn(async {
        sleep(ms(1)).await;
        let start = std::time::Instant::now();
        while start.elapsed() < ms(20) {
            std::hint::black_box((0..1000).fold(0u64, |sum, n| std::hint::black_box(sum + n)));
        }
        _ = sender.send(());
    });
    assert!(timeout(ms(10), receiver).await.is_err());
}

#[sim::test(seeds = 1, cpu = "free")]
async fn on_a_host_advancing_waits() {
    if !swapped() {
        return;
    }
    time::pause();
    let (start, nap) = (Instant::now(), tokio::spawn(sleep(ms(10))));
    time::advance(Duration::from_micros(10_500)).await;
    assert_eq!((start.elapsed(), nap.is_finished()), (Duration::from_micros(10_500), true));
    time::resume();
}
