//! Asking the other nodes.

use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use reqwest::{Client, Method};
use tokio::task::JoinSet;

use crate::config;

static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    Client::builder().timeout(Duration::from_secs(1)).build().expect("the settings are valid")
});

/// Returns the answers of enough peers to make a majority with this node.
pub async fn majority(method: Method, path: &str) -> io::Result<Vec<String>> {
    let peers = &config::get().peers;
    let ask = |peer| {
        let request = CLIENT.request(method.clone(), format!("http://{peer}{path}"));
        async move { request.send().await?.error_for_status()?.text().await }
    };
    let mut pending: JoinSet<_> = peers.iter().map(ask).collect();
    let mut answers = Vec::new();
    while answers.len() < peers.len().div_ceil(2) {
        match pending.join_next().await.ok_or_else(|| io::Error::other("no majority"))?? {
            Ok(answer) => answers.push(answer),
            Err(error) => tracing::debug!(%error, "a peer did not answer"),
        }
    }
    pending.detach_all();
    Ok(answers)
}
