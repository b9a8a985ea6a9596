//! How costs reach the local clock.

use super::World;
use crate::base::ThreadKey;
use crate::state::Sites;
use crate::state::coverage::Coverage;
use crate::state::tally::Backlog;
use crate::state::thread::{Held, State, Then};
use crate::{Step, Time};

impl World {
    #[inline(always)]
    pub(crate) fn run_stopwatch(&mut self, runs: bool) {
        if runs { self.meter.start() } else { self.meter.pause() }
    }

    /// The sites' totals, with the polls that wait for their work to be done.
    pub(crate) fn sites_so_far(&self) -> Sites {
        let mut sites = self.sites.clone();
        for &key in self.hosts.ids().flat_map(|host| &self.hosts[host].process.threads) {
            let thread = &self.threads[key];
            let reached = match thread.state {
                _ if thread.then != Then::Interrupted => continue,
                State::Busy(Held::Until(until, _)) => until,
                State::Busy(Held::Frozen { nanos_left }) => self.now.plus_nanos(nanos_left),
                State::Preempted => thread.idle_since,
                _ => continue,
            };
            if let Some(task) = thread.task.and_then(|task| self.tasks.get(task)) {
                sites.add_poll(task.site, reached.nanos_since(thread.step_start) + thread.owed);
            }
        }
        sites
    }

    /// Where threads note the blocks that they reach, or 0.
    pub(crate) fn watcher(&self) -> u64 {
        self.coverage.as_ref().map_or(0, Coverage::address)
    }

    /// The run is over, and what happens now is neither timed nor traced.
    pub(crate) fn stop_recording(&mut self) {
        self.meter.switch_off();
        self.journal.traced = false;
    }

    /// Brings the local clock up to date with what has been measured, and returns it. The
    /// stopwatch must be paused.
    #[inline]
    pub(crate) fn read_meter(&mut self) -> Time {
        if self.meter.is_unread() {
            self.charge_reading();
        }
        self.local
    }

    #[inline(never)]
    fn charge_reading(&mut self) {
        let tally = self.running.map(|key| &mut self.threads[key].tally);
        let work = self.meter.take_reading(tally, &mut self.journal);
        self.charge_running(work);
    }

    /// Charges a cost that is not measured. Returns whether it counted.
    #[inline]
    pub(crate) fn charge_modelled(&mut self, work: u64) -> bool {
        let Some(key) = self.running else { return false };
        let thread = &self.threads[key];
        let counts = !self.meter.is_free() && !thread.untimed;
        if counts {
            self.local = self.local.plus_nanos(self.hosts[thread.host].time_for(work));
        }
        counts
    }

    #[inline]
    pub(crate) fn charge_running(&mut self, work: u64) {
        if let Some(thread) = self.running.map(|key| &self.threads[key]) {
            self.local = self.local.plus_nanos(self.hosts[thread.host].time_for(work));
        }
    }

    pub(crate) fn charge_elsewhere(&mut self, modelled: u64, measured: u64) {
        if !self.meter.predicts_real_time() {
            return self.charge_running(modelled);
        }
        self.meter.add(measured);
        self.read_meter();
    }

    /// A poll, or a thread's stretch, has stopped: charge it and write it down.
    #[inline(always)]
    pub(crate) fn end_step(&mut self, key: ThreadKey) {
        let mut work = self.meter.draw();
        if self.meter.is_metered() {
            work = self.add_metered_work(key, work);
        }
        let thread = &mut self.threads[key];
        thread.steps += 1;
        thread.atomics.end_step();
        self.spinner.take_if(|spinner| *spinner == key);
        let end = self.local.plus_nanos(self.hosts[thread.host].time_for(work));
        let start = std::mem::replace(&mut thread.step_start, end);
        (self.local, self.journal.steps) = (end, self.journal.steps + 1);

        let task = thread.task.and_then(|task| self.tasks.get(task));
        self.journal.digest.fold(end.as_nanos());
        self.journal
            .digest
            .fold(u64::from(thread.host.0) << 40 ^ task.map_or(0, |task| task.id.get()));
        if let Some(task) = task {
            self.sites.add_poll(task.site, end.nanos_since(start));
        }
        if self.journal.is_observed() || self.meter.has_tape() {
            self.report_step(key, start);
        }
    }

    /// All that a step which has been `drawn` so much is still to be charged.
    #[inline(never)]
    fn add_metered_work(&mut self, key: ThreadKey, drawn: u64) -> u64 {
        let thread = &mut self.threads[key];
        let work = drawn + self.meter.end_step(&mut thread.tally, &mut self.journal);
        let tally = std::mem::take(&mut thread.tally);
        let Some(scale) = self.meter.scale() else { return work };
        let (host, free) = (&mut self.hosts[thread.host], tally.free_nanos(scale));
        let [start, end] = [thread.step_start, self.local.plus_nanos(host.time_for(work))];
        // The draw stands for a short step's work, so that counts only as far as it is more.
        let whole = end.nanos_since(start) + host.time_for(free.saturating_sub(drawn));
        let grain = host.time_for(scale.grain_nanos());
        let add = |backlog: &mut Backlog, share| backlog.add([start, end], share, grain);
        let task = thread.task.and_then(|task| self.tasks.get_mut(task));
        let is_overloaded = add(&mut host.cores.backlog, whole / u64::from(host.cores.count))
            | task.is_some_and(|task| add(&mut task.backlog, whole));
        work + if is_overloaded && free > drawn { scale.grain_nanos() } else { 0 }
    }

    #[inline(never)]
    fn report_step(&mut self, key: ThreadKey, start: Time) {
        let (number, digest) = (self.journal.steps, self.journal.digest.0);
        self.journal.tell(|observer| {
            let thread = &self.threads[key];
            let (host, host_name) = (thread.host, &*self.hosts[thread.host].name);
            let task = thread.task.and_then(|task| self.tasks.get(task));
            let task = task.map(|task| (task.id, self.sites.location(task.site)));
            observer.stepped(&Step {
                number,
                start,
                end: self.local,
                host,
                host_name,
                task,
                digest,
            });
        });
        if self.meter.departs(&mut self.journal) {
            self.journal.tell(|observer| observer.departed(number, start));
        }
        let now = self.journal.tick(self.now);
        if let Some(coverage) = &mut self.coverage {
            self.journal
                .tell(|observer| coverage.take_new().for_each(|it| observer.covered(it, now)));
        }
    }
}
