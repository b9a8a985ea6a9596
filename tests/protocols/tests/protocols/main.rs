//! Published protocol stacks, unedited, across simulated hosts.

mod actix;
mod http2;
mod https;
mod quic;
mod websocket;

use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const SECOND: Duration = Duration::from_secs(1);

/// A fresh self-signed certificate.
struct Identity {
    certificate: CertificateDer<'static>,
    key: PrivateKeyDer<'static>,
}

impl Identity {
    fn of(host: &str) -> Result<Self> {
        let made = rcgen::generate_simple_self_signed([host.to_owned()])?;
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        Ok(Self { certificate: made.cert.into(), key })
    }

    fn roots(&self) -> Result<rustls::RootCertStore> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(self.certificate.clone())?;
        Ok(roots)
    }
}

#[allow(deprecated, reason = "rustls prefers aws-lc, whose entropy bypasses the simulator")]
fn ring() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// A client that trusts `roots`, and none of the machine's certificates or proxies.
fn client(roots: rustls::RootCertStore) -> reqwest::ClientBuilder {
    let tls = rustls::ClientConfig::builder_with_provider(ring());
    let tls = tls.with_safe_default_protocol_versions().expect("ring supports them");
    let tls = tls.with_root_certificates(roots).with_no_client_auth();
    reqwest::Client::builder().no_proxy().tls_backend_preconfigured(tls)
}

fn plain_client() -> reqwest::ClientBuilder {
    client(rustls::RootCertStore::empty())
}

async fn fetch(client: reqwest::Client, url: &'static str) -> reqwest::Result<String> {
    client.get(url).timeout(2 * SECOND).send().await?.error_for_status()?.text().await
}
