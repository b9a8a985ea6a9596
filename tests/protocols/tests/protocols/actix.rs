//! actix-web, which accepts on a thread of its own and runs a runtime on each worker thread.

use std::sync::atomic::{AtomicU32, Ordering};

use actix_web::{App, HttpServer, web};

use crate::{Result, SECOND, fetch, plain_client};

const URL: &str = "http://counter/next";

async fn next(count: web::Data<AtomicU32>) -> String {
    (count.fetch_add(1, Ordering::Relaxed) + 1).to_string()
}

async fn serve() -> Result {
    let count = web::Data::new(AtomicU32::new(0));
    let app = move || App::new().app_data(count.clone()).route("/next", web::get().to(next));
    let server = HttpServer::new(app).bind("0.0.0.0:80")?.run();
    Ok(server.await?)
}

#[sim::test]
async fn through_a_partition_and_a_crash() -> Result {
    let counter = sim::host("counter").cores(2).boot(serve);
    let (east, west) = (sim::host("east").start(), sim::host("west").start());
    counter.listening(80).await;
    let (on_east, on_west) = (plain_client().build()?, plain_client().build()?);
    assert_eq!(west.spawn(fetch(on_west.clone(), URL)).await??, "1");

    sim::net::partition(&east, &counter);
    assert!(east.spawn(fetch(on_east.clone(), URL)).await?.unwrap_err().is_timeout());
    assert_eq!(west.spawn(fetch(on_west.clone(), URL)).await??, "2");
    sim::net::heal(&east, &counter);
    assert_eq!(east.spawn(fetch(on_east.clone(), URL)).await??, "3");

    counter.crash();
    sim::sleep(SECOND).await;
    assert!(west.spawn(fetch(on_west, URL)).await?.unwrap_err().is_connect());
    counter.restart();
    counter.listening(80).await;
    assert_eq!(east.spawn(fetch(on_east, URL)).await??, "1");
    Ok(())
}
