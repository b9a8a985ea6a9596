//! Paths as bytes. A *canonical* one is absolute and has no links, dots or final slash, so the root
//! is spelled as nothing, and a slash and a name can follow any directory.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub fn as_path(canonical: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(with_root(canonical)))
}

pub fn with_root(canonical: &[u8]) -> &[u8] {
    if canonical.is_empty() { b"/" } else { canonical }
}

pub fn without_root(path: &[u8]) -> &[u8] {
    if path == b"/" { b"" } else { path }
}

pub fn join(directory: &[u8], name: &[u8]) -> Vec<u8> {
    [directory, b"/", name].concat()
}

/// The directory and the last name.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    match path.iter().rposition(|&byte| byte == b'/') {
        Some(slash) => (&path[..slash], &path[slash + 1..]),
        None => (b"", path),
    }
}

pub fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

/// `path` and the directories above it, but for the root, from the top down.
pub fn lineage(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends = (1..=path.len()).filter(|&end| matches!(path.get(end), None | Some(b'/')));
    ends.map(|end| &path[..end])
}

/// Whether `path` is `directory` or below it.
pub fn is_within(path: &[u8], directory: &[u8]) -> bool {
    path.strip_prefix(directory).is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
}
