//! Queries and replies on the wire (RFC 1035), with the larger replies of EDNS (RFC 6891).

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

const HEADER: usize = 12;
const LONGEST_LABEL: usize = 63;
const LONGEST_NAME: usize = 255;
/// The size of a reply that every resolver takes.
const CLASSIC_ROOM: usize = 512;

const A: u16 = 1;
const PTR: u16 = 12;
const AAAA: u16 = 28;
const INTERNET: u16 = 1;

const IS_REPLY: u16 = 0x8000;
const OPCODE: u16 = 0x7800;
const RECURSION_DESIRED: u16 = 0x0100;
const RECURSION_AVAILABLE: u16 = 0x0080;

/// How an OPT record begins: the root's name, and its type.
const OPT_START: [u8; 3] = [0, 0, 41];
/// Ours takes messages of 1,232 bytes, and has no flags or options.
const OWN_OPT: [u8; 11] = [0, 0, 41, 0x04, 0xd0, 0, 0, 0, 0, 0, 0];

pub struct Query {
    /// The header and the question, which a reply repeats.
    start: Vec<u8>,
    /// In lower case, without the final dot.
    pub name: String,
    pub wanted: Wanted,
    /// The size of the largest reply, if the resolver has said.
    room: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    V4,
    V6,
    Name,
    /// A type of record that no name has.
    Other,
    /// It is no ordinary query about the Internet.
    Unsupported,
}

pub enum Record {
    Address(IpAddr),
    Name(String),
}

#[derive(Clone, Copy)]
pub enum Code {
    ServerFailure = 2,
    NoSuchName = 3,
    NotImplemented = 4,
}

impl Query {
    /// `None` for anything but one whole question.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let flags = number(bytes, 2).filter(|flags| flags & IS_REPLY == 0)?;
        number(bytes, 4).filter(|&questions| questions == 1)?;
        let (mut labels, mut at) = (Vec::new(), HEADER);
        while let length @ 1.. = usize::from(*bytes.get(at)?) {
            let label = bytes.get(at + 1..at + 1 + length).filter(|_| length <= LONGEST_LABEL)?;
            labels.push(String::from_utf8_lossy(label).to_ascii_lowercase());
            at += 1 + length;
        }
        let wanted = match (number(bytes, at + 1)?, number(bytes, at + 3)?) {
            (_, class) if class != INTERNET || flags & OPCODE != 0 => Wanted::Unsupported,
            (A, _) => Wanted::V4,
            (AAAA, _) => Wanted::V6,
            (PTR, _) => Wanted::Name,
            _ => Wanted::Other,
        };
        let (start, rest) = bytes.split_at(at + 5);
        let room = rest.strip_prefix(&OPT_START).and_then(|opt| number(opt, 0)).map(usize::from);
        let query = Self { start: start.to_vec(), name: labels.join("."), wanted, room };
        (at - HEADER < LONGEST_NAME).then_some(query)
    }

    /// The address that a name under `in-addr.arpa` or `ip6.arpa` stands for.
    pub fn reversed_address(&self) -> Option<IpAddr> {
        if let Some(octets) = self.name.strip_suffix(".in-addr.arpa") {
            let reversed: Ipv4Addr = octets.parse().ok()?;
            return Some(Ipv4Addr::from_bits(reversed.to_bits().swap_bytes()).into());
        }
        let digits: String = self.name.strip_suffix(".ip6.arpa")?.rsplit('.').collect();
        let bits = u128::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 32)?;
        Some(Ipv6Addr::from_bits(bits).into())
    }

    /// Has as many records as fit. They live for 0 s, so that a change is seen at once.
    pub fn reply(&self, outcome: Result<Vec<Record>, Code>) -> Vec<u8> {
        let opt: &[u8] = if self.room.is_some() { &OWN_OPT } else { &[] };
        let room = self.room.unwrap_or(0).max(CLASSIC_ROOM) - opt.len();
        let code = outcome.as_ref().err().map_or(0, |&code| code as u16);
        let (mut reply, mut count) = (self.start.clone(), 0);
        for record in outcome.iter().flatten().filter_map(Record::encode) {
            if reply.len() + record.len() <= room {
                reply.extend(record);
                count += 1;
            }
        }
        reply.extend(opt);
        let echoed = u16::from_be_bytes([reply[2], reply[3]]) & (OPCODE | RECURSION_DESIRED);
        let flags = IS_REPLY | RECURSION_AVAILABLE | echoed | code;
        let header = [flags, 1, count, 0, self.room.is_some().into()];
        reply[2..HEADER].copy_from_slice(header.map(u16::to_be_bytes).as_flattened());
        reply
    }
}

impl Record {
    /// `None` for a host's name that DNS cannot spell.
    fn encode(&self) -> Option<Vec<u8>> {
        const NAME_OF_THE_QUESTION: u16 = 0xc000 | HEADER as u16;
        let (kind, data) = match self {
            Self::Address(IpAddr::V4(ip)) => (A, ip.octets().to_vec()),
            Self::Address(IpAddr::V6(ip)) => (AAAA, ip.octets().to_vec()),
            Self::Name(name) => (PTR, encode_name(name)?),
        };
        let start = [NAME_OF_THE_QUESTION, kind, INTERNET, 0, 0, data.len() as u16];
        Some([start.map(u16::to_be_bytes).as_flattened(), &data].concat())
    }
}

fn encode_name(name: &str) -> Option<Vec<u8>> {
    let mut encoded = Vec::new();
    for label in name.split('.') {
        encoded.push((1..=LONGEST_LABEL).contains(&label.len()).then_some(label.len() as u8)?);
        encoded.extend(label.bytes());
    }
    encoded.push(0);
    (encoded.len() <= LONGEST_NAME).then_some(encoded)
}

fn number(bytes: &[u8], at: usize) -> Option<u16> {
    bytes.get(at..)?.first_chunk().copied().map(u16::from_be_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::fuzz::damaged;

    fn query(name: &str, kind: u16, opt: &[u8]) -> Vec<u8> {
        let header = [7, RECURSION_DESIRED, 1, 0, 0, u16::from(!opt.is_empty())];
        let end = [kind, INTERNET].map(u16::to_be_bytes);
        let name = encode_name(name).unwrap();
        [header.map(u16::to_be_bytes).as_flattened(), &name, end.as_flattened(), opt].concat()
    }

    fn many_records() -> Result<Vec<Record>, Code> {
        Ok((0..100).map(|last| Record::Address([10, 0, 0, last].into())).collect())
    }

    #[test]
    fn a_reply_fills_the_room_that_the_resolver_has() {
        for (opt, count) in [(&[][..], 30), (&OWN_OPT, 75)] {
            let reply = Query::parse(&query("DB", A, opt)).unwrap().reply(many_records());
            assert_eq!(number(&reply, 6), Some(count));
            assert_eq!(reply.len(), 20 + 16 * usize::from(count) + opt.len());
        }
    }

    #[test]
    fn reversed_names_of_both_families_are_read() {
        let read = |name: &str| Query::parse(&query(name, PTR, &[])).unwrap().reversed_address();
        assert_eq!(read("2.0.192.10.IN-ADDR.ARPA"), "10.192.0.2".parse().ok());
        assert_eq!(read(&format!("a.{}d.f.ip6.arpa", "0.".repeat(29))), "fd00::a".parse().ok());
        assert_eq!(read("0.192.10.in-addr.arpa"), None);
    }

    #[test]
    fn a_damaged_query_is_ignored_or_gets_a_reply_that_fits() {
        let long = vec!["x".repeat(62); 4].join(".");
        let samples = [query(&long, AAAA, &OWN_OPT), query("1.0.0.127.in-addr.arpa", PTR, &[])];
        let mut answered = 0;
        for bytes in samples.iter().flat_map(|sample| damaged(sample, 3000)) {
            let Some(query) = Query::parse(&bytes) else { continue };
            let reply = query.reply(many_records());
            query.reversed_address();
            assert!(reply.len() <= query.room.unwrap_or(0).max(CLASSIC_ROOM));
            assert!(reply[..2] == bytes[..2] && Query::parse(&reply).is_none());
            answered += 1;
        }
        assert!(answered > 1000, "only {answered} were questions");
    }
}
