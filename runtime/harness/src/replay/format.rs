//! The bytes of a replay file.
//!
//! ```text
//! header   magic [8]  version u32  length of the body u64  CRC-32 of the body u32
//! body     package, target, test: text
//!          seed u64
//!          cpu: text
//!          time limit: seconds u64, nanoseconds u32
//!          digest: whether there is one u8, value u64
//!          costs: count u8, then for each its name: text, and its value u64
//!          faults: whether only some may strike u8, count u32, then for each, ascending,
//!              its id u64, and how often its length is halved u8 (from format 2)
//!          whether `cargo sim` built it u8 (from format 2)
//!          branches (from format 2): count u32, then for each, ascending, its nanoseconds,
//!              its ticks, its variant and whether it keeps the faults, each u64
//!          tape: the rest
//! ```
//!
//! Integers are little-endian. A text is its length as a u32, then UTF-8.

use std::io::Read;
use std::time::Duration;

use sim_kernel::{Branch, Costs};

use super::{Conditions, Error, Identity, MAX_FAULTS, MAX_TAPE_BYTES, Replay};
use crate::draws::{self, Draws, MAX_BRANCHES, Permit};
use crate::profile::{FIELDS, Field};

pub(super) const VERSION: u32 = 2;

/// It holds both kinds of line end, so that converting either shows at once.
const MAGIC: &[u8; 8] = b"\x89SIM\r\n\x1a\n";
const HEADER_BYTES: u64 = 24;
const MAX_FILE_BYTES: u64 = (MAX_TAPE_BYTES + Permit::BYTES * MAX_FAULTS) as u64 + (128 << 10);

/// The file, and its checksum.
pub(super) fn encode(replay: &Replay) -> (Vec<u8>, u32) {
    let Replay { identity, draws, is_swapped, conditions, digest, tape } = replay;
    let Draws { seed, branches, faults } = draws;
    let mut body = Vec::new();
    for name in [&identity.package, &identity.target, &identity.name] {
        put_text(&mut body, name);
    }
    body.extend(seed.to_le_bytes());
    put_text(&mut body, conditions.cpu.name());
    body.extend(conditions.time_limit.as_secs().to_le_bytes());
    body.extend(conditions.time_limit.subsec_nanos().to_le_bytes());
    body.push(digest.is_some().into());
    body.extend(digest.unwrap_or(0).to_le_bytes());
    body.push(FIELDS.len() as u8);
    for field in FIELDS {
        put_text(&mut body, field.name);
        body.extend(field.get(conditions.costs).to_le_bytes());
    }
    let permits = faults.as_deref().unwrap_or_default();
    body.push(faults.is_some().into());
    body.extend((permits.len() as u32).to_le_bytes());
    body.extend(permits.iter().flat_map(|it| it.id.to_le_bytes().into_iter().chain([it.halvings])));
    body.push(is_swapped.unwrap_or_default().into());
    body.extend((branches.len() as u32).to_le_bytes());
    body.extend(branches.iter().copied().flat_map(draws::to_words).flat_map(u64::to_le_bytes));
    body.extend_from_slice(tape);
    seal(&body)
}

fn put_text(body: &mut Vec<u8>, text: &str) {
    body.extend((text.len() as u32).to_le_bytes());
    body.extend(text.bytes());
}

fn seal(body: &[u8]) -> (Vec<u8>, u32) {
    let (length, checksum) = (body.len() as u64, crc32fast::hash(body));
    let parts =
        [&MAGIC[..], &VERSION.to_le_bytes(), &length.to_le_bytes(), &checksum.to_le_bytes()];
    ([&parts.concat(), body].concat(), checksum)
}

/// Reads a file of `size` bytes. All but a wrong checksum is refused on the header alone.
pub(super) fn decode(mut file: impl Read, size: u64) -> Result<Replay, Error> {
    let mut header = Vec::new();
    file.by_ref().take(HEADER_BYTES).read_to_end(&mut header)?;
    let (version, checksum) = check_header(&header, size)?;
    let mut body = vec![0; (size - HEADER_BYTES) as usize];
    file.read_exact(&mut body)?;
    if crc32fast::hash(&body) != checksum {
        return Err(Error::Corrupt("its checksum does not match"));
    }
    Reader(&body).replay(version).ok_or(Error::Corrupt("its contents make no sense"))
}

/// Returns the format, and the checksum that the body should have.
fn check_header(header: &[u8], size: u64) -> Result<(u32, u32), Error> {
    match header {
        _ if header.iter().zip(MAGIC).all(|(found, expected)| found == expected) => {}
        [0x89, b'S', b'I', b'M', b'\r' | b'\n', b'\r' | b'\n' | 0x1a, ..] => {
            return Err(Error::Converted);
        }
        [b'P', b'K', 3, 4, ..] | [0x1f, 0x8b, ..] => return Err(Error::Archive),
        _ => return Err(Error::Foreign),
    }
    let mut reader = Reader(header.get(MAGIC.len()..).unwrap_or_default());
    let version = reader.u32().ok_or(Error::Truncated(size))?;
    match version {
        1..=VERSION => {}
        0 => return Err(Error::Corrupt("there is no format 0")),
        newer => return Err(Error::Newer(newer)),
    }
    let (length, checksum) = reader.u64().zip(reader.u32()).ok_or(Error::Truncated(size))?;
    match length.saturating_add(HEADER_BYTES) {
        _ if size > MAX_FILE_BYTES => Err(Error::Oversized(size)),
        stated if stated > MAX_FILE_BYTES => Err(Error::Corrupt("it states an impossible length")),
        stated if stated > size => Err(Error::Truncated(size)),
        stated if stated < size => Err(Error::Corrupt("it goes on past its stated length")),
        _ => Ok((version, checksum)),
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn replay(mut self, version: u32) -> Option<Replay> {
        let mut name = || self.text().map(str::to_owned);
        let identity = Identity { package: name()?, target: name()?, name: name()? };
        let seed = self.u64()?;
        let cpu = self.text()?.parse().ok()?;
        let time_limit = Duration::new(self.u64()?, self.u32().filter(|&n| n < 1_000_000_000)?);
        let digest = (self.u8()? != 0).then_some(self.u64()?);
        let conditions = Conditions { cpu, time_limit, costs: self.costs()? };
        let faults = (self.u8()? != 0).then_some(self.permits(version)?);
        let (is_swapped, branches) = match version {
            1 => (None, Vec::new()),
            _ => (Some(self.u8()? != 0), self.sorted(MAX_BRANCHES, Self::branch)?),
        };
        let tape = (self.0.len() <= MAX_TAPE_BYTES).then(|| self.0.to_vec())?;
        let draws = Draws { seed, branches, faults };
        Some(Replay { identity, draws, is_swapped, conditions, digest, tape })
    }

    fn costs(&mut self) -> Option<Costs> {
        let mut costs = Costs::default();
        for _ in 0..self.u8()? {
            Field::named(self.text()?)?.set(&mut costs, self.u64()?)?;
        }
        Some(costs)
    }

    fn permits(&mut self, version: u32) -> Option<Vec<Permit>> {
        self.sorted(MAX_FAULTS, |reader| {
            Some(Permit {
                id: reader.u64()?,
                halvings: if version == 1 { 0 } else { reader.u8()? },
            })
        })
    }

    fn branch(&mut self) -> Option<Branch> {
        Some(draws::from_words([self.u64()?, self.u64()?, self.u64()?, self.u64()?]))
    }

    fn sorted<T: Ord>(
        &mut self,
        most: usize,
        read: impl Fn(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        let count = self.u32().filter(|&count| count as usize <= most)?;
        (0..count).map(|_| read(self)).collect::<Option<Vec<_>>>().filter(|all| all.is_sorted())
    }

    fn text(&mut self) -> Option<&'a str> {
        let length = self.u32()? as usize;
        str::from_utf8(self.0.split_off(..length)?).ok()
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use sim_kernel::Cpu;

    use super::*;
    use crate::fuzz::Random;

    fn sample() -> Replay {
        let (package, target, name) = ("shop".into(), "orders".into(), "größe::retry".into());
        let time_limit = Duration::MAX;
        Replay {
            identity: Identity { package, target, name },
            draws: Draws {
                seed: u64::MAX,
                branches: [[0, 1, 5, 1], [1500, 0, u64::MAX, 0]].map(draws::from_words).into(),
                faults: Some(vec![
                    Permit { id: 7, halvings: 3 },
                    Permit { id: u64::MAX, halvings: 0 },
                ]),
            },
            is_swapped: Some(true),
            conditions: Conditions { cpu: Cpu::Measured, time_limit, costs: Costs::default() },
            digest: Some(0x0123_4567_89ab_cdef),
            tape: (0..=255).collect(),
        }
    }

    fn read(bytes: &[u8]) -> Result<Replay, Error> {
        decode(bytes, bytes.len() as u64)
    }

    #[test]
    fn what_is_written_is_read() {
        for replay in
            [sample(), Replay { digest: None, draws: Draws::default(), tape: vec![], ..sample() }]
        {
            assert_eq!(read(&encode(&replay).0).unwrap(), replay);
        }
    }

    /// Users keep these files, so this one is never to be written again.
    #[test]
    fn a_file_of_format_2_opens() {
        let Replay { draws, is_swapped, tape, .. } =
            read(include_bytes!("../../fixtures/format-2.replay")).unwrap();
        assert_eq!((draws, is_swapped, tape), (sample().draws, Some(true), sample().tape));
    }

    #[test]
    fn a_file_cut_anywhere_is_called_truncated() {
        let (bytes, _) = encode(&sample());
        for length in 0..bytes.len() {
            assert!(matches!(read(&bytes[..length]), Err(Error::Truncated(_))), "{length}");
        }
    }

    #[test]
    fn any_flipped_bit_is_refused() {
        let (bytes, _) = encode(&sample());
        for bit in 0..bytes.len() * 8 {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(read(&flipped).is_err(), "{bit}");
        }
    }

    #[test]
    fn a_newer_format_is_named_whatever_follows() {
        let bytes = [&MAGIC[..], &3_u32.to_le_bytes()].concat();
        assert!(matches!(read(&bytes), Err(Error::Newer(3))));
    }

    #[test]
    fn an_oversized_file_is_refused_unread() {
        let (bytes, _) = encode(&sample());
        let endless = bytes.chain(io::repeat(0));
        assert!(matches!(decode(endless, 1 << 40), Err(Error::Oversized(_))));
    }

    #[test]
    fn converted_line_ends_are_named() {
        assert!(matches!(read(b"\x89SIM\n\x1a\n\x01"), Err(Error::Converted)));
        assert!(matches!(read(b"\x89SIM\r\r\n\x1a\r\n"), Err(Error::Converted)));
        assert!(matches!(read(b"\x89SIM\r\n\x1a\r\n"), Err(Error::Converted)));
    }

    #[test]
    fn a_damaged_body_under_a_good_checksum_is_refused_or_usable() {
        let (bytes, _) = encode(&Replay { tape: vec![], ..sample() });
        let mut random = Random::new(2);
        let mut refused = 0;
        for _ in 0..10_000 {
            match read(&seal(&random.damage(&bytes[HEADER_BYTES as usize..])).0) {
                Ok(replay) => assert_eq!(read(&encode(&replay).0).unwrap(), replay),
                Err(_) => refused += 1,
            }
        }
        assert!((1..10_000).contains(&refused));
    }
}
