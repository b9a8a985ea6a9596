//! A plain `#[test]` that builds a runtime, beside what it has on the real machine.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::{ms, swapped};

/// Far longer than anything here takes, so it passes only if the clock jumps too soon.
const AMPLE: Duration = Duration::from_secs(60);

/// Makes a module of each case, with a test for each kind of runtime. A case gets its runtime
/// when it asks, so what it does before that is outside any simulation.
macro_rules! cases {
    ($($case:ident)*) => {$(
        mod $case {
            use super::*;

            #[test]
            fn current_thread() {
                on_a_machine(super::$case, || Builder::new_current_thread().enable_all().build().unwrap());
            }

            #[test]
            fn multi_thread() {
                on_a_machine(super::$case, || Runtime::new().unwrap());
            }
        }
    )*};
}

cases! {
    a_client_reaches_a_slow_server_that_was_there_first
    an_earlier_listener_becomes_tokios
    an_earlier_listener_blocks_only_the_later_thread_that_serves_it
    a_real_thread_is_the_client_of_a_runtime_on_another
    a_stream_goes_back_to_a_real_thread
    datagrams_reach_an_earlier_socket
    a_blocking_read_times_out
    a_loop_that_retries_lets_its_peer_run
    a_file_lock_is_awaited
    a_timeout_waits_for_a_real_thread
    a_busy_runtime_hears_a_real_thread
    threads_are_joined_across_the_border
    the_clocks_go_on_from_where_they_were
    a_child_process_is_talked_to_and_awaited
}

type Build = fn() -> Runtime;

fn on_a_machine(case: fn(Build), build: Build) {
    if sim_tests::has_loopback() {
        case(build);
    }
}

fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// More than the buffers of a connection hold, so that both ends have to wait.
fn payload() -> Vec<u8> {
    b"0123456789abcdef".repeat(1 << 19)
}

fn echo_once(listener: &TcpListener) {
    let (mut stream, _) = listener.accept().unwrap();
    let mut request = Vec::new();
    stream.read_to_end(&mut request).unwrap();
    thread::sleep(ms(20));
    stream.write_all(&request).unwrap();
}

async fn echo_once_in_a_task(listener: tokio::net::TcpListener) {
    let (mut stream, _) = listener.accept().await.unwrap();
    let mut request = Vec::new();
    stream.read_to_end(&mut request).await.unwrap();
    stream.write_all(&request).await.unwrap();
}

async fn ask(address: SocketAddr) {
    let exchange = async {
        let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
        stream.write_all(&payload()).await.unwrap();
        stream.shutdown().await.unwrap();
        let mut reply = Vec::new();
        stream.read_to_end(&mut reply).await.unwrap();
        reply
    };
    assert!(timeout(AMPLE, exchange).await.unwrap() == payload());
}

fn ask_blocking(mut stream: TcpStream) {
    stream.write_all(&payload()).unwrap();
    stream.shutdown(std::net::Shutdown::Write).unwrap();
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).unwrap();
    assert!(reply == payload());
}

fn a_client_reaches_a_slow_server_that_was_there_first(build: Build) {
    let (listener, address) = listen();
    let server = thread::spawn(move || echo_once(&listener));
    build().block_on(ask(address));
    server.join().unwrap();
}

fn an_earlier_listener_becomes_tokios(build: Build) {
    let (listener, address) = listen();
    listener.set_nonblocking(true).unwrap();
    build().block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener.try_clone().unwrap()).unwrap();
        tokio::spawn(echo_once_in_a_task(listener));
        ask(address).await;
    });
}

fn an_earlier_listener_blocks_only_the_later_thread_that_serves_it(build: Build) {
    let (listener, address) = listen();
    let runtime = build();
    let server = thread::spawn(move || echo_once(&listener));
    runtime.block_on(async {
        sleep(ms(1)).await;
        ask(address).await;
    });
    server.join().unwrap();
}

fn a_real_thread_is_the_client_of_a_runtime_on_another(build: Build) {
    let (sender, port) = mpsc::channel();
    let server = thread::spawn(move || {
        build().block_on(async {
            let listener = tokio::net::TcpListener::bind("localhost:0").await.unwrap();
            sender.send(listener.local_addr().unwrap().port()).unwrap();
            timeout(AMPLE, echo_once_in_a_task(listener)).await.unwrap();
        });
    });
    ask_blocking(TcpStream::connect(("localhost", port.recv().unwrap())).unwrap());
    server.join().unwrap();
}

fn a_stream_goes_back_to_a_real_thread(build: Build) {
    let (sender, streams) = mpsc::channel();
    let client = thread::spawn(move || ask_blocking(streams.recv().unwrap()));
    build().block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stream = tokio::net::TcpStream::connect(listener.local_addr().unwrap()).await;
        let stream = stream.unwrap().into_std().unwrap();
        stream.set_nonblocking(false).unwrap();
        sender.send(stream).unwrap();
        echo_once_in_a_task(listener).await;
    });
    client.join().unwrap();
}

fn datagrams_reach_an_earlier_socket(build: Build) {
    let earlier = UdpSocket::bind("127.0.0.1:0").unwrap();
    build().block_on(async {
        let (socket, mut buffer) = (tokio::net::UdpSocket::bind("127.0.0.1:0").await, [0; 4]);
        let socket = socket.unwrap();
        socket.send_to(b"ping", earlier.local_addr().unwrap()).await.unwrap();
        let (_, from) = earlier.recv_from(&mut buffer).unwrap();
        earlier.send_to(b"pong", from).unwrap();
        timeout(AMPLE, socket.recv(&mut buffer)).await.unwrap().unwrap();
        assert_eq!(&buffer, b"pong");
    });
}

fn a_blocking_read_times_out(build: Build) {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(ms(50))).unwrap();
    let _runtime = build();
    let start = Instant::now();
    assert_eq!(socket.recv(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    // Linux counts this timeout in ticks, and may end it one early.
    assert!(start.elapsed() >= ms(40));
}

fn a_loop_that_retries_lets_its_peer_run(build: Build) {
    let (listener, address) = listen();
    listener.set_nonblocking(true).unwrap();
    let _runtime = build();
    let client = thread::spawn(move || TcpStream::connect(address).unwrap());
    let peer = std::iter::repeat_with(|| listener.accept()).find_map(Result::ok).unwrap().1;
    assert_eq!(peer, client.join().unwrap().local_addr().unwrap());

    let mut ended = std::os::unix::net::UnixStream::pair().unwrap().0;
    let other = thread::spawn(|| ());
    while !other.is_finished() {
        assert_eq!(ended.read(&mut [0]).unwrap(), 0);
    }
}

fn a_file_lock_is_awaited(build: Build) {
    let held = tempfile::NamedTempFile::new().unwrap();
    held.as_file().lock().unwrap();
    let (other, _runtime) = (held.reopen().unwrap(), build());
    let waiter = thread::spawn(move || other.lock());
    thread::sleep(ms(5));
    assert!(!waiter.is_finished());
    drop(held);
    waiter.join().unwrap().unwrap();
}

fn a_timeout_waits_for_a_real_thread(build: Build) {
    let (sender, receiver) = oneshot::channel();
    thread::spawn(|| {
        thread::spawn(|| {
            thread::sleep(ms(50));
            sender.send(7)
        })
    });
    assert_eq!(build().block_on(async { timeout(AMPLE, receiver).await }), Ok(Ok(7)));
}

fn a_busy_runtime_hears_a_real_thread(build: Build) {
    let (sender, receiver) = oneshot::channel();
    thread::spawn(move || {
        thread::sleep(ms(20));
        build().block_on(async { sleep(ms(1)).await });
        sender.send(true)
    });
    build().block_on(async {
        let heard = Arc::new(AtomicBool::new(false));
        let report = Arc::clone(&heard);
        tokio::spawn(async move { report.store(receiver.await.unwrap(), Relaxed) });
        while !heard.load(Relaxed) {
            tokio::task::yield_now().await;
        }
    });
}

fn threads_are_joined_across_the_border(build: Build) {
    let (sender, handles) = mpsc::channel::<thread::JoinHandle<u32>>();
    let earlier = thread::spawn(move || handles.recv().unwrap().join().unwrap() + 1);
    let _runtime = build();
    let later = thread::spawn(|| {
        thread::sleep(ms(5));
        6
    });
    sender.send(later).unwrap();
    assert_eq!(earlier.join().unwrap(), 7);
}

fn the_clocks_go_on_from_where_they_were(build: Build) {
    // Other tests skip time on the shared clock, but less than this.
    const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
    let (start, date) = (Instant::now(), SystemTime::now());
    build().block_on(async { sleep(ms(10)).await });
    assert!((ms(10)..WEEK).contains(&start.elapsed()));
    assert!(date.elapsed().unwrap() < WEEK);
}

fn a_child_process_is_talked_to_and_awaited(build: Build) {
    use std::process::Stdio;
    build().block_on(async {
        let mut command = tokio::process::Command::new("cat");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(b"hello").await.unwrap();
        let output = timeout(AMPLE, child.wait_with_output()).await.unwrap().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(0), &b"hello"[..]));

        let mut child = command.spawn().unwrap();
        child.kill().await.unwrap();
        assert_eq!(child.wait().await.unwrap().code(), None);
    });
    let status = std::process::Command::new("sh").args(["-c", "exit 3"]).status();
    assert_eq!(status.unwrap().code(), Some(3));
}

#[test]
#[ignore = "takes over a signal, so the test below gives it a process"]
fn signals_itself() {
    use tokio::signal::unix::{SignalKind, signal};
    // SAFETY: the calls take numbers.
    let send = || assert_eq!(unsafe { libc::kill(libc::getpid(), libc::SIGUSR1) }, 0);
    let (ask, asked) = mpsc::channel();
    let real_thread = thread::spawn(move || asked.recv().map(|()| send()));
    Runtime::new().unwrap().block_on(async {
        let mut heard = signal(SignalKind::user_defined1()).unwrap();
        send();
        timeout(AMPLE, heard.recv()).await.unwrap();
        ask.send(()).unwrap();
        timeout(AMPLE, heard.recv()).await.unwrap();
    });
    real_thread.join().unwrap().unwrap();
}

#[test]
fn a_signal_to_the_process_is_heard_from_either_kind_of_thread() {
    if sim_tests::has_loopback() {
        sim_tests::rerun::Rerun::new("ambient::signals_itself", "").passes().has("1 passed");
    }
}

#[test]
fn under_the_swap_idle_time_is_skipped() {
    let idle = if swapped() { Duration::from_secs(3600) } else { ms(1) };
    let runtime = Runtime::new().unwrap();
    let start = Instant::now();
    runtime.block_on(async { sleep(idle).await });
    assert!(start.elapsed() >= idle);
}

#[test]
fn a_waker_that_panics_harms_nobody_else() {
    struct Faulty;
    impl std::task::Wake for Faulty {
        fn wake(self: Arc<Self>) {
            panic!("on purpose");
        }
    }
    let runtime = Runtime::new().unwrap();
    let (sender, receiver) = oneshot::channel();
    let mut task = runtime.spawn(receiver);
    let waker = Arc::new(Faulty).into();
    let mut context = std::task::Context::from_waker(&waker);
    assert!(std::pin::Pin::new(&mut task).poll(&mut context).is_pending());
    sender.send(7).unwrap();
    while !task.is_finished() {
        thread::sleep(ms(1));
    }
    assert_eq!(runtime.block_on(task).unwrap(), Ok(7));
}

#[test]
#[ignore = "hangs, for the test below"]
fn hangs() {
    let runtime = Runtime::new().unwrap();
    runtime.spawn(std::future::pending::<()>());
    runtime.block_on(std::future::pending::<()>());
}

#[test]
fn under_the_swap_a_hang_is_reported() {
    use std::io::{BufRead, BufReader};
    if !swapped() {
        return;
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--exact", "ambient::hangs"]).stdout(std::process::Stdio::null());
    let mut child = command.stderr(std::process::Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stderr.take().unwrap()).lines();
    let report: Vec<_> = lines.take(4).map(Result::unwrap).collect();
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(report[0].starts_with("sim: nothing has happened for 5s"), "{report:?}");
    assert!(report[1].contains("`block_on` at ") && report[1].contains("ambient.rs"), "{report:?}");
    assert!(report[3].contains("spawned at tests/core/tests/tokio_shim/ambient.rs"), "{report:?}");
}
