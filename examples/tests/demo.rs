//! The tests that `demo.sh` runs.

use std::hint::black_box;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::get;
use reqwest::Client;
use sim::Host;
use sim_examples::bank::{self, Storage};
use sim_examples::{Error, redis};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

const DEPOSITS: u64 = 5;
const AMOUNT: u64 = 100;

#[sim::test]
async fn the_bank_counts_each_deposit_once() -> Result<(), Error> {
    deposits_under_faults(Storage::OneKey).await
}

#[sim::test]
#[ignore = "fails on purpose, on some seeds"]
async fn the_buggy_bank_counts_each_deposit_once() -> Result<(), Error> {
    deposits_under_faults(Storage::TwoKeys).await
}

async fn deposits_under_faults(storage: Storage) -> Result<(), Error> {
    let db = sim::host("db").boot(redis);
    let bank = sim::host("bank").boot(move || bank::serve("db:6379", storage));
    let phone = sim::host("phone").start();
    sim::net::all_links().latency(Duration::from_millis(5));
    db.listening(6379).await;

    let customer = phone.spawn(async {
        let client = Client::builder().no_proxy().timeout(Duration::from_millis(300)).build()?;
        for number in 1..=DEPOSITS {
            insist(|| client.put(format!("http://bank/deposits/{number}/{AMOUNT}"))).await;
            say(&format!("deposit {number} is confirmed"));
        }
        Ok::<_, Error>(insist(|| client.get("http://bank/balance")).await)
    });
    cause_trouble(&phone, &bank).await;

    let balance: u64 = customer.await??.parse()?;
    assert_eq!(balance, DEPOSITS * AMOUNT, "the balance after {DEPOSITS} deposits of {AMOUNT}");
    Ok(())
}

/// A partition and then a crash, at times that follow from the seed, as all randomness does.
async fn cause_trouble(phone: &Host, bank: &Host) {
    let a_while = || sim::sleep(Duration::from_millis(rand::random_range(20..300)));
    a_while().await;
    say("the phone loses the network");
    sim::net::partition(phone, bank);
    a_while().await;
    say("the network is back");
    sim::net::heal(phone, bank);
    a_while().await;
    say("the bank crashes");
    bank.crash();
    a_while().await;
    say("the bank restarts");
    bank.restart();
}

/// Repeats a request until it succeeds, and gives the answer.
async fn insist(request: impl Fn() -> reqwest::RequestBuilder) -> String {
    loop {
        match async { request().send().await?.error_for_status()?.text().await }.await {
            Ok(answer) => return answer,
            Err(_) => sim::sleep(Duration::from_millis(20)).await,
        }
    }
}

fn say(what: &str) {
    println!("{:>6} ms  {what}", sim::elapsed().as_millis());
}

#[sim::test(cpu = "measured", seeds = 1)]
async fn real_compute_moves_the_clock() -> Result<(), Error> {
    for cores in [1, 4] {
        let name = format!("server-{cores}");
        let server = sim::host(&name).cores(cores).boot(serve_primes);
        server.listening(80).await;

        let client = Client::builder().no_proxy().build()?;
        let start = Instant::now();
        let requests = (0..4).map(|_| client.get(format!("http://{name}/primes")).send());
        for reply in requests.collect::<JoinSet<_>>().join_all().await {
            assert_eq!(reply?.text().await?, "17984");
        }
        let (took, cpu) = (start.elapsed(), server.cpu_time());
        println!("4 requests, {cores} core(s): {took:.1?} of virtual time, {cpu:.1?} of CPU");
        // The server's start-up is in its CPU time too, so the bounds leave room.
        if cores == 1 {
            assert!(took > cpu / 2, "one core does the work in turn");
        } else {
            assert!(took < cpu, "four cores do it side by side");
        }
    }
    Ok(())
}

/// A handler with no sleep and no declared cost: it only computes.
async fn serve_primes() -> Result<(), Error> {
    let is_prime = |n: &u32| (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
    let count = move || async move { (2..black_box(200_000)).filter(is_prime).count().to_string() };
    let routes = Router::new().route("/primes", get(count));
    Ok(axum::serve(TcpListener::bind("0.0.0.0:80").await?, routes).await?)
}
