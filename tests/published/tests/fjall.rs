//! fjall on one host, through crashes, power cuts and disk errors.
//!
//! One thread writes batches that span two keyspaces, while fjall's own flush and compact. Every
//! boot must find the result of the first so many batches, and none fewer than were synced.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use fjall::{Database, Keyspace, KeyspaceCreateOptions, KvSeparationOptions, PersistMode};
use rand::seq::IndexedRandom;
use rand::{random_range, random_ratio};
use sim::FaultKind::{Crash, DiskError, PowerCut, SlowCpu, SlowDisk};

const KEYS: u8 = 12;
/// The key of the first keyspace that holds the number of batches.
const COUNT: u8 = KEYS;

/// A keyspace, and a key in it.
type Place = (usize, u8);
type Contents = BTreeMap<Place, Vec<u8>>;

#[derive(Default)]
struct Ledger {
    /// Those that were begun, and are not known to be lost.
    batches: Vec<BTreeMap<Place, Option<Vec<u8>>>>,
    synced: usize,
    is_created: bool,
    is_last_boot: bool,
}

impl Ledger {
    fn contents(&self) -> Contents {
        let latest: BTreeMap<_, _> = self.batches.iter().flatten().collect();
        latest.into_iter().filter_map(|(&place, value)| Some((place, value.clone()?))).collect()
    }

    fn check_recovery(&mut self, found: &Contents) {
        let count = found.get(&(0, COUNT)).map(|bytes| bytes[..].try_into().unwrap());
        let (count, synced) = (count.map_or(0, usize::from_be_bytes), self.synced);
        assert!(count >= synced, "synced batches are lost: {count} of {synced} are left");
        assert!(count <= self.batches.len(), "lost batches have come back");
        sim::sometimes!(count < self.batches.len(), "an unsynced batch is lost");
        self.batches.truncate(count);
        assert!(*found == self.contents(), "what is recovered is not the first {count} batches");
    }
}

#[derive(Clone, Copy)]
struct Settings {
    memtable_bytes: u64,
    has_blobs: bool,
    /// One batch in so many is synced.
    sync_every: u32,
}

fn any<T: Copy>(choices: &[T]) -> T {
    *choices.choose(&mut rand::rng()).unwrap()
}

#[sim::test]
async fn fjall_survives_chaos() {
    let settings = Settings {
        memtable_bytes: any(&[4 << 10, 32 << 10]),
        has_blobs: any(&[false, true]),
        sync_every: any(&[1, 1, 4]),
    };
    let ledger = Rc::new(RefCell::new(Ledger::default()));
    let shared = ledger.clone();
    let db = sim::host("db").cores(2).disk("/data").boot(move || node(settings, shared.clone()));
    let is_creation_spared = random_ratio(15, 16);
    while is_creation_spared && !ledger.borrow().is_created {
        sim::sleep(Duration::from_millis(10)).await;
    }
    let kinds = [Crash, PowerCut, DiskError, SlowDisk, SlowCpu];
    let chaos = sim::chaos([&db]).only(kinds).pace(Duration::from_millis(any(&[100, 400])));
    sim::sleep(Duration::from_secs(2)).await;
    chaos.stop();

    db.power_cut();
    ledger.borrow_mut().is_last_boot = true;
    db.restart();
    assert!(db.exited().await.success());
}

async fn node(settings: Settings, ledger: Rc<RefCell<Ledger>>) {
    let Err(error) = serve(settings, &ledger) else { std::process::exit(0) };
    let error = format!("{error:?}");
    let is_injected = error.contains("code: 5,") || error == "Poisoned";
    let phase = if ledger.borrow().is_created { "after" } else { "during" };
    let is_expected = is_injected && !ledger.borrow().is_last_boot;
    assert!(is_expected, "a fault {phase} its creation has broken the database: {error}");
    sim::sleep(Duration::from_millis(20)).await;
    sim::Host::current().restart();
}

fn serve(settings: Settings, ledger: &RefCell<Ledger>) -> fjall::Result<()> {
    // Of several workers, the first spins while a compaction waits for one of the others.
    let db = Database::builder("/data").worker_threads(1).open()?;
    let options = || {
        let blobs = settings.has_blobs.then(KvSeparationOptions::default);
        let options = KeyspaceCreateOptions::default().with_kv_separation(blobs);
        options.max_memtable_size(settings.memtable_bytes)
    };
    let keyspaces = [db.keyspace("a", options)?, db.keyspace("b", options)?];
    db.persist(PersistMode::SyncAll)?;
    let found = read(&keyspaces)?;
    ledger.borrow_mut().is_created = true;
    ledger.borrow_mut().check_recovery(&found);
    while !ledger.borrow().is_last_boot {
        write(&db, &keyspaces, random_ratio(1, settings.sync_every), ledger)?;
        sim::sometimes!(db.active_compactions() > 0, "a write meets a compaction");
        if random_ratio(1, 16) {
            let found = read(&keyspaces)?;
            assert!(found == ledger.borrow().contents(), "a scan differs from what was written");
        }
        std::thread::sleep(Duration::from_millis(random_range(0..20)));
    }
    Ok(())
}

fn read(keyspaces: &[Keyspace; 2]) -> fjall::Result<Contents> {
    let mut contents = Contents::new();
    for (space, keyspace) in keyspaces.iter().enumerate() {
        for row in keyspace.iter() {
            let (key, value) = row.into_inner()?;
            contents.insert((space, key[0]), value.to_vec());
        }
    }
    Ok(contents)
}

fn write(
    db: &Database,
    keyspaces: &[Keyspace; 2],
    syncs: bool,
    ledger: &RefCell<Ledger>,
) -> fjall::Result<()> {
    let count = ledger.borrow().batches.len() + 1;
    let value = || vec![rand::random(); any(&[10, 300, 2000])];
    let change = |_| ((random_range(0..2), random_range(0..KEYS)), random_ratio(3, 4).then(value));
    let mut changes: BTreeMap<Place, _> = (0..random_range(1..4)).map(change).collect();
    changes.insert((0, COUNT), Some(count.to_be_bytes().to_vec()));

    let mode = if syncs { PersistMode::SyncAll } else { PersistMode::Buffer };
    let mut batch = db.batch().durability(Some(mode));
    for (&(space, key), value) in &changes {
        match value {
            Some(value) => batch.insert(&keyspaces[space], [key], value.clone()),
            None => batch.remove(&keyspaces[space], [key]),
        }
    }
    ledger.borrow_mut().batches.push(changes);
    batch.commit()?;
    if syncs {
        ledger.borrow_mut().synced = count;
    }
    Ok(())
}
