//! Which sockets hold which ports of one host, for one protocol.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use sim_kernel::slab::Key;

use super::dice::Dice;

/// Linux's default `ip_local_port_range`.
const EPHEMERAL: RangeInclusive<u16> = 32768..=60999;

/// A socket's claim on a port.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claim {
    pub port: u16,
    /// The peer's port, or 0 without one. It keeps a listener apart from its many connections.
    pub remote_port: u16,
}

pub struct Ports<T> {
    /// The only claim, kept inline while `claims` is empty. Most hosts of a large cluster have one.
    lone: Option<(Claim, Key<T>)>,
    claims: BTreeSet<(Claim, Key<T>)>,
    last_ephemeral: Option<u16>,
}

impl<T> Default for Ports<T> {
    fn default() -> Self {
        Self { lone: None, claims: BTreeSet::new(), last_ephemeral: None }
    }
}

impl<T> Ports<T> {
    pub fn claim(&mut self, claim: Claim, socket: Key<T>) {
        if self.lone.is_none() && self.claims.is_empty() {
            self.lone = Some((claim, socket));
        } else {
            self.claims.extend(self.lone.take().into_iter().chain([(claim, socket)]));
        }
    }

    pub fn release(&mut self, claim: Claim, socket: Key<T>) {
        self.lone.take_if(|lone| *lone == (claim, socket));
        self.claims.remove(&(claim, socket));
    }

    pub fn all(&self) -> impl Iterator<Item = Key<T>> {
        self.lone.iter().chain(&self.claims).map(|&(_, socket)| socket)
    }

    /// Every socket on `port`.
    pub fn on(&self, port: u16) -> impl Iterator<Item = Key<T>> + Clone {
        self.between(Claim { port, remote_port: 0 }, Claim { port, remote_port: u16::MAX })
    }

    /// The socket on `port`, if it has the host's only claim.
    #[inline(always)]
    pub fn alone_on(&self, port: u16) -> Option<Key<T>> {
        self.lone.filter(|(claim, _)| claim.port == port).map(|(_, socket)| socket)
    }

    /// The sockets that made exactly this claim.
    pub fn with(&self, claim: Claim) -> impl Iterator<Item = Key<T>> + Clone {
        self.between(claim, claim)
    }

    /// The next ephemeral port that is `usable`. Like Linux's, they start anywhere and rise in
    /// small steps, so a port is not soon used again.
    pub fn ephemeral(
        &mut self,
        dice: &mut Dice,
        usable: impl Fn(&Self, u16) -> bool,
    ) -> Option<u16> {
        let count = EPHEMERAL.len() as u64;
        let start = match self.last_ephemeral {
            Some(last) => u64::from(last - EPHEMERAL.start()) + 1 + dice.below(8),
            None => dice.below(count),
        };
        let mut ports = (start..start + count).map(|n| EPHEMERAL.start() + (n % count) as u16);
        self.last_ephemeral = Some(ports.find(|&port| usable(self, port))?);
        self.last_ephemeral
    }

    fn between(&self, first: Claim, last: Claim) -> impl Iterator<Item = Key<T>> + Clone {
        let lone = self.lone.iter().filter(move |(claim, _)| (first..=last).contains(claim));
        lone.chain(self.claims.range((first, Key::MIN)..=(last, Key::MAX)))
            .map(|&(_, socket)| socket)
    }
}
