use std::time::Duration;

use socket2::{Domain, Protocol, SockRef, Socket, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{errno, set_int};

fn tcp() -> Socket {
    Socket::new(Domain::IPV4, Type::STREAM, None).unwrap()
}

async fn options_read_back_as_they_were_set() {
    let socket = tcp();
    let (minute, second) = (Duration::from_secs(60), Duration::from_secs(1));
    let keepalive = TcpKeepalive::new().with_time(minute).with_interval(second).with_retries(3);
    socket.set_tcp_keepalive(&keepalive).unwrap();
    socket.set_linger(Some(second)).unwrap();
    socket.set_read_timeout(Some(minute)).unwrap();
    socket.set_ttl_v4(9).unwrap();
    assert!(socket.keepalive().unwrap());
    assert_eq!(socket.tcp_keepalive_time().unwrap(), minute);
    assert_eq!(socket.tcp_keepalive_retries().unwrap(), 3);
    assert_eq!(socket.linger().unwrap(), Some(second));
    assert_eq!(socket.read_timeout().unwrap(), Some(minute));
    assert_eq!(socket.write_timeout().unwrap(), None);
    assert_eq!(socket.ttl_v4().unwrap(), 9);
}

async fn buffer_sizes_are_doubled() {
    let socket = tcp();
    socket.set_send_buffer_size(10_000).unwrap();
    socket.set_recv_buffer_size(1).unwrap();
    assert_eq!(socket.send_buffer_size().unwrap(), 20_000);
    assert_eq!(socket.recv_buffer_size().unwrap(), 2304);
}

async fn a_socket_knows_what_it_is() {
    let socket = tcp();
    assert_eq!(socket.domain().unwrap(), Domain::IPV4);
    assert_eq!(socket.r#type().unwrap(), Type::STREAM);
    assert_eq!(socket.protocol().unwrap(), Some(Protocol::TCP));
    assert!(!socket.is_listener().unwrap() && !socket.nonblocking().unwrap());
}

async fn bad_options_are_refused() {
    let socket = tcp();
    assert_eq!(errno(socket.set_ttl_v4(256)), libc::EINVAL);
    assert_eq!(errno(socket.set_only_v6(true)), libc::ENOPROTOOPT);
    assert_eq!(errno(set_int(&socket, libc::SOL_SOCKET, 9999, 1)), libc::ENOPROTOOPT);
    assert_eq!(errno(set_int(&socket, libc::IPPROTO_TCP, libc::TCP_KEEPIDLE, 0)), libc::EINVAL);
}

async fn an_accepted_socket_inherits_options() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    SockRef::from(&listener).set_tcp_nodelay(true).unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    assert!(listener.accept().await.unwrap().0.nodelay().unwrap());
    assert!(!client.nodelay().unwrap());
}

conformance! {
    options_read_back_as_they_were_set,
    buffer_sizes_are_doubled,
    a_socket_knows_what_it_is,
    bad_options_are_refused,
    an_accepted_socket_inherits_options,
}
