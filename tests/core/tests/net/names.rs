//! Names, and services that no host provides.

use std::net::{IpAddr, ToSocketAddrs};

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
        let bind = async {
            (TcpListener::bind("127.0.0.1:80").await, std::net::UdpSocket::bind("127.0.0.1:53"))
        };
        let _bound = db.spawn(bind).await.unwrap();
        std::net::UdpSocket::bind("0.0.0.0:0").unwrap().send_to(b"?", "db:53").unwrap();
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
