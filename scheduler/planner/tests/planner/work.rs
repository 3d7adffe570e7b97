//! The planner's cost follows what changed. These count its work; they never time it.

use gangway_model::command::Operation;
use gangway_model::{Apply, JobSpec, NodeSpec, Span};
use gangway_state::testing::*;

use crate::fleet::{Described, Fleet};

fn named_nodes(count: usize) -> impl Iterator<Item = NodeSpec> {
    (0..count).map(|number| {
        let name = format!("n{number}");
        NodeSpec { labels: [("kubernetes.io/hostname".into(), name.clone())].into(), ..node(&name, "cpu=8") }
    })
}

fn submit_many(fleet: &mut Fleet, count: usize, spec: impl Fn(usize) -> JobSpec) {
    let objects = (0..count).map(|number| job(&format!("many-{number}"), spec(number))).collect();
    fleet.run(Operation::Apply(Apply { objects })).unwrap();
}

#[test]
fn equal_nodes_are_looked_at_once() {
    let visited = |nodes| {
        let mut fleet = Fleet::with(named_nodes(nodes));
        fleet.submit("job", batch(100, 100, "cpu=1"));
        assert_eq!(fleet.schedule(), ["job"]);
        fleet.planner.work().groups_visited
    };
    assert_eq!(visited(2000), visited(20));
}

#[test]
fn blocked_jobs_of_one_shape_are_tried_once_and_not_again_for_room_that_cannot_help() {
    let mut fleet = Fleet::of(&["cpu=8"]);
    submit_many(&mut fleet, 1000, |_| gang([role("task", 1, "cpu=9")]));
    fleet.schedule();
    assert_eq!(fleet.planner.work().searches, 1);

    for number in 0..5 {
        let job = fleet.submit(&format!("small-{number}"), batch(1, 1, "cpu=1"));
        assert_eq!(fleet.schedule().len(), 1);
        fleet.finish(job);
    }
    assert_eq!(fleet.planner.work().searches, 6);
    assert_eq!(fleet.stale_verdicts(), 0);
}

/// Each team runs a job on the one node that has GPUs, and waits with jobs of every size.
fn crowded_gpus(teams: usize, sizes: usize) -> Fleet {
    let mut fleet =
        Fleet::with([node("gpus", &format!("memory=1Gi nvidia.com/gpu={teams}")), node("cpus", "cpu=100")]);
    let objects = (0..teams).map(|team| queue(&format!("team-{team}"), "", "")).collect();
    fleet.run(Operation::Apply(Apply { objects })).unwrap();
    let of_team = |number: usize| {
        let request = format!("nvidia.com/gpu={}", 1 + (number / teams).saturating_sub(1));
        batch(1, 1, &request).in_queue(&format!("team-{}", number % teams))
    };
    submit_many(&mut fleet, teams * (1 + sizes), of_team);
    assert_eq!(fleet.schedule().len(), teams);
    fleet.schedule();
    fleet
}

#[test]
fn queues_that_wait_for_other_nodes_cost_a_job_nothing() {
    let mut fleet = crowded_gpus(20, 2);
    let before = fleet.planner.work();
    fleet.submit("apart", batch(10, 10, "cpu=2"));
    assert_eq!(fleet.schedule(), ["apart"]);
    let after = fleet.planner.work();
    assert_eq!((after.rivals_weighed, after.searches), (before.rivals_weighed, before.searches + 10));

    fleet.submit("beside", batch(1, 1, "memory=1Gi"));
    assert_eq!(fleet.schedule(), ["beside"]);
    assert_eq!(fleet.planner.work().rivals_weighed, after.rivals_weighed + 20);
}

#[test]
fn a_job_meets_blocked_queues_once_while_they_hold_nothing_and_then_only_the_first_few() {
    let mut fleet = crowded_gpus(50, 45);
    // With this, its queue comes after the others.
    fleet.submit("apart", batch(10, 10, "cpu=2"));
    fleet.schedule();
    let rivals_of = |fleet: &mut Fleet, name: &str| {
        let before = fleet.planner.work().rivals_weighed;
        fleet.submit(name, batch(1, 1, "memory=1Mi"));
        assert_eq!(fleet.schedule(), [name]);
        fleet.planner.work().rivals_weighed - before
    };
    assert_eq!([rivals_of(&mut fleet, "first"), rivals_of(&mut fleet, "second")], [50, 0]);

    fleet.wait(Span::minutes(10));
    fleet.schedule();
    assert_eq!([rivals_of(&mut fleet, "third"), rivals_of(&mut fleet, "fourth")], [16, 16]);
}

#[test]
fn only_what_a_job_asks_for_is_divided_among_the_queues_again() {
    let mut fleet = crowded_gpus(20, 2);
    fleet.submit("apart", batch(10, 10, "cpu=2"));
    fleet.wait(Span::minutes(10));
    fleet.schedule();
    fleet.submit("first", batch(1, 1, "memory=1Mi"));
    fleet.schedule();

    let before = fleet.planner.work().resources_divided;
    fleet.submit("second", batch(1, 1, "memory=1Mi"));
    let plan = fleet.plan(100);
    assert_eq!((plan.placements().count(), fleet.planner.work().resources_divided - before), (1, 1));
}

#[test]
fn thousands_of_lines_that_could_evict_nobody_are_not_tried_again() {
    let mut fleet = crowded_gpus(50, 45);
    fleet.wait(Span::seconds(1));
    let before = fleet.planner.work().verdicts_reused;
    fleet.submit("apart", batch(1, 1, "cpu=2"));
    assert_eq!(fleet.schedule(), ["apart"]);
    assert_eq!(fleet.planner.work().verdicts_reused, before);
}

#[test]
fn a_gang_counts_room_only_until_it_has_enough() {
    let visited = |nodes: usize| {
        let mut fleet = Fleet::with(named_nodes(nodes));
        for number in 0..nodes {
            let job = fleet.submit(&format!("odd-{number}"), batch(1, 1, &format!("cpu={}m", number + 1)));
            fleet.place(job, &[(0, &format!("n{number}"))]).unwrap();
        }
        fleet.submit("gang", gang([role("task", 4, "cpu=1")]));
        assert_eq!(fleet.schedule(), ["gang"]);
        fleet.planner.work().groups_visited
    };
    assert_eq!(visited(200), visited(20));
}

#[test]
fn the_watchdog_finds_and_counts_a_missed_wake_up() {
    let mut fleet = Fleet::of(&["cpu=8"]);
    fleet.apply(queue("default", "", "cpu=0")).unwrap();
    fleet.submit("job", batch(1, 1, "cpu=1"));
    fleet.schedule();

    let seen = fleet.events.len();
    fleet.apply(queue("default", "", "cpu=1")).unwrap();
    fleet.events.truncate(seen);
    assert_eq!(fleet.schedule(), [""; 0]);
    assert_eq!((fleet.stale_verdicts(), fleet.schedule()), (1, vec!["job".into()]));
}

#[test]
fn a_plan_stops_at_its_budget_and_the_next_goes_on() {
    let mut fleet = Fleet::of(&["cpu=100"]);
    submit_many(&mut fleet, 30, |_| batch(1, 1, "cpu=1"));
    let plan = fleet.plan(20);
    assert!(fleet.planner.next_work().is_some());
    assert_eq!((fleet.commit(plan).len(), fleet.schedule().len()), (20, 10));
}

#[test]
fn many_different_selectors_are_all_honoured() {
    let mut fleet = Fleet::with(named_nodes(100));
    submit_many(&mut fleet, 100, |number| {
        let mut spec = batch(1, 1, "cpu=1");
        spec.roles[0].constraints.node_selector =
            [("kubernetes.io/hostname".into(), format!("n{}", 99 - number))].into();
        spec
    });
    // The second plan finds the filters made anew, with the first still in flight.
    let plans = [fleet.plan(50), fleet.plan(50)];
    assert_eq!(plans.map(|plan| fleet.commit(plan).len()), [50, 50]);
    assert_eq!(fleet.nodes_of(fleet.named("many-7").unwrap()), ["n92"]);
}
