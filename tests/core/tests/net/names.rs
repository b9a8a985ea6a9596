//! Names, and services that no host provides.

use std::net::{IpAddr, ToSocketAddrs, UdpSocket};

use sim::net;
use tokio::net::{TcpListener, TcpStream, lookup_host};

use crate::support::seconds;

async fn look_up(name: &str) -> Result<Vec<IpAddr>, String> {
    let found = lookup_host((name, 80)).await.map_err(|error| error.to_string())?;
    Ok(found.map(|address| address.ip()).collect())
}

#[sim::test(seeds = 1)]
async fn a_name_resolves_however_it_is_typed_and_while_the_host_is_down() {
    let db = sim::host("db").start();
    db.power_cut();
    for name in ["db", "DB", "db."] {
        assert_eq!(look_up(name).await, Ok(vec![db.ip()]));
    }
}

#[sim::test(seeds = 1, cpu = "free")]
async fn a_name_can_move_fail_be_slow_and_go() {
    let [a, b] = ["a", "b"].map(|name| sim::host(name).start());
    let name = net::name("Leader").point_to(&a);
    assert_eq!(look_up("leader").await, Ok(vec![a.ip()]));
    name.point_to([&b, &a]).delay(seconds(3));
    assert_eq!(look_up("leader").await, Ok(vec![b.ip(), a.ip()]));
    assert_eq!(sim::elapsed(), seconds(3));
    name.heal().fail();
    assert!(look_up("leader").await.unwrap_err().contains("Temporary failure"));
    name.heal().remove();
    assert!(look_up("leader").await.unwrap_err().contains("not known"));
    assert_eq!(sim::elapsed(), seconds(3));
}

/// Asks the name server for records of `kind`. Returns the reply's code, and its records' data.
fn query(name: &str, kind: u8) -> (u8, Vec<Vec<u8>>) {
    let mut query = vec![0, 9, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0];
    name.split('.')
        .for_each(|label| query.extend([&[label.len() as u8], label.as_bytes()].concat()));
    query.extend([0, 0, kind, 0, 1]);
    let (socket, mut reply) = (UdpSocket::bind("0.0.0.0:0").unwrap(), [0; 512]);
    let settings = std::fs::read_to_string("/etc/resolv.conf").unwrap();
    let server = settings.lines().find_map(|line| line.strip_prefix("nameserver ")).unwrap();
    socket.connect((server, 53)).unwrap();
    socket.send(&query).unwrap();
    let size = socket.recv(&mut reply).unwrap();
    let mut rest = &reply[query.len()..size];
    let record = |_| rest.split_off(..12 + usize::from(rest[11])).unwrap()[12..].to_vec();
    (reply[3] & 15, (0..reply[7]).map(record).collect())
}

#[sim::test(seeds = 1, cpu = "free")]
async fn the_name_server_knows_the_same_names() {
    const A: u8 = 1;
    const PTR: u8 = 12;
    const AAAA: u8 = 28;
    let db = sim::host("db").address([10, 0, 0, 5]).start();
    let _own_server = UdpSocket::bind("0.0.0.0:53").unwrap();
    assert_eq!(query("DB", A), (0, vec![vec![10, 0, 0, 5]]));
    assert_eq!(query("db", AAAA), (0, vec![]));
    assert_eq!(query("5.0.0.10.in-addr.arpa", PTR), (0, vec![b"\x02db\0".into()]));
    assert_eq!(query("db.example.com", A), (3, vec![]));
    let name = net::name("db.example.com").point_to(&db).delay(seconds(3));
    assert_eq!(query("db.example.com", A), (0, vec![vec![10, 0, 0, 5]]));
    assert_eq!(sim::elapsed(), seconds(3));
    name.fail();
    assert_eq!(query("db.example.com", A), (2, vec![]));
}

#[test]
fn the_report_explains_a_refusal_on_loopback_only_if_nothing_ever_listened() {
    let failure = sim::Builder::new().run(|| async {
        drop(TcpListener::bind("127.0.0.1:80").await);
        TcpStream::connect("127.0.0.1:80").await.unwrap_err();
        TcpStream::connect("127.0.0.1:5432").await.unwrap();
    });
    let report = failure.unwrap_err().to_string();
    assert!(report.contains("refused at 127.0.0.1:5432, where nothing has listened"), "{report}");
    assert!(!report.contains("127.0.0.1:80"), "{report}");
}

#[sim::test(seeds = 1)]
async fn a_fake_stands_in_by_name_and_by_address() {
    let fake = sim::host("fake").address([10, 0, 0, 5]).start();
    let listener = fake.spawn(TcpListener::bind("0.0.0.0:5432")).await.unwrap().unwrap();
    net::name("db.prod.example.com").point_to(&fake);
    for address in ["db.prod.example.com:5432", "10.0.0.5:5432"] {
        let client = TcpStream::connect(address).await.unwrap();
        assert_eq!(listener.accept().await.unwrap().1, client.local_addr().unwrap());
    }
}

#[test]
fn the_report_names_a_port_that_is_bound_only_on_loopback() {
    let failure = sim::Builder::new().run(|| async {
        let db = sim::host("db").start();
        let bind =
            async { (TcpListener::bind("127.0.0.1:80").await, UdpSocket::bind("127.0.0.1:53")) };
        let _bound = db.spawn(bind).await.unwrap();
        UdpSocket::bind("0.0.0.0:0").unwrap().send_to(b"?", "db:53").unwrap();
        TcpStream::connect("db:80").await.unwrap();
    });
    let report = failure.unwrap_err().to_string();
    for port in [80, 53] {
        let remark =
            format!(r#"host "db" refused another on port {port}, which it has bound only"#);
        assert!(report.contains(&remark), "{report}");
    }
}

#[test]
fn the_report_names_what_no_host_has() {
    let failure = sim::Builder::new().run(|| async {
        "db.prod.example.com:5432".to_socket_addrs().unwrap_err();
        std::net::TcpStream::connect("203.0.113.7:5432").unwrap();
    });
    let report = failure.unwrap_err().to_string();
    assert!(report.contains(r#"looked up "db.prod.example.com", a name that no host"#), "{report}");
    assert!(
        report.contains("tried to reach 203.0.113.7:5432, an address that no host"),
        "{report}"
    );
}

#[sim::test(seeds = 1)]
async fn a_host_lists_its_own_interfaces() {
    let mut found = Vec::new();
    // SAFETY: the list is read only until it is freed, and each entry has an address.
    unsafe {
        let mut list = std::ptr::null_mut();
        assert_eq!(libc::getifaddrs(&mut list), 0);
        for entry in std::iter::successors(list.as_ref(), |entry| entry.ifa_next.as_ref()) {
            if i32::from((*entry.ifa_addr).sa_family) == libc::AF_INET {
                let ip = (*entry.ifa_addr.cast::<libc::sockaddr_in>()).sin_addr.s_addr;
                found.push((libc::if_nametoindex(entry.ifa_name), IpAddr::from(ip.to_ne_bytes())));
            }
        }
        libc::freeifaddrs(list);
    }
    assert_eq!(found, [(1, [127, 0, 0, 1].into()), (2, sim::Host::current().ip())]);
}

#[sim::test(seeds = 1)]
async fn hosts_differ_in_which_address_of_localhost_comes_first() {
    let first = async || tokio::net::lookup_host("localhost:80").await.unwrap().next().unwrap();
    let mut seen = std::collections::BTreeSet::new();
    for number in 0..32 {
        let host = sim::host(&format!("h{number}")).start();
        let [once, again] =
            host.spawn(async move { [first().await, first().await] }).await.unwrap();
        assert_eq!(once, again);
        seen.insert(once.to_string());
    }
    assert_eq!(Vec::from_iter(seen), ["127.0.0.1:80", "[::1]:80"]);
}

#[cfg(feature = "hickory")]
#[sim::test(seeds = 4)]
async fn hickory_finds_the_name_server_and_hears_of_changes() {
    let [db, spare, app] = ["db", "spare", "app"].map(|name| sim::host(name).start());
    let checks = app.spawn(async move {
        let resolver = hickory_resolver::Resolver::builder_tokio().unwrap().build();
        let find = async |name| resolver.lookup_ip(name).await.map(Vec::from_iter);
        assert_eq!(find("db").await.unwrap(), [db.ip()]);
        assert!(find("db.example.com").await.unwrap_err().is_nx_domain());
        let name = resolver.reverse_lookup(db.ip()).await.unwrap();
        assert_eq!(name.iter().next().unwrap().to_string(), "db.");

        sim::net::name("db").point_to(&spare);
        sim::sleep(std::time::Duration::from_millis(1)).await;
        assert_eq!(find("db").await.unwrap(), [spare.ip()]);
        sim::net::name("db").fail();
        sim::sleep(std::time::Duration::from_millis(1)).await;
        assert!(!find("db").await.unwrap_err().is_nx_domain());
    });
    checks.await.unwrap();
}
