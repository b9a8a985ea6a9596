//! An HTTP service that keeps one account in redis.
//!
//! The client numbers its deposits, so that it can safely repeat one that got no answer.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, put};
use mini_redis::client::{self, Client};
use tokio::net::TcpListener;
use tokio::sync::Mutex;

use crate::Error;

/// How the account is stored.
#[derive(Clone, Copy)]
pub enum Storage {
    /// The balance and the number of the last deposit, in one write.
    OneKey,
    /// The planted bug: first the balance, then the number.
    TwoKeys,
}

struct Bank {
    redis: &'static str,
    storage: Storage,
    one_at_a_time: Mutex<()>,
}

struct Account {
    balance: u64,
    last_deposit: u64,
}

/// Serves `GET /balance` and `PUT /deposits/{number}/{amount}` on port 80.
pub async fn serve(redis: &'static str, storage: Storage) -> Result<(), Error> {
    let routes = Router::new()
        .route("/balance", get(balance))
        .route("/deposits/{number}/{amount}", put(deposit))
        .with_state(Arc::new(Bank { redis, storage, one_at_a_time: Mutex::new(()) }));
    Ok(axum::serve(TcpListener::bind("0.0.0.0:80").await?, routes).await?)
}

async fn balance(State(bank): State<Arc<Bank>>) -> Result<String, StatusCode> {
    let mut redis = client::connect(bank.redis).await.map_err(unavailable)?;
    let account = bank.storage.load(&mut redis).await.map_err(unavailable)?;
    Ok(account.balance.to_string())
}

async fn deposit(
    State(bank): State<Arc<Bank>>,
    Path((number, amount)): Path<(u64, u64)>,
) -> Result<(), StatusCode> {
    let _turn = bank.one_at_a_time.lock().await;
    let mut redis = client::connect(bank.redis).await.map_err(unavailable)?;
    let account = bank.storage.load(&mut redis).await.map_err(unavailable)?;
    if number <= account.last_deposit {
        return Ok(());
    }
    let account = Account { balance: account.balance + amount, last_deposit: number };
    bank.storage.save(&mut redis, account).await.map_err(unavailable)
}

fn unavailable(_: Error) -> StatusCode {
    StatusCode::SERVICE_UNAVAILABLE
}

impl Storage {
    async fn load(self, redis: &mut Client) -> Result<Account, Error> {
        let mut read = async |key, missing: &str| -> Result<String, Error> {
            let value = redis.get(key).await?;
            Ok(value.map_or(missing.to_owned(), |bytes| String::from_utf8_lossy(&bytes).into()))
        };
        let both = match self {
            Self::OneKey => read("account", "0 0").await?,
            Self::TwoKeys => read("balance", "0").await? + " " + &read("last", "0").await?,
        };
        let (balance, last_deposit) = both.split_once(' ').ok_or("a damaged account")?;
        Ok(Account { balance: balance.parse()?, last_deposit: last_deposit.parse()? })
    }

    async fn save(self, redis: &mut Client, account: Account) -> Result<(), Error> {
        let Account { balance, last_deposit } = account;
        match self {
            Self::OneKey => redis.set("account", format!("{balance} {last_deposit}").into()).await,
            Self::TwoKeys => {
                redis.set("balance", balance.to_string().into()).await?;
                redis.set("last", last_deposit.to_string().into()).await
            }
        }
    }
}
