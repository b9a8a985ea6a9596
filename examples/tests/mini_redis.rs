//! `mini-redis`, server and client, as published.

use std::io::{self, ErrorKind};
use std::time::Duration;

use mini_redis::client;
use sim_examples::{Error, redis};
use tokio::time::{sleep, timeout};

const DB: &str = "db:6379";
const SECOND: Duration = Duration::from_secs(1);

async fn get(key: &str) -> Result<Option<String>, Error> {
    let value = client::connect(DB).await?.get(key).await?;
    Ok(value.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

async fn set(key: &str, value: &'static str) -> Result<(), Error> {
    client::connect(DB).await?.set(key, value.into()).await
}

#[sim::test]
async fn through_a_partition_and_a_crash() -> Result<(), Error> {
    let db = sim::host("db").boot(redis);
    let (east, west) = (sim::host("east").start(), sim::host("west").start());
    db.listening(6379).await;

    east.spawn(set("colour", "red")).await??;
    assert_eq!(west.spawn(get("colour")).await??.as_deref(), Some("red"));

    sim::net::partition(&east, &db);
    let mut held_up = east.spawn(set("colour", "blue"));
    assert!(timeout(5 * SECOND, &mut held_up).await.is_err(), "east cannot reach the server");
    assert_eq!(west.spawn(get("colour")).await??.as_deref(), Some("red"));

    sim::net::heal(&east, &db);
    held_up.await??;
    assert_eq!(west.spawn(get("colour")).await??.as_deref(), Some("blue"));

    db.crash();
    let refusal = west.spawn(get("colour")).await?.unwrap_err();
    let refusal = refusal.downcast::<io::Error>()?;
    assert_eq!(refusal.kind(), ErrorKind::ConnectionRefused);

    db.restart();
    db.listening(6379).await;
    assert_eq!(west.spawn(get("colour")).await??, None, "mini-redis keeps nothing on disk");
    Ok(())
}

#[sim::test]
async fn a_subscriber_catches_up_after_a_partition_and_sees_a_crash() -> Result<(), Error> {
    let db = sim::host("db").boot(redis);
    let reader = sim::host("reader").start();
    db.listening(6379).await;
    let subscribe = async { client::connect(DB).await?.subscribe(vec!["news".into()]).await };
    let mut subscriber = reader.spawn(subscribe).await??;
    let received = reader.spawn(async move {
        let mut received = Vec::new();
        while let Ok(Some(message)) = subscriber.next_message().await {
            received.push((message.content, sim::elapsed()));
        }
        received
    });

    sim::net::partition(&reader, &db);
    let mut writer = client::connect(DB).await?;
    assert_eq!(writer.publish("news", "one".into()).await?, 1);
    assert_eq!(writer.publish("news", "two".into()).await?, 1);
    sleep(3 * SECOND).await;
    let healed = sim::elapsed();
    sim::net::heal(&reader, &db);
    sleep(10 * SECOND).await;
    db.crash();

    let (messages, times): (Vec<_>, Vec<_>) = received.await?.into_iter().unzip();
    assert_eq!(messages, ["one", "two"]);
    assert!(times.iter().all(|time| *time > healed));
    Ok(())
}

#[sim::test(time_limit = "2d")]
async fn a_key_expires_after_a_day_of_virtual_time() -> Result<(), Error> {
    const DAY: Duration = Duration::from_secs(24 * 60 * 60);
    sim::host("db").boot(redis).listening(6379).await;
    client::connect(DB).await?.set_expires("ticket", "valid".into(), DAY).await?;

    sleep(DAY - SECOND).await;
    assert_eq!(get("ticket").await?.as_deref(), Some("valid"));
    sleep(2 * SECOND).await;
    assert_eq!(get("ticket").await?, None);
    Ok(())
}
