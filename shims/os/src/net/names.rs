//! The name service. A host's name leads to it, until the test says otherwise.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use sim_kernel::{HostId, Rng, host};

use super::Net;
use super::address::Family;

/// Why a name has no address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LookupError {
    /// There is no such name: `EAI_NONAME`.
    Unknown,
    /// The name service did not answer: `EAI_AGAIN`.
    Unavailable,
}

/// A change to what one name does.
#[derive(Clone, Debug)]
pub enum NameChange {
    /// It leads to these hosts, in this order. With none, it does not exist.
    PointTo(Vec<HostId>),
    /// Looking it up fails for now.
    Fail,
    /// Looking it up takes this long.
    Delay(Duration),
    /// Lookups succeed again, and at once.
    Heal,
}

#[derive(Default)]
struct Record {
    hosts: Option<Vec<HostId>>,
    failing: bool,
    delay: Duration,
}

/// What is wrong for a while with all the lookups of one host.
#[derive(Clone, Copy, Debug)]
pub enum LookupTrouble {
    /// They fail.
    Failure,
    /// They take this much longer.
    Delay(Duration),
}

#[derive(Default)]
pub struct Names {
    records: BTreeMap<String, Record>,
    troubles: Vec<(u64, HostId, LookupTrouble)>,
}

impl Names {
    pub fn change(&mut self, name: &str, change: NameChange) {
        let record = self.records.entry(canonical(name)).or_default();
        match change {
            NameChange::PointTo(hosts) => (record.hosts, record.failing) = (Some(hosts), false),
            NameChange::Fail => record.failing = true,
            NameChange::Delay(delay) => record.delay = delay,
            NameChange::Heal => (record.failing, record.delay) = (false, Duration::ZERO),
        }
    }

    pub fn disturb(&mut self, id: u64, host: HostId, trouble: LookupTrouble) {
        self.troubles.push((id, host, trouble));
    }

    pub fn calm(&mut self, id: u64) {
        self.troubles.retain(|&(own, ..)| own != id);
    }

    /// How long `asker` takes to look up `name`.
    pub fn delay(&self, asker: HostId, name: &str) -> Duration {
        let key = canonical(name);
        let own = self.records.get(&key).map_or(Duration::ZERO, |record| record.delay);
        self.troubles_of(asker, &key).fold(own, |sum, trouble| match trouble {
            LookupTrouble::Delay(delay) => sum.saturating_add(delay),
            LookupTrouble::Failure => sum,
        })
    }

    /// A machine knows itself without asking a server.
    fn troubles_of(&self, asker: HostId, key: &str) -> impl Iterator<Item = LookupTrouble> {
        let is_remote = move || !is_localhost(key) && host::by_name(key) != Some(asker);
        let own = self.troubles.iter().filter(move |&&(_, host, _)| host == asker && is_remote());
        own.map(|&(.., trouble)| trouble)
    }
}

impl Net {
    /// A host has one address in an answer: IPv4, unless IPv6 is asked for.
    pub(super) fn look_up(
        &mut self,
        asker: HostId,
        name: &str,
        family: Option<Family>,
    ) -> Result<Vec<IpAddr>, LookupError> {
        let key = canonical(name);
        if self.names.troubles_of(asker, &key).any(|it| matches!(it, LookupTrouble::Failure)) {
            return Err(LookupError::Unavailable);
        }
        let hosts = match self.names.records.get(&key) {
            Some(Record { failing: true, .. }) => return Err(LookupError::Unavailable),
            Some(Record { hosts: Some(hosts), .. }) => hosts.clone(),
            _ if is_localhost(&key) => return Ok(localhost(asker, family)),
            _ => Vec::from_iter(host::by_name(&key).or_else(|| self.note_unknown(asker, name))),
        };
        let addresses = &self.wire.addresses;
        let address = |host| match family {
            Some(Family::V6) => addresses.v6(host).into(),
            _ => addresses.v4(host).into(),
        };
        let found: Vec<IpAddr> = hosts.into_iter().map(address).collect();
        if found.is_empty() { Err(LookupError::Unknown) } else { Ok(found) }
    }

    /// The name of whoever has `ip`.
    pub(super) fn name_of(&self, ip: IpAddr) -> Option<String> {
        let ip = ip.to_canonical();
        if ip.is_loopback() {
            return Some("localhost".to_owned());
        }
        self.wire.addresses.owner(ip).map(host::name)
    }

    fn note_unknown(&mut self, asker: HostId, name: &str) -> Option<HostId> {
        self.remarks.add(|| {
            format!(
                "host {:?} looked up {name:?}, a name that no host has \
                 (to stand a fake in for it, see `sim::net::name`)",
                host::name(asker),
            )
        });
        None
    }
}

fn is_localhost(key: &str) -> bool {
    key == "localhost" || key.ends_with(".localhost")
}

/// Machines differ in which of the two comes first, so for a host the seed decides.
fn localhost(asker: HostId, family: Option<Family>) -> Vec<IpAddr> {
    let (v4, v6) = (Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into());
    match family {
        Some(Family::V4) => vec![v4],
        Some(Family::V6) => vec![v6],
        _ if asker > HostId::TEST
            && Rng::stream("localhost", asker.index() as u64).below(2) == 0 =>
        {
            vec![v6, v4]
        }
        _ => vec![v4, v6],
    }
}

/// Case does not matter in a name, and neither does the final dot of a full one.
fn canonical(name: &str) -> String {
    name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase()
}
