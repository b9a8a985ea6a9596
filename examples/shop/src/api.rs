//! The HTTP interface, for customers and for the other nodes.

use std::collections::BTreeSet;
use std::io;

use axum::Router;
use axum::extract::Path;
use axum::http::{Method, StatusCode};
use axum::routing::{get, put};

use crate::store::{self, Order};
use crate::{metrics, peers};

pub fn routes() -> Router {
    Router::new()
        .route("/orders", get(list))
        .route("/orders/{order}", put(place))
        .route("/replica", get(async || lines(store::list())))
        .route("/replica/{order}", put(replicate))
        .route("/metrics", get(async || metrics::render()))
}

async fn place(Path(order): Path<Order>) -> Result<(), StatusCode> {
    let path = format!("/replica/{order}");
    tokio::try_join!(store::save(order), peers::majority(Method::PUT, &path))
        .map_err(unavailable)?;
    metrics::count_confirmed();
    Ok(())
}

async fn replicate(Path(order): Path<Order>) -> Result<(), StatusCode> {
    store::save(order).await.map_err(unavailable)
}

/// Any two majorities have a node in common, so this has every confirmed order.
async fn list() -> Result<String, StatusCode> {
    let answers = peers::majority(Method::GET, "/replica").await.map_err(unavailable)?;
    let theirs = answers.iter().flat_map(|answer| answer.lines()).flat_map(str::parse::<Order>);
    Ok(lines(theirs.chain(store::list()).collect()))
}

fn lines(orders: BTreeSet<Order>) -> String {
    orders.iter().map(|order| format!("{order}\n")).collect()
}

fn unavailable(error: io::Error) -> StatusCode {
    tracing::warn!(%error, "a request failed");
    StatusCode::SERVICE_UNAVAILABLE
}
