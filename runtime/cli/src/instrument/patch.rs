//! Rewrites the markers of a linked executable, so that they count its work.
//!
//! A table of the calls that this makes is appended to the file. `sim_image` reads it, and finds it
//! by a header that is filled in here.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use memmap2::MmapMut;
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

use super::blocks::{Blocks, Callee, Marker};
use super::weights::{self, STUB_BYTES, STUBS};
use crate::error::{Error, Result};

/// A call, with a prefix that does nothing but fill the shortest marker.
const CALL: [u8; 2] = [0x67, 0xe8];
const CALL_BYTES: usize = 6;
/// The first instruction of a stub.
const ADD_BYTES: usize = 13;
const NOP: u8 = 0x90;
const LONG_NOP: [u8; 8] = [0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0];

/// What is to be done to an executable.
struct Plan {
    /// Each with whether it is in the workspace's own code.
    markers: Vec<(Marker, bool)>,
    stubs: u64,
    /// The header's offset in the file.
    header: usize,
    /// What takes an address of code to its offset in the file.
    to_offset: u64,
    /// The address of the file's first byte.
    base: u64,
}

/// `own` names the workspace's crates. An executable without the simulator is left as it is.
pub(super) fn executable(path: &Path, own: &[&str], is_optimised: bool) -> Result<()> {
    let patch = || {
        let mut file = File::options().read(true).append(true).open(path)?;
        // SAFETY: the linker has finished with the file, and cargo has not heard of it yet.
        let mut bytes =
            unsafe { MmapMut::map_mut(&File::options().read(true).write(true).open(path)?) }?;
        let elf = ElfFile64::parse(&*bytes).map_err(io::Error::other)?;
        if elf.symbol_table().is_none() {
            return Err(io::Error::other(
                "the linker has left out its symbols\n\
                 help: in place of the linker's `-s` or `--strip-all`, set `strip` in the profile",
            ));
        }
        let Some(plan) = Plan::of(&elf, own) else { return Ok(()) };
        let [own, others] = plan.rewrite(&mut bytes);

        let table = bytes.len().next_multiple_of(size_of::<u32>());
        let header = [table, own.len(), others.len(), usize::from(is_optimised)];
        let header = header.map(usize::to_le_bytes);
        bytes[plan.header..][..size_of_val(&header)].copy_from_slice(header.as_flattened());
        let mut tail = vec![0; table - bytes.len()];
        tail.extend(own.iter().chain(&others).flat_map(|call| call.to_le_bytes()));
        file.write_all(&tail)
    };
    patch().map_err(Error::io("instrument", path))
}

impl Plan {
    fn of(elf: &ElfFile64, own: &[&str]) -> Option<Plan> {
        let find = |name| elf.symbol_by_name(name).map(|symbol| symbol.address());
        let (header, stubs) = (find("sim_instrumentation")?, find("sim_stubs")?);
        let (text, counters) = (elf.section_by_name(".text")?, span(elf, "__sancov_cntrs")?);

        let mut functions: Vec<_> =
            elf.symbols().filter(|it| it.kind() == SymbolKind::Text).collect();
        functions.sort_by_key(|function| function.address());
        functions.dedup_by_key(|function| function.address());
        let (mut blocks, mut is_own, mut unmarked) =
            (Blocks::default(), Vec::new(), HashMap::new());
        for function in functions {
            let (address, name) = (function.address(), function.name().unwrap_or_default());
            if let Ok(Some(code)) = text.data_range(address, function.size()) {
                blocks.scan(code, address, &counters);
            }
            if blocks.markers.len() == is_own.len() {
                unmarked.insert(address, name);
            } else {
                is_own.resize(blocks.markers.len(), own.contains(&&*crate_of(name)));
            }
        }

        // A word of this table leads to a shared library, unless it is relocated by an addend.
        let table = span(elf, ".got").unwrap_or_default();
        let relocations = elf.dynamic_relocations().into_iter().flatten();
        let words: HashMap<_, _> = relocations
            .filter(|(place, _)| table.contains(place))
            .map(|(place, relocation)| (place, relocation.addend() as u64))
            .collect();
        // So does any call into these.
        let plts = [".plt", ".plt.got", ".plt.sec", ".iplt"].map(|name| span(elf, name));
        unmarked.insert(0, "");
        for (marker, callee) in blocks.calls {
            let address = match callee {
                Callee::At(address) if plts.iter().flatten().any(|it| it.contains(&address)) => {
                    Some(0)
                }
                Callee::At(address) => Some(address),
                Callee::Through(word) => words.get(&word).copied(),
            };
            let name = address.and_then(|address| unmarked.get(&address));
            blocks.markers[marker].weight += name.map_or(0, |name| weights::of_call(name));
        }

        let to_offset = |address| {
            let mut segments = elf.segments();
            let segment =
                segments.find(|it| (it.address()..it.address() + it.size()).contains(&address))?;
            Some(segment.file_range().0.wrapping_sub(segment.address()))
        };
        Some(Plan {
            markers: blocks.markers.into_iter().zip(is_own).collect(),
            stubs,
            header: header.wrapping_add(to_offset(header)?) as usize,
            to_offset: to_offset(stubs)?,
            base: elf.segments().next()?.address(),
        })
    }

    /// Returns where each call returns to, from the start of the executable: in the workspace's own
    /// code, and in the rest.
    fn rewrite(&self, file: &mut [u8]) -> [Vec<u32>; 2] {
        let offset = |address: u64| address.wrapping_add(self.to_offset) as usize;
        let mut calls = [Vec::new(), Vec::new()];
        for (Marker { place, weight }, is_own) in &self.markers {
            let stub = weights::stub(*weight) + if *is_own { STUBS } else { 0 };
            let stub = self.stubs + (stub * STUB_BYTES) as u64;
            let (start, end) = (offset(place.start), offset(place.end));
            if end - start >= ADD_BYTES && !is_own {
                file.copy_within(offset(stub)..offset(stub) + ADD_BYTES, start);
                file[start + ADD_BYTES..end].fill(NOP);
                continue;
            }
            let after = place.start + CALL_BYTES as u64;
            let (call, rest) = file[start..end].split_at_mut(CALL_BYTES);
            call[..2].copy_from_slice(&CALL);
            call[2..].copy_from_slice(&(stub.wrapping_sub(after) as u32).to_le_bytes());
            rest.fill(NOP);
            rest.first_chunk_mut().into_iter().for_each(|start| *start = LONG_NOP);
            calls[usize::from(!is_own)].push((after - self.base) as u32);
        }
        calls
    }
}

fn span(elf: &ElfFile64, section: &str) -> Option<Range<u64>> {
    elf.section_by_name(section).map(|it| it.address()..it.address() + it.size())
}

/// That of the function, or of the type whose method it is.
fn crate_of(symbol: &str) -> String {
    let path = format!("{:#}", rustc_demangle::demangle(symbol));
    path.trim_start_matches('<').split(':').next().unwrap_or_default().to_owned()
}
