//! Nothing under a mount reaches the real disk, however its path is spelled.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, thread};

use sim::Builder;
use sim_disk_tests::{errno, on};

/// Runs `code` on a host whose disk hides the real `data` in a new folder, which `code` is given.
/// Beside it are a real directory `other`, and `link`, which points at `data`.
fn beside_real_files(mount: &str, code: fn(&Path)) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    ["data", "other"].into_iter().for_each(|name| fs::create_dir(root.join(name)).unwrap());
    fs::write(root.join("data/hidden"), "real").unwrap();
    fs::write(root.join("other/config"), "real").unwrap();
    symlink("data", root.join("link")).unwrap();

    let (inner, mount) = (root.clone(), root.join(mount));
    let run = || async { on(&sim::host("db").disk(mount).start(), move || code(&inner)).await };
    Builder::new().run(run).unwrap_or_else(|failure| panic!("{failure}"));

    assert_eq!(fs::read_dir(root.join("data")).unwrap().count(), 1);
    assert_eq!(fs::read(root.join("data/hidden")).unwrap(), b"real");
}

#[track_caller]
fn assert_is_on_disk(spelling: impl AsRef<Path>, root: &Path) {
    fs::write(&spelling, "simulated").unwrap();
    assert_eq!(fs::canonicalize(&spelling).unwrap(), root.join("data/f"));
    fs::remove_file(root.join("data/f")).unwrap();
}

#[test]
fn dots_slashes_and_real_links_lead_to_the_disk() {
    for mount in ["data", "link", "other/../data/"] {
        beside_real_files(mount, |root| {
            assert!(!root.join("data/hidden").exists());
            symlink(root.join("data/f"), root.join("other/dangling")).unwrap();
            for spelling in [
                "data/f",
                "./data//./f",
                "other/../data/f",
                "data/../data/f",
                "link/f",
                "other/dangling",
            ] {
                assert_is_on_disk(root.join(spelling), root);
            }
            assert_is_on_disk(format!("/../proc/self/root/{}/data/f", root.display()), root);
        });
    }
}

#[test]
fn a_relative_path_leads_to_the_disk() {
    beside_real_files("data", |root| {
        let to_top: PathBuf = env::current_dir().unwrap().iter().map(|_| "..").collect();
        assert_is_on_disk(to_top.join(root.strip_prefix("/").unwrap()).join("data/f"), root);
    });
}

#[test]
fn a_real_descriptor_leads_to_the_disk() {
    beside_real_files("data", |root| {
        let other = File::open(root.join("other")).unwrap();
        // SAFETY: the path is a C string, and the descriptor is new.
        let mut file = unsafe {
            let flags = libc::O_WRONLY | libc::O_CREAT;
            File::from_raw_fd(libc::openat(other.as_raw_fd(), c"../link/g".as_ptr(), flags, 0o600))
        };
        file.write_all(b"x").unwrap();
        assert_eq!(fs::read(root.join("data/g")).unwrap(), b"x");
        assert_eq!(fs::read(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap(), b"x");
        assert_is_on_disk(format!("/dev/fd/{}/../data/f", other.as_raw_fd()), root);
    });
}

#[test]
fn a_host_has_a_working_directory_of_its_own() {
    let before = env::current_dir().unwrap();
    beside_real_files("data", |root| {
        env::set_current_dir(root.join("link")).unwrap();
        assert_eq!(env::current_dir().unwrap(), root.join("data"));
        assert_is_on_disk("f", root);
        env::set_current_dir("../other").unwrap();
        assert_eq!(fs::read("config").unwrap(), b"real");
        assert_is_on_disk("../data/f", root);
    });
    assert_eq!(env::current_dir().unwrap(), before);
}

#[test]
fn a_path_can_leave_the_disk_again() {
    beside_real_files("data", |root| {
        fs::create_dir(root.join("data/d")).unwrap();
        symlink(root.join("other"), root.join("data/absolute")).unwrap();
        symlink("../../other/config", root.join("data/d/relative")).unwrap();
        for spelling in ["data/d/../../other/config", "data/absolute/config", "data/d/relative"] {
            assert_eq!(fs::read(root.join(spelling)).unwrap(), b"real");
        }
        assert_eq!(errno(fs::read(root.join("data/missing/../../other/config"))), libc::ENOENT);
    });
}

#[test]
fn names_cannot_cross_the_mount_or_remove_it() {
    beside_real_files("data", |root| {
        let (config, on_disk) = (root.join("other/config"), root.join("data/f"));
        assert_eq!(errno(fs::rename(&config, &on_disk)), libc::EXDEV);
        assert_eq!(errno(fs::hard_link(&config, &on_disk)), libc::EXDEV);
        assert_eq!(errno(fs::remove_dir_all(root.join("data"))), libc::EBUSY);
    });
}

#[test]
fn the_directories_above_a_mount_need_not_exist() {
    beside_real_files("not/really/there", |root| {
        let file = root.join("not/really/there/d/f");
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, "x").unwrap();
        assert_eq!(file.canonicalize().unwrap(), file);
        assert!(!sim_kernel::outside(|| root.join("not").exists()));
    });
}

#[test]
fn a_thread_of_no_host_cannot_reach_behind_a_mount() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("f");
    let run = Builder::new().run(|| async {
        sim::host("db").disk(&folder).start();
        let file = file.clone();
        let _ = sim::shared(|| thread::spawn(|| fs::write(file, "x"))).join();
    });
    let report = run.unwrap_err().to_string();
    assert!(report.contains("is on a host's disk, but was used outside any host"), "{report}");
    assert!(!file.exists());
}
