//! This node's orders: a file for each, and a cache of their numbers.

use std::collections::BTreeSet;
use std::io;
use std::sync::Mutex;

use tokio::fs::{self, File};

use crate::config;

pub type Order = u64;

static CACHE: Mutex<BTreeSet<Order>> = Mutex::new(BTreeSet::new());

/// Returns how many orders there are.
pub async fn open() -> io::Result<usize> {
    let folder = &config::get().data;
    fs::create_dir_all(folder).await?;
    File::open(folder.join("..")).await?.sync_all().await?;
    let mut files = fs::read_dir(folder).await?;
    while let Some(file) = files.next_entry().await? {
        CACHE.lock().unwrap().extend(file.file_name().to_string_lossy().parse::<Order>());
    }
    Ok(list().len())
}

pub async fn save(order: Order) -> io::Result<()> {
    let folder = &config::get().data;
    File::create(folder.join(order.to_string())).await?.sync_all().await?;
    File::open(folder).await?.sync_all().await?;
    CACHE.lock().unwrap().insert(order);
    Ok(())
}

pub fn list() -> BTreeSet<Order> {
    CACHE.lock().unwrap().clone()
}
