//! Which poll is pending, and which waker is woken.

use std::future::pending;

use tokio::sync::oneshot;
use tokio::time::{Instant, advance, sleep, timeout};
use tokio_test::task::spawn as by_hand;
use tokio_test::{assert_pending, assert_ready, assert_ready_err, assert_ready_ok};

use crate::ms;

#[tokio::test(start_paused = true)]
async fn a_sleep_wakes_only_the_waker_that_polled_it_last() {
    let mut nap = Box::pin(sleep(ms(10)));
    let (mut first, mut last) = (by_hand(()), by_hand(()));
    assert_pending!(first.enter(|cx, _| nap.as_mut().poll(cx)));
    assert_pending!(last.enter(|cx, _| nap.as_mut().poll(cx)));
    sleep(ms(11)).await;
    assert_eq!((first.is_woken(), last.is_woken()), (false, true));
}

#[tokio::test(start_paused = true)]
async fn a_reset_moves_the_wake_without_another_poll() {
    let mut nap = by_hand(sleep(ms(10)));
    assert_pending!(nap.poll());
    nap.enter(|_, nap| nap.reset(Instant::now() + ms(30)));
    sleep(ms(20)).await;
    assert!(!nap.is_woken());
    sleep(ms(11)).await;
    assert!(nap.is_woken());
    assert_ready!(nap.poll());
}

#[tokio::test(start_paused = true)]
async fn a_timeout_that_has_passed_still_takes_a_result_that_is_there() {
    let (sender, receiver) = oneshot::channel();
    let mut limited = by_hand(timeout(ms(10), receiver));
    assert_pending!(limited.poll());
    advance(ms(20)).await;
    sender.send(7).unwrap();
    assert_eq!(assert_ready_ok!(limited.poll()), Ok(7));
}

#[tokio::test(start_paused = true)]
async fn a_join_handle_is_woken_when_its_task_ends_in_either_way() {
    let (sender, receiver) = oneshot::channel();
    let mut ends = by_hand(tokio::spawn(receiver));
    let mut aborted = by_hand(tokio::spawn(pending::<()>()));
    assert_pending!(ends.poll());
    assert_pending!(aborted.poll());
    sleep(ms(1)).await;
    assert!(!ends.is_woken() && !aborted.is_woken());

    sender.send(7).unwrap();
    aborted.abort();
    sleep(ms(1)).await;
    assert!(ends.is_woken() && aborted.is_woken());
    assert_eq!(assert_ready_ok!(ends.poll()), Ok(7));
    assert!(assert_ready_err!(aborted.poll()).is_cancelled());
}
