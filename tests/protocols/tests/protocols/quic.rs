//! QUIC: quinn, which does its own retransmission over UDP.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use quinn::{ClientConfig, Connection, Endpoint, ServerConfig};
use tokio::time::timeout;

use crate::{Identity, Result, SECOND};

const LIMIT: usize = 1 << 20;

async fn reverse(config: ServerConfig) -> Result {
    let endpoint = Endpoint::server(config, "0.0.0.0:4433".parse()?)?;
    while let Some(incoming) = endpoint.accept().await {
        tokio::spawn(async move {
            let connection = incoming.await?;
            while let Ok((mut send, mut receive)) = connection.accept_bi().await {
                let mut bytes = receive.read_to_end(LIMIT).await?;
                bytes.reverse();
                send.write_all(&bytes).await?;
            }
            Result::Ok(())
        });
    }
    Ok(())
}

async fn connect(config: ClientConfig, server: SocketAddr) -> Result<Connection> {
    let endpoint = Endpoint::client("0.0.0.0:0".parse()?)?;
    Ok(endpoint.connect_with(config, server, "mirror")?.await?)
}

async fn exchange(connection: Connection) -> Result {
    let mut bytes: Vec<u8> = (0..=250).cycle().take(100_000).collect();
    let (mut send, mut receive) = connection.open_bi().await?;
    send.write_all(&bytes).await?;
    send.finish()?;
    bytes.reverse();
    assert!(receive.read_to_end(LIMIT).await? == bytes);
    Ok(())
}

#[sim::test]
async fn through_loss_a_partition_and_a_crash() -> Result {
    let identity = Identity::of("mirror")?;
    let client = ClientConfig::with_root_certificates(Arc::new(identity.roots()?))?;
    let server = ServerConfig::with_single_cert(vec![identity.certificate], identity.key)?;
    let mirror = sim::host("mirror").boot(move || reverse(server.clone()));
    let app = sim::host("app").start();
    sim::net::link(&app, &mirror).latency(Duration::from_millis(10)).loss(0.02);
    let address = SocketAddr::new(mirror.ip(), 4433);

    let connection = app.spawn(connect(client.clone(), address)).await??;
    app.spawn(exchange(connection.clone())).await??;

    sim::net::partition(&app, &mirror);
    let mut held_up = app.spawn(exchange(connection.clone()));
    assert!(timeout(3 * SECOND, &mut held_up).await.is_err());
    sim::net::heal(&app, &mirror);
    held_up.await??;

    mirror.crash();
    assert!(app.spawn(exchange(connection)).await?.is_err());
    mirror.restart();
    let connection = app.spawn(connect(client, address)).await??;
    app.spawn(exchange(connection)).await?
}
