//! What real tokio cannot interleave is not interleaved.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use crate::work;

/// Loses updates if it is interleaved with itself.
async fn add_racily(count: Arc<AtomicU32>) {
    for _ in 0..5 {
        count.store(count.load(SeqCst) + 1, SeqCst);
        tokio::task::yield_now().await;
    }
}

/// Keeps a second thread runnable, without which there would be no switches at all.
fn keep_company() {
    std::thread::spawn(|| {
        (0..100).for_each(|_| std::thread::sleep(std::time::Duration::from_micros(10)))
    });
}

async fn add_in_two_tasks() {
    let count = Arc::new(AtomicU32::new(0));
    for task in [(); 2].map(|()| tokio::spawn(add_racily(count.clone()))) {
        task.await.unwrap();
    }
    assert_eq!(count.load(SeqCst), 10);
}

#[sim::test(seeds = 100)]
async fn tasks_of_the_only_worker() {
    keep_company();
    add_in_two_tasks().await;
}

#[sim::test(seeds = 100)]
async fn the_body_and_a_task_on_one_core() {
    keep_company();
    let count = Arc::new(AtomicU32::new(0));
    let task = tokio::spawn(add_racily(count.clone()));
    add_racily(count.clone()).await;
    task.await.unwrap();
    assert_eq!(count.load(SeqCst), 10);
}

#[sim::test(seeds = 50, cores = 4)]
async fn tasks_of_a_runtime_with_one_thread() {
    use tokio::runtime::Builder;
    keep_company();
    std::thread::spawn(|| {
        Builder::new_current_thread().build().unwrap().block_on(add_in_two_tasks());
        Builder::new_multi_thread().worker_threads(1).build().unwrap().block_on(add_in_two_tasks());
    })
    .join()
    .unwrap();
}

#[sim::test(seeds = 100, cores = 4)]
async fn tasks_of_a_local_set() {
    keep_company();
    let (count, tasks) = (Arc::new(AtomicU32::new(0)), tokio::task::LocalSet::new());
    (0..2).for_each(|_| drop(tasks.spawn_local(add_racily(count.clone()))));
    tasks.await;
    assert_eq!(count.load(SeqCst), 10);
}

#[sim::test(seeds = 100, cores = 4)]
async fn futures_that_are_not_send_on_any_hosts() {
    let (log, count) = (Rc::new(RefCell::new(Vec::new())), Arc::new(AtomicU32::new(0)));
    let writer = |millis| {
        let (log, count) = (log.clone(), count.clone());
        async move {
            for _ in 0..2 {
                {
                    let mut log = log.borrow_mut();
                    work(millis);
                    log.push(count.load(SeqCst));
                    count.fetch_add(1, SeqCst);
                }
                tokio::task::yield_now().await;
            }
        }
    };
    let other = sim::host("other").cores(2).start();
    let tasks = [
        sim::spawn(writer(0)),
        sim::spawn(writer(2)),
        other.spawn(writer(0)),
        other.spawn(writer(2)),
    ];
    for task in tasks {
        task.await.unwrap();
    }
    assert_eq!(log.take(), Vec::from_iter(0..8));
}

#[sim::test(seeds = 100, cores = 4)]
async fn the_body_and_what_it_spawns() {
    let count = Arc::new(AtomicU32::new(0));
    let task = sim::spawn(add_racily(count.clone()));
    add_racily(count.clone()).await;
    task.await.unwrap();
    assert_eq!(count.load(SeqCst), 10);
}

#[sim::test(seeds = 100, cores = 3)]
async fn a_waker_gets_the_lock_that_a_preempted_task_holds() {
    let mut tasks = tokio::task::JoinSet::new();
    for micros in 0..20 {
        tasks.spawn(sim::sleep(std::time::Duration::from_micros(micros * 7)));
    }
    assert_eq!(tasks.join_all().await.len(), 20);
}
