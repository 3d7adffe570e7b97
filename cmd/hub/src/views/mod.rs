//! Objects as users see them. Everything here may read the disk, or walk the whole state.

mod fleet;
mod listing;
mod network;
mod sharing;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;

use gangway_model::object::Spec;
use gangway_model::{
    Change, Finished, JobId, JobRecord, Key, Kind, NodeId, Resources, Source, StoredObject, Timestamp, Token,
    User,
};
use gangway_net::api::item::View as Shown;
use gangway_net::api::{AttachmentView, ClusterView, Item, QueueView};
use gangway_net::{Error, SealingKey};
use gangway_raft::HistoryReader;
use gangway_state::Found;
use prost::Message;

use crate::context::Context;
use crate::errors::internal;
use crate::published::{Remains, View};
use crate::secrets;

/// One message of a stream is full at either of these.
pub const PAGE_ITEMS: usize = 1000;
pub const PAGE_BYTES: usize = 1 << 20;

/// Something to show. It is small, since a list has all of its entries in memory at once.
pub enum Entry {
    Live(JobId),
    Finished { sequence: u64, deleted: bool },
    Node(NodeId),
    Named(Box<Key>),
}

/// Shows the objects of one view.
pub struct Viewer {
    view: Arc<View>,
    history: HistoryReader,
    sealing_key: SealingKey,
    brief: bool,
    now: Timestamp,
    /// Sums by name, for all queues or clusters in one pass.
    queues: OnceCell<HashMap<String, QueueView>>,
    clusters: OnceCell<HashMap<String, ClusterView>>,
    governed: OnceCell<HashMap<Key, u32>>,
    capacity: OnceCell<Resources>,
    /// How many nodes each HyperNode or topology places.
    placed: OnceCell<HashMap<Key, u32>>,
}

impl Viewer {
    pub fn new(context: &Context, view: Arc<View>, brief: bool) -> Self {
        Self {
            view,
            history: context.replica.history(),
            sealing_key: context.sealing_key.clone(),
            brief,
            now: context.now(),
            queues: OnceCell::new(),
            clusters: OnceCell::new(),
            governed: OnceCell::new(),
            capacity: OnceCell::new(),
            placed: OnceCell::new(),
        }
    }

    pub fn revision(&self) -> u64 {
        self.view.state.revision()
    }

    /// `None` for a finished job that history has dropped since the view was taken.
    pub fn show(&self, entry: Entry) -> Result<Option<Item>, Error> {
        match entry {
            Entry::Named(key) => self.get(&key),
            Entry::Node(id) => Ok(self.view.state.node(id).map(|ledger| self.node(ledger).into())),
            job => Ok(self.job(job)?.map(|record| Shown::Job(record).into())),
        }
    }

    pub fn get(&self, key: &Key) -> Result<Option<Item>, Error> {
        let state = &self.view.state;
        let shown = match key.kind() {
            Kind::Job => match state.find_job(key) {
                Some(Found::Live(job)) => self.job(Entry::Live(job.id))?.map(Shown::Job),
                Some(Found::Finished(job)) => self.job(job.into())?.map(Shown::Job),
                None => None,
            },
            Kind::Node => state.node_named(&key.scope, &key.name).map(|ledger| self.node(ledger)),
            Kind::Agent => state.agent_named(key).cloned().map(Shown::Agent),
            Kind::Token => {
                let token = state.tokens().find(|token| token.id == key.name);
                token.map(|token| Shown::Token(Token { secret_digest: Vec::new(), ..token.clone() }))
            }
            Kind::User => state.user(&key.name).map(|user| Shown::User(User::clone(user))),
            _ => state.object(key).map(|stored| self.applied(stored.clone())).transpose()?,
        };
        Ok(shown.map(Item::from))
    }

    fn applied(&self, mut stored: StoredObject) -> Result<Shown, Error> {
        stored.object.authorship.take_if(|_| self.brief);
        Ok(match stored.object.key().kind() {
            Kind::Queue => self.queue(stored),
            Kind::QueueTree => Shown::QueueTree(stored),
            Kind::Reservation => self.reservation(stored),
            Kind::Policy => self.policy(stored),
            Kind::Cluster => self.cluster(stored),
            Kind::PriorityClass => Shown::PriorityClass(stored),
            Kind::Namespace => Shown::Namespace(stored),
            Kind::Propagation | Kind::ClusterPropagation | Kind::Ladder => self.placement(stored),
            Kind::Domain | Kind::Topology => self.network(stored),
            _ => self.attachment(stored)?,
        })
    }

    /// What a change has deleted, as it last was.
    pub fn deleted_by(&self, change: &Change, remains: Option<Remains>) -> Result<Option<Item>, Error> {
        let job = match remains {
            Some(Remains::Object(stored)) => {
                return Ok(Some(self.applied(Arc::unwrap_or_clone(stored))?.into()));
            }
            Some(Remains::FinishedJob(sequence)) => self.job(Entry::Finished { sequence, deleted: true })?,
            None if change.key.kind() == Kind::Job => self.job_by_id(JobId(change.uid))?,
            None => None,
        };
        Ok(job.map(|record| Shown::Job(record).into()))
    }

    /// The object that a change is about, and not a later one of the same name.
    pub fn subject_of(&self, change: &Change) -> Result<Option<Item>, Error> {
        let (state, Change { key, uid, .. }) = (&self.view.state, change);
        let holder = match key.kind() {
            Kind::Job => state.find_job(key).map(|found| found.id().0),
            Kind::Node => state.node_named(&key.scope, &key.name).map(|ledger| ledger.node.id.0),
            Kind::Agent => state.agent_named(key).map(|agent| agent.id.0),
            Kind::Token => Some(*uid),
            Kind::User => state.user(&key.name).map(|user| user.uid),
            _ => state.object(key).map(|stored| stored.uid),
        };
        match key.kind() {
            _ if holder == Some(*uid) => self.get(key),
            // Whoever waits for a job must learn how it ended, even if it was deleted straight away.
            Kind::Job => Ok(self.job_by_id(JobId(*uid))?.map(|record| Shown::Job(record).into())),
            _ => Ok(None),
        }
    }

    /// Also a deleted one. History is searched from its newest end.
    pub fn job_by_id(&self, id: JobId) -> Result<Option<JobRecord>, Error> {
        let state = &self.view.state;
        let live = state.job(id).map(|_| Entry::Live(id));
        let entry = live.or_else(|| state.finished().rfind(|job| job.id == id).map(Entry::from));
        entry.map_or(Ok(None), |entry| self.job(entry))
    }

    /// `None` for a finished job that history has dropped since the view was taken.
    pub fn job(&self, entry: Entry) -> Result<Option<JobRecord>, Error> {
        let state = &self.view.state;
        let mut record = match entry {
            Entry::Live(id) => state.job(id).map(|job| state.record(job)),
            Entry::Finished { sequence, deleted } => {
                let bytes = self.history.get(sequence).map_err(internal)?;
                let mut record = bytes.map(JobRecord::decode).transpose().map_err(internal)?;
                if let Some(record) = &mut record {
                    record.job.status.deleted = deleted;
                    state.finished_at(sequence).inspect(|finished| finished.amend(record));
                }
                record
            }
            Entry::Node(_) | Entry::Named(_) => None,
        };
        record.iter_mut().filter(|_| self.brief).for_each(abridge);
        Ok(record)
    }

    /// Of a Secret's values, only their sizes.
    fn attachment(&self, mut stored: StoredObject) -> Result<Shown, Error> {
        let Some(Spec::Attachment(spec)) = &mut stored.object.spec else {
            return Err(internal("an attachment is of another kind"));
        };
        let hidden = match spec.kind() {
            Kind::Secret => secrets::values(&self.sealing_key, &stored.object.meta, &take(&mut spec.sealed))
                .map_err(internal)?,
            _ if self.brief => take(&mut spec.data),
            _ => Default::default(),
        };
        let sizes =
            hidden.iter().chain(&spec.data).map(|(key, value)| (key.clone(), value.len() as u64)).collect();
        Ok(Shown::Attachment(AttachmentView { stored, sizes }))
    }
}

impl From<&Finished> for Entry {
    fn from(job: &Finished) -> Self {
        Self::Finished { sequence: job.sequence, deleted: job.deleted }
    }
}

fn abridge(JobRecord { job, .. }: &mut JobRecord) {
    let Source { api_version, kind, .. } = &*job.source;
    job.source = Source { api_version: api_version.clone(), kind: kind.clone(), body: String::new() }.into();
    job.authorship.clear();
    for role in &mut job.spec.make_mut().roles {
        (role.template, role.env) = Default::default();
    }
}
