//! The same interface for customers, with the orders in PostgreSQL and not on the nodes.

use std::sync::Mutex;
use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{get, put};
use tokio_postgres::{Client, Error, NoTls, Row, types::ToSql};

use crate::{config, metrics};

static CONNECTION: Mutex<Option<Client>> = Mutex::new(None);

pub fn routes() -> Router {
    Router::new().route("/orders", get(list)).route("/orders/{order}", put(place))
}

async fn place(Path(order): Path<i64>) -> Result<(), StatusCode> {
    query("INSERT INTO orders VALUES ($1) ON CONFLICT DO NOTHING", &[&order]).await?;
    metrics::count_confirmed();
    Ok(())
}

async fn list() -> Result<String, StatusCode> {
    let rows = query("SELECT id FROM orders ORDER BY id", &[]).await?;
    Ok(rows.iter().map(|row| format!("{}\n", row.get::<_, i64>(0))).collect())
}

/// A connection is used again only if it has answered in time.
async fn query(sql: &str, values: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>, StatusCode> {
    let attempt = async {
        let idle = CONNECTION.lock().unwrap().take();
        let client = if let Some(client) = idle { client } else { connect().await? };
        let rows = client.query(sql, values).await?;
        *CONNECTION.lock().unwrap() = Some(client);
        Ok::<_, Error>(rows)
    };
    match tokio::time::timeout(Duration::from_secs(1), attempt).await {
        Ok(Ok(rows)) => return Ok(rows),
        Ok(Err(error)) => tracing::warn!(%error, "a query failed"),
        Err(_) => tracing::warn!("the database did not answer"),
    }
    Err(StatusCode::SERVICE_UNAVAILABLE)
}

async fn connect() -> Result<Client, Error> {
    let settings = config::get().database.as_deref().unwrap_or_default();
    let (client, connection) = tokio_postgres::connect(settings, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}
