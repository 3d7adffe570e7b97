//! Objects as `-o json` gives them. Scripts rely on these names: a field may be added, but never changed.

use std::collections::BTreeMap;

use gangway_model::object::Spec;
use gangway_model::{
    Amount, JobRecord, Outcome, Resource, Resources, Role, Span, StoredObject, Task, TaskStage, Timestamp,
    WHOLE,
};
use gangway_net::api::Item;
use gangway_net::api::item::View;
use serde::Serialize;
use serde_json::{Number, Value, json};

use super::{devices, facts, fleet, network, placement, sharing, users, words};

#[derive(Serialize)]
#[serde(untagged)]
pub enum Object<'a> {
    Job(Box<Job<'a>>),
    Other(Value),
}

#[derive(Serialize)]
pub struct Items<'a> {
    pub items: Vec<Object<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Job<'a> {
    name: &'a str,
    namespace: &'a str,
    queue: &'a str,
    phase: String,
    reason: &'a str,
    submitted: Number,
    ended: Option<Number>,
    attempt: u32,
    priority: i32,
    ready: u32,
    outdated: u32,
    policy: Option<Value>,
    on_disconnect: &'static str,
    reschedules: u32,
    api_version: &'a str,
    kind: &'a str,
    uid: u64,
    revision: u64,
    deleted: bool,
    labels: &'a BTreeMap<String, String>,
    tasks: Vec<Run<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Run<'a> {
    attempt: u32,
    role: &'a str,
    index: u32,
    cluster: &'a str,
    node: &'a str,
    devices: Vec<u32>,
    cards: BTreeMap<&'a str, Vec<u32>>,
    shares: Vec<Value>,
    isolation: Option<String>,
    cpus: Vec<u32>,
    start: Number,
    end: Option<Number>,
    outcome: Option<String>,
    exit_code: Option<i32>,
    message: &'a str,
}

impl<'a> Job<'a> {
    /// Its times are seconds since `origin`.
    pub fn new(JobRecord { job, tasks }: &'a JobRecord, origin: Timestamp) -> Self {
        let time = |time: Timestamp| seconds(time - origin);
        let run = |task: &'a Task| {
            let (ended, cards) = (task.stage() == TaskStage::Ended, devices::indexes_of(task));
            Some(Run {
                attempt: task.attempt,
                role: job.role_of(task).map_or("", |role| &role.name),
                index: task.index,
                cluster: &task.cluster,
                node: &task.node_name,
                devices: cards
                    .get(Resource::Gpu.name())
                    .or(cards.values().next())
                    .cloned()
                    .unwrap_or_default(),
                cards,
                shares: task.devices.iter().filter_map(devices::share_json).collect(),
                isolation: devices::isolation_of(task),
                cpus: devices::pinned_to(task).collect(),
                start: time(task.start?),
                end: task.end.map(time),
                outcome: (ended && task.outcome() != Outcome::None).then(|| task.outcome().to_string()),
                exit_code: task.exit_code,
                message: &task.message,
            })
        };
        Self {
            name: &job.meta.name,
            namespace: &job.meta.namespace,
            queue: &job.spec.queue,
            phase: job.status.phase().to_string(),
            reason: &job.status.reason,
            submitted: time(job.submitted),
            ended: facts::ended(job).map(time),
            attempt: job.status.attempt,
            priority: job.priority,
            ready: facts::ready_tasks(job),
            outdated: job.count(|progress| progress.outdated),
            policy: job.policy.as_ref().map(placement::policy_json),
            on_disconnect: words::disconnect_rule(job.spec.disconnect_rule()),
            reschedules: job.status.reschedules_spent,
            api_version: &job.source.api_version,
            kind: &job.source.kind,
            uid: job.id.0,
            revision: job.revision,
            deleted: job.status.deleted,
            labels: &job.meta.labels,
            tasks: tasks.iter().filter_map(run).collect(),
        }
    }
}

impl<'a> From<&'a Item> for Object<'a> {
    fn from(item: &'a Item) -> Self {
        let fields = match &item.view {
            Some(View::Job(record)) => return Self::Job(Box::new(Job::new(record, Timestamp::EPOCH))),
            Some(View::Queue(view)) => with_stored(&view.stored, sharing::json::queue(view)),
            Some(View::QueueTree(stored)) => with_stored(stored, sharing::json::tree(stored)),
            Some(View::Reservation(view)) => with_stored(&view.stored, sharing::json::reservation(view)),
            Some(View::Policy(view)) => with_stored(&view.stored, sharing::json::policy(view)),
            Some(View::PriorityClass(stored) | View::Namespace(stored)) => with_stored(stored, json!({})),
            Some(View::Attachment(view)) => {
                let object = &view.stored.object;
                let own = json!({ "namespace": object.meta.namespace, "kind": object.source.kind, "sizes": view.sizes });
                with_stored(&view.stored, own)
            }
            Some(View::Cluster(view)) => with_stored(&view.stored, fleet::cluster_json(view)),
            Some(View::Node(view)) => fleet::node_json(view),
            Some(View::Propagation(view)) => with_stored(&view.stored, placement::propagation_json(view)),
            Some(View::Ladder(view)) => with_stored(&view.stored, placement::ladder_json(view)),
            Some(View::Domain(view) | View::Topology(view)) => with_stored(&view.stored, network::json(view)),
            Some(View::User(user)) => users::json(user),
            Some(View::Agent(agent)) => json!({
                "name": agent.name,
                "cluster": agent.cluster,
                "backend": agent.backend,
                "status": words::agent_status(agent, item.disconnected_agent),
                "incarnation": agent.incarnation,
                "joined": time(agent.joined),
                "silentSince": agent.silent_since.map(time),
            }),
            Some(View::Token(token)) => json!({
                "name": token.id,
                "role": words::lower(token.role()),
                "cluster": token.cluster,
                "expires": time(token.expires),
                "usesLeft": token.uses_left,
            }),
            None => Value::Null,
        };
        Self::Other(fields)
    }
}

/// Adds what was applied to what the hub has found.
fn with_stored(stored: &StoredObject, fields: Value) -> Value {
    let StoredObject { uid, revision, created, object } = stored;
    let common = json!({
        "name": object.meta.name,
        "uid": uid,
        "revision": revision,
        "created": time(*created),
        "labels": *object.meta.labels,
    });
    let own = match &object.spec {
        Some(Spec::PriorityClass(class)) => {
            json!({ "value": class.value, "globalDefault": class.global_default })
        }
        Some(Spec::Cluster(cluster)) => json!({ "simulated": cluster.simulated.is_some() }),
        _ => json!({}),
    };
    merged(merged(fields, common), own)
}

/// The fields of two objects.
pub fn merged(mut fields: Value, more: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (fields.as_object_mut(), more) {
        fields.extend(more);
    }
    fields
}

pub fn role(role: &Role) -> Value {
    let share = role.share.map(|share| {
        let memory_part = if share.memory_part == 0 { WHOLE as u32 } else { share.memory_part };
        let fields = json!({
            "cards": share.cards,
            "memory": (share.memory > 0).then_some(share.memory),
            "memoryPart": (share.memory == 0).then(|| part(memory_part)),
            "compute": part(share.compute),
            "isolated": share.isolated,
        });
        ("share", fields)
    });
    let pinning =
        role.pinning.map(|it| ("pinning", json!({ "cpus": it.cpus, "numaPolicy": it.policy().word() })));
    let request = words::without_pods(&role.request);
    let always = json!({ "name": role.name, "replicas": role.replicas, "request": amounts(&request) });
    merged(always, share.into_iter().chain(pinning).collect())
}

/// Thousandths as a fraction.
pub fn part(thousandths: impl Into<Amount>) -> Number {
    ratio(thousandths.into(), WHOLE)
}

/// `cpu` in millicores, `memory` in bytes, and the rest in units.
pub fn amounts(resources: &Resources) -> BTreeMap<&str, Number> {
    let unit = |resource: &Resource| if *resource == Resource::Cpu { 1 } else { resource.scale() };
    resources.iter().map(|(resource, amount)| (resource.name(), ratio(amount, unit(resource)))).collect()
}

/// Seconds since 1970.
pub fn time(time: Timestamp) -> Number {
    seconds(time - Timestamp::EPOCH)
}

pub fn seconds(span: Span) -> Number {
    ratio(i64::try_from(span.0).unwrap_or(i64::MAX), Span::seconds(1).0.cast_signed())
}

/// An integer where it is whole.
fn ratio(count: i64, unit: i64) -> Number {
    let fraction = Number::from_f64(count as f64 / unit as f64).filter(|_| count % unit != 0);
    fraction.unwrap_or_else(|| (count / unit).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_seconds_are_integers_and_a_date_keeps_its_microseconds() {
        let shown =
            [100_000_000, 1_500_000, 1_800_000_000_000_001].map(|micros| seconds(Span(micros)).to_string());
        assert_eq!(shown, ["100", "1.5", "1800000000.000001"]);
    }

    #[test]
    fn a_run_is_listed_once_it_has_started() {
        let waiting = Task::default();
        let running = Task { index: 1, start: Some(Timestamp(3_000_000)), ..Task::default() };
        let record = JobRecord { tasks: vec![waiting, running], ..JobRecord::default() };
        let tasks = &json!(Job::new(&record, Timestamp(1_000_000)))["tasks"];
        assert_eq!(tasks.as_array().map(Vec::len), Some(1));
        assert_eq!(
            [&tasks[0]["start"], &tasks[0]["end"], &tasks[0]["outcome"]],
            [&json!(2), &Value::Null, &Value::Null]
        );
    }
}
