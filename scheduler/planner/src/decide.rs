//! Takes one decision after another.

use std::collections::BTreeSet;
use std::sync::Arc;

use gangway_model::{Job, QueueOrder, Resources, Timestamp};
use gangway_state::{Booked, Headcount, LONGEST_NOTICE, State, Stay};

use crate::backlog::{Cue, Lead, LineId, Terms, Ticket, Verdict};
use crate::evict::Ouster;
use crate::fences::Fences;
use crate::place::{self, Pick, Taste};
use crate::queues::{QueueId, Roll, Shares, tightest};
use crate::shape::{Need, Shape};
use crate::{Plan, Planner};

/// So many tasks that are looked at as victims cost as much as one try.
const VICTIMS_PER_TRY: u64 = 16;

/// One need of one job.
#[derive(Clone)]
pub(crate) struct Ask<'a> {
    pub job: &'a Job,
    pub need: Need,
    pub terms: Arc<Terms>,
    pub shape: Arc<Shape>,
    pub stay: Stay<'a>,
    pub now: Timestamp,
    /// It may use only so many of the units of its ladder.
    pub units: Option<usize>,
}

enum Grant {
    Start(Vec<Pick>),
    Oust(Ouster),
    /// No room yet, but a way out of this cluster.
    Relocate(String),
}

/// Why an ask cannot start now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Miss {
    Quota,
    Room,
    /// It fits, but only in what is held or booked for others.
    Fenced,
}

impl Planner {
    /// Takes decisions until none is left, or until tries and placed tasks together come to `budget`.
    pub fn plan(&mut self, state: &State, now: Timestamp, budget: usize) -> Plan {
        let mut plan = Plan::default();
        if budget == 0 {
            return plan;
        }
        self.catch_up(state);
        self.redeem_claims(state, now, &mut plan);
        self.wake_for_turn(state, now);
        let spent = |work: crate::Work| work.tasks_placed + work.victims_weighed / VICTIMS_PER_TRY;
        let (before, mut tries) = (spent(self.work), 0);
        while spent(self.work) - before + tries < budget as u64 {
            let Some((line, ticket)) = self.next_ticket(state, now) else { break };
            let Some(ask) = self.ask_of(state, now, line, &ticket) else {
                unreachable!("the backlog has caught up with the state")
            };
            // Something that repels it has come since it got its ticket.
            if ask.shape.company.regard() < self.census.regard_of(ask.job) {
                self.enqueue(state, ticket.job);
                continue;
            }
            match self.attempt(state, line, &ticket, &ask) {
                Ok(grant) => self.grant(state, &ask, grant, &mut plan),
                Err(verdict) => {
                    tries += 1;
                    self.backlog.park(line, verdict);
                }
            }
        }
        self.contest.note_plan(now, tries, tries > budget as u64 / 2);
        self.close(state, &plan);
        plan
    }

    /// Tries every parked line again, and wakes any that fits after all.
    pub fn check_verdicts(&mut self, state: &State, now: Timestamp) {
        self.catch_up(state);
        self.wake_for_turn(state, now);
        self.queues.read(state);
        self.cache.roomless.clear();
        let waits_for_turn = self.backlog.awaiting(Cue::Change);
        for line in
            self.backlog.parked().into_iter().filter(|line| waits_for_turn.binary_search(line).is_err())
        {
            let Some(ticket) = self.backlog.head(line).cloned() else { continue };
            let Some(ask) = self.ask_of(state, now, line, &ticket) else { continue };
            if self.may_start(state, &ask)
                && self.find(state, &ask, |_| Fences::of_bookings(state, &ask)).is_ok()
            {
                self.work.stale_verdicts += 1;
                self.backlog.wake(line);
            }
        }
    }

    /// Wakes the lines that depend on the time, or on how the queues stand to each other.
    fn wake_for_turn(&mut self, state: &State, now: Timestamp) {
        while let Some(time) = self.backlog.next_alarm().filter(|time| *time <= now) {
            self.backlog.wake_on(Cue::Time(time));
        }
        self.cache.holds.clear();
        self.vet(state);
        self.queues.update_nominal_shares();
        self.wake_contenders(state, now);
    }

    fn next_ticket(&mut self, state: &State, now: Timestamp) -> Option<(LineId, Ticket)> {
        self.take_stirs();
        loop {
            let leaf = self.queues.first(Roll::Ready)?;
            self.rank_tenants(state, now, leaf);
            let is_strict = self.order_of(leaf) == QueueOrder::Strict;
            let is_barred = |(line, ticket): &(LineId, &Ticket)| {
                is_strict && self.backlog.leader_before(*line, ticket).is_some()
            };
            match self.backlog.first_open(leaf).filter(|first| !is_barred(first)) {
                Some((line, ticket)) => return Some((line, ticket.clone())),
                None => self.queues.withdraw(Roll::Ready, leaf),
            }
        }
    }

    pub(crate) fn order_of(&self, leaf: QueueId) -> QueueOrder {
        self.queues[self.queues.queue_of(leaf)].spec.order()
    }

    pub(crate) fn rank_tenants(&mut self, state: &State, now: Timestamp, leaf: QueueId) {
        let (path, fleet) = (&self.queues[leaf].path, self.queues.capacity());
        self.backlog.rank_tenants(leaf, now, |namespace| state.decayed_share(path, namespace, now, fleet));
    }

    pub(crate) fn ask_of<'a>(
        &self,
        state: &'a State,
        now: Timestamp,
        line: LineId,
        ticket: &Ticket,
    ) -> Option<Ask<'a>> {
        Some(self.ask(state, now, state.job(ticket.job)?, ticket.need, self.backlog.terms(line).clone()))
    }

    pub(crate) fn ask<'a>(
        &self,
        state: &State,
        now: Timestamp,
        job: &'a Job,
        need: Need,
        terms: Arc<Terms>,
    ) -> Ask<'a> {
        Ask {
            job,
            need,
            shape: self.shapes[terms.shape].clone(),
            terms,
            stay: state.stay_of(job, now),
            now,
            units: None,
        }
    }

    fn grant(&mut self, state: &State, ask: &Ask, grant: Grant, plan: &mut Plan) {
        self.queues.note_served(ask.terms.leaf);
        match grant {
            Grant::Start(picks) => {
                let tasks = self.tenancies(ask, picks);
                self.start(state, ask.now, ask.job, tasks, Vec::new(), plan);
            }
            Grant::Relocate(cluster) => self.relocate(ask.job, cluster, plan),
            Grant::Oust(Ouster { picks, victims }) => {
                let tasks = self.tenancies(ask, picks);
                let evicted: BTreeSet<_> = victims.iter().map(|(task, _)| task.job()).collect();
                self.claim(state, ask.job, tasks, victims, plan);
                evicted.into_iter().for_each(|job| self.enqueue(state, job));
            }
        }
        self.enqueue(state, ask.job.id);
        self.wake_shut_out(state, ask);
    }

    /// If the ask has taken the last place under a limit on running jobs, those that wait under it must stand aside.
    fn wake_shut_out(&mut self, state: &State, ask: &Ask) {
        for limit in self.full_limits(state, ask) {
            let Some(queue) = self.queues.find(&limit.queue) else { continue };
            for line in self.backlog.awaiting(Cue::Full(queue)) {
                let opener = self.backlog.terms(line).opener.as_deref();
                if limit.user.as_deref().is_none_or(|user| opener == Some(user)) {
                    self.backlog.wake(line);
                }
            }
        }
    }

    fn attempt(&mut self, state: &State, line: LineId, ticket: &Ticket, ask: &Ask) -> Result<Grant, Verdict> {
        if let Some(cues) = self.reasons_to_stand_aside(state, ask) {
            self.set_aside(line, true);
            return Err(Verdict { cues, lead: None });
        }
        if let Some(grant) = self.oust_in_earlier_units(state, line, ticket, ask) {
            return Ok(grant);
        }
        let found = match booking_ahead(state, ask) {
            Some(_) => Err(Miss::Fenced),
            None => self.find(state, ask, |planner| planner.fences(state, line, ticket, ask)),
        };
        let is_hopeless = found.is_err() && !self.could_ever_fit(state, ask);
        self.set_aside(line, is_hopeless);
        let miss = match found {
            Ok(picks) => return Ok(Grant::Start(picks)),
            Err(_) if is_hopeless => return Err(Verdict::default()),
            Err(miss) => miss,
        };
        let contends = self.contends(state, ask);
        let ouster = contends.then(|| self.oust(state, line, ticket, ask)).flatten();
        let relocation =
            || (miss == Miss::Room).then(|| self.outgrown_cluster(state, ask))?.map(Grant::Relocate);
        ouster.or_else(relocation).ok_or_else(|| self.verdict(state, ask, miss, contends))
    }

    fn contends(&mut self, state: &State, ask: &Ask) -> bool {
        self.may_preempt(state, &ask.terms) || (!self.is_inward(ask) && self.may_reclaim(state, &ask.terms))
    }

    fn oust(&mut self, state: &State, line: LineId, ticket: &Ticket, ask: &Ask) -> Option<Grant> {
        // Nobody is evicted for more of a gang that has yet to start.
        if (ask.terms.surplus && ask.job.needs_minimum()) || self.departures.are_in_doubt {
            return None;
        }
        let fences = self.fences(state, line, ticket, ask);
        self.seek_victims(state, ask, &fences).map(Grant::Oust)
    }

    /// For a ladder that would rather evict in one unit than use the next.
    fn oust_in_earlier_units(
        &mut self,
        state: &State,
        line: LineId,
        ticket: &Ticket,
        ask: &Ask,
    ) -> Option<Grant> {
        let ladder = ask.shape.ladder.as_ref().and_then(|_| state.ladder_of(ask.job))?.spec;
        if !ladder.preempts_first || booking_ahead(state, ask).is_some() || !self.contends(state, ask) {
            return None;
        }
        (1..ladder.units.len()).find_map(|units| {
            let ask = &Ask { units: Some(units), ..ask.clone() };
            let found = self.find(state, ask, |planner| planner.fences(state, line, ticket, ask));
            found.ok().map(Grant::Start).or_else(|| self.oust(state, line, ticket, ask))
        })
    }

    pub(crate) fn shares(&mut self, state: &State) -> Arc<Shares> {
        self.vet(state);
        self.cache.shares.get_or_insert_with(|| self.queues.shares(&mut self.work.resources_divided)).clone()
    }

    /// A job that could not start anyway must not shrink the other queues' shares, even before its own turn has come.
    fn vet(&mut self, state: &State) {
        while let Some(line) = self.backlog.pop_unvetted() {
            let Some(ask) =
                self.backlog.head(line).and_then(|head| self.ask_of(state, state.now(), line, head))
            else {
                continue;
            };
            let aside = !(self.may_start(state, &ask) && self.could_ever_fit(state, &ask));
            self.set_aside(line, aside);
        }
        self.take_stirs();
    }

    fn set_aside(&mut self, line: LineId, aside: bool) {
        if self.backlog.set_aside(line, aside) {
            (self.cache.shares, self.changes.shares) = (None, true);
        }
    }

    /// If there were room.
    fn may_start(&self, state: &State, ask: &Ask) -> bool {
        self.full_limits(state, ask).is_empty() && booking_ahead(state, ask).is_none()
    }

    /// What would have to happen before room could even matter.
    fn reasons_to_stand_aside(&self, state: &State, ask: &Ask) -> Option<Vec<Cue>> {
        let full = self.full_limits(state, ask);
        if !full.is_empty() {
            return Some(
                full.iter().filter_map(|limit| self.queues.find(&limit.queue)).map(Cue::Quota).collect(),
            );
        }
        let booked = booking_ahead(state, ask)?;
        let start = booked.booking.start;
        if ask.now + LONGEST_NOTICE < start {
            return Some(vec![Cue::Time(start - LONGEST_NOTICE)]);
        }
        // Borrowers are evicted just early enough to be gone by the start.
        let tasks = booked.booking.slots.iter().flat_map(|slots| state.live_on(slots.node));
        let notice =
            tasks.filter_map(|task| state.notice_of(state.job(task.job())?)).max().unwrap_or_default();
        (ask.now + notice < start).then(|| vec![Cue::Change, Cue::Time(start - notice)])
    }

    /// The limits on running jobs that keep this one from becoming another.
    pub(crate) fn full_limits(&self, state: &State, ask: &Ask) -> Vec<Headcount> {
        if ask.terms.opener.is_none() {
            return Vec::new();
        }
        let decided =
            self.in_flight.keys().chain(self.claims.keys().filter(|id| !self.in_flight.contains_key(id)));
        let starting = decided.filter_map(|id| state.job(*id));
        let starting: Vec<_> =
            starting.filter(|job| job.count(|role| role.live) == 0 && self.counts_as_running(job)).collect();
        let limits = state.running_limits(ask.job).map(|limit| {
            let counts = |job: &&&Job| {
                state.is_in_queue(job, &limit.queue)
                    && limit.user.as_ref().is_none_or(|user| *user == job.submitted_by)
            };
            Headcount { count: limit.count + starting.iter().filter(counts).count() as u32, ..limit }
        });
        limits.filter(|limit| limit.count >= limit.limit).collect()
    }

    /// What is left of the ask's reservation, if it has one, as a cap.
    pub(crate) fn left_in_booking(&self, state: &State, ask: &Ask) -> Resources {
        let Some(booked) = state.booking(ask.stay.reservation) else { return Resources::default() };
        let is_member = |id| state.job(id).is_some_and(|job| job.spec.reservation == ask.stay.reservation);
        let planned = self.in_flight.iter().filter(|(id, _)| is_member(**id)).flat_map(|(_, it)| &it.tasks);
        let claimed = self.claims.iter().filter(|(id, _)| is_member(**id)).flat_map(|(_, held)| held);
        let mut left = state.left_in(booked);
        planned.map(|(task, _)| task).chain(claimed).for_each(|task| left.lower_by(&task.charge));
        left
    }

    pub(crate) fn quota_for(&self, state: &State, ask: &Ask) -> Resources {
        let mut quota = self.queues.left(&ask.terms);
        quota.tighten(&self.left_in_booking(state, ask));
        quota
    }

    /// Room that is free now. `fences` is called only if there is some.
    pub(crate) fn find<'a>(
        &mut self,
        state: &State,
        ask: &Ask,
        fences: impl FnOnce(&mut Self) -> Fences<'a>,
    ) -> Result<Vec<Pick>, Miss> {
        let (shape, quota) = (&ask.shape, self.quota_for(state, ask));
        if !quota.is_empty() && !shape.least_request().fits_under(&quota) {
            return Err(Miss::Quota);
        }
        if self.cache.roomless.contains(&ask.terms.shape) {
            self.work.verdicts_reused += 1;
            return Err(Miss::Room);
        }
        let Some(picks) = self.place_within(state, ask, &quota, None) else {
            let is_for_all =
                !is_shaped_by(shape, &quota) && !shape.has_moving_bounds() && !self.may_have_missed(ask);
            self.cache.roomless.extend(is_for_all.then_some(ask.terms.shape));
            return Err(Miss::Room);
        };
        if !self.could_be_held(ask, &picks)
            && Fences::of_bookings(state, ask).admit(&self.nodes, shape, &picks)
        {
            return Ok(picks);
        }
        let fences = fences(self);
        if fences.admit(&self.nodes, shape, &picks) {
            return Ok(picks);
        }
        self.place_within(state, ask, &quota, Some(&fences)).ok_or(Miss::Fenced)
    }

    pub(crate) fn place_within(
        &mut self,
        state: &State,
        ask: &Ask,
        quota: &Resources,
        fences: Option<&Fences>,
    ) -> Option<Vec<Pick>> {
        self.work.searches += 1;
        let (scope, around) = (self.scope(state, ask), self.census.around(state, &self.claims, &ask.shape));
        let taste = Taste::of(ask.job, self.config.scoring_for(state, ask.job), &self.mix, &scope, &around);
        let mut future = crate::future::Future::new(&mut self.nodes, &mut self.queues, &self.departures);
        let mut quota = quota.clone();
        if let Some(fences) = fences {
            fences.raise_now(&mut future);
            quota.tighten(&fences.quota);
        }
        place::place(future.nodes, &scope.areas, &ask.shape, &quota, &taste)
    }

    /// Whether a search that has found no room might find some in less, by making other choices.
    fn may_have_missed(&self, ask: &Ask) -> bool {
        !place::is_exact_for(&ask.shape)
            && self.areas(ask).iter().any(|area| place::might_fit_now(&self.nodes, area, &ask.shape))
    }

    /// Whether it would fit if nothing else ran.
    pub(crate) fn could_ever_fit(&mut self, state: &State, ask: &Ask) -> bool {
        let mut ceiling = self.queues.ceiling(&ask.terms);
        state
            .booking(ask.stay.reservation)
            .into_iter()
            .for_each(|booked| ceiling.tighten(&booked.spec.total()));
        let key = (ask.terms.shape, ceiling);
        self.cache.feasible.get(&key).copied().unwrap_or_else(|| {
            let fits = self.ladder_could_hold(state, ask)
                && self
                    .areas(ask)
                    .iter()
                    .any(|area| place::could_ever_fit(&self.nodes, area, &ask.shape, &key.1));
            *self.cache.feasible.entry(key).or_insert(fits)
        })
    }

    /// Whether it waits for the cap of its own queue, which no other queue can help.
    fn is_inward(&self, ask: &Ask) -> bool {
        let own = &self.queues[self.queues.queue_of(ask.terms.leaf)];
        let mut left = own.spec.cap.clone();
        left.lower_by(&own.used);
        !left.is_empty() && !ask.shape.least_request().fits_under(&left)
    }

    fn verdict(&self, state: &State, ask: &Ask, miss: Miss, contends: bool) -> Verdict {
        let (terms, allowances, is_inward) =
            (&ask.terms, self.queues.allowances(&ask.terms), self.is_inward(ask));
        let mut cues = match miss {
            Miss::Quota => Vec::new(),
            Miss::Room if self.may_have_missed(ask) => vec![Cue::Change],
            Miss::Room => vec![Cue::Room(terms.shape)],
            Miss::Fenced => vec![Cue::Change],
        };
        if miss == Miss::Quota || is_inward || is_shaped_by(&ask.shape, &tightest(&allowances)) {
            cues.extend(allowances.iter().map(|allowance| Cue::Quota(allowance.queue)));
        }
        if terms.opener.is_some() {
            let limits = state.running_limits(ask.job);
            cues.extend(limits.filter_map(|limit| self.queues.find(&limit.queue)).map(Cue::Full));
        }
        cues.extend((contends || !is_inward).then_some(Cue::Contest));
        let scope = ask.shape.has_moving_bounds().then(|| self.scope(state, ask));
        let is_narrowed = scope.as_ref().is_some_and(|scope| scope.is_narrowed);
        cues.extend((terms.reservation.is_some() || is_narrowed).then_some(Cue::Change));
        cues.extend(scope.and_then(|scope| scope.widens_at).map(Cue::Time));
        let leads = !terms.surplus && terms.reservation.is_none();
        Verdict { cues, lead: leads.then_some(if is_inward { Lead::InQueue } else { Lead::InFleet }) }
    }
}

/// Whether more quota could open another choice: of which tasks, or of which cards.
fn is_shaped_by(shape: &Shape, quota: &Resources) -> bool {
    ((shape.choice() > 0 || shape.has_share_in_bytes()) && !quota.is_empty())
        || quota.iter().any(|(resource, _)| resource.gpu_model().is_some())
}

/// The ask's reservation, unless that is open.
pub(crate) fn booking_ahead<'a>(state: &'a State, ask: &Ask) -> Option<&'a Booked> {
    state.booking(ask.stay.reservation).filter(|booked| !booked.booking.stage().is_open())
}
