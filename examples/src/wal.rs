//! A write-ahead log in numbered segments, with two bugs that can be switched on.

use std::io;
use std::path::{Path, PathBuf};

use tokio::fs::{self, File};
use tokio::io::AsyncWriteExt;

const RECORDS_PER_SEGMENT: usize = 8;

/// A mistake that no test on a real disk would show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    /// A record is acknowledged before it is synced.
    NoFileSync,
    /// A new segment is used before its name is synced.
    NoDirectorySync,
}

/// A log that is open for appending.
pub struct Log {
    directory: PathBuf,
    bug: Option<Bug>,
    next_segment: u64,
    /// The segment being written, and how many records it holds.
    segment: Option<(File, usize)>,
}

impl Log {
    /// Opens the log in `directory`, and gives the records that it holds.
    ///
    /// Old segments are never appended to, so a torn record can only be the last of its segment.
    pub async fn open(
        directory: impl Into<PathBuf>,
        bug: Option<Bug>,
    ) -> io::Result<(Log, Vec<Vec<u8>>)> {
        let mut log = Log { directory: directory.into(), bug, next_segment: 0, segment: None };
        let mut records = Vec::new();
        while fs::try_exists(log.next_path()).await? {
            records.extend(decode(&fs::read(log.next_path()).await?));
            // After a crash, what was just read may be in the page cache alone.
            sync(&log.next_path()).await?;
            log.next_segment += 1;
        }
        // So may the last segment's name, and losing it later would leave a gap.
        log.sync_directory().await?;
        Ok((log, records))
    }

    /// Adds a record. Once this returns, the record survives a power cut.
    pub async fn append(&mut self, record: &[u8]) -> io::Result<()> {
        // It is put back only on success: after an error, its end is in doubt.
        let (mut file, count) = match self.segment.take() {
            Some((file, count)) if count < RECORDS_PER_SEGMENT => (file, count),
            _ => (self.start_segment().await?, 0),
        };
        file.write_all(&encode(record)).await?;
        file.flush().await?;
        if self.bug != Some(Bug::NoFileSync) {
            file.sync_data().await?;
        }
        self.segment = Some((file, count + 1));
        Ok(())
    }

    async fn start_segment(&mut self) -> io::Result<File> {
        let file = File::create_new(self.next_path()).await?;
        self.next_segment += 1;
        self.sync_directory().await?;
        Ok(file)
    }

    async fn sync_directory(&self) -> io::Result<()> {
        if self.bug == Some(Bug::NoDirectorySync) { Ok(()) } else { sync(&self.directory).await }
    }

    fn next_path(&self) -> PathBuf {
        self.directory.join(format!("{:08}.log", self.next_segment))
    }
}

async fn sync(path: &Path) -> io::Result<()> {
    File::open(path).await?.sync_all().await
}

/// The length, the checksum, and the record.
fn encode(record: &[u8]) -> Vec<u8> {
    [&(record.len() as u64).to_le_bytes(), &checksum(record).to_le_bytes(), record].concat()
}

/// The records before the first that is incomplete.
fn decode(mut bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    std::iter::from_fn(move || {
        let (length, rest) = bytes.split_first_chunk()?;
        let (expected, rest) = rest.split_first_chunk()?;
        let (record, rest) = rest.split_at_checked(u64::from_le_bytes(*length) as usize)?;
        bytes = rest;
        (checksum(record) == u64::from_le_bytes(*expected)).then(|| record.to_vec())
    })
}

/// FNV-1a. It is not zero for an empty record, so a run of zeros is no record.
fn checksum(bytes: &[u8]) -> u64 {
    let mix = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, mix)
}
