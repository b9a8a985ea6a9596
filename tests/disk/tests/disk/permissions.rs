//! What a user who is not root may do. Each case runs on the real file system as well.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use sim_disk_tests::{c, everywhere};

type Call = fn(&Path) -> io::Result<()>;

/// Runs `test` on a thread that gives up being root, if it is.
fn as_a_user(test: fn()) {
    const NOBODY: libc::uid_t = 65_534;
    let thread = std::thread::spawn(move || {
        // SAFETY: they take no pointers. Unlike glibc's function, the call changes only this thread.
        unsafe {
            if libc::geteuid() == 0 && libc::syscall(libc::SYS_setresuid, -1, NOBODY, -1) != 0 {
                return sim_tests::skipped("there is no user but root");
            }
        }
        test();
    });
    thread.join().unwrap();
}

fn permit(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn check(result: i32) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn access(path: &Path, wanted: i32) -> io::Result<()> {
    // SAFETY: the path is a C string.
    check(unsafe { libc::eaccess(c(path).as_ptr(), wanted) })
}

fn open(path: &Path, flags: i32) -> io::Result<()> {
    File::options().read(true).write(flags == libc::O_TMPFILE).custom_flags(flags).open(path)?;
    Ok(())
}

/// The error of each call on `subject`, with each of the owner's permissions, in a fresh tree.
fn errors(root: &Path, subject: &str, calls: &[Call]) -> Vec<(usize, u32, Option<i32>)> {
    let outcome = |(index, rights): (usize, u32)| {
        let home = root.join(format!("{index}-{rights}"));
        fs::create_dir_all(home.join("d/inner")).unwrap();
        fs::create_dir(home.join("other")).unwrap();
        ["d/f", "f"].into_iter().for_each(|name| fs::write(home.join(name), "x").unwrap());
        let _listener = UnixListener::bind(home.join("socket")).unwrap();
        permit(&home.join(subject), rights << 6);
        let error = calls[index](&home.join(subject)).err().map(|it| it.raw_os_error().unwrap());
        for name in [subject, "e", "other/d"].map(|name| home.join(name)) {
            name.exists().then(|| permit(&name, 0o700));
        }
        (index, rights, error)
    };
    (0..calls.len())
        .flat_map(|index| (0..8).map(move |rights| (index, rights)))
        .map(outcome)
        .collect()
}

#[test]
fn a_directory_needs_the_right_to_be_searched_listed_or_changed() {
    const CALLS: &[Call] = &[
        |d| d.metadata().map(drop),
        |d| d.join(".").metadata().map(drop),
        |d| d.join("missing").metadata().map(drop),
        |d| fs::read(d.join("f")).map(drop),
        |d| fs::write(d.join("f"), "y"),
        |d| fs::write(d.join("new"), "y"),
        |d| fs::read_dir(d).map(drop),
        |d| open(d, libc::O_PATH),
        |d| open(d, libc::O_TMPFILE),
        |d| fs::create_dir(d.join("new")),
        |d| fs::create_dir(d.join("inner")),
        |d| symlink("f", d.join("new")),
        |d| fs::hard_link(d.with_file_name("f"), d.join("new")),
        |d| UnixListener::bind(d.join("new")).map(drop),
        |d| fs::remove_file(d.join("f")),
        |d| fs::remove_file(d.join("missing")),
        |d| fs::remove_dir(d.join("inner")),
        |d| fs::rename(d.join("f"), d.join("f")),
        |d| fs::rename(d.join("f"), d.with_file_name("new")),
        |d| fs::rename(d.with_file_name("f"), d.join("new")),
        |d| fs::rename(d, d.with_file_name("e")),
        |d| fs::rename(d, d.with_file_name("other/d")),
        |d| access(d, libc::R_OK | libc::X_OK),
        |d| access(d, libc::W_OK),
    ];
    as_a_user(|| everywhere(|root| errors(root, "d", CALLS)));
}

#[test]
fn a_file_needs_the_right_to_be_truncated_and_a_socket_to_be_reached() {
    // SAFETY: the path is a C string.
    const TRUNCATE: Call = |f| check(unsafe { libc::truncate(c(f).as_ptr(), 0) });
    as_a_user(|| {
        everywhere(|root| errors(root, "f", &[TRUNCATE, |f| access(f, libc::X_OK)]));
        everywhere(|root| errors(root, "socket", &[|it| UnixStream::connect(it).map(drop)]));
    });
}
