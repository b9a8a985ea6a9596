//! `inotify`.

use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::Duration;

use libc::{IN_CLOSE_WRITE, IN_MOVED_TO, c_int};
use sim_disk_tests::{Folder, c, everywhere, with_disk};
use tokio::io::unix::AsyncFd;

const CHANGES: u32 =
    libc::IN_ALL_EVENTS & !(libc::IN_ACCESS | libc::IN_OPEN | libc::IN_CLOSE_NOWRITE);

fn new(flags: c_int) -> File {
    // SAFETY: the descriptor is new.
    unsafe { File::from_raw_fd(libc::inotify_init1(flags)) }
}

fn watch(queue: &File, path: &Path, mask: u32) -> c_int {
    // SAFETY: the path is a C string.
    unsafe { libc::inotify_add_watch(queue.as_raw_fd(), c(path).as_ptr(), mask) }
}

/// Each event's watch, mask, whether it has a cookie, and its name.
fn events(mut queue: &File) -> Vec<(u32, u32, bool, String)> {
    let (mut buffer, mut events) = ([0; 4096], Vec::new());
    let length = queue.read(&mut buffer).unwrap_or(0);
    let mut rest = &buffer[..length];
    while let Some((header, after)) = rest.split_at_checked(16) {
        let word = |at| u32::from_ne_bytes(header.as_chunks().0[at]);
        let name;
        (name, rest) = after.split_at(word(3) as usize);
        events.push((
            word(0),
            word(1),
            word(2) != 0,
            str::from_utf8(name).unwrap().replace('\0', ""),
        ));
    }
    events
}

#[test]
fn the_events_of_a_directory() {
    everywhere(|root| {
        let queue = new(libc::IN_NONBLOCK);
        watch(&queue, root, libc::IN_ALL_EVENTS);
        fs::write(root.join("a"), "x").unwrap();
        fs::read(root.join("a")).unwrap();
        fs::write(root.join("a"), "y").unwrap();
        fs::set_permissions(root.join("a"), Permissions::from_mode(0o600)).unwrap();
        fs::create_dir(root.join("d")).unwrap();
        fs::hard_link(root.join("a"), root.join("b")).unwrap();
        symlink("a", root.join("link")).unwrap();
        fs::rename(root.join("a"), root.join("c")).unwrap();
        fs::rename(root.join("c"), root.join("d/c")).unwrap();
        fs::remove_file(root.join("d/c")).unwrap();
        fs::remove_dir(root.join("d")).unwrap();
        events(&queue)
    });
}

#[test]
fn the_events_of_a_file_and_the_ends_of_watches() {
    everywhere(|root| {
        let (queue, path) = (new(libc::IN_NONBLOCK), |name: &str| root.join(name));
        ["a", "new", "once", "ended"].iter().for_each(|name| fs::write(path(name), "").unwrap());
        let numbers =
            [("a", 0), ("a", 0), ("once", libc::IN_ONESHOT), ("ended", 0), ("missing", 0)]
                .map(|(name, flags)| watch(&queue, &path(name), CHANGES | flags));
        // SAFETY: it takes no pointers.
        let removals =
            [0; 2].map(|_| unsafe { libc::inotify_rm_watch(queue.as_raw_fd(), numbers[3]) });
        ["a", "once", "ended"].iter().for_each(|name| fs::write(path(name), "x").unwrap());
        fs::rename(path("a"), path("b")).unwrap();
        fs::rename(path("new"), path("b")).unwrap();
        (numbers, removals, events(&queue))
    });
}

#[sim::test]
async fn a_host_reloads_what_the_test_changes_and_hears_nothing_of_other_hosts() {
    let (folder, [api, other]) = (Folder::new(), ["api", "other"].map(|it| sim::host(it).start()));
    let (root, config) = (folder.to_owned(), folder.join("config"));
    let reloaded = api.spawn(async move {
        #[allow(deprecated, reason = "older versions of tokio have no other way")]
        let queue = AsyncFd::new(new(libc::IN_NONBLOCK)).unwrap();
        watch(queue.get_ref(), &root, IN_CLOSE_WRITE | IN_MOVED_TO);
        let mut versions = Vec::new();
        while versions.len() < 2 {
            queue.readable().await.unwrap().clear_ready();
            let changes = events(queue.get_ref()).into_iter().filter(|event| event.3 == "config");
            versions.extend(changes.map(|_| fs::read_to_string(root.join("config")).unwrap()));
        }
        versions
    });
    sim::sleep(Duration::from_secs(1)).await;
    other.spawn(async { fs::write(config, "private") }).await.unwrap().unwrap();
    fs::write(folder.join("config"), "written").unwrap();
    sim::sleep(Duration::from_secs(1)).await;
    fs::write(folder.join("next"), "renamed").unwrap();
    fs::rename(folder.join("next"), folder.join("config")).unwrap();
    assert_eq!(reloaded.await.unwrap(), ["written", "renamed"]);
}

#[test]
fn filling_a_disk_is_reported() {
    let folder = Folder::new();
    fs::write(folder.join("config"), "new").unwrap();
    let seen = with_disk(0, async |api| {
        let seen = api.spawn(async {
            let queue = new(0);
            watch(&queue, "/data".as_ref(), IN_CLOSE_WRITE);
            events(&queue)
        });
        sim::sleep(Duration::from_secs(1)).await;
        api.disk("/data").fill_from(&*folder).unwrap();
        seen.await.unwrap()
    });
    assert_eq!(seen, [(1, IN_CLOSE_WRITE, false, "config".into())]);
}
