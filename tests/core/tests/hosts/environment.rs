//! Each host's environment variables.

use std::env;

use crate::failure_of;

async fn role(host: &sim::Host) -> Option<String> {
    host.spawn(async { env::var("ROLE").ok() }).await.unwrap()
}

#[test]
fn each_host_sees_its_own_and_not_the_real_ones() {
    let run = sim::Builder::new().run(|| async {
        let leader = sim::host("a").env("ROLE", "leader").start();
        let follower = sim::host("b").env("ROLE", "leader").env("ROLE", "x=y z").start();
        assert_eq!(role(&leader).await.unwrap(), "leader");
        assert_eq!(role(&follower).await.unwrap(), "x=y z");
        assert_eq!(role(&sim::host("c").start()).await, None);
        assert_eq!(env::var_os("ROLE"), None);
        assert!(env::var_os("CARGO_PKG_NAME").is_some());
        assert_eq!(leader.spawn(async { env::var_os("CARGO_PKG_NAME") }).await.unwrap(), None);
    });
    run.unwrap();
}

#[sim::test(seeds = 2)]
async fn listing_them_shows_the_hosts_own() {
    let listed = || env::vars().find(|(name, _)| name == "ROLE").map(|(_, value)| value);
    let list_twice = move || async move {
        let before = listed();
        std::thread::sleep(crate::MS);
        (before, std::thread::spawn(listed).join().unwrap())
    };
    let tasks = ["a", "b"]
        .map(|name| (name, sim::host(name).env("ROLE", name).start().spawn(list_twice())));
    for (name, task) in tasks {
        assert_eq!(task.await.unwrap(), (Some(name.to_owned()), Some(name.to_owned())));
    }
    assert_eq!(listed(), None);
}

#[sim::test(seeds = 1)]
async fn what_a_host_sets_is_its_own_until_it_restarts() {
    // SAFETY: simulated threads run one at a time.
    unsafe { env::set_var("ROLE", "inherited") };
    let (a, b) = (sim::host("a").start(), sim::host("b").start());
    // SAFETY: as above.
    a.spawn(async { unsafe { env::set_var("ROLE", "changed") } }).await.unwrap();
    assert_eq!(
        (role(&a).await.unwrap(), role(&b).await.unwrap()),
        ("changed".into(), "inherited".into())
    );
    // SAFETY: as above.
    b.spawn(async { unsafe { env::remove_var("ROLE") } }).await.unwrap();
    assert_eq!((role(&b).await, env::var("ROLE").unwrap()), (None, "inherited".into()));
    a.restart();
    assert_eq!(role(&a).await.unwrap(), "inherited");
}

#[test]
fn an_unusable_name_or_value_is_refused() {
    for (name, value, quoted) in
        [("", "x", r#""""#), ("A=B", "x", r#""A=B""#), ("A", "\0", r#""\0""#)]
    {
        let report = failure_of(|| async move { sim::host("db").env(name, value).start() });
        assert!(report.contains(quoted) && report.contains("environment variable"), "{report}");
    }
}

#[sim::test(seeds = 1)]
async fn a_host_has_a_few_variables_and_what_the_test_sets() {
    let host = sim::host("db").start();
    // SAFETY: simulated threads run one at a time.
    unsafe { env::set_var("ROLE", "late") };
    let mut all = host.spawn(async { env::vars().collect::<Vec<_>>() }).await.unwrap();
    all.retain(|(name, _)| !name.starts_with("RUST_"));
    let names: Vec<_> = all.iter().map(|(name, _)| name.as_str()).collect();
    assert_eq!(names, ["PATH", "HOME", "LANG", "TZ", "HOSTNAME", "ROLE"]);
    assert_eq!([&all[3].1, &all[4].1, &all[5].1], ["UTC", "db", "late"]);
}

#[sim::test(seeds = 1)]
async fn each_host_has_its_own_time_zone() {
    // SAFETY: zeroes are a valid date, and both pointers are to locals.
    let hour = || unsafe {
        let mut date = std::mem::zeroed();
        (*libc::localtime_r(&0, &mut date)).tm_hour
    };
    let (east, plain) = (sim::host("east").env("TZ", "JST-9").start(), sim::host("plain").start());
    for (host, expected) in [(&east, 9), (&plain, 0), (&east, 9)] {
        assert_eq!(host.spawn(async move { hour() }).await.unwrap(), expected);
    }
}
