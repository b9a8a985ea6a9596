//! The paused clock of a current-thread runtime.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{self, Instant, MissedTickBehavior, sleep, timeout};

use crate::ms;

#[tokio::test(start_paused = true)]
async fn an_idle_runtime_jumps_to_its_next_timer_and_leaves_stds_clock_behind() {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);
    let (start, std_start) = (Instant::now(), std::time::Instant::now());
    sleep(YEAR).await;
    assert_eq!(start.elapsed(), YEAR);
    assert!(Instant::now().into_std() > std_start + std_start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn advancing_is_exact_and_timers_are_on_a_millisecond_grid() {
    let start = Instant::now();
    time::advance(Duration::from_micros(250)).await;
    assert_eq!(start.elapsed(), Duration::from_micros(250));
    sleep(ms(1)).await;
    assert_eq!(start.elapsed(), ms(2));
}

#[tokio::test(start_paused = true)]
async fn the_clock_stands_still_while_a_blocking_job_runs() {
    let start = Instant::now();
    let job = tokio::task::spawn_blocking(|| std::thread::sleep(ms(20)));
    timeout(ms(1), job).await.unwrap().unwrap();
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn the_clock_does_not_jump_past_data_on_loopback() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let (mut server, _) = listener.accept().await.unwrap();
    client.write_u8(7).await.unwrap();
    assert_eq!(timeout(ms(1), server.read_u8()).await.unwrap().unwrap(), 7);
}

#[tokio::test(start_paused = true)]
async fn each_behavior_has_its_own_schedule_after_a_missed_tick() {
    use MissedTickBehavior::{Burst, Delay, Skip};
    for (behavior, next) in [(Burst, 200), (Delay, 350), (Skip, 300)] {
        let mut interval = time::interval(ms(100));
        interval.set_missed_tick_behavior(behavior);
        let start = interval.tick().await;
        time::advance(ms(250)).await;
        assert_eq!(interval.tick().await - start, ms(100));
        assert_eq!(interval.tick().await - start, ms(next), "{behavior:?}");
    }
}

#[tokio::test]
async fn a_sleep_from_before_the_pause_follows_the_paused_clock() {
    let nap = tokio::spawn(sleep(ms(60_000)));
    tokio::task::yield_now().await;
    time::pause();
    time::advance(ms(60_001)).await;
    tokio::task::yield_now().await;
    assert!(nap.is_finished());
}

#[tokio::test(flavor = "multi_thread")]
#[should_panic(expected = "requires the `current_thread` Tokio runtime")]
async fn workers_cannot_be_paused() {
    time::pause();
}
