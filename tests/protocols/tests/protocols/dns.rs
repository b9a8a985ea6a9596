//! hickory, which reads `/etc/resolv.conf` and speaks DNS itself.

use std::net::IpAddr;

use hickory_resolver::Resolver;

use crate::{Result, SECOND};

#[sim::test(seeds = 4)]
async fn hickory_finds_hosts_and_follows_a_name() -> Result {
    let [a, b] = ["a", "b"].map(|name| sim::host(name).start());
    let resolver = Resolver::builder_tokio()?.build();
    let look_up = async |name: &str| -> Result<Vec<IpAddr>> {
        Ok(resolver.lookup_ip(name).await?.iter().collect())
    };
    assert_eq!(look_up("A").await?, [a.ip()]);
    assert_eq!(resolver.reverse_lookup(b.ip()).await?.iter().next().unwrap().to_string(), "b.");

    let name = sim::net::name("db.example.com").point_to([&b, &a]);
    assert_eq!(look_up("db.example.com").await?, [b.ip(), a.ip()]);
    sim::sleep(SECOND).await;
    name.fail();
    look_up("db.example.com").await.unwrap_err();
    assert!(resolver.lookup_ip("nobody").await.unwrap_err().is_nx_domain());
    Ok(())
}
