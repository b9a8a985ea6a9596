//! An `axum` server in front of redis, called by host name with `reqwest`.

use std::sync::Arc;
use std::time::Duration;

use axum::{Router, routing::get};
use reqwest::{Client, StatusCode};
use sim_examples::bank::{self, Storage};
use sim_examples::{Error, redis};
use sim_tests::rerun::Rerun;
use tokio::net::TcpListener;
use tokio::sync::Mutex;

const PATIENCE: Duration = Duration::from_secs(2);

fn client() -> reqwest::Result<Client> {
    Client::builder().no_proxy().timeout(PATIENCE).build()
}

async fn deposit(client: Client, number: u64, amount: u64) -> reqwest::Result<()> {
    let reply = client.put(format!("http://bank/deposits/{number}/{amount}")).send().await?;
    reply.error_for_status().map(drop)
}

async fn balance(client: Client) -> reqwest::Result<String> {
    client.get("http://bank/balance").send().await?.error_for_status()?.text().await
}

#[sim::test]
async fn through_a_partition_and_a_crash() -> Result<(), Error> {
    let db = sim::host("db").boot(redis);
    let bank = sim::host("bank").cores(2).boot(|| bank::serve("db:6379", Storage::OneKey));
    let (phone, laptop) = (sim::host("phone").start(), sim::host("laptop").start());
    db.listening(6379).await;
    bank.listening(80).await;
    // A client pools its connections, so each host has its own.
    let (on_phone, on_laptop) = (client()?, client()?);

    phone.spawn(deposit(on_phone.clone(), 1, 30)).await??;
    assert_eq!(laptop.spawn(balance(on_laptop.clone())).await??, "30");

    sim::net::partition(&phone, &bank);
    let cut_at = sim::elapsed();
    assert!(phone.spawn(deposit(on_phone.clone(), 2, 12)).await?.unwrap_err().is_timeout());
    assert!(sim::elapsed() - cut_at >= PATIENCE);
    assert_eq!(laptop.spawn(balance(on_laptop.clone())).await??, "30");

    sim::net::heal(&phone, &bank);
    phone.spawn(deposit(on_phone.clone(), 2, 12)).await??;
    assert_eq!(laptop.spawn(balance(on_laptop.clone())).await??, "42");

    bank.crash();
    sim::sleep(Duration::from_millis(100)).await;
    assert!(laptop.spawn(balance(on_laptop.clone())).await?.unwrap_err().is_connect());

    bank.restart();
    bank.listening(80).await;
    assert_eq!(phone.spawn(balance(on_phone)).await??, "42");

    db.crash();
    let error = laptop.spawn(balance(on_laptop)).await?.unwrap_err();
    assert_eq!(error.status(), Some(StatusCode::SERVICE_UNAVAILABLE));
    Ok(())
}

#[sim::test]
async fn an_unknown_host_does_not_resolve() -> Result<(), Error> {
    assert!(balance(client()?).await.unwrap_err().is_connect());
    Ok(())
}

const SECOND_LOCK: u32 = line!() + 4;
async fn lock_both(first: Arc<Mutex<()>>, second: Arc<Mutex<()>>) {
    let _first = first.lock().await;
    tokio::time::sleep(PATIENCE).await;
    let _second = second.lock().await;
}

#[sim::test(seeds = 1)]
#[ignore = "fails on purpose, for the test below"]
async fn handlers_that_lock_in_opposite_orders() {
    let api = sim::host("api").boot(|| async {
        let [a, b] = [(); 2].map(|()| Arc::<Mutex<()>>::default());
        let handler = |[first, second]: [Arc<_>; 2]| get(move || lock_both(first, second));
        let routes = Router::new().route("/ab", handler([a.clone(), b.clone()]));
        let listener = TcpListener::bind("0.0.0.0:80").await?;
        axum::serve(listener, routes.route("/ba", handler([b, a]))).await
    });
    api.listening(80).await;
    let client = Client::builder().no_proxy().build().unwrap();
    let call = |path| client.get(format!("http://api/{path}")).send();
    drop(tokio::join!(call("ab"), call("ba")));
}

#[test]
fn a_deadlock_names_each_handlers_line_and_who_holds_its_lock() {
    let report = Rerun::new("handlers_that_lock_in_opposite_orders", "").fails();
    let line = format!("axum_reqwest.rs:{SECOND_LOCK}:");
    let number = |text: &str| text.split([' ', ',']).find_map(|word| word.parse::<u64>().ok());
    let waits: Vec<_> = (report.after(r#"host "api": "#).into_iter())
        .filter(|text| text.contains("waits in `tokio::sync::mutex` at") && text.contains(&line))
        .filter(|text| !text.contains(" or "))
        .filter_map(|text| number(text).zip(number(text.split_once("for something that")?.1)))
        .collect();
    assert!(matches!(waits[..], [(a, b), (c, d)] if a != b && (a, b) == (d, c)), "{}", report.0);
}
