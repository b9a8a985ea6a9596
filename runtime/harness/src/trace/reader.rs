//! Reads the parts of [records](crate::record). A crash may have cut the last one short.

use std::borrow::Cow;

use crate::record::{END_OF_TEXT, Tag};

pub(super) struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Reader<'a> {
    pub(super) fn tag(&mut self) -> Option<Tag> {
        Tag::ALL.get(usize::from(*self.0.split_off_first()?)).copied()
    }

    pub(super) fn number(&mut self) -> Option<u64> {
        let (mut number, mut shift) = (0, 0);
        while let [byte, rest @ ..] = self.0
            && shift < u64::BITS
        {
            self.0 = rest;
            number |= u64::from(byte & 0x7f) << shift;
            if *byte < 0x80 {
                return Some(number);
            }
            shift += 7;
        }
        None
    }

    /// A number below `bound`.
    pub(super) fn index(&mut self, bound: usize) -> Option<usize> {
        usize::try_from(self.number()?).ok().filter(|&index| index < bound)
    }

    pub(super) fn text(&mut self) -> Option<Cow<'a, str>> {
        let length = self.0.iter().position(|&byte| byte == END_OF_TEXT)?;
        Some(String::from_utf8_lossy(&self.0.split_off(..=length)?[..length]))
    }

    pub(super) fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.index(usize::MAX)?;
        self.0.split_off(..length)
    }

    /// A list out of `count` hosts, sorted. The inner `None` is all hosts.
    pub(super) fn hosts(&mut self, count: usize) -> Option<Option<Vec<usize>>> {
        if self.number()? == 0 {
            return Some(None);
        }
        let mut hosts = Vec::new();
        while let Some(host) = self.index(count + 1)?.checked_sub(1) {
            hosts.push(host);
        }
        hosts.sort_unstable_by(Ord::cmp);
        hosts.dedup();
        Some(Some(hosts))
    }
}
