//! Bandwidth, groups, regions and holds.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use sim::{Host, net};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::support::{connect_to, drain, millis, seconds, udp_on};

const MEGABYTE: u64 = 1_000_000;

/// Moves `megabytes` along each flow at once, and returns when each ended, in seconds.
async fn race(megabytes: u64, flows: Vec<(TcpStream, TcpStream)>) -> Vec<f64> {
    let start = sim::elapsed();
    let begin = |(mut writer, mut reader): (TcpStream, TcpStream)| {
        sim::spawn(
            async move { writer.write_all(&vec![1; (megabytes * MEGABYTE) as usize]).await },
        );
        sim::spawn(async move {
            let mut buffer = vec![0; 1 << 16];
            while reader.read(&mut buffer).await.unwrap() > 0 {}
            (sim::elapsed() - start).as_secs_f64()
        })
    };
    let mut ends = Vec::new();
    for flow in flows.into_iter().map(begin).collect::<Vec<_>>() {
        ends.push(flow.await.unwrap());
    }
    ends
}

#[track_caller]
fn assert_all_near(ends: &[f64], expected: f64) {
    println!("{ends:?}");
    assert!(ends.iter().all(|end| (end / expected - 1.0).abs() < 0.03), "{ends:?}");
}

/// How long a datagram takes from one host to another, if it gets there.
async fn trip(from: &Host, to: &Host) -> Option<Duration> {
    let (sender, receiver) = (udp_on(from, "0.0.0.0:0").await, udp_on(to, "0.0.0.0:9").await);
    let start = sim::elapsed();
    sender.send_to(b"x", (to.ip(), 9)).await.unwrap();
    timeout(seconds(1), receiver.recv(&mut [0])).await.ok().map(|_| sim::elapsed() - start)
}

#[sim::test(seeds = 1)]
async fn ten_megabytes_at_one_a_second_take_ten_seconds() {
    let peer = sim::host("peer").start();
    net::link(Host::current(), &peer).bandwidth(MEGABYTE);
    assert_all_near(&race(10, vec![connect_to(&peer).await]).await, 10.0);
}

#[sim::test(seeds = 1)]
async fn a_long_fat_link_is_kept_full() {
    let peer = sim::host("peer").start();
    net::all_links().bandwidth(10 * MEGABYTE).latency(millis(50));
    // Slow start takes seven round trips to fill it, and carries 1.8 MB meanwhile.
    assert_all_near(&race(50, vec![connect_to(&peer).await]).await, 0.05 + 0.7 + 4.82);
}

#[sim::test(seeds = 1)]
async fn two_flows_share_a_link() {
    let peer = sim::host("peer").start();
    net::all_links().bandwidth(MEGABYTE);
    assert_all_near(&race(5, vec![connect_to(&peer).await, connect_to(&peer).await]).await, 10.0);
}

#[sim::test(seeds = 1)]
async fn each_direction_has_its_own_bandwidth() {
    let peer = sim::host("peer").start();
    net::all_links().bandwidth(MEGABYTE);
    let (outbound, (near, far)) = (connect_to(&peer).await, connect_to(&peer).await);
    assert_all_near(&race(2, vec![outbound, (far, near)]).await, 2.0);
}

#[sim::test(seeds = 1)]
async fn a_hosts_links_share_its_limit() {
    let [a, b] = ["a", "b"].map(|name| sim::host(name).start());
    Host::current().set_bandwidth(MEGABYTE);
    assert_all_near(&race(2, vec![connect_to(&a).await, connect_to(&b).await]).await, 4.0);
    let inbound = [connect_to(&a).await, connect_to(&b).await].map(|(near, far)| (far, near));
    assert_all_near(&race(2, inbound.into()).await, 4.0);
}

#[sim::test(seeds = 2, cpu = "free")]
async fn the_default_link_is_a_lan() {
    let trip = trip(&Host::current(), &sim::host("peer").start()).await.unwrap();
    assert!((100..=200).contains(&trip.as_micros()), "{trip:?}");
}

#[sim::test(seeds = 1, cpu = "free")]
async fn the_last_call_that_covers_a_link_wins() {
    let (eu, us) = (net::region("eu"), net::region("us"));
    net::all_links().latency(millis(1));
    net::link(eu, us).latency(millis(40));
    let [paris, rome] = ["paris", "rome"].map(|name| sim::host(name).region(eu).start());
    let ohio = sim::host("ohio").region(net::region("us")).start();
    net::link_one_way(&ohio, &rome).latency(millis(70));
    assert_eq!(trip(&paris, &rome).await, Some(millis(1)));
    assert_eq!(trip(&ohio, &paris).await, Some(millis(40)));
    assert_eq!(trip(&rome, &ohio).await, Some(millis(40)));
    assert_eq!(trip(&ohio, &rome).await, Some(millis(70)));
    net::all_links().latency(millis(2));
    assert_eq!(trip(&ohio, &rome).await, Some(millis(2)));
}

#[sim::test(seeds = 1)]
async fn groups_are_partitioned_and_single_pairs_healed() {
    for size in [2, 20] {
        let hosts: Vec<_> =
            (0..2 * size).map(|n| sim::host(&format!("h{size}-{n}")).start()).collect();
        let (left, right) = hosts.split_at(size);
        net::partition(left, right);
        net::heal(&left[0], &right[0]);
        assert!(trip(&left[0], &left[1]).await.is_some());
        assert!(trip(&right[0], &left[0]).await.is_some());
        assert!(trip(&right[1], &left[0]).await.is_none());
        net::heal_all();
        assert!(trip(&right[1], &left[0]).await.is_some());
    }
}

#[sim::test(seeds = 1)]
async fn a_one_way_partition_leaves_the_other_way_open() {
    let [a, b] = ["a", "b"].map(|name| sim::host(name).start());
    net::partition_one_way(&a, &b);
    assert!(trip(&a, &b).await.is_none() && trip(&b, &a).await.is_some());
    net::heal(&b, &a);
    assert!(trip(&a, &b).await.is_some());
}

#[sim::test(seeds = 2, cpu = "free")]
async fn a_hold_loses_nothing_and_releases_at_once() {
    let (me, peer) = (Host::current(), sim::host("peer").start());
    net::all_links().latency(millis(1));
    let (mut near, mut far) = connect_to(&peer).await;
    let (sender, receiver) = (udp_on(&me, "0.0.0.0:0").await, udp_on(&peer, "0.0.0.0:9").await);
    sender.send_to(b"1", "peer:9").await.unwrap();
    net::hold(&me, &peer);
    sender.send_to(b"2", "peer:9").await.unwrap();
    near.write_u8(7).await.unwrap();
    timeout(seconds(30), far.read_u8()).await.unwrap_err();
    assert!(drain(&receiver).await.is_empty());

    let released = sim::elapsed();
    net::release(&me, &peer);
    assert_eq!(far.read_u8().await.unwrap(), 7);
    assert_eq!(sim::elapsed(), released);
    assert_eq!(drain(&receiver).await, [b"1", b"2"]);
}

#[sim::test(seeds = 1, cpu = "free")]
async fn a_slow_link_queues_a_mebibyte_of_datagrams_and_drops_the_rest() {
    let peer = sim::host("peer").start();
    net::all_links().bandwidth(MEGABYTE);
    let receiver = udp_on(&peer, "0.0.0.0:9").await;
    // One socket alone would block when its send buffer was full.
    for _ in 0..40 {
        let sender = udp_on(&Host::current(), "0.0.0.0:0").await;
        for _ in 0..50 {
            sender.send_to(&[0; 1024], (peer.ip(), 9)).await.unwrap();
        }
    }
    assert_eq!(drain(&receiver).await.len(), 1025);
}

#[test]
fn bad_arguments_are_refused_by_value() {
    let refusal = |call: fn()| sim::Builder::new().run(move || async move { call() }).unwrap_err();
    let cases: [(fn(), &str); 8] = [
        (|| _ = net::all_links().loss(1.5), "`loss` takes a probability from 0 to 1, not 1.5"),
        (|| _ = net::all_links().duplicate(f64::NAN), "not NaN"),
        (|| _ = net::all_links().bandwidth(0), "at least 1 byte a second, not 0"),
        (|| _ = net::all_links().mtu(500), "an MTU is at least 1280 bytes, not 500"),
        (|| _ = sim::host("a").bandwidth(0), "not 0"),
        (|| _ = sim::host("a").address([127, 0, 0, 1]), "cannot have the address 127.0.0.1"),
        (|| _ = sim::host("a").address([10, 192, 0, 9]), "handed out automatically"),
        (|| _ = net::name("db:5432"), "\"db:5432\" is not a name"),
    ];
    for (call, expected) in cases {
        let report = refusal(call).to_string();
        assert!(report.contains(expected), "{report}");
    }
    let outside = catch_unwind(AssertUnwindSafe(net::heal_all)).unwrap_err();
    assert!(outside.downcast_ref::<String>().unwrap().contains("`sim::net::heal_all`"));
}
