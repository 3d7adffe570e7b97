//! What users and admins ask for.

use fastrand::Rng;
use gangway_model::command::Operation;
use gangway_model::object::Spec;
use gangway_model::{
    Apply, Command, Delete, Goal, JobSpec, Key, Kind, Object, Packing, QueueOrder, QueueSpec, Reaction,
    RequestKey, ReservationSpec, Role, Simulation, Span, Steer, Timestamp, Verb,
};
use gangway_state::State;
use gangway_state::testing::*;

use crate::hardware;

/// Every job fits on one node of this size, and under every cap.
pub const NODE: &str = "cpu=8 nvidia.com/gpu=4";

const QUEUES: [&str; 3] = ["default", "capped", "weighted"];
const PRIORITY_CLASSES: [&str; 3] = ["", "p1", "p2"];

/// What the jobs refer to.
pub fn set_up(hub: &mut TestHub, rng: &mut Rng) {
    for object in
        [queue("capped", "", "cpu=12"), weighted_queue(rng), class(1), class(2), hardware::topology()]
    {
        hub.apply(object).unwrap();
    }
}

#[derive(Default)]
pub struct Users {
    /// Any of them may be sent again.
    sent: Vec<Command>,
    /// Otherwise the fleet stays open, and no policy spans it.
    pub have_admins: bool,
}

impl Users {
    pub fn next(&mut self, state: &State, now: Timestamp, rng: &mut Rng) -> Option<Command> {
        let some_job = rng.choice(state.jobs().collect::<Vec<_>>());
        let operation = match rng.u8(..if self.have_admins { 34 } else { 26 }) {
            26.. => crate::admins::next(state, rng)?,
            0..10 => apply(job(&format!("job-{}", self.sent.len()), standing(random_job(rng), state, rng))),
            20 | 21 => {
                apply(job(&format!("service-{}", self.sent.len()), standing(random_service(rng), state, rng)))
            }
            22 => apply(weighted_queue(rng)),
            23 | 24 => apply(object(
                &format!("booking-{}", rng.u8(..3)),
                Spec::Reservation(random_booking(now, rng)),
            )),
            25 => Operation::Delete(Delete {
                targets: vec![Key::global(Kind::Reservation, &format!("booking-{}", rng.u8(..3))).into()],
            }),
            10..13 => return rng.choice(&self.sent).cloned(),
            13 | 14 => steer(rng.choice([Verb::Cancel, Verb::Suspend, Verb::Resume])?, some_job?.key()),
            15 => Operation::Delete(Delete { targets: vec![some_job?.key().into()] }),
            16 => {
                let (live, mut spec) = (some_job?, JobSpec::clone(&some_job?.spec));
                spec.roles[0].replicas = rng.u32(spec.roles[0].minimum.max(1)..=4);
                if spec.service.is_some() {
                    spec.roles[0].request = resources(&format!("cpu={}", rng.u32(1..=3)));
                }
                apply(Object { if_revision: Some(live.revision), ..job(&live.meta.name, spec) })
            }
            17 => apply(queue("capped", "", &format!("cpu={}", rng.u32(8..20)))),
            _ => {
                let node = &rng
                    .choice(state.nodes().filter(|on| state.is_silent(on.node.agent)).collect::<Vec<_>>())?
                    .node;
                Operation::Delete(Delete { targets: vec![node.key().into()] })
            }
        };
        let request_key = Some(RequestKey { issued: now, nonce: self.sent.len() as u64 });
        self.sent.push(Command { request_key, ..command(operation) });
        self.sent.last().cloned()
    }
}

pub fn steer(verb: Verb, job: Key) -> Operation {
    Operation::Steer(Steer { verb: verb.into(), targets: vec![job.into()] })
}

pub fn apply(object: Object) -> Operation {
    Operation::Apply(Apply { objects: vec![object] })
}

fn random_job(rng: &mut Rng) -> JobSpec {
    let mut spec = match rng.u8(..5) {
        4 => gang([role("worker", 2, "cpu=3"), after("worker", 2, role("launcher", 1, "cpu=2"))]),
        0 => batch(rng.u32(1..=3), rng.u32(1..=4), "cpu=3 nvidia.com/gpu=1"),
        1 => gang([Role { minimum: 2, ..role("worker", 3, "cpu=4") }]),
        2 => gang([role("master", 1, "cpu=2"), role("worker", 2, "cpu=3 nvidia.com/gpu=2")]),
        _ => gang([role("worker", rng.u32(1..=4), "cpu=2 nvidia.com/gpu=1")]),
    };
    let reactions = [
        Reaction::StayFailed,
        Reaction::RestartInPlace,
        Reaction::ReplaceTask,
        Reaction::RestartJob,
        Reaction::RestartRole,
        Reaction::FailJob,
    ];
    spec = reacting(spec, reactions[rng.usize(..reactions.len())], rng.u32(..3));
    let mut seconds = |most| Span::seconds(rng.u64(..most));
    spec.simulation = Simulation { runs_for: Some(seconds(60)), stops_in: seconds(15) };
    spec.roles.iter_mut().for_each(|role| role.grace = seconds(15));
    (spec.retry.backoff, spec.success.linger) = (seconds(5), seconds(5));
    let [time_limit, deadline, keep_for] = [60, 200, 30].map(seconds);
    let mut rarely = || rng.u8(..5) == 0;
    (spec.time_limit, spec.deadline, spec.keep_for) =
        (rarely().then_some(time_limit), rarely().then_some(deadline), rarely().then_some(keep_for));
    spec.success.at_once.extend(rarely().then(|| Goal { role: String::new(), count: 1 }));
    spec.set_packing([Packing::Spread, Packing::Binpack, Packing::Unspecified][rng.usize(..3)]);
    hardware::add_wishes(&mut spec, rng);
    spec
}

/// A Deployment. It runs until it is cancelled.
fn random_service(rng: &mut Rng) -> JobSpec {
    let surge = rng.u32(..2);
    let mut spec = service(rng.u32(1..=3), "cpu=2", surge, rng.u32(1 - surge..2));
    (spec.roles[0].grace, spec.simulation.stops_in) =
        (Span::seconds(rng.u64(..15)), Span::seconds(rng.u64(..15)));
    hardware::add_wishes(&mut spec, rng);
    spec
}

/// Gives the job its place among the others.
fn standing(mut spec: JobSpec, state: &State, rng: &mut Rng) -> JobSpec {
    spec.queue = QUEUES[rng.usize(..QUEUES.len())].into();
    spec.priority_class = PRIORITY_CLASSES[rng.usize(..PRIORITY_CLASSES.len())].into();
    (spec.protected, spec.never_preempts) = (rng.u8(..5) == 0, rng.u8(..8) == 0);
    if rng.bool() {
        (spec.on_disconnect, spec.disconnect_after) = (rng.i32(1..4), Some(Span::seconds(rng.u64(10..60))));
    }
    spec.reschedule_limit = (rng.u8(..3) == 0).then_some(1);
    let bookings: Vec<_> = state.bookings().filter(|booked| !booked.booking.stage().is_past()).collect();
    if let Some(booked) = rng.choice(bookings).filter(|_| rng.bool()) {
        (spec.queue, spec.reservation) = (booked.spec.queue.clone(), booked.booking.name.clone());
    }
    spec
}

fn weighted_queue(rng: &mut Rng) -> Object {
    let order = [QueueOrder::Backfill, QueueOrder::Strict, QueueOrder::Skip][rng.usize(..3)];
    let deserved = resources(if rng.u8(..3) == 0 { "cpu=10" } else { "" });
    queue_with(
        "weighted",
        QueueSpec { weight: rng.u32(1..=4), order: order.into(), deserved, ..QueueSpec::default() },
    )
}

/// It is over within minutes, even if it comes again.
fn random_booking(now: Timestamp, rng: &mut Rng) -> ReservationSpec {
    let (start, duration) = (now + Span::seconds(rng.u64(..60)), Span::seconds(rng.u64(20..200)));
    let every = (rng.u8(..4) == 0).then_some(duration + Span::minutes(1));
    ReservationSpec {
        queue: QUEUES[rng.usize(..QUEUES.len())].into(),
        every,
        until: every.map(|_| start + Span::minutes(10)),
        lapse_after: (rng.u8(..4) == 0).then_some(Span::seconds(15)),
        ..reservation(start, duration, rng.u32(1..=2), NODE)
    }
}
