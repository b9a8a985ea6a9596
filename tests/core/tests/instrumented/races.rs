//! Races with no pending `await` inside them. Each is found, and its repaired form passes.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, RwLock};
use std::time::Duration;

use dashmap::DashMap;
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

use crate::ms;

/// Declares both tests of a function that takes whether it is repaired.
macro_rules! race {
    ($name:ident, cores = $cores:literal, $symptom:literal) => {
        mod $name {
            #[sim::test(seeds = 200, cores = $cores)]
            #[should_panic(expected = $symptom)]
            async fn is_found() {
                super::$name(false).await;
            }

            #[sim::test(seeds = 50, cores = $cores)]
            async fn can_be_repaired() {
                super::$name(true).await;
            }
        }
    };
}

async fn one_wins<F: Future<Output = bool> + Send + 'static>(racer: impl Fn() -> F) {
    let (first, second) = (tokio::spawn(racer()), tokio::spawn(racer()));
    assert!(first.await.unwrap() != second.await.unwrap(), "both won");
}

race!(an_atomic_is_checked_and_then_changed, cores = 4, "both won");
async fn an_atomic_is_checked_and_then_changed(is_repaired: bool) {
    let balance = Arc::new(AtomicI32::new(100));
    one_wins(|| {
        let balance = balance.clone();
        async move {
            if is_repaired {
                return balance.compare_exchange(100, 0, SeqCst, SeqCst).is_ok();
            }
            balance.load(SeqCst) >= 100 && balance.fetch_sub(100, SeqCst) >= 0
        }
    })
    .await;
}

race!(a_count_is_lowered_as_that_of_an_arc_is, cores = 2, "both won");
async fn a_count_is_lowered_as_that_of_an_arc_is(is_repaired: bool) {
    let stock = Arc::new(AtomicUsize::new(1));
    one_wins(|| {
        let stock = stock.clone();
        async move { stock.load(Acquire) == 1 && (stock.fetch_sub(1, Release) == 1 || !is_repaired) }
    })
    .await;
}

race!(a_tokio_mutex_is_released_between_check_and_change, cores = 4, "both won");
async fn a_tokio_mutex_is_released_between_check_and_change(is_repaired: bool) {
    let balance = Arc::new(tokio::sync::Mutex::new(100));
    one_wins(|| {
        let balance = balance.clone();
        async move {
            if is_repaired {
                return std::mem::take(&mut *balance.lock().await) == 100;
            }
            let enough = *balance.lock().await >= 100;
            if enough {
                *balance.lock().await -= 100;
            }
            enough
        }
    })
    .await;
}

race!(a_dashmap_is_asked_and_then_filled, cores = 2, "both won");
async fn a_dashmap_is_asked_and_then_filled(is_repaired: bool) {
    let seats = Arc::new(DashMap::new());
    one_wins(|| {
        let seats = seats.clone();
        async move {
            let was_free = !seats.contains_key("12A");
            let is_first = was_free && seats.insert("12A", ()).is_none();
            if is_repaired { is_first } else { was_free }
        }
    })
    .await;
}

race!(a_writer_queues_between_two_read_locks, cores = 4, "both stuck");
async fn a_writer_queues_between_two_read_locks(is_repaired: bool) {
    let lock = Arc::new(RwLock::new(0));
    let (done, finished) = std::sync::mpsc::channel();
    let theirs = lock.clone();
    std::thread::spawn(move || *theirs.write().unwrap() += 1);
    std::thread::spawn(move || {
        let outer = lock.read().unwrap();
        done.send(*outer + if is_repaired { *outer } else { *lock.read().unwrap() })
    });
    assert!(finished.recv_timeout(Duration::from_secs(5)).is_ok(), "both stuck");
}

race!(one_return_from_a_condvar_is_trusted, cores = 2, "woke early");
async fn one_return_from_a_condvar_is_trusted(is_repaired: bool) {
    let (done, changed) = (Mutex::new(false), Condvar::new());
    std::thread::scope(|scope| {
        let guard = done.lock().unwrap();
        scope.spawn(|| {
            std::thread::sleep(ms(5));
            *done.lock().unwrap() = true;
            changed.notify_one();
        });
        let seen = match is_repaired {
            true => *changed.wait_while(guard, |done| !*done).unwrap(),
            false => *changed.wait(guard).unwrap(),
        };
        assert!(seen, "woke early");
    });
}

race!(a_notification_comes_between_look_and_wait, cores = 2, "never woken");
async fn a_notification_comes_between_look_and_wait(is_repaired: bool) {
    let shared = Arc::new((AtomicBool::new(false), Notify::new()));
    let theirs = shared.clone();
    let waiter = tokio::spawn(async move {
        let (is_ready, changed) = &*theirs;
        let in_time = is_repaired.then(|| changed.notified());
        if !is_ready.load(SeqCst) {
            in_time.unwrap_or_else(|| changed.notified()).await;
        }
    });
    tokio::spawn(async move {
        shared.0.store(true, SeqCst);
        shared.1.notify_waiters();
    });
    tokio::time::timeout(ms(1000), waiter).await.expect("never woken").unwrap();
}

race!(two_locks_are_taken_in_either_order, cores = 2, "deadlock");
async fn two_locks_are_taken_in_either_order(is_repaired: bool) {
    let accounts = Arc::new([Mutex::new(100), Mutex::new(100)]);
    let transfers = [0, usize::from(!is_repaired)].map(|first| {
        let accounts = accounts.clone();
        tokio::spawn(async move {
            let mut from = accounts[first].lock().unwrap();
            *accounts[1 - first].lock().unwrap() += std::mem::take(&mut *from);
        })
    });
    for transfer in transfers {
        transfer.await.unwrap();
    }
}

race!(threads_on_one_core_lose_an_update, cores = 1, "an update was lost");
async fn threads_on_one_core_lose_an_update(is_repaired: bool) {
    let count = parking_lot::Mutex::new(0);
    let add = || {
        let seen = *count.lock();
        let mut count = count.lock();
        *count = 1 + if is_repaired { *count } else { seen };
    };
    std::thread::scope(|scope| _ = [scope.spawn(add), scope.spawn(add)]);
    assert!(*count.lock() == 2, "an update was lost");
}

race!(c_code_releases_its_mutex_too_soon, cores = 2, "an update was lost");
async fn c_code_releases_its_mutex_too_soon(is_repaired: bool) {
    let (mut mutex, mut count) = (libc::PTHREAD_MUTEX_INITIALIZER, 0u32);
    let places = (&raw mut mutex as usize, &raw mut count as usize);
    // SAFETY: both outlive the threads, and the count is used only under the mutex.
    let add = || unsafe {
        let (mutex, count) = (places.0 as *mut libc::pthread_mutex_t, places.1 as *mut u32);
        libc::pthread_mutex_lock(mutex);
        let seen = *count;
        libc::pthread_mutex_unlock(mutex);
        libc::pthread_mutex_lock(mutex);
        *count = 1 + if is_repaired { *count } else { seen };
        libc::pthread_mutex_unlock(mutex);
    };
    std::thread::scope(|scope| _ = [scope.spawn(add), scope.spawn(add)]);
    assert!(count == 2, "an update was lost");
}

race!(a_service_with_default_settings_sells_a_seat_twice, cores = 1, "a seat was sold twice");
async fn a_service_with_default_settings_sells_a_seat_twice(is_repaired: bool) {
    const SEATS: usize = 10;
    #[tokio::main]
    async fn serve(is_repaired: bool) -> std::io::Result<()> {
        static SOLD: [AtomicUsize; SEATS] = [const { AtomicUsize::new(0) }; SEATS];
        let listener = TcpListener::bind("0.0.0.0:80").await?;
        loop {
            let (mut stream, _) = listener.accept().await?;
            tokio::spawn(async move {
                while let Ok(seat) = stream.read_u8().await {
                    let sold = &SOLD[usize::from(seat)];
                    let is_sold = sold.load(Relaxed) == 0
                        && (sold.fetch_add(1, Relaxed) == 0 || !is_repaired);
                    stream.write_u8(is_sold.into()).await.unwrap();
                }
            });
        }
    }
    sim::host("shop").main(move || serve(is_repaired)).listening(80).await;
    let connect = async || TcpStream::connect("shop:80").await.unwrap();
    let mut clients = [connect().await, connect().await];
    for seat in 0..SEATS as u8 {
        let mut sold = 0;
        for client in &mut clients {
            client.write_u8(seat).await.unwrap();
        }
        for client in &mut clients {
            sold += client.read_u8().await.unwrap();
        }
        assert!(sold == 1, "a seat was sold twice");
    }
}

/// The wakers of a `FuturesUnordered` are counted references, so cloning one is an atomic operation.
#[sim::test(seeds = 100, cores = 2)]
async fn a_socket_loses_no_wake_up_while_it_takes_a_waker() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let (mut server, _) = listener.accept().await.unwrap();
    tokio::spawn(async move {
        while let Ok(byte) = server.read_u8().await {
            server.write_u8(byte).await.unwrap();
        }
    });
    let asking = async move {
        for byte in 0..20 {
            client.write_u8(byte).await.unwrap();
            assert_eq!(client.read_u8().await.unwrap(), byte);
        }
    };
    tokio::spawn(FuturesUnordered::from_iter([asking]).count()).await.unwrap();
}
