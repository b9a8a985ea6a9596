//! The calls that C code makes and std does not. Each case runs on the real file system as well.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::ptr;

use libc::AT_FDCWD;
use sim_disk_tests::{c, everywhere, on};

type Visit = extern "C" fn(*const c_char, *const libc::stat, c_int, &[c_int; 2]) -> c_int;

unsafe extern "C" {
    fn nftw(path: *const c_char, visit: Visit, descriptors: c_int, flags: c_int) -> c_int;
}

#[test]
fn stdio_streams() {
    // SAFETY: the strings are C strings, and each stream is used while it is open.
    everywhere(|root| unsafe {
        let path = c(root.join("f"));
        assert!(libc::fopen(path.as_ptr(), c"r".as_ptr()).is_null());
        for mode in [c"wx", c"ab"] {
            let stream = libc::fopen(path.as_ptr(), mode.as_ptr());
            libc::fprintf(stream, c"%s %ld\n".as_ptr(), mode.as_ptr(), libc::ftell(stream));
            assert_eq!([libc::fflush(stream), libc::fsync(libc::fileno(stream))], [0, 0]);
            assert_eq!(libc::fclose(stream), 0);
        }
        let stream = libc::fdopen(libc::open(path.as_ptr(), libc::O_RDWR), c"r+".as_ptr());
        let mut line = [0; 20];
        libc::fseek(stream, 1, libc::SEEK_SET);
        assert_eq!(CStr::from_ptr(libc::fgets(line.as_mut_ptr(), 20, stream)), c"x 0\n");
        libc::fseek(stream, 0, libc::SEEK_CUR);
        libc::fputs(c"AB".as_ptr(), stream);
        libc::fclose(stream);
        assert_eq!(fs::read(root.join("f")).unwrap(), b"wx 0\nAB 5\n");
        assert_eq!(libc::remove(path.as_ptr()), 0);
    });
}

#[test]
fn temporary_names() {
    // SAFETY: the templates are C strings that may be changed.
    everywhere(|root| unsafe {
        let template = |name| c(root.join(name)).into_bytes_with_nul();
        assert_eq!(libc::close(libc::mkstemps(template("fXXXXXX.log").as_mut_ptr().cast(), 4)), 0);
        assert!(!libc::mkdtemp(template("dXXXXXX").as_mut_ptr().cast()).is_null());
        assert_eq!(libc::mkstemp(template("XXX").as_mut_ptr().cast()), -1);
        let modes =
            fs::read_dir(root).unwrap().map(|entry| entry.unwrap().metadata().unwrap().mode());
        let mut modes: Vec<_> = modes.collect();
        modes.sort();
        assert_eq!(modes, [libc::S_IFDIR | 0o700, libc::S_IFREG | 0o600]);
    });
}

#[test]
fn directory_streams() {
    type Compare =
        unsafe extern "C" fn(*const *const libc::dirent, *const *const libc::dirent) -> c_int;
    unsafe extern "C" {
        fn alphasort(a: *const *const libc::dirent, b: *const *const libc::dirent) -> c_int;
        fn scandir(
            path: *const c_char,
            out: &mut *mut *mut libc::dirent,
            filter: usize,
            by: Compare,
        ) -> c_int;
    }
    // SAFETY: the stream is used while it is open, and the entries while they are current.
    everywhere(|root| unsafe {
        let name = |entry: *mut libc::dirent| {
            CStr::from_ptr((&raw const (*entry).d_name).cast()).to_owned()
        };
        let stream = libc::opendir(c(root).as_ptr());
        libc::readdir(stream);
        let position = libc::telldir(stream);
        let second = name(libc::readdir(stream));
        assert!(libc::readdir(stream).is_null());
        libc::seekdir(stream, position);
        assert_eq!(name(libc::readdir(stream)), second);
        assert_eq!(libc::mkdirat(libc::dirfd(stream), c"d".as_ptr(), 0o777), 0);
        libc::rewinddir(stream);
        assert_eq!((0..).take_while(|_| !libc::readdir(stream).is_null()).count(), 3);
        assert_eq!(libc::closedir(stream), 0);

        let mut list = ptr::null_mut();
        assert_eq!(scandir(c(root).as_ptr(), &mut list, 0, alphasort), 3);
        assert_eq!([0, 1, 2].map(|index| name(*list.add(index))), [c".", c"..", c"d"]);
    });
}

#[test]
fn system_calls_by_number() {
    // SAFETY: each call gets the arguments that it requires.
    everywhere(|root| unsafe {
        let [a, b] = ["a", "b"].map(|name| c(root.join(name)));
        let fd = libc::syscall(
            libc::SYS_openat,
            AT_FDCWD,
            a.as_ptr(),
            libc::O_CREAT | libc::O_RDWR,
            0o600,
        );
        let part = libc::iovec { iov_base: c"xy".as_ptr().cast_mut().cast(), iov_len: 2 };
        assert_eq!(
            libc::syscall(libc::SYS_pwritev2, fd, &part, 1, 3_i64, 0_i64, libc::RWF_DSYNC),
            2
        );
        assert_eq!(
            libc::syscall(libc::SYS_linkat, AT_FDCWD, a.as_ptr(), AT_FDCWD, b.as_ptr(), 0),
            0
        );
        let mut stat: libc::stat = std::mem::zeroed();
        assert_eq!(libc::syscall(libc::SYS_newfstatat, AT_FDCWD, b.as_ptr(), &raw mut stat, 0), 0);
        assert_eq!((stat.st_size, stat.st_nlink), (5, 2));
        assert_eq!(libc::syscall(libc::SYS_close, fd), 0);

        let (directory, mut record) = (File::open(root).unwrap(), [0_u64; 4]);
        let next =
            || libc::syscall(libc::SYS_getdents64, directory.as_raw_fd(), record.as_mut_ptr(), 32);
        assert_eq!(std::iter::repeat_with(next).take_while(|length| *length > 0).count(), 4);
    });
}

#[test]
fn holes_and_copies_between_offsets() {
    // SAFETY: the pointers are to offsets.
    everywhere(|root| unsafe {
        let [from, to] = ["a", "b"].map(|name| File::create_new(root.join(name)).unwrap());
        from.write_all_at(b"hello", 1 << 20).unwrap();
        let seek = |offset, whence| libc::lseek(from.as_raw_fd(), offset, whence);
        assert_eq!([seek(9, libc::SEEK_HOLE), seek(9, libc::SEEK_DATA)], [9, 1 << 20]);

        let (mut source, mut target) = ((1 << 20) + 1, 2);
        let copied = libc::copy_file_range(
            from.as_raw_fd(),
            &mut source,
            to.as_raw_fd(),
            &mut target,
            99,
            0,
        );
        assert_eq!((copied, source, target), (4, (1 << 20) + 5, 6));
        assert_eq!(libc::sendfile(to.as_raw_fd(), from.as_raw_fd(), ptr::null_mut(), 2), 2);
        assert_eq!(fs::read(root.join("b")).unwrap(), b"heello");
    });
}

#[test]
fn a_nameless_file_can_be_given_a_name() {
    // SAFETY: the paths are C strings.
    everywhere(|root| unsafe {
        let fd = libc::open(c(root).as_ptr(), libc::O_TMPFILE | libc::O_WRONLY, 0o600);
        assert_eq!(libc::write(fd, c"x".as_ptr().cast(), 1), 1);
        let (from, to) = (c(format!("/proc/self/fd/{fd}")), c(root.join("f")));
        assert_eq!(
            libc::linkat(AT_FDCWD, from.as_ptr(), AT_FDCWD, to.as_ptr(), libc::AT_SYMLINK_FOLLOW),
            0
        );
        libc::close(fd);
        assert_eq!(fs::read(root.join("f")).unwrap(), b"x");
    });
}

#[test]
fn statvfs_shows_the_capacity() {
    sim_disk_tests::with_disk(0, async |db| {
        db.disk("/data").capacity(1 << 20);
        // SAFETY: the path is a C string, and the result is made of integers.
        let space = on(&db, || unsafe {
            fs::write("/data/f", "x").unwrap();
            let mut space: libc::statvfs = std::mem::zeroed();
            assert_eq!(libc::statvfs(c"/data".as_ptr(), &mut space), 0);
            [space.f_blocks, space.f_bavail].map(|blocks| blocks * space.f_frsize)
        });
        assert_eq!(space.await, [1 << 20, (1 << 20) - 4096]);
    });
}

#[test]
fn a_stream_can_be_reopened() {
    // SAFETY: the strings are C strings, and the stream is used while it is open.
    everywhere(|root| unsafe {
        let [a, b] = ["a", "b"].map(|name| c(root.join(name)));
        let stream = libc::fopen(a.as_ptr(), c"w".as_ptr());
        for (path, mode) in [(&b, c"w"), (&a, c"a"), (&a, c"r")] {
            libc::fputs(mode.as_ptr(), stream);
            assert_eq!(libc::freopen(path.as_ptr(), mode.as_ptr(), stream), stream);
        }
        let read = [(); 3].map(|()| libc::fgetc(stream));
        libc::fclose(stream);
        (read, fs::read(root.join("b")).unwrap())
    });
}

#[test]
fn walks_of_a_tree() {
    extern "C" fn remove(
        path: *const c_char,
        _: *const libc::stat,
        _: c_int,
        at: &[c_int; 2],
    ) -> c_int {
        // SAFETY: the path is a C string.
        if at[1] == 0 { 0 } else { unsafe { libc::remove(path) } }
    }
    const PHYSICAL_AND_DEPTH_FIRST: c_int = 1 | 8;
    // SAFETY: the paths are C strings, and a `glob_t` is made of integers and pointers.
    everywhere(|root| unsafe {
        fs::create_dir_all(root.join("d/e")).unwrap();
        ["d/1.log", "d/2.log", "d/e/3.log"]
            .iter()
            .for_each(|it| fs::write(root.join(it), "").unwrap());
        std::os::unix::fs::symlink("nowhere", root.join("link")).unwrap();
        let mut found: libc::glob_t = std::mem::zeroed();
        assert_eq!(libc::glob(c(root.join("*/*.log")).as_ptr(), 0, None, &mut found), 0);
        let count = found.gl_pathc;
        libc::globfree(&mut found);
        (
            count,
            nftw(c(root).as_ptr(), remove, 8, PHYSICAL_AND_DEPTH_FIRST),
            fs::read_dir(root).unwrap().count(),
        )
    });
}

#[test]
fn a_library_that_was_just_written_can_be_loaded() {
    // SAFETY: the strings are C strings, and the library is one that does nothing when loaded.
    everywhere(|root| unsafe {
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        let library = maps.split_whitespace().find(|word| word.contains("/libgcc_s")).unwrap();
        fs::copy(library, root.join("plugin.so")).unwrap();
        let plugin = libc::dlopen(c(root.join("plugin.so")).as_ptr(), libc::RTLD_NOW);
        assert!(!plugin.is_null() && libc::dlclose(plugin) == 0);
    });
}

#[test]
fn a_walk_can_enter_each_directory() {
    extern "C" fn note(
        path: *const c_char,
        _: *const libc::stat,
        kind: c_int,
        at: &[c_int; 2],
    ) -> c_int {
        // SAFETY: the path is a C string, whose last name begins there.
        let name = unsafe { CStr::from_ptr(path.add(at[0] as usize)) }.to_str().unwrap();
        SEEN.with_borrow_mut(|seen| seen.push((kind, fs::exists(name).unwrap())));
        0
    }
    thread_local!(static SEEN: RefCell<Vec<(c_int, bool)>> = const { RefCell::new(Vec::new()) });
    const CHDIR: c_int = 4;
    const DEPTH: c_int = 8;
    let walk = |root: &std::path::Path| {
        fs::create_dir_all(root.join("d/e")).unwrap();
        fs::write(root.join("d/e/f"), "").unwrap();
        let home = std::env::current_dir().unwrap();
        // SAFETY: the path is a C string.
        let walked =
            [CHDIR, CHDIR | DEPTH].map(|flags| unsafe { nftw(c(root).as_ptr(), note, 8, flags) });
        assert_eq!((walked, std::env::current_dir().unwrap()), ([0; 2], home));
        SEEN.take()
    };
    // SAFETY: it gives this thread a working directory of its own, apart from the other tests'.
    let is_apart = unsafe { libc::unshare(libc::CLONE_FS) } == 0;
    if is_apart {
        everywhere(walk)
    } else {
        _ = sim_disk_tests::on_disk(move || walk("/data".as_ref()))
    }
}

#[test]
fn a_walk_with_fts() {
    /// The start of an `FTSENT`.
    #[repr(C)]
    struct Entry {
        links: [*const Entry; 6],
        path: *const c_char,
        rest: [u32; 4],
        identity: [u64; 2],
        count: libc::nlink_t,
        level: i16,
        info: u16,
    }
    type Compare = extern "C" fn(&&Entry, &&Entry) -> c_int;
    unsafe extern "C" {
        fn fts_open(paths: *const *const c_char, options: c_int, compare: Compare) -> *mut c_void;
        fn fts_read(walk: *mut c_void) -> *const Entry;
        fn fts_set(walk: *mut c_void, entry: *const Entry, instruction: c_int) -> c_int;
        fn fts_close(walk: *mut c_void) -> c_int;
    }
    extern "C" fn by_name(a: &&Entry, b: &&Entry) -> c_int {
        // SAFETY: the name comes after the structure's last pointer.
        let name = |entry: &Entry| unsafe { (&raw const entry.level).cast::<c_char>().add(16) };
        // SAFETY: both are C strings.
        unsafe { libc::strcmp(name(a), name(b)) }
    }
    const LOGICAL: c_int = 2;
    const PHYSICAL_WITHOUT_CHDIR: c_int = 0x14;
    const SKIP: c_int = 4;
    // SAFETY: the paths are C strings, and each entry is used before the next is read.
    everywhere(|root| unsafe {
        ["d/empty", "d/skipped/x"].iter().for_each(|it| fs::create_dir_all(root.join(it)).unwrap());
        fs::write(root.join("d/file"), "").unwrap();
        for (target, name) in [("..", "d/up"), ("nowhere", "broken")] {
            std::os::unix::fs::symlink(target, root.join(name)).unwrap();
        }
        let (paths, mut seen) = ([c(root), c(root.join("missing"))], Vec::new());
        for options in [PHYSICAL_WITHOUT_CHDIR, LOGICAL] {
            for path in &paths {
                let walk = fts_open([path.as_ptr(), ptr::null()].as_ptr(), options, by_name);
                while let Some(entry) = fts_read(walk).as_ref() {
                    let path = CStr::from_ptr(entry.path).to_str().unwrap();
                    seen.push((path[root.as_os_str().len()..].to_owned(), entry.level, entry.info));
                    if path.ends_with("skipped") && entry.info == 1 {
                        fts_set(walk, entry, SKIP);
                    }
                }
                assert_eq!(fts_close(walk), 0);
            }
        }
        seen
    });
}

#[test]
fn a_semaphore_with_a_name() {
    // SAFETY: the name is a C string, and the semaphores are used while they are open.
    everywhere(|root| unsafe {
        let name = c(root.file_name().unwrap());
        let open = |flags| libc::sem_open(name.as_ptr(), flags, 0o600, 1);
        let error = |flags| open(flags).is_null().then(|| std::io::Error::last_os_error().kind());
        let missing = error(0);
        let [first, again] = [libc::O_CREAT | libc::O_EXCL, libc::O_CREAT].map(open);
        let taken = error(libc::O_CREAT | libc::O_EXCL);
        let results = [libc::sem_wait(first), libc::sem_trywait(again), libc::sem_post(again)];
        let ends = [libc::sem_close(again), libc::sem_unlink(name.as_ptr()), libc::sem_wait(first)];
        (missing, taken, first == again, results, ends, libc::sem_close(first), error(0))
    });
}

#[sim::test(seeds = 1)]
async fn a_process_flushes_its_own_streams_and_no_others() {
    fn write_unflushed() {
        // SAFETY: the strings are C strings, and the stream stays open.
        unsafe { libc::fputs(c"kept".as_ptr(), libc::fopen(c"/f".as_ptr(), c"w".as_ptr())) };
    }
    let read = |host: &sim::Host| host.spawn(async { fs::read("/f").unwrap() });
    let [crashes, exits] = ["crashes", "exits"].map(|name| sim::host(name).start());
    crashes.spawn(async { write_unflushed() }).await.unwrap();
    let exit = exits.spawn(async {
        // SAFETY: null stands for every stream.
        unsafe { libc::fflush(ptr::null_mut()) };
        write_unflushed();
        std::process::exit(0)
    });
    assert!(exit.await.is_err());
    crashes.restart();
    exits.restart();
    assert_eq!(read(&crashes).await.unwrap(), b"");
    assert_eq!(read(&exits).await.unwrap(), b"kept");
}

#[sim::test(seeds = 1)]
async fn a_library_built_for_an_old_glibc_sees_the_hosts_files() {
    unsafe extern "C" {
        fn __xstat(version: i32, path: *const libc::c_char, out: &mut libc::stat) -> i32;
    }
    let size = sim::host("db").start().spawn(async {
        std::fs::write("/own", "abc").unwrap();
        // SAFETY: it is all numbers.
        let mut status = unsafe { std::mem::zeroed() };
        // SAFETY: the path is a C string.
        (unsafe { __xstat(1, c"/own".as_ptr(), &mut status) }, status.st_size)
    });
    assert_eq!(size.await.unwrap(), (0, 3));
}
