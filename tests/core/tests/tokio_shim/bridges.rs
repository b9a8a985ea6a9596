//! Between tasks and blocking code. Each case runs on the real system, or on a simulated host.

use std::cell::Cell;
use std::panic::catch_unwind;
use std::rc::Rc;
use std::sync::mpsc as std_mpsc;
use std::task::Poll;
use std::thread;

use tokio::runtime::{Builder, Handle};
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
