//! `std::net`, which blocks its thread while the rest of the world goes on.

use std::io::{ErrorKind, Read, Write};
use std::mem::MaybeUninit;
use std::net::{Shutdown, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::thread::JoinHandleExt;
use std::sync::Arc;
use std::thread;

use sim::{Host, net};
use socket2::SockRef;

use crate::support::{millis, seconds};

async fn serve(handler: fn(TcpStream)) -> Host {
    let host = sim::host("server").boot(move || async move {
        handler(TcpListener::bind("0.0.0.0:80").unwrap().accept().unwrap().0);
        std::future::pending::<()>().await
    });
    host.listening(80).await;
    host
}

#[sim::test(seeds = 2)]
async fn a_write_blocks_until_all_of_it_is_taken() {
    serve(|mut stream| assert_eq!(stream.write(&vec![1; 3 << 20]).unwrap(), 3 << 20)).await;
    let mut stream = TcpStream::connect("server:80").unwrap();
    assert_eq!(stream.read_to_end(&mut Vec::new()).unwrap(), 3 << 20);
}

#[sim::test(seeds = 2)]
async fn a_receive_can_wait_for_all_it_asked_for() {
    serve(|mut stream| (0..100).for_each(|byte| stream.write_all(&[byte]).unwrap())).await;
    let stream = TcpStream::connect("server:80").unwrap();
    let receive =
        |flags| SockRef::from(&stream).recv_with_flags(&mut [MaybeUninit::new(0); 60], flags);
    assert_eq!(receive(libc::MSG_WAITALL | libc::MSG_PEEK).unwrap(), 60);
    assert_eq!(receive(libc::MSG_WAITALL).unwrap(), 60);
    assert_eq!(receive(libc::MSG_WAITALL).unwrap(), 40);
}

#[sim::test(seeds = 1, cpu = "free")]
async fn timeouts_run_on_virtual_time() {
    net::all_links().latency(millis(0));
    let server = serve(std::mem::forget).await;
    let mut stream = TcpStream::connect("server:80").unwrap();
    stream.set_read_timeout(Some(seconds(5))).unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(sim::elapsed(), seconds(5));

    stream.set_write_timeout(Some(seconds(1))).unwrap();
    assert!(stream.write(&vec![0; 8 << 20]).unwrap() < 8 << 20);
    assert_eq!(sim::elapsed(), seconds(6));

    net::partition(Host::current(), &server);
    let refusal = TcpStream::connect_timeout(&(server.ip(), 80).into(), seconds(2)).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::TimedOut);
    assert_eq!(sim::elapsed(), seconds(8));
}

#[sim::test(seeds = 1, cpu = "free")]
async fn poll_waits_for_the_first_of_several() {
    let [quiet, busy] = [1, 2].map(|port| UdpSocket::bind(("0.0.0.0", port)).unwrap());
    net::all_links().latency(millis(30));
    let sender = sim::host("sender").start();
    sender.spawn(async { UdpSocket::bind("0.0.0.0:0")?.send_to(b"x", "test:2") });
    let mut entries = [quiet.as_raw_fd(), -1, busy.as_raw_fd()].map(|fd| libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: -1,
    });
    // SAFETY: there are three entries.
    let mut poll = |millis| unsafe { libc::poll(entries.as_mut_ptr(), 3, millis) };
    assert_eq!((poll(10), sim::elapsed()), (0, millis(10)));
    assert_eq!((poll(-1), sim::elapsed()), (1, millis(30)));
    assert_eq!(entries.map(|entry| entry.revents), [0, 0, libc::POLLIN]);
}

#[sim::test(seeds = 2)]
async fn a_shutdown_wakes_another_thread() {
    serve(std::mem::forget).await;
    let stream = TcpStream::connect("server:80").unwrap();
    let mut duplicate = stream.try_clone().unwrap();
    let reader = std::thread::spawn(move || duplicate.read(&mut [0]).unwrap());
    sim::sleep(seconds(1)).await;
    stream.shutdown(Shutdown::Both).unwrap();
    assert_eq!(reader.join().unwrap(), 0);
}

/// Starts `count` threads, a millisecond apart, that each make `call`.
fn queue_up<T: Send + 'static>(
    count: usize,
    call: impl Fn(usize) -> T + Send + Sync + 'static,
) -> impl Iterator<Item = T> {
    let call = Arc::new(call);
    let start = |number| {
        let call = call.clone();
        let thread = thread::spawn(move || call(number));
        thread::sleep(millis(1));
        thread
    };
    Vec::from_iter((0..count).map(start)).into_iter().map(|thread| thread.join().unwrap())
}

#[sim::test(seeds = 4)]
async fn threads_that_wait_for_the_same_input_get_it_in_order() {
    let listener = TcpListener::bind("127.0.0.1:80").unwrap();
    let peers = queue_up(5, move |_| listener.accept().unwrap().1);
    let clients = [(); 5].map(|()| TcpStream::connect("127.0.0.1:80").unwrap());
    let mut peers = Vec::from_iter(peers);
    let mut clients = clients.map(|client| client.local_addr().unwrap());
    peers.sort();
    clients.sort();
    assert_eq!(peers, clients);

    let socket = UdpSocket::bind("127.0.0.1:9").unwrap();
    let sender = socket.try_clone().unwrap();
    let lengths = queue_up(5, move |_| socket.recv(&mut [0; 8]).unwrap());
    for length in 1..=5 {
        sender.send_to(&[0; 8][..length], "127.0.0.1:9").unwrap();
        thread::sleep(millis(1));
    }
    assert!(lengths.eq(1..=5));
}

#[sim::test(seeds = 4)]
async fn what_one_waiter_leaves_goes_to_the_next() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    let counts = queue_up(5, move |_| (&reader).read(&mut [0]).unwrap());
    writer.write_all(b"abc").unwrap();
    thread::sleep(millis(1));
    drop(writer);
    assert_eq!(Vec::from_iter(counts), [1, 1, 1, 0, 0]);

    // The first has given up by the time that anything comes.
    let socket = UdpSocket::bind("127.0.0.1:9").unwrap();
    let sender = socket.try_clone().unwrap();
    let results = queue_up(2, move |number| {
        socket.set_read_timeout((number == 0).then(|| millis(5))).unwrap();
        socket.recv(&mut [0]).is_ok()
    });
    thread::sleep(millis(10));
    sender.send_to(b"a", "127.0.0.1:9").unwrap();
    assert_eq!(Vec::from_iter(results), [false, true]);
}

#[sim::test(seeds = 2)]
async fn a_waiter_that_has_crashed_keeps_no_other_waiting() {
    let listener = Arc::new(TcpListener::bind("127.0.0.1:80").unwrap());
    let (theirs, host) = (listener.clone(), sim::host("other").start());
    drop(host.spawn(async move { sim::shared(|| theirs.accept().map(drop)) }));
    sim::sleep(millis(1)).await;
    host.crash();
    let mut accepted = queue_up(1, move |_| sim::shared(|| listener.accept().is_ok()));
    let _client = TcpStream::connect("127.0.0.1:80").unwrap();
    assert_eq!(accepted.next(), Some(true));
}

#[sim::test(seeds = 2)]
async fn a_waiter_in_a_signal_handler_keeps_no_other_waiting() {
    extern "C" fn dawdle(_: libc::c_int) {
        thread::sleep(seconds(10));
    }
    let socket = Arc::new(UdpSocket::bind("127.0.0.1:9").unwrap());
    let [first, second] = [socket.clone(), socket.clone()].map(|socket| {
        let thread = thread::spawn(move || socket.recv(&mut [0]).map(|_| sim::elapsed()).unwrap());
        thread::sleep(millis(1));
        thread
    });
    // SAFETY: the handler only sleeps, and the thread has not been joined.
    unsafe {
        libc::signal(libc::SIGUSR1, dawdle as *const () as libc::sighandler_t);
        libc::pthread_kill(first.as_pthread_t(), libc::SIGUSR1);
    }
    thread::sleep(millis(1));
    socket.send_to(b"a", "127.0.0.1:9").unwrap();
    assert!(second.join().unwrap() < seconds(1));
    socket.send_to(b"b", "127.0.0.1:9").unwrap();
    assert!(first.join().unwrap() > seconds(10));
}
