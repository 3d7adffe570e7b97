//! Copies the end of a pod's logs to the agent's folder before the pod goes.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use futures::{StreamExt, TryStreamExt, stream};
use gangway_member::TaskKey;
use gangway_net::api::LogsRequest;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use super::{Log, open};
use crate::Output;
use crate::kubernetes::api::Api;
use crate::kubernetes::pod::Sight;
use crate::task_folder::{Archive, OutputLimits, OutputReader, OutputWriter, Shelf};

/// Each takes a connection for as long as its pod takes to stop. Any more pods lose what they write while they stop.
const FOLLOWED_AT_ONCE: usize = 256;

/// Logs that have ended come in far less.
const COPY_TIME: Duration = Duration::from_secs(30);

pub struct Keeper {
    api: Arc<Api>,
    /// Where logs are copied to. They move to the archive when their task has ended.
    live: Shelf,
    archive: Archive,
    task_bytes: u64,
    followers: Arc<Semaphore>,
}

/// A copy that is being made.
pub struct Capture(AbortOnDropHandle<()>);

impl Capture {
    /// The pod must be over.
    pub async fn finish(self) {
        tokio::time::timeout(COPY_TIME, self.0).await.ok();
    }
}

impl Keeper {
    /// Also returns the tasks whose output it has.
    pub fn open(api: Arc<Api>, dir: &Path, limits: OutputLimits) -> io::Result<(Self, Vec<TaskKey>)> {
        let (archive, finished) = Archive::open(Shelf::finished(dir)?, limits)?;
        let followers = Semaphore::new(FOLLOWED_AT_ONCE).into();
        Ok((
            Self { api, live: Shelf::live(dir)?, archive, task_bytes: limits.task_bytes, followers },
            finished,
        ))
    }

    /// The tasks whose logs an earlier agent was copying.
    pub fn unfinished(&self) -> io::Result<Vec<TaskKey>> {
        self.live.tasks()
    }

    /// Returns once the logs are open, after which the pod may be deleted.
    pub async fn capture(&self, pod: &Sight) -> Capture {
        let follower = self.followers.clone().try_acquire_owned().ok().filter(|_| !pod.is_over());
        let mut logs = Vec::new();
        if !self.archive.shelf.folder(pod.task).exists() {
            let _turn = self.api.turn().await;
            self.api.reachable().await;
            for container in pod.containers().into_iter().filter(|container| pod.has_begun(container)) {
                match open(&self.api, pod, container, follower.is_some()).await {
                    Ok(log) => logs.push(log),
                    Err(error) => tracing::info!("the log of {} is not kept: {error}", pod.handle.address),
                }
            }
        }
        let (folder, limit, address) =
            (self.live.folder(pod.task), self.task_bytes, pod.handle.address.clone());
        Capture(AbortOnDropHandle::new(tokio::spawn(async move {
            let _follower = follower;
            if let Err(error) = copy(logs, folder, limit).await {
                tracing::warn!("the log of {address} is kept only in part: {error}");
            }
        })))
    }

    /// The task has ended, and no more of its output will come.
    pub fn shelve(&self, task: TaskKey) {
        let (folder, shelved) = (self.live.folder(task), self.archive.shelf.folder(task));
        if !shelved.exists()
            && let Err(error) = fs::create_dir_all(&folder).and_then(|()| self.archive.take(task, &folder))
        {
            tracing::warn!(task = %task.id, %error, "a finished task's output was not put away");
        }
    }

    pub fn read(&self, task: TaskKey, request: &LogsRequest) -> Output {
        OutputReader::stream(&self.archive.shelf.folder(task), &LogsRequest { follow: false, ..*request })
    }
}

/// What an earlier copy has left stays, unless there is something to put in its place.
async fn copy(logs: Vec<Log>, folder: PathBuf, limit: u64) -> io::Result<()> {
    let mut chunks = stream::iter(logs).flatten();
    let Some(mut chunk) = chunks.try_next().await? else { return Ok(()) };
    fs::remove_dir_all(&folder).ok();
    fs::create_dir(&folder)?;
    let mut writer = OutputWriter::new(folder, limit);
    loop {
        writer = tokio::task::spawn_blocking(move || writer.write(&chunk).map(|()| writer)).await??;
        let Some(next) = chunks.try_next().await? else { return Ok(()) };
        chunk = next;
    }
}
