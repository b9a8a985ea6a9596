//! UDP between hosts.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::fd::AsRawFd;

use sim::net;
use tokio::net::UdpSocket;

use crate::support::{drain, errno, millis, set_int, udp_on};

/// Sends the numbers below 1,000 to another host, a millisecond apart, and returns what arrives.
async fn send_numbers() -> Vec<u16> {
    let peer = sim::host("peer").start();
    let receiver = udp_on(&peer, "0.0.0.0:9").await;
    let received = peer.spawn(async move { drain(&receiver).await });
    let sender = UdpSocket::bind("0.0.0.0:0").await.unwrap();
    for number in 0..1000_u16 {
        sender.send_to(&number.to_be_bytes(), (peer.ip(), 9)).await.unwrap();
        sim::sleep(millis(1)).await;
    }
    received.await.unwrap().iter().map(|bytes| u16::from_be_bytes([bytes[0], bytes[1]])).collect()
}

#[sim::test(seeds = 1)]
async fn a_healthy_link_delivers_everything() {
    assert_eq!(send_numbers().await, Vec::from_iter(0..1000));
}

#[sim::test(seeds = 2)]
async fn loss_drops_its_share() {
    net::all_links().loss(0.3);
    let count = send_numbers().await.len();
    assert!((640..760).contains(&count), "{count}");
}

#[sim::test(seeds = 2)]
async fn duplication_repeats_its_share() {
    net::all_links().duplicate(0.3);
    let mut numbers = send_numbers().await;
    assert!((1240..1360).contains(&numbers.len()), "{}", numbers.len());
    numbers.dedup();
    assert_eq!(numbers, Vec::from_iter(0..1000));
}

#[sim::test(seeds = 2)]
async fn jitter_reorders() {
    net::all_links().jitter(millis(5));
    let mut numbers = send_numbers().await;
    assert!(!numbers.is_sorted());
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..1000));
}

#[sim::test(seeds = 1, cpu = "free")]
async fn a_closed_port_refuses_after_a_round_trip() {
    let peer = sim::host("peer").start();
    net::all_links().latency(millis(10));
    let socket = std::net::UdpSocket::bind("0.0.0.0:0").unwrap();
    socket.connect((peer.ip(), 9)).unwrap();
    socket.send(b"x").unwrap();
    assert_eq!(errno(socket.recv(&mut [0])), libc::ECONNREFUSED);
    assert_eq!(sim::elapsed(), millis(20));
}

#[sim::test(seeds = 1)]
async fn a_broadcast_reaches_every_host_on_this_side() {
    let [near, far] = ["near", "far"].map(|name| sim::host(name).start());
    let me = sim::Host::current();
    net::partition(&me, &far);
    let mut sockets = Vec::new();
    for host in [&me, &near, &far] {
        sockets.push(udp_on(host, "0.0.0.0:9").await);
    }
    sockets[0].set_broadcast(true).unwrap();
    sockets[0].send_to(b"x", "255.255.255.255:9").await.unwrap();
    for (socket, count) in sockets.iter().zip([1, 1, 0]) {
        assert_eq!(drain(socket).await.len(), count);
    }
}

#[sim::test(seeds = 1)]
async fn a_multicast_reaches_members_while_they_are_members() {
    let (group, any) = (Ipv4Addr::new(239, 1, 2, 3), Ipv4Addr::UNSPECIFIED);
    let member = udp_on(&sim::host("member").start(), "0.0.0.0:9").await;
    let outsider = udp_on(&sim::host("outsider").start(), "0.0.0.0:9").await;
    let sender = UdpSocket::bind("0.0.0.0:9").await.unwrap();
    member.join_multicast_v4(group, any).unwrap();
    sender.join_multicast_v4(group, any).unwrap();
    sender.send_to(b"1", (group, 9)).await.unwrap();
    sender.set_multicast_loop_v4(false).unwrap();
    sender.send_to(b"2", (group, 9)).await.unwrap();
    assert_eq!(drain(&member).await.len(), 2);
    assert_eq!(drain(&sender).await, [b"1"]);
    member.leave_multicast_v4(group, any).unwrap();
    sender.send_to(b"3", (group, 9)).await.unwrap();
    assert!(drain(&member).await.is_empty() && drain(&outsider).await.is_empty());
}

#[sim::test(seeds = 1)]
async fn multicast_works_over_ipv6() {
    let group: Ipv6Addr = "ff02::fb".parse().unwrap();
    let member = udp_on(&sim::host("member").start(), "[::]:9").await;
    member.join_multicast_v6(&group, 0).unwrap();
    UdpSocket::bind("[::]:0").await.unwrap().send_to(b"x", (group, 9)).await.unwrap();
    assert_eq!(drain(&member).await, [b"x"]);
}

#[sim::test(seeds = 1)]
async fn connecting_anywhere_shows_the_hosts_own_address() {
    let socket = UdpSocket::bind("0.0.0.0:0").await.unwrap();
    socket.connect("203.0.113.7:53").await.unwrap();
    assert_eq!(socket.local_addr().unwrap().ip(), sim::Host::current().ip());
}

#[sim::test(seeds = 1)]
async fn a_datagram_that_may_not_be_fragmented_must_fit_the_link() {
    let peer = sim::host("peer").start();
    let socket = std::net::UdpSocket::bind("0.0.0.0:0").unwrap();
    set_int(&socket, libc::IPPROTO_IP, libc::IP_MTU_DISCOVER, libc::IP_PMTUDISC_DO).unwrap();
    for mtu in [1500, 9000] {
        let send = |size| socket.send_to(&vec![0; size], (peer.ip(), 9));
        send(mtu - 28).unwrap();
        assert_eq!(errno(send(mtu - 27)), libc::EMSGSIZE);
        net::all_links().mtu(9000);
    }
}

#[sim::test(seeds = 2)]
async fn a_burst_is_merged_for_a_socket_that_asks() {
    let peer = sim::host("peer").start();
    net::all_links().latency(millis(1));
    let receiver = udp_on(&peer, "0.0.0.0:9").await;
    set_int(&receiver, libc::IPPROTO_UDP, libc::UDP_GRO, 1).unwrap();
    let sender = UdpSocket::bind("0.0.0.0:0").await.unwrap();
    for burst in [&["ab", "cd", "e", "fg"][..], &["hi"]] {
        for message in burst {
            sender.send_to(message.as_bytes(), (peer.ip(), 9)).await.unwrap();
        }
        sim::sleep(millis(5)).await;
    }
    assert_eq!(drain(&receiver).await, [&b"abcde"[..], b"fg", b"hi"]);
}

#[sim::test(seeds = 1)]
async fn a_packet_needs_time_to_live_to_leave_its_host_and_its_region() {
    let (group, mut members) = (Ipv4Addr::new(239, 1, 2, 3), Vec::new());
    for (name, region) in [("paris", "eu"), ("rome", "eu"), ("boston", "us")] {
        members
            .push(udp_on(&sim::host(name).region(net::region(region)).start(), "0.0.0.0:9").await);
        members.last().unwrap().join_multicast_v4(group, Ipv4Addr::UNSPECIFIED).unwrap();
    }
    for hops in [0, 1, 2] {
        members[0].set_multicast_ttl_v4(hops).unwrap();
        members[0].send_to(b"x", (group, 9)).await.unwrap();
    }
    members[0].set_broadcast(true).unwrap();
    members[0].send_to(b"x", "255.255.255.255:9").await.unwrap();
    for (member, count) in members.iter().zip([4, 3, 1]) {
        assert_eq!(drain(member).await.len(), count);
    }
}

#[sim::test(seeds = 1)]
async fn a_socket_that_is_bound_to_an_interface_uses_no_other() {
    let peer = sim::host("peer").start();
    let bound_to = |device: &str| {
        let socket =
            socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::DGRAM, None).unwrap();
        socket.bind_device(Some(device.as_bytes())).unwrap();
        assert_eq!(socket.device().unwrap().unwrap(), device.as_bytes());
        socket.bind(&std::net::SocketAddr::from(([0; 4], 9)).into()).unwrap();
        socket.set_nonblocking(true).unwrap();
        UdpSocket::from_std(socket.into()).unwrap()
    };
    let ([local, outer], far) = (["lo", "eth0"].map(bound_to), udp_on(&peer, "0.0.0.0:9").await);
    far.send_to(b"far", (sim::Host::current().ip(), 9)).await.unwrap();
    for (socket, name) in [(&local, b"local"), (&outer, b"outer")] {
        socket.send_to(name, "127.0.0.1:9").await.unwrap();
        socket.send_to(name, (peer.ip(), 9)).await.unwrap();
    }
    assert_eq!(drain(&local).await, [b"local"]);
    assert_eq!(drain(&outer).await, [b"far"]);
    assert_eq!(drain(&far).await, [b"outer"]);
}

/// Linux takes as many behind a `tbf` queue, besides the burst that leaves at once.
#[sim::test(seeds = 1, cpu = "free")]
async fn a_slow_link_fills_the_send_buffer() {
    let peer = sim::host("peer").start();
    net::all_links().bandwidth(100_000);
    for (size, fitting) in [(100, 256), (500, 167), (1400, 93), (8000, 16), (60_000, 3)] {
        let socket = std::net::UdpSocket::bind("0.0.0.0:0").unwrap();
        socket.set_nonblocking(true).unwrap();
        let send = || socket.send_to(&vec![0; size], (peer.ip(), 9));
        assert_eq!((0..1000).take_while(|_| send().is_ok()).count(), fitting, "{size} B");
        assert_eq!(errno(send()), libc::EAGAIN);
        let start = sim::elapsed();
        socket.set_nonblocking(false).unwrap();
        send().unwrap();
        let share = (sim::elapsed() - start).as_secs_f64() * 100_000.0 / (size * fitting) as f64;
        assert!((0.5..0.7).contains(&share), "{size} B went on after {share} of the queue");
        sim::sleep(millis(3000)).await;
    }
}

#[sim::test(seeds = 1)]
async fn a_senders_bandwidth_holds_it_back_and_a_receivers_drops() {
    for (slow, is_lossless) in [("sender", true), ("receiver", false)] {
        let ends = ["sender", "receiver"].map(|end| sim::host(&format!("{end}-{slow}")).start());
        ends[usize::from(slow == "receiver")].set_bandwidth(1_000_000);
        let (sender, ip) = (udp_on(&ends[0], "0.0.0.0:0").await, ends[1].ip());
        let receiver = udp_on(&ends[1], "0.0.0.0:9").await;
        ends[0].spawn(async move {
            for _ in 0..1500 {
                sender.send_to(&[0; 1400], (ip, 9)).await.unwrap();
            }
        });
        assert_eq!(drain(&receiver).await.len() == 1500, is_lossless, "a slow {slow}");
    }
}

/// `recvmmsg(2)` lists this among its bugs.
#[sim::test(seeds = 1)]
async fn the_timeout_of_a_batch_is_noticed_only_when_a_datagram_comes() {
    let socket = std::net::UdpSocket::bind("127.0.0.1:9").unwrap();
    let sender = socket.try_clone().unwrap();
    std::thread::spawn(move || {
        for _ in 0..2 {
            sender.send_to(b"x", "127.0.0.1:9").unwrap();
            std::thread::sleep(millis(5000));
        }
    });
    // SAFETY: zeroes are headers that have no buffers.
    let count = unsafe {
        let mut headers: [libc::mmsghdr; 3] = std::mem::zeroed();
        let mut timeout = libc::timespec { tv_sec: 1, tv_nsec: 0 };
        libc::recvmmsg(socket.as_raw_fd(), headers.as_mut_ptr(), 3, 0, &mut timeout)
    };
    assert_eq!((count, sim::elapsed().as_secs()), (2, 5));
}
