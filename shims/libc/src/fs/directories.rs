//! Listing directories.
//!
//! A stream opened in a simulation is ours even for a real directory, which it lists by name: the
//! real order differs from one machine to the next. Its address is handed out with the lowest bit
//! set, which tells it from glibc's wherever it turns up.

use std::ffi::{CStr, c_int, c_long, c_void};
use std::mem::{offset_of, zeroed};
use std::ptr;

use libc::{AT_FDCWD, DIR, ENOTDIR, dirent64 as Dirent};
use sim_os::fd::{self, Errno, Result};
use sim_os::fs::{DirectoryEntry, File, Listing};
use sim_os::syscall::with_file;

use super::arguments::{CPath, Out, copy_out};
use crate::real::{aliases, answer, door, errno, real, refuse, set_errno};

type Filter = Option<unsafe extern "C" fn(*const Dirent) -> c_int>;
type Compare = Option<unsafe extern "C" fn(*const c_void, *const c_void) -> c_int>;
type Scanned = Out<*mut *mut Dirent>;

door! {
    fn opendir(path: CPath) -> *mut DIR {
        // SAFETY: the caller gives a path.
        unsafe { open_stream(AT_FDCWD, path) }
    }

    fn fdopendir(fd: c_int) -> *mut DIR {
        answer(Stream::new(fd).map(Stream::into_handle))
    }

    fn scandirat(at: c_int, path: CPath, out: Scanned, filter: Filter, compare: Compare) -> c_int {
        // SAFETY: the caller gives a path, and functions of these types.
        unsafe {
            let handle = open_stream(at, path);
            let Some(stream) = Stream::of(handle) else { return -1 };
            let count = stream.scan(out, filter, compare);
            closedir(handle);
            answer(count)
        }
    }
}

aliases! {
    fn scandir(path: CPath, out: Scanned, filter: Filter, compare: Compare) -> c_int =
        scandirat(AT_FDCWD, path, out, filter, compare);
    fn scandir64(path: CPath, out: Scanned, filter: Filter, compare: Compare) -> c_int =
        scandirat(AT_FDCWD, path, out, filter, compare);
    fn scandirat64(at: c_int, path: CPath, out: Scanned, filter: Filter, compare: Compare) -> c_int =
        scandirat(at, path, out, filter, compare);
}

/// Defines doors that take a stream. The body runs if it is ours, in a simulation or not.
macro_rules! stream_doors {
    ($(
        fn $name:ident($stream:ident $(, $arg:ident: $type:ty)*) $(-> $result:ty)? $body:block
    )*) => {$(
        real! { fn $name(handle: *mut DIR $(, $arg: $type)*) $(-> $result)?; }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(handle: *mut DIR $(, $arg: $type)*) $(-> $result)? {
            // SAFETY: the caller gives an open stream.
            match unsafe { Stream::of(handle) } {
                Some($stream) => $body,
                // SAFETY: it is glibc's.
                None => unsafe { $name::real(handle $(, $arg)*) },
            }
        }
    )*};
}

stream_doors! {
    fn readdir(stream) -> *mut Dirent { answer(stream.next()) }
    fn readdir64(stream) -> *mut Dirent { answer(stream.next()) }
    fn readdir_r(stream, entry: *mut Dirent, out: Out<*mut Dirent>) -> c_int {
        // SAFETY: the caller gives room for an entry.
        unsafe { stream.next_into(entry, out) }
    }
    fn readdir64_r(stream, entry: *mut Dirent, out: Out<*mut Dirent>) -> c_int {
        // SAFETY: the caller gives room for an entry.
        unsafe { stream.next_into(entry, out) }
    }
    fn dirfd(stream) -> c_int { stream.fd }
    fn telldir(stream) -> c_long { stream.position as c_long }
    fn seekdir(stream, position: c_long) { stream.position = position as usize }
    fn rewinddir(stream) { (stream.listing, stream.position) = Default::default() }
    fn closedir(stream) -> c_int {
        // SAFETY: it came from a box, and the caller is done with it.
        unsafe {
            match *Box::from_raw(stream) {
                Stream { real: Some(real), .. } => closedir::real(real),
                Stream { fd, .. } => libc::close(fd),
            }
        }
    }
}

struct Stream {
    fd: c_int,
    /// glibc's stream, for a real directory.
    real: Option<*mut DIR>,
    listing: Listing,
    position: usize,
    current: Dirent,
}

impl Stream {
    fn new(fd: c_int) -> Result<Self> {
        let real = if fd::is_simulated(fd) {
            let open = fd::get(fd)?;
            let file = open.downcast::<File>().ok_or(Errno(ENOTDIR))?;
            file.node().is_directory().then_some(None).ok_or(Errno(ENOTDIR))?
        } else {
            // SAFETY: it takes no pointers.
            let real = unsafe { fdopendir::real(fd) };
            (!real.is_null()).then_some(Some(real)).ok_or(Errno(errno()))?
        };
        // SAFETY: a `Dirent` is made of integers.
        let current = unsafe { zeroed() };
        Ok(Self { fd, real, listing: Listing::default(), position: 0, current })
    }

    fn into_handle(self) -> *mut DIR {
        Box::into_raw(Box::new(self)).map_addr(|address| address | 1).cast()
    }

    /// # Safety
    /// `handle` is open, and nothing else uses it for `'a`.
    unsafe fn of<'a>(handle: *mut DIR) -> Option<&'a mut Self> {
        // SAFETY: only `into_handle` makes odd addresses.
        (handle.addr() & 1 == 1).then(|| unsafe { &mut *handle.map_addr(|at| at & !1).cast() })
    }

    /// The next entry, or null. The end is told from an error by `errno` staying as it was.
    fn next(&mut self) -> Result<*mut Dirent> {
        let (saved, fd, real) = (errno(), self.fd, self.real);
        let entry = self.listing.at(self.position, || Self::list(fd, real))?;
        set_errno(saved);
        let Some(entry) = entry else { return Ok(ptr::null_mut()) };
        self.position += 1;
        self.current = Dirent { d_off: self.position as _, ..to_dirent(entry) };
        Ok(&raw mut self.current)
    }

    /// # Safety
    /// `entry` has room for one with the longest name.
    unsafe fn next_into(&mut self, entry: *mut Dirent, out: Out<*mut Dirent>) -> c_int {
        let found = self.next().map(|next| {
            // SAFETY: the caller gives room for an entry with the longest name.
            unsafe { next.as_ref().map_or(next, |next| copy_record(next, entry)) }
        });
        found.and_then(|found| out.put(found)).map_or_else(c_int::from, |()| 0)
    }

    fn list(fd: c_int, real: Option<*mut DIR>) -> Result<Vec<DirectoryEntry>> {
        match real {
            // SAFETY: the stream is open.
            Some(real) => unsafe { list_real(real) },
            None if sim_kernel::inside() => {
                sim_kernel::cpu::uncharged(|| with_file(fd, ENOTDIR, |file, _| file.entries()))
            }
            None => Err(Errno::BADF),
        }
    }

    /// # Safety
    /// The functions are what `scandir` requires.
    unsafe fn scan(&mut self, out: Scanned, filter: Filter, compare: Compare) -> Result<c_int> {
        let mut kept = Vec::new();
        // SAFETY: the functions take entries, and each block from `malloc` has room for its data.
        unsafe {
            while let Some(entry) = self.next()?.as_ref() {
                if filter.is_none_or(|filter| filter(entry) != 0) {
                    kept.push(copy_record(entry, libc::malloc(size_of::<Dirent>()).cast()));
                }
            }
            let list = libc::malloc(size_of_val(&*kept)).cast::<*mut Dirent>();
            list.copy_from_nonoverlapping(kept.as_ptr(), kept.len());
            if compare.is_some() {
                libc::qsort(list.cast(), kept.len(), size_of::<*mut Dirent>(), compare);
            }
            out.put(list).map(|()| kept.len() as c_int)
        }
    }
}

/// # Safety
/// `path` is a C string.
unsafe fn open_stream(at: c_int, path: CPath) -> *mut DIR {
    // SAFETY: the caller gives a path.
    let fd =
        unsafe { libc::openat(at, path.0, libc::O_RDONLY | libc::O_DIRECTORY | libc::O_CLOEXEC) };
    if fd < 0 {
        return ptr::null_mut();
    }
    Stream::new(fd).map(Stream::into_handle).unwrap_or_else(|errno| {
        // SAFETY: the descriptor is ours.
        unsafe { libc::close(fd) };
        refuse(errno)
    })
}

/// # Safety
/// `stream` is one of glibc's, and open.
unsafe fn list_real(stream: *mut DIR) -> Result<Vec<DirectoryEntry>> {
    let mut listing = Vec::new();
    // SAFETY: the stream is open. A record may be shorter than the type, so no reference is made.
    unsafe {
        rewinddir::real(stream);
        set_errno(0);
        while let Some(entry) = ptr::NonNull::new(readdir64::real(stream)).map(|at| at.as_ptr()) {
            listing.push(DirectoryEntry {
                name: CStr::from_ptr((&raw const (*entry).d_name).cast()).to_bytes().into(),
                inode: (*entry).d_ino,
                file_type: libc::mode_t::from((*entry).d_type) << DirectoryEntry::TYPE_SHIFT,
            });
        }
    }
    listing.sort_by(|a, b| a.name.cmp(&b.name));
    if errno() == 0 { Ok(listing) } else { Err(Errno(errno())) }
}

fn to_dirent(entry: &DirectoryEntry) -> Dirent {
    let mut d_name = [0; 256];
    // SAFETY: that is the room there, less the NUL.
    let length = unsafe { copy_out(&entry.name, d_name.as_mut_ptr(), d_name.len() - 1) };
    Dirent {
        d_ino: entry.inode,
        d_off: 0,
        d_reclen: (offset_of!(Dirent, d_name) + length + 1).next_multiple_of(8) as u16,
        d_type: (entry.file_type >> DirectoryEntry::TYPE_SHIFT) as u8,
        d_name,
    }
}

/// Copies an entry without its padding, for which callers need not leave room.
///
/// # Safety
/// `out` has room for the entry up to the end of its name.
unsafe fn copy_record(entry: &Dirent, out: *mut Dirent) -> *mut Dirent {
    let length = offset_of!(Dirent, d_name) + entry.d_name.len();
    // SAFETY: the caller gives that much room.
    unsafe { out.cast::<u8>().copy_from_nonoverlapping(ptr::from_ref(entry).cast(), length) };
    out
}
