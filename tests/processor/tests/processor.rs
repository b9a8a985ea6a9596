//! Crates that use `rdrand` and `rdtsc`, as users get them by default. Run with `SIM_CHECK=1`.

use std::error::Error;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use governor::{Quota, RateLimiter};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

async fn serve(certificate: CertificateDer<'static>, key: Vec<u8>) -> Result {
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
    let config =
        config.with_single_cert(vec![certificate], PrivatePkcs8KeyDer::from(key).into())?;
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind("0.0.0.0:443").await?;
    loop {
        let mut stream = acceptor.accept(listener.accept().await?.0).await?;
        let _request = stream.read(&mut [0; 1024]).await?;
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nswordfish").await?;
        stream.shutdown().await?;
    }
}

async fn fetch(certificate: CertificateDer<'static>) -> Result<String> {
    let roots = [reqwest::Certificate::from_der(&certificate)?];
    let client = reqwest::Client::builder().tls_certs_only(roots).build()?;
    Ok(client.get("https://vault/").send().await?.text().await?)
}

#[sim::test(seeds = 8)]
async fn reqwest_over_default_rustls() -> Result {
    let identity = rcgen::generate_simple_self_signed(["vault".to_owned()])?;
    let (certificate, key) = (identity.cert.der().clone(), identity.signing_key.serialize_der());
    let theirs = certificate.clone();
    let vault = sim::host("vault").boot(move || serve(theirs.clone(), key.clone()));
    let app = sim::host("app").start();
    for _ in 0..2 {
        vault.listening(443).await;
        assert_eq!(app.spawn(fetch(certificate.clone())).await??, "swordfish");
        vault.restart();
    }
    Ok(())
}

async fn a_limiter_refills() {
    let passed = sim::host("api").start().spawn(async {
        let limiter = RateLimiter::direct(Quota::per_second(NonZeroU32::new(10).unwrap()));
        let (start, mut passed) = (Instant::now(), 0);
        while start.elapsed() < Duration::from_secs(60) {
            passed += u32::from(limiter.check().is_ok());
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        limiter.until_ready().await;
        passed
    });
    let passed = passed.await.unwrap();
    assert!((605..=611).contains(&passed), "{passed}");
}

#[sim::test(seeds = 8)]
async fn governor() {
    a_limiter_refills().await;
}

#[sim::test(seeds = 2, cpu = "free")]
async fn governor_when_compute_is_free() {
    a_limiter_refills().await;
}

#[sim::test(seeds = 2, cpu = "measured")]
async fn governor_when_compute_is_measured() {
    a_limiter_refills().await;
}

/// Without a process of its own, aws-lc gathers its first entropy from the noise of `rdtsc`.
#[test]
fn aws_lc_accepts_the_counters_noise() {
    let run = sim::Builder::new().run(|| async { rcgen::KeyPair::generate().is_ok() });
    assert!(run.unwrap());
}
