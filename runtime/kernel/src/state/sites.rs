//! The CPU time of the tasks spawned at each place.

use std::collections::BTreeMap;

use crate::Site;

#[derive(Clone, Copy)]
pub(crate) struct SiteIndex(u32);

#[derive(Clone)]
pub(crate) struct Totals {
    pub(crate) location: Site,
    pub(crate) polls: u64,
    pub(crate) total_nanos: u64,
    pub(crate) longest_nanos: u64,
}

/// The places that tasks were spawned from.
#[derive(Clone, Default)]
pub(crate) struct Sites {
    by_location: BTreeMap<(u32, u32, &'static str), SiteIndex>,
    pub(crate) totals: Vec<Totals>,
    last: Option<(Site, SiteIndex)>,
}

impl Sites {
    #[inline]
    pub(crate) fn index_of(&mut self, location: Site) -> SiteIndex {
        if let Some((_, index)) = self.last.filter(|(last, _)| std::ptr::eq(*last, location)) {
            return index;
        }
        let key = (location.line(), location.column(), location.file());
        let index = *self.by_location.entry(key).or_insert_with(|| {
            self.totals.push(Totals { location, polls: 0, total_nanos: 0, longest_nanos: 0 });
            SiteIndex(self.totals.len() as u32 - 1)
        });
        self.last = Some((location, index));
        index
    }

    pub(crate) fn location(&self, site: SiteIndex) -> Site {
        self.totals[site.0 as usize].location
    }

    #[inline]
    pub(crate) fn add_poll(&mut self, site: SiteIndex, nanos: u64) {
        let totals = &mut self.totals[site.0 as usize];
        totals.polls += 1;
        totals.total_nanos = totals.total_nanos.saturating_add(nanos);
        totals.longest_nanos = totals.longest_nanos.max(nanos);
    }
}
