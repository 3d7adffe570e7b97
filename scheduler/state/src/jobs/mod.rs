//! A job's life.
//!
//! ```text
//!              place            report
//!    Queued ---------> Starting --------> Running
//!     ^  ^                 |                 |
//!     |  |                 v                 v
//!     |  +------------------- Stopping <-----+       until its last task has ended
//!     |                       |    |
//!  Suspended <----------------+    +---> Succeeded, Failed, Cancelled ---> history
//! ```
//!
//! Every change to a job goes through [`State::with_job`], which afterwards works out the phase from the tasks.

mod claims;
mod dependencies;
mod evict;
mod group;
mod history;
mod lifecycle;
mod names;
mod place;
mod prerequisites;
mod react;
mod reports;
mod reschedule;
mod rollout;
mod setbacks;
mod steer;
mod submit;
mod tasks;

use std::sync::Arc;

pub use evict::Spare;
use gangway_model::{
    Finished, Job, JobId, JobRecord, JobSpec, Key, OnDisconnect, Phase, Source, TagMap, Task, TaskId,
    Template, Timestamp,
};
pub(crate) use history::History;
pub use history::{HISTORY_AGE, HISTORY_JOBS};
use imbl::{OrdMap, OrdSet};
pub(crate) use react::SHORT_LIFE;
pub(crate) use reports::abridged;

use self::names::Names;
use crate::State;
use crate::pool::Pool;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Jobs {
    pub live: OrdMap<JobId, Arc<Job>>,
    /// Of live jobs, ended runs included.
    pub tasks: OrdMap<TaskId, Arc<Task>>,
    // The rest are indexes.
    pub names: Names,
    /// Live tasks that have a time limit.
    pub planned_ends: OrdSet<(Timestamp, TaskId)>,
    /// Each live job that others come after, with each of those.
    pub followers: OrdSet<(JobId, JobId)>,
    /// Jobs whose followers have yet to learn how they ended. Empty between commands.
    pub just_ended: Vec<(JobId, Phase)>,
    specs: Pool<JobSpec>,
    templates: Pool<Template>,
    sources: Pool<Source>,
    tags: Pool<TagMap>,
}

/// What holds a job's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Named {
    Live(JobId),
    Finished(u64),
}

/// The job that has a name. A finished job keeps its name until it is deleted or trimmed from history.
#[derive(Debug, Clone, Copy)]
pub enum Found<'a> {
    Live(&'a Job),
    Finished(&'a Finished),
}

impl Found<'_> {
    pub fn id(self) -> JobId {
        match self {
            Self::Live(job) => job.id,
            Self::Finished(finished) => finished.id,
        }
    }

    /// The revision at which its document last changed or, if that can change no more, at which it was created.
    pub fn edited(self) -> u64 {
        match self {
            Self::Live(job) => job.edited,
            Self::Finished(finished) => finished.id.0,
        }
    }

    pub fn revision(self) -> u64 {
        match self {
            Self::Live(job) => job.revision,
            Self::Finished(finished) => finished.revision,
        }
    }
}

impl Jobs {
    /// Swaps the job's spec, templates, source, labels and annotations for the copies that other jobs have already.
    pub fn share(&mut self, job: &mut Job) {
        if !job.meta.labels.is_empty() || !job.meta.annotations.is_empty() {
            let meta = job.meta.make_mut();
            for tags in [&mut meta.labels, &mut meta.annotations] {
                *tags = tags.shared().map(|own| self.tags.acquire(own).into()).unwrap_or_default();
            }
        }
        job.source = self.sources.acquire(&job.source);
        job.spec = self.specs.acquire_with(&job.spec, |spec| {
            let mut spec = spec.clone();
            for role in &mut spec.make_mut().roles {
                role.template = self.templates.acquire(&role.template);
            }
            spec
        });
    }

    pub fn unshare(&mut self, job: &Job) {
        for tags in job.meta.labels.shared().into_iter().chain(job.meta.annotations.shared()) {
            self.tags.release(tags);
        }
        self.sources.release(&job.source);
        if self.specs.release(&job.spec) {
            for role in &job.spec.roles {
                self.templates.release(&role.template);
            }
        }
    }
}

impl State {
    /// Those that have not finished, oldest first. It includes deleted jobs whose tasks are still stopping.
    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.live.values().map(Arc::as_ref)
    }

    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.jobs.live.get(&id).map(Arc::as_ref)
    }

    /// Those of the namespace that have not finished, by name.
    pub fn jobs_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Job> {
        self.jobs.names.in_namespace(namespace).filter_map(|named| match named {
            Named::Live(id) => self.job(id),
            Named::Finished(_) => None,
        })
    }

    pub fn find_job(&self, key: &Key) -> Option<Found<'_>> {
        match self.jobs.names.get(key)? {
            Named::Live(id) => self.job(id).map(Found::Live),
            Named::Finished(sequence) => {
                self.history.finished.get(&sequence).map(|stub| Found::Finished(stub))
            }
        }
    }

    pub fn task(&self, id: TaskId) -> Option<&Task> {
        self.jobs.tasks.get(&id).map(Arc::as_ref)
    }

    /// Oldest run first.
    pub fn tasks_of(&self, job: JobId) -> impl DoubleEndedIterator<Item = &Task> {
        self.jobs.tasks.range(job.tasks()).map(|(_, task)| task.as_ref())
    }

    /// The live tasks that have a time limit, the earliest end first.
    pub fn planned_ends(&self) -> impl Iterator<Item = (Timestamp, TaskId)> {
        self.jobs.planned_ends.iter().copied()
    }

    /// A live task of the job that is out of reach.
    pub fn unseen_task_of(&self, job: JobId) -> Option<&Task> {
        self.tasks_of(job).find(|task| task.is_live() && self.is_out_of_reach(task.node))
    }

    /// As users see it.
    pub fn phase_of(&self, job: Found) -> Phase {
        match job {
            Found::Live(job) if job.count(|role| role.live) > 0 && self.unseen_task_of(job.id).is_some() => {
                Phase::Unknown
            }
            Found::Live(job) => job.status.phase(),
            Found::Finished(job) => job.phase(),
        }
    }

    /// The job as users see it: `Unknown` while any of its tasks is out of reach.
    pub fn record(&self, job: &Job) -> JobRecord {
        let mut record = JobRecord { job: job.clone(), tasks: self.tasks_of(job.id).cloned().collect() };
        if let Some(task) = self.unseen_task_of(job.id) {
            let cause = match self.agent(task.agent).filter(|agent| self.is_silent(agent.id)) {
                Some(agent) => format!("agent {}/{} is silent", agent.cluster, agent.name),
                None => format!("node {}/{} is unreachable", task.cluster, task.node_name),
            };
            let patience = job.spec.disconnect_patience();
            let course = match job.spec.disconnect_rule() {
                OnDisconnect::Move => format!("are replaced after {patience} without contact"),
                OnDisconnect::StopAndMove => {
                    format!("are replaced once {patience} without contact must have stopped them")
                }
                _ => "are not started elsewhere".into(),
            };
            record.job.status.set_phase(Phase::Unknown);
            record.job.status.reason =
                format!("{cause}; its tasks may still run, so they stay charged and {course}");
        }
        record
    }
}
