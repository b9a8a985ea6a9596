//! Each host's files, on disks that lose what was not synced.

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use sim_os::fs::{self, Settings};

use crate::{Host, HostBuilder, check_probability};

impl HostBuilder {
    /// Mounts an empty disk at `path`, which only this host sees, and which outlives its crashes
    /// and restarts. A host may have several disks.
    ///
    /// A host needs none for its files to be its own: see [`Host::disk`].
    ///
    /// ```
    /// # use std::fs::{self, File};
    /// # sim::Builder::new().run(|| async {
    /// let db = sim::host("db").disk("/data").start();
    /// let save = db.spawn(async {
    ///     fs::write("/data/orders", "7")?;
    ///     File::open("/data/orders")?.sync_all()?;
    ///     File::open("/data")?.sync_all()
    /// });
    /// save.await.unwrap().unwrap();
    ///
    /// db.power_cut();
    /// db.restart();
    /// let orders = db.spawn(async { fs::read_to_string("/data/orders") });
    /// assert_eq!(orders.await.unwrap().unwrap(), "7");
    /// # }).unwrap();
    /// ```
    ///
    /// # Panics
    /// When the host starts, if the path is empty or `/`, or overlaps another of its disks.
    #[track_caller]
    pub fn disk(self, path: impl AsRef<Path>) -> HostBuilder {
        let (path, caller) = (path.as_ref().to_owned(), std::panic::Location::caller());
        self.setup(move |id| {
            if let Err(error) = fs::mount(id, &path) {
                panic!("{error} (mounted at {caller})");
            }
        })
    }

    /// Lets the host read and write the real folder at `path`, which is made if it is missing. The
    /// test sees its changes there, and so do the other hosts that share it.
    ///
    /// Those files take no virtual time, meet no faults and lose nothing in a power cut.
    ///
    /// ```
    /// # sim::Builder::new().run(|| async {
    /// let folder = std::env::temp_dir().join("reports");
    /// let job = sim::host("job").share_files(&folder).start();
    /// let report = folder.join("today");
    /// job.spawn(async { std::fs::write(report, "7 orders") }).await.unwrap().unwrap();
    /// assert_eq!(std::fs::read_to_string(folder.join("today")).unwrap(), "7 orders");
    /// # }).unwrap();
    /// ```
    ///
    /// # Panics
    /// When the host starts, if the folder cannot be made, or the host has a disk at that path.
    #[track_caller]
    pub fn share_files(self, path: impl AsRef<Path>) -> HostBuilder {
        let (path, caller) = (path.as_ref().to_owned(), std::panic::Location::caller());
        self.setup(move |id| {
            if let Err(error) = fs::share(id, &path) {
                panic!("{error} (shared at {caller})");
            }
        })
    }
}

impl Host {
    /// The disk that was mounted at `path`. At `"/"` it is the host's *layer*, which holds what the
    /// host has changed of the real files and made among them.
    ///
    /// # Panics
    /// If there is none.
    #[track_caller]
    pub fn disk(&self, path: impl AsRef<Path>) -> Disk {
        let disk = Disk { host: self.clone(), mount_point: path.as_ref().to_owned() };
        disk.model();
        disk
    }
}

/// A host's disk, as the test controls it. It works whether the host is up or down.
///
/// A setting holds for the requests that begin after it. What is set or filled straight after
/// [`HostBuilder::boot`], with no `await` between, is in place before the boot future runs.
///
/// ```
/// # sim::Builder::new().run(|| async {
/// let db = sim::host("db").disk("/data").start();
/// db.disk("/data").capacity(4096);
/// let written = db.spawn(async { std::fs::write("/data/log", [1; 5000]) }).await.unwrap();
/// assert_eq!(written.unwrap_err().kind(), std::io::ErrorKind::StorageFull);
/// # }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct Disk {
    host: Host,
    mount_point: PathBuf,
}

impl Disk {
    /// What each read, write or change to a directory takes, besides moving its bytes. The
    /// default is 10 µs.
    #[track_caller]
    pub fn latency(&self, latency: Duration) -> &Disk {
        self.set(|settings| settings.latency = latency)
    }

    /// How fast it reads and writes, the two together. The default is 1 GB/s.
    #[track_caller]
    pub fn bandwidth(&self, bytes_per_second: u64) -> &Disk {
        assert!(bytes_per_second > 0, "a disk's bandwidth cannot be 0; `stall` stops a disk");
        self.set(|settings| settings.bytes_per_second = bytes_per_second)
    }

    /// What a sync takes, once the writes before it are through. The default is 500 µs.
    #[track_caller]
    pub fn sync_cost(&self, cost: Duration) -> &Disk {
        self.set(|settings| settings.sync_cost = cost)
    }

    /// How much file data fits, in whole pages of 4096 bytes. Past it, writes get `ENOSPC`. The
    /// default is 1 PiB.
    #[track_caller]
    pub fn capacity(&self, bytes: u64) -> &Disk {
        self.set(|settings| settings.capacity_bytes = bytes)
    }

    /// How much of the capacity is taken.
    #[track_caller]
    pub fn used(&self) -> u64 {
        self.model().used_bytes()
    }

    /// The chance that a read gets `EIO`.
    #[track_caller]
    pub fn read_errors(&self, probability: f64) -> &Disk {
        check_probability("read_errors", probability);
        self.set(|settings| settings.read_errors = probability)
    }

    /// The chance that a write, or any other change, gets `EIO` and does nothing.
    #[track_caller]
    pub fn write_errors(&self, probability: f64) -> &Disk {
        check_probability("write_errors", probability);
        self.set(|settings| settings.write_errors = probability)
    }

    /// The chance that a sync gets `EIO`. As on Linux, the data can still be read, but a later
    /// sync does not save it unless it is written again.
    #[track_caller]
    pub fn sync_errors(&self, probability: f64) -> &Disk {
        check_probability("sync_errors", probability);
        self.set(|settings| settings.sync_errors = probability)
    }

    /// The chance that a read finds one of its bits flipped, silently and for good.
    #[track_caller]
    pub fn bit_rot(&self, probability: f64) -> &Disk {
        check_probability("bit_rot", probability);
        self.set(|settings| settings.bit_rot = probability)
    }

    /// Makes every request from now on wait until `duration` has passed.
    #[track_caller]
    pub fn stall(&self, duration: Duration) -> &Disk {
        self.model().stall(duration);
        self
    }

    /// Flips the lowest bit of the byte at `offset` in a file. The path is relative to the mount
    /// point or begins with it, and has no symbolic links.
    #[track_caller]
    pub fn corrupt(&self, path: impl AsRef<Path>, offset: u64) -> io::Result<()> {
        Ok(self.model().corrupt(path.as_ref(), offset)?)
    }

    /// Copies what a real folder holds onto the disk, as synced, in no virtual time.
    #[track_caller]
    pub fn fill_from(&self, folder: impl AsRef<Path>) -> io::Result<()> {
        Ok(self.model().fill_from(folder.as_ref())?)
    }

    /// Copies the files, as the host would read them now, into a real folder that is new or empty.
    /// Of a layer, those are the ones that the host has made or changed, under their full paths.
    #[track_caller]
    pub fn export_to(&self, folder: impl AsRef<Path>) -> io::Result<()> {
        Ok(self.model().export_to(folder.as_ref())?)
    }

    /// Saves the disk in a real folder that is new or empty, for [`Disk::start_from`] in later runs.
    /// Of a layer it saves the host's changes, removals included.
    #[track_caller]
    pub fn capture(&self, folder: impl AsRef<Path>) -> io::Result<()> {
        Ok(self.model().capture(folder.as_ref())?)
    }

    /// Gives the disk what [`Disk::capture`] saved, as synced and in no virtual time. A file is not
    /// copied until the host changes it, so the folder must stay as it is for the rest of the run.
    #[track_caller]
    pub fn start_from(&self, folder: impl AsRef<Path>) -> io::Result<()> {
        Ok(self.model().start_from(folder.as_ref())?)
    }

    /// If the run fails, exports the files to `<folder>/<host>-seed-<seed>`, and says so in the
    /// report.
    #[track_caller]
    pub fn export_on_failure(&self, folder: impl AsRef<Path>) -> &Disk {
        self.model().export_on_failure(folder.as_ref());
        self
    }

    #[track_caller]
    fn set(&self, change: impl FnOnce(&mut Settings)) -> &Disk {
        self.model().configure(change);
        self
    }

    #[track_caller]
    fn model(&self) -> Rc<fs::Disk> {
        match fs::mounted(self.host.id_for("a disk"), &self.mount_point) {
            Ok(disk) => disk,
            Err(error) => panic!("{error}"),
        }
    }
}
