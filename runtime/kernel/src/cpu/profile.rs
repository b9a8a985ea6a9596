//! Where a run's CPU time went.

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use crate::context::sim;
use crate::scheduler::World;
use crate::{HostId, Site, SiteName, cpu};

/// A table shows this many rows of each kind.
const ROWS: usize = 12;

/// The CPU use of a run so far. It displays as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The virtual time that it covers.
    pub elapsed: Duration,
    /// The hosts, busiest first.
    pub hosts: Vec<HostProfile>,
    /// The places that tasks and threads were spawned from, costliest first.
    pub sites: Vec<SiteProfile>,
}

/// The CPU use of one host.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HostProfile {
    /// The host's name.
    pub name: String,
    /// How many cores it has.
    pub cores: usize,
    /// The time for which its cores were busy, summed.
    pub cpu_time: Duration,
    /// The share of its capacity that it used, from 0 to 1.
    pub utilisation: f64,
    /// The same for each successive `interval` of the run.
    pub timeline: Vec<f64>,
    /// The length of one entry of `timeline`.
    pub interval: Duration,
    /// The time that ready tasks and threads waited for a core, summed.
    pub queued: Duration,
    /// The longest of those waits.
    pub longest_queued: Duration,
}

/// The CPU use of all the tasks spawned at one place, on any host.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SiteProfile {
    /// Where they were spawned. All threads share one, which is a line of the simulator.
    pub location: Site,
    /// How many of their polls have stopped.
    pub polls: u64,
    /// What those polls cost.
    pub total: Duration,
    /// What the longest one cost.
    pub longest: Duration,
}

/// The CPU use of the run so far.
#[track_caller]
pub fn profile() -> Profile {
    let sim = sim();
    cpu::uncharged(|| {
        cpu::catch_up();
        let world = sim.world();
        let mut hosts: Vec<_> =
            world.hosts().ids().skip(1).map(|host| profile_of(&world, host)).collect();
        hosts.sort_by_key(|host| Reverse(host.cpu_time));
        let mut sites: Vec<_> = (world.sites_so_far().totals.iter())
            .map(|totals| SiteProfile {
                location: totals.location,
                polls: totals.polls,
                total: Duration::from_nanos(totals.total_nanos),
                longest: Duration::from_nanos(totals.longest_nanos),
            })
            .collect();
        sites.sort_by_key(|site| Reverse(site.total));
        Profile { elapsed: world.now().since_start(), hosts, sites }
    })
}

fn profile_of(world: &World, id: HostId) -> HostProfile {
    let (host, now) = (&world.hosts()[id], world.now().as_nanos());
    let mut usage = world.usage(id);
    usage.extend_to(world.now());
    let width = usage.interval_nanos();
    let share = |busy: u64, span: u64| busy as f64 / span.max(1) as f64 / host.cores.count as f64;
    let timeline = (usage.intervals().iter().zip(0..))
        .map(|(&busy, index)| share(busy, width.min(now.saturating_sub(index * width))))
        .collect();
    HostProfile {
        name: host.name.to_string(),
        cores: host.cores.count as usize,
        cpu_time: Duration::from_nanos(usage.busy_nanos()),
        utilisation: share(usage.busy_nanos(), now),
        timeline,
        interval: Duration::from_nanos(width),
        queued: Duration::from_nanos(usage.queued_nanos),
        longest_queued: Duration::from_nanos(usage.longest_queued_nanos),
    }
}

impl Profile {
    /// The host with this name.
    pub fn host(&self, name: &str) -> Option<&HostProfile> {
        self.hosts.iter().find(|host| host.name.eq_ignore_ascii_case(name))
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let more = |f: &mut fmt::Formatter<'_>, count: usize| match count.checked_sub(ROWS) {
            Some(hidden @ 1..) => writeln!(f, "... and {hidden} more"),
            _ => Ok(()),
        };
        let width = self.hosts.iter().take(ROWS).map(|host| host.name.len()).fold(4, usize::max);
        let elapsed = self.elapsed;
        writeln!(
            f,
            "{:width$}  cores       cpu  used    queued   longest  over {elapsed:.1?}",
            "host"
        )?;
        for host in self.hosts.iter().take(ROWS) {
            let HostProfile { name, cores, cpu_time, queued, longest_queued, .. } = host;
            let used = host.utilisation * 100.0;
            let bars: String = host.timeline.iter().map(|share| bar(*share)).collect();
            write!(f, "{name:width$}  {cores:5} {cpu_time:>9.1?} {used:4.0}% ")?;
            writeln!(f, "{queued:>9.1?} {longest_queued:>9.1?}  {bars}")?;
        }
        more(f, self.hosts.len())?;
        writeln!(f, "\n    polls     total   longest  spawned at")?;
        for SiteProfile { location, polls, total, longest } in self.sites.iter().take(ROWS) {
            writeln!(f, "{polls:9} {total:>9.1?} {longest:>9.1?}  {}", SiteName(location))?;
        }
        more(f, self.sites.len())
    }
}

fn bar(share: f64) -> char {
    const BARS: [char; 9] = ['.', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    BARS[((share * 8.0).round() as usize).min(8)]
}
