//! Between tasks and blocking code. Each case runs on the real system, or on a simulated host.

use std::cell::Cell;
use std::panic::catch_unwind;
use std::rc::Rc;
use std::sync::mpsc as std_mpsc;
use std::task::Poll;
use std::thread;
use std::time::Instant;

use sim_tests::OnDrop;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{self, LocalSet};
use tokio::time::sleep;

use crate::{Log, ms};

/// Makes a module of each case, with a test for each kind of runtime.
macro_rules! cases {
    ($($case:ident)*) => {$(
        mod $case {
            #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
            async fn on_a_built_runtime() {
                tokio::spawn(super::$case()).await.unwrap();
            }

            #[sim::test(seeds = 4)]
            async fn on_a_host() {
                sim::host("app").start().spawn(super::$case()).await.unwrap();
            }
        }
    )*};
}

cases! {
    a_poll_under_way_at_shutdown_keeps_its_timers
    the_unclaimed_result_of_a_job_may_block_as_it_is_dropped
    a_task_dropped_with_its_runtime_may_start_a_job
    a_shutdown_with_a_timeout_waits_before_it_drops_tasks
    an_undriven_runtime_hears_no_socket
    a_shutdown_ends_the_sleep_of_a_job
    block_in_place_reuses_threads
    a_blocking_job_waits_for_a_task
    a_blocking_job_panics_into_its_handle
    block_in_place_lets_other_tasks_run
    a_thread_blocks_on_a_handle
    a_thread_that_polls_in_a_loop_lets_the_sender_run
    a_thread_has_no_runtime_until_it_enters_one
    a_task_may_not_block_on_a_channel
    a_task_may_not_start_a_runtime
    a_private_runtime_polls_on_its_own_thread
    a_local_set_polls_on_its_own_thread
    dropping_a_runtime_drops_its_tasks_and_waits_for_its_jobs
    workers_are_named_and_call_their_hooks
    files_are_read_on_a_blocking_thread
    an_operation_is_tried_until_it_would_block
}

thread_local! {
    static MARK: Cell<u32> = const { Cell::new(0) };
}

async fn on_thread<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = oneshot::channel();
    thread::spawn(|| _ = sender.send(f()));
    receiver.await.unwrap()
}

/// One with a task that keeps `value`.
fn current_thread_holding(value: impl Send + 'static) -> Runtime {
    let runtime = Builder::new_current_thread().build().unwrap();
    runtime.spawn(async move { (std::future::pending::<()>().await, value) });
    runtime
}

async fn a_blocking_job_waits_for_a_task() {
    let (questions, mut asked) = mpsc::channel(1);
    let (answers, mut answered) = mpsc::channel(1);
    let job = task::spawn_blocking(move || {
        (1..=3)
            .map(|n| {
                questions.blocking_send(n).unwrap();
                answered.blocking_recv().unwrap()
            })
            .collect::<Vec<u32>>()
    });
    while let Some(n) = asked.recv().await {
        sleep(ms(1)).await;
        answers.send(n * n).await.unwrap();
    }
    assert_eq!(job.await.unwrap(), [1, 4, 9]);
}

async fn a_blocking_job_panics_into_its_handle() {
    let error = task::spawn_blocking(|| panic!("on purpose")).await.unwrap_err();
    assert_eq!(error.into_panic().downcast_ref(), Some(&"on purpose"));
}

async fn block_in_place_lets_other_tasks_run() {
    let (sender, receiver) = std_mpsc::channel();
    tokio::spawn(async move {
        sleep(ms(1)).await;
        sender.send(7).unwrap();
    });
    assert_eq!(task::block_in_place(|| receiver.recv()), Ok(7));
    let nested = task::block_in_place(|| Handle::current().block_on(tokio::spawn(async { 8 })));
    assert_eq!(nested.unwrap(), 8);
}

async fn a_thread_blocks_on_a_handle() {
    let runtime = Handle::current();
    let work = async {
        sleep(ms(1)).await;
        tokio::spawn(async { 7 }).await.unwrap()
    };
    assert_eq!(on_thread(move || runtime.block_on(work)).await, 7);
}

async fn a_thread_that_polls_in_a_loop_lets_the_sender_run() {
    // Stock tokio never tells the simulator of such a poll.
    if !crate::swapped() {
        return;
    }
    let (sender, mut receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        sleep(ms(1)).await;
        sender.send(7).await.unwrap();
    });
    let received = on_thread(move || {
        let mut receive = tokio_test::task::spawn(receiver.recv());
        std::iter::repeat_with(|| receive.poll()).find(Poll::is_ready)
    });
    assert_eq!(received.await, Some(Poll::Ready(Some(7))));
}

async fn a_thread_has_no_runtime_until_it_enters_one() {
    let runtime = Handle::current();
    let task = on_thread(move || {
        assert!(Handle::try_current().unwrap_err().is_missing_context());
        assert!(catch_unwind(|| drop(tokio::spawn(async {}))).is_err());
        let _entered = runtime.enter();
        tokio::spawn(async { 7 })
    });
    assert_eq!(task.await.await.unwrap(), 7);
}

async fn panic_of(f: impl FnOnce() + Send + 'static) -> String {
    tokio::spawn(async { f() }).await.unwrap_err().to_string()
}

async fn a_task_may_not_block_on_a_channel() {
    let (_sender, receiver) = oneshot::channel::<()>();
    let message = panic_of(|| _ = receiver.blocking_recv()).await;
    assert!(message.contains("Cannot block the current thread"), "{message}");
}

async fn a_task_may_not_start_a_runtime() {
    let message = panic_of(|| Handle::current().block_on(async {})).await;
    assert!(message.contains("Cannot start a runtime from within a runtime"), "{message}");
}

async fn a_private_runtime_polls_on_its_own_thread() {
    let mark = on_thread(|| {
        MARK.set(7);
        let runtime = Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(runtime.spawn(async {
            sleep(ms(1)).await;
            MARK.get()
        }))
    });
    assert_eq!(mark.await.unwrap(), 7);
    assert_eq!(MARK.get(), 0);
}

async fn a_local_set_polls_on_its_own_thread() {
    let runtime = Handle::current();
    let marks = on_thread(move || {
        MARK.set(7);
        let (set, seen) = (LocalSet::new(), Rc::new(Cell::new((0, 0))));
        let report = Rc::clone(&seen);
        set.spawn_local(async move {
            let elsewhere = tokio::spawn(async { MARK.get() }).await.unwrap();
            report.set((MARK.get(), elsewhere));
        });
        runtime.block_on(set);
        seen.get()
    });
    assert_eq!(marks.await, (7, 0));
}

async fn dropping_a_runtime_drops_its_tasks_and_waits_for_its_jobs() {
    on_thread(|| {
        let runtime = Builder::new_multi_thread().worker_threads(2).build().unwrap();
        let task = runtime.spawn(std::future::pending::<()>());
        let (started, has_started) = std_mpsc::channel();
        let job = runtime.spawn_blocking(move || {
            started.send(()).unwrap();
            thread::sleep(ms(5));
        });
        has_started.recv().unwrap();
        drop(runtime);
        assert!(task.is_finished() && job.is_finished());
    })
    .await;
}

async fn workers_are_named_and_call_their_hooks() {
    let log = Log::default();
    let stopped = log.clone();
    let seen = on_thread(|| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(2).thread_name("crew").on_thread_start(|| MARK.set(7));
        let runtime = builder.on_thread_stop(move || stopped.push("stop")).build().unwrap();
        let look = async { (thread::current().name().map(str::to_owned), MARK.get()) };
        runtime.block_on(runtime.spawn(look)).unwrap()
    });
    assert_eq!(seen.await, (Some("crew".to_owned()), 7));
    assert_eq!(log.entries(), ["stop", "stop"]);
}

async fn files_are_read_on_a_blocking_thread() {
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    assert!(tokio::fs::read_to_string(manifest).await.unwrap().starts_with("[package]"));
}

/// A library with a buffer of its own, such as TLS, has more to give after the socket is empty.
async fn an_operation_is_tried_until_it_would_block() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let stream = tokio::net::TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let (peer, _) = listener.accept().await.unwrap();
    peer.writable().await.unwrap();
    peer.try_write(b"ab").unwrap();
    stream.readable().await.unwrap();
    assert_eq!(stream.try_read(&mut [0; 2]).unwrap(), 2);
    let buffered = stream.async_io(tokio::io::Interest::READABLE, || Ok('b'));
    assert_eq!(tokio::time::timeout(ms(5000), buffered).await.unwrap().unwrap(), 'b');
}

async fn a_poll_under_way_at_shutdown_keeps_its_timers() {
    let task = on_thread(|| {
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        let (started, has_started) = std_mpsc::channel();
        let task = runtime.spawn(async move {
            started.send(()).unwrap();
            thread::sleep(ms(50));
            sleep(ms(60_000)).await;
        });
        has_started.recv().unwrap();
        Some(task)
    });
    assert!(task.await.unwrap().await.unwrap_err().is_cancelled());
}

async fn the_unclaimed_result_of_a_job_may_block_as_it_is_dropped() {
    let ((sender, mut heard), (go, wait)) = (mpsc::channel(1), std_mpsc::channel());
    let farewell = OnDrop(move || sender.blocking_send(()).unwrap());
    drop(task::spawn_blocking(move || wait.recv().map(|()| farewell)));
    go.send(()).unwrap();
    assert_eq!(heard.recv().await, Some(()));
}

async fn a_task_dropped_with_its_runtime_may_start_a_job() {
    let log = Log::default();
    let shared = log.clone();
    let cleanup = OnDrop(move || {
        let log = shared.clone();
        task::spawn_blocking(move || log.push("cleaned"));
    });
    on_thread(|| drop(current_thread_holding(cleanup))).await;
    assert_eq!(log.entries(), ["cleaned"]);
}

async fn a_shutdown_with_a_timeout_waits_before_it_drops_tasks() {
    let took = on_thread(|| {
        let (sender, receiver) = std_mpsc::channel::<()>();
        let runtime = current_thread_holding(sender);
        runtime.spawn_blocking(move || _ = receiver.recv());
        let start = Instant::now();
        runtime.shutdown_timeout(ms(100));
        start.elapsed()
    });
    assert!(took.await >= ms(100));
}

async fn an_undriven_runtime_hears_no_socket() {
    let (runtime, (ours, theirs)) = on_thread(|| {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let pair = runtime.block_on(async {
            let pair = tokio::net::UnixStream::pair().unwrap();
            pair.1.writable().await.unwrap();
            pair
        });
        (runtime, pair)
    })
    .await;
    let write = async {
        sleep(ms(5)).await;
        theirs.try_write(b"x").unwrap()
    };
    let (heard, _) = tokio::join!(tokio::time::timeout(ms(100), ours.readable()), write);
    runtime.shutdown_background();
    assert!(heard.is_err());
}

async fn a_shutdown_ends_the_sleep_of_a_job() {
    let job = on_thread(|| {
        let runtime = Builder::new_multi_thread().enable_all().build().unwrap();
        let job = runtime.spawn_blocking(|| Handle::current().block_on(sleep(ms(20_000))));
        thread::sleep(ms(50));
        Some(job)
    });
    assert!(job.await.unwrap().await.unwrap_err().is_panic());
}

async fn block_in_place_reuses_threads() {
    let log = Log::default();
    let starts = log.clone();
    on_thread(move || {
        let mut builder = Builder::new_multi_thread();
        let builder = builder.worker_threads(1).on_thread_start(move || starts.push(""));
        let runtime = builder.build().unwrap();
        for _ in 0..50 {
            let nap = runtime.spawn(async { task::block_in_place(|| thread::sleep(ms(1))) });
            runtime.block_on(nap).unwrap();
            thread::sleep(ms(1));
        }
    })
    .await;
    assert!(log.entries().len() < 25);
}
