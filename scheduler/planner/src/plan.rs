//! Decisions, from when they are taken until the state has taken or refused them.

use std::collections::{BTreeMap, VecDeque};

use gangway_model::step::Action;
use gangway_model::{Eviction, Job, JobId, Placement, Relocate, Seat, TaskId, Timestamp};
use gangway_state::State;

use crate::Planner;
use crate::decide::Ask;
use crate::place::Pick;
use crate::tenancy::Tenancy;

/// Decisions that the planner goes on counting until they are [settled](Planner::settle).
#[derive(Debug, Default)]
#[must_use]
pub struct Plan {
    actions: Vec<Action>,
    /// The position of each job's placement, while more can be added to that.
    placed: BTreeMap<JobId, usize>,
}

impl Plan {
    /// In the order in which they must be applied.
    pub fn actions(&self) -> &[Action] {
        &self.actions
    }

    pub fn placements(&self) -> impl Iterator<Item = &Placement> {
        self.actions.iter().filter_map(|action| if let Action::Place(it) = action { Some(it) } else { None })
    }

    pub fn evictions(&self) -> impl Iterator<Item = &Eviction> {
        self.actions.iter().filter_map(|action| if let Action::Evict(it) = action { Some(it) } else { None })
    }
}

/// Counts of what the planner has done. Unlike times, they are the same on every machine.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Work {
    pub tasks_placed: u64,
    pub tasks_evicted: u64,
    /// Tries to place a shape, whether or not it fitted.
    pub searches: u64,
    /// Groups of equal nodes that were looked at.
    pub groups_visited: u64,
    /// Tasks that were looked at as victims.
    pub victims_weighed: u64,
    /// Other queues that were looked at for a hold.
    pub rivals_weighed: u64,
    /// Times that one resource was divided among all queues by their demand.
    pub resources_divided: u64,
    /// Jobs that came to wait behind a cached verdict, and tries that one has spared.
    pub verdicts_reused: u64,
    /// Cached verdicts that the watchdog found to be wrong. Each is a missed wake-up, and so a bug.
    pub stale_verdicts: u64,
    /// Claims that were given up, because their room could not be had after all.
    pub claims_dropped: u64,
}

impl std::ops::Add for Work {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            tasks_placed: self.tasks_placed + other.tasks_placed,
            tasks_evicted: self.tasks_evicted + other.tasks_evicted,
            searches: self.searches + other.searches,
            groups_visited: self.groups_visited + other.groups_visited,
            victims_weighed: self.victims_weighed + other.victims_weighed,
            rivals_weighed: self.rivals_weighed + other.rivals_weighed,
            resources_divided: self.resources_divided + other.resources_divided,
            verdicts_reused: self.verdicts_reused + other.verdicts_reused,
            stale_verdicts: self.stale_verdicts + other.stale_verdicts,
            claims_dropped: self.claims_dropped + other.claims_dropped,
        }
    }
}

/// What a job has been given in plans that are not settled.
#[derive(Default)]
pub(crate) struct InFlight {
    decisions: u32,
    /// Oldest first, each with its planned end.
    pub tasks: VecDeque<(Tenancy, Timestamp)>,
    by_role: BTreeMap<usize, u32>,
    /// Where its gang has gone in the plan that is being made.
    pub cluster: Option<String>,
}

impl InFlight {
    pub fn given(&self, role: usize) -> u32 {
        self.by_role.get(&role).copied().unwrap_or(0)
    }

    pub fn has_tasks(&self) -> bool {
        !self.tasks.is_empty()
    }
}

impl Planner {
    pub(crate) fn tenancies(&self, ask: &Ask, picks: Vec<Pick>) -> Vec<Tenancy> {
        let tenancies = picks.into_iter().filter_map(|pick| {
            let charge = pick.charge(&self.nodes, &ask.shape)?;
            let (leaf, role) = (ask.terms.leaf, ask.need.role_of(pick.part) as u32);
            Some(Tenancy { leaf, node: pick.node, role, space: pick.space, devices: Vec::new(), charge })
        });
        tenancies.collect()
    }

    /// Turns what the tasks take into real cards and CPUs: those that are free now, or for a claim, once all that are
    /// leaving have left. Any cards will do for a claim of whole ones, so it gets none yet.
    pub(crate) fn choose_devices(&self, state: &State, job: &Job, tasks: &mut [Tenancy], is_claim: bool) {
        let role_of = |task: &Tenancy| &job.spec.roles[task.role as usize];
        let mut needy: Vec<_> = (tasks.iter_mut())
            .filter(|task| {
                let is_plain = role_of(task).share.is_none() && role_of(task).pinning.is_none();
                !is_plain || (!is_claim && task.space.amounts.iter().any(|(name, _)| name.is_extended()))
            })
            .collect();
        needy.sort_by_key(|task| task.node);
        for on_node in needy.chunk_by_mut(|a, b| a.node == b.node) {
            let Some(ledger) = state.node(on_node[0].node) else { continue };
            let leaving = if is_claim { self.departures.on(ledger.node.id) } else { &[] };
            self.room.chooser(ledger, leaving).serve(job, on_node);
        }
    }

    /// Adds tasks to the job's placement in this plan, and the holds that it gives up.
    pub(crate) fn start(
        &mut self,
        state: &State,
        now: Timestamp,
        job: &Job,
        mut tasks: Vec<Tenancy>,
        released: Vec<Seat>,
        plan: &mut Plan,
    ) {
        // A seat that was added to an earlier placement could count on this room, and would be applied before it is free.
        if !released.is_empty() {
            let earlier: Vec<_> = plan.placed.extract_if(.., |other, _| *other != job.id).collect();
            earlier.into_iter().for_each(|(other, _)| self.close_placement(state, other));
        }
        self.choose_devices(state, job, &mut tasks, false);
        let in_flight = self.in_flight.entry(job.id).or_default();
        let position = *plan.placed.entry(job.id).or_insert_with(|| {
            in_flight.decisions += 1;
            plan.actions.push(Action::Place(Placement {
                job: job.id,
                generation: job.generation,
                ..Placement::default()
            }));
            plan.actions.len() - 1
        });
        let Action::Place(placement) = &mut plan.actions[position] else { return };
        placement.released.extend(released);
        self.work.tasks_placed += tasks.len() as u64;
        let ends = job.time_left(now).map_or(Timestamp::MAX, |left| now + left);
        tasks.retain(|task| state.node(task.node).is_some());
        self.nodes.take_all(tasks.iter().map(|task| (task.node, &task.space)), 1);
        self.queues.charge_all(&tasks, 1);
        if let Some(first) = tasks.first().filter(|_| job.needs_minimum() && in_flight.cluster.is_none()) {
            in_flight.cluster = state.node(first.node).map(|ledger| ledger.node.cluster.clone());
        }
        for task in tasks {
            self.cache
                .holds
                .retain(|leaf, (_, hold)| hold.as_mut().is_none_or(|hold| hold.bears(*leaf, &task, ends)));
            self.room.book(&task, 1);
            let seat = task.seat();
            self.census.book(job, &seat);
            self.cache.tallies.add(state, job, &task);
            placement.seats.push(seat);
            *in_flight.by_role.entry(task.role as usize).or_default() += 1;
            in_flight.tasks.push_back((task, ends));
        }
    }

    /// Evicts the victims, and holds the room of the tasks.
    pub(crate) fn claim(
        &mut self,
        state: &State,
        job: &Job,
        mut tasks: Vec<Tenancy>,
        victims: Vec<(TaskId, Tenancy)>,
        plan: &mut Plan,
    ) {
        self.in_flight.entry(job.id).or_default().decisions += 1;
        self.work.tasks_evicted += victims.len() as u64;
        let doomed = victims.iter().map(|(id, _)| *id).collect();
        for (id, tenancy) in victims {
            self.departures.evicting.insert(id);
            self.departures.add(tenancy);
        }
        self.choose_devices(state, job, &mut tasks, true);
        plan.actions.push(Action::Evict(Eviction {
            job: job.id,
            generation: job.generation,
            seats: tasks.iter().map(Tenancy::seat).collect(),
            victims: doomed,
        }));
        tasks.iter().for_each(|task| self.book_claim(state, task, 1));
        self.claims.entry(job.id).or_default().extend(tasks);
        self.cache.holds.clear();
        self.cache.tallies = Default::default();
    }

    pub(crate) fn relocate(&mut self, job: &Job, cluster: String, plan: &mut Plan) {
        self.in_flight.entry(job.id).or_default().decisions += 1;
        plan.actions.push(Action::Relocate(Relocate { job: job.id, generation: job.generation, cluster }));
    }

    /// No more is added to the plan.
    pub(crate) fn close(&mut self, state: &State, plan: &Plan) {
        plan.placed.keys().for_each(|job| self.close_placement(state, *job));
        if !plan.actions.is_empty() {
            self.cache.explained.clear();
        }
    }

    fn close_placement(&mut self, state: &State, job: JobId) {
        if self.in_flight.get_mut(&job).and_then(|in_flight| in_flight.cluster.take()).is_some() {
            self.enqueue(state, job);
        }
    }

    /// The plan's round has been applied, and its events observed. Whatever the state refused is planned again.
    pub fn settle(&mut self, state: &State, plan: Plan) {
        for action in plan.actions {
            let (job, seats) = match action {
                Action::Place(placement) => (placement.job, placement.seats),
                Action::Evict(eviction) => {
                    eviction.victims.iter().for_each(|task| _ = self.departures.evicting.remove(task));
                    let stays = |id: &TaskId| {
                        state.task(*id).is_some_and(|task| task.is_live() && !task.is_leaving())
                    };
                    self.departures.are_in_doubt |= eviction.victims.iter().any(stays);
                    self.departures.are_in_doubt &= !self.departures.evicting.is_empty();
                    self.changes
                        .nodes
                        .extend(eviction.victims.iter().filter_map(|id| Some(state.task(*id)?.node)));
                    self.changes.jobs.extend(eviction.victims.iter().map(|task| task.job()));
                    (eviction.job, Vec::new())
                }
                Action::Relocate(relocation) => (relocation.job, Vec::new()),
                _ => continue,
            };
            self.census.unbook(job, seats.len());
            let Some(in_flight) = self.in_flight.get_mut(&job) else { continue };
            self.queues.charge_all(in_flight.tasks.range(..seats.len()).map(|(task, _)| task), -1);
            for (task, _) in in_flight.tasks.drain(..seats.len()) {
                self.room.book(&task, -1);
                in_flight.by_role.entry(task.role as usize).and_modify(|tasks| *tasks -= 1);
                self.changes.nodes.insert(task.node);
                self.changes.usage.insert(task.leaf);
            }
            in_flight.decisions -= 1;
            if in_flight.decisions == 0 {
                self.in_flight.remove(&job);
            }
            self.changes.jobs.insert(job);
        }
    }
}
