//! A file of records that is only appended to. Each is a checksum and then its contents.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;

use tokio::task::spawn_blocking;

use crate::Bug;
use crate::log::{Change, Log};

/// After an error it must be opened again.
pub struct Storage {
    file: Arc<File>,
    syncs: bool,
}

impl Storage {
    pub async fn open(folder: &Path, bug: Option<Bug>) -> io::Result<(Storage, Log)> {
        let folder = folder.to_owned();
        let (file, log) = spawn_blocking(move || recover(&folder)).await??;
        Ok((Storage { file: Arc::new(file), syncs: bug != Some(Bug::MissingSync) }, log))
    }

    pub async fn save(&mut self, changes: &[Change]) -> io::Result<()> {
        let (file, syncs, bytes) = (self.file.clone(), self.syncs, encode(changes));
        let write = move || {
            (&*file).write_all(&bytes)?;
            if syncs { file.sync_data() } else { Ok(()) }
        };
        if changes.is_empty() { Ok(()) } else { spawn_blocking(write).await? }
    }
}

/// What can be read may not be on the disk: Linux gives up on pages whose sync has failed, and
/// leaves them in the cache. So it is all written to a new file.
fn recover(folder: &Path) -> io::Result<(File, Log)> {
    let (path, fresh) = (folder.join("log"), folder.join("log.new"));
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read?,
    };
    let (mut log, mut rest) = (Log::default(), &bytes[..]);
    while let Some((change, after)) = decode(rest) {
        log.change(change);
        rest = after;
    }
    let mut file = File::create(&fresh)?;
    file.write_all(&encode(&log.changes()))?;
    file.sync_all()?;
    fs::rename(fresh, path)?;
    File::open(folder)?.sync_all()?;
    Ok((file, log))
}

fn encode(changes: &[Change]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for change in changes {
        let contents = postcard::to_stdvec(change).expect("changes are plain data");
        bytes.extend(crc32fast::hash(&contents).to_le_bytes());
        bytes.extend(contents);
    }
    bytes
}

/// `None` at the end, or where a power cut has torn it.
fn decode(bytes: &[u8]) -> Option<(Change, &[u8])> {
    let (checksum, bytes) = bytes.split_first_chunk()?;
    let (change, rest) = postcard::take_from_bytes(bytes).ok()?;
    let contents = &bytes[..bytes.len() - rest.len()];
    (crc32fast::hash(contents).to_le_bytes() == *checksum).then_some((change, rest))
}
