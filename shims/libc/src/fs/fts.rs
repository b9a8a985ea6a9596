//! `fts(3)`. A walk never changes the working directory, as if it had `FTS_NOCHDIR`.
//!
//! As with directory streams, the lowest bit of a handle tells ours from glibc's. Its `fts_set`
//! only writes to the entry, and so serves both.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_long, c_void};
use std::mem::zeroed;
use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;

use super::arguments::copy_out;
use crate::real::{aliases, door, errno, real, refuse, set_errno};

// The options, the kinds of entry and the instructions of `<fts.h>`.
const COMFOLLOW: c_int = 1;
const LOGICAL: c_int = 2;
const SEEDOT: c_int = 0x20;
const XDEV: c_int = 0x40;
const ALL_OPTIONS: c_int = 0xff;
const D: u16 = 1;
const DC: u16 = 2;
const DEFAULT: u16 = 3;
const DNR: u16 = 4;
const DOT: u16 = 5;
const DP: u16 = 6;
const F: u16 = 8;
const NS: u16 = 10;
const SL: u16 = 12;
const SLNONE: u16 = 13;
const AGAIN: u16 = 1;
const FOLLOW: u16 = 2;
const NOINSTR: u16 = 3;
const SKIP: u16 = 4;

type Compare = Option<unsafe extern "C" fn(*const c_void, *const c_void) -> c_int>;

/// `FTSENT`, and after its name what it owns.
#[repr(C)]
pub(super) struct Entry {
    cycle: *mut Entry,
    parent: *mut Entry,
    link: *mut Entry,
    number: c_long,
    pointer: *mut c_void,
    access_path: *const c_char,
    path: *const c_char,
    errno: c_int,
    symfd: c_int,
    path_length: u16,
    name_length: u16,
    inode: libc::ino_t,
    device: libc::dev_t,
    links: libc::nlink_t,
    level: i16,
    info: u16,
    flags: u16,
    instruction: u16,
    status: *mut libc::stat,
    name: [c_char; 256],
    own_status: libc::stat,
    own_path: Option<CString>,
    /// Once they have been listed. They go when the walk leaves this entry.
    children: Option<Vec<*mut Entry>>,
}

impl Entry {
    fn new(parent: *mut Self, level: i16, path: &[u8]) -> *mut Self {
        let own_path = CString::new(path).unwrap_or_default();
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let entry = Box::into_raw(Box::<Self>::new_zeroed()).cast::<Self>();
        // SAFETY: zeroes are valid in all but the two options, which are written first.
        unsafe {
            ((*entry).access_path, (*entry).path) = (own_path.as_ptr(), own_path.as_ptr());
            (&raw mut (*entry).own_path).write(Some(own_path));
            (&raw mut (*entry).children).write(None);
            (*entry).status = &raw mut (*entry).own_status;
            (*entry).name_length = copy_out(name, (&raw mut (*entry).name).cast(), 255) as u16;
            ((*entry).parent, (*entry).level) = (parent, level);
            ((*entry).path_length, (*entry).instruction) = (path.len() as u16, NOINSTR);
        }
        entry
    }

    fn examine(&mut self, follows: bool) {
        // SAFETY: the path is a C string, and an entry's ancestors outlive it.
        unsafe {
            let is_followed = follows && libc::stat(self.path, &mut self.own_status) == 0;
            if !is_followed && libc::lstat(self.path, &mut self.own_status) != 0 {
                (self.info, self.errno, self.own_status) = (NS, errno(), zeroed());
                return;
            }
            let libc::stat { st_dev, st_ino, st_nlink, st_mode, .. } = self.own_status;
            (self.device, self.inode, self.links, self.cycle) =
                (st_dev, st_ino, st_nlink, self.parent);
            while self.cycle.as_ref().is_some_and(|it| (it.device, it.inode) != (st_dev, st_ino)) {
                self.cycle = (*self.cycle).parent;
            }
            let name = CStr::from_ptr(self.name.as_ptr()).to_bytes();
            self.info = match st_mode & libc::S_IFMT {
                libc::S_IFDIR if self.level > 0 && matches!(name, b"." | b"..") => DOT,
                libc::S_IFDIR if self.cycle.is_null() => D,
                libc::S_IFDIR => DC,
                libc::S_IFLNK if follows => SLNONE,
                libc::S_IFLNK => SL,
                libc::S_IFREG => F,
                _ => DEFAULT,
            };
        }
    }

    fn forget_children(&mut self) {
        // SAFETY: each came from a box, and only its parent owns it.
        let free = |child| drop(unsafe { Box::from_raw(child) });
        self.children.take().into_iter().flatten().for_each(free);
    }

    fn first_child(&self) -> *mut Self {
        self.children.iter().flatten().copied().next().unwrap_or(null_mut())
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.forget_children();
    }
}

/// Its entries are all below `top`, which it owns, and are used by one caller at a time.
struct Walk {
    options: c_int,
    compare: Compare,
    /// The parent of the roots.
    top: *mut Entry,
    /// `top` before the first entry, and null after the last.
    current: *mut Entry,
    /// That of the current root.
    device: libc::dev_t,
}

impl Walk {
    /// # Safety
    /// `parent` is one of its entries.
    unsafe fn adopt(&self, parent: *mut Entry, paths: impl Iterator<Item: AsRef<[u8]>>) {
        // SAFETY: as the caller promises. The function compares pointers to entries.
        unsafe {
            let level = (*parent).level + 1;
            let follows =
                self.options & if level == 0 { LOGICAL | COMFOLLOW } else { LOGICAL } != 0;
            let mut all: Vec<_> =
                paths.map(|path| Entry::new(parent, level, path.as_ref())).collect();
            all.iter().for_each(|&entry| (*entry).examine(follows));
            if self.compare.is_some() {
                libc::qsort(all.as_mut_ptr().cast(), all.len(), size_of::<usize>(), self.compare);
            }
            all.windows(2).for_each(|pair| (*pair[0]).link = pair[1]);
            (*parent).children = Some(all);
        }
    }

    /// The first child of the current entry.
    fn children(&self) -> Result<*mut Entry, c_int> {
        // SAFETY: the current entry is one of its own.
        unsafe {
            let Some(entry) = self.current.as_ref() else { return Ok(null_mut()) };
            if entry.info == D && entry.children.is_none() {
                let path = CStr::from_ptr(entry.path).to_bytes();
                let listing = std::fs::read_dir(OsStr::from_bytes(path)).map_err(|_| errno())?;
                let dots = [".", ".."].into_iter().filter(|_| self.options & SEEDOT != 0);
                let names = dots.map(Into::into).chain(listing.flatten().map(|it| it.file_name()));
                let folder = path.strip_suffix(b"/").unwrap_or(path);
                self.adopt(
                    self.current,
                    names.map(|name| [folder, b"/", name.as_bytes()].concat()),
                );
            }
            Ok((*self.current).first_child())
        }
    }

    fn read(&mut self) -> *mut Entry {
        // SAFETY: every pointer here is null or to one of its own entries.
        unsafe {
            while !self.current.is_null() && !self.step() {}
            if self.current.is_null() {
                set_errno(0);
            } else if (*self.current).level == 0 {
                self.device = (*self.current).device;
            }
        }
        self.current
    }

    /// Returns whether it has come to something to show.
    ///
    /// # Safety
    /// The walk has not ended.
    unsafe fn step(&mut self) -> bool {
        let entry = self.current;
        // SAFETY: every pointer here is null or to one of its own entries.
        unsafe {
            let next = match (std::mem::replace(&mut (*entry).instruction, NOINSTR), (*entry).info)
            {
                _ if entry == self.top => (*entry).first_child(),
                (told @ AGAIN, _) | (told @ FOLLOW, SL | SLNONE) => {
                    (*entry).forget_children();
                    (*entry).examine(told == FOLLOW || self.options & LOGICAL != 0);
                    return true;
                }
                (told, D) => {
                    let is_elsewhere = self.options & XDEV != 0 && (*entry).device != self.device;
                    match if told == SKIP || is_elsewhere {
                        Ok(null_mut())
                    } else {
                        self.children()
                    } {
                        Ok(first) if !first.is_null() => first,
                        none => {
                            ((*entry).info, (*entry).errno) =
                                none.map_or_else(|code| (DNR, code), |_| (DP, 0));
                            return true;
                        }
                    }
                }
                _ => {
                    (*entry).forget_children();
                    (*entry).link
                }
            };
            if next.is_null() {
                self.current = if (*entry).level > 0 { (*entry).parent } else { null_mut() };
                self.current.as_mut().into_iter().for_each(|parent| parent.info = DP);
                return true;
            }
            // It may have been told what to do after `fts_children`.
            self.current = next;
            match ((*next).instruction, (*next).info) {
                (SKIP, _) => (*next).info = DP,
                (FOLLOW, SL | SLNONE) => {}
                _ => return true,
            }
            false
        }
    }
}

door! {
    fn fts_open(paths: *const *const c_char, options: c_int, compare: Compare) -> *mut c_void {
        if options & !ALL_OPTIONS != 0 {
            return refuse(libc::EINVAL);
        }
        let top = Entry::new(null_mut(), -1, b"");
        let walk = Walk { options, compare, top, current: top, device: 0 };
        // SAFETY: the caller gives C strings up to a null.
        unsafe {
            let path = |index| (*paths.add(index)).as_ref().map(|first| CStr::from_ptr(first).to_bytes());
            walk.adopt(top, (0..).map_while(path));
        }
        Box::into_raw(Box::new(walk)).map_addr(|address| address | 1).cast()
    }
}

aliases! {
    fn fts64_open(paths: *const *const c_char, options: c_int, compare: Compare) -> *mut c_void =
        fts_open(paths, options, compare);
}

/// Defines doors that take a walk, under two names each. The body runs if it is ours.
macro_rules! walk_doors {
    ($(fn $name:ident | $other:ident $arguments:tt -> $result:ty $body:block)*) => {
        $(walk_doors!(@one $name $arguments $result $body);)*
        $(walk_doors!(@one $other $arguments $result $body);)*
    };
    (@one $name:ident ($walk:ident $(, $arg:ident: $type:ty)*) $result:ty $body:block) => {
        real! { fn $name(handle: *mut c_void $(, $arg: $type)*) -> $result; }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(handle: *mut c_void $(, $arg: $type)*) -> $result {
            let $walk = handle.map_addr(|address| address & !1).cast::<Walk>();
            // SAFETY: the caller gives an open walk, and only `fts_open` makes odd addresses.
            unsafe { if handle.addr() & 1 == 1 $body else { $name::real(handle $(, $arg)*) } }
        }
    };
}

walk_doors! {
    fn fts_read | fts64_read(walk) -> *mut Entry { (*walk).read() }
    fn fts_children | fts64_children(walk, options: c_int) -> *mut Entry {
        (*walk).children().inspect(|_| set_errno(0)).unwrap_or_else(refuse)
    }
    fn fts_close | fts64_close(walk) -> c_int {
        drop(Box::from_raw(Box::from_raw(walk).top));
        0
    }
}
