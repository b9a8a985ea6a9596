//! What is worked out once, so that a copy costs little more than copying its data.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::{Elf64_Sym, PF_W, PROT_EXEC, PROT_READ, PROT_WRITE, PT_GNU_RELRO, PT_LOAD};

use crate::arena::{Arena, map, memory_file, pages, protect};
use crate::elf::{self, Executable, Pattern, Static};
use crate::functions::Functions;
use crate::jump::{self, Thunk};
use crate::{Error, common};

const WORD: usize = size_of::<usize>();
const R_RELATIVE: u32 = if cfg!(target_arch = "x86_64") { 8 } else { 1027 };
const R_COPY: u32 = if cfg!(target_arch = "x86_64") { 5 } else { 1024 };

/// Far from zero, and from the top bit, which `std` uses as a flag.
const PANIC_BIAS: usize = 1 << 32;

/// All addresses are the original's.
pub(crate) struct Template {
    pub(crate) executable: Executable,
    pub(crate) arena: Arena,
    pub(crate) statics: Vec<Static>,
    pub(crate) code: Range<usize>,
    /// The pages of the writable segments.
    pub(crate) data: Range<usize>,
    /// What they begin with before any constructor has run. Zeroes follow.
    pub(crate) initial: Vec<u8>,
    /// A file in memory with the same, so that copies share the pages that they do not change.
    pub(crate) initial_file: File,
    /// The offsets in `data` of the pointers that each copy must have to itself.
    pub(crate) pointers: Vec<u32>,
    /// The runs of pages that have any, as offsets too.
    pub(crate) with_pointers: Vec<Range<usize>>,
    /// Functions that always run in the original.
    pub(crate) redirected: Vec<usize>,
    pub(crate) constructors: Vec<usize>,
    pub(crate) handed_over: Vec<Range<usize>>,
    panic_count: usize,
}

#[repr(C)]
struct Rela {
    offset: u64,
    kind: u32,
    symbol: u32,
    addend: usize,
}

impl Template {
    /// Also leads the original's own tables of functions through thunks.
    ///
    /// # Safety
    /// It is called once, and no other thread runs meanwhile.
    pub(crate) unsafe fn build() -> Result<Template, Error> {
        let executable = Executable::open()?;
        if !executable.is_position_independent {
            return Err(Error::FixedAddress);
        }
        let statics = executable.statics();
        let select = |path| Pattern::new(path).select(&statics);
        let panic_count = select(common::PANIC_COUNT).first().ok_or(Error::NoSymbols)?.place.start;
        let handed_over = common::HANDED_OVER.iter().flat_map(|path| select(path));
        let handed_over = handed_over.map(|found| found.place.clone()).collect();

        let data = pages(executable.span(PT_LOAD, PF_W));
        let mut initial = Vec::new();
        for segment in executable.segments_of(PT_LOAD).filter(|s| s.p_flags & PF_W != 0) {
            let offset = executable.place(segment.p_vaddr, 0).start - data.start;
            initial.extend_from_slice(&vec![0; offset - initial.len()]);
            initial.extend_from_slice(executable.contents(segment));
        }
        let room_for_thunks = data.len() / WORD * size_of::<Thunk>();
        // SAFETY: as the caller promises.
        let arena = unsafe { Arena::reserve(pages(executable.span(PT_LOAD, 0)), room_for_thunks) }?;

        let functions = Functions::of(&executable);
        let mut template = Template {
            executable,
            arena,
            statics,
            code: functions.code.clone(),
            data,
            initial,
            initial_file: memory_file()?,
            pointers: Vec::new(),
            with_pointers: Vec::new(),
            redirected: Vec::new(),
            constructors: Vec::new(),
            handed_over,
            panic_count,
        };
        template.relocate();
        template.list_constructors(&functions);
        // SAFETY: as the caller promises.
        unsafe {
            template.add_thunks(&functions)?;
            template.bias_panic_count(0);
            functions.ignore_sizes_when_freeing()?;
        }
        template.share_literals();
        template.list_pages();
        template.initial_file.write_all(&template.initial)?;
        // This shows that copies of the process may share the file.
        // SAFETY: the call takes no pointers.
        unsafe {
            libc::fcntl(template.initial_file.as_raw_fd(), libc::F_ADD_SEALS, libc::F_SEAL_WRITE)
        };
        template.redirected = functions.redirected;
        Ok(template)
    }

    /// A panic may be counted by one image and discounted by another. With a bias no count runs
    /// out, and every image goes by the thread's own.
    ///
    /// # Safety
    /// An image lies at `distance`.
    pub(crate) unsafe fn bias_panic_count(&self, distance: usize) {
        // SAFETY: the static is an `AtomicUsize`.
        let count = unsafe { AtomicUsize::from_ptr(self.panic_count.wrapping_add(distance) as _) };
        count.fetch_add(PANIC_BIAS, Relaxed);
    }

    /// Does for `initial` what the loader did for the original, and lists the pointers.
    fn relocate(&mut self) {
        let sections = self.executable.sections;
        for section in sections.iter().filter(|section| section.sh_flags & elf::SHF_ALLOC != 0) {
            // SAFETY: a section holds what its type says.
            unsafe {
                match section.sh_type {
                    elf::SHT_RELA => self.apply_rela(self.executable.entries(section)),
                    elf::SHT_RELR => self.apply_relr(self.executable.entries(section)),
                    _ => {}
                }
            }
        }
    }

    fn apply_rela(&mut self, relocations: &[Rela]) {
        let (bias, image) = (self.executable.bias, self.executable.span(PT_LOAD, 0));
        let (mut index, count) = (0, relocations.len());
        while index < count {
            let relocation = &relocations[index];
            index += 1;
            let place = bias + relocation.offset as usize;
            if relocation.kind == R_RELATIVE {
                self.set_pointer(place, bias + relocation.addend);
                continue;
            }
            // What the loader looked up for the original holds for a copy.
            let size = if relocation.kind == R_COPY { self.size_of(relocation) } else { WORD };
            let offset = place - self.data.start;
            self.initial.resize(self.initial.len().max(offset + size), 0);
            // SAFETY: the loader wrote these bytes of the original.
            let found = unsafe { std::slice::from_raw_parts(place as *const u8, size) };
            self.initial[offset..offset + size].copy_from_slice(found);
            if size == WORD && image.contains(&self.word(place)) {
                self.pointers.push(offset as u32);
            }
        }
    }

    fn size_of(&self, relocation: &Rela) -> usize {
        let table = self.executable.sections.iter().find(|s| s.sh_type == elf::SHT_DYNSYM);
        // SAFETY: that section holds symbols.
        let symbols: &[Elf64_Sym] = table.map_or(&[], |t| unsafe { self.executable.entries(t) });
        symbols[relocation.symbol as usize].st_size as usize
    }

    /// An even entry is an address, and an odd one a bitmap of the words that follow it.
    fn apply_relr(&mut self, entries: &[usize]) {
        let (bias, mut next) = (self.executable.bias, 0);
        for &entry in entries {
            let (start, bits, words) =
                if entry & 1 == 0 { (bias + entry, 1, 1) } else { (next, entry >> 1, 63) };
            for place in (0..words).filter(|bit| bits >> bit & 1 != 0).map(|n| start + n * WORD) {
                self.set_pointer(place, bias + self.word(place));
            }
            next = start + words * WORD;
        }
    }

    #[inline(always)]
    fn slot(&self, place: usize) -> usize {
        let offset = place - self.data.start;
        assert!(offset + WORD <= self.initial.len(), "only data is relocated");
        offset
    }

    #[inline(always)]
    fn word(&self, place: usize) -> usize {
        // SAFETY: `slot` checks the bounds.
        unsafe { (*((self.initial.as_ptr() as usize + self.slot(place)) as *const Word)).0 }
    }

    #[inline(always)]
    fn set_word(&mut self, place: usize, value: usize) {
        let address = self.initial.as_mut_ptr() as usize + self.slot(place);
        // SAFETY: `slot` checks the bounds.
        unsafe { (*(address as *mut Word)).0 = value };
    }

    #[inline(always)]
    fn set_pointer(&mut self, place: usize, target: usize) {
        self.set_word(place, target);
        self.pointers.push((place - self.data.start) as u32);
    }

    fn list_constructors(&mut self, functions: &Functions) {
        let is_wanted = |constructor: &usize| {
            let mut names = functions.foreign.iter().filter(|(start, _)| start == constructor);
            !names.any(|(_, name)| common::is_for_the_real_process(name))
        };
        let arrays = self.executable.sections.iter().filter(|s| s.sh_type == elf::SHT_INIT_ARRAY);
        let places = arrays.flat_map(|s| self.executable.place(s.sh_addr, s.sh_size).step_by(WORD));
        self.constructors = places.map(|place| self.word(place)).filter(is_wanted).collect();
    }

    /// C compares its function pointers, so they stay as they are. So does the table through which
    /// direct calls go.
    ///
    /// # Safety
    /// No other thread runs.
    unsafe fn add_thunks(&mut self, functions: &Functions) -> Result<(), Error> {
        let constants = self.executable.span(PT_GNU_RELRO, 0);
        let tables = self.executable.section_named(c".data.rel.ro").unwrap_or_default();
        let thunks = self.arena.end()..self.arena.end() + tables.len() / WORD * size_of::<Thunk>();
        let (mut thunk, mut next) = (Thunk::blank(), thunks.start);
        let fixed = libc::MAP_FIXED | libc::MAP_ANONYMOUS;
        let mut pointers = std::mem::take(&mut self.pointers);
        // SAFETY: the arena has set aside the room for thunks. Each does what the function whose
        // place it takes did, and nobody calls one before it can be executed.
        unsafe {
            map(thunks.clone(), PROT_READ | PROT_WRITE, fixed, -1, 0)?;
            protect(constants.clone(), PROT_READ | PROT_WRITE)?;
            let (all, mut index, mut kept) = (&mut pointers[..], 0, 0);
            let mut places = Vec::new();
            while index < all.len() {
                let place = self.data.start + all[index] as usize;
                let is_in_table = tables.start <= place && place < tables.end;
                if is_in_table && functions.is_rust(self.word(place)) {
                    thunk.target = self.word(place);
                    *(next as *mut Thunk) = thunk;
                    self.set_word(place, next);
                    places.push(place);
                    next += size_of::<Thunk>();
                } else {
                    all[kept] = all[index];
                    kept += 1;
                }
                index += 1;
            }
            pointers.truncate(kept);
            protect(thunks.clone(), PROT_READ | PROT_EXEC)?;
            jump::publish(thunks.start..next);
            for place in places {
                (*(place as *mut Word)).0 = self.word(place);
            }
            // The loader leaves a last page that is only partly constant writable.
            protect(constants.start..pages(constants.end..constants.end).start, PROT_READ)?;
        }
        self.pointers = pointers;
        Ok(())
    }

    /// Linkers list nearly all pointers in order.
    fn list_pages(&mut self) {
        let mut last = 0..0;
        for &offset in &self.pointers {
            let offset = offset as usize;
            if last.start <= offset && offset < last.end {
                continue;
            }
            let page = pages(offset..offset + 1);
            let run = self.with_pointers.pop_if(|run| run.end == page.start);
            last = run.map_or(page.start, |run| run.start)..page.end;
            self.with_pointers.push(last.clone());
        }
    }

    /// Leaves the pointers from one nameless constant to another as they are in the original. Only
    /// rustc makes those, and it promises nothing about their addresses.
    fn share_literals(&mut self) {
        let tables = self.executable.section_named(c".data.rel.ro").unwrap_or_default();
        let literals = self.executable.section_named(c".rodata").unwrap_or_default();
        let (named_tables, named_literals) =
            (self.executable.named_words(&tables), self.executable.named_words(&literals));
        let is_nameless = |address: usize, section: &Range<usize>, named: &[bool]| {
            section.start <= address
                && address < section.end
                && !named[(address - section.start) / WORD]
        };
        let mut pointers = std::mem::take(&mut self.pointers);
        pointers.retain(|&offset| {
            let place = self.data.start + offset as usize;
            !is_nameless(place, &tables, &named_tables)
                || !is_nameless(self.word(place), &literals, &named_literals)
        });
        self.pointers = pointers;
    }
}

/// A pointer in a packed struct need not be aligned.
#[repr(C, packed)]
pub(crate) struct Word(pub(crate) usize);
