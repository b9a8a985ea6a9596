//! Mapped files.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::future::pending;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use libc::{MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE, c_int};
use sim_disk_tests::{Folder, errno, everywhere, on, run, sync, with_disk};

const PAGE: usize = 4096;
const BOTH: c_int = PROT_READ | PROT_WRITE;

/// The tests keep within its pages and its protection.
#[derive(Debug)]
struct Map(*mut u8, usize);

impl Map {
    fn new(
        file: &File,
        pages: std::ops::Range<usize>,
        access: c_int,
        flags: c_int,
    ) -> io::Result<Self> {
        let (length, offset) = (pages.len() * PAGE, (pages.start * PAGE) as i64);
        // SAFETY: it replaces no other mapping.
        match unsafe {
            libc::mmap(std::ptr::null_mut(), length, access, flags, file.as_raw_fd(), offset)
        } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self(start.cast(), length)),
        }
    }

    fn get(&self, at: usize) -> u8 {
        // SAFETY: see the type.
        unsafe { self.0.add(at).read_volatile() }
    }

    fn set(&self, at: usize, byte: u8) {
        // SAFETY: see the type.
        unsafe { self.0.add(at).write_volatile(byte) }
    }

    fn sync(&self, page: usize, flags: c_int) {
        // SAFETY: see the type.
        assert_eq!(unsafe { libc::msync(self.0.add(page * PAGE).cast(), PAGE, flags) }, 0);
    }

    fn protect(&self, access: c_int) -> bool {
        // SAFETY: see the type.
        unsafe { libc::mprotect(self.0.cast(), self.1, access) == 0 }
    }

    fn resize(&mut self, pages: usize) {
        // SAFETY: nothing else points into it.
        self.0 = unsafe { libc::mremap(self.0.cast(), self.1, pages * PAGE, libc::MREMAP_MAYMOVE) }
            .cast();
        self.1 = pages * PAGE;
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        // SAFETY: nothing else points into it.
        unsafe { libc::munmap(self.0.cast(), self.1) };
    }
}

fn of_pages(path: impl AsRef<Path>, pages: usize) -> File {
    let file =
        File::options().create(true).truncate(false).read(true).write(true).open(path).unwrap();
    file.set_len((pages * PAGE) as u64).unwrap();
    file
}

#[test]
fn shared_and_private_mappings_agree_with_reads_and_writes() {
    everywhere(|root| {
        let file = of_pages(root.join("f"), 2);
        let [mut shared, private] =
            [MAP_SHARED, MAP_PRIVATE].map(|it| Map::new(&file, 0..2, BOTH, it).unwrap());
        let second = Map::new(&file, 1..2, PROT_READ, MAP_SHARED).unwrap();
        file.write_all_at(&[1, 2], PAGE as u64 - 1).unwrap();
        private.set(0, 3);
        shared.set(PAGE + 1, 4);
        file.set_len(5 * PAGE as u64).unwrap();
        shared.resize(5);
        shared.set(4 * PAGE, 5);
        let seen = [
            shared.get(0),
            private.get(PAGE - 1),
            private.get(PAGE + 1),
            second.get(0),
            second.get(1),
        ];
        drop((file, shared, private));
        let bytes = fs::read(root.join("f")).unwrap();
        fs::remove_file(root.join("f")).unwrap();
        (seen, bytes, second.get(1))
    });
}

#[test]
fn refusals() {
    everywhere(|root| {
        of_pages(root.join("f"), 1);
        let reading = File::open(root.join("f")).unwrap();
        let writing = File::options().write(true).open(root.join("f")).unwrap();
        let errors = [
            Map::new(&reading, 0..1, BOTH, MAP_SHARED),
            Map::new(&writing, 0..1, PROT_READ, MAP_PRIVATE),
            Map::new(&reading, 0..0, PROT_READ, MAP_SHARED),
            Map::new(&File::open(root).unwrap(), 0..1, PROT_READ, MAP_SHARED),
        ];
        let protects = |flags| Map::new(&reading, 0..1, PROT_READ, flags).unwrap().protect(BOTH);
        (errors.map(errno), [MAP_SHARED, MAP_PRIVATE].map(protects))
    });
}

#[test]
fn a_power_cut_may_lose_the_pages_that_were_not_synced() {
    let outcome = |seed| {
        with_disk(seed, async |db| {
            db.spawn(async {
                let file = of_pages("/data/f", 4);
                ["/data/f", "/data"].iter().for_each(sync);
                let mut map = Map::new(&file, 1..2, PROT_READ, MAP_SHARED).unwrap();
                map.resize(3);
                assert!(map.protect(BOTH));
                (0..3).for_each(|page| map.set(page * PAGE, 1));
                map.sync(1, libc::MS_SYNC);
                map.sync(2, libc::MS_ASYNC);
                pending::<()>().await
            });
            sim::sleep(Duration::from_secs(1)).await;
            db.power_cut();
            db.restart();
            let bytes = on(&db, || fs::read("/data/f").unwrap()).await;
            [1, 2, 3].map(|page| bytes[page * PAGE])
        })
    };
    let outcomes: BTreeSet<_> = (0..30).map(outcome).collect();
    assert_eq!(Vec::from_iter(outcomes), [[0, 1, 0], [0, 1, 1], [1, 1, 0], [1, 1, 1]]);
}

#[test]
fn a_crash_keeps_what_was_stored_but_not_what_destructors_store() {
    struct MarksClean(Map);
    impl Drop for MarksClean {
        fn drop(&mut self) {
            self.0.set(0, self.0.get(0) + 1);
        }
    }
    for is_shared in [false, true] {
        let folder = Folder::new();
        let (path, same) = (folder.join("f"), folder.join("f"));
        let seen = run(0, async || {
            let db =
                if is_shared { sim::host("db").share_files(&*folder) } else { sim::host("db") }
                    .start();
            db.spawn(async {
                let map = MarksClean(Map::new(&of_pages(path, 1), 0..1, BOTH, MAP_SHARED).unwrap());
                map.0.set(0, 1);
                pending::<()>().await
            });
            sim::sleep(Duration::from_secs(1)).await;
            db.crash();
            db.restart();
            on(&db, || fs::read(same).unwrap()[0]).await
        });
        assert_eq!(seen, 1);
    }
}

#[sim::test]
async fn a_mapping_of_a_real_file_follows_the_hosts_changes() {
    let folder = Folder::new();
    for size in [PAGE, 2 << 20] {
        let path = folder.join(size.to_string());
        fs::write(&path, vec![1; size]).unwrap();
        let own = path.clone();
        let db = sim::host(&format!("db{size}")).start();
        let seen = on(&db, move || {
            let early = Map::new(&File::open(&own).unwrap(), 0..1, PROT_READ, MAP_SHARED).unwrap();
            let file = of_pages(&own, size / PAGE);
            file.write_all_at(&[2], 1).unwrap();
            Map::new(&file, 0..1, BOTH, MAP_SHARED).unwrap().set(2, 3);
            let mapped = [0, 1, 2].map(|at| early.get(at));
            drop((early, file));
            (mapped, fs::read(own).unwrap()[..4].to_vec())
        });
        assert_eq!(seen.await, ([1, 2, 3], vec![1, 2, 3, 1]));
        assert_eq!(fs::read(path).unwrap()[..3], [1; 3]);
    }
}

#[test]
fn a_mapping_keeps_the_lock_of_its_opening() {
    everywhere(|root| {
        let file = of_pages(root.join("f"), 1);
        file.lock().unwrap();
        let map = Map::new(&file, 0..1, libc::PROT_READ, libc::MAP_SHARED).unwrap();
        drop(file);
        let other = File::open(root.join("f")).unwrap();
        assert!(other.try_lock().is_err());
        drop(map);
        other.lock().unwrap();
        // The run ends with both in place.
        std::mem::forget(Map::new(&other, 0..1, libc::PROT_READ, libc::MAP_SHARED));
    });
}

#[test]
fn a_store_to_a_hole_needs_room_on_the_disk() {
    let store = |is_reserved: bool, room_before: u64, room_after: u64| {
        sim::Builder::new().run(|| async move {
            let host = sim::host("db").disk("/data").start();
            let disk = host.disk("/data");
            disk.capacity(room_before * PAGE as u64);
            let stored = host.spawn(async move {
                let file = File::create_new("/data/f").unwrap();
                file.set_len(8 * PAGE as u64).unwrap();
                if is_reserved {
                    file.write_all_at(&[0; 8 * PAGE], 0).unwrap();
                }
                let map = Map::new(&file, 0..8, BOTH, MAP_SHARED).unwrap();
                (0..8).for_each(|page| map.set(page * PAGE, 1));
                let log = fs::write("/data/log", [0; 95 * PAGE]).unwrap_err();
                assert_eq!(log.kind(), io::ErrorKind::StorageFull);
                disk.capacity(room_after * PAGE as u64);
                (0..8).for_each(|page| map.set(page * PAGE, 2));
            });
            stored.await.unwrap();
        })
    };
    assert!(store(false, 4, 100).unwrap_err().to_string().contains("SIGBUS"));
    store(false, 100, 4).unwrap();
    store(true, 100, 4).unwrap();
}
