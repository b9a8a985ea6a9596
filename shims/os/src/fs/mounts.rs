//! What each host has where.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use sim_kernel::{End, HostId, cpu, host, process};

use super::disk::{Disk, Kind};
use super::metadata::FileId;
use super::node::Node;
use super::real::{self, RealTree};
use super::spelling::{as_path, is_within, lineage, split};
use crate::errno::{Errno, Result};
use crate::{with_files, with_mounts};

const MEMORY: &[u8] = b"/dev/shm";
/// How many of the paths that `test` did not find are kept for the report of a failure.
const MISSES_KEPT: usize = 4;

/// Why a disk or a real folder cannot be mounted, or found, at a path.
#[derive(Debug, thiserror::Error)]
pub enum MountError {
    /// The path is empty, or a folder cannot be made there.
    #[error("{0:?} cannot be a mount point: {1}")]
    Unusable(PathBuf, io::Error),
    /// The path is `/`.
    #[error(
        "a disk cannot be mounted at \"/\": every host has one there already, which \
         `host.disk(\"/\")` gives"
    )]
    Root,
    /// The host has a disk at, above or below the path.
    #[error("host {host:?} cannot have a disk at {path:?}: it overlaps the disk at {other:?}")]
    Overlap {
        /// The host's name.
        host: String,
        /// The mount point asked for.
        path: PathBuf,
        /// The one in the way.
        other: PathBuf,
    },
    /// The host has both a disk and a shared folder there.
    #[error("host {0:?} cannot both have a disk at {1:?} and share that folder")]
    Taken(String, PathBuf),
    /// The host has no disk there.
    #[error(
        "host {0:?} has no disk at {1:?}; mount one with `sim::host({0:?}).disk({1:?})`, or use \
         `disk(\"/\")` for the one that holds its other files"
    )]
    Missing(String, PathBuf),
    /// The host has no layer.
    #[error("host {0:?} uses the real files, so it has no disk at \"/\"")]
    Real(String),
}

/// Gives `host` an empty disk at `path`.
pub fn mount(host: HostId, path: &Path) -> std::result::Result<(), MountError> {
    let point = mount_point(path)?;
    if point.is_empty() {
        return Err(MountError::Root);
    }
    let table = with_mounts(host, |mounts| mounts.table.borrow().clone());
    let mut disks = table.iter().filter(|mount| mount.disk.is_some());
    let index = disks.clone().count() as u32;
    if let Some(other) =
        disks.find(|it| is_within(&it.point, &point) || is_within(&point, &it.point))
    {
        let [path, other] = [&point, &other.point].map(|path| as_path(path).to_owned());
        return Err(MountError::Overlap { host: host::name(host), path, other });
    }
    let disk = Some(Disk::new(host, Kind::Mounted(index), point.clone()));
    add(host, Mount { point: point.clone(), disk })?;
    with_files(|files| _ = files.mounts.points.borrow_mut().entry(point).or_insert(host));
    Ok(())
}

/// Lets `host` read and write the real folder or file at `path`. A folder that is missing is made.
pub fn share(host: HostId, path: &Path) -> std::result::Result<(), MountError> {
    let point = mount_point(path)?;
    let made = real_tree().make_directories(&point);
    made.map_err(|errno| MountError::Unusable(path.to_owned(), errno.into()))?;
    add(host, Mount { point, disk: None })
}

/// The disk that `host` has at `path`.
pub fn mounted(host: HostId, path: &Path) -> std::result::Result<Rc<Disk>, MountError> {
    let (point, view) = (mount_point(path)?, View::of(host));
    if point.is_empty() {
        let layer = view.layer.ok_or_else(|| MountError::Real(host::name(host)))?;
        layer.activate();
        return Ok(layer);
    }
    let found = view.table.iter().find(|mount| mount.point == point).and_then(|it| it.disk.clone());
    found.ok_or_else(|| MountError::Missing(host::name(host), path.to_owned()))
}

/// The disks of `host`. Its layer is among them once it has written there, or the test has named it.
pub fn disks_of(host: HostId) -> Vec<Rc<Disk>> {
    with_mounts(host, |mounts| mounts.disks().into_iter().filter(|disk| disk.is_active()).collect())
}

/// `sync`: makes everything on the caller's disks safe.
pub fn sync_all() {
    cpu::catch_up();
    for disk in disks_of(host::current()).iter().filter(|_| !process::is_dead()) {
        // `sync` has no way to report a failure.
        let _ = disk.sync_all();
    }
}

fn add(host: HostId, mount: Mount) -> std::result::Result<(), MountError> {
    let view = View::of(host);
    if view
        .table
        .iter()
        .any(|it| it.point == mount.point && it.disk.is_some() != mount.disk.is_some())
    {
        return Err(MountError::Taken(host::name(host), as_path(&mount.point).to_owned()));
    }
    view.layer.inspect(|layer| layer.make_way_to(&mount.point));
    let table = view.table.iter().cloned().chain([mount]).collect();
    with_mounts(host, |mounts| mounts.table.replace(table));
    Ok(())
}

fn mount_point(path: &Path) -> std::result::Result<Vec<u8>, MountError> {
    if path.as_os_str().is_empty() {
        return Err(MountError::Unusable(path.to_owned(), io::Error::other("the path is empty")));
    }
    Ok(real_tree().canonical(path))
}

fn real_tree() -> Rc<RealTree> {
    with_files(|files| files.real.clone())
}

#[derive(Clone)]
struct Mount {
    /// Canonical.
    point: Vec<u8>,
    /// `None` for a shared folder.
    disk: Option<Rc<Disk>>,
}

/// One host's disks and shared folders.
#[derive(Default)]
pub(crate) struct Mounts {
    table: RefCell<Rc<[Mount]>>,
    layer: OnceCell<Rc<Disk>>,
    memory: RefCell<Option<Rc<Disk>>>,
}

impl Mounts {
    pub fn host_went_down(&self, how: End) {
        self.disks().iter().for_each(|disk| disk.host_went_down(how));
        if matches!(how, End::PowerCut) {
            self.memory.take();
        }
    }

    /// Asked for when the run has failed, which is the moment to save the evidence.
    pub fn notes(&self) -> Vec<String> {
        self.disks().iter().filter_map(|disk| disk.post_mortem()).collect()
    }

    pub(super) fn memory(&self, host: HostId) -> Rc<Disk> {
        let new = || Disk::new(host, Kind::Memory, MEMORY.to_vec());
        self.memory.borrow_mut().get_or_insert_with(new).clone()
    }

    fn disks(&self) -> Vec<Rc<Disk>> {
        let mounted = self.table.borrow();
        mounted
            .iter()
            .filter_map(|mount| mount.disk.as_ref())
            .chain(self.layer.get())
            .cloned()
            .collect()
    }
}

/// What one host's paths lead to.
pub(super) struct View {
    host: HostId,
    /// `None` if its root is the real one.
    layer: Option<Rc<Disk>>,
    table: Rc<[Mount]>,
}

impl View {
    pub fn of_caller() -> Self {
        Self::of(host::current())
    }

    fn of(host: HostId) -> Self {
        with_mounts(host, |mounts| {
            let table = mounts.table.borrow().clone();
            let is_real = real::is_kept_by(host) || table.iter().any(|it| it.point.is_empty());
            let layer =
                || mounts.layer.get_or_init(|| Disk::new(host, Kind::Layer, Vec::new())).clone();
            Self { host, layer: (!is_real).then(layer), table }
        })
    }

    /// Whether it is of a host that can crash.
    pub fn is_private(&self) -> bool {
        !real::is_kept_by(self.host)
    }

    pub fn root(&self) -> Result<Node> {
        self.layer.as_ref().map_or_else(|| real_tree().node(Vec::new(), None), |it| Ok(it.root()))
    }

    /// The root of what is mounted at the canonical `path`.
    pub fn mounted_at(&self, path: &[u8]) -> Option<Result<Node>> {
        let real = || real_tree().node(path.to_vec(), None);
        if let Some(mount) = self.table.iter().find(|mount| mount.point == path) {
            return Some(mount.disk.as_ref().map_or_else(real, |disk| Ok(disk.root())));
        }
        if self.host == HostId::SHARED
            && with_files(|it| it.mounts.points.borrow().contains_key(path))
        {
            let path = as_path(path);
            sim_kernel::fail(format!(
                "{path:?} is on a host's disk, but was used outside any host"
            ));
            return Some(Err(Errno(libc::EIO)));
        }
        match path {
            _ if self.layer.is_none() => None,
            MEMORY => Some(Ok(with_mounts(self.host, |mounts| mounts.memory(self.host)).root())),
            _ => real::KERNELS_OWN.contains(&path).then(real),
        }
    }

    /// Whether `path` is on a disk that the test has mounted, where nothing is made up.
    pub fn covers(&self, path: &[u8]) -> bool {
        self.table.iter().any(|mount| mount.disk.is_some() && is_within(path, &mount.point))
    }

    pub fn leads_to_a_mount(&self, path: &[u8]) -> bool {
        self.table.iter().any(|mount| is_within(&mount.point, path))
    }

    /// Records that nothing is at `path`.
    pub fn missed(&self, path: &[u8]) {
        if self.host == HostId::TEST {
            with_files(|files| {
                let mut misses = files.mounts.misses.borrow_mut();
                misses.retain(|other| other != path);
                misses.push_front(path.to_vec());
                misses.truncate(MISSES_KEPT);
            });
        }
    }
}

/// What the run knows of all mounts.
#[derive(Default)]
pub(super) struct Registry {
    /// The first host to have a disk at each.
    points: RefCell<BTreeMap<Vec<u8>, HostId>>,
    file_systems: Cell<u64>,
    misses: RefCell<VecDeque<Vec<u8>>>,
}

impl Registry {
    pub fn new_file_system(&self) -> u64 {
        FileId::FIRST_DISK + self.file_systems.replace(self.file_systems.get() + 1)
    }

    /// Fails the run if the test is about to change a real file that it takes for a host's.
    pub fn guard(&self, path: &[u8]) -> Result<()> {
        let points = self.points.borrow();
        let found = lineage(split(path).0).find_map(|above| points.get_key_value(above));
        let Some((point, &host)) = found else { return Ok(()) };
        let (path, point, host) = (as_path(path), as_path(point), host::name(host));
        sim_kernel::fail(format!(
            "the test tried to change the real {path:?}, but host {host:?} has a disk at {point:?} \
             and would not see that. To reach the host's files, run the call on it with \
             `host.spawn(..)`, or use `host.disk({point:?})` and its `fill_from`, `corrupt` or \
             `export_to`"
        ));
        Err(Errno(libc::EACCES))
    }

    /// Explains the files that the test looked for in vain, and that a host has.
    pub fn notes(&self) -> Vec<String> {
        let explain = |path: &Vec<u8>| {
            let path = real_tree().canonical(as_path(path));
            let has_it = |mounts: &Mounts| mounts.disks().iter().any(|disk| disk.has_own(&path));
            let mut hosts = (0..host::count()).map(HostId::from_index);
            let (host, path) =
                (host::name(hosts.find(|&it| with_mounts(it, has_it))?), as_path(&path));
            Some(format!(
                "the test did not find {path:?}, which host {host:?} has among its own files: read \
                 it on that host with `host.spawn(..)`, or give the host `share_files(folder)`"
            ))
        };
        self.misses.borrow().iter().filter_map(explain).collect()
    }
}
