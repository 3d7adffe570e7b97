//! The state as a run of records. Indexes and ledgers are not written: restoring derives them again.

use std::collections::BTreeMap;
use std::iter;
use std::sync::Arc;

use gangway_model::snapshot_record::Record;
use gangway_model::{
    Closure, Job, JobHolds, JobSpec, Key, Kind, Node, OpenWindows, PackedJob, Shared, SnapshotHeader,
    SnapshotRecord, Source,
};
use prost::Message;

use crate::{State, VERSION};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RestoreError {
    #[error("the snapshot does not begin with its header")]
    NoHeader,
    #[error(
        "the snapshot is of version {0} of the state machine, and this program has {VERSION}; upgrade it"
    )]
    TooNew(u32),
    #[error("record {0} of the snapshot is of an unknown kind, out of its place, or repeats an id or a name")]
    BadRecord(usize),
}

impl State {
    /// Equal states give equal records.
    pub fn records(&self) -> impl Iterator<Item = SnapshotRecord> {
        let header = SnapshotHeader {
            version: self.version,
            now: self.now,
            revision: self.revision,
            epoch: self.epoch,
            authority: self.authority().cloned(),
            last_replica: self.trust.last_replica,
            next_sequence: self.history.next_sequence,
            request_floor: self.requests.floor,
            past_epochs: self.past_epochs().into(),
            restoration: self.restoration(),
        };
        let mut packer = Packer::default();
        let jobs = self.jobs().flat_map(move |job| {
            packer.pack(job).into_iter().chain(self.tasks_of(job.id).cloned().map(Record::Task))
        });
        let holds = self.fleet.holds.iter().map(|(job, holds)| JobHolds { job: *job, holds: holds.to_vec() });

        let windows = self.queues.open.iter().map(|(key, open)| OpenWindows {
            key: Key::clone(key),
            revision: 0,
            open: open.clone(),
        });

        iter::once(Record::Header(header))
            .chain(windows.map(Record::Windows))
            .chain(self.accounts().map(Record::Account))
            .chain(self.objects.values().map(|object| Record::Object(object.as_ref().clone())))
            .chain(self.tokens().cloned().map(Record::Token))
            .chain(self.users().cloned().map(Record::User))
            .chain(self.groups().cloned().map(Record::Group))
            .chain(self.replicas().cloned().map(Record::Replica))
            .chain(self.agents().cloned().map(Record::Agent))
            .chain(self.nodes().map(|ledger| Record::Node(Node::clone(&ledger.node))))
            .chain(self.closures().map(Record::Closure))
            .chain(self.fleet.faults.values().copied().map(Record::Faults))
            .chain(self.fleet.strays.values().map(|stray| Record::Stray(stray.as_ref().clone())))
            .chain(self.bookings().map(|booked| Record::Booking(booked.booking.clone())))
            .chain(jobs)
            .chain(holds.map(Record::Holds))
            .chain(self.finished().cloned().map(Record::Finished))
            .chain(self.requests.answered.values().map(|request| Record::Request(request.as_ref().clone())))
            .chain(self.past.doubts().map(Record::Doubt))
            .chain(self.orphans().cloned().map(Record::Orphan))
            .chain(self.deeds(0).cloned().map(Record::Deed))
            .map(|record| SnapshotRecord { record: Some(record) })
    }

    /// Equal on all replicas that have applied the same entries.
    pub fn digest(&self) -> [u8; 32] {
        let mut hasher = blake3::Hasher::new();
        for record in self.records() {
            hasher.update(&record.encode_length_delimited_to_vec());
        }
        hasher.finalize().into()
    }

    pub fn restore(records: impl IntoIterator<Item = SnapshotRecord>) -> Result<Self, RestoreError> {
        let mut records = records.into_iter().map(|record| record.record).enumerate();
        let Some((_, Some(Record::Header(header)))) = records.next() else {
            return Err(RestoreError::NoHeader);
        };
        if header.version > VERSION {
            return Err(RestoreError::TooNew(header.version));
        }
        let SnapshotHeader { version, now, revision, epoch, .. } = header;
        let mut state = Self { version, now, revision, epoch, ..Self::default() };
        state.trust.authority = header.authority.map(Arc::new);
        state.trust.last_replica = header.last_replica;
        state.history.next_sequence = header.next_sequence;
        state.requests.floor = header.request_floor;
        (state.past.epochs, state.past.restoration) = (header.past_epochs.into(), header.restoration);

        let mut unpacker = Unpacker::default();
        for (position, record) in records {
            record
                .filter(|record| !state.comes_too_late(record) && !state.has_record_like(record))
                .and_then(|record| state.take_record(record, &mut unpacker))
                .ok_or(RestoreError::BadRecord(position))?;
            state.events.clear();
        }
        Ok(state)
    }

    /// Ledgers are derived as records come, so queues and nodes must be there before all that is charged to them.
    fn comes_too_late(&self, record: &Record) -> bool {
        let charging = !self.jobs.live.is_empty() || !self.fleet.holds.is_empty();
        match record {
            Record::Object(_) | Record::Node(_) => charging,
            Record::Windows(_) => !self.objects.is_empty(),
            _ => false,
        }
    }

    /// A second record under one id or name would be charged twice, or leave an index that leads to the first.
    fn has_record_like(&self, record: &Record) -> bool {
        let names_a_job = |key: &Key, deleted: bool| !deleted && self.jobs.names.get(key).is_some();
        match record {
            Record::Object(stored) => self.object(&stored.object.key()).is_some(),
            Record::Token(token) => self.trust.tokens.contains_key(&token.id),
            Record::Replica(replica) => self.replica(replica.id).is_some(),
            Record::User(user) => self.user(&user.name).is_some(),
            Record::Agent(agent) => {
                self.agent(agent.id).is_some() || self.fleet.names.contains_key(&agent.key())
            }
            Record::Node(node) => self.node(node.id).is_some() || self.fleet.names.contains_key(&node.key()),
            Record::Job(PackedJob { job, .. }) => {
                self.job(job.id).is_some() || names_a_job(&job.key(), job.status.deleted)
            }
            Record::Task(task) => self.task(task.id).is_some(),
            Record::Holds(holds) => self.fleet.holds.contains_key(&holds.job),
            Record::Finished(job) => {
                self.history.finished.contains_key(&job.sequence) || names_a_job(&job.key, job.deleted)
            }
            Record::Request(request) => self.requests.answered.contains_key(&request.key),
            Record::Windows(windows) => self.queues.open.contains_key(&windows.key),
            Record::Booking(booking) => self.booking(&booking.name).is_some(),
            Record::Account(it) => {
                self.queues.accounts.get(&*it.queue).is_some_and(|all| all.contains_key(&*it.namespace))
            }
            Record::Closure(closure) => self.cordon_of(&closure.cluster).is_some(),
            Record::Faults(faults) => self.fleet.faults.contains_key(&faults.node),
            Record::Stray(stray) => self.stray(stray.task).is_some(),
            Record::Group(group) => self.trust.groups.contains_key(&group.name),
            Record::Deed(deed) => deed.sequence <= self.trail.last(),
            Record::Header(_)
            | Record::Spec(_)
            | Record::Source(_)
            | Record::Doubt(_)
            | Record::Orphan(_) => false,
        }
    }

    fn take_record(&mut self, record: Record, unpacker: &mut Unpacker) -> Option<()> {
        match record {
            Record::Header(_) => return None,
            Record::Object(stored) => self.index_object(stored.object.key(), stored),
            Record::Windows(windows) => drop(self.queues.open.insert(Arc::new(windows.key), windows.open)),
            Record::Account(account) => self.restore_account(account),
            Record::Booking(booking) => self.index_booking(&booking.name.clone(), Some(booking)),
            Record::Token(token) => drop(self.trust.tokens.insert(token.id.clone(), token)),
            Record::Replica(replica) => drop(self.trust.replicas.insert(replica.id, replica)),
            Record::User(user) => self.index_user(user),
            Record::Group(group) => drop(self.trust.groups.insert(group.name.clone(), Arc::new(group))),
            Record::Deed(deed) => _ = self.trail.push(deed),
            Record::Doubt(doubt) => self.past.index_doubt(doubt),
            Record::Orphan(orphan) => self.past.index_orphan(orphan),
            Record::Agent(agent) => self.index_agent(agent),
            Record::Node(node) => self.index_node(node),
            Record::Closure(Closure { cluster, cordon }) => {
                let uid = self.object(&Key::global(Kind::Cluster, &cluster))?.uid;
                self.index_closure(&cluster, uid, Some(cordon));
            }
            Record::Faults(faults) => drop(self.fleet.faults.insert(self.node(faults.node)?.node.id, faults)),
            Record::Stray(stray) => {
                self.node(stray.node)?;
                self.index_stray(stray);
            }
            Record::Spec(spec) => unpacker.specs.push(spec),
            Record::Source(source) => unpacker.sources.push(source),
            Record::Job(packed) => self.index_job(unpacker.unpack(packed)?),
            Record::Task(task) => {
                let job = self.jobs.live.get(&task.id.job())?.clone();
                self.index_task(&job, task);
            }
            Record::Holds(JobHolds { job, holds }) => self.add_holds(job, holds),
            Record::Finished(finished) => self.index_finished(finished),
            Record::Request(request) => drop(self.requests.answered.insert(request.key, Arc::new(request))),
        }
        Some(())
    }
}

/// Numbers specs and sources in the order in which jobs first use them. Equal ones are one copy, thanks to the pools.
#[derive(Default)]
struct Packer {
    specs: BTreeMap<usize, u64>,
    sources: BTreeMap<usize, u64>,
}

impl Packer {
    fn pack(&mut self, job: &Job) -> Vec<Record> {
        let mut records = Vec::new();
        let mut number = |known: &mut BTreeMap<usize, u64>, identity, record| {
            let next = known.len() as u64;
            *known.entry(identity).or_insert_with(|| {
                records.push(record);
                next
            })
        };
        let spec = number(&mut self.specs, job.spec.identity(), Record::Spec(job.spec.clone()));
        let source = number(&mut self.sources, job.source.identity(), Record::Source(job.source.clone()));
        let job = Job { spec: Shared::default(), source: Shared::default(), ..job.clone() };
        records.push(Record::Job(PackedJob { job, spec, source }));
        records
    }
}

#[derive(Default)]
struct Unpacker {
    specs: Vec<Shared<JobSpec>>,
    sources: Vec<Shared<Source>>,
}

impl Unpacker {
    fn unpack(&self, packed: PackedJob) -> Option<Job> {
        let spec = self.specs.get(usize::try_from(packed.spec).ok()?)?.clone();
        let source = self.sources.get(usize::try_from(packed.source).ok()?)?.clone();
        Some(Job { spec, source, ..packed.job })
    }
}
