//! Copying a disk into a real folder. It takes no virtual time and meets no fault.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use sim_kernel::{host, outside};

use super::contents::Contents;
use super::inode::{Body, Ino};
use super::tree::Tree;
use super::{Disk, FolderError, real_path};
use crate::errno::{Errno, Result};
use crate::fs::backing::{Backing, io_call};
use crate::fs::refuse_if;
use crate::fs::spelling::{as_path, join};

/// The two parts of a capture: a folder, and a list of paths that each end with a NUL.
pub(super) const FILES: &[u8] = b"files";
pub(super) const REMOVED: &[u8] = b"removed";

type Copied<T = ()> = std::result::Result<T, FolderError>;

impl Disk {
    /// Copies the files, as a program would see them now, into a real folder that is new or empty.
    /// Of a layer, those are the ones that the host has made or changed.
    pub fn export_to(&self, folder: &Path) -> Copied {
        let (folder, tree) = (real_path(folder), &mut self.control().tree);
        tree.real.make_directories(&folder).map_err(FolderError::at(&folder))?;
        export(tree, &folder).map(drop)
    }

    /// Writes what [`Self::start_from`] needs into a real folder, which outlasts the run.
    pub fn capture(&self, folder: &Path) -> Copied {
        let (folder, tree) = (real_path(folder), &mut self.control().tree);
        let (removed, list) = (export(tree, &join(&folder, FILES))?, join(&folder, REMOVED));
        let actual = tree.real.locate(&list);
        io_call(|| fs::write(actual, removed)).map_err(FolderError::at(&list))
    }

    /// Has the files exported into a new folder under `folder` if the run fails.
    pub fn export_on_failure(&self, folder: &Path) {
        let folder = real_path(folder);
        self.state().post_mortem = Some(folder);
    }

    /// Carries out [`Self::export_on_failure`], and says how it went.
    pub(in crate::fs) fn post_mortem(&self) -> Option<String> {
        let (parent, host) = (self.state().post_mortem.clone()?, host::name(self.host));
        let disk = format!("the disk {:?} of host {host:?}", self.mount_point());
        let stem = format!("{}-seed-{}", host.replace('/', "_"), sim_kernel::seed());
        let tree = &mut self.state().tree;
        let parent = tree.real.scratch.lasting(&parent).to_vec();
        let made = outside(|| new_folder(as_path(&parent), &stem));
        let exported = made.map_err(FolderError::at(&parent)).and_then(|folder| {
            let bytes = folder.as_os_str().as_encoded_bytes();
            Export::new(tree, folder.clone(), bytes).run().map(|_| folder.clone())
        });
        Some(match exported {
            Ok(folder) => format!("{disk} was exported to {folder:?}"),
            Err(error) => format!("{disk} could not be exported: {error}"),
        })
    }
}

/// Makes `stem` under `parent`, or `stem-2` and so on if an earlier run has taken the name.
fn new_folder(parent: &Path, stem: &str) -> io::Result<PathBuf> {
    fs::create_dir_all(parent)?;
    let (mut folder, mut attempt) = (parent.join(stem), 1);
    loop {
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
            made => return made.map(|()| folder),
        }
        folder = parent.join(format!("{stem}-{attempt}"));
    }
}

fn export(tree: &mut Tree, folder: &[u8]) -> Copied<Vec<u8>> {
    let actual = tree.real.locate(folder);
    Export::new(tree, actual, folder).run()
}

struct Export<'a> {
    tree: &'a mut Tree,
    actual: PathBuf,
    shown: &'a [u8],
    /// Each with its path from the root of the disk.
    pending: Vec<(Ino, Vec<u8>)>,
    written: BTreeMap<Ino, PathBuf>,
    removed: Vec<u8>,
}

impl<'a> Export<'a> {
    fn new(tree: &'a mut Tree, actual: PathBuf, shown: &'a [u8]) -> Self {
        let pending = vec![(Ino::ROOT, Vec::new())];
        Self { tree, actual, shown, pending, written: BTreeMap::new(), removed: Vec::new() }
    }

    /// Returns the list of the real paths that the host has removed or replaced.
    fn run(mut self) -> Copied<Vec<u8>> {
        let first = io_call(|| {
            fs::create_dir_all(&self.actual)?;
            Ok(fs::read_dir(&self.actual)?.next().is_some())
        });
        first
            .and_then(|is_taken| refuse_if(is_taken, libc::ENOTEMPTY))
            .map_err(FolderError::at(self.shown))?;
        while let Some((ino, below)) = self.pending.pop() {
            self.node(ino, &below).map_err(FolderError::at(&[self.shown, &below].concat()))?;
        }
        Ok(self.removed)
    }

    fn node(&mut self, ino: Ino, below: &[u8]) -> Result<()> {
        let path =
            as_path(&[self.actual.as_os_str().as_encoded_bytes(), below].concat()).to_owned();
        if let Some(first) = self.written.get(&ino) {
            return io_call(|| fs::hard_link(first, &path));
        }
        let mode = self.tree.inode(ino)?.attributes.permissions;
        let permit = |mode| io_call(|| fs::set_permissions(&path, Permissions::from_mode(mode)));
        match &self.tree.inode(ino)?.body {
            Body::Special { .. } => return Ok(()),
            Body::Directory(_) if ino == Ino::ROOT => return self.directory(ino, below),
            Body::Directory(_) => {
                io_call(|| fs::create_dir(&path))?;
                permit(mode | 0o700)?;
                self.directory(ino, below)
            }
            Body::Symlink(target) => io_call(|| symlink(as_path(target), &path)),
            Body::File(_) => {
                let is_open = self.tree.inode(ino)?.users > 0;
                self.tree.edit(ino, |contents| {
                    let written = contents.open().and_then(|()| write_file(contents, &path));
                    if !is_open {
                        contents.close_base();
                    }
                    written
                })??;
                permit(mode & 0o777 | 0o400)
            }
        }?;
        self.tree.real.adopt(&path, None)?;
        self.written.insert(ino, path);
        Ok(())
    }

    /// Of a real directory that is still in its place, only the changes count.
    fn directory(&mut self, ino: Ino, below: &[u8]) -> Result<()> {
        let tree = &*self.tree;
        let in_place = |ino: Ino, path: &[u8]| {
            let inode = tree.inode(ino).ok().filter(|inode| inode.is_directory())?;
            inode.mirror.as_ref().filter(|it| it.path == path && tree.mount_point.is_empty())
        };
        let own = &tree.directory(ino)?.entries;
        let entries = match in_place(ino, below) {
            None => self.tree.entries(ino)?,
            Some(mirror) => {
                for (name, path) in mirror.hidden.iter().map(|name| (name, join(below, name))) {
                    if own.get(name).and_then(|&ino| in_place(ino, &path)).is_none() {
                        self.removed.extend(path.iter().chain(b"\0"));
                    }
                }
                own.clone()
            }
        };
        self.pending.extend(entries.iter().map(|(name, &ino)| (ino, join(below, name))));
        Ok(())
    }
}

fn write_file(contents: &Contents, path: &Path) -> Result<()> {
    let file = Backing::open(path, libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL, 0o600)?;
    let mut outcome: std::result::Result<_, Errno> =
        file.with(|file| file.set_len(contents.size()));
    contents.each_piece(|offset, bytes| {
        outcome = outcome.and_then(|()| file.with(|file| file.write_all_at(bytes, offset)));
    });
    outcome
}
