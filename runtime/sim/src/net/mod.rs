//! The network between hosts, and its faults.
//!
//! Every host can reach every other, by name or by [address](crate::Host::ip), over a link like
//! that of a LAN. Wherever a function takes [`Hosts`], a single host, a list or a region will do.
//!
//! ```
//! use std::io::ErrorKind;
//! use std::net::{TcpListener, TcpStream};
//!
//! # sim::Builder::new().run(|| async {
//! let db = sim::host("db").boot(|| async { TcpListener::bind("0.0.0.0:80")?.accept() });
//! let app = sim::host("app").start();
//! db.listening(80).await;
//!
//! sim::net::partition(&app, &db);
//! let refusal = app.spawn(async { TcpStream::connect("db:80") }).await.unwrap().unwrap_err();
//! assert_eq!(refusal.kind(), ErrorKind::TimedOut);
//! assert_eq!(sim::elapsed().as_secs(), 127);
//! # }).unwrap();
//! ```

mod host;
mod hosts;
mod link;
mod name;

pub use hosts::{Hosts, Region, region};
pub use link::{Link, all_links, link, link_one_way};
pub use name::{Name, name};
use sim_kernel::require;
use sim_os::net::Setting;

/// Drops every packet between `a` and `b`, those on their way included, until [`heal`].
///
/// TCP streams stall, then resume or time out. A host always reaches itself.
#[track_caller]
pub fn partition(a: impl Hosts, b: impl Hosts) {
    require("`sim::net::partition`");
    link(a, b).set(Setting::Partitioned(true));
}

/// Drops every packet that `from` sends to `to`, until [`heal`].
#[track_caller]
pub fn partition_one_way(from: impl Hosts, to: impl Hosts) {
    require("`sim::net::partition_one_way`");
    link_one_way(from, to).set(Setting::Partitioned(true));
}

/// Ends any partition between `a` and `b`, in both directions.
///
/// As on Linux, a stalled TCP stream resumes at its next retransmission, which after a long
/// partition can be up to two minutes away.
#[track_caller]
pub fn heal(a: impl Hosts, b: impl Hosts) {
    require("`sim::net::heal`");
    link(a, b).set(Setting::Partitioned(false));
}

/// Ends every partition. Holds and the settings of links stay as they are.
#[track_caller]
pub fn heal_all() {
    require("`sim::net::heal_all`");
    all_links().set(Setting::Partitioned(false));
}

/// Resets every TCP connection between `a` and `b` at both ends, as a firewall or a load balancer
/// might. New ones can be made at once.
#[track_caller]
pub fn reset_connections(a: impl Hosts, b: impl Hosts) {
    require("`sim::net::reset_connections`");
    sim_os::net::reset_connections(&hosts::group(a), &hosts::group(b));
}

/// Keeps back every packet between `a` and `b`, those on their way included, until [`release`].
#[track_caller]
pub fn hold(a: impl Hosts, b: impl Hosts) {
    require("`sim::net::hold`");
    link(a, b).set(Setting::Held(true));
}

/// Ends a [`hold`]. What it kept back arrives now, in order.
#[track_caller]
pub fn release(a: impl Hosts, b: impl Hosts) {
    require("`sim::net::release`");
    link(a, b).set(Setting::Held(false));
}

/// Ends every [`hold`].
#[track_caller]
pub fn release_all() {
    require("`sim::net::release_all`");
    all_links().set(Setting::Held(false));
}

/// Whether a TCP read between hosts may stop anywhere, as TCP allows. It may, by default.
///
/// Turn it off to get past a dependency that cannot cope, and find your own bugs.
#[track_caller]
pub fn split_reads(split: bool) {
    require("`sim::net::split_reads`");
    sim_os::net::split_reads(split);
}
