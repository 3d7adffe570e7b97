//! Keeps the output of finished tasks, for a time and up to a total size.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, SystemTime};
use std::{fs, io, thread};

use gangway_member::TaskKey;

use super::{CONTROL, FILES, RECORD, SCRATCH, Shelf};

/// What a folder costs by itself. It also bounds the number of tasks that wrote nothing.
const FOLDER_BYTES: u64 = 16 << 10;

/// Removal recurses, as deep as a task has nested its folders or until no more can be opened.
const STACK_BYTES: usize = 256 << 20;

#[derive(Debug, Clone, Copy)]
pub struct OutputLimits {
    /// Beyond this, a task's oldest output is dropped, a quarter at a time.
    pub task_bytes: u64,
    /// How long the output of a finished task is kept.
    pub keep_for: Duration,
    /// For all finished tasks together. The oldest go first.
    pub finished_bytes: u64,
}

impl Default for OutputLimits {
    fn default() -> Self {
        Self { task_bytes: 64 << 20, keep_for: Duration::from_hours(7 * 24), finished_bytes: 1 << 30 }
    }
}

pub struct Archive {
    pub shelf: Shelf,
    arrivals: Sender<PathBuf>,
}

impl Archive {
    /// Also returns the tasks that it holds. Removing takes time, so it has a thread, which ends with it.
    pub fn open(shelf: Shelf, limits: OutputLimits) -> io::Result<(Self, Vec<TaskKey>)> {
        let tasks = shelf.tasks()?;
        let folders: Vec<_> = tasks.iter().map(|task| shelf.folder(*task)).collect();
        let (arrivals, arrived) = mpsc::channel();
        let sweeper = thread::Builder::new().name("archive".into()).stack_size(STACK_BYTES);
        sweeper.spawn(move || sweep(folders, &arrived, limits))?;
        Ok((Self { shelf, arrivals }, tasks))
    }

    /// Moves a task's folder here.
    pub fn take(&self, task: TaskKey, from: &Path) -> io::Result<()> {
        let folder = self.shelf.folder(task);
        fs::rename(from, &folder)?;
        self.arrivals.send(folder).map_err(io::Error::other)
    }
}

struct Entry {
    folder: PathBuf,
    since: SystemTime,
    bytes: u64,
}

impl Entry {
    /// Removes all but the output, and measures that.
    fn stripped(folder: PathBuf) -> Self {
        for name in [RECORD, CONTROL] {
            complain(&folder, fs::remove_file(folder.join(name)));
        }
        // It follows no link, not even one that takes the place of a folder meanwhile.
        for name in [FILES, SCRATCH] {
            complain(&folder, fs::remove_dir_all(folder.join(name)));
        }
        let files = fs::read_dir(&folder).into_iter().flatten().filter_map(|file| file.ok()?.metadata().ok());
        let bytes = FOLDER_BYTES + files.map(|file| file.len()).sum::<u64>();
        let since = fs::metadata(&folder).and_then(|it| it.modified()).unwrap_or_else(|_| SystemTime::now());
        Self { folder, since, bytes }
    }

    fn time_left(&self, limits: OutputLimits) -> Duration {
        limits.keep_for.saturating_sub(self.since.elapsed().unwrap_or_default())
    }
}

fn sweep(folders: Vec<PathBuf>, arrived: &Receiver<PathBuf>, limits: OutputLimits) {
    let mut kept: VecDeque<_> = folders.into_iter().map(Entry::stripped).collect();
    kept.make_contiguous().sort_by_key(|entry| entry.since);
    let mut total: u64 = kept.iter().map(|entry| entry.bytes).sum();
    loop {
        while let Some(oldest) =
            kept.pop_front_if(|oldest| total > limits.finished_bytes || oldest.time_left(limits).is_zero())
        {
            total -= oldest.bytes;
            complain(&oldest.folder, fs::remove_dir_all(&oldest.folder));
        }
        match arrived.recv_timeout(kept.front().map_or(Duration::MAX, |oldest| oldest.time_left(limits))) {
            Ok(folder) => {
                let entry = Entry::stripped(folder);
                total += entry.bytes;
                kept.push_back(entry);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

fn complain(folder: &Path, removed: io::Result<()>) {
    if let Err(error) = removed
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!(folder = %folder.display(), %error, "a finished task's files were not removed");
    }
}
