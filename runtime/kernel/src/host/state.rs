//! What the kernel keeps about hosts.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use smallvec::SmallVec;

use super::{HostId, NameTaken};
use crate::cpu::{Idleness, Speed, Usage};
use crate::dispatch::Ready;
use crate::pool::PoolKey;
use crate::task::Roster;
use crate::thread::ThreadKey;
use crate::world::World;
use crate::{ProcessId, Site};

pub(super) type BootFuture = Pin<Box<dyn Future<Output = Result<(), String>>>>;

#[derive(Clone)]
pub(crate) struct Boot {
    pub(super) make: Rc<RefCell<dyn FnMut() -> BootFuture>>,
    pub(super) site: Site,
}

pub(crate) struct Host {
    pub(crate) name: Rc<str>,
    pub(crate) cores: u32,
    pub(crate) free_cores: u32,
    pub(crate) speed: Speed,
    pub(crate) usage: Usage,
    pub(crate) idleness: Option<Box<Idleness>>,

    pub(crate) up: bool,
    /// False from a power cut until the next start.
    pub(crate) powered: bool,
    pub(crate) paused: bool,
    /// How often it has been started.
    pub(crate) incarnation: u32,
    pub(crate) boot: Option<Boot>,
    /// How long after an exit or a panic it is started again.
    pub(crate) restart_delay: Option<Duration>,

    pub(crate) ready: SmallVec<[Ready; 1]>,
    /// It is in [`World::startable`].
    pub(crate) listed: bool,
    pub(crate) default_pool: Option<PoolKey>,
    pub(crate) pools: Vec<PoolKey>,
    pub(crate) tasks: Roster,
    pub(crate) threads: Vec<ThreadKey>,
}

impl Host {
    #[inline]
    pub(crate) fn can_start(&self) -> bool {
        !self.ready.is_empty() && self.free_cores > 0 && !self.paused
    }

    /// The dead take no time over their destructors.
    #[inline(always)]
    pub(crate) fn time_for(&self, work: u64) -> u64 {
        if self.up { self.speed.time_for(work) } else { 0 }
    }

    #[inline(always)]
    pub(crate) fn list_if_startable(&mut self, id: HostId, startable: &mut Vec<HostId>) {
        if self.can_start() && !self.listed {
            self.listed = true;
            startable.push(id);
        }
    }
}

#[derive(Default)]
pub(crate) struct Hosts {
    all: Vec<Host>,
    /// By name in lower case, as DNS compares them.
    by_name: BTreeMap<Rc<str>, HostId>,
}

impl Hosts {
    pub(crate) fn add(&mut self, name: &str, cores: u32) -> Result<HostId, NameTaken> {
        if self.find(name).is_some() {
            return Err(NameTaken(name.to_owned()));
        }
        let id = HostId(self.all.len() as u32);
        let (name, lower) = (Rc::<str>::from(name), name.to_ascii_lowercase());
        self.by_name.insert(if *name == lower { name.clone() } else { lower.into() }, id);
        self.all.push(Host {
            name,
            cores,
            free_cores: cores,
            speed: Speed::NORMAL,
            usage: Usage::default(),
            idleness: None,
            up: false,
            powered: true,
            paused: false,
            incarnation: 0,
            boot: None,
            restart_delay: None,
            ready: SmallVec::new(),
            listed: false,
            default_pool: None,
            pools: Vec::new(),
            tasks: Roster::default(),
            threads: Vec::new(),
        });
        Ok(id)
    }

    pub(crate) fn find(&self, name: &str) -> Option<HostId> {
        self.by_name.get(&*name.to_ascii_lowercase()).copied()
    }

    pub(crate) fn len(&self) -> usize {
        self.all.len()
    }

    pub(crate) fn ids(&self) -> impl DoubleEndedIterator<Item = HostId> + use<> {
        (0..self.all.len() as u32).map(HostId)
    }

    /// All but the hidden one.
    pub(crate) fn named(&self) -> impl Iterator<Item = HostId> + use<> {
        self.ids().filter(|&id| id != HostId::SHARED)
    }

    /// The process that runs on `host`, or ran there last.
    #[inline]
    pub(crate) fn process(&self, host: HostId) -> ProcessId {
        ProcessId { host, incarnation: self[host].incarnation }
    }

    #[inline]
    pub(crate) fn is_alive(&self, process: ProcessId) -> bool {
        let host = &self[process.host];
        host.up && host.incarnation == process.incarnation
    }
}

impl Index<HostId> for Hosts {
    type Output = Host;

    #[inline]
    fn index(&self, id: HostId) -> &Host {
        &self.all[id.index()]
    }
}

impl IndexMut<HostId> for Hosts {
    #[inline]
    fn index_mut(&mut self, id: HostId) -> &mut Host {
        &mut self.all[id.index()]
    }
}

impl World {
    /// Where the caller runs.
    #[inline]
    pub(crate) fn current_host(&self) -> HostId {
        self.running.map_or(HostId::SHARED, |key| self.threads[key].host)
    }

    /// Whether the caller's process has died.
    #[inline]
    pub(crate) fn is_dead(&self) -> bool {
        !self.hosts[self.current_host()].up
    }

    /// Whose is what the caller makes.
    #[inline]
    pub(crate) fn current_owner(&self) -> HostId {
        let thread = self.running.map(|key| &self.threads[key]).filter(|thread| !thread.sharing);
        thread.map_or(HostId::SHARED, |thread| thread.host)
    }
}
