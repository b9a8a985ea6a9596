//! The functions that walk directories. glibc's own would see only the real ones.

use std::collections::BTreeSet;
use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use libc::{GLOB_ALTDIRFUNC, stat as Stat};
use sim_os::fd::{Errno, Result};
use sim_os::memory::Plain;

use super::arguments::CPath;
use crate::real::{aliases, answer, door, errno};

// The kinds of entry, the flags and the answers of `<ftw.h>`.
const FTW_F: c_int = 0;
const FTW_D: c_int = 1;
const FTW_DNR: c_int = 2;
const FTW_NS: c_int = 3;
const FTW_SL: c_int = 4;
const FTW_DP: c_int = 5;
const FTW_SLN: c_int = 6;
const FTW_PHYS: c_int = 1;
const FTW_MOUNT: c_int = 2;
const FTW_CHDIR: c_int = 4;
const FTW_DEPTH: c_int = 8;
const FTW_ACTIONRETVAL: c_int = 16;
const FTW_SKIP_SUBTREE: c_int = 2;
const FTW_SKIP_SIBLINGS: c_int = 3;

/// `struct FTW`: where the last name begins, and the depth.
type Position = [c_int; 2];
type Visit = unsafe extern "C" fn(*const c_char, &Stat, c_int, &Position) -> c_int;
type PlainVisit = unsafe extern "C" fn(*const c_char, &Stat, c_int) -> c_int;

/// `glob_t`, with the functions that `GLOB_ALTDIRFUNC` has it use.
#[repr(C)]
struct Glob {
    results: [usize; 3],
    flags: c_int,
    functions: [*const (); 5],
}

door! {
    fn glob(pattern: CPath, flags: c_int, on_error: *const c_void, out: *mut c_void) -> c_int
    where (flags & GLOB_ALTDIRFUNC == 0 && !out.is_null()) {
        use libc::{closedir, lstat, opendir, readdir, stat};
        // SAFETY: the caller gives a `glob_t`, and these functions have the types of its fields.
        unsafe {
            (*out.cast::<Glob>()).functions = [closedir as _, readdir as _, opendir as _, lstat as _, stat as _];
            glob::real(pattern, flags | GLOB_ALTDIRFUNC, on_error, out)
        }
    }

    fn nftw(path: CPath, visit: Visit, descriptors: c_int, flags: c_int) -> c_int {
        // SAFETY: the caller gives a function of this type.
        answer(walk(path, flags, &|path, found, kind, at| unsafe { visit(path, found, kind, at) }))
    }

    fn ftw(path: CPath, visit: PlainVisit, descriptors: c_int) -> c_int {
        let plain = |kind| if kind == FTW_SLN { FTW_NS } else { kind };
        // SAFETY: the caller gives a function of this type.
        answer(walk(path, 0, &|path, found, kind, _| unsafe { visit(path, found, plain(kind)) }))
    }
}

aliases! {
    fn ftw64(path: CPath, visit: PlainVisit, descriptors: c_int) -> c_int = ftw(path, visit, descriptors);
    fn nftw64(path: CPath, visit: Visit, descriptors: c_int, flags: c_int) -> c_int =
        nftw(path, visit, descriptors, flags);
    fn glob64(pattern: CPath, flags: c_int, on_error: *const c_void, out: *mut c_void) -> c_int =
        glob(pattern, flags, on_error, out);
}

type Visitor<'a> = &'a dyn Fn(*const c_char, &Stat, c_int, &Position) -> c_int;

fn walk(path: CPath, flags: c_int, visit: Visitor<'_>) -> Result<c_int> {
    let path = path.bytes()?;
    let end =
        path.iter().rposition(|&byte| byte != b'/').map_or(path.len().min(1), |last| last + 1);
    let home =
        (flags & FTW_CHDIR != 0).then(env::current_dir).transpose().map_err(|_| Errno(errno()))?;
    let mut walk = Walk { flags, visit, home, device: None, seen: BTreeSet::new() };
    let result = walk.entry(&path[..end], 0)?;
    Ok(if walk.skips(result) { 0 } else { result })
}

struct Walk<'a> {
    flags: c_int,
    visit: Visitor<'a>,
    /// Under `FTW_CHDIR`, the working directory to come back to after each visit.
    home: Option<PathBuf>,
    device: Option<u64>,
    seen: BTreeSet<(u64, u64)>,
}

impl Walk<'_> {
    fn entry(&mut self, bytes: &[u8], depth: c_int) -> Result<c_int> {
        let (path, mut found) = (CString::new(bytes).map_err(|_| Errno::INVAL)?, Stat::zeroed());
        let follows = self.flags & FTW_PHYS == 0;
        // SAFETY: the path is a C string, and there is room for the answer.
        let kind = unsafe {
            let is_followed = follows && libc::stat(path.as_ptr(), &mut found) == 0;
            match (
                is_followed || libc::lstat(path.as_ptr(), &mut found) == 0,
                found.st_mode & libc::S_IFMT,
            ) {
                (false, _) if depth == 0 => return Err(Errno(errno())),
                (false, _) => FTW_NS,
                (_, libc::S_IFDIR) => FTW_D,
                (_, libc::S_IFLNK) => {
                    if follows {
                        FTW_SLN
                    } else {
                        FTW_SL
                    }
                }
                _ => FTW_F,
            }
        };
        let is_elsewhere =
            kind != FTW_NS && *self.device.get_or_insert(found.st_dev) != found.st_dev;
        let is_repeat = kind == FTW_D && !self.seen.insert((found.st_dev, found.st_ino));
        if is_repeat || is_elsewhere && self.flags & FTW_MOUNT != 0 {
            return Ok(0);
        }
        let base = bytes.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
        let (visitor, home) = (self.visit, self.home.clone());
        let visit = |kind| {
            // glibc leaves a directory only after its last visit.
            let folder = if kind == FTW_DP { bytes } else { &bytes[..base] };
            home.iter().for_each(|_| _ = env::set_current_dir(OsStr::from_bytes(folder)));
            let result = visitor(path.as_ptr(), &found, kind, &[base as c_int, depth]);
            home.iter().for_each(|home| _ = env::set_current_dir(home));
            result
        };
        if kind != FTW_D {
            return Ok(visit(kind));
        }
        let entries = fs::read_dir(Path::new(OsStr::from_bytes(bytes)));
        let Ok(entries) =
            entries.and_then(|it| it.map(|it| Ok(it?.path())).collect::<io::Result<Vec<_>>>())
        else {
            return Ok(visit(FTW_DNR));
        };
        let result = if self.flags & FTW_DEPTH == 0 { visit(FTW_D) } else { 0 };
        if result != 0 {
            return Ok(result);
        }
        for child in entries {
            match self.entry(child.as_os_str().as_bytes(), depth + 1)? {
                result if result != 0 && !self.skips(result) => return Ok(result),
                FTW_SKIP_SIBLINGS => break,
                _ => {}
            }
        }
        Ok(if self.flags & FTW_DEPTH == 0 { 0 } else { visit(FTW_DP) })
    }

    fn skips(&self, result: c_int) -> bool {
        self.flags & FTW_ACTIONRETVAL != 0 && matches!(result, FTW_SKIP_SUBTREE | FTW_SKIP_SIBLINGS)
    }
}
