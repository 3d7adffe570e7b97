//! Where a task's files are. The Kubernetes back end keeps only `output.*` there, which it copies from the pod's log.
//!
//! ```text
//! tasks/EPOCH-JOB.RUN/      from its launch until the hub has its outcome: record, control, output.*, scratch/, files/
//! finished/EPOCH-JOB.RUN/   then only output.*; the name is its tombstone
//! shared-cpus               those that no task is pinned to, once one has been
//! ```
//!
//! A task that has a user of its own can pass through its folder, and owns `scratch` and `files`. All else is the agent's.

mod archive;
pub mod control;
mod output;

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use gangway_member::TaskKey;
use gangway_model::{Epoch, JobId, TaskId};

pub use self::archive::{Archive, OutputLimits};
pub use self::output::{OutputReader, OutputWriter};

pub const RECORD: &str = "record";
pub const CONTROL: &str = "control";
pub const FILES: &str = "files";
pub const SCRATCH: &str = "scratch";
pub const SHARED_CPUS: &str = "shared-cpus";

/// Modes of folders. Anybody can reach what is in a passable one, but not list or change it.
pub const PRIVATE: u32 = 0o700;
pub const PASSABLE: u32 = 0o711;

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

pub fn agent_dir_of(task_folder: &Path) -> io::Result<&Path> {
    task_folder.ancestors().nth(2).ok_or_else(|| io::ErrorKind::NotFound.into())
}

/// For a task that has a user of its own, but no namespace in which its folder could be mounted within its reach.
pub fn open_way_to(task_folder: &Path) -> io::Result<()> {
    let mut above = task_folder.ancestors().skip(1);
    let (shelf, agent_dir) = above.next().zip(above.next()).ok_or(io::ErrorKind::NotFound)?;
    for outer in above {
        if outer.metadata()?.mode() & 0o001 == 0 {
            return Err(io::Error::other(format!("the task's user cannot pass through {}", outer.display())));
        }
    }
    // Whoever can read the lock can take it.
    for entry in fs::read_dir(agent_dir)? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            match set_mode(&entry.path(), 0o600) {
                // A draft, which has been renamed.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                outcome => outcome?,
            }
        }
    }
    [shelf, agent_dir].into_iter().try_for_each(|folder| set_mode(folder, PASSABLE))
}

/// A folder of task folders.
#[derive(Debug, Clone)]
pub struct Shelf(PathBuf);

impl Shelf {
    pub fn live(agent_dir: &Path) -> io::Result<Self> {
        Self::open(agent_dir, "tasks")
    }

    pub fn finished(agent_dir: &Path) -> io::Result<Self> {
        Self::open(agent_dir, "finished")
    }

    fn open(agent_dir: &Path, name: &str) -> io::Result<Self> {
        // Absolute, because supervisors do not share the agent's working directory.
        let path = agent_dir.canonicalize()?.join(name);
        DirBuilder::new().recursive(true).mode(PRIVATE).create(&path)?;
        File::open(agent_dir)?.sync_all()?;
        Ok(Self(path))
    }

    pub fn folder(&self, task: TaskKey) -> PathBuf {
        self.0.join(folder_name(task))
    }

    /// In the order of their ids.
    pub fn tasks(&self) -> io::Result<Vec<TaskKey>> {
        let mut tasks = Vec::new();
        for entry in fs::read_dir(&self.0)? {
            tasks.extend(entry?.file_name().to_str().and_then(task_named));
        }
        tasks.sort();
        Ok(tasks)
    }
}

fn folder_name(TaskKey { epoch, id }: TaskKey) -> String {
    format!("{}.{:016x}-{id}", epoch.counter, epoch.id)
}

fn task_named(name: &str) -> Option<TaskKey> {
    let (epoch, id) = name.split_once('-')?;
    let ((counter, random), (job, run)) = (epoch.split_once('.')?, id.split_once('.')?);
    let epoch = Epoch { counter: counter.parse().ok()?, id: u64::from_str_radix(random, 16).ok()? };
    let task = TaskKey { epoch, id: TaskId::new(JobId(job.parse().ok()?), run.parse().ok()?) };
    // Numbers have other spellings, under which the folder would not be found again.
    (folder_name(task) == name).then_some(task)
}

/// A path to a folder that holds when the folder is moved, and is short enough for a socket's address.
pub struct Pinned(File);

impl Pinned {
    pub fn open(folder: &Path) -> io::Result<Self> {
        File::open(folder).map(Self)
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_a_tasks_only_under_the_name_that_the_agent_gives_it() {
        assert!(task_named("1.00000000000000ff-17.0").is_some());
        for stray in ["1.ff-17.0", "1.00000000000000FF-17.0", "1.00000000000000ff-17.00", "lost+found"] {
            assert_eq!(task_named(stray), None, "{stray}");
        }
    }
}
