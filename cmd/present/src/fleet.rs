//! Clusters and nodes: how they stand, as rows and as JSON.

use gangway_model::{Cordon, Pool, Resource, Resources, Timestamp};
use gangway_net::api::{ClusterView, NodeView, Occupancy};
use serde_json::{Value, json};

use super::json::{amounts, time};
use super::tables::Row;
use super::words::{self, count};
use super::{devices, network};

/// The words that hold, the gravest first. There is at least one.
pub fn node_status(view: &NodeView) -> Vec<String> {
    let (node, spec) = (&view.node, &view.node.spec);
    let contact = match spec.unavailable.as_str() {
        _ if view.silent => Some("Silent".into()),
        _ if view.disconnected => Some("Disconnected".into()),
        _ if spec.unreachable => Some("Unreachable".into()),
        "" => spec.unschedulable.then(|| "Unschedulable".into()),
        why => Some(why.split_whitespace().map(words::capitalized).collect()),
    };
    let by_the_hub = [
        node.quarantine.as_ref().map(|_| "Quarantined"),
        cordon_in_force(view).map(|cordon| cordon_status(cordon, view.occupancy)),
        (!spec.pool.is_empty()).then_some("Placeholder"),
    ];
    or_ready(contact.into_iter().chain(by_the_hub.into_iter().flatten().map(Into::into)))
}

/// Likewise.
pub fn cluster_status(view: &ClusterView) -> Vec<String> {
    let contact = match view.agents {
        0 => Some("NoAgents"),
        all => (view.silent_agents == all).then_some("Silent"),
    };
    let cordon = view.cordon.map(|cordon| cordon_status(cordon, view.occupancy));
    or_ready(contact.into_iter().chain(cordon).map(Into::into))
}

fn or_ready(words: impl Iterator<Item = String>) -> Vec<String> {
    Some(words.collect::<Vec<_>>()).filter(|words| !words.is_empty()).unwrap_or_else(|| vec!["Ready".into()])
}

/// The node's own or its cluster's, whichever evicts first.
fn cordon_in_force(view: &NodeView) -> Option<Cordon> {
    let cordons = view.node.cordon.into_iter().chain(view.cluster_cordon);
    cordons.min_by_key(|cordon| cordon.drain_by.unwrap_or(Timestamp::MAX))
}

fn cordon_status(cordon: Cordon, tasks: Occupancy) -> &'static str {
    match (cordon.drain_by, tasks.live) {
        (None, _) => "Cordoned",
        (Some(_), 0) => "Drained",
        (Some(_), _) => "Draining",
    }
}

/// What its status does not tell.
pub fn node_reasons(view: &NodeView) -> Vec<String> {
    let quarantine = view.node.quarantine.as_ref();
    let overfull = view.used.iter().filter(|(resource, used)| *used > view.node.spec.capacity.get(resource));
    let overfull = overfull.map(|(resource, used)| {
        let [has, used] = [view.node.spec.capacity.get(resource), used].map(|it| words::amount(resource, it));
        format!("it reports {has} {resource}, and {used} are in use")
    });
    let reasons = [
        quarantine.map(|it| format!("quarantined until {}: {}", words::date(it.until), it.reason)),
        view.cluster_cordon.map(|_| "its cluster is cordoned".into()),
    ];
    reasons
        .into_iter()
        .flatten()
        .chain(of_tasks(cordon_in_force(view), view.occupancy))
        .chain(overfull)
        .collect()
}

/// Likewise.
pub fn cluster_reasons(view: &ClusterView) -> Vec<String> {
    let closed = [
        (view.unreachable_nodes, "unreachable"),
        (view.quarantined_nodes, "quarantined"),
        (view.cordoned_nodes, "cordoned"),
    ];
    let closed = closed.into_iter().filter(|(nodes, _)| *nodes > 0);
    let closed = closed.map(|(nodes, how)| format!("{} {how}", count(nodes, "node")));
    of_tasks(view.cordon, view.occupancy).chain(closed).collect()
}

fn of_tasks(
    cordon: Option<Cordon>,
    Occupancy { live, strays, .. }: Occupancy,
) -> impl Iterator<Item = String> {
    let drain = cordon.filter(|_| live > 0).and_then(|cordon| match (cordon.drain_by?, cordon.evicted) {
        (_, true) => Some(format!("{} evicted, and yet to stop", count(live, "task"))),
        (due, false) => Some(format!("{} may run until {}", count(live, "task"), words::date(due))),
    });
    drain
        .into_iter()
        .chain((strays > 0).then(|| format!("{} given up, and perhaps still running", count(strays, "task"))))
}

/// How many of the pool's nodes have tasks, and what those use.
pub fn pool_use(view: &ClusterView, pool: &Pool) -> (u32, Resources) {
    view.pools.get(pool.name()).map(|it| (it.nodes, it.used.clone())).unwrap_or_default()
}

pub fn cluster_row(view: &ClusterView) -> (Row, Row) {
    let (meta, spec) = (&view.stored.object.meta, view.spec());
    let mut row = vec![
        ("NAME", meta.name.clone()),
        ("STATUS", words::list(cluster_status(view))),
        ("AGENTS", format!("{}/{}", view.agents.saturating_sub(view.silent_agents), view.agents)),
        ("NODES", view.nodes.to_string()),
    ];
    row.extend(usage(&view.used, &view.capacity));
    let pools =
        spec.pools.iter().map(|it| format!("{}={}/{}", it.name(), pool_use(view, it).0, it.max_nodes));
    row.extend([("POOLS", words::list(pools)), ("REASON", cluster_reasons(view).join("; "))]);
    let taints = words::list(spec.taints.iter().map(words::taint));
    (row, vec![("TAINTS", taints), ("LABELS", words::pairs(&meta.labels))])
}

pub fn node_row(view: &NodeView) -> (Row, Row) {
    let spec = &view.node.spec;
    let mut row = vec![
        ("NAME", spec.name.clone()),
        ("CLUSTER", view.node.cluster.clone()),
        ("STATUS", words::list(node_status(view))),
    ];
    row.extend(usage(&view.used, &spec.capacity));
    row.push(("REASON", node_reasons(view).join("; ")));
    let wide = vec![
        ("AGENT", view.agent_name.clone()),
        ("DOMAIN", words::optional(view.domains.first().map(|domain| &domain.name))),
        ("TAINTS", words::list(spec.taints.iter().map(words::taint))),
        ("LABELS", words::pairs(&spec.labels)),
    ];
    (row, wide)
}

pub fn usage(used: &Resources, capacity: &Resources) -> [(&'static str, String); 4] {
    [("CPU", Resource::Cpu), ("MEMORY", Resource::Memory), ("GPUS", Resource::Gpu), ("TASKS", Resource::Pods)]
        .map(|(heading, resource)| (heading, words::share(&resource, used, capacity)))
}

/// Scripts rely on these names: a field may be added, but never changed.
pub fn cluster_json(view: &ClusterView) -> Value {
    let spec = view.spec();
    let pools = spec.pools.iter().map(|pool| {
        let (nodes, used) = pool_use(view, pool);
        json!({
            "name": pool.name(),
            "maxNodes": pool.max_nodes,
            "nodesInUse": nodes,
            "nodeCapacity": amounts(&pool.node.capacity),
            "used": amounts(&used),
        })
    });
    json!({
        "status": cluster_status(view)[0],
        "agents": view.agents,
        "silentAgents": view.silent_agents,
        "nodes": view.nodes,
        "unreachableNodes": view.unreachable_nodes,
        "quarantinedNodes": view.quarantined_nodes,
        "cordonedNodes": view.cordoned_nodes,
        "capacity": amounts(&view.capacity),
        "used": amounts(&view.used),
        "free": free_json(&view.free, &view.capacity),
        "tasks": tasks_json(view.occupancy),
        "cordon": view.cordon.map(cordon_json),
        "taints": spec.taints.iter().map(words::taint).collect::<Value>(),
        "pools": pools.collect::<Value>(),
    })
}

/// Likewise.
pub fn node_json(view: &NodeView) -> Value {
    let (node, spec) = (&view.node, &view.node.spec);
    json!({
        "name": spec.name,
        "cluster": node.cluster,
        "agent": view.agent_name,
        "status": node_status(view)[0],
        "unavailable": spec.unavailable,
        "unreachable": spec.unreachable,
        "pool": Some(&spec.pool).filter(|pool| !pool.is_empty()),
        "labels": spec.labels,
        "taints": spec.taints.iter().map(words::taint).collect::<Value>(),
        "capacity": amounts(&spec.capacity),
        "used": amounts(&view.used),
        "free": free_json(&view.free, &spec.capacity),
        "tasks": tasks_json(view.occupancy),
        "cordon": node.cordon.map(cordon_json),
        "clusterCordon": view.cluster_cordon.map(cordon_json),
        "quarantine": node.quarantine.as_ref().map(|it| json!({ "until": time(it.until), "reason": it.reason })),
        "faults": view.faults,
        "domains": view.domains.iter().map(network::domain_json).collect::<Value>(),
        "devices": devices::Stock::of(view).iter().map(devices::Stock::own_json).collect::<Value>(),
        "cells": spec.cells.iter().map(|cell| json!({ "index": cell.index, "cpus": cell.cpus })).collect::<Value>(),
        "pinned": view.pinned,
        "numaPolicy": spec.numa_policy().word(),
        "sharingPlugin": words::lower(spec.sharing.plugin()),
        "isolation": words::lower(spec.sharing.isolation()),
    })
}

/// With a zero for what is used up.
pub fn free_json(free: &Resources, capacity: &Resources) -> Value {
    let free = amounts(free);
    capacity
        .iter()
        .map(|(resource, _)| (resource.name(), free.get(resource.name()).cloned().unwrap_or(0.into())))
        .collect()
}

fn tasks_json(tasks: Occupancy) -> Value {
    json!({ "live": tasks.live, "outOfReach": tasks.out_of_reach, "givenUp": tasks.strays })
}

fn cordon_json(cordon: Cordon) -> Value {
    json!({ "since": time(cordon.since), "drainBy": cordon.drain_by.map(time) })
}

#[cfg(test)]
mod tests {
    use gangway_model::Quarantine;

    use super::*;

    #[test]
    fn a_node_that_takes_no_work_says_why_unless_its_agent_is_away() {
        let mut view = NodeView::default();
        view.node.spec.unavailable = "observed only".into();
        assert_eq!(node_status(&view), ["ObservedOnly"]);
        assert_eq!(node_status(&NodeView { disconnected: true, ..view }), ["Disconnected"]);
    }

    #[test]
    fn a_node_shows_all_that_closes_it_and_the_earlier_of_two_deadlines() {
        let drain = |by| Some(Cordon { drain_by: Some(Timestamp(by)), ..Cordon::default() });
        let mut view = NodeView { cluster_cordon: drain(60_000_000), ..NodeView::default() };
        (view.node.spec.unreachable, view.node.cordon, view.occupancy.live) = (true, drain(120_000_000), 2);
        view.node.quarantine = Some(Quarantine { until: Timestamp(1_000_000), reason: "no driver".into() });
        assert_eq!(node_status(&view), ["Unreachable", "Quarantined", "Draining"]);
        let reasons = [
            "quarantined until 1970-01-01T00:00:01Z: no driver",
            "its cluster is cordoned",
            "2 tasks may run until 1970-01-01T00:01:00Z",
        ];
        assert_eq!(node_reasons(&view), reasons);
    }
}
