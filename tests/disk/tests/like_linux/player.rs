//! Carries out operations, and writes down all that every Linux file system agrees on.

use std::ffi::CString;
use std::fmt::Debug;
use std::fs::{self, File, Metadata, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use libc::{AT_FDCWD, c_int};

use super::operation::{FileCall, Operation, PathCall, SLOTS};

/// The outcome of each operation, and then all that `root` holds.
pub fn play(root: &Path, script: &[Operation]) -> Vec<String> {
    let mut player = Player { home: root.join("home"), files: Default::default() };
    let _ = fs::create_dir(&player.home);
    let outcome = |operation| {
        let describe = |error: io::Error| format!("{:?} {:?}", error.kind(), error.raw_os_error());
        player.perform(operation).unwrap_or_else(describe)
    };
    let mut outcomes: Vec<_> = script.iter().map(outcome).collect();
    outcomes.push(survey(root).unwrap());
    outcomes
}

struct Player {
    home: PathBuf,
    files: [Option<File>; SLOTS],
}

impl Player {
    fn perform(&mut self, operation: &Operation) -> io::Result<String> {
        match operation {
            Operation::Open { slot, path, flags } => {
                self.open(*slot, AT_FDCWD, &self.home.join(path), *flags)
            }
            Operation::OpenAt { slot, directory, name, flags } => {
                self.open(*slot, self.file(*directory)?.as_raw_fd(), name.as_ref(), *flags)
            }
            Operation::OnPath(path, call) => self.on_path(&self.home.join(path), call),
            Operation::OnFile(slot, call) => self.on_file(*slot, call),
        }
    }

    fn file(&self, slot: usize) -> io::Result<&File> {
        self.files[slot].as_ref().ok_or(io::ErrorKind::NotConnected.into())
    }

    fn open(
        &mut self,
        slot: usize,
        directory: c_int,
        path: &Path,
        flags: c_int,
    ) -> io::Result<String> {
        // SAFETY: the path is a C string, and the descriptor is new.
        let file = unsafe {
            File::from_raw_fd(check(libc::openat(directory, c(path).as_ptr(), flags, 0o600))?)
        };
        describe(&self.files[slot].insert(file).metadata()?)
    }

    fn on_path(&self, path: &Path, call: &PathCall) -> io::Result<String> {
        match call {
            PathCall::CreateDir => show(fs::create_dir(path)?),
            PathCall::CreateDirAll => show(fs::create_dir_all(path)?),
            PathCall::RemoveDir => show(fs::remove_dir(path)?),
            PathCall::RemoveDirAll => show(fs::remove_dir_all(path)?),
            PathCall::RemoveFile => show(fs::remove_file(path)?),
            PathCall::Rename { to, flags } => rename(path, &self.home.join(to), *flags),
            PathCall::HardLink { to } => show(fs::hard_link(path, self.home.join(to))?),
            PathCall::Symlink { target, absolute: false } => show(symlink(target, path)?),
            PathCall::Symlink { target, absolute: true } => {
                show(symlink(self.home.join(target), path)?)
            }
            PathCall::ReadLink => show(path.read_link()?),
            PathCall::Canonicalize => show(path.canonicalize()?),
            PathCall::Metadata => describe(&path.metadata()?),
            PathCall::SymlinkMetadata => describe(&path.symlink_metadata()?),
            PathCall::List => survey(path),
            PathCall::Read => show(digest(&fs::read(path)?)),
            PathCall::Write(data) => show(fs::write(path, data.bytes())?),
            PathCall::Copy { to } => show(fs::copy(path, self.home.join(to))?),
            PathCall::Truncate(size) => {
                // SAFETY: the path is a C string.
                show(check(unsafe { libc::truncate(c(path).as_ptr(), *size) })?)
            }
            PathCall::SetPermissions(mode) => {
                fs::set_permissions(path, Permissions::from_mode(*mode))?;
                show(path.metadata()?.mode())
            }
        }
    }

    fn on_file(&mut self, slot: usize, call: &FileCall) -> io::Result<String> {
        let mut file = self.file(slot)?;
        let fd = file.as_raw_fd();
        match *call {
            FileCall::Close => show(self.files[slot].take().is_some()),
            FileCall::Duplicate { into } => {
                let copy = file.try_clone()?;
                show(self.files[into].replace(copy).is_some())
            }
            FileCall::Read(length) => read_into(length, |buffer| file.read(buffer)),
            FileCall::ReadAt(length, at) => read_into(length, |buffer| file.read_at(buffer, at)),
            FileCall::ReadVectored([a, b, c]) => read_into(a + b + c + 1, |buffer| {
                let parts =
                    buffer.get_disjoint_mut([0..a, a..a + b, a + b..a + b + c + 1]).unwrap();
                file.read_vectored(&mut parts.map(IoSliceMut::new))
            }),
            FileCall::Write(data) => show(file.write(&data.bytes())?),
            FileCall::WriteAt(data, at) => show(file.write_at(&data.bytes(), at)?),
            FileCall::WriteVectored(parts) => {
                let parts = parts.map(|data| data.bytes());
                show(file.write_vectored(&parts.each_ref().map(|part| IoSlice::new(part)))?)
            }
            // Each file system has its own idea of an offset in a directory.
            FileCall::Seek(..) if file.metadata()?.is_dir() => show(()),
            FileCall::Seek(offset, whence) => {
                // SAFETY: it takes no pointers.
                show(check(unsafe { libc::lseek(fd, offset, whence) })?)
            }
            FileCall::SetLen(size) => show(file.set_len(size)?),
            FileCall::Allocate { mode, offset, length } => {
                // SAFETY: it takes no pointers.
                show(check(unsafe { libc::fallocate(fd, mode, offset, length) })?)
            }
            FileCall::Sync => show(file.sync_data()?),
            FileCall::Metadata => describe(&file.metadata()?),
            FileCall::SetModified(seconds) => {
                file.set_modified(UNIX_EPOCH + Duration::from_secs(seconds))?;
                show(file.metadata()?.modified()?)
            }
            FileCall::Flock(operation) => {
                // SAFETY: it takes no pointers.
                show(check(unsafe { libc::flock(fd, operation | libc::LOCK_NB) })?)
            }
            FileCall::LockRange { command, kind, start: l_start, length: l_len } => {
                let lock = libc::flock { l_type: kind as _, l_whence: 0, l_start, l_len, l_pid: 0 };
                // SAFETY: these commands take a `flock`.
                show(check(unsafe { libc::fcntl(fd, command, &raw const lock) })?)
            }
        }
    }
}

fn rename(from: &Path, to: &Path, flags: u32) -> io::Result<String> {
    // SAFETY: the paths are C strings.
    let result =
        unsafe { libc::renameat2(AT_FDCWD, c(from).as_ptr(), AT_FDCWD, c(to).as_ptr(), flags) };
    show(check(result).map_err(|error| error.raw_os_error()))
}

pub fn survey(directory: &Path) -> io::Result<String> {
    let mut lines = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let (path, kind) = (entry.path(), entry.file_type()?);
        let inside = match kind {
            _ if kind.is_dir() => survey(&path)?,
            _ if kind.is_symlink() => show(path.read_link()?)?,
            _ => show(digest(&fs::read(&path)?))?,
        };
        lines.push(format!("{:?} {} {inside}", entry.file_name(), describe(&entry.metadata()?)?));
    }
    lines.sort();
    Ok(format!("[{}]", lines.join(", ")))
}

fn describe(metadata: &Metadata) -> io::Result<String> {
    if metadata.is_dir() {
        show("directory")
    } else {
        show((metadata.is_symlink(), metadata.len(), metadata.nlink()))
    }
}

fn read_into(
    length: usize,
    read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
) -> io::Result<String> {
    let mut buffer = vec![0xaa; length];
    show((read(&mut buffer)?, digest(&buffer)))
}

fn digest(bytes: &[u8]) -> (usize, u64) {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    (bytes.len(), hasher.finish())
}

fn show(value: impl Debug) -> io::Result<String> {
    Ok(format!("{value:?}"))
}

fn check<T: PartialOrd + Default>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn c(path: &Path) -> CString {
    CString::new(path.as_os_str().as_bytes()).unwrap()
}
