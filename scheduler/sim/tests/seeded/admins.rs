//! What admins do to the fleet, and the policies that span it.

use fastrand::Rng;
use gangway_model::command::Operation;
use gangway_model::object::Spec;
use gangway_model::*;
use gangway_state::State;
use gangway_state::testing::object;

use crate::users::apply;

const CLUSTERS: [&str; 2] = ["east", "west"];
/// Every node has this label, with its position among its agent's nodes.
pub const POSITION: &str = "position";

pub fn next(state: &State, rng: &mut Rng) -> Option<Operation> {
    let node = &rng.choice(state.nodes().collect::<Vec<_>>())?.node;
    let place = match rng.bool() {
        true => node.key(),
        false => Key::global(Kind::Cluster, &node.cluster),
    };
    let name = format!("policy-{}", rng.u8(..2));
    Some(match rng.u8(..16) {
        0..4 => apply(object(&name, Spec::Propagation(random_policy(rng)))),
        4..6 => apply(object(&name, Spec::Ladder(random_ladder(rng)))),
        6 => delete(Key::new(rng.choice([Kind::Propagation, Kind::Ladder])?, DEFAULT_NAMESPACE, &name)),
        7 => {
            let effect = rng.choice([TaintEffect::NoSchedule, TaintEffect::NoExecute])?.into();
            let taints = rng.bool().then(|| Taint { key: "odd".into(), effect, ..Taint::default() });
            apply(object(
                &node.cluster,
                Spec::Cluster(ClusterSpec { taints: Vec::from_iter(taints), ..Default::default() }),
            ))
        }
        8 => tend(Measure::Cordon, place, Span::ZERO),
        9 | 10 => tend(Measure::Drain, place, Span::seconds(rng.u64(..30))),
        11..14 => tend(Measure::Uncordon, place, Span::ZERO),
        _ => tend(Measure::DeclareLost, place, Span::ZERO),
    })
}

/// Undoes all that could keep a job from ever finishing.
pub fn reopen(state: &State) -> Vec<Operation> {
    let closed = state.nodes().map(|ledger| &ledger.node).filter(|node| node.check_open().is_err());
    let closed = closed.filter(|node| node.cordon.is_some() || node.spec.labels[POSITION] == "0");
    let nodes = closed.map(|node| node.key());
    let clusters = CLUSTERS.into_iter().filter(|name| state.cordon_of(name).is_some());
    let places = nodes.chain(clusters.map(|name| Key::global(Kind::Cluster, name)));
    let policies = state.objects(Kind::Propagation).chain(state.objects(Kind::Ladder));
    let tainted = state.clusters().filter(|cluster| !cluster.taints.is_empty());
    places
        .map(|place| tend(Measure::Uncordon, place, Span::ZERO))
        .chain(policies.map(|stored| delete(stored.object.key())))
        .chain(tainted.map(|cluster| apply(object(cluster.name(), Spec::Cluster(ClusterSpec::default())))))
        .collect()
}

fn tend(measure: Measure, place: Key, deadline: Span) -> Operation {
    Operation::Tend(Tend { measure: measure.into(), targets: vec![place], deadline })
}

fn delete(key: Key) -> Operation {
    Operation::Delete(Delete { targets: vec![key.into()] })
}

fn random_policy(rng: &mut Rng) -> PropagationSpec {
    let only = |name: &str| ClusterSelector { names: vec![name.into()], ..ClusterSelector::default() };
    let mut order = CLUSTERS;
    rng.shuffle(&mut order);
    let whole = ClusterSpread { field: "cluster".into(), min_groups: 1, max_groups: 1, ..Default::default() };
    let failover = Failover {
        toleration: Span::seconds(rng.u64(1..20)),
        purge: rng.i32(0..3),
        grace: Span::seconds(rng.u64(..60)),
    };
    let groups = order.iter().take(rng.usize(..3));
    PropagationSpec {
        selectors: vec![JobSelector::default()],
        priority: rng.i32(0..2),
        preempts: rng.bool(),
        groups: groups.map(|name| ClusterGroup { name: (*name).into(), clusters: only(name) }).collect(),
        spread: Vec::from_iter((rng.u8(..4) == 0).then_some(whole)),
        division: rng.i32(0..4),
        weights: CLUSTERS.map(|name| ClusterWeight { clusters: only(name), weight: rng.u32(..3) }).into(),
        failover: rng.bool().then_some(failover),
        reschedule_limit: rng.bool().then_some(2),
        ..PropagationSpec::default()
    }
}

fn random_ladder(rng: &mut Rng) -> LadderSpec {
    let mut unit = |position: &str| Unit {
        node_selector: [(POSITION.into(), position.into())].into(),
        max_tasks: rng.bool().then(|| rng.u32(1..8)),
        ..Unit::default()
    };
    LadderSpec {
        units: vec![unit("1"), unit("0")],
        counts_terminating: rng.bool(),
        preempts_first: rng.bool(),
        insistence: rng.i32(0..4),
        timeout: Span::seconds(rng.u64(1..30)),
        ..LadderSpec::default()
    }
}
