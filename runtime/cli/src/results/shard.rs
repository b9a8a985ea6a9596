//! One part of a sweep.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// As many as a Kubernetes indexed job can have.
const MAX_COUNT: u64 = 100_000;

/// The `number`-th of every `count` seeds, counting from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    count: u64,
    number: u64,
}

impl Shard {
    pub fn count(self) -> u64 {
        self.count
    }

    /// Where in the whole sweep this shard's seed number `index` comes, counting from 0.
    pub fn position(self, index: u64) -> u64 {
        index.saturating_mul(self.count).saturating_add(self.number - 1)
    }

    /// How many of a sweep's `total` seeds are this shard's.
    pub fn share(self, total: u64) -> u64 {
        total / self.count + u64::from(self.number <= total % self.count)
    }

    /// All the shards of its sweep.
    pub fn siblings(self) -> impl Iterator<Item = Self> {
        (1..=self.count).map(move |number| Self { number, ..self })
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split('/').map(|part| part.trim().parse()).collect::<Vec<_>>()[..] {
            [Ok(0), Ok(_)] => Err("shards count from 1; add 1 to an index that counts from 0"),
            [Ok(number), Ok(count @ ..=MAX_COUNT)] if number <= count => Ok(Self { count, number }),
            _ => Err("expected K/N, such as 2/8, with K from 1 to N and N at most 100000"),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

impl TryFrom<String> for Shard {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shards_of_a_sweep_have_each_seed_once() {
        for (count, total) in (1..8).flat_map(|count| (0..20).map(move |total| (count, total))) {
            let of = |shard: Shard| (0..shard.share(total)).map(move |index| shard.position(index));
            let mut all: Vec<_> = Shard { count, number: 1 }.siblings().flat_map(of).collect();
            all.sort_unstable();
            assert_eq!(all, Vec::from_iter(0..total));
        }
    }

    #[test]
    fn what_is_no_shard_is_refused() {
        assert_eq!(" 2 / 8\r".parse::<Shard>().unwrap().to_string(), "2/8");
        for text in ["0/4", "5/4", "1/0", "1", "1/2/3", "-1/2", "a/b", "", "1/100001"] {
            assert!(text.parse::<Shard>().is_err(), "{text:?}");
        }
    }
}
