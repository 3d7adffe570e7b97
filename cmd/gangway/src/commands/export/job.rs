//! A job's record as a `Job` that takes the same room for as long. Only what is named here gets into a trace.

use std::collections::{BTreeMap, HashSet};

use gangway_manifest::well_known::OWN_VERSION;
use gangway_model::{
    CardShare, Constraints, GangMode, Job, JobRecord, NodeTerm, OnDisconnect, Outcome, Packing, Requirement,
    Role, RoleSet, Span, TaintEffect, Task, Timestamp, Toleration, check_label,
};
use serde_json::{Value, json};

use super::{network, tidy};
use crate::output::{facts, words};

/// Leaves room for an ending within the length of a label.
const STEM_CHARACTERS: usize = 40;

/// `None` if no task has started. What still runs counts up to now.
pub fn runs_for(record @ JobRecord { job, tasks }: &JobRecord, now: Timestamp) -> Option<Span> {
    let times = |task: &Task| Some((task.start?, facts::counted_until(record, task).unwrap_or(now)));
    if job.spec.gang || job.spec.service.is_some() {
        // A replay starts afresh in each attempt, so it needs the longest, not their sum.
        let mut attempts = BTreeMap::new();
        for (task, (start, end)) in tasks.iter().filter_map(|task| Some((task, times(task)?))) {
            let (first, last) = attempts.entry(job.spec.gang.then_some(task.attempt)).or_insert((start, end));
            (*first, *last) = (start.min(*first), end.max(*last));
        }
        return attempts.into_values().map(|(start, end)| end - start).max();
    }
    let mean = |counts: fn(&&Task) -> bool| {
        let spans: Vec<_> =
            tasks.iter().filter(counts).filter_map(times).map(|(start, end)| end - start).collect();
        spans.iter().fold(Span::ZERO, |sum, span| sum + *span).0.checked_div(spans.len() as u64).map(Span)
    };
    mean(|task| task.outcome() == Outcome::Succeeded).or_else(|| mean(|_| true))
}

/// A name may have been deleted and used again, and in a replay nothing is deleted.
#[derive(Default)]
pub struct Names(HashSet<(String, String)>);

impl Names {
    pub fn claim(&mut self, job: &Job) -> String {
        let stem: String = job.meta.name.chars().take(STEM_CHARACTERS).collect();
        let stem = stem.trim_end_matches(['.', '-']);
        let others = (job.id.0..).map(|number| format!("{stem}-{number}"));
        let mut names = std::iter::once(job.meta.name.clone()).chain(others);
        names.find(|name| self.0.insert((job.meta.namespace.clone(), name.clone()))).unwrap_or_default()
    }
}

pub struct Replay {
    pub name: String,
    pub queue: String,
    pub class: String,
    pub labels: Value,
    pub at: Span,
    pub runs_for: Span,
}

impl Replay {
    pub fn document(self, job: &Job) -> Value {
        let spec = &job.spec;
        let moves = spec.disconnect_rule() != OnDisconnect::Wait;
        let mode = Some(spec.gang_mode()).filter(|mode| spec.gang && *mode != GangMode::Unspecified);
        let annotations = tidy(json!({
            "sim.gangway.dev/at": self.at.to_string(),
            "sim.gangway.dev/runs-for": self.runs_for.to_string(),
            "gangway.dev/preemptible": spec.protected.then_some("false"),
            "gangway.dev/revocable": spec.revocable.then_some("true"),
            "gangway.dev/sla": spec.sla.map(|sla| sla.to_string()),
            "gangway.dev/on-disconnect": moves.then(|| words::disconnect_rule(spec.disconnect_rule())),
            "gangway.dev/disconnect-after": spec.disconnect_after.filter(|_| moves).map(|after| after.to_string()),
            "gangway.dev/gang-mode": mode.map(words::lower),
            "gangway.dev/reschedule-limit": spec.reschedule_limit.map(|limit| limit.to_string()),
        }));
        let roles = spec.roles.iter().enumerate().map(|(position, it)| role(job, position, it));
        let names = |set: &RoleSet| {
            let named = spec.roles.iter().enumerate().filter(|(_, role)| set.roles.contains(&role.name));
            named.map(|(position, role)| role_name(position, role)).collect::<Value>()
        };
        json!({
            "apiVersion": OWN_VERSION,
            "kind": "Job",
            "metadata": tidy(json!({
                "name": self.name, "namespace": job.meta.namespace, "labels": self.labels, "annotations": annotations,
            })),
            "spec": network::with_closeness(tidy(json!({
                "queue": self.queue,
                "priorityClassName": self.class,
                "gang": spec.gang,
                "minimum": spec.gang.then_some(spec.minimum),
                "timeLimit": spec.time_limit.map(|limit| limit.to_string()),
                "deadline": spec.deadline.map(|deadline| deadline.to_string()),
                "packing": Some(spec.packing()).filter(|it| *it != Packing::Unspecified).map(words::lower),
                "together": spec.rapport.together.iter().map(names).collect::<Value>(),
                "apart": spec.rapport.apart.iter().map(names).collect::<Value>(),
                "roles": roles.collect::<Value>(),
            })), spec.closeness.as_ref()),
        })
    }
}

fn role(job: &Job, position: usize, role: &Role) -> Value {
    let Constraints { node_selector, required, tolerations, .. } = &role.constraints;
    let share = role.share.filter(|_| !spells_its_share(role));
    let request =
        words::without_pods(&if share.is_some() { role.room().into_owned() } else { role.request.clone() });
    let partitions = role.partitions.as_ref().map(|it| {
        network::with_closeness(json!({ "size": it.size.min(role.total().max(1)) }), Some(&it.closeness))
    });
    let terms = json!({ "nodeSelectorTerms": required.iter().map(term).collect::<Value>() });
    let affinity = json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": terms } });
    // A service that has since been scaled to nothing did run.
    let least = u32::from(job.spec.service.is_some());
    tidy(json!({
        "name": role_name(position, role),
        "replicas": role.replicas.max(least),
        "completions": role.completions,
        "minimum": job.spec.gang.then_some(role.minimum),
        "resources": request.iter().map(|(it, amount)| (it.name(), it.format_amount(amount))).collect::<Value>(),
        "gpuShare": share.map(gpu_share),
        "gpuIsolation": role.share.filter(|share| share.isolated).map(|_| "required"),
        "pinCpus": role.pinning.map(|it| it.cpus),
        "numaPolicy": role.pinning.map(|it| it.policy().word()),
        "partitions": partitions,
        "avoid": role.company.avoids.iter().map(network::avoidance).collect::<Value>(),
        "gracePeriod": role.grace.to_string(),
        "nodeSelector": node_selector,
        "affinity": (!required.is_empty()).then_some(affinity),
        "tolerations": tolerations.iter().map(toleration).collect::<Value>(),
    }))
}

fn role_name(position: usize, role: &Role) -> String {
    check_label(&role.name).map_or_else(|_| format!("role-{position}"), |()| role.name.clone())
}

/// Whether its request alone says it, which keeps the names that caps may count. cGPU has the cards in a pod's label.
fn spells_its_share(role: &Role) -> bool {
    let is_of_cgpu = role.request.iter().any(|(resource, _)| resource.name().starts_with("aliyun.com/gpu-"));
    *role.room() != role.request && !(is_of_cgpu && role.share.is_some_and(|share| share.cards > 1))
}

fn gpu_share(share: CardShare) -> Value {
    let percent = |thousandths: u32| (thousandths > 0).then(|| words::percent(thousandths));
    tidy(json!({
        "cards": share.cards,
        "memory": (share.memory > 0).then(|| share.memory.to_string()).or(percent(share.memory_part)),
        "compute": percent(share.compute),
        "tasksPerCard": Some(share.tasks_per_card).filter(|most| *most > 0),
    }))
}

pub fn expression(key: &str, it: &Requirement) -> Value {
    tidy(json!({ "key": key, "operator": format!("{:?}", it.operator()), "values": it.values }))
}

fn term(NodeTerm { labels, names }: &NodeTerm) -> Value {
    tidy(json!({
        "matchExpressions": labels.iter().map(|it| expression(&it.key, it)).collect::<Value>(),
        "matchFields": names.iter().map(|it| expression("metadata.name", it)).collect::<Value>(),
    }))
}

fn toleration(it: &Toleration) -> Value {
    tidy(json!({
        "key": it.key,
        "operator": if it.value.is_some() { "Equal" } else { "Exists" },
        "value": it.value,
        "effect": Some(it.effect()).filter(|effect| *effect != TaintEffect::Unspecified).map(words::taint_effect),
    }))
}

#[cfg(test)]
mod tests {
    use gangway_manifest::{Item, read_json};
    use gangway_model::JobSpec;
    use gangway_model::object::Spec;

    use super::*;

    fn spec_of(document: &Value) -> JobSpec {
        match read_json(document.to_string().as_bytes()).unwrap().item {
            Item::Object(gangway_model::Object { spec: Some(Spec::Job(spec)), .. }) => JobSpec::clone(&spec),
            _ => panic!("it is no job"),
        }
    }

    #[test]
    fn a_job_reads_back_with_all_that_decides_where_and_when_it_runs() {
        let terms =
            json!([{ "matchExpressions": [{ "key": "zone", "operator": "NotIn", "values": ["a"] }] }]);
        let worker = json!({
            "replicas": 4, "minimum": 2, "resources": { "cpu": "1500m", "memory": "1Gi" }, "gracePeriod": "5s",
            "nodeSelector": { "spot": "" }, "nodeName": "gpu-1",
            "affinity": { "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": terms } } },
            "tolerations": [{ "operator": "Exists" }, { "key": "spot", "value": "yes", "effect": "NoSchedule" }],
        });
        let annotations = json!({
            "gangway.dev/preemptible": "false", "gangway.dev/revocable": "true", "gangway.dev/sla": "1h",
            "gangway.dev/on-disconnect": "stop-and-move", "gangway.dev/disconnect-after": "1m",
            "gangway.dev/gang-mode": "check", "gangway.dev/reschedule-limit": "2", "sim.gangway.dev/runs-for": "3s",
        });
        let spec = spec_of(&json!({
            "apiVersion": "gangway.dev/v1", "kind": "Job",
            "metadata": { "name": "train", "namespace": "lab", "annotations": annotations },
            "spec": { "queue": "lab/gpu", "minimum": 3, "timeLimit": "2h", "packing": "spread", "roles": [worker] },
        }));
        assert_eq!(replayed(&spec), spec);
    }

    #[test]
    fn a_job_reads_back_with_its_shares_its_pinning_and_its_place_in_the_network() {
        let roles = json!([
            { "name": "part", "resources": { "nvidia.com/gpu": "0.25" }, "gpuIsolation": "required" },
            { "name": "hami", "resources": { "nvidia.com/gpu": 2, "nvidia.com/gpumem": 3000 } },
            { "name": "bytes", "gpuShare": { "cards": 2, "memory": "10Gi", "compute": "12.5%", "tasksPerCard": 3 } },
            { "name": "pinned", "resources": { "cpu": 4 }, "pinCpus": 2, "numaPolicy": "restricted" },
            { "name": "aligned", "resources": { "cpu": 4, "nvidia.com/gpu": 1 }, "pinCpus": false, "numaPolicy": "best-effort" },
            { "name": "split", "replicas": 4, "partitions": { "size": 2, "preferredNetworkTier": "rack" } },
        ]);
        let avoid = json!([
            { "tier": 1, "weight": 10 },
            { "tier": "spine", "jobSelector": { "matchLabels": { "app": "web" } } },
            { "tier": 2, "jobSelector": {}, "namespaceSelector": {} },
        ]);
        let spec = spec_of(&json!({
            "apiVersion": "gangway.dev/v1", "kind": "Job",
            "metadata": { "name": "train", "namespace": "lab", "annotations": { "sim.gangway.dev/runs-for": "3s" } },
            "spec": { "networkTier": 2, "avoid": avoid, "together": [["part", "hami"]], "apart": [["split"]], "roles": roles },
        }));
        assert_eq!(replayed(&spec), spec);
    }

    /// With the templates that it had, since a trace has none.
    fn replayed(spec: &JobSpec) -> JobSpec {
        let mut job = Job { spec: spec.clone().into(), ..Job::default() };
        job.meta.make_mut().namespace = "lab".into();
        let (name, queue) = ("train".into(), spec.queue.clone());
        let replay = Replay {
            name,
            queue,
            class: String::new(),
            labels: Value::Null,
            at: Span::ZERO,
            runs_for: Span::seconds(3),
        };
        let mut again = spec_of(&replay.document(&job));
        again.roles.iter_mut().zip(&spec.roles).for_each(|(role, own)| role.template = own.template.clone());
        again
    }

    #[test]
    fn a_gang_runs_for_its_longest_attempt_and_other_tasks_for_their_mean() {
        let run =
            |attempt, start, end| Task { attempt, start: Some(Timestamp(start)), end, ..Task::default() };
        let tasks = vec![run(1, 0, Some(Timestamp(4))), run(1, 2, Some(Timestamp(10))), run(2, 20, None)];
        let of = |gang, tasks| {
            let job = Job { spec: JobSpec { gang, ..JobSpec::default() }.into(), ..Job::default() };
            runs_for(&JobRecord { job, tasks }, Timestamp(23))
        };
        assert_eq!([of(true, tasks.clone()), of(false, tasks)], [Some(Span(10)), Some(Span(5))]);
        assert_eq!(of(false, vec![Task::default()]), None);
    }
}
