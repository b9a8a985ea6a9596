//! The workloads that the weights were fitted to.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap, VecDeque};
use std::fmt::Write;
use std::hint::black_box;
use std::sync::{Arc, Mutex};

use sha2::Digest;

use crate::input::{Workload, numbers, text, timed};

pub const FITTED: &[Workload] = &[
    ("recursion", || {
        fn fibonacci(n: u32) -> u64 {
            if n < 2 { 1 } else { fibonacci(n - 1) + fibonacci(n - 2) }
        }
        timed(34, |&n| fibonacci(n))
    }),
    ("trial division", || {
        let is_prime = |n: &u32| (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
        timed(300_000, move |&end| (2..end).filter(is_prime).count())
    }),
    ("a chain of multiplications", || {
        let step =
            |state: u64, round| black_box(state.wrapping_mul(6_364_136_223_846_793_005) ^ round);
        timed(10_000_000, move |&rounds| (0..rounds).fold(1, step))
    }),
    ("a xorshift generator", || {
        let step =
            |x: u64, _| ((x ^ x << 13) ^ (x ^ x << 13) >> 7).rotate_left(17).wrapping_add(x >> 3);
        timed(10_000_000, move |&rounds| (0..rounds).fold(1, step))
    }),
    ("a hash map of numbers", || {
        timed(numbers(400_000), |keys| {
            keys.iter().map(|key| (key % 20_000, key)).collect::<HashMap<_, _>>().len()
        })
    }),
    ("sorting numbers", || timed(numbers(500_000), |all| all.clone().sort_unstable())),
    ("small allocations", || {
        timed(1_000_000, |&count| {
            (0..count).for_each(|size| drop(black_box(vec![1u8; 8 + size % 100])))
        })
    }),
    ("copies of 64 KiB", || {
        timed(vec![1u8; 64 << 10], |bytes| (0..5_000).for_each(|_| drop(black_box(bytes.clone()))))
    }),
    ("formatting numbers", || {
        timed(numbers(200_000), |all| {
            all.iter().fold(String::new(), |mut text, n| {
                text.clear();
                write!(text, "{n} is {}", n % 1000).unwrap();
                text
            })
        })
    }),
    ("a vector sum", || {
        timed(vec![3u32; 8192], |all| {
            (0..20_000).for_each(|_| _ = black_box(black_box(all).iter().sum::<u32>()))
        })
    }),
    ("the Mandelbrot set", || {
        let escapes = |c: (f64, f64)| {
            let orbit = std::iter::successors(Some(c), |&(x, y)| {
                Some((x * x - y * y + c.0, 2.0 * x * y + c.1))
            });
            orbit.take(200).take_while(|(x, y)| x * x + y * y < 4.0).count()
        };
        let point =
            |at: u32| (f64::from(at % 300) / 100.0 - 2.0, f64::from(at / 300) / 100.0 - 1.0);
        timed(60_000, move |&count| (0..count).map(point).map(escapes).sum::<usize>())
    }),
    ("a heap", || {
        timed(numbers(200_000), |all| {
            all.iter().copied().collect::<BinaryHeap<_>>().into_sorted_vec()
        })
    }),
    ("a locked queue of Arcs", || {
        timed((Mutex::new(VecDeque::new()), Arc::new(1)), |(queue, item)| {
            for _ in 0..500_000 {
                queue.lock().unwrap().push_back(item.clone());
                black_box(queue.lock().unwrap().pop_front());
            }
        })
    }),
    ("JSON, parsed and printed", || {
        let item = |n: u64| serde_json::json!({ "id": n, "name": format!("user {n}"), "tags": ["a", "b"], "score": 0.5 });
        let document = serde_json::Value::from_iter(numbers(500).into_iter().map(item)).to_string();
        timed(document, |text| {
            (0..40)
                .map(|_| text.parse::<serde_json::Value>().unwrap().to_string().len())
                .sum::<usize>()
        })
    }),
    ("a regular expression", || {
        let pattern = regex::Regex::new(r"\bw(\d+)[a-f] w([a-f]+)\b").unwrap();
        timed((pattern, text(500_000)), |(pattern, text)| pattern.captures_iter(text).count())
    }),
    ("SHA-512", || timed(vec![7u8; 8 << 20], |bytes| sha2::Sha512::digest(bytes))),
    ("deflate", || {
        timed(text(100_000), |text| miniz_oxide::deflate::compress_to_vec(text.as_bytes(), 6))
    }),
    ("a B-tree of numbers", || {
        timed(numbers(300_000), |keys| {
            let mut map = BTreeMap::new();
            keys.iter().for_each(|key| *map.entry(key % 30_000).or_insert(0u32) += 1);
            map
        })
    }),
    ("counting words", || {
        timed(text(400_000), |text| {
            let mut counts = HashMap::new();
            text.split_whitespace()
                .for_each(|word| *counts.entry(word.to_owned()).or_insert(0u32) += 1);
            counts.len()
        })
    }),
    ("a matrix product", || {
        const N: usize = 256;
        timed(Vec::from_iter(numbers(N * N).into_iter().map(|n| n as f64)), |matrix| {
            let mut product = vec![0.0; N * N];
            for (row, sums) in matrix.chunks(N).zip(product.chunks_mut(N)) {
                for (factor, other) in row.iter().zip(matrix.chunks(N)) {
                    sums.iter_mut().zip(other).for_each(|(sum, item)| *sum += factor * item);
                }
            }
            product
        })
    }),
    ("an edit distance", || {
        timed((text(600), text(1200).split_off(3000)), |(one, other)| {
            let mut row = Vec::from_iter(0..=other.len());
            for (done, a) in one.bytes().enumerate() {
                let mut corner = std::mem::replace(&mut row[0], done + 1);
                for (at, b) in other.bytes().enumerate() {
                    let best = (corner + usize::from(a != b)).min(row[at].min(row[at + 1]) + 1);
                    corner = std::mem::replace(&mut row[at + 1], best);
                }
            }
            row
        })
    }),
    ("inserting into a sorted vector", || {
        timed(numbers(30_000), |all| {
            let mut sorted = Vec::new();
            all.iter().for_each(|n| sorted.insert(sorted.partition_point(|other| other < n), *n));
            sorted
        })
    }),
    ("inflate", || {
        let packed = miniz_oxide::deflate::compress_to_vec(text(1_000_000).as_bytes(), 1);
        timed(packed, |packed| miniz_oxide::inflate::decompress_to_vec(packed).unwrap())
    }),
    ("sorting strings", || {
        let words = Vec::from_iter(text(100_000).split(' ').map(str::to_owned));
        timed(words, |words| words.clone().sort_unstable())
    }),
    ("parsing CSV", || {
        let line = |n: u64| format!("{},{},{}.25\n", n % 1000, n >> 20, n % 97);
        timed(String::from_iter(numbers(200_000).into_iter().map(line)), |text| {
            let fields = text.lines().flat_map(|line| line.split(','));
            fields.map(|field| field.parse::<f64>().unwrap()).sum::<f64>()
        })
    }),
    ("shortest paths", || {
        const NODES: usize = 20_000;
        timed(numbers(8 * NODES), |edges| {
            let (mut best, mut queue) =
                (vec![u64::MAX; NODES], BinaryHeap::from([(Reverse(0), 0)]));
            while let Some((Reverse(distance), node)) = queue.pop() {
                if distance < best[node] {
                    best[node] = distance;
                    let step =
                        |edge: &u64| (Reverse(distance + (edge >> 46)), *edge as usize % NODES);
                    queue.extend(edges[8 * node..][..8].iter().map(step));
                }
            }
            best
        })
    }),
    ("a sieve", || {
        timed(4_000_000, |&end| {
            let mut is_prime = vec![true; end];
            for factor in 2..end.isqrt() {
                if is_prime[factor] {
                    (factor * factor..end).step_by(factor).for_each(|n| is_prime[n] = false);
                }
            }
            is_prime
        })
    }),
    ("a checksum by table", || {
        timed((numbers(256), text(1_000_000)), |(table, text)| {
            text.bytes().fold(0, |sum: u64, byte| table[usize::from(sum as u8 ^ byte)] ^ sum >> 8)
        })
    }),
    ("n bodies", || {
        let place = |n: u64| [n % 1000, n / 1000 % 1000, n >> 46].map(|it| it as f64);
        timed(Vec::from_iter(numbers(2000).into_iter().map(place)), |bodies| {
            let pull = |a: &[f64; 3], b: &[f64; 3]| {
                let square = (0..3).map(|axis| (a[axis] - b[axis]).powi(2)).sum::<f64>() + 1.0;
                (b[0] - a[0]) / (square * square.sqrt())
            };
            Vec::from_iter(bodies.iter().map(|a| bodies.iter().map(|b| pull(a, b)).sum::<f64>()))
        })
    }),
    ("nine queens", || {
        fn solutions(placed: &mut Vec<usize>) -> usize {
            let row = placed.len();
            let mut with = |column: usize| {
                let attacks =
                    |(at, &it): (usize, &usize)| it == column || it.abs_diff(column) == row - at;
                if placed.iter().enumerate().any(attacks) {
                    return 0;
                }
                placed.push(column);
                (solutions(placed), placed.pop()).0
            };
            if row == 9 { 1 } else { (0..9).map(&mut with).sum() }
        }
        timed(10, |&rounds| {
            (0..rounds).map(|_| solutions(black_box(&mut Vec::new()))).sum::<usize>()
        })
    }),
    ("escaping HTML", || {
        timed(text(600_000), |text| text.replace('a', "&amp;").replace("w1", "&lt;").to_uppercase())
    }),
    ("base64", || {
        timed(text(2_000_000), |text| {
            let digit = |six: u32| {
                b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
                    [six as usize % 64]
            };
            let mut out = Vec::new();
            for &[a, b, c] in text.as_bytes().as_chunks().0 {
                let word = u32::from_be_bytes([0, a, b, c]);
                out.extend([18, 12, 6, 0].map(|shift| digit(word >> shift)));
            }
            out
        })
    }),
    ("varints, written and read", || {
        timed(numbers(500_000), |all| {
            let mut bytes = Vec::new();
            for mut n in all.iter().map(|n| n >> (n % 50)) {
                while n >= 128 {
                    bytes.push(n as u8 | 128);
                    n >>= 7;
                }
                bytes.push(n as u8);
            }
            let value = |it: &[u8]| it.iter().rfold(0, |n, byte| n << 7 | u64::from(byte & 127));
            bytes.split_inclusive(|byte| *byte < 128).map(value).fold(0, u64::wrapping_add)
        })
    }),
    ("a router's patterns", || {
        let routes =
            regex::RegexSet::new([r"^/users/\d+$", r"^/users/\d+/orders/[a-f0-9]+$", "^/static/"])
                .unwrap();
        let path = |n: u64| format!("/users/{}/orders/{:x}", n % 9999, n >> 20);
        timed(
            (routes, Vec::from_iter(numbers(100_000).into_iter().map(path))),
            |(routes, paths)| paths.iter().filter(|path| routes.matches(path).matched(1)).count(),
        )
    }),
    ("a B-tree of strings", || {
        timed(text(100_000), |text| {
            let mut index = BTreeMap::<_, Vec<_>>::new();
            text.split(' ')
                .enumerate()
                .for_each(|(at, word)| index.entry(word).or_default().push(at));
            index.len()
        })
    }),
    ("merging sorted runs", || {
        let mut runs = numbers(600_000);
        runs.chunks_mut(20_000).for_each(<[u64]>::sort_unstable);
        timed(runs, |runs| runs.clone().sort())
    }),
    ("the game of life", || {
        const N: usize = 128;
        timed(Vec::from_iter(numbers(N * N).into_iter().map(|n| (n >> 30) as u8 & 1)), |cells| {
            let next = |cells: &[u8], at: usize| {
                let around = [1, N - 1, N, N + 1]
                    .map(|by| cells[(at + by) % (N * N)] + cells[(at + N * N - by) % (N * N)]);
                u8::from(around.iter().sum::<u8>() | cells[at] == 3)
            };
            (0..200).fold(cells.clone(), |cells, _| (0..N * N).map(|at| next(&cells, at)).collect())
        })
    }),
    ("a knapsack", || {
        timed(numbers(1000), |items| {
            let mut best = vec![0; 10_000];
            for (weight, worth) in items.iter().map(|n| (1 + *n as usize % 500, n >> 40)) {
                (weight..best.len())
                    .rev()
                    .for_each(|room| best[room] = best[room].max(best[room - weight] + worth));
            }
            best
        })
    }),
    ("powers modulo a prime", || {
        let times =
            |a: u64, b: u64| (u128::from(a) * u128::from(b) % u128::from(u64::MAX - 58)) as u64;
        let power = move |&n: &u64| {
            (0..56).fold(1, |x, bit| times(times(x, x), if n >> bit & 1 == 1 { 3 } else { 1 }))
        };
        timed(numbers(20_000), move |all| Vec::from_iter(all.iter().map(power)))
    }),
    ("a cache of cloned records", || {
        let record = |n: u64| (n % 4000, vec![format!("name {n}"), format!("street {}", n % 97)]);
        let cache: HashMap<_, _> = numbers(20_000).into_iter().map(record).collect();
        timed((cache, numbers(200_000)), |(cache, keys)| {
            keys.iter().for_each(|key| drop(black_box(cache.get(&(key % 5000)).cloned())))
        })
    }),
    ("chasing pointers in 64 MiB", || {
        let mut next = Vec::from_iter(0..1usize << 23);
        for (at, random) in numbers(next.len()).into_iter().enumerate().skip(1).rev() {
            next.swap(at, random as usize % at);
        }
        timed(next, |next| (0..300_000).fold(0, |at, _| next[at]))
    }),
];
