//! HTTPS: reqwest against hyper, over rustls with ring.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::{Identity, Result, client, fetch, ring};

const URL: &str = "https://vault/secret";

async fn serve(acceptor: TlsAcceptor) -> Result {
    let routes = Router::new().route("/secret", get(async || "swordfish"));
    let listener = TcpListener::bind("0.0.0.0:443").await?;
    loop {
        let handshake = acceptor.accept(listener.accept().await?.0);
        let service = TowerToHyperService::new(routes.clone());
        tokio::spawn(async move {
            if let Ok(stream) = handshake.await {
                _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
            }
        });
    }
}

#[sim::test]
async fn through_a_partition_and_a_crash() -> Result {
    let identity = Identity::of("vault")?;
    let trusting = client(identity.roots()?).build()?;
    let doubting = client(Identity::of("vault")?.roots()?).build()?;
    let config = ServerConfig::builder_with_provider(ring());
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![identity.certificate], identity.key)?);
    let vault = sim::host("vault").boot(move || serve(config.clone().into()));
    let app = sim::host("app").start();
    vault.listening(443).await;

    assert_eq!(app.spawn(fetch(trusting.clone(), URL)).await??, "swordfish");
    let rejection = app.spawn(fetch(doubting, URL)).await?.unwrap_err();
    assert!(format!("{rejection:?}").contains("InvalidCertificate"), "{rejection:?}");

    sim::net::partition(&app, &vault);
    assert!(app.spawn(fetch(trusting.clone(), URL)).await?.unwrap_err().is_timeout());
    sim::net::heal(&app, &vault);

    vault.crash();
    vault.restart();
    vault.listening(443).await;
    assert_eq!(app.spawn(fetch(trusting, URL)).await??, "swordfish");
    Ok(())
}
