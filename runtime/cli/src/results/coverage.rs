//! How much of the workspace's code the runs have reached.

use serde::{Deserialize, Serialize};

/// That of one test binary. Each numbers its basic blocks in its own way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub suite: String,
    pub blocks: u64,
    pub reached: u64,
    /// A hexadecimal digit for every four blocks, so that shards can be combined.
    map: String,
}

impl Coverage {
    pub fn new(suite: &str, reached: &[bool]) -> Self {
        let digit = |four: &[bool]| four.iter().rfold(0, |digit, &bit| digit << 1 | u32::from(bit));
        Self::of_digits(suite, reached.len() as u64, reached.chunks(4).map(digit).collect())
    }

    fn of_digits(suite: &str, blocks: u64, digits: Vec<u32>) -> Self {
        let reached = digits.iter().map(|digit| u64::from(digit.count_ones())).sum();
        let map = digits.into_iter().filter_map(|digit| char::from_digit(digit, 16)).collect();
        Self { suite: suite.to_owned(), blocks, reached, map }
    }

    pub fn percent(&self) -> f64 {
        100.0 * self.reached as f64 / self.blocks as f64
    }

    /// The blocks of different builds do not match, so of those the higher share stands.
    pub fn merge(&mut self, other: Self) {
        if self.blocks == other.blocks {
            let digit = |letter: char| letter.to_digit(16).unwrap_or(0);
            let both = self.map.chars().zip(other.map.chars()).map(|(a, b)| digit(a) | digit(b));
            *self = Self::of_digits(&self.suite, self.blocks, both.collect());
        } else if other.percent() > self.percent() {
            *self = other;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_add_up_and_other_builds_do_not() {
        let of = |bits: &str| Coverage::new("", &Vec::from_iter(bits.chars().map(|it| it == '1')));
        let mut all = of("100010");
        all.merge(of("110001"));
        all.merge(of("0010000"));
        assert_eq!((all.reached, &all), (4, &of("110011")));
    }
}
