//! Reads and writes files, with errors that name them.
//!
//! Cargo rebuilds what has a newer date, so a file that would not change is never written.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cargo_metadata::camino::{Utf8Path, Utf8PathBuf};

use crate::error::{Error, Result};

/// The contents of a folder, by relative path.
pub type Tree = BTreeMap<Utf8PathBuf, Vec<u8>>;

/// The text of a file, if it exists.
pub fn read(path: &Utf8Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some).map_err(Error::io("read", path)),
    }
}

/// Replaces a file in one step, for a cargo that another `cargo sim` started may be reading it.
pub fn write(path: &Utf8Path, contents: impl AsRef<[u8]>) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == contents.as_ref()) {
        return Ok(());
    }
    let draft = format!("{path}.draft");
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(&draft, contents))
        .and_then(|()| fs::rename(&draft, path))
        .map_err(Error::io("write", path))
}

/// Writes a file of the user's. If that fails, it still holds what it did.
pub fn save(path: &Path, text: &str) -> io::Result<()> {
    use ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    let replace = |path: PathBuf| {
        let mut draft = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(path.parent().unwrap_or(&path))?;
        if let Ok(old) = path.metadata() {
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(path).map(drop).map_err(io::Error::from)
    };
    // A pipe or a device cannot be replaced, nor a file that is mounted or in a closed folder.
    let is_special = !path.is_file() && path.symlink_metadata().is_ok();
    if is_special {
        return fs::write(path, text);
    }
    replace(resolve(path)).or_else(|error| match error.kind() {
        PermissionDenied | ReadOnlyFilesystem | ResourceBusy => fs::write(path, text),
        _ => Err(error),
    })
}

/// The same for every spelling of `path`, which need not exist.
pub fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let by_parent = || Some(resolve(path.parent()?).join(path.file_name()?));
    path.canonicalize().ok().or_else(by_parent).unwrap_or(path)
}

/// Everything under `folder`, which need not exist.
pub fn read_tree(folder: &Utf8Path) -> Result<Tree> {
    let mut tree = Tree::new();
    if !folder.exists() {
        return Ok(tree);
    }
    for entry in folder.read_dir_utf8().map_err(Error::io("list", folder))? {
        let entry = entry.map_err(Error::io("list", folder))?;
        let (name, path) = (Utf8Path::new(entry.file_name()), entry.path());
        if path.is_dir() {
            tree.extend(read_tree(path)?.into_iter().map(|(path, file)| (name.join(path), file)));
        } else {
            tree.insert(name.to_owned(), fs::read(path).map_err(Error::io("read", path))?);
        }
    }
    Ok(tree)
}

/// A checksum of the Rust files of the packages in `folders`, the same on every machine.
pub fn fingerprint<'a>(folders: impl Iterator<Item = &'a Utf8Path>) -> Result<u32> {
    let (mut sum, mut folders) = (0_u32, Vec::from_iter(folders.map(PathBuf::from)));
    while let Some(folder) = folders.pop() {
        // A folder that cannot be listed holds nothing that was compiled.
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
                let marks = ["Cargo.toml", "CACHEDIR.TAG", "sim/swap"];
                let is_apart = marks.iter().any(|mark| path.join(mark).exists());
                folders.extend((!is_hidden && !is_apart).then_some(path));
            } else if path.extension().is_some_and(|ending| ending == "rs") && path.is_file() {
                let text = fs::read(&path).map_err(Error::io("read", &path))?;
                sum = sum.wrapping_add(crc32fast::hash(&text));
            }
        }
    }
    Ok(sum)
}

/// Makes `folder` hold `tree` and no other file.
pub fn write_tree(folder: &Utf8Path, tree: &Tree) -> Result<()> {
    for stale in read_tree(folder)?.keys().filter(|path| !tree.contains_key(*path)) {
        let path = folder.join(stale);
        fs::remove_file(&path).map_err(Error::io("remove", &path))?;
    }
    tree.iter().try_for_each(|(path, contents)| write(&folder.join(path), contents))
}

/// Waits until no other `cargo sim` is writing to `folder`. Dropping the result lets them in.
pub fn lock(folder: &Utf8Path) -> Result<File> {
    let path = folder.join(".lock");
    fs::create_dir_all(folder)
        .and_then(|()| File::create(&path))
        .and_then(|file| file.lock().map(|()| file))
        .map_err(Error::io("lock", &path))
}

/// A short name for `value`, to put in a path.
pub fn id(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:012x}", hasher.finish() >> 16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_saved_file_is_replaced_whole_and_keeps_its_link_and_mode() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
        save(&file, "old").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        let reader = File::open(&file).unwrap();
        save(&link, "new").unwrap();
        assert_eq!(io::read_to_string(reader).unwrap(), "old");
        assert_eq!(fs::read_to_string(&file).unwrap(), "new");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }
}
