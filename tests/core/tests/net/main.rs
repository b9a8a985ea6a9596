//! The network: against Linux where loopback can show the truth, and under faults where it cannot.

mod blocking;
mod conformance;
mod crashes;
mod datagrams;
mod differential;
mod links;
mod names;
mod prefix;
mod streams;
mod support;
mod wire;
