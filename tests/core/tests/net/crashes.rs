//! What the death of a host does to its sockets.

use std::io::{self, Write};

use sim::{Host, net};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UdpSocket};
use tokio::time::timeout;

use crate::support::{connect_to, errno, millis, seconds};

/// Echoes on port 80.
async fn echo_host() -> Host {
    let host = sim::host("echo").boot(|| async {
        let listener = TcpListener::bind("0.0.0.0:80").await?;
        while let Ok((mut stream, _)) = listener.accept().await {
            sim::spawn(async move {
                let (mut reader, mut writer) = stream.split();
                _ = tokio::io::copy(&mut reader, &mut writer).await;
            });
        }
        io::Result::Ok(())
    });
    host.listening(80).await;
    host
}

async fn call() -> TcpStream {
    let mut stream = TcpStream::connect("echo:80").await.unwrap();
    stream.write_u8(7).await.unwrap();
    assert_eq!(stream.read_u8().await.unwrap(), 7);
    stream
}

#[sim::test(seeds = 4)]
async fn a_crash_closes_connections_and_refuses_new_ones() {
    let host = echo_host().await;
    let mut stream = call().await;
    host.crash();
    assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
    assert_eq!(errno(TcpStream::connect("echo:80").await), libc::ECONNREFUSED);
    host.restart();
    host.listening(80).await;
    call().await;
}

#[sim::test(seeds = 1)]
async fn connections_of_a_crashed_process_hold_its_port_until_the_power_goes() {
    let other = sim::host("other").start();
    let (_near, far) = connect_to(&other).await;
    let address = far.local_addr().unwrap();
    let bind_without_reuse = || async move { TcpSocket::new_v4()?.bind(address) };
    other.restart();
    assert_eq!(errno(other.spawn(bind_without_reuse()).await.unwrap()), libc::EADDRINUSE);
    other.power_cut();
    other.restart();
    other.spawn(bind_without_reuse()).await.unwrap().unwrap();
}

#[sim::test(seeds = 4)]
async fn a_crash_resets_those_whose_data_was_never_read() {
    let host = echo_host().await;
    let mut accepted = call().await;
    host.pause();
    let mut queued = TcpStream::connect("echo:80").await.unwrap();
    accepted.write_u8(1).await.unwrap();
    sim::sleep(millis(10)).await;
    host.restart();
    assert_eq!(errno(accepted.read_u8().await), libc::ECONNRESET);
    assert_eq!(errno(queued.read_u8().await), libc::ECONNRESET);
}

#[sim::test(seeds = 4)]
async fn a_power_cut_is_silent_until_the_restart() {
    let host = echo_host().await;
    let mut stream = call().await;
    host.power_cut();
    stream.write_u8(1).await.unwrap();
    timeout(seconds(10), stream.read_u8()).await.unwrap_err();
    timeout(seconds(10), TcpStream::connect("echo:80")).await.unwrap_err();
    host.restart();
    assert_eq!(errno(stream.read_u8().await), libc::ECONNRESET);
    call().await;
}

#[sim::test(seeds = 1)]
async fn the_kernel_sends_what_a_crashed_process_wrote_unless_the_power_goes() {
    net::all_links().bandwidth(100_000);
    for (name, loses_power) in [("crashed", false), ("cut", true)] {
        let host = sim::host(name).start();
        let (mut near, mut far) = connect_to(&host).await;
        far.write_all(&[1; 100_000]).await.unwrap();
        host.crash();
        if loses_power {
            host.power_cut();
        }
        let mut received = Vec::new();
        let ended = timeout(seconds(10), near.read_to_end(&mut received)).await.is_ok();
        assert_eq!((ended, received.len() == 100_000), (!loses_power, !loses_power));
    }
}

#[sim::test(seeds = 2)]
async fn no_destructor_of_a_dead_host_reaches_the_network() {
    struct Farewell(std::net::TcpStream);
    impl Drop for Farewell {
        fn drop(&mut self) {
            _ = self.0.write(b"bye");
            _ = std::net::UdpSocket::bind("0.0.0.0:0").and_then(|s| s.send_to(b"bye", "test:80"));
        }
    }
    let listener = TcpListener::bind("0.0.0.0:80").await.unwrap();
    let datagrams = UdpSocket::bind("0.0.0.0:80").await.unwrap();
    let host = sim::host("polite").boot(|| async {
        let _farewell = Farewell(std::net::TcpStream::connect("test:80").unwrap());
        std::future::pending::<()>().await;
    });
    let (mut stream, _) = listener.accept().await.unwrap();
    sim::sleep(millis(1)).await;
    host.crash();
    assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
    timeout(seconds(1), datagrams.recv(&mut [0])).await.unwrap_err();
}

#[sim::test(seeds = 2)]
async fn datagrams_queued_for_the_old_process_are_gone() {
    let host = sim::host("echo").boot(|| async {
        let socket = UdpSocket::bind("0.0.0.0:53").await?;
        let mut byte = [0];
        let (_, from) = socket.recv_from(&mut byte).await?;
        socket.send_to(&byte, from).await
    });
    let socket = UdpSocket::bind("0.0.0.0:0").await.unwrap();
    host.listening(53).await;
    host.pause();
    socket.send_to(b"o", "echo:53").await.unwrap();
    sim::sleep(millis(10)).await;
    host.restart();
    host.listening(53).await;
    socket.send_to(b"n", "echo:53").await.unwrap();
    let mut byte = [0];
    socket.recv(&mut byte).await.unwrap();
    assert_eq!(&byte, b"n");
}

#[sim::test(seeds = 1)]
async fn a_socket_that_outlives_its_host_cannot_close_a_newer_one() {
    let host = sim::host("old").start();
    let stale =
        host.spawn(async { std::net::UdpSocket::bind("0.0.0.0:1") }).await.unwrap().unwrap();
    host.crash();
    let fresh = std::net::UdpSocket::bind("0.0.0.0:1").unwrap();
    assert_eq!(errno(stale.local_addr()), libc::EBADF);
    drop(stale);
    assert_eq!(fresh.local_addr().unwrap().port(), 1);
}

#[sim::test(seeds = 1)]
async fn a_client_that_lost_power_can_connect_again_from_the_same_port() {
    let listener = TcpListener::bind("0.0.0.0:80").await.unwrap();
    let address = (Host::current().ip(), 80).into();
    let client = sim::host("client").boot(move || async move {
        let socket = TcpSocket::new_v4()?;
        socket.bind(([0; 4], 5000).into())?;
        socket.connect(address).await?.read_u8().await
    });
    let (mut old, _) = listener.accept().await.unwrap();
    client.power_cut();
    client.restart();
    let _new = listener.accept().await.unwrap();
    assert_eq!(errno(old.read_u8().await), libc::ECONNRESET);
}

#[sim::test(seeds = 2)]
async fn a_host_at_a_new_address_is_found_by_name_alone() {
    let host = echo_host().await;
    let (mut stream, old) = (call().await, [host.ip(), host.ipv6()]);
    host.restart_at_new_address();
    host.listening(80).await;
    assert!(!old.contains(&host.ip()) && !old.contains(&host.ipv6()));
    assert_eq!(call().await.peer_addr().unwrap().ip(), host.ip());
    stream.write_u8(1).await.unwrap();
    assert_eq!(errno(stream.read_u8().await), libc::ETIMEDOUT);
    assert_eq!(errno(TcpStream::connect((old[0], 80)).await), libc::ETIMEDOUT);
}

#[sim::test(seeds = 2)]
async fn a_lingering_close_does_not_outlast_the_power() {
    let other = sim::host("other").start();
    let (mut near, mut far) = connect_to(&other).await;
    net::partition(Host::current(), &other);
    other.spawn(async move {
        socket2::SockRef::from(&far).set_linger(Some(seconds(60))).unwrap();
        far.write_u8(1).await
    });
    sim::sleep(seconds(1)).await;
    other.power_cut();
    other.restart();
    net::heal_all();
    assert!(timeout(seconds(300), near.read_u8()).await.is_err());
}

#[sim::test(seeds = 2)]
async fn a_reader_that_makes_room_learns_that_the_writer_has_rebooted() {
    let other = sim::host("other").start();
    let (mut near, mut far) = connect_to(&other).await;
    other.spawn(async move { far.write_all(&vec![0; 8 << 20]).await });
    sim::sleep(seconds(1)).await;
    other.power_cut();
    other.restart();
    assert_eq!(errno(near.read_to_end(&mut Vec::new()).await), libc::ECONNRESET);
}

#[sim::test(seeds = 1)]
async fn keepalive_learns_in_the_end_that_the_peer_has_closed() {
    let (near, far) = connect_to(&sim::host("other").start()).await;
    let probes = socket2::TcpKeepalive::new().with_time(seconds(10));
    socket2::SockRef::from(&near).set_tcp_keepalive(&probes).unwrap();
    drop(far);
    sim::sleep(seconds(90)).await;
    assert_eq!(near.take_error().unwrap().unwrap().raw_os_error(), Some(libc::EPIPE));
}

#[sim::test(seeds = 1)]
async fn a_reset_takes_a_connection_that_is_not_yet_accepted() {
    let other = sim::host("other").start();
    let listener = other.spawn(TcpListener::bind("0.0.0.0:80")).await.unwrap().unwrap();
    let _near = TcpStream::connect("other:80").await.unwrap();
    net::reset_connections(Host::current(), &other);
    let accepting = other.spawn(async move { listener.accept().await });
    assert!(timeout(seconds(5), accepting).await.is_err());
}

#[sim::test(seeds = 1, cpu = "free")]
async fn a_long_user_timeout_does_not_prolong_a_connect() {
    let other = sim::host("other").start();
    other.power_cut();
    let socket = TcpSocket::new_v4().unwrap();
    socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(seconds(600))).unwrap();
    assert_eq!(errno(socket.connect((other.ip(), 80).into()).await), libc::ETIMEDOUT);
    assert_eq!(sim::elapsed().as_secs(), 127);
}
