//! What the tests of the simulated disk share.

use std::ffi::CString;
use std::fmt::Debug;
use std::fs::{self, File};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use sim::{Builder, Cpu, Host};
use tempfile::TempDir;

/// Runs one seed, with free CPU time, and gives `body` a host that has a disk at `/data`.
pub fn with_disk<T>(seed: u64, body: impl AsyncFnOnce(Host) -> T) -> T {
    run(seed, async || body(sim::host("db").disk("/data").start()).await)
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
pub fn errno<T: Debug>(result: std::io::Result<T>) -> i32 {
    result.unwrap_err().raw_os_error().unwrap()
}

/// Runs one seed, with free CPU time.
pub fn run<T>(seed: u64, body: impl AsyncFnOnce() -> T) -> T {
    Builder::new()
        .seed(seed)
        .cpu(Cpu::Free)
        .run(|| body())
        .unwrap_or_else(|failure| panic!("{failure}"))
}

/// The report of a run that must fail.
pub fn report(seed: u64, body: impl AsyncFnOnce()) -> String {
    Builder::new().seed(seed).cpu(Cpu::Free).run(|| body()).unwrap_err().to_string()
}

/// Runs `case` in an empty folder: on a disk, on a layer, as the host `test`, and on Linux itself,
/// with which the others must agree.
pub fn everywhere<T: PartialEq + Debug + 'static>(case: fn(&Path) -> T) {
    let real = case(&Folder::new());
    for place in ["disk", "layer", "test"] {
        let folder = Folder::new();
        let root = folder.to_owned();
        let simulated = run(0, async || match place {
            "disk" => on(&sim::host("db").disk(&root).start(), move || case(&root)).await,
            "layer" => on(&sim::host("db").start(), move || case(&root)).await,
            _ => case(&root),
        });
        assert_eq!(simulated, real, "on the {place}");
        assert!(place == "test" || names(&*folder).is_empty(), "the {place} let a change through");
    }
}

/// What a directory holds, sorted.
pub fn names(directory: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// A path for C.
pub fn c(path: impl AsRef<Path>) -> CString {
    CString::new(path.as_ref().as_os_str().as_encoded_bytes()).unwrap()
}

/// An empty folder, by its canonical path, that is removed when dropped.
pub struct Folder(PathBuf, #[expect(dead_code, reason = "it removes the folder")] TempDir);

impl Folder {
    /// Makes one in the temporary directory.
    #[expect(clippy::new_without_default, reason = "it has an effect")]
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self(folder.path().canonicalize().unwrap(), folder)
    }
}

impl Deref for Folder {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}
