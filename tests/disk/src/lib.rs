//! What the tests of the simulated disk share.

use std::fs::File;
use std::path::Path;

use sim::{Builder, Cpu, Host};

/// Runs one seed, with free CPU time, and gives `body` a host that has a disk at `/data`.
pub fn with_disk<T>(seed: u64, body: impl AsyncFnOnce(Host) -> T) -> T {
    let run = Builder::new().seed(seed).cpu(Cpu::Free);
    run.run(|| body(sim::host("db").disk("/data").start()))
        .unwrap_or_else(|failure| panic!("{failure}"))
}

/// Runs blocking code on `host`.
pub async fn on<T: 'static>(host: &Host, code: impl FnOnce() -> T + 'static) -> T {
    host.spawn(async { code() }).await.unwrap()
}

/// Runs blocking code on a host that has a disk at `/data`.
pub fn on_disk<T: 'static>(code: impl FnOnce() -> T + 'static) -> T {
    with_disk(0, async |db| on(&db, code).await)
}

/// Syncs a file or a directory.
pub fn sync(path: impl AsRef<Path>) {
    File::open(path).unwrap().sync_all().unwrap();
}

/// The error number of a call that must fail.
#[track_caller]
pub fn errno<T: std::fmt::Debug>(result: std::io::Result<T>) -> i32 {
    result.unwrap_err().raw_os_error().unwrap()
}
