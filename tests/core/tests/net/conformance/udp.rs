use std::mem::MaybeUninit;
use std::net::UdpSocket as StdSocket;
use std::os::fd::AsFd;

use socket2::{MaybeUninitSlice, MsgHdrMut, SockRef};
use tokio::net::UdpSocket;
use tokio::time::{sleep, timeout};

use super::SETTLE;
use crate::support::errno;
use crate::support::set_int;

async fn bind() -> UdpSocket {
    UdpSocket::bind("127.0.0.1:0").await.unwrap()
}

async fn pair() -> (UdpSocket, UdpSocket) {
    let (sender, receiver) = (bind().await, bind().await);
    sender.connect(receiver.local_addr().unwrap()).await.unwrap();
    (sender, receiver)
}

async fn a_short_buffer_truncates_and_the_rest_is_lost() {
    let (sender, receiver) = pair().await;
    for message in [&b"abcdef"[..], b"", b"gh"] {
        sender.send(message).await.unwrap();
    }
    let mut buffer = [0; 4];
    assert_eq!(receiver.peek_from(&mut buffer).await.unwrap(), (4, sender.local_addr().unwrap()));
    for expected in [&b"abcd"[..], b"", b"gh"] {
        let size = receiver.recv(&mut buffer).await.unwrap();
        assert_eq!(&buffer[..size], expected);
    }
}

async fn only_a_connected_socket_hears_of_a_closed_port() {
    let socket = StdSocket::bind("127.0.0.1:0").unwrap();
    // The port is taken on another address, so nobody else can get it meanwhile.
    let closed = ("127.0.0.2", socket.local_addr().unwrap().port());
    socket.send_to(b"x", closed).unwrap();
    sleep(SETTLE).await;
    assert!(socket.take_error().unwrap().is_none());

    socket.connect(closed).unwrap();
    socket.send(b"x").unwrap();
    assert_eq!(errno(socket.recv(&mut [0])), libc::ECONNREFUSED);
    socket.send(b"x").unwrap();
    sleep(SETTLE).await;
    assert_eq!(errno(socket.send(b"x")), libc::ECONNREFUSED);
}

async fn a_connected_socket_ignores_strangers() {
    let (socket, peer) = pair().await;
    let address = socket.local_addr().unwrap();
    bind().await.send_to(b"s", address).await.unwrap();
    peer.send_to(b"p", address).await.unwrap();
    let mut buffer = [0];
    socket.recv(&mut buffer).await.unwrap();
    assert_eq!(&buffer, b"p");
    timeout(SETTLE, socket.recv(&mut buffer)).await.unwrap_err();
}

async fn a_destination_must_make_sense() {
    let socket = bind().await;
    assert_eq!(errno(socket.send(b"x").await), libc::EDESTADDRREQ);
    assert_eq!(errno(socket.send_to(b"x", "127.0.0.1:0").await), libc::EINVAL);
    assert_eq!(errno(socket.send_to(b"x", "[::1]:9").await), libc::EAFNOSUPPORT);
    assert_eq!(errno(socket.send_to(b"x", "127.255.255.255:9").await), libc::EACCES);
}

async fn one_send_can_be_cut_into_datagrams() {
    let (sender, receiver) = pair().await;
    set_int(&sender, libc::IPPROTO_UDP, libc::UDP_SEGMENT, 100).unwrap();
    assert_eq!(sender.send(&[1; 250]).await.unwrap(), 250);
    for size in [100, 100, 50] {
        assert_eq!(receiver.recv(&mut [0; 300]).await.unwrap(), size);
    }
}

/// What `recvmsg` gives: the bytes, and the control messages.
fn receive(socket: &impl AsFd, flags: i32) -> std::io::Result<(Vec<u8>, Vec<u8>)> {
    let (mut data, mut control) = ([MaybeUninit::new(0); 300], [MaybeUninit::new(0); 128]);
    let mut buffers = [MaybeUninitSlice::new(&mut data)];
    let mut message = MsgHdrMut::new().with_buffers(&mut buffers).with_control(&mut control);
    let size = SockRef::from(socket).recvmsg(&mut message, flags)?;
    let length = message.control_len();
    // SAFETY: all of both was initialised.
    Ok(unsafe {
        (data[..size].assume_init_ref().into(), control[..length].assume_init_ref().into())
    })
}

async fn the_parts_of_one_send_can_be_read_at_once() {
    let (sender, receiver) = pair().await;
    set_int(&sender, libc::IPPROTO_UDP, libc::UDP_SEGMENT, 100).unwrap();
    set_int(&receiver, libc::IPPROTO_UDP, libc::UDP_GRO, 1).unwrap();
    for size in [200, 100] {
        sender.send(&vec![1; size]).await.unwrap();
    }
    sleep(SETTLE).await;
    let (merged, control) = receive(&receiver, 0).unwrap();
    assert_eq!((merged.len(), &control[16..20]), (200, &100_i32.to_ne_bytes()[..]));
    assert_eq!(receive(&receiver, 0).unwrap(), (vec![1; 100], Vec::new()));
}

async fn a_socket_that_asks_for_errors_has_them_queued() {
    let socket = bind().await.into_std().unwrap();
    set_int(&socket, libc::IPPROTO_IP, libc::IP_RECVERR, 1).unwrap();
    let closed = ("127.0.0.2", socket.local_addr().unwrap().port());
    socket.send_to(b"first", closed).unwrap();
    sleep(SETTLE).await;
    assert_eq!(errno(socket.recv(&mut [0])), libc::ECONNREFUSED);
    socket.send_to(b"second", closed).unwrap();
    sleep(SETTLE).await;
    for sent in [&b"first"[..], b"second"] {
        let (quoted, control) = receive(&socket, libc::MSG_ERRQUEUE).unwrap();
        assert_eq!((&*quoted, control.len()), (sent, 48));
        assert_eq!(control[16..23], [libc::ECONNREFUSED as u8, 0, 0, 0, 2, 3, 3]);
        assert_eq!(control[36..40], [127, 0, 0, 2]);
    }
    assert_eq!(errno(receive(&socket, libc::MSG_ERRQUEUE)), libc::EAGAIN);
    assert!(socket.take_error().unwrap().is_none());
}

async fn a_receiver_can_learn_the_time_to_live() {
    let (sender, receiver) = pair().await;
    set_int(&receiver, libc::IPPROTO_IP, libc::IP_RECVTTL, 1).unwrap();
    sender.set_ttl(9).unwrap();
    sender.send(b"x").await.unwrap();
    receiver.readable().await.unwrap();
    assert_eq!(receive(&receiver, 0).unwrap().1[16], 9);
}

async fn control_messages_tell_the_destination_and_the_ecn_bits() {
    let (sender, receiver) = pair().await;
    set_int(&receiver, libc::IPPROTO_IP, libc::IP_PKTINFO, 1).unwrap();
    set_int(&receiver, libc::IPPROTO_IP, libc::IP_RECVTOS, 1).unwrap();
    set_int(&sender, libc::IPPROTO_IP, libc::IP_TOS, 2).unwrap();
    sender.send(b"long").await.unwrap();
    receiver.readable().await.unwrap();

    let mut short = [MaybeUninit::new(0); 2];
    let buffers = &mut [MaybeUninitSlice::new(&mut short)];
    let peeked = SockRef::from(&receiver).recv_vectored_with_flags(buffers, libc::MSG_PEEK);
    assert!(peeked.is_ok_and(|(size, flags)| size == 2 && flags.is_truncated()));
    let (_, control) = receive(&receiver, 0).unwrap();
    assert_eq!(control.len(), 56);
    assert_eq!(control[16..28], [1, 0, 0, 0, 127, 0, 0, 1, 127, 0, 0, 1]);
    assert_eq!(control[48], 2);
}

async fn several_datagrams_move_in_one_call() {
    use std::os::fd::AsRawFd;
    let (sender, receiver) = pair().await;
    let mut buffers = [[7_u8; 4]; 3];
    let mut vectors =
        buffers.each_mut().map(|b| libc::iovec { iov_base: b.as_mut_ptr().cast(), iov_len: 4 });
    // SAFETY: zeroes are a valid header, and each points to a vector that outlives the calls.
    unsafe {
        let mut headers = vectors.each_mut().map(|vector| {
            let mut header: libc::mmsghdr = std::mem::zeroed();
            (header.msg_hdr.msg_iov, header.msg_hdr.msg_iovlen) = (vector, 1);
            header
        });
        assert_eq!(libc::sendmmsg(sender.as_raw_fd(), headers.as_mut_ptr(), 2, 0), 2);
        sleep(SETTLE).await;
        let no_timeout = std::ptr::null_mut();
        assert_eq!(libc::recvmmsg(receiver.as_raw_fd(), headers.as_mut_ptr(), 3, 0, no_timeout), 2);
        assert_eq!(headers.map(|header| header.msg_len), [4, 4, 0]);
    }
}

conformance! {
    a_short_buffer_truncates_and_the_rest_is_lost,
    only_a_connected_socket_hears_of_a_closed_port,
    a_connected_socket_ignores_strangers,
    a_destination_must_make_sense,
    one_send_can_be_cut_into_datagrams,
    the_parts_of_one_send_can_be_read_at_once,
    a_socket_that_asks_for_errors_has_them_queued,
    a_receiver_can_learn_the_time_to_live,
    control_messages_tell_the_destination_and_the_ecn_bits,
    several_datagrams_move_in_one_call,
}
