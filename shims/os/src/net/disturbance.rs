//! Passing trouble, laid over the settings of links so that they are as before once it is gone.

use std::time::Duration;

use super::dice::Chance;
use super::links::Link;

/// What is wrong with a link for a while.
#[derive(Clone, Copy, Debug)]
pub enum Disturbance {
    /// It drops every packet.
    Cut,
    /// It drops every packet, and its sender knows that it has no route.
    NoRoute,
    /// Packets take up to this much longer.
    Delay(Duration),
    /// It loses packets with at least this probability.
    Loss(f64),
}

impl Disturbance {
    pub(super) fn worsen(self, link: &mut Link) {
        match self {
            Self::Cut => link.partitioned = true,
            Self::NoRoute => (link.partitioned, link.has_route) = (true, false),
            Self::Delay(most) => {
                link.jitter = link.jitter + (most - most / 4).into();
                link.latency = link.latency + (most / 4).into();
            }
            Self::Loss(probability) => link.loss = link.loss.max(Chance::new(probability)),
        }
    }
}
