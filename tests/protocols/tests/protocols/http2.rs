//! HTTP/2: two streams on one connection, each larger than the flow-control window.

use std::convert::Infallible;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use futures_util::{StreamExt, stream};
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::time::sleep;

use crate::{Result, SECOND, plain_client};

const CHUNKS: u8 = 10;
const CHUNK_BYTES: usize = 40_000;

async fn serve() -> Result {
    let chunk_a_second = async || {
        Body::from_stream(stream::iter(0..CHUNKS).then(async |index| {
            sleep(SECOND).await;
            Ok::<_, Infallible>(vec![index; CHUNK_BYTES])
        }))
    };
    let routes = Router::new().route("/feed", get(chunk_a_second));
    let listener = TcpListener::bind("0.0.0.0:80").await?;
    // Not `axum::serve`: it guesses the version, and guesses wrong if a read splits the preface.
    let server = http2::Builder::new(TokioExecutor::new());
    loop {
        let stream = TokioIo::new(listener.accept().await?.0);
        tokio::spawn(server.serve_connection(stream, TowerToHyperService::new(routes.clone())));
    }
}

async fn follow(client: reqwest::Client) -> Result<Vec<u8>> {
    let mut reply = client.get("http://feeds/feed").send().await?;
    assert_eq!(reply.version(), reqwest::Version::HTTP_2);
    let opened = sim::elapsed();
    let mut body = reply.chunk().await?.ok_or("an empty body")?.to_vec();
    assert!(sim::elapsed() - opened < 2 * SECOND, "the start comes before the rest is made");
    while let Some(chunk) = reply.chunk().await? {
        body.extend(chunk);
    }
    Ok(body)
}

#[sim::test]
async fn streams_outlast_a_partition_but_not_a_crash() -> Result {
    let feeds = sim::host("feeds").boot(serve);
    let app = sim::host("app").start();
    feeds.listening(80).await;
    let client = plain_client().http2_prior_knowledge().http2_initial_stream_window_size(65_535);
    let client = client.build()?;

    let readers = [app.spawn(follow(client.clone())), app.spawn(follow(client.clone()))];
    sleep(3 * SECOND).await;
    sim::net::partition(&app, &feeds);
    sleep(4 * SECOND).await;
    sim::net::heal(&app, &feeds);
    let whole: Vec<u8> = (0..CHUNKS).flat_map(|index| [index; CHUNK_BYTES]).collect();
    for reader in readers {
        assert!(reader.await?? == whole);
    }

    let cut_short = app.spawn(follow(client));
    sleep(3 * SECOND).await;
    feeds.crash();
    assert!(cut_short.await?.is_err());
    Ok(())
}
