//! One writer at a time for a file that is replaced again and again.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use same_file::Handle;

use crate::file::resolve;

/// The sole right to write a file. The system takes it back when the process ends, however it ends.
///
/// Each save puts a new file in the old one's place, so the lock is held on a hidden file beside it.
#[derive(Debug)]
pub(crate) struct Lock {
    path: PathBuf,
    _file: Handle,
}

impl Lock {
    /// Locks `guarded`, or returns `None` if someone else holds its lock.
    pub(crate) fn try_new(guarded: &Path) -> io::Result<Option<Self>> {
        let guarded = resolve(guarded)?;
        let mut name = OsString::from(".");
        name.push(guarded.file_name().unwrap_or_default());
        name.push(".tn-lock");
        let path = guarded.with_file_name(name);
        loop {
            let file = File::options().append(true).create(true).open(&path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                // Some file systems of clusters are mounted without locks, and must still take checkpoints.
                Err(TryLockError::Error(error)) if error.kind() == ErrorKind::Unsupported => {}
                locked => locked?,
            }
            // The last holder may have removed the file after it was opened here. Such a lock guards nothing.
            let file = Handle::from_file(file)?;
            match Handle::from_path(&path) {
                Ok(current) if current == file => return Ok(Some(Self { path, _file: file })),
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A file that stays behind does no harm: the next run locks it again.
        fs::remove_file(&self.path).ok();
    }
}
