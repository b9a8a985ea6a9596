//! The real folder in which a run keeps what no other run may meet.
//!
//! A new name in the temporary directory, or a socket's anywhere, is *diverted*: `/tmp/a` is really
//! `/tmp/sim-run-XXXXXX/tmp/a`. Changing `TMPDIR` instead would show programs a path that differs
//! between a run and its replay.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use sim_kernel::outside;

use crate::errno::Result;
use crate::fs::backing::io_call;
use crate::fs::spelling::{as_path, is_within, lineage, split};

const PREFIX: &str = "sim-run-";
/// Given to a folder once it is locked. The sticky bit tells it from a user's of a like name.
const MODE: u32 = 0o1700;
const USUAL_TEMPORARIES: [&[u8]; 3] = [b"/tmp", b"/var/tmp", b"/dev/shm"];

#[derive(Default)]
pub struct Scratch {
    temporary: OnceCell<Vec<u8>>,
    folder: RefCell<Option<Folder>>,
    /// Whether each name that the run has changed is diverted.
    names: RefCell<BTreeMap<Vec<u8>, bool>>,
}

impl Scratch {
    pub fn locate(&self, shown: &[u8]) -> PathBuf {
        outside(|| match &*self.folder.borrow() {
            Some(folder) if self.is_diverted(shown) => folder.place_of(shown),
            _ => as_path(shown).to_owned(),
        })
    }

    /// The reverse of [`Self::locate`].
    pub fn show<'a>(&self, actual: &'a [u8]) -> &'a [u8] {
        self.folder
            .borrow()
            .as_ref()
            .and_then(|it| actual.strip_prefix(&*it.path))
            .unwrap_or(actual)
    }

    /// Decides where a name is kept that is about to be made, changed or removed. One that was
    /// there before the run stays where it is.
    pub fn claim(&self, shown: &[u8], is_socket: bool) -> Result<()> {
        let directory = split(shown).0;
        // The ambient simulation shares its files with real threads and processes.
        if sim_kernel::ambient::is_current() {
            return Ok(());
        }
        if self.is_diverted(shown) || !is_socket && self.names.borrow().contains_key(shown) {
            return Ok(());
        }
        if self.is_temporary(directory) || is_socket && outside(|| as_path(directory).is_dir()) {
            let is_new = outside(|| as_path(shown).symlink_metadata().is_err());
            if is_new {
                self.make_room_in(directory)?;
            }
            self.names.borrow_mut().insert(shown.to_vec(), is_new);
        }
        Ok(())
    }

    /// Whether the name `shown` is the run's own, or would be if it were made.
    pub fn would_divert(&self, shown: &[u8]) -> bool {
        let is_new = || outside(|| as_path(shown).symlink_metadata().is_err());
        self.is_diverted(shown) || self.is_temporary(split(shown).0) && is_new()
    }

    /// Forgets where a name was kept, now that it is gone.
    pub fn release(&self, shown: &[u8]) {
        let mut names = self.names.borrow_mut();
        if names.get(shown) == Some(&true) {
            names.remove(shown);
        }
    }

    pub fn holds_any_in(&self, directory: &[u8]) -> bool {
        !self.diverted_below(directory).is_empty()
    }

    /// Has the sockets below a directory follow it.
    pub fn moved(&self, from: &[u8], to: &[u8]) -> Result<()> {
        for old in self.diverted_below(from) {
            let (new, actual) = ([to, &old[from.len()..]].concat(), self.locate(&old));
            self.make_room_in(split(&new).0)?;
            self.release(&old);
            self.names.borrow_mut().insert(new.clone(), true);
            let place = self.locate(&new);
            io_call(|| fs::rename(actual, place))?;
        }
        Ok(())
    }

    /// The names that are diverted from `directory`.
    pub fn names_in(&self, directory: &[u8]) -> Vec<Vec<u8>> {
        let below = self.diverted_below(directory);
        let own = below.iter().map(|path| split(path)).filter(|(above, _)| *above == directory);
        own.map(|(_, name)| name.to_vec()).collect()
    }

    /// `shown`, or if that will go with the run, the nearest directory above it that will not.
    pub fn lasting<'a>(&self, shown: &'a [u8]) -> &'a [u8] {
        lineage(shown).find(|path| self.is_diverted(path)).map_or(shown, |path| split(path).0)
    }

    pub fn remove(&self) {
        self.folder.take();
    }

    fn is_diverted(&self, shown: &[u8]) -> bool {
        let names = self.names.borrow();
        !names.is_empty() && lineage(shown).any(|path| names.get(path) == Some(&true))
    }

    fn diverted_below(&self, directory: &[u8]) -> Vec<Vec<u8>> {
        let names = self.names.borrow();
        let after = names.range(directory.to_vec()..).take_while(|it| it.0.starts_with(directory));
        let is_below = |path: &[u8]| path != directory && is_within(path, directory);
        let exists = |path: &[u8]| outside(|| self.locate(path).symlink_metadata().is_ok());
        let found =
            after.filter(|&(path, &is_diverted)| is_diverted && is_below(path) && exists(path));
        found.map(|(path, _)| path.clone()).collect()
    }

    pub fn is_temporary(&self, directory: &[u8]) -> bool {
        directory == self.temporary() || USUAL_TEMPORARIES.contains(&directory)
    }

    fn temporary(&self) -> &[u8] {
        self.temporary.get_or_init(|| {
            outside(|| {
                let path = std::env::temp_dir().canonicalize().unwrap_or_else(|_| "/tmp".into());
                path.into_os_string().into_vec()
            })
        })
    }

    fn make_room_in(&self, directory: &[u8]) -> Result<()> {
        let (parent, mut folder) = (as_path(self.temporary()), self.folder.borrow_mut());
        io_call(|| {
            let made = folder.take().map_or_else(|| Folder::new(parent), Ok)?;
            fs::create_dir_all(folder.insert(made).place_of(directory))
        })
    }
}

/// It goes with its run. If that is killed, the lock tells a later run that nobody needs it.
struct Folder {
    path: Vec<u8>,
    lock: Option<File>,
}

impl Folder {
    fn new(parent: &Path) -> io::Result<Self> {
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            if entry.file_name().as_bytes().starts_with(PREFIX.as_bytes()) {
                let _ = remove_if_abandoned(&entry.path());
            }
        }
        let mut path = parent.join(format!("{PREFIX}XXXXXX\0")).into_os_string().into_vec();
        // SAFETY: the template is a C string that may be changed.
        if unsafe { libc::mkdtemp(path.as_mut_ptr().cast()) }.is_null() {
            return Err(io::Error::last_os_error());
        }
        path.pop();
        let lock = File::open(as_path(&path))?;
        lock.lock()?;
        lock.set_permissions(Permissions::from_mode(MODE))?;
        Ok(Self { path, lock: Some(lock) })
    }

    fn place_of(&self, shown: &[u8]) -> PathBuf {
        as_path(&[&self.path, shown].concat()).to_owned()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        outside(|| {
            let _ = fs::remove_dir_all(as_path(&self.path));
            self.lock = None;
        });
    }
}

fn remove_if_abandoned(path: &Path) -> io::Result<()> {
    let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
    let folder = File::options().read(true).custom_flags(flags).open(path)?;
    let found = folder.metadata()?;
    // SAFETY: it has no preconditions.
    let is_ours = found.uid() == unsafe { libc::geteuid() } && found.mode() & 0o7777 == MODE;
    if is_ours && folder.try_lock().is_ok() { fs::remove_dir_all(path) } else { Ok(()) }
}
