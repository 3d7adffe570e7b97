//! Finished jobs. Their records go to disk; only what `apply` needs of them stays here, so that it never reads the disk.

use std::sync::Arc;

use gangway_model::{Effect, Finished, Job, JobRecord, Meta, Phase, Role, Source, Span, Timestamp};
use imbl::OrdMap;
use prost::Message;

use crate::timers::Timer;
use crate::{Event, State};

/// History keeps a job for this long,
pub const HISTORY_AGE: Span = Span::hours(30 * 24);
/// or until this many others have finished after it.
pub const HISTORY_JOBS: usize = 200_000;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct History {
    /// By sequence, which has no gaps.
    pub finished: OrdMap<u64, Arc<Finished>>,
    pub next_sequence: u64,
}

impl History {
    pub fn next_trim(&self) -> Option<Timestamp> {
        self.finished.get_min().map(|(_, oldest)| oldest.ended + HISTORY_AGE)
    }
}

impl State {
    /// All that history holds, in the order in which they finished.
    pub fn finished(&self) -> impl DoubleEndedIterator<Item = &Finished> {
        self.history.finished.values().map(Arc::as_ref)
    }

    pub fn finished_at(&self, sequence: u64) -> Option<&Finished> {
        self.history.finished.get(&sequence).map(Arc::as_ref)
    }

    /// Takes a job that is out of the state, and has no live tasks.
    pub(super) fn archive(&mut self, mut job: Job) {
        let ids: Vec<_> = self.tasks_of(job.id).map(|task| task.id).collect();
        let tasks: Vec<_> =
            ids.iter().filter_map(|id| self.jobs.tasks.remove(id)).map(Arc::unwrap_or_clone).collect();
        // The hub may learn of the end long after it.
        let last_end =
            tasks.iter().filter_map(|task| task.end).max().filter(|_| job.status.phase() != Phase::Cancelled);
        job.status.ended = job.status.ended.or(last_end).or(Some(self.now));
        self.count_job(&job.spec.queue, &job.submitted_by, false, -1);
        self.jobs.unshare(&job);
        self.note_ending(&job);
        if job.spec.service.is_some() {
            self.propagation.services.remove(&job.id);
        }

        let members = job.spec.roles.iter().filter(|_| job.spec.group.is_some());
        let sequence = self.history.next_sequence;
        self.history.next_sequence += 1;
        self.hand_strays_to_history(job.id, sequence);
        self.index_finished(Finished {
            sequence,
            id: job.id,
            key: job.key(),
            revision: job.revision,
            phase: job.status.phase,
            ended: self.now,
            expires: job.spec.keep_for.map(|span| self.now + span),
            digest: document_digest(&job.meta, &job.source)
                .into_iter()
                .chain(members.flat_map(member_digest))
                .collect(),
            deleted: job.status.deleted,
            late_ends: Vec::new(),
            queue: job.spec.queue.clone(),
            written_as: job.source.written_as(),
        });
        self.events.push(Event::Archived { sequence, record: Box::new(JobRecord { job, tasks }) });
        if self.history.finished.len() > HISTORY_JOBS {
            self.trim_oldest();
        }
    }

    pub(crate) fn index_finished(&mut self, finished: Finished) {
        if !finished.deleted {
            self.jobs.names.insert_finished(&finished.key, finished.sequence);
            self.timers.extend(finished.expires.map(|due| (due, Timer::Finished(finished.sequence))));
        }
        self.history.finished.insert(finished.sequence, Arc::new(finished));
    }

    /// Frees its name. Its record stays in history, for the accounts.
    pub(crate) fn delete_finished(&mut self, sequence: u64) {
        let Some(finished) = self.history.finished.get_mut(&sequence).filter(|finished| !finished.deleted)
        else {
            return;
        };
        Arc::make_mut(finished).deleted = true;
        let (key, id) = (finished.key.clone(), finished.id);
        if let Some(due) = finished.expires {
            self.timers.remove(&(due, Timer::Finished(sequence)));
        }
        self.jobs.names.remove(&key);
        self.announce(key, id.0, Effect::Deleted);
    }

    pub(crate) fn trim_oldest(&mut self) {
        let Some(oldest) = self.history.finished.get_min().map(|(sequence, _)| *sequence) else { return };
        self.delete_finished(oldest);
        self.history.finished.remove(&oldest);
        self.events.push(Event::HistoryTrimmed { below: oldest + 1 });
    }
}

pub(super) const DIGEST_BYTES: usize = 16;

/// Without what its group and its claims have added to it.
pub(super) fn member_digest(role: &Role) -> Vec<u8> {
    let (request, claimed) = (role.request.beyond(&role.claimed), Default::default());
    let mut role = Role { request, claimed, partitions: None, ..role.clone() };
    role.company.avoids.clear();
    blake3::hash(&role.encode_to_vec()).as_bytes().iter().take(DIGEST_BYTES).copied().collect()
}

pub(super) fn document_digest(meta: &Meta, source: &Source) -> Vec<u8> {
    let mut hasher = blake3::Hasher::new();
    hasher.update(&meta.encode_length_delimited_to_vec()).update(&source.encode_to_vec());
    hasher.finalize().as_bytes().iter().take(DIGEST_BYTES).copied().collect()
}
