//! Machines.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::CString;
use std::ops::{Index, IndexMut};
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use super::cores::Cores;
use super::process::Process;
use crate::base::Pace;
use crate::{HostId, ProcessId, Site};

/// Another host already has the name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("duplicate host name: a host named {0:?} already exists")]
pub struct NameTaken(pub String);

pub(crate) type BootFuture = Pin<Box<dyn Future<Output = Result<(), String>>>>;

#[derive(Clone)]
pub(crate) struct Boot {
    pub(crate) make: Rc<RefCell<dyn FnMut() -> BootFuture>>,
    pub(crate) site: Site,
}

pub(crate) struct Host {
    pub(crate) name: Rc<str>,
    pub(crate) cores: Cores,
    pub(crate) pace: Pace,
    /// The one that runs, or that ran last.
    pub(crate) process: Process,
    /// False from a power cut until the next start.
    pub(crate) powered: bool,
    pub(crate) boot: Option<Boot>,
    pub(crate) arguments: Vec<CString>,
    /// How long after an exit it is started again.
    pub(crate) restart_delay: Option<Duration>,
    pub(crate) allows_panics: bool,
}

impl Host {
    /// The dead take no time over their destructors.
    #[inline(always)]
    pub(crate) fn time_for(&self, work: u64) -> u64 {
        if self.process.alive { self.cores.speed.time_for(work) } else { 0 }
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
        let (cores, process) = (Cores::new(cores), Process::default());
        self.all.push(Host {
            name,
            cores,
            pace: Pace::default(),
            process,
            powered: true,
            boot: None,
            arguments: Vec::new(),
            restart_delay: None,
            allows_panics: false,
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

    /// The process that runs on `host`, or ran there last.
    #[inline(always)]
    pub(crate) fn process(&self, host: HostId) -> ProcessId {
        ProcessId { host, incarnation: self[host].process.incarnation }
    }

    #[inline]
    pub(crate) fn is_alive(&self, process: ProcessId) -> bool {
        let host = &self[process.host];
        host.process.alive && host.process.incarnation == process.incarnation
    }
}

impl Index<HostId> for Hosts {
    type Output = Host;

    #[inline(always)]
    fn index(&self, id: HostId) -> &Host {
        &self.all.as_slice()[id.index()]
    }
}

impl IndexMut<HostId> for Hosts {
    #[inline(always)]
    fn index_mut(&mut self, id: HostId) -> &mut Host {
        &mut self.all.as_mut_slice()[id.index()]
    }
}
