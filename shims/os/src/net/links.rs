//! What the user has said about links, and what that makes of the one between two hosts.
//!
//! The last call that covers a link wins. Nothing is kept for a pair of hosts that no call has
//! singled out, and a call about two large groups is kept as one rule, not as all its pairs.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::time::Duration;

use sim_kernel::HostId;

use super::delay::Delay;
use super::dice::Chance;
use super::disturbance::Disturbance;
use crate::errno::Errno;

/// A region, numbered in the order of first mention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegionId(u32);

/// The hosts at one end of some links.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Group {
    /// Every host, present and future.
    All,
    /// Those of a region, present and future.
    Region(RegionId),
    /// These.
    Hosts(Vec<HostId>),
}

/// One property of a link, in one direction.
#[derive(Clone, Copy, Debug)]
pub enum Setting {
    /// The least time that a packet takes.
    Latency(Duration),
    /// The most that a packet takes on top of the latency.
    Jitter(Duration),
    /// Bytes a second.
    Bandwidth(NonZeroU64),
    /// The size of the largest packet, with its headers.
    Mtu(u16),
    /// The probability that a packet is lost.
    Loss(f64),
    /// The probability that a datagram arrives twice.
    Duplicate(f64),
    /// Whether packets are dropped.
    Partitioned(bool),
    /// Whether packets are kept back.
    Held(bool),
}

/// All the properties of a link, in one direction.
#[derive(Clone, Copy)]
pub struct Link {
    pub latency: Delay,
    pub jitter: Delay,
    /// Whoever sets a latency gets exactly that, unless they set a jitter too.
    has_chosen_jitter: bool,
    pub bandwidth: Option<NonZeroU64>,
    pub mtu: u16,
    pub loss: Chance,
    pub duplicate: Chance,
    pub partitioned: bool,
    pub has_route: bool,
    pub held: bool,
}

impl Link {
    const DEFAULT_LATENCY: Delay = Delay(100_000);
    const DEFAULT_JITTER: Delay = Delay(100_000);
    const ETHERNET_MTU: u16 = 1500;

    pub const LOOPBACK: Self = Self {
        latency: Delay::ZERO,
        jitter: Delay::ZERO,
        has_chosen_jitter: false,
        bandwidth: None,
        mtu: u16::MAX,
        loss: Chance::NEVER,
        duplicate: Chance::NEVER,
        partitioned: false,
        has_route: true,
        held: false,
    };

    fn apply(&mut self, setting: Setting) {
        match setting {
            Setting::Latency(latency) => {
                self.latency = latency.into();
                if !self.has_chosen_jitter {
                    self.jitter = Delay::ZERO;
                }
            }
            Setting::Jitter(jitter) => {
                (self.jitter, self.has_chosen_jitter) = (jitter.into(), true)
            }
            Setting::Bandwidth(rate) => self.bandwidth = Some(rate),
            Setting::Mtu(mtu) => self.mtu = mtu,
            Setting::Loss(probability) => self.loss = Chance::new(probability),
            Setting::Duplicate(probability) => self.duplicate = Chance::new(probability),
            Setting::Partitioned(partitioned) => self.partitioned = partitioned,
            Setting::Held(held) => self.held = held,
        }
    }
}

impl Default for Link {
    fn default() -> Self {
        Self {
            latency: Self::DEFAULT_LATENCY,
            jitter: Self::DEFAULT_JITTER,
            mtu: Self::ETHERNET_MTU,
            ..Self::LOOPBACK
        }
    }
}

impl Setting {
    fn replaces(self, other: Self) -> bool {
        std::mem::discriminant(&self) == std::mem::discriminant(&other)
    }
}

struct Rule {
    from: Group,
    to: Group,
    setting: Setting,
}

struct Disturbed {
    id: u64,
    from: Group,
    to: Group,
    disturbance: Disturbance,
}

/// From weakest to strongest: what holds for all links, the rules in order, single pairs, and
/// disturbances.
#[derive(Default)]
pub struct Links {
    common: Link,
    rules: Vec<Rule>,
    pairs: BTreeMap<(HostId, HostId), Vec<Setting>>,
    disturbed: Vec<Disturbed>,
    regions: Regions,
}

impl Links {
    /// Up to this many links are set one by one, so that rules stay few.
    const MOST_PAIRS: usize = 256;

    #[inline(always)]
    pub fn between(&self, from: HostId, to: HostId) -> Link {
        let is_uniform =
            self.rules.is_empty() && self.pairs.is_empty() && self.disturbed.is_empty();
        if is_uniform { self.common } else { self.work_out(from, to) }
    }

    #[inline(never)]
    fn work_out(&self, from: HostId, to: HostId) -> Link {
        let mut link = self.common;
        for rule in &self.rules {
            if self.regions.has(&rule.from, from) && self.regions.has(&rule.to, to) {
                link.apply(rule.setting);
            }
        }
        for &setting in self.pairs.get(&(from, to)).into_iter().flatten() {
            link.apply(setting);
        }
        for disturbed in &self.disturbed {
            if self.regions.has(&disturbed.from, from) && self.regions.has(&disturbed.to, to) {
                disturbed.disturbance.worsen(&mut link);
            }
        }
        link
    }

    pub fn disturb(&mut self, id: u64, from: &Group, to: &Group, disturbance: Disturbance) {
        self.disturbed.push(Disturbed { id, from: sorted(from), to: sorted(to), disturbance });
    }

    pub fn calm(&mut self, id: u64) {
        self.disturbed.retain(|disturbed| disturbed.id != id);
    }

    pub fn change(&mut self, from: &Group, to: &Group, setting: Setting) {
        match (from, to) {
            (Group::Hosts(from), Group::Hosts(to)) if from.len() * to.len() <= Self::MOST_PAIRS => {
                for pair in from.iter().flat_map(|&from| to.iter().map(move |&to| (from, to))) {
                    let settings = self.pairs.entry(pair).or_default();
                    settings.retain(|&old| !setting.replaces(old));
                    settings.push(setting);
                }
            }
            _ => self.add_rule(Rule { from: sorted(from), to: sorted(to), setting }),
        }
    }

    /// Visits the hosts of a list or a region.
    pub fn each_host(&self, group: &Group, visit: &mut dyn FnMut(HostId)) {
        if let Group::Hosts(hosts) = group {
            return hosts.iter().copied().for_each(visit);
        }
        let placed = (0..self.regions.of_host.len()).map(HostId::from_index);
        placed.filter(|&host| self.regions.has(group, host)).for_each(visit);
    }

    /// Whether the link from `a` to `b` is one of those between two groups, which are sorted.
    pub fn leads(&self, from: &Group, to: &Group, [a, b]: [HostId; 2]) -> bool {
        a != b && self.regions.has(from, a) && self.regions.has(to, b)
    }

    /// Refuses a call that would send over a link without a route.
    #[inline]
    pub fn check_route(&self, from: HostId, to: HostId) -> Result<(), Errno> {
        let has_route =
            self.disturbed.is_empty() || from == to || self.work_out(from, to).has_route;
        if has_route { Ok(()) } else { Err(Errno(libc::EHOSTUNREACH)) }
    }

    /// The MTU of links that nothing has singled out.
    pub fn usual_mtu(&self) -> u16 {
        self.common.mtu
    }

    pub fn region(&mut self, name: &str) -> RegionId {
        let next = RegionId(self.regions.by_name.len() as u32);
        *self.regions.by_name.entry(name.to_owned()).or_insert(next)
    }

    /// What is left of the time to live of a packet that gets from one host to the other. Between
    /// two regions there is a router.
    #[inline]
    pub fn hops_left(&self, from: HostId, to: HostId, hops: u8) -> Option<u8> {
        let region = |host: HostId| self.regions.of_host.get(host.index()).copied().flatten();
        let is_routed = region(from).zip(region(to)).is_some_and(|(near, far)| near != far);
        hops.checked_sub(is_routed.into()).filter(|&left| left > 0 || from == to)
    }

    pub fn set_region(&mut self, host: HostId, region: RegionId) {
        let of_host = &mut self.regions.of_host;
        of_host.resize(of_host.len().max(host.index() + 1), None);
        of_host[host.index()] = Some(region);
    }

    fn add_rule(&mut self, rule: Rule) {
        let covers = |outer: &Group, inner: &Group| *outer == Group::All || outer == inner;
        self.rules.retain(|old| {
            !(rule.setting.replaces(old.setting)
                && covers(&rule.from, &old.from)
                && covers(&rule.to, &old.to))
        });
        self.pairs.retain(|&(from, to), settings| {
            if self.regions.has(&rule.from, from) && self.regions.has(&rule.to, to) {
                settings.retain(|&old| !rule.setting.replaces(old));
            }
            !settings.is_empty()
        });
        if rule.from == Group::All && rule.to == Group::All {
            self.common.apply(rule.setting);
        } else {
            self.rules.push(rule);
        }
    }
}

pub fn sorted(group: &Group) -> Group {
    let mut group = group.clone();
    if let Group::Hosts(hosts) = &mut group {
        hosts.sort_unstable();
    }
    group
}

#[derive(Default)]
struct Regions {
    by_name: BTreeMap<String, RegionId>,
    of_host: Vec<Option<RegionId>>,
}

impl Regions {
    /// A list of hosts must be sorted.
    fn has(&self, group: &Group, host: HostId) -> bool {
        match group {
            Group::All => true,
            Group::Region(region) => self.of_host.get(host.index()) == Some(&Some(*region)),
            Group::Hosts(hosts) => hosts.binary_search(&host).is_ok(),
        }
    }
}
