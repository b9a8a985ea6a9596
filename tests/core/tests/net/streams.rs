//! TCP between hosts, and what partitions and loss do to it.

use std::time::Duration;

use sim::{Host, net};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::timeout;

use crate::support::{connect_to, errno, millis, seconds};

async fn start() -> (Host, TcpStream, TcpStream) {
    let peer = sim::host("peer").start();
    net::all_links().latency(Duration::ZERO);
    let (near, far) = connect_to(&peer).await;
    (peer, near, far)
}

#[sim::test(seeds = 1, cpu = "free")]
async fn a_handshake_takes_a_round_trip_and_a_message_half_of_one() {
    let peer = sim::host("peer").boot(|| async {
        let (mut stream, _) = TcpListener::bind("0.0.0.0:80").await?.accept().await?;
        let byte = stream.read_u8().await?;
        stream.write_u8(byte).await
    });
    net::all_links().latency(millis(10));
    peer.listening(80).await;
    let mut stream = TcpStream::connect("peer:80").await.unwrap();
    assert_eq!(sim::elapsed(), millis(20));
    stream.write_u8(7).await.unwrap();
    assert_eq!(stream.read_u8().await.unwrap(), 7);
    assert_eq!(sim::elapsed(), millis(40));
}

#[sim::test(seeds = 8)]
async fn a_slow_host_reads_what_arrived_while_it_computed() {
    let (peer, mut near, mut far) = start().await;
    net::all_links().latency(millis(1));
    peer.set_speed(0.001);
    // The write alone takes 4 ms, so the read comes after both the byte and the deadline.
    let asked = peer.spawn(async move {
        timeout(millis(3), async { far.write_u8(1).await.and(far.read_u8().await) }).await
    });
    near.write_u8(7).await.unwrap();
    assert_eq!(asked.await.unwrap().expect("the byte was there").unwrap(), 7);
}

#[sim::test(seeds = 1)]
async fn each_host_has_its_own_loopback() {
    let peer = sim::host("peer").start();
    let _theirs = peer.spawn(TcpListener::bind("127.0.0.1:80")).await.unwrap().unwrap();
    assert_eq!(errno(TcpStream::connect("127.0.0.1:80").await), libc::ECONNREFUSED);
    assert_eq!(errno(TcpStream::connect("peer:80").await), libc::ECONNREFUSED);
    TcpListener::bind("127.0.0.1:80").await.unwrap();
}

#[sim::test(seeds = 1)]
async fn both_families_reach_a_dual_stack_listener() {
    let peer = sim::host("peer").start();
    let listener = peer.spawn(TcpListener::bind("[::]:80")).await.unwrap().unwrap();
    let me = Host::current();
    for (theirs, mine) in [(peer.ip(), me.ip()), (peer.ipv6(), me.ipv6())] {
        let _client = TcpStream::connect((theirs, 80)).await.unwrap();
        let seen = listener.accept().await.unwrap().1.ip();
        assert!(seen.is_ipv6());
        assert_eq!(seen.to_canonical(), mine);
    }
}

#[sim::test(seeds = 2)]
async fn splitting_reads_can_be_turned_off() {
    sim::net::split_reads(false);
    let (_, mut near, mut far) = start().await;
    for _ in 0..200 {
        near.write_all(b"0123456789").await.unwrap();
        assert_eq!(far.read(&mut [0; 10]).await.unwrap(), 10);
    }
}

#[sim::test(seeds = 4)]
async fn reads_split_the_stream_anywhere() {
    let (_, mut near, mut far) = start().await;
    let mut short_reads = 0;
    for _ in 0..200 {
        near.write_all(b"0123456789").await.unwrap();
        let mut buffer = [0; 10];
        let first = far.read(&mut buffer).await.unwrap();
        far.read_exact(&mut buffer[first..]).await.unwrap();
        assert_eq!(&buffer, b"0123456789");
        short_reads += usize::from(first < 10);
    }
    assert!((1..100).contains(&short_reads), "{short_reads}");
}

#[sim::test(seeds = 1, cpu = "free")]
async fn a_connect_into_a_partition_times_out_after_127_seconds() {
    let (peer, ..) = start().await;
    net::partition(Host::current(), &peer);
    assert_eq!(errno(TcpStream::connect("peer:80").await), libc::ETIMEDOUT);
    assert_eq!(sim::elapsed(), seconds(127));
}

#[sim::test(seeds = 1, cpu = "free")]
async fn a_connect_goes_through_at_its_first_retry_after_the_heal() {
    let (peer, ..) = start().await;
    let _listener = peer.spawn(TcpListener::bind("0.0.0.0:80")).await.unwrap().unwrap();
    net::partition(Host::current(), &peer);
    sim::schedule(seconds(5), net::heal_all);
    TcpStream::connect("peer:80").await.unwrap();
    assert_eq!(sim::elapsed(), seconds(1 + 2 + 4));
}

#[sim::test(seeds = 1, cpu = "free")]
async fn retransmission_follows_a_tail_probe_and_doubles() {
    let (peer, mut near, mut far) = start().await;
    net::partition(Host::current(), &peer);
    sim::schedule(seconds(1), net::heal_all);
    near.write_u8(7).await.unwrap();
    assert_eq!(far.read_u8().await.unwrap(), 7);
    assert_eq!(sim::elapsed(), millis(200 + 200 + 400 + 800));
}

#[sim::test(seeds = 1, cpu = "free")]
async fn a_stalled_writer_times_out_and_the_idle_peer_learns_later() {
    let (peer, mut near, mut far) = start().await;
    net::partition(Host::current(), &peer);
    near.write_u8(7).await.unwrap();
    assert_eq!(errno(near.read_u8().await), libc::ETIMEDOUT);
    assert_eq!(sim::elapsed(), millis(200 + 924_600));

    net::heal_all();
    timeout(seconds(60), far.read_u8()).await.unwrap_err();
    far.write_u8(1).await.unwrap();
    assert_eq!(errno(far.read_u8().await), libc::ECONNRESET);
}

#[sim::test(seeds = 1)]
async fn an_idle_connection_survives_any_partition() {
    let (peer, mut near, mut far) = start().await;
    net::partition(Host::current(), &peer);
    sim::sleep(seconds(3000)).await;
    net::heal(Host::current(), &peer);
    near.write_u8(7).await.unwrap();
    assert_eq!(far.read_u8().await.unwrap(), 7);
}

#[sim::test(seeds = 1)]
async fn without_acknowledgements_data_arrives_and_the_writer_still_times_out() {
    let (peer, mut near, mut far) = start().await;
    net::partition_one_way(&peer, Host::current());
    near.write_u8(7).await.unwrap();
    assert_eq!(far.read_u8().await.unwrap(), 7);
    assert_eq!(errno(near.read_u8().await), libc::ETIMEDOUT);
}

#[sim::test(seeds = 1, cpu = "free")]
async fn keep_alive_finds_a_silent_peer_and_spares_a_living_one() {
    let (peer, mut near, _far) = start().await;
    let probes =
        TcpKeepalive::new().with_time(seconds(10)).with_interval(seconds(2)).with_retries(3);
    SockRef::from(&near).set_tcp_keepalive(&probes).unwrap();
    timeout(seconds(105), near.read_u8()).await.unwrap_err();
    net::partition(Host::current(), &peer);
    assert_eq!(errno(near.read_u8().await), libc::ETIMEDOUT);
    assert_eq!(sim::elapsed(), seconds(110 + 3 * 2));
}

#[sim::test(seeds = 1, cpu = "free")]
async fn a_user_timeout_shortens_the_wait() {
    let (peer, mut near, _far) = start().await;
    SockRef::from(&near).set_tcp_user_timeout(Some(seconds(5))).unwrap();
    net::partition(Host::current(), &peer);
    near.write_u8(7).await.unwrap();
    assert_eq!(errno(near.read_u8().await), libc::ETIMEDOUT);
    // Linux counts from the first timeout, which follows the probe of the tail.
    assert_eq!(sim::elapsed(), millis(200 + 200) + seconds(5));
}

#[sim::test(seeds = 1, cpu = "free")]
async fn a_user_timeout_shortens_a_connect() {
    let (peer, ..) = start().await;
    net::partition(Host::current(), &peer);
    let socket = TcpSocket::new_v4().unwrap();
    SockRef::from(&socket).set_tcp_user_timeout(Some(seconds(5))).unwrap();
    assert_eq!(errno(socket.connect((peer.ip(), 80).into()).await), libc::ETIMEDOUT);
    assert_eq!(sim::elapsed(), seconds(5));
}

#[sim::test(seeds = 1)]
async fn a_closed_socket_waits_minutes_for_a_reader_and_no_longer() {
    for (wait, is_whole) in [(300, true), (330, false)] {
        let (mut near, mut far) = connect_to(&sim::host(&format!("p{wait}")).start()).await;
        near.write_all(&[1; 150_000]).await.unwrap();
        drop(near);
        sim::sleep(seconds(wait)).await;
        let outcome = far.read_to_end(&mut Vec::new()).await.map_err(|error| error.raw_os_error());
        assert_eq!(outcome, if is_whole { Ok(150_000) } else { Err(Some(libc::ECONNRESET)) });
    }
}

#[sim::test(seeds = 1)]
async fn buffers_grow_with_a_transfer_unless_they_were_chosen() {
    let (peer, ..) = start().await;
    net::all_links().latency(millis(5));
    for is_chosen in [false, true] {
        let (mut near, mut far) = connect_to(&peer).await;
        if is_chosen {
            SockRef::from(&near).set_send_buffer_size(50_000).unwrap();
            SockRef::from(&far).set_recv_buffer_size(50_000).unwrap();
        }
        let (data, mut buffer) = (vec![1; 2 << 20], vec![0; 2 << 20]);
        tokio::try_join!(near.write_all(&data), far.read_exact(&mut buffer)).unwrap();
        let sizes =
            [SockRef::from(&near).send_buffer_size(), SockRef::from(&far).recv_buffer_size()];
        for size in sizes.map(Result::unwrap) {
            assert!(if is_chosen { size == 100_000 } else { size > 1 << 20 }, "{size}");
        }
    }
}

#[sim::test(seeds = 1, time_limit = "2h")]
async fn a_slow_reader_is_waited_for_even_if_its_window_update_is_lost() {
    let (peer, mut near, mut far) = start().await;
    let writer = sim::spawn(async move { near.write_all(&vec![1; 4 << 20]).await });
    sim::sleep(seconds(3000)).await;
    assert!(!writer.is_finished());
    net::partition(Host::current(), &peer);
    sim::schedule(seconds(1), net::heal_all);
    assert_eq!(far.read_to_end(&mut Vec::new()).await.unwrap(), 4 << 20);
}

#[sim::test(seeds = 1, cpu = "free")]
async fn a_lingering_close_waits_for_the_acknowledgement() {
    let (_, mut near, _far) = start().await;
    net::all_links().latency(millis(100));
    SockRef::from(&near).set_linger(Some(seconds(5))).unwrap();
    near.write_u8(7).await.unwrap();
    drop(near);
    assert_eq!(sim::elapsed(), millis(200));
}

#[sim::test(seeds = 1)]
async fn time_wait_lasts_a_minute() {
    let (_, near, far) = start().await;
    let address = near.local_addr().unwrap();
    drop(near);
    sim::sleep(millis(1)).await;
    drop(far);
    sim::sleep(seconds(59)).await;
    assert_eq!(errno(TcpSocket::new_v4().unwrap().bind(address)), libc::EADDRINUSE);
    sim::sleep(seconds(2)).await;
    TcpSocket::new_v4().unwrap().bind(address).unwrap();
}

#[sim::test(seeds = 1)]
async fn ephemeral_ports_run_out() {
    let sockets: Vec<_> =
        std::iter::from_fn(|| std::net::UdpSocket::bind("0.0.0.0:0").ok()).collect();
    assert_eq!(sockets.len(), 61_000 - 32_768);
    assert_eq!(errno(std::net::UdpSocket::bind("0.0.0.0:0")), libc::EADDRINUSE);
}

#[sim::test(seeds = 1)]
async fn a_reset_ends_both_ends_and_spares_other_links() {
    let (peer, mut near, mut far) = start().await;
    let (mut spared, mut other) = connect_to(&sim::host("other").start()).await;
    net::reset_connections(Host::current(), &peer);
    assert_eq!(errno(near.read_u8().await), libc::ECONNRESET);
    assert_eq!(errno(far.write_u8(1).await), libc::ECONNRESET);
    spared.write_u8(7).await.unwrap();
    assert_eq!(other.read_u8().await.unwrap(), 7);
    connect_to(&peer).await;
}
