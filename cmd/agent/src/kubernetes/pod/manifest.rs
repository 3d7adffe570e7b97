//! Makes a task's pod. The template is edited as JSON, so that fields which this code does not know reach the cluster.

use std::mem::take;

use gangway_manifest::well_known::SPARK_GROUP;
use gangway_member::{Assignment, TooLarge};
use gangway_model::{Endpoint, HostNames, OWN_VARIABLES, Pool, Reaction, TaskNames};
use serde_json::{Map, Value, json};

use super::equipment;
use super::hold::{self, Hold};
use super::json::{extend, items, list, object, text};
use super::scheduling::{KUEUE_LABEL, leave_scheduling_to_hub};
use super::silence::tolerate_silence;
use crate::kubernetes::api::{Address, ObjectKind};
use crate::kubernetes::cluster::Machine;
use crate::kubernetes::marks::{
    Ending, FINALIZER, Owner, PodDress, Record, Slot, annotation, label, written,
};
use crate::kubernetes::spark;
use crate::kubernetes::supplies::{self, Files, Supply};

const FILES_VOLUME: &str = "gangway-files";
const LONGEST_LABEL: usize = 63;

#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("its role has no pod template")]
    NoTemplate,
    #[error("this agent knows no operator for {0}")]
    NoOperator(String),
    #[error("its node no longer has the cards or the plugin for its share")]
    NoSharing,
    #[error("its share of a card is less than {0}, which is the least that its node's plugin gives")]
    SmallShare(String),
    #[error("only one of its containers can have its share of a GPU")]
    SeveralSharers,
    #[error(
        "its node gives GPUs through a sharing plugin or by claim, and so not to an init container or a sidecar"
    )]
    InitGpus,
    #[error("an operator makes its pod, which therefore can have only whole GPUs from a device plugin")]
    OperatorsDevices,
    #[error("its resource claims have changed since the job was applied; apply the job again")]
    ClaimsChanged,
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
}

/// A pod, and what must be there before it.
pub struct Blueprint {
    pub address: Address,
    pub pod: Value,
    pub supplies: Vec<Supply>,
    /// How the pod falls short of what its task was given.
    pub remark: Option<String>,
}

impl Blueprint {
    /// For a job whose pods an operator makes, it is that of a placeholder. With a `pool`, the pod asks for that
    /// in place of its task's node. Any other task has a `machine`.
    pub fn of(
        task: &Assignment,
        pool: Option<&Pool>,
        machine: Option<&Machine>,
        owner: &Owner,
        hold: Hold,
        attached: Vec<Address>,
    ) -> Result<Self, Unfit> {
        let (namespace, mut record) = (&task.meta().namespace, record(task, attached));
        record.pool = pool.map(Pool::name).unwrap_or_default().into();
        let mut supplies = Vec::new();
        let pod = match &*task.role().constraints.operator {
            "" => {
                let mut pod = own_pod(task, pool, owner, &mut record, &mut supplies)?;
                equipment::pin(&mut pod, task);
                hold::add(&mut pod, hold, !task.alone);
                supplies.extend(equipment::equip(&mut pod, task, machine, owner, &mut record)?);
                if hold == Hold::None {
                    pod["metadata"]["annotations"][annotation::RELEASED] = "0".into();
                }
                record.made = supplies.iter().map(|supply| supply.address.clone()).collect();
                pod
            }
            SPARK_GROUP => {
                equipment::check_unchanged(task, machine)?;
                record.pod = format!("{}-slot", record.task);
                let placeholder = claimed(spark::placeholder(task), task, pool, owner, &record.pod);
                record.made.extend(spark::is_driver(task).then(|| spark::address(task)));
                record.slot = Some(Slot {
                    refills: !spark::is_driver(task),
                    placeholder: placeholder.clone(),
                    dress: PodDress::of(task),
                });
                placeholder
            }
            other => return Err(Unfit::NoOperator(other.into())),
        };
        let remark = machine.and_then(|machine| equipment::rounding(task, machine));
        let address = Address::new(ObjectKind::Pod, namespace, &record.pod);
        Ok(Self { address, pod: with_record(pod, &record), supplies, remark })
    }
}

pub fn with_record(mut pod: Value, record: &Record) -> Value {
    object(&mut pod, &["metadata", "annotations"]).insert(annotation::RECORD.into(), written(record).into());
    pod
}

/// A pod has its declared ports to itself.
pub fn endpoint(task: &Assignment) -> Endpoint {
    let role = task.role();
    task.promised().cloned().unwrap_or_else(|| Endpoint {
        address: task.host_name_of(role, task.order.index),
        ports: role.ports.iter().map(|port| port.number).collect(),
    })
}

/// A `nodeAffinity` whose every required term also asks for this node. The cluster's scheduler still does the binding,
/// so volumes and resource claims work as they do for any pod.
pub fn pinned(mut affinity: Value, node: &str) -> Value {
    let required = object(&mut affinity, &["requiredDuringSchedulingIgnoredDuringExecution"]);
    let terms = list(required, "nodeSelectorTerms");
    terms.resize(terms.len().max(1), json!({}));
    for term in terms {
        let pin = json!({ "key": "metadata.name", "operator": "In", "values": [node] });
        list(object(term, &[]), "matchFields").push(pin);
    }
    affinity
}

pub fn job_name_label(task: &Assignment) -> Option<(&'static str, String)> {
    Some((label::JOB, task.meta().name.clone())).filter(|(_, name)| name.len() <= LONGEST_LABEL)
}

fn record(task: &Assignment, attached: Vec<Address>) -> Record {
    let (room, Endpoint { address, ports }) = (task.room(), endpoint(task));
    let restarts = task.role().on_failure.iter().any(|rule| rule.reaction() == Reaction::RestartInPlace);
    Record {
        pod: task.name(),
        task: task.name(),
        node: room.node,
        request: room.request.iter().map(|(resource, amount)| (resource.name().into(), amount)).collect(),
        slice: room.devices.iter().find_map(|claim| claim.slice).map(|it| (it.memory, it.compute)),
        devices: room.devices.into_iter().map(|claim| (claim.resource, claim.index, claim.share)).collect(),
        address,
        ports,
        ends_with: match (task.is_service(), restarts) {
            (true, _) => Ending::First,
            (false, true) => Ending::FirstFailure,
            (false, false) => Ending::Last,
        },
        start_timeout_micros: task.start_timeout().0,
        time_limit_micros: task.order.time_limit.map(|limit| limit.0),
        stop_after_micros: task.stop_after().map(|span| span.0),
        attached,
        ..Record::default()
    }
}

fn own_pod(
    task: &Assignment,
    pool: Option<&Pool>,
    owner: &Owner,
    record: &mut Record,
    made: &mut Vec<Supply>,
) -> Result<Value, Unfit> {
    let template = serde_json::from_str(&task.role().template.pod).map_err(|_| Unfit::NoTemplate)?;
    let mut pod = claimed(template, task, pool, owner, &record.pod);
    name_host(&mut pod, task);
    made.extend(supplies::for_names(task, owner));

    let files = Files::of(task, owner)?;
    let spec = object(&mut pod, &["spec"]);
    for key in ["initContainers", "containers"] {
        for container in list(spec, key) {
            let name = text(&container["name"]).to_owned();
            let container = object(container, &[]);
            add_variables(container, &name, task)?;
            files.iter().for_each(|files| mount(container, files));
            record.containers.push(name);
        }
    }
    if let Some(Files { secret, items, .. }) = files {
        let source = json!({ "secretName": secret.address.name, "items": items });
        list(spec, "volumes").push(json!({ "name": FILES_VOLUME, "secret": source }));
        made.push(secret);
    }
    Ok(pod)
}

/// Makes a template into a pod of ours, pinned to its node or asking for its pool.
fn claimed(mut template: Value, task: &Assignment, pool: Option<&Pool>, owner: &Owner, name: &str) -> Value {
    let (role, order, job) = (task.role(), &task.order, task.meta());
    let indexes = || role.naming.index_labels.iter().map(|key| (key, order.index.to_string()));

    let dress = PodDress::of(task);
    dress.put_on(&mut template);
    let mut labels = take(object(&mut template, &["metadata", "labels"]));
    labels.remove(KUEUE_LABEL);
    extend(&mut labels, role.company.labels.clone().into_iter().filter(|(key, _)| key != KUEUE_LABEL));
    extend(&mut labels, dress.labels);
    extend(&mut labels, role.naming.job_labels.iter().map(|key| (key, job.name.clone())));
    extend(&mut labels, indexes());
    extend(&mut labels, owner.job_labels(task.task));
    extend(&mut labels, job_name_label(task));
    let (index, run) = (order.index.to_string(), task.task.id.run().to_string());
    extend(&mut labels, [(label::ROLE, role.name.clone()), (label::INDEX, index), (label::RUN, run)]);

    let mut annotations = take(object(&mut template, &["metadata", "annotations"]));
    // A template that was copied from a running pod would be born released.
    for key in [annotation::RELEASED, annotation::LIMITED, annotation::STOPPED] {
        annotations.remove(key);
    }
    // Kubernetes' own Job controller writes its index to both, and manifests read either.
    extend(&mut annotations, indexes());

    let spec = object(&mut template, &["spec"]);
    leave_scheduling_to_hub(spec);
    spec.insert("restartPolicy".into(), "Never".into());
    tolerate_silence(spec, &[]);
    // The scheduler counts only the domain that the pod is pinned to, which is fewer than any minimum.
    for constraint in
        spec.get_mut("topologySpreadConstraints").and_then(Value::as_array_mut).into_iter().flatten()
    {
        object(constraint, &[]).remove("minDomains");
    }
    if let Some(pool) = pool {
        extend(object(&mut template, &["spec", "nodeSelector"]), pool.node_selector.clone());
    } else {
        let affinity = object(&mut template, &["spec", "affinity"]);
        let node_affinity = pinned(affinity.remove("nodeAffinity").unwrap_or_default(), &order.node);
        affinity.insert("nodeAffinity".into(), node_affinity);
    }

    // Moved in, because `json!` would copy them.
    let mut pod = json!({ "metadata": { "finalizers": [FINALIZER] } });
    pod["metadata"]["labels"] = labels.into();
    pod["metadata"]["annotations"] = annotations.into();
    pod["spec"] = template["spec"].take();
    Address::new(ObjectKind::Pod, &job.namespace, name).object(pod)
}

/// A pod has a name under a headless Service only if it states both of these.
fn name_host(pod: &mut Value, task: &Assignment) {
    let (naming, spec) = (&task.role().naming, &mut pod["spec"]);
    if naming.hosts() == HostNames::TaskInJob && text(&spec["subdomain"]).is_empty() {
        spec["subdomain"] = task.meta().name.as_str().into();
    }
    let has_lasting_name = matches!(naming.tasks(), TaskNames::JobRoleIndex | TaskNames::JobIndex);
    if has_lasting_name && !text(&spec["subdomain"]).is_empty() && text(&spec["hostname"]).is_empty() {
        spec["hostname"] = task.name().into();
    }
}

/// Gangway's, the framework's, and then the container's own, which can refer to the others and win over the framework's.
fn add_variables(container: &mut Map<String, Value>, name: &str, task: &Assignment) -> Result<(), TooLarge> {
    let resolver = task.by_host_names();
    // Which cards a pod sees is for the device plugin to say.
    let is_fixed = |name: &str| OWN_VARIABLES.contains(&name) && !name.ends_with("_VISIBLE_DEVICES");
    let own = resolver.own_variables().filter(|(name, _)| is_fixed(name));
    let mut variables: Vec<_> = own.map(|(name, value)| json!({ "name": name, "value": value })).collect();
    for variable in resolver.variables_for(name).filter(|variable| !is_fixed(&variable.name)) {
        variables.push(json!({ "name": variable.name, "value": resolver.text(&variable.value)? }));
    }
    let stated = list(container, "env");
    stated.retain(|variable| !is_fixed(text(&variable["name"])));
    stated.splice(..0, variables);
    Ok(())
}

fn mount(container: &mut Map<String, Value>, files: &Files) {
    let stated = container.get("volumeMounts").map_or(&[][..], items);
    let is_free =
        |path: &str| stated.iter().all(|mount| text(&mount["mountPath"]).trim_end_matches('/') != path);
    // A volume's root may be written by anyone, and sshd takes no keys from such a folder. One inside it may not.
    let mounts = files.folders.iter().enumerate().filter(|(_, path)| is_free(path)).map(|(number, path)| {
        json!({ "name": FILES_VOLUME, "mountPath": path, "subPath": number.to_string(), "readOnly": true })
    });
    let mounts: Vec<_> = mounts.collect();
    list(container, "volumeMounts").extend(mounts);
}
