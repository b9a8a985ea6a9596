use std::io::{IoSlice, Write};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::ptr::null_mut;
use std::time::Duration;

use socket2::{Domain, SockRef, Socket, Type};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream, lookup_host};
use tokio::time::{sleep, timeout};

use super::{SETTLE, connected_pair};
use crate::support::errno;

/// A socket that holds a port without listening, and its address.
fn bound() -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

async fn a_port_without_a_listener_refuses() {
    let (_holder, address) = bound();
    assert_eq!(errno(TcpStream::connect(address).await), libc::ECONNREFUSED);
    assert_eq!(errno(std::net::TcpStream::connect(address)), libc::ECONNREFUSED);
}

async fn only_own_addresses_can_be_bound() {
    assert_eq!(errno(TcpListener::bind("203.0.113.7:0").await), libc::EADDRNOTAVAIL);
    TcpListener::bind("127.3.2.1:0").await.unwrap();
}

async fn a_wildcard_overlaps_every_address() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    assert_eq!(errno(TcpListener::bind(("0.0.0.0", port)).await), libc::EADDRINUSE);
    TcpListener::bind(("127.0.0.2", port)).await.unwrap();
}

async fn a_full_backlog_keeps_a_client_waiting() {
    let (socket, address) = bound();
    let listener = socket.listen(1).unwrap();
    let _queued = [TcpStream::connect(address).await, TcpStream::connect(address).await];
    let mut third = Box::pin(TcpStream::connect(address));
    timeout(SETTLE * 4, &mut third).await.unwrap_err();
    listener.accept().await.unwrap();
    third.await.unwrap();
}

async fn closing_a_listener_resets_those_it_never_accepted() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    drop(listener);
    assert_eq!(errno(client.read_u8().await), libc::ECONNRESET);
}

async fn zero_linger_resets_but_what_arrived_can_be_read() {
    let (mut client, mut server) = connected_pair().await;
    client.write_u8(7).await.unwrap();
    SockRef::from(&client).set_linger(Some(Duration::ZERO)).unwrap();
    drop(client);
    sleep(SETTLE).await;
    assert_eq!(server.read_u8().await.unwrap(), 7);
    assert_eq!(errno(server.read_u8().await), libc::ECONNRESET);
    assert_eq!(errno(server.peer_addr()), libc::ENOTCONN);
}

async fn what_was_written_outlives_the_close() {
    let (mut client, mut server) = connected_pair().await;
    client.write_all(&vec![3; 1 << 20]).await.unwrap();
    drop(client);
    sleep(SETTLE).await;
    assert_eq!(server.read_to_end(&mut Vec::new()).await.unwrap(), 1 << 20);
}

async fn time_wait_holds_a_port_unless_it_is_reused() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let mut client = TcpStream::connect(address).await.unwrap();
    drop((listener.accept().await.unwrap(), listener));
    assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
    drop(client);
    sleep(SETTLE).await;
    assert_eq!(errno(TcpSocket::new_v4().unwrap().bind(address)), libc::EADDRINUSE);
    TcpListener::bind(address).await.unwrap();
}

async fn listeners_that_share_a_port_share_its_clients() {
    let listen = |address| {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseport(true).unwrap();
        socket.bind(address).unwrap();
        socket.listen(128).unwrap()
    };
    let first = listen((Ipv4Addr::LOCALHOST, 0).into());
    let address = first.local_addr().unwrap();
    let second = listen(address);
    for _ in 0..40 {
        TcpStream::connect(address).await.unwrap();
    }
    first.accept().await.unwrap();
    second.accept().await.unwrap();
}

async fn a_peek_leaves_the_bytes() {
    let (mut client, mut server) = connected_pair().await;
    let parts = [IoSlice::new(b"ab"), IoSlice::new(b""), IoSlice::new(b"cd")];
    assert_eq!(client.write_vectored(&parts).await.unwrap(), 4);
    let mut buffer = [0; 8];
    assert_eq!(server.peek(&mut buffer[..3]).await.unwrap(), 3);
    assert_eq!(server.read(&mut buffer).await.unwrap(), 4);
    assert_eq!(&buffer[..4], b"abcd");
}

async fn a_truncating_receive_discards() {
    let (mut client, mut server) = connected_pair().await;
    client.write_all(b"abc").await.unwrap();
    server.readable().await.unwrap();
    let mut buffer = [MaybeUninit::new(0); 2];
    assert_eq!(SockRef::from(&server).recv_with_flags(&mut buffer, libc::MSG_TRUNC).unwrap(), 2);
    // SAFETY: all of it was initialised.
    assert_eq!(buffer.map(|byte| unsafe { byte.assume_init() }), [0; 2]);
    assert_eq!(server.read_u8().await.unwrap(), b'c');
}

async fn a_duplicate_keeps_a_connection_open() {
    let (client, mut server) = connected_pair().await;
    let mut duplicate = client.into_std().unwrap().try_clone().unwrap();
    duplicate.write_all(b"x").unwrap();
    assert_eq!(server.read_u8().await.unwrap(), b'x');
    drop(duplicate);
    assert_eq!(server.read(&mut [0]).await.unwrap(), 0);
}

async fn a_dual_stack_listener_shows_ipv4_clients_mapped() {
    let socket = Socket::new(Domain::IPV6, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST.to_ipv6_mapped(), 0)).into()).unwrap();
    socket.listen(1).unwrap();
    let port = socket.local_addr().unwrap().as_socket().unwrap().port();
    let _client = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let peer = socket.accept().unwrap().1.as_socket().unwrap();
    assert_eq!(peer.ip(), Ipv4Addr::LOCALHOST.to_ipv6_mapped());
}

async fn an_ipv6_wildcard_takes_the_ipv4_port_unless_told_not_to() {
    for only_v6 in [false, true] {
        let socket = Socket::new(Domain::IPV6, Type::STREAM, None).unwrap();
        socket.set_only_v6(only_v6).unwrap();
        socket.bind(&SocketAddr::from((Ipv6Addr::UNSPECIFIED, 0)).into()).unwrap();
        let port = socket.local_addr().unwrap().as_socket().unwrap().port();
        assert_eq!(TcpListener::bind(("127.0.0.1", port)).await.is_ok(), only_v6);
    }
}

async fn connecting_to_the_wildcard_reaches_this_host() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let client = TcpStream::connect(("0.0.0.0", address.port())).await.unwrap();
    assert_eq!(client.peer_addr().unwrap(), address);
}

async fn localhost_is_loopback() {
    let found: Vec<_> = lookup_host("localhost:80").await.unwrap().collect();
    assert!(found.contains(&(Ipv4Addr::LOCALHOST, 80).into()), "{found:?}");
}

async fn a_close_does_not_end_a_blocked_accept() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, fd) = (listener.local_addr().unwrap(), listener.into_raw_fd());
    let (began, has_begun) = tokio::sync::oneshot::channel();
    let accepting = tokio::task::spawn_blocking(move || {
        began.send(()).unwrap();
        // SAFETY: no address is asked for, and the new descriptor is nobody else's.
        unsafe { libc::close(libc::accept(fd, null_mut(), null_mut())) }
    });
    has_begun.await.unwrap();
    sleep(SETTLE).await;
    // SAFETY: nothing else owns it.
    unsafe { libc::close(fd) };
    sleep(SETTLE).await;
    assert!(!accepting.is_finished());
    TcpStream::connect(address).await.unwrap();
    assert_eq!(accepting.await.unwrap(), 0);
    assert_eq!(errno(TcpStream::connect(address).await), libc::ECONNREFUSED);
}

async fn a_short_read_of_the_last_bytes_gives_no_new_edge() {
    let (mut client, server) = connected_pair().await;
    let mut server = server.into_std().unwrap();
    client.write_all(b"last").await.unwrap();
    client.shutdown().await.unwrap();
    sleep(SETTLE).await;
    let mut event = libc::epoll_event { events: (libc::EPOLLIN | libc::EPOLLET) as u32, u64: 0 };
    // SAFETY: the descriptors are open, and there is room for one event.
    unsafe {
        let epoll = libc::epoll_create1(0);
        libc::epoll_ctl(epoll, libc::EPOLL_CTL_ADD, server.as_raw_fd(), &mut event);
        assert_eq!(libc::epoll_wait(epoll, &mut event, 1, 0), 1);
        assert_eq!(std::io::Read::read(&mut server, &mut [0; 16]).unwrap(), 4);
        assert_eq!(libc::epoll_wait(epoll, &mut event, 1, 0), 0);
        libc::close(epoll);
    }
}

conformance! {
    a_close_does_not_end_a_blocked_accept,
    a_short_read_of_the_last_bytes_gives_no_new_edge,
    a_port_without_a_listener_refuses,
    only_own_addresses_can_be_bound,
    a_wildcard_overlaps_every_address,
    a_full_backlog_keeps_a_client_waiting,
    closing_a_listener_resets_those_it_never_accepted,
    zero_linger_resets_but_what_arrived_can_be_read,
    what_was_written_outlives_the_close,
    time_wait_holds_a_port_unless_it_is_reused,
    listeners_that_share_a_port_share_its_clients,
    a_peek_leaves_the_bytes,
    a_truncating_receive_discards,
    a_duplicate_keeps_a_connection_open,
    a_dual_stack_listener_shows_ipv4_clients_mapped,
    an_ipv6_wildcard_takes_the_ipv4_port_unless_told_not_to,
    connecting_to_the_wildcard_reaches_this_host,
    localhost_is_loopback,
}
