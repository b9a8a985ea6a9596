//! A test's own access to a disk: copying it from and to a real folder, and damaging it.
//!
//! None of it takes virtual time or meets a fault.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use sim_kernel::outside;

use super::contents::Contents;
use super::disk::{Disk, State, fresh_attributes, wall_clock};
use super::inode::{Body, Ino, Timestamp};
use super::names::{Slot, refuse_if};
use super::tree::Tree;
use crate::fd::Errno;

/// A file that could not be copied or damaged.
#[derive(Debug, thiserror::Error)]
#[error("{path:?}: {source}")]
pub struct FolderError {
    path: PathBuf,
    source: io::Error,
}

impl From<FolderError> for io::Error {
    fn from(error: FolderError) -> Self {
        Self::new(error.source.kind(), error)
    }
}

fn at<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> FolderError {
    |source| FolderError { path: path.to_owned(), source: source.into() }
}

impl Disk {
    /// Copies what the real `folder` holds onto the disk, as synced. Directories merge with those
    /// already there, and files replace theirs.
    pub fn fill_from(&self, folder: &Path) -> Result<(), FolderError> {
        let state = &mut *self.control();
        let mut import = Import { state, now: wall_clock(), seen: BTreeMap::new() };
        outside(|| import.directory(folder, Ino::ROOT))
    }

    /// Copies the files, as a program would see them now, into a real folder that is new or empty.
    pub fn export_to(&self, folder: &Path) -> Result<(), FolderError> {
        let state = self.control();
        outside(|| export(&state.tree, folder))
    }

    /// Has the files exported into a new folder under `folder` if the run fails.
    pub fn export_on_failure(&self, folder: &Path) {
        self.state().post_mortem = Some(folder.to_owned());
    }

    /// Flips the lowest bit of the byte at `offset` in the file at `path`, which is relative to
    /// the mount point or begins with it.
    pub fn corrupt(&self, path: &Path, offset: u64) -> Result<(), FolderError> {
        let tree = &mut self.control().tree;
        let below = path.strip_prefix(self.mount_point()).unwrap_or(path);
        let mut names = below.components().filter(|name| *name != Component::CurDir);
        let ino = names.try_fold(Ino::ROOT, |directory, name| {
            tree.child(directory, name.as_os_str().as_bytes())?.ok_or(Errno(libc::ENOENT))
        });
        let ino = ino.map_err(at(path))?;
        let size = tree.contents(ino).map_err(at(path))?.size();
        if offset >= size {
            let complaint = format!("offset {offset} is past its {size} bytes");
            return Err(at(path)(io::Error::new(io::ErrorKind::InvalidInput, complaint)));
        }
        tree.edit(ino, |contents| contents.flip(offset, 0)).map_err(at(path))
    }

    /// Carries out [`Self::export_on_failure`], and says how it went.
    pub(super) fn post_mortem(&self, host: &str) -> Option<String> {
        let state = self.state();
        let (parent, seed) = (state.post_mortem.as_ref()?, sim_kernel::seed());
        let disk = format!("the disk {:?} of host {host:?}", self.mount_point());
        let exported = outside(|| {
            let folder = new_folder(parent, &format!("{}-seed-{seed}", host.replace('/', "_")))?;
            export(&state.tree, &folder).map(|()| folder)
        });
        Some(match exported {
            Ok(folder) => format!("{disk} was exported to {folder:?}"),
            Err(error) => format!("{disk} could not be exported: {error}"),
        })
    }
}

struct Import<'a> {
    state: &'a mut State,
    now: Timestamp,
    /// Real files by device and inode, so that hard links stay links.
    seen: BTreeMap<(u64, u64), Ino>,
}

impl Import<'_> {
    fn directory(&mut self, folder: &Path, directory: Ino) -> Result<(), FolderError> {
        let entries = fs::read_dir(folder).map_err(at(folder))?;
        let names: io::Result<Vec<_>> = entries.map(|entry| Ok(entry?.file_name())).collect();
        let mut names = names.map_err(at(folder))?;
        names.sort();
        for name in names {
            let path = folder.join(&name);
            let slot = Slot::Named { directory, name: name.as_bytes().into(), slash: false };
            let ino = self.entry(&path, &slot).map_err(at(&path))?;
            if self.state.tree.is_directory(ino) {
                self.directory(&path, ino)?;
            }
        }
        let tree = &mut self.state.tree;
        tree.sync_names(Some(directory), tree.mark());
        Ok(())
    }

    fn entry(&mut self, path: &Path, slot: &Slot) -> io::Result<Ino> {
        let (real, tree) = (path.symlink_metadata()?, &mut self.state.tree);
        match tree.find(slot) {
            Ok(ino) if real.is_dir() && tree.is_directory(ino) => return Ok(ino),
            Ok(_) => tree.unlink(slot, self.now)?,
            Err(_) => {}
        }
        if let Some(&ino) = self.seen.get(&(real.dev(), real.ino())) {
            tree.link(ino, slot, self.now)?;
            return Ok(ino);
        }
        // Times, owners and most permission bits differ from one checkout to the next.
        let (body, permissions) = match real.mode() & libc::S_IFMT {
            libc::S_IFDIR => (Body::directory(), 0o755),
            libc::S_IFREG => (Body::file(), if real.mode() & 0o100 != 0 { 0o755 } else { 0o644 }),
            libc::S_IFLNK => {
                (Body::Symlink(path.read_link()?.as_os_str().as_bytes().into()), 0o777)
            }
            _ => return Err(io::Error::other("not a file, a directory or a symbolic link")),
        };
        let ino = tree.create(slot, body, fresh_attributes(permissions, self.now))?;
        if real.is_file() {
            self.seen.insert((real.dev(), real.ino()), ino);
            self.data(fs::File::open(path)?, real.len(), ino)?;
        }
        Ok(ino)
    }

    /// Pages of zeros become holes, whether or not they are on the real disk.
    fn data(&mut self, mut file: fs::File, size: u64, ino: Ino) -> io::Result<()> {
        let (mut page, zeros) = (Vec::new(), [0; super::PAGE_BYTES as usize]);
        let mut offset = 0;
        while let Some(data) = next_data(&file, offset)? {
            offset = file.seek(SeekFrom::Start(data - data % super::PAGE_BYTES))?;
            page.clear();
            if file.by_ref().take(super::PAGE_BYTES).read_to_end(&mut page)? == 0 {
                break;
            }
            if page != zeros[..page.len()] {
                refuse_if(self.state.space().free_pages == 0, libc::ENOSPC)?;
                let State { tree, losses, .. } = self.state;
                tree.edit(ino, |contents| contents.write(offset, &page, losses))?;
            }
            offset += super::PAGE_BYTES;
        }
        Ok(self.state.tree.edit(ino, |contents| {
            contents.resize(size);
            let flush = contents.begin_sync();
            contents.finish_sync(flush);
        })?)
    }
}

fn next_data(file: &fs::File, offset: u64) -> io::Result<Option<u64>> {
    // SAFETY: `lseek` takes no pointers.
    let found = unsafe { libc::lseek(file.as_raw_fd(), offset as i64, libc::SEEK_DATA) };
    match (u64::try_from(found), io::Error::last_os_error()) {
        (Ok(found), _) => Ok(Some(found)),
        (_, error) if error.raw_os_error() == Some(libc::ENXIO) => Ok(None),
        (_, error) => Err(error),
    }
}

/// Makes `stem` under `parent`, or `stem-2` and so on if an earlier run has taken the name.
fn new_folder(parent: &Path, stem: &str) -> Result<PathBuf, FolderError> {
    fs::create_dir_all(parent).map_err(at(parent))?;
    let parent = parent.canonicalize().map_err(at(parent))?;
    let (mut folder, mut attempt) = (parent.join(stem), 1);
    loop {
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
            made => return made.map_err(at(&folder)).map(|()| folder.clone()),
        }
        folder = parent.join(format!("{stem}-{attempt}"));
    }
}

fn export(tree: &Tree, folder: &Path) -> Result<(), FolderError> {
    fs::create_dir_all(folder).map_err(at(folder))?;
    if fs::read_dir(folder).map_err(at(folder))?.next().is_some() {
        return Err(at(folder)(Errno(libc::ENOTEMPTY)));
    }
    let mut written = BTreeMap::new();
    let mut pending = vec![(Ino::ROOT, folder.to_owned())];
    while let Some((ino, path)) = pending.pop() {
        let inode = tree.inode(ino).map_err(at(&path))?;
        let result = match (&inode.body, written.get(&ino)) {
            (_, Some(first)) => fs::hard_link(first, &path),
            (Body::File(contents), _) => export_file(contents, inode.attributes.permissions, &path),
            (Body::Symlink(target), _) => symlink(OsStr::from_bytes(target), &path),
            (Body::Directory(directory), _) => {
                let entries = directory.entries.iter();
                pending
                    .extend(entries.map(|(name, &ino)| (ino, path.join(OsStr::from_bytes(name)))));
                fs::create_dir_all(&path)
            }
        };
        result.map_err(at(&path))?;
        written.insert(ino, path);
    }
    Ok(())
}

fn export_file(contents: &Contents, permissions: u32, path: &Path) -> io::Result<()> {
    let file = fs::File::create_new(path)?;
    file.set_len(contents.size())?;
    contents.pieces().try_for_each(|(offset, bytes)| file.write_all_at(bytes, offset))?;
    file.set_permissions(Permissions::from_mode(permissions & 0o777 | 0o400))
}
