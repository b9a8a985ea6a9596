//! Nothing may be tuned to these. Whoever does so moves them to `fitted.rs`, and writes others.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::hint::black_box;

use sha2::Digest;

use crate::input::{Workload, numbers, text, timed};

pub const HELD_OUT: &[Workload] = &[
    ("SHA-256 of short keys", || {
        timed(numbers(150_000), |keys| {
            keys.iter().fold(0, |sum, key| sum ^ sha2::Sha256::digest(key.to_le_bytes())[0])
        })
    }),
    ("FNV hashes of words", || {
        let hash = |word: &str| {
            word.bytes()
                .fold(0xcbf2_9ce4u32, |sum, byte| (sum ^ u32::from(byte)).wrapping_mul(16_777_619))
        };
        timed(text(1_000_000), move |text| text.split(' ').map(hash).fold(0, u32::wrapping_add))
    }),
    ("a stream cipher", || {
        timed(100_000, |&blocks| {
            let mut state: [u32; 16] = std::array::from_fn(|at| at as u32);
            for round in 0..blocks * 20 {
                for column in 0..4 {
                    let [a, b] = [column, 4 + (column + round) % 4];
                    state[a] = state[a].wrapping_add(state[b]);
                    state[12 + column] = (state[12 + column] ^ state[a]).rotate_left(16);
                    state[8 + column] = state[8 + column].wrapping_add(state[12 + column]);
                    state[b] = (state[b] ^ state[8 + column]).rotate_left(12);
                }
            }
            state
        })
    }),
    ("HTTP headers, parsed", || {
        let header = |n: u64| format!("X-Field-{}:  value {}\r\n", n % 40, n >> (n % 50));
        timed(String::from_iter(numbers(200_000).into_iter().map(header)), |text| {
            let fields = text.lines().filter_map(|line| line.split_once(':'));
            let lengths =
                fields.map(|(name, value)| name.to_ascii_lowercase().len() + value.trim().len());
            lengths.sum::<usize>()
        })
    }),
    ("JSON of numbers, printed", || {
        let point = |n: u64| (n % 100_000, n as f64 / 977.0, n.is_multiple_of(3));
        timed(Vec::from_iter(numbers(200_000).into_iter().map(point)), serde_json::to_vec)
    }),
    ("compiling regular expressions", || {
        let pattern = |n: &u64| format!(r"^/v{}/(?<id>[0-9]+)/(a|b{{2,5}})[a-z]*$", n % 99);
        timed(numbers(150), move |all| {
            all.iter()
                .map(|n| regex::Regex::new(&pattern(n)).unwrap().captures_len())
                .sum::<usize>()
        })
    }),
    ("searching text", || timed(text(3_000_000), |text| text.matches("w1f3").count())),
    ("run-length coding", || {
        let run = |n: u64| std::iter::repeat_n((n >> 20) as u8, 1 + n as usize % 12);
        timed(Vec::from_iter(numbers(800_000).into_iter().flat_map(run)), |bytes| {
            Vec::from_iter(bytes.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u8)))
        })
    }),
    ("a stack machine", || {
        timed(Vec::from_iter(numbers(200).into_iter().map(|n| (n >> 30) as u8 % 5)), |program| {
            let mut stack = vec![1u64];
            for op in program.iter().cycle().take(5_000_000) {
                let top = stack.pop().unwrap_or(7);
                match op {
                    0 => stack.extend([top, top]),
                    1 => stack.push(top.wrapping_mul(3)),
                    2 => stack.push(top >> 1 | 1),
                    3 if stack.len() < 50 => stack.extend([top, 9]),
                    _ => {}
                }
            }
            stack
        })
    }),
    ("a tree of boxes", || {
        struct Node(Option<Box<[Node; 2]>>);
        fn grow(depth: u32) -> Node {
            Node((depth > 0).then(|| Box::new([grow(depth - 1), grow(depth - 1)])))
        }
        fn size(node: &Node) -> usize {
            1 + node.0.as_ref().map_or(0, |children| children.iter().map(size).sum())
        }
        timed(14, |&depth| (0..40).map(|_| size(&black_box(grow(depth)))).sum::<usize>())
    }),
    ("a breadth-first search", || {
        const SIDE: usize = 1000;
        let walls = Vec::from_iter(numbers(SIDE * SIDE).into_iter().map(|n| (n >> 30) % 4 == 0));
        timed(walls, |walls| {
            let (mut seen, mut queue) = (walls.clone(), VecDeque::from_iter(0..SIDE));
            while let Some(at) = queue.pop_front() {
                for next in [at + 1, at + SIDE, at.wrapping_sub(1), at.wrapping_sub(SIDE)] {
                    if seen.get_mut(next).is_some_and(|it| !std::mem::replace(it, true)) {
                        queue.push_back(next);
                    }
                }
            }
            seen
        })
    }),
    ("union-find", || {
        timed(numbers(600_000), |edges| {
            let mut parents = Vec::from_iter(0..100_000);
            for edge in edges {
                let [a, b] = [edge, &(edge >> 24)].map(|end| {
                    let mut at = *end as usize % 100_000;
                    while parents[at] != at {
                        parents[at] = parents[parents[at]];
                        at = parents[at];
                    }
                    at
                });
                parents[a] = b;
            }
            parents
        })
    }),
    ("intersecting sets", || {
        let set =
            |shift: u32| BTreeSet::from_iter(numbers(20_000).iter().map(|n| (n >> shift) % 50_000));
        timed((set(3), set(29)), |(one, other)| {
            (0..60).map(|_| black_box(one).intersection(other).count()).sum::<usize>()
        })
    }),
    ("grouping orders", || {
        let order = |n: u64| ((n % 50, (n >> 20) as u8 % 7), (n >> 40) as f64);
        timed(Vec::from_iter(numbers(600_000).into_iter().map(order)), |orders| {
            let mut totals = HashMap::new();
            orders.iter().for_each(|(key, price)| *totals.entry(key).or_insert(0.0) += price);
            totals.len()
        })
    }),
    ("lookups in a set of 2 million", || {
        let keys = numbers(2_000_000);
        timed((HashSet::<u64>::from_iter(keys.clone()), keys), |(set, keys)| {
            keys[..300_000].iter().filter(|key| set.contains(key)).count()
        })
    }),
    ("a Bloom filter", || {
        timed(numbers(1_000_000), |keys| {
            let mut bits = vec![0u64; 4096];
            for key in keys {
                for round in 1..=5 {
                    let bit = (key >> 28).wrapping_add(round * key) as usize % (64 * bits.len());
                    bits[bit / 64] |= 1 << (bit % 64);
                }
            }
            bits
        })
    }),
    ("a sliding window's median", || {
        timed(numbers(60_000), |samples| {
            let median = |window: &[u64]| *window.to_vec().select_nth_unstable(15).1;
            samples.windows(31).map(median).fold(0, u64::wrapping_add)
        })
    }),
    ("blurring an image", || {
        const SIDE: usize = 1500;
        timed(Vec::from_iter(numbers(SIDE * SIDE).into_iter().map(|n| n as u8)), |image| {
            let blur = |at: usize| {
                let row =
                    |start: usize| image[start..][..3].iter().map(|&it| u32::from(it)).sum::<u32>();
                ((row(at) + 2 * row(at + SIDE) + row(at + 2 * SIDE)) / 12) as u8
            };
            Vec::from_iter((0..SIDE * (SIDE - 3)).map(blur))
        })
    }),
    ("nearest neighbours", || {
        let values = Vec::from_iter(numbers(64 * 600).into_iter().map(|n| (n % 999) as f32));
        timed(values, |values| {
            let apart =
                |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum();
            let nearest = |a| values.chunks(64).map(|b| apart(a, b)).fold(f32::MAX, f32::min);
            values.chunks(64).map(nearest).sum::<f32>()
        })
    }),
    ("a factorial of many digits", || {
        timed(6000, |&end| {
            let mut digits = vec![1u32];
            for factor in 2..end {
                let mut carry = 0u64;
                for digit in &mut digits {
                    carry += u64::from(*digit) * factor;
                    (*digit, carry) = ((carry % 1_000_000_000) as u32, carry / 1_000_000_000);
                }
                digits.extend((carry > 0).then_some(carry as u32));
            }
            digits
        })
    }),
];
