//! What linked processes have from `malloc`, while their memory is limited.
//!
//! Hosts share one heap, and a block may be freed by anybody. So each counts against the process
//! that asked for it. What the simulator allocates for a process, such as its files, does not.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sim_image::Single;
use sim_kernel::process::{self, Life};
use sim_kernel::{HostId, host, is_callable, outside};

struct Balance {
    used: u64,
    most: u64,
}

struct Ledger {
    balances: BTreeMap<Life, Balance>,
    /// By address.
    blocks: BTreeMap<usize, (Life, u64)>,
}

/// Whether the ledger has a balance. It spares everybody else the lock.
static IS_OPEN: Single<AtomicBool> = Single::new(AtomicBool::new(false));

thread_local! {
    static IS_COUNTED: Cell<bool> = const { Cell::new(true) };
    /// The ledger allocates too.
    static IS_IN_LEDGER: Cell<bool> = const { Cell::new(false) };
    static HAS_ALLOCATED: Cell<bool> = const { Cell::new(false) };
}

/// What the calling thread allocates is the simulator's, until the result is dropped.
#[inline]
pub(crate) fn uncounted() -> Option<impl Sized> {
    IS_OPEN
        .load(Relaxed)
        .then(|| scopeguard::guard(IS_COUNTED.replace(false), |was| IS_COUNTED.set(was)))
}

fn ledger<R>(f: impl FnOnce(&mut Ledger) -> R) -> R {
    static LEDGER: Single<Mutex<Ledger>> =
        Single::new(Mutex::new(Ledger { balances: BTreeMap::new(), blocks: BTreeMap::new() }));
    IS_IN_LEDGER.set(true);
    scopeguard::defer!(IS_IN_LEDGER.set(false));
    outside(|| {
        let mut ledger = LEDGER.lock().expect("nothing panics with it");
        let result = f(&mut ledger);
        IS_OPEN.store(!ledger.balances.is_empty(), Relaxed);
        result
    })
}

/// `malloc` has given out a block. Works anywhere.
#[inline]
pub fn allocated(address: usize, bytes: usize) {
    if IS_OPEN.load(Relaxed) && address != 0 {
        charge(address, bytes as u64);
    }
}

#[cold]
fn charge(address: usize, bytes: u64) {
    HAS_ALLOCATED.set(true);
    if !IS_COUNTED.get() || !is_callable() || process::is_in_a_layer() {
        return;
    }
    let life = Life::current();
    let exceeded = ledger(|Ledger { balances, blocks }| {
        let balance = balances.get_mut(&life)?;
        blocks.insert(address, (life, bytes));
        balance.used += bytes;
        (balance.used > balance.most).then(|| std::mem::replace(&mut balance.most, u64::MAX))
    });
    if let Some(most) = exceeded {
        let host = host::name(host::current());
        sim_kernel::fail(format!("host {host:?} ran out of memory: its limit is {most} bytes"));
    }
}

/// A block is about to be freed. Works anywhere.
#[inline]
pub fn freed(address: usize) {
    if IS_OPEN.load(Relaxed) && !IS_IN_LEDGER.get() {
        ledger(|Ledger { balances, blocks }| {
            let (life, bytes) = blocks.remove(&address)?;
            balances.get_mut(&life).map(|balance| balance.used -= bytes)
        });
    }
}

/// A process's entry in the ledger, if it has one.
#[derive(Default)]
pub(super) struct Account(Cell<Option<Life>>);

impl Account {
    /// What was allocated before the first limit does not count.
    pub fn limit(&self, host: HostId, most: u64) {
        if most == libc::RLIM_INFINITY {
            return self.close();
        }
        let life = Life::of(host);
        self.0.set(Some(life));
        ledger(|ledger| {
            ledger.balances.entry(life).or_insert(Balance { used: 0, most }).most = most
        });
        HAS_ALLOCATED.set(false);
        drop(black_box(Box::new(0)));
        if !black_box(&HAS_ALLOCATED).get() {
            let host = host::name(host);
            sim_kernel::fail(format!(
                "the memory of host {host:?} cannot be limited, since the program has an allocator \
                 of its own"
            ));
        }
    }

    pub fn close(&self) {
        let Some(life) = self.0.take() else { return };
        ledger(|Ledger { balances, blocks }| {
            balances.remove(&life);
            blocks.retain(|_, (owner, _)| *owner != life);
        });
    }
}
