//! Checks each job against its own tasks.

use std::collections::BTreeSet;

use gangway_model::{Job, Phase, Task, TaskStage};

use super::Violation;
use crate::State;

pub(super) fn check(state: &State, violations: &mut Vec<Violation>) {
    for job in state.jobs() {
        let tasks: Vec<_> = state.tasks_of(job.id).collect();
        let live: Vec<_> = tasks.iter().copied().filter(|task| task.is_live()).collect();
        violations
            .extend(inconsistency(job, &tasks, &live).map(|what| Violation::JobWrong { job: job.id, what }));

        let mut slots = BTreeSet::new();
        let doubles = live.iter().filter(|task| !slots.insert((task.edition, task.role, task.index)));
        violations.extend(doubles.map(|task| Violation::SecondCopy(task.id)));
        let is_open =
            state.booking(&job.spec.reservation).is_some_and(|booked| booked.booking.stage().is_open());
        if !job.spec.reservation.is_empty() && !is_open && live.iter().any(|task| !task.is_told_to_stop()) {
            violations.push(Violation::JobWrong { job: job.id, what: "it runs outside its reservation" });
        }
        if job.spec.gang && !live.is_empty() {
            check_gang(job, &tasks, &live, violations);
        }
    }

    let live = state.jobs().filter(|job| !job.status.deleted).map(|job| (job.key(), job.id));
    let finished = state.finished().filter(|job| !job.deleted).map(|job| (job.key.clone(), job.id));
    let mut unclaimed: BTreeSet<_> = state.jobs.names.keys().collect();
    for (key, id) in live.chain(finished) {
        if !unclaimed.remove(&key) || state.find_job(&key).map(|found| found.id()) != Some(id) {
            violations.push(Violation::NameWrong(key));
        }
    }
    violations.extend(unclaimed.into_iter().map(Violation::NameWrong));
}

fn check_gang(job: &Job, tasks: &[&Task], live: &[&Task], violations: &mut Vec<Violation>) {
    if live.iter().any(|task| task.attempt != job.status.attempt || task.cluster != job.status.cluster) {
        violations.push(Violation::SplitGang(job.id));
    }
    let of_attempt = || tasks.iter().filter(|task| task.attempt == job.status.attempt);
    let founders = || of_attempt().filter(|task| task.allocation == job.status.allocation);
    let short = |(position, minimum): (u32, u32)| {
        founders().filter(|task| task.role == position).count() < minimum as usize
    };
    let mut minimums = (0..).zip(job.spec.roles.iter().map(|role| role.minimum));
    if founders().count() < job.spec.minimum as usize || minimums.any(short) {
        violations.push(Violation::PartialGang(job.id));
    }
    let waiting = founders().any(|task| task.stage() < TaskStage::Released);
    if waiting && of_attempt().any(|task| task.start.is_some() || task.stage() == TaskStage::Released) {
        violations.push(Violation::EarlyRelease(job.id));
    }
}

fn inconsistency(job: &Job, tasks: &[&Task], live: &[&Task]) -> Option<&'static str> {
    let status = &job.status;
    let running = live.iter().filter(|task| task.stage() == TaskStage::Running).count();
    let phase_fits = match status.phase() {
        Phase::Queued | Phase::Suspended => live.is_empty(),
        Phase::Starting => !live.is_empty() && running == 0,
        Phase::Running => running > 0,
        Phase::Stopping => {
            !live.is_empty()
                && (status.linger_until.is_some() || live.iter().all(|task| task.is_told_to_stop()))
        }
        Phase::Unknown | Phase::Succeeded | Phase::Failed | Phase::Cancelled => false,
    };
    let roles_add_up = (0..).zip(&status.progress).all(|(position, progress)| {
        let of_role = || live.iter().filter(|task| task.role == position);
        let count = |is: &dyn Fn(&Task) -> bool| of_role().filter(|task| is(task)).count() as u32;
        let current = count(&|task| task.edition == status.edition);
        let counts = [current, progress.succeeded, progress.failed];
        let accounted = counts.into_iter().map(u64::from).sum::<u64>() + progress.again.len() as u64;
        count(&|_| true) == progress.live
            && count(&|task| task.stage() == TaskStage::Running) == progress.running
            && count(&|task| task.unready) == progress.unready
            && count(&|task| task.held) == progress.held
            && count(&|task| job.retired.contains_key(&task.edition)) == progress.outdated
            && count(&|task| task.edition == status.edition && progress.again.contains_key(&task.index)) == 0
            && current + progress.outdated == progress.live
            && accounted == u64::from(progress.next_index)
    });
    let checks = [
        (
            status.awaited.is_empty() || tasks.is_empty(),
            "it has had tasks before the jobs that it comes after have ended",
        ),
        (phase_fits, "its phase does not fit its tasks"),
        (roles_add_up && status.progress.len() == job.spec.roles.len(), "its counts differ from its tasks"),
        (tasks.len() - live.len() == status.ended_runs as usize, "its count of ended runs is wrong"),
    ];
    checks.into_iter().find(|(holds, _)| !holds).map(|(_, what)| what)
}
