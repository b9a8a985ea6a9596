//! What the workloads are made of.

use std::hint::black_box;

/// Each makes its input, and returns what is to be timed.
pub type Workload = (&'static str, fn() -> Box<dyn Fn()>);

pub fn timed<I: 'static, O>(input: I, work: impl Fn(&I) -> O + 'static) -> Box<dyn Fn()> {
    Box::new(move || drop(black_box(work(black_box(&input)))))
}

pub fn numbers(count: usize) -> Vec<u64> {
    let mix = |word: u64| (word ^ word >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (1..=count as u64).map(|index| mix(mix(mix(index))) >> 8).collect()
}

pub fn text(words: usize) -> String {
    let word = |number: u64| format!("w{:x} ", number % (1 << (4 + number / 7 % 12)));
    numbers(words).into_iter().map(word).collect()
}
