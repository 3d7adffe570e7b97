//! How the replica and the fleet stand at a scrape.

use std::collections::BTreeMap;
use std::time::Duration;

use gangway_model::{Kind, Phase, Resource, Resources, Timestamp};
use gangway_net::Error;
use gangway_net::api::{QueueShare, SharesRequest};
use gangway_state::State;
use prometheus::{GaugeVec, Opts, Registry, TextEncoder};
use tokio::time::Instant;

use super::{enrolled, registry, seconds};
use crate::context::Context;
use crate::errors::internal;
use crate::leader;
use crate::lock;

/// So many queues, and so many clusters, have series of their own: the first by name, which seldom changes.
const NAMED_MAX: usize = 200;
/// No name has parentheses.
const OTHERS: &str = "(others)";
const RESOURCES: [Resource; 3] = [Resource::Cpu, Resource::Memory, Resource::Gpu];
const PATIENCE: Duration = Duration::from_secs(5);

/// In Prometheus' text format. Only the leader tells of the fleet, so that nothing is counted three times.
pub async fn scrape(context: &Context) -> Result<String, Error> {
    let mut families = context.metrics.registry.gather();
    families.extend(of_replica(context).0.gather());
    if context.replica.leadership().borrow().leading {
        let (view, now, deadline) = (context.published.view(), context.now(), Instant::now() + PATIENCE);
        let queues = Names::of(&view.state, Kind::Queue);
        let shares = leader::shares(context, SharesRequest { paths: queues.0.clone() }, deadline).await;
        let of_fleet = move || {
            let gauges = Gauges(registry());
            gauges.of_queues(&view.state, &queues, now);
            gauges.of_shares(shares.into_iter().flat_map(|it| it.shares));
            gauges.of_clusters(&view.state);
            Ok(gauges.0.gather())
        };
        families.extend(context.admission.compute(deadline, of_fleet).await?);
    }
    TextEncoder::new().encode_to_string(&families).map_err(internal)
}

fn of_replica(context: &Context) -> Gauges {
    let (gauges, raft) = (Gauges(registry()), context.replica.status());
    let leadership = context.replica.leadership().borrow().clone();
    let voters = raft.members.iter().filter(|member| member.voter).count() as u64;
    let plain = [
        ("raft_term", "The present term. It rises with each election.", raft.term),
        ("raft_is_leader", "Whether this replica leads.", leadership.leading.into()),
        ("raft_has_leader", "Whether this replica hears from a leader.", leadership.leader.is_some().into()),
        ("raft_voters", "The replicas that have a vote.", voters),
        ("raft_last_log_index", "The last entry of this replica's log.", raft.last_log_index.unwrap_or(0)),
        ("raft_applied_index", "The last entry that it has applied.", raft.applied_index.unwrap_or(0)),
        ("raft_snapshot_index", "The last entry in its snapshot.", raft.snapshot_index.unwrap_or(0)),
        (
            "state_version",
            "The version of the state machine in force.",
            context.published.view().state.version().into(),
        ),
        (
            "paused",
            "Whether the hub has been restored, and waits for an admin.",
            context.published.view().state.restoration().is_some().into(),
        ),
    ];
    let backups = lock(&context.backups).clone().map(|standing| {
        let last = standing.last.unwrap_or_default();
        [
            ("backup_last_timestamp_seconds", "When this replica last saved a backup.", last.0 / 1_000_000),
            ("backup_period_seconds", "How often it is to save one.", standing.every.0 / 1_000_000),
        ]
    });
    for (name, help, value) in plain.into_iter().chain(backups.into_iter().flatten()) {
        gauges.add(name, help, &[]).with_label_values::<&str>(&[]).set(value as f64);
    }
    let build = gauges.add("build_info", "The program that this replica runs.", &["replica", "version"]);
    build.with_label_values(&[&*context.id.to_string(), env!("CARGO_PKG_VERSION")]).set(1.0);
    let lags = gauges.add(
        "raft_follower_lag_entries",
        "How far each follower is behind this leader.",
        &["follower"],
    );
    for member in raft.members.iter().filter(|member| leadership.leading && member.id != raft.id) {
        let lag = raft.last_log_index.unwrap_or(0).saturating_sub(member.matched_index.unwrap_or(0));
        lags.with_label_values(&[member.id.to_string()]).set(lag as f64);
    }
    gauges
}

/// In order.
struct Names(Vec<String>);

impl Names {
    fn of(state: &State, kind: Kind) -> Self {
        let mut names: Vec<_> =
            state.objects(kind).take(NAMED_MAX).map(|it| it.object.key().path()).collect();
        names.sort();
        Self(names)
    }

    fn label<'a>(&self, name: &'a str) -> &'a str {
        if self.0.binary_search_by(|known| known.as_str().cmp(name)).is_ok() { name } else { OTHERS }
    }
}

struct Gauges(Registry);

impl Gauges {
    fn add(&self, name: &str, help: &str, labels: &[&str]) -> GaugeVec {
        enrolled(&self.0, GaugeVec::new(Opts::new(name, help), labels))
    }

    /// In cores, bytes and cards.
    fn amounts(&self, name: &str, help: &str, by: &str) -> impl Fn(&str, &Resources) + use<> {
        let gauges = self.add(name, help, &[by, "resource"]);
        move |whose, amounts| {
            for resource in &RESOURCES {
                let units = amounts.get(resource) as f64 / resource.scale() as f64;
                gauges.with_label_values(&[whose, resource.name()]).add(units);
            }
        }
    }

    fn of_queues(&self, state: &State, queues: &Names, now: Timestamp) {
        let mut sums: BTreeMap<_, ([u64; 3], Timestamp)> =
            queues.0.iter().map(|it| (it.as_str(), ([0; 3], now))).collect();
        for job in state.jobs() {
            let ([queued, running, suspended], oldest) =
                sums.entry(queues.label(&job.spec.queue)).or_insert(([0; 3], now));
            match job.status.phase() {
                Phase::Queued => (*queued, *oldest) = (*queued + 1, job.status.waiting_since.min(*oldest)),
                Phase::Suspended => *suspended += 1,
                _ => *running += 1,
            }
        }
        let jobs = self.add("queue_jobs", "The unfinished jobs in the queue itself.", &["queue", "state"]);
        let waits = self.add(
            "queue_oldest_wait_seconds",
            "How long the queue's oldest queued job has waited.",
            &["queue"],
        );
        for (queue, (counts, oldest)) in sums {
            for (how, count) in ["queued", "running", "suspended"].into_iter().zip(counts) {
                jobs.with_label_values(&[queue, how]).set(count as f64);
            }
            waits.with_label_values(&[queue]).set(seconds(now - oldest));
        }
        let used = self.amounts("queue_used", "What the queue and those below it hold.", "queue");
        queues.0.iter().for_each(|queue| used(queue, &state.queue_usage(queue).used));
    }

    fn of_shares(&self, shares: impl Iterator<Item = (String, QueueShare)>) {
        let due = self.amounts("queue_share", "What the queue is due now.", "queue");
        let waiting =
            self.amounts("queue_waiting", "What waits in and below the queue, and could run.", "queue");
        for (queue, share) in shares {
            due(&queue, &share.due);
            waiting(&queue, &share.waiting);
        }
    }

    fn of_clusters(&self, state: &State) {
        let clusters = Names::of(state, Kind::Cluster);
        let agents = self.add("agents", "Agents, by whether they are heard from.", &["cluster", "state"]);
        let nodes = self.add("nodes", "Nodes, by whether they take work.", &["cluster", "state"]);
        for cluster in &clusters.0 {
            agents.with_label_values(&[cluster.as_str(), "silent"]).set(0.0);
        }
        for agent in state.agents() {
            let how = if agent.silent_since.is_some() { "silent" } else { "heard" };
            agents.with_label_values(&[clusters.label(&agent.cluster), how]).inc();
        }
        let mut sums = BTreeMap::<_, (Resources, Resources)>::new();
        for ledger in state.nodes().filter(|ledger| ledger.node.spec.pool.is_empty()) {
            let (node, cluster) = (&ledger.node, clusters.label(&ledger.node.cluster));
            let how = match node.cordon.as_ref().or(state.cordon_of(&node.cluster)) {
                _ if state.is_out_of_reach(node.id) => "unreachable",
                _ if node.quarantine.is_some() => "quarantined",
                Some(_) => "cordoned",
                None if node.spec.takes_work() => "ready",
                None => "unavailable",
            };
            nodes.with_label_values(&[cluster, how]).inc();
            let (capacity, used) = sums.entry(cluster).or_default();
            *capacity += &node.spec.capacity;
            *used += &ledger.in_use();
        }
        let capacity = self.amounts("cluster_capacity", "What the cluster's nodes have.", "cluster");
        let used = self.amounts("cluster_used", "What Gangway's tasks hold of that.", "cluster");
        for (cluster, (has, holds)) in sums {
            capacity(cluster, &has);
            used(cluster, &holds);
        }
    }
}
