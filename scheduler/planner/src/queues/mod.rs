//! The tree of queues with all that is decided for them.
//!
//! Each queue has a branch, and below that a leaf for its own jobs. So a queue that has both jobs and tenants' queues is
//! no special case.

mod quota;
mod shares;
mod turns;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gangway_model::{QueueSpec, Resource, Resources, split_path};
use gangway_state::State;
pub use quota::{Limit, tightest};
use shares::Division;
pub use shares::Shares;
use turns::Listing;
pub use turns::Roll;

use crate::tenancy::Tenancy;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueId(usize);

const ROOT: QueueId = QueueId(0);

#[derive(Default)]
pub struct Branch {
    pub path: Arc<str>,
    pub spec: Arc<QueueSpec>,
    /// Itself and then each one above it, without the root.
    lineage: Vec<QueueId>,
    children: Vec<QueueId>,
    /// Whether it is where a tenant's subtree hangs from an admin's queue.
    is_tenants: bool,
    /// What is kept free for it: its own guarantee, or else those below it.
    pub floor: Resources,
    /// By live, planned and held tasks in and below it.
    pub used: Resources,
    /// The sum of what its children have not used of their floors.
    kept: Resources,
    /// Its share, were the queues that want anything to want everything.
    nominal: Resources,
    last_served: u64,
    listings: [Listing; Roll::ALL.len()],

    // Only for a leaf.
    /// The part of `used` that the state knows.
    settled: Resources,
    waiting: Resources,
    /// Whether it wanted anything when the nominal shares were worked out.
    counted: bool,
}

impl Branch {
    fn parent(&self) -> QueueId {
        self.lineage.get(1).copied().unwrap_or(ROOT)
    }

    fn has_demand(&self) -> bool {
        !(self.used.is_empty() && self.waiting.is_empty())
    }

    fn unused_floor(&self) -> Resources {
        self.floor.beyond(&self.used)
    }
}

pub struct Queues {
    branches: Vec<Branch>,
    /// Each queue's branch. Its leaf is the next. Ids are never given again.
    ids: BTreeMap<Arc<str>, QueueId>,
    /// Of the fleet, by GPU model too.
    capacity: Resources,
    /// The GPU models that some queue names.
    models: BTreeSet<Resource>,
    has_floors: bool,
    served: u64,
    division: Division,
    nominal_is_stale: bool,
    /// Leaves that may have begun or ceased to want anything.
    stirred: BTreeSet<QueueId>,
}

impl Default for Queues {
    fn default() -> Self {
        let (ids, capacity, models, stirred) = Default::default();
        Self {
            branches: vec![Branch::default()],
            ids,
            capacity,
            models,
            has_floors: false,
            served: 0,
            division: Division::default(),
            nominal_is_stale: true,
            stirred,
        }
    }
}

/// What a tenant says of its own queue cannot put it ahead of other tenants.
fn distrusted(spec: &QueueSpec) -> QueueSpec {
    QueueSpec { priority: 0, weight: 1, displaces: false, unreclaimable: false, ..spec.clone() }
}

impl Queues {
    /// Links the tree anew. The leaves keep what they know.
    pub fn read(&mut self, state: &State) {
        let on = |roll| (roll, Vec::from_iter(self.leaves().filter(|leaf| self.is_on(roll, *leaf))));
        let rolls = Roll::ALL.map(on);
        for (position, branch) in self.branches.iter_mut().enumerate() {
            (branch.lineage, branch.children, branch.listings, branch.kept) = Default::default();
            if position == 0 || position % 2 == 1 {
                branch.used = Resources::default();
            }
        }
        self.models.clear();
        self.link(state, ROOT);
        self.has_floors = self.branches.iter().any(|branch| !branch.floor.is_empty());
        for (roll, leaves) in rolls {
            leaves.into_iter().for_each(|leaf| self.enter(roll, leaf));
        }
        self.outdate_shares();
    }

    fn outdate_shares(&mut self) {
        (self.division, self.nominal_is_stale) = (Division::default(), true);
    }

    fn link(&mut self, state: &State, parent: QueueId) {
        for path in state.children_of(&self[parent].path.clone()) {
            let Some(spec) = state.queue(path) else { continue };
            let leaf = self.leaf(path);
            let id = QueueId(leaf.0 - 1);
            let named = [&spec.cap, &spec.guarantee, &spec.deserved].into_iter().flat_map(Resources::iter);
            self.models.extend(named.map(|(name, _)| name.clone()).filter(|name| name.gpu_model().is_some()));
            let is_tenants = parent != ROOT && split_path(path).0 != split_path(&self[parent].path).0;
            self.branches[id.0].is_tenants = is_tenants;
            self.branches[id.0].spec = if is_tenants { distrusted(spec) } else { spec.clone() }.into();
            self.attach(id, parent);
            self.attach(leaf, id);
            self.link(state, id);
        }
        let (mut floor, mut used, mut kept) = <(Resources, Resources, Resources)>::default();
        for child in self[parent].children.iter().map(|child| &self[*child]) {
            // What tenants are guaranteed comes out of what their queue is.
            floor.add_times(&child.floor, (!child.is_tenants).into());
            used += &child.used;
            kept += &child.unused_floor();
        }
        floor.raise_to(&self[parent].spec.guarantee);
        let above = self[parent].parent();
        if self[parent].is_tenants {
            floor = floor.beyond(&floor.beyond(&self[above].spec.guarantee));
        }
        let branch = &mut self.branches[parent.0];
        (branch.floor, branch.used, branch.kept) = (floor, used, kept);
    }

    fn attach(&mut self, id: QueueId, parent: QueueId) {
        self.branches[id.0].lineage =
            std::iter::once(id).chain(self[parent].lineage.iter().copied()).collect();
        self.branches[parent.0].children.push(id);
    }

    /// Where the jobs of the queue with this path are.
    pub fn leaf(&mut self, path: &str) -> QueueId {
        let id = self.ids.get(path).copied().unwrap_or_else(|| {
            let (id, path) = (QueueId(self.branches.len()), Arc::<str>::from(path));
            self.branches.extend([(); 2].map(|()| Branch { path: path.clone(), ..Branch::default() }));
            *self.ids.entry(path).or_insert(id)
        });
        QueueId(id.0 + 1)
    }

    pub fn find(&self, path: &str) -> Option<QueueId> {
        self.ids.get(path).copied()
    }

    fn leaves(&self) -> impl Iterator<Item = QueueId> + use<> {
        (2..self.branches.len()).step_by(2).map(QueueId)
    }

    /// The branch of the queue whose jobs are at this leaf.
    pub fn queue_of(&self, leaf: QueueId) -> QueueId {
        QueueId(leaf.0 - 1)
    }

    /// The leaf, all above it, and the root.
    pub fn ancestry(&self, leaf: QueueId) -> impl Iterator<Item = QueueId> {
        self[leaf].lineage.iter().copied().chain([ROOT])
    }

    /// The lineages of two leaves, up to where they meet.
    pub fn split(&self, a: QueueId, b: QueueId) -> (&[QueueId], &[QueueId]) {
        let (a, b) = (&self[a].lineage, &self[b].lineage);
        let common = a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count();
        (&a[..a.len() - common], &b[..b.len() - common])
    }

    pub fn capacity(&self) -> &Resources {
        &self.capacity
    }

    /// Returns whether that may have changed what some queue can ever be given.
    pub fn set_capacity(&mut self, capacity: &Resources) -> bool {
        let is_news = self.capacity != *capacity;
        if is_news {
            self.capacity = capacity.clone();
            self.outdate_shares();
            (0..self.branches.len()).for_each(|position| self.rerank(QueueId(position)));
        }
        is_news && self.has_floors
    }

    pub fn names_models(&self) -> bool {
        !self.models.is_empty()
    }

    /// Takes the state's word for what the leaf's live tasks use.
    pub fn settle(&mut self, leaf: QueueId, used: Resources) {
        let mut change = used.clone();
        change -= &std::mem::replace(&mut self.branches[leaf.0].settled, used);
        self.charge(leaf, &change, 1);
    }

    pub fn set_waiting(&mut self, leaf: QueueId, waiting: &Resources) {
        let mut change = std::mem::replace(&mut self.branches[leaf.0].waiting, waiting.clone());
        change -= waiting;
        self.division.note_change(&change);
        self.stirred.insert(leaf);
    }

    pub fn charge(&mut self, leaf: QueueId, charge: &Resources, times: i64) {
        self.stirred.insert(leaf);
        self.division.note_change(charge);
        // One whose queue has been deleted is in no lineage.
        for level in 0..self[leaf].lineage.len().max(1) {
            let id = self[leaf].lineage.get(level).copied().unwrap_or(leaf);
            let (branch, parent) = (&self[id], self[id].parent());
            let before = (!branch.floor.is_empty()).then(|| branch.unused_floor());
            self.branches[id.0].used.add_times(charge, times);
            if let Some(before) = before {
                let after = self[id].unused_floor();
                self.branches[parent.0].kept -= &before;
                self.branches[parent.0].kept += &after;
            }
            self.rerank(id);
        }
        let is_linked = !self[leaf].lineage.is_empty();
        self.branches[ROOT.0].used.add_times(charge, if is_linked { times } else { 0 });
    }

    /// Those of one leaf that follow each other are charged as one, since each charge ranks a whole lineage anew.
    pub fn charge_all<'a>(&mut self, tasks: impl IntoIterator<Item = &'a Tenancy>, times: i64) {
        let mut tasks = tasks.into_iter().peekable();
        while let Some(first) = tasks.next() {
            let mut sum = first.charge.clone();
            while let Some(next) = tasks.next_if(|next| next.leaf == first.leaf) {
                sum += &next.charge;
            }
            self.charge(first.leaf, &sum, times);
        }
    }

    pub fn update_nominal_shares(&mut self) {
        for leaf in std::mem::take(&mut self.stirred) {
            let branch = &mut self.branches[leaf.0];
            self.nominal_is_stale |= branch.counted != branch.has_demand();
            branch.counted = branch.has_demand();
        }
        // One queue alone is compared with nobody.
        if !self.nominal_is_stale || self.leaves().filter(|leaf| self[*leaf].counted).nth(1).is_none() {
            return;
        }
        self.nominal_is_stale = false;
        for (position, share) in self.nominal_shares().into_iter().enumerate() {
            self.branches[position].nominal = share;
            self.rerank(QueueId(position));
        }
    }
}

impl std::ops::Index<QueueId> for Queues {
    type Output = Branch;

    fn index(&self, id: QueueId) -> &Branch {
        &self.branches[id.0]
    }
}

/// The largest part that `used` is of anything that `whole` names, in billionths. Any of nothing is more than all.
pub fn largest_part(used: &Resources, whole: &Resources) -> i64 {
    let used = used.iter().filter(|(resource, amount)| *amount > 0 && **resource != Resource::Pods);
    let parts = used.filter_map(|(resource, amount)| {
        let part = (i128::from(amount) * 1_000_000_000).checked_div(whole.named(resource)?.into());
        Some(part.and_then(|part| i64::try_from(part).ok()).unwrap_or(i64::MAX))
    });
    parts.max().unwrap_or(0)
}
