//! The supervisor's end of a task's output.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use super::segment_path;

const SEGMENTS_KEPT: u64 = 4;

pub struct OutputWriter {
    folder: PathBuf,
    segment_bytes: u64,
    /// The segment that holds the last byte.
    current: Option<File>,
    written: u64,
}

impl OutputWriter {
    pub fn new(folder: PathBuf, limit_bytes: u64) -> Self {
        Self { folder, segment_bytes: (limit_bytes / SEGMENTS_KEPT).max(1), current: None, written: 0 }
    }

    /// What a failed call did not write is lost, and the next call goes on without a gap.
    pub fn write(&mut self, mut data: &[u8]) -> io::Result<()> {
        while !data.is_empty() {
            let filled = self.written % self.segment_bytes;
            let room = usize::try_from(self.segment_bytes - filled).unwrap_or(usize::MAX);
            let segment = match &self.current {
                Some(current) if filled > 0 => current,
                _ => self.begin_segment()?,
            };
            let count = segment.write_at(&data[..data.len().min(room)], filled)?;
            self.written += count as u64;
            data = &data[count..];
        }
        Ok(())
    }

    fn begin_segment(&mut self) -> io::Result<&File> {
        if let Some(oldest) = self.written.checked_sub(SEGMENTS_KEPT * self.segment_bytes) {
            // It is gone already if an earlier try got this far.
            fs::remove_file(segment_path(&self.folder, oldest)).ok();
        }
        let path = segment_path(&self.folder, self.written);
        Ok(self
            .current
            .insert(File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?))
    }
}
