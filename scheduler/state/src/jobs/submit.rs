//! Creating a job, and applying it again.

use std::cmp::Reverse;

use gangway_model::object::Spec;
use gangway_model::{
    Authorship, DEFAULT_QUEUE, Effect, Job, JobId, JobSpec, JobStatus, Key, Kind, Object, Outcome, Phase,
    Progress, Receipt, Role, Shared,
};

use super::group::joined;
use super::history::{DIGEST_BYTES, document_digest, member_digest};
use super::lifecycle::start_afresh;

use super::Found;
use crate::apply::{Caller, receipt};
use crate::propagation::{Occasion, multiplied};
use crate::rejection::check_conditions;
use crate::{Event, Rejection, State};

/// Who has applied a job's document, or that of the member that it is `of`.
#[derive(Clone, Copy)]
struct Author<'a> {
    caller: Caller<'a>,
    of: &'a str,
    authorship: Option<&'a Authorship>,
}

impl Author<'_> {
    fn has_signed(&self, job: &Job) -> bool {
        self.authorship.is_none_or(|it| job.authorship.get(self.of) == Some(it))
    }

    fn sign(&self, job: &mut Job) {
        job.authorship.extend(self.authorship.map(|it| (self.of.into(), it.clone())));
    }
}

impl State {
    pub(crate) fn apply_job(
        &mut self,
        object: &Object,
        spec: &Shared<JobSpec>,
        caller: Caller,
    ) -> Result<Receipt, Rejection> {
        let key = object.key();
        let found = self.find_job(&key);
        check_conditions(&key, object, found.map(|found| (found.revision(), found.edited())))?;
        let member = spec.roles.first().filter(|_| spec.group.is_some_and(|group| group.member));
        let author = Author {
            caller,
            of: member.map_or("", |role| &role.name),
            authorship: object.authorship.as_ref(),
        };
        let Some(group) = spec.group else { return self.store_job(key, object, spec, author) };
        let live = found.and_then(|found| self.job(found.id()));
        if let Some(Found::Finished(job)) = found
            && group.member
            && spec
                .roles
                .iter()
                .all(|role| job.digest.chunks(DIGEST_BYTES).any(|known| known == member_digest(role)))
        {
            return Ok(receipt(Effect::Unchanged, job.id.0, job.revision));
        }
        let object = joined(live, object, spec, group)?;
        object.check().map_err(|error| Rejection::Invalid { key: key.clone(), error: error.into() })?;
        let Some(Spec::Job(spec)) = &object.spec else { return Err(Rejection::Malformed("it is no job")) };
        self.store_job(key, &object, spec, author)
    }

    fn store_job(
        &mut self,
        key: Key,
        object: &Object,
        spec: &Shared<JobSpec>,
        author: Author,
    ) -> Result<Receipt, Rejection> {
        let found = self.find_job(&key);
        let claiming = match found {
            Some(Found::Finished(_)) => None,
            _ => self.with_claims(&key, spec)?.map(Shared::from),
        };
        let spec = claiming.as_ref().unwrap_or(spec);
        let copies = found.and_then(|found| self.job(found.id())).map_or(0, |job| job.copies.len());
        let spec = &multiplied(&self.at_home(found, object, spec), 1, copies);
        match found {
            None => self.create_job(key, object, spec, author),
            Some(Found::Live(job))
                if job.meta == object.meta
                    && job.source == object.source
                    && job.spec == *spec
                    && author.has_signed(job) =>
            {
                Ok(receipt(Effect::Unchanged, job.id.0, job.revision))
            }
            Some(Found::Live(job)) => self.update_job(job.id, key, object, spec, author),
            Some(Found::Finished(job))
                if job.digest.starts_with(&document_digest(&object.meta, &object.source)) =>
            {
                Ok(receipt(Effect::Unchanged, job.id.0, job.revision))
            }
            Some(Found::Finished(job)) => Err(Rejection::Finished { key, phase: job.phase() }),
        }
    }

    /// A job that is applied again as it was stays where it is, whatever has become of the default queue's rivals.
    fn queue_for<'a>(&'a self, found: Option<Found<'a>>, object: &Object, spec: &'a JobSpec) -> &'a str {
        match found {
            _ if spec.queue != DEFAULT_QUEUE => &spec.queue,
            Some(Found::Live(job)) if job.meta == object.meta && job.source == object.source => {
                &job.spec.queue
            }
            _ => self.home_of(&object.meta.namespace, spec),
        }
    }

    fn at_home(&self, found: Option<Found>, object: &Object, spec: &Shared<JobSpec>) -> Shared<JobSpec> {
        let queue = self.queue_for(found, object, spec);
        if queue == spec.queue {
            spec.clone()
        } else {
            JobSpec { queue: queue.into(), ..JobSpec::clone(spec) }.into()
        }
    }

    fn create_job(
        &mut self,
        key: Key,
        object: &Object,
        spec: &Shared<JobSpec>,
        author: Author,
    ) -> Result<Receipt, Rejection> {
        let awaited = self.awaited_by(&key, spec)?;
        if author.caller.is_tenant {
            self.check_given(&key, spec, None)?;
        }
        self.check_admits(&spec.queue, &key, author.caller.name)?;
        self.check_reservation(&key, spec)?;
        spec.tiers().try_for_each(|tier| self.check_tier(&key, tier))?;
        let (priority, never_preempts) = self.priority_of(&key, spec)?;
        self.check_priority(&spec.queue, priority)?;
        self.check_grace(spec)?;
        self.ensure_namespace(&key.scope);

        let id = JobId(self.next_uid());
        let revision = self.announce(key, id.0, Effect::Created);
        let phase = if spec.suspend { Phase::Suspended } else { Phase::Queued };
        let mut job = Job {
            policy: self.claimant(&object.meta, &object.source, None),
            id,
            meta: object.meta.clone(),
            source: object.source.clone(),
            spec: spec.clone(),
            revision,
            generation: 1,
            submitted: self.now,
            submitted_by: author.caller.name.into(),
            edited: revision,
            priority,
            never_preempts,
            status: JobStatus {
                waiting_since: self.now,
                awaited,
                phase: phase.into(),
                progress: vec![Progress::default(); spec.roles.len()],
                ..JobStatus::default()
            },
            ..Job::default()
        };
        author.sign(&mut job);
        job.copies = self.copies_for(&job, Occasion::NewPolicy);
        job.spec = multiplied(spec, 1, job.copies.len());
        self.index_job(job);
        self.events.push(Event::Job(id));
        Ok(receipt(Effect::Created, id.0, revision))
    }

    pub(crate) fn index_job(&mut self, mut job: Job) {
        self.jobs.share(&mut job);
        self.jobs.followers.extend(job.status.awaited.iter().map(|awaited| (awaited.job, job.id)));
        self.propagation.services.extend(job.spec.service.map(|_| job.id));
        self.count_job(&job.spec.queue, &job.submitted_by, job.count(|progress| progress.live) > 0, 1);
        if !job.status.deleted {
            self.jobs.names.insert_live(&job);
        }
        self.put_job(job);
    }

    /// Its own class's, else the highest of its roles' classes, else the default; and whether it never preempts.
    pub(crate) fn priority_of(&self, key: &Key, spec: &JobSpec) -> Result<(i32, bool), Rejection> {
        let class_named = |name: &String| {
            let missing =
                || Rejection::Dangling { key: key.clone(), missing: Key::global(Kind::PriorityClass, name) };
            self.priority_class(name).ok_or_else(missing)
        };
        let named = classes(spec).take(if spec.priority_class.is_empty() { usize::MAX } else { 1 });
        let found = named.filter(|name| !name.is_empty()).map(class_named).collect::<Result<Vec<_>, _>>()?;
        let class = found.into_iter().max_by_key(|class| class.value).or_else(|| self.default_class());
        let class = class.copied().unwrap_or_default();
        Ok((class.value, class.never_preempts || spec.never_preempts))
    }

    fn update_job(
        &mut self,
        id: JobId,
        key: Key,
        object: &Object,
        spec: &Shared<JobSpec>,
        author: Author,
    ) -> Result<Receipt, Rejection> {
        let job = self.job(id).ok_or_else(|| Rejection::NotFound(key.clone()))?;
        check_update(job, &key, object, spec)?;
        if author.caller.is_tenant {
            self.check_given(&key, spec, Some(job))?;
        }
        if spec.queue != job.spec.queue || spec.roles.iter().any(|role| role.grace > job.grace()) {
            self.check_grace(spec)?;
        }
        if spec.queue != job.spec.queue {
            self.check_admits(&spec.queue, &key, &job.submitted_by)?;
        }
        if (&spec.queue, &spec.reservation) != (&job.spec.queue, &job.spec.reservation) {
            self.check_reservation(&key, spec)?;
        }
        let mut new_tiers = spec.tiers().filter(|tier| job.spec.tiers().all(|old| old != *tier));
        new_tiers.try_for_each(|tier| self.check_tier(&key, tier))?;
        // A class may have been deleted or changed since; that touches no job that does not name it anew.
        let is_as_before =
            classes(spec).eq(classes(&job.spec)) && spec.never_preempts == job.spec.never_preempts;
        let (priority, never_preempts) =
            if is_as_before { (job.priority, job.never_preempts) } else { self.priority_of(&key, spec)? };
        if (priority, &spec.queue) != (job.priority, &job.spec.queue) {
            self.check_priority(&spec.queue, priority)?;
        }

        self.with_job(id, |state, job| {
            state.jobs.unshare(job);
            let old = std::mem::replace(&mut job.spec, spec.clone());
            (job.meta, job.source, job.priority) = (object.meta.clone(), object.source.clone(), priority);
            (job.never_preempts, job.edited) = (never_preempts, state.revision + 1);
            author.sign(job);
            state.jobs.share(job);
            let claimant = state.claimant(&job.meta, &job.source, job.policy.as_ref());
            if old != job.spec {
                state.follow_spec(job, &old);
            }
            if claimant != job.policy {
                state.obey_policy(job, claimant);
            }
        });
        Ok(receipt(Effect::Updated, id.0, self.revision))
    }

    /// The job's spec has just taken the place of `old`.
    fn follow_spec(&mut self, job: &mut Job, old: &JobSpec) {
        let spec = job.spec.clone();
        job.generation += 1;
        job.status.progress.resize(spec.roles.len(), Progress::default());
        self.drop_holds(job.id);
        let running = job.count(|progress| progress.live) > 0;
        self.count_job(&spec.queue, &job.submitted_by, running, 1);
        self.count_job(&old.queue, &job.submitted_by, running, -1);
        if (old.gang || spec.gang) && job.count(|progress| progress.live) == 0 {
            start_afresh(job);
        }
        match old.service.and(old.roles.first()) {
            Some(role) => {
                self.begin_edition(job, role);
                self.resize_service(job);
            }
            None => self.stop_surplus(job),
        }
        match (old.suspend, spec.suspend) {
            (false, true) => self.suspend(job),
            (true, false) => self.resume(job),
            _ => {}
        }
    }

    /// Stops the tasks that a role no longer has room for, highest index first.
    fn stop_surplus(&mut self, job: &mut Job) {
        let spec = job.spec.clone();
        for (position, role) in (0..).zip(&spec.roles) {
            let staying = self.tasks_of(job.id).filter(|task| task.is_staying());
            let mut tasks: Vec<_> =
                staying.filter(|task| task.role == position).map(|task| (task.index, task.id)).collect();
            tasks.sort_by_key(|task| Reverse(*task));
            let excess = tasks.len().saturating_sub(role.replicas as usize);
            for (rank, (index, task)) in tasks.into_iter().enumerate() {
                if rank < excess || index >= role.total() {
                    self.stop_task(job, task, Outcome::Stopped);
                }
            }
        }
    }
}

fn classes(spec: &JobSpec) -> impl Iterator<Item = &String> {
    std::iter::once(&spec.priority_class).chain(spec.roles.iter().map(|role| &role.priority_class))
}

/// While it has tasks, a job may change only in ways that leave those tasks what they are.
fn check_update(job: &Job, key: &Key, object: &Object, new: &JobSpec) -> Result<(), Rejection> {
    let kind_of = |source: &gangway_model::Source| format!("{} {}", source.api_version, source.kind);
    let (existing, applied) = (kind_of(&job.source), kind_of(&object.source));
    let old = &*job.spec;
    let form = |spec: &JobSpec| (spec.group.is_some(), spec.service.is_some());
    if form(old) != form(new) || (existing != applied && old.group.is_none()) {
        return Err(Rejection::OtherKind { key: key.clone(), existing, applied });
    }
    if old.after != new.after {
        return Err(Rejection::PrerequisitesFixed(key.clone()));
    }
    // A group's members may come late.
    let roles_differ = |same: fn(&Role, &Role) -> bool| {
        (old.roles.len() != new.roles.len() && old.group.is_none())
            || old.roles.iter().zip(&new.roles).any(|(old, new)| !same(old, new))
    };
    if job.status.next_run > 0 && roles_differ(|old, new| old.name == new.name) {
        return Err(Rejection::RolesFixed(key.clone()));
    }
    if job.count(|progress| progress.live) == 0 {
        return Ok(());
    }
    let fixed = [
        ("queue", old.queue != new.queue),
        ("reservation", old.reservation != new.reservation),
        // It may be on room that it was lent only because it would make way.
        ("readiness to be evicted", (new.protected && !old.protected) || (old.revocable && !new.revocable)),
        ("minimum", old.gang != new.gang || old.minimum != new.minimum),
        ("minimum", roles_differ(|old, new| old.minimum == new.minimum)),
        // Its agents may be out of reach, and act on what they were told.
        ("stop-and-move rule", old.stop_after() != new.stop_after()),
        ("network topology", old.closeness != new.closeness),
        ("time limit", old.time_limit != new.time_limit || old.deadline != new.deadline),
    ];
    // A service replaces its tasks instead.
    let of_tasks = [
        (
            "requests",
            roles_differ(|old, new| (&old.request, old.memory_limit) == (&new.request, new.memory_limit)),
        ),
        ("requests", roles_differ(|old, new| (old.share, old.pinning) == (new.share, new.pinning))),
        ("network topology", roles_differ(|old, new| old.partitions == new.partitions)),
        (
            "constraints",
            roles_differ(|old, new| (&old.constraints, &old.company) == (&new.constraints, &new.company)),
        ),
        ("templates", roles_differ(|old, new| (&old.template, &old.ports) == (&new.template, &new.ports))),
    ];
    let of_tasks = of_tasks.into_iter().filter(|_| old.service.is_none());
    match fixed.into_iter().chain(of_tasks).find(|(_, changed)| *changed) {
        Some((what, _)) => Err(Rejection::Placed { key: key.clone(), what }),
        None => Ok(()),
    }
}
