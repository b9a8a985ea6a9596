//! A race and a compute bug, both found with default settings. `demo.sh` shows them.

use std::time::Duration;

use reqwest::Client;
use sim_examples::{Error, tickets};

async fn open(arguments: &[&str]) -> Result<Client, Error> {
    sim::host("office").args(arguments).main(tickets::main).listening(80).await;
    Ok(Client::builder().no_proxy().build()?)
}

async fn each_seat_is_sold_once(arguments: &[&str]) -> Result<(), Error> {
    let client = open(arguments).await?;
    for seat in 0..20 {
        let buy = || client.post(format!("http://office/seats/{seat}")).send();
        let (one, other) = tokio::try_join!(buy(), buy())?;
        assert!(one.status() != other.status(), "seat {seat} was sold twice");
    }
    Ok(())
}

async fn logins_leave_it_healthy(arguments: &[&str]) -> Result<(), Error> {
    let client = open(arguments).await?;
    for _ in 0..2 {
        tokio::spawn(client.post("http://office/logins/secret").send());
    }
    sim::sleep(Duration::from_millis(20)).await;
    let start = sim::elapsed();
    client.get("http://office/health").send().await?;
    let took = sim::elapsed() - start;
    assert!(took < Duration::from_millis(40), "the health check took {took:.0?}");
    Ok(())
}

#[sim::test]
async fn the_office_sells_each_seat_once() -> Result<(), Error> {
    each_seat_is_sold_once(&[]).await
}

#[sim::test(seeds = 2)]
async fn the_office_stays_healthy_during_logins() -> Result<(), Error> {
    logins_leave_it_healthy(&[]).await
}

#[sim::test]
#[ignore = "fails on purpose, on some seeds"]
async fn the_buggy_office_sells_each_seat_once() -> Result<(), Error> {
    each_seat_is_sold_once(&["--buggy"]).await
}

#[sim::test]
#[ignore = "fails on purpose"]
async fn the_buggy_office_stays_healthy_during_logins() -> Result<(), Error> {
    logins_leave_it_healthy(&["--buggy"]).await
}

#[sim::test(seeds = 64)]
#[should_panic(expected = "was sold twice")]
async fn the_race_is_found() {
    each_seat_is_sold_once(&["--buggy"]).await.unwrap();
}

#[sim::test]
#[should_panic(expected = "the health check took")]
async fn the_compute_bug_is_found() {
    logins_leave_it_healthy(&["--buggy"]).await.unwrap();
}
