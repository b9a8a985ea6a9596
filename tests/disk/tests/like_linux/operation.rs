//! Random operations, over so few names that they keep colliding.

use libc::c_int;
use sim_kernel::Rng;

/// How many files can be open at once.
pub const SLOTS: usize = 4;

#[derive(Clone, Debug)]
pub enum Operation {
    Open { slot: usize, path: String, flags: c_int },
    OpenAt { slot: usize, directory: usize, name: String, flags: c_int },
    OnPath(String, PathCall),
    OnFile(usize, FileCall),
}

#[derive(Clone, Debug)]
pub enum PathCall {
    CreateDir,
    CreateDirAll,
    RemoveDir,
    RemoveDirAll,
    RemoveFile,
    Rename { to: String, flags: u32 },
    HardLink { to: String },
    Symlink { target: String, absolute: bool },
    ReadLink,
    Canonicalize,
    Metadata,
    SymlinkMetadata,
    List,
    Read,
    Write(Data),
    Copy { to: String },
    Truncate(i64),
    SetPermissions(u32),
}

#[derive(Clone, Debug)]
pub enum FileCall {
    Close,
    Duplicate { into: usize },
    Read(usize),
    ReadAt(usize, u64),
    ReadVectored([usize; 3]),
    Write(Data),
    WriteAt(Data, u64),
    WriteVectored([Data; 3]),
    Seek(i64, c_int),
    SetLen(u64),
    Allocate { mode: c_int, offset: i64, length: i64 },
    Sync,
    Metadata,
    SetModified(u64),
    Flock(c_int),
    LockRange { command: c_int, kind: c_int, start: i64, length: i64 },
}

#[derive(Clone, Copy, Debug)]
pub struct Data {
    length: usize,
    step: u8,
}

impl Data {
    fn draw(rng: &mut Rng) -> Data {
        Data { length: size(rng), step: one_of(rng, &[0, 1, 3, 7, 11]) }
    }

    pub fn bytes(self) -> Vec<u8> {
        let period: Vec<u8> = (1..=251_u8).map(|at| at.wrapping_mul(self.step)).collect();
        period.repeat(self.length / period.len() + 1)[..self.length].to_vec()
    }
}

impl Operation {
    pub fn draw(rng: &mut Rng) -> Operation {
        let slot = rng.pick(SLOTS);
        match rng.below(20) {
            0..3 => Operation::Open { slot, path: path(rng), flags: flags(rng) },
            3 => Operation::OpenAt {
                slot,
                directory: rng.pick(SLOTS),
                name: name(rng),
                flags: flags(rng),
            },
            // What it has removed by the time it fails would depend on the order of the listing.
            4 if rng.chance(0.2) => Operation::OnPath(name(rng), PathCall::RemoveDirAll),
            4..12 => Operation::OnPath(path(rng), PathCall::draw(rng)),
            _ => Operation::OnFile(slot, FileCall::draw(rng)),
        }
    }
}

impl PathCall {
    fn draw(rng: &mut Rng) -> PathCall {
        let renames = [0, 0, 0, libc::RENAME_NOREPLACE, libc::RENAME_EXCHANGE];
        match rng.below(24) {
            0..3 => PathCall::CreateDir,
            3 => PathCall::CreateDirAll,
            4 => PathCall::RemoveDir,
            5..8 => PathCall::RemoveFile,
            8..12 => PathCall::Rename { to: path(rng), flags: one_of(rng, &renames) },
            12 => PathCall::HardLink { to: path(rng) },
            13 => {
                let target = one_of(rng, &["a", "b", "c", ".", "a/b", "b/", "c/."]).to_owned();
                PathCall::Symlink { target, absolute: rng.chance(0.3) }
            }
            14 => PathCall::ReadLink,
            15 => PathCall::Canonicalize,
            16 => PathCall::Metadata,
            17 => PathCall::SymlinkMetadata,
            18 => PathCall::List,
            19 => PathCall::Read,
            20 => PathCall::Write(Data::draw(rng)),
            21 => PathCall::Copy { to: path(rng) },
            22 => PathCall::Truncate(size(rng) as i64 - 1),
            _ => PathCall::SetPermissions(0o700 | rng.below(0o100) as u32),
        }
    }
}

impl FileCall {
    fn draw(rng: &mut Rng) -> FileCall {
        use libc::{F_OFD_SETLK, F_RDLCK, F_SETLK, F_UNLCK, F_WRLCK, FALLOC_FL_KEEP_SIZE};
        match rng.below(22) {
            0 => FileCall::Close,
            1 => FileCall::Duplicate { into: rng.pick(SLOTS) },
            2..4 => FileCall::Read(size(rng)),
            4..6 => FileCall::ReadAt(size(rng), size(rng) as u64),
            6 => FileCall::ReadVectored([(); 3].map(|()| size(rng))),
            7..9 => FileCall::Write(Data::draw(rng)),
            9..11 => FileCall::WriteAt(Data::draw(rng), size(rng) as u64),
            11 => FileCall::WriteVectored([(); 3].map(|()| Data::draw(rng))),
            12 => FileCall::Seek(size(rng) as i64 - 600, rng.below(3) as c_int),
            13 => FileCall::SetLen(size(rng) as u64),
            14 => FileCall::Allocate {
                mode: one_of(
                    rng,
                    &[0, FALLOC_FL_KEEP_SIZE, FALLOC_FL_KEEP_SIZE | libc::FALLOC_FL_PUNCH_HOLE],
                ),
                offset: size(rng) as i64,
                length: size(rng) as i64,
            },
            15 if rng.chance(0.2) => FileCall::Sync,
            15..17 => FileCall::Metadata,
            17 => FileCall::SetModified(rng.below(1 << 30)),
            18 => FileCall::Flock(one_of(rng, &[libc::LOCK_SH, libc::LOCK_EX, libc::LOCK_UN])),
            _ => FileCall::LockRange {
                command: one_of(rng, &[F_SETLK, F_OFD_SETLK]),
                kind: one_of(rng, &[F_RDLCK, F_WRLCK, F_UNLCK]),
                start: rng.below(8) as i64,
                length: rng.below(8) as i64 - 2,
            },
        }
    }
}

fn one_of<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.pick(choices.len())]
}

/// Often at the edge of a sector or of a page.
fn size(rng: &mut Rng) -> usize {
    match rng.below(3) {
        0 => one_of(rng, &[0, 1, 511, 512, 4095, 4096, 4097, 8192]),
        1 => rng.pick(100),
        _ => rng.pick(13_000),
    }
}

fn name(rng: &mut Rng) -> String {
    if rng.chance(0.01) {
        "n".repeat(255 + rng.pick(2))
    } else {
        one_of(rng, &["a", "b", "c"]).into()
    }
}

/// It has one `..` at most, and links have none, so it stays within the parent of where it starts.
fn path(rng: &mut Rng) -> String {
    let shapes = ["#", "#", "#", "#", "#", "#", "#/#", "#/#", "#/#", "#/#/#"];
    let odd_shapes = ["#/", "#/.", "#/..", "#/../#", "./#", "#//#", "#/#/", "."];
    let shape = if rng.chance(0.15) { one_of(rng, &odd_shapes) } else { one_of(rng, &shapes) };
    shape.chars().map(|c| if c == '#' { name(rng) } else { c.into() }).collect()
}

fn flags(rng: &mut Rng) -> c_int {
    let mut flags = one_of(rng, &[libc::O_RDONLY, libc::O_WRONLY, libc::O_RDWR, libc::O_RDWR]);
    // Kernels disagree about creating a directory this way.
    let create_or_directory =
        if rng.chance(0.9) { (libc::O_CREAT, 0.6) } else { (libc::O_DIRECTORY, 1.0) };
    for (flag, chance) in [
        create_or_directory,
        (libc::O_EXCL, 0.1),
        (libc::O_TRUNC, 0.1),
        (libc::O_APPEND, 0.2),
        (libc::O_NOFOLLOW, 0.1),
        (libc::O_PATH, 0.03),
    ] {
        flags |= if rng.chance(chance) { flag } else { 0 };
    }
    flags
}
