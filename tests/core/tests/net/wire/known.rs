//! What Linux did over a link of 5 ms each way, with an MTU of 1,500 and CUBIC.

use std::ops::Range;

use super::scripts::{self, Ends};
use super::{Conditions, median};

#[track_caller]
fn check(loss: f64, script: fn(&Ends) -> f64, expected: Range<f64>) {
    for seed in 0..4 {
        let figure = Conditions::new(5, loss).simulate(seed, script);
        assert!(expected.contains(&figure), "seed {seed}: {figure} is not in {expected:?}");
    }
}

/// At 1% loss.
#[track_caller]
fn check_median(script: fn(&Ends) -> f64, expected: Range<f64>) {
    let figure =
        median((0..9).map(|seed| Conditions::new(5, 0.01).simulate(seed, script)).collect());
    assert!(expected.contains(&figure), "{figure} is not in {expected:?}");
}

/// 66 ms: Nagle's algorithm waits for a delayed acknowledgement.
#[test]
fn a_request_in_two_writes_stalls() {
    check(0.0, |ends| scripts::request(ends, &[4, 100]), 60.0..70.0);
}

#[test]
fn one_write_or_no_delay_avoids_the_stall() {
    check(0.0, |ends| scripts::request(ends, &[104]), 10.0..11.0);
    check(0.0, |ends| scripts::request_without_delay(ends, &[4, 100]), 10.0..11.0);
}

/// They fill the congestion window, and a probe of the tail carries the rest.
#[test]
fn tiny_writes_do_not_wait_for_a_delayed_acknowledgement() {
    check(0.0, scripts::tiny_writes, 25.0..40.0);
}

#[test]
fn a_cork_holds_for_200_ms() {
    check(0.0, scripts::cork, 205.0..220.0);
}

/// 46,336 bytes, so a `write` that should be `write_all` loses data.
#[test]
fn a_large_first_write_is_short() {
    check(0.0, scripts::first_write, 40_000.0..90_000.0);
}

#[test]
fn a_new_connection_starts_slowly() {
    check(0.0, |ends| scripts::transfer(ends, 1_000_000), 60.0..100.0);
}

#[test]
fn a_busy_connection_stays_fast_and_an_idle_one_starts_again() {
    check(0.0, |ends| scripts::second_transfer(ends, 300_000, 50), 5.0..20.0);
    check(0.0, |ends| scripts::second_transfer(ends, 300_000, 2000), 40.0..60.0);
}

/// At 1% loss the longest silence was 34 ms.
#[test]
fn a_busy_stream_recovers_without_a_timeout() {
    check(0.01, scripts::long_silences, 0.0..3.0);
}

#[test]
fn loss_slows_a_transfer() {
    check_median(|ends| scripts::transfer(ends, 1_000_000), 300.0..700.0);
}

/// Each travels in 41 fragments, and all of those arrive 66% of the time.
#[test]
fn large_datagrams_are_lost_more_often() {
    check_median(|ends| scripts::survivors(ends, 60_000), 58.0..74.0);
    check_median(|ends| scripts::survivors(ends, 1472), 97.0..101.0);
}

#[test]
fn a_user_timeout_runs_out_when_latency_jumps() {
    check(0.0, scripts::user_timeout, 1400.0..1500.0);
}
