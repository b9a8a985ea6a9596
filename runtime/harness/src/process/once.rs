//! Folders that are filled once for all the seeds of a launcher, and go with it.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{env, io, mem, process, ptr, thread};

use rustix::process::Pid;
use sim_image::Single;

use super::{checked, die_with_parent, leave, reap, watchdog};

/// The launcher's pid, in a fork server and its children. Elsewhere it is 0.
static LAUNCHER: Single<AtomicU32> = Single::new(AtomicU32::new(0));

/// Notes that this process is a fork server.
pub(super) fn share_with_parent() {
    LAUNCHER.store(std::os::unix::process::parent_id(), Relaxed);
}

/// Has this process remove its folders when it exits. Those of one that is killed are removed by
/// the next that makes any.
pub(super) fn remove_at_exit() {
    extern "C" fn hook() {
        let _ = sim_kernel::outside(|| fs::remove_dir_all(home(process::id())?));
    }
    static REGISTER: Single<Once> = Single::new(Once::new());
    // SAFETY: the hook is a plain function that may run at any time.
    REGISTER.call_once(|| _ = unsafe { libc::atexit(hook) });
}

/// The folder for `key`. Whoever asks first has `fill` called for it, on a new thread, and the
/// others wait. If that fails, they all get its message.
///
/// The caller is in a simulation. `fill` is not, and leaves no mark on an isolated one.
pub fn filled_once(
    key: impl Hash,
    fill: impl FnOnce(&Path) -> Result<(), String> + Send,
) -> io::Result<PathBuf> {
    let is_isolated = sim_kernel::is_isolated();
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    sim_kernel::outside(|| {
        let folder = make_home()?.join(format!("{:016x}", hasher.finish()));
        let (verdict, _unwatched) = (folder.with_extension("verdict"), watchdog_held_off());
        let lock = File::create(folder.with_extension("lock"))?;
        lock.lock()?;
        if !verdict.exists() {
            // A seed that was killed may have begun.
            let _ = fs::remove_dir_all(&folder);
            let attempt = || {
                let filled = thread::scope(|scope| scope.spawn(|| fill(&folder)).join());
                let unfinished = folder.with_extension("new");
                fs::write(
                    &unfinished,
                    filled.unwrap_or(Err("it panicked".into())).err().unwrap_or_default(),
                )?;
                fs::rename(unfinished, &verdict)
            };
            if is_isolated { in_a_copy(attempt) } else { attempt() }?;
        }
        match fs::read_to_string(verdict) {
            Ok(message) if message.is_empty() => Ok(folder),
            Ok(message) => Err(io::Error::other(message)),
            Err(_) => Err(io::Error::other("its process ended without a word")),
        }
    })
}

/// Runs `work` in a copy of this process, whose other threads must be asleep.
fn in_a_copy(work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    // glibc's `fork` would look for the calling simulated thread among its own.
    // SAFETY: no other thread holds a lock.
    let child = checked(
        unsafe { libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) } as libc::c_int
    )?;
    match Pid::from_raw(child) {
        Some(child) => reap(child).map(drop),
        None => leave(
            die_with_parent().and_then(|()| fall_silent()).and_then(|()| work()).is_err().into(),
        ),
    }
}

/// What only one seed prints would make its two runs differ under `SIM_CHECK`.
fn fall_silent() -> io::Result<()> {
    let nowhere = File::options().write(true).open("/dev/null")?;
    Ok(rustix::stdio::dup2_stdout(&nowhere).and(rustix::stdio::dup2_stderr(&nowhere))?)
}

/// The watchdog counts ticks, and gets at most one until the result is dropped.
fn watchdog_held_off() -> impl Sized {
    // SAFETY: zeroes are an empty set, and the pointer is to a live local.
    let change = |how| unsafe {
        let mut set = mem::zeroed();
        libc::sigaddset(&raw mut set, watchdog::SIGNAL);
        libc::pthread_sigmask(how, &raw const set, ptr::null_mut());
    };
    change(libc::SIG_BLOCK);
    scopeguard::guard((), move |()| change(libc::SIG_UNBLOCK))
}

fn make_home() -> io::Result<PathBuf> {
    let launcher = match LAUNCHER.load(Relaxed) {
        0 => {
            remove_at_exit();
            process::id()
        }
        pid => pid,
    };
    let own = home(launcher)?;
    if DirBuilder::new().mode(0o700).create(&own).is_ok() {
        let prefix = prefix()?;
        for other in fs::read_dir(env::temp_dir())?.flatten().map(|entry| entry.path()) {
            let pid = || {
                other.file_name()?.to_str()?.strip_prefix(&prefix)?.split('-').next()?.parse().ok()
            };
            if pid().is_some_and(|pid| home(pid).ok().as_ref() != Some(&other)) && is_ours(&other) {
                let _ = fs::remove_dir_all(other);
            }
        }
    }
    if is_ours(&own) { Ok(own) } else { Err(io::Error::other(format!("cannot make {own:?}"))) }
}

fn is_ours(folder: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    folder.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == user)
}

/// Where the living process `pid` has its folders. The length is fixed, as it shows on the heap.
fn home(pid: u32) -> io::Result<PathBuf> {
    const FIELDS_BEFORE_START: usize = 19;
    let status = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields = status.rsplit(')').next().unwrap_or_default();
    let start = fields.split_whitespace().nth(FIELDS_BEFORE_START).unwrap_or_default();
    Ok(env::temp_dir().join(format!("{}{pid:07}-{start:0>12}", prefix()?)))
}

/// Containers may share a temporary folder, and their pids mean nothing to each other.
fn prefix() -> io::Result<String> {
    Ok(format!("sim-prepared-{:010}-", fs::metadata("/proc/self/ns/pid")?.ino()))
}
