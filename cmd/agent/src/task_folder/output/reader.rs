//! The agent's end of a task's output.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use gangway_net::api::LogsRequest;
use tokio::net::UnixStream;

use super::{SEGMENT_PREFIX, segment_path};
use crate::Output;
use crate::task_folder::Pinned;
use crate::task_folder::control::{self, Request};

const CHUNK_BYTES: u64 = 256 << 10;

/// Reads only as fast as it is asked to.
pub struct OutputReader {
    segments: Arc<Segments>,
    offset: u64,
    /// Where a reader that does not follow stops, however fast the task writes.
    end: u64,
    /// While following a task that has not ended.
    supervisor: Option<UnixStream>,
}

impl OutputReader {
    pub(crate) fn stream(folder: &Path, request: &LogsRequest) -> Output {
        let (opened, (offset, tail_lines, follow)) =
            (Self::open(folder), (request.offset, request.tail_lines, request.follow));
        let selected = async move {
            let mut reader = opened?;
            reader.select(offset, tail_lines, follow).await?;
            io::Result::Ok(stream::try_unfold(reader, async |mut reader| {
                Ok(reader.next().await?.map(|chunk| (chunk, reader)))
            }))
        };
        stream::once(selected).try_flatten().boxed()
    }

    pub(crate) fn open(folder: &Path) -> io::Result<Self> {
        Ok(Self {
            segments: Segments(Pinned::open(folder)?).into(),
            offset: 0,
            end: u64::MAX,
            supervisor: None,
        })
    }

    /// Begins at `offset` or, if given, so many lines before the present end. Following goes on until the task's end.
    pub async fn select(&mut self, offset: u64, tail_lines: Option<u64>, follow: bool) -> io::Result<()> {
        if follow && let Some(stream) = control::connect(&self.segments.0.path())? {
            Request::Follow.send(&stream);
            self.supervisor = Some(control::into_async(stream)?);
        }
        let end = self.blocking(Segments::end).await?;
        self.end = if follow { u64::MAX } else { end };
        self.offset = match tail_lines {
            Some(count) => self.blocking(move |segments| segments.start_of_last_lines(count, end)).await?,
            None => offset,
        };
        Ok(())
    }

    /// Some bytes and the offset of the first, which jumps where old output was dropped. `None` at the end.
    pub async fn next(&mut self) -> io::Result<Option<(u64, Vec<u8>)>> {
        loop {
            let (from, end) = (self.offset, self.end);
            if let Some((offset, data)) = self.blocking(move |segments| segments.read(from, end)).await? {
                self.offset = offset + data.len() as u64;
                return Ok(Some((offset, data)));
            }
            let Some(supervisor) = &mut self.supervisor else { return Ok(None) };
            if !control::nudged(supervisor).await {
                self.supervisor = None;
            }
        }
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Segments) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let segments = self.segments.clone();
        tokio::task::spawn_blocking(move || work(&segments)).await?
    }
}

struct Segments(Pinned);

impl Segments {
    /// Oldest first, each with the offset of its first byte. Once open, a segment can be read even if it is dropped.
    fn open(&self) -> io::Result<Vec<(u64, File)>> {
        let folder = self.0.path();
        loop {
            let opened = segment_starts(&folder)?
                .into_iter()
                .map(|start| Ok((start, File::open(segment_path(&folder, start))?)));
            match opened.collect::<io::Result<_>>() {
                Err(dropped) if dropped.kind() == io::ErrorKind::NotFound => {}
                segments => return segments,
            }
        }
    }

    fn end(&self) -> io::Result<u64> {
        self.open()?.last().map_or(Ok(0), |(start, file)| Ok(start + file.metadata()?.len()))
    }

    /// The first bytes that are kept from `from` up to `end`.
    fn read(&self, from: u64, end: u64) -> io::Result<Option<(u64, Vec<u8>)>> {
        for (start, file) in self.open()? {
            let offset = from.max(start);
            let stop = end.min(start + file.metadata()?.len());
            if offset < stop {
                return Ok(Some((offset, read_at(&file, offset - start, CHUNK_BYTES.min(stop - offset))?)));
            }
        }
        Ok(None)
    }

    fn start_of_last_lines(&self, count: u64, end: u64) -> io::Result<u64> {
        let Some(mut to_pass) = count.checked_sub(1) else { return Ok(end) };
        // A line feed at the very end begins no line.
        let mut before = end.saturating_sub(1);
        for (start, file) in self.open()?.iter().rev() {
            // A segment may be short or missing, and crossing the gap a chunk at a time could take for ever.
            before = before.min(start + file.metadata()?.len());
            while before > *start {
                let from = before.saturating_sub(CHUNK_BYTES).max(*start);
                let chunk = read_at(file, from - start, before - from)?;
                for (at, _) in chunk.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n') {
                    if to_pass == 0 {
                        return Ok(from + at as u64 + 1);
                    }
                    to_pass -= 1;
                }
                before = from;
            }
        }
        Ok(0)
    }
}

/// Rising. Only what the writer could have made counts: any other entry would be listed for ever and never opened.
fn segment_starts(folder: &Path) -> io::Result<Vec<u64>> {
    let mut starts = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        let start = name.to_str().and_then(|name| name.strip_prefix(SEGMENT_PREFIX)?.parse().ok());
        let is_ours = |start: &u64| *start < 1 << 63 && segment_path(folder, *start) == entry.path();
        starts.extend(start.filter(is_ours).filter(|_| entry.file_type().is_ok_and(|kind| kind.is_file())));
    }
    starts.sort_unstable();
    Ok(starts)
}

fn read_at(mut file: &File, position: u64, most: u64) -> io::Result<Vec<u8>> {
    let mut data = Vec::with_capacity(most as usize);
    file.seek(SeekFrom::Start(position))?;
    file.take(most).read_to_end(&mut data)?;
    Ok(data)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task_folder::output::OutputWriter;

    /// The offset of the first byte, and the text.
    async fn read(written: &str, limit: u64, offset: u64, tail_lines: Option<u64>) -> (Option<u64>, String) {
        let dir = tempfile::tempdir().unwrap();
        let mut writer = OutputWriter::new(dir.path().into(), limit);
        written.as_bytes().chunks(5).for_each(|chunk| writer.write(chunk).unwrap());

        let mut reader = OutputReader::open(dir.path()).unwrap();
        reader.select(offset, tail_lines, false).await.unwrap();
        writer.write(b"!").unwrap();
        let (mut first, mut text) = (None, String::new());
        while let Some((offset, data)) = reader.next().await.unwrap() {
            assert_eq!(offset, *first.get_or_insert(offset) + text.len() as u64);
            text += str::from_utf8(&data).unwrap();
        }
        (first, text)
    }

    #[tokio::test]
    async fn offsets_hold_when_old_output_is_dropped() {
        let alphabet = "abcdefghijklmnopqrstuvwxyz";
        assert_eq!(read(alphabet, 12, 0, None).await, (Some(15), "pqrstuvwxyz".into()));
        assert_eq!(read(alphabet, 12, 23, None).await, (Some(23), "xyz".into()));
        assert_eq!(read(alphabet, 12, u64::MAX, None).await, (None, String::new()));
    }

    #[tokio::test]
    async fn the_last_lines_are_counted_as_tail_counts_them() {
        for (written, count, tail) in [
            ("one\ntwo\nthree\n", 2, "two\nthree\n"),
            ("one\ntwo\nthree", 1, "three"),
            ("one\n\n\n", 2, "\n\n"),
            ("one\ntwo\n", 9, "one\ntwo\n"),
            ("one\n", 0, ""),
            ("", 1, ""),
        ] {
            assert_eq!(read(written, 16, 0, Some(count)).await.1, tail, "{written:?}");
        }
    }

    #[test]
    fn stray_entries_are_not_taken_for_output() {
        let dir = tempfile::tempdir().unwrap();
        OutputWriter::new(dir.path().into(), 16).write(b"12345").unwrap();
        for name in ["output.07", "output.+8", "output.18446744073709551615"] {
            fs::write(dir.path().join(name), "stray").unwrap();
        }
        std::os::unix::fs::symlink("nowhere", dir.path().join("output.9")).unwrap();
        assert_eq!(segment_starts(dir.path()).unwrap(), [0, 4]);
    }

    #[test]
    fn the_last_lines_are_found_across_any_gap() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(segment_path(dir.path(), 0), "one\ntwo\n").unwrap();
        fs::write(segment_path(dir.path(), 1 << 60), "three\n").unwrap();
        let segments = Segments(Pinned::open(dir.path()).unwrap());
        assert_eq!(segments.start_of_last_lines(2, segments.end().unwrap()).unwrap(), 4);
    }
}
