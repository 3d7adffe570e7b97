//! Has a pod ask for its task's GPUs and CPUs in the way that its node understands, however its template did.

use gangway_manifest::well_known::CARD_COUNT;
use gangway_manifest::well_known::GPU_MODEL_LABEL;
use gangway_member::Assignment;
use gangway_model::object::Spec;
use gangway_model::{Device, GPU_CLASS, Resource, SHARING_RESOURCES, Slice, WHOLE};
use serde_json::{Value, json};

use super::json::{extend, items, list, object};
use super::manifest::Unfit;
use crate::kubernetes::api::{Address, ObjectKind};
use crate::kubernetes::cluster::{Machine, Outlet};
use crate::kubernetes::marks::{Owner, Record, TURN_GATE};
use crate::kubernetes::plugins::{self, Plugin, Setup};
use crate::kubernetes::supplies::Supply;

/// The pod has its hold by now, so that no container will change its position.
pub(super) fn equip(
    pod: &mut Value,
    task: &Assignment,
    machine: Option<&Machine>,
    owner: &Owner,
    record: &mut Record,
) -> Result<Vec<Supply>, Unfit> {
    check_claims(task)?;
    object(pod, &["metadata", "annotations"]).retain(|key, _| !plugins::is_schedulers(key));
    if machine.is_some_and(|machine| machine.has_inferred_model) {
        drop_model_rules(pod);
    }
    let role = task.role();
    let wants_own =
        role.share.is_some() || role.request.get(&Resource::Gpu) > role.claimed.get(&Resource::Gpu);
    match machine.map(|machine| (machine, machine.outlet)) {
        Some((machine, Outlet::Plugin(setup))) if wants_own => {
            for_plugin(pod, task, machine, &setup)?;
            record.plugin = Some(setup.plugin);
            Ok(Vec::new())
        }
        _ if role.share.is_some() => Err(Unfit::NoSharing),
        Some((_, Outlet::Claims)) if wants_own => for_claims(pod, &task.meta().namespace, owner),
        _ => Ok(Vec::new()),
    }
}

/// An operator's pod cannot be changed in what it asks for. HAMi's own scheduler serves one that asks for whole cards.
pub(super) fn check_unchanged(task: &Assignment, machine: Option<&Machine>) -> Result<(), Unfit> {
    let is_served = machine.is_none_or(|machine| match machine.outlet {
        Outlet::Plain => true,
        Outlet::Plugin(setup) => setup.plugin == Plugin::Hami,
        Outlet::Claims => false,
    });
    let role = task.role();
    if (is_served || !role.wants_gpus()) && role.share.is_none() && role.claims.is_empty() {
        Ok(())
    } else {
        Err(Unfit::OperatorsDevices)
    }
}

/// Says so if the plugin's unit costs the task more than a mebibyte of its share.
pub(super) fn rounding(task: &Assignment, machine: &Machine) -> Option<String> {
    let Outlet::Plugin(Setup { unit, .. }) = machine.outlet else { return None };
    let booked = task.order.devices.iter().find_map(|claim| claim.slice)?.memory;
    let [given, each] =
        [booked - booked % unit, unit].map(|it| Resource::Memory.format_amount(it.cast_signed()));
    (booked % unit > 1 << 20)
        .then(|| format!("it gets {given} of each card, as its node's plugin counts in steps of {each}"))
}

/// ACK pins a pod that has this annotation to as many CPUs as its limit, and so does a kubelet with the static policy
/// if the pod is Guaranteed.
pub(super) fn pin(pod: &mut Value, task: &Assignment) {
    let Some(cpus) = task.role().pinning.map(|it| i64::from(it.cpus)).filter(|cpus| *cpus > 0) else {
        return;
    };
    object(pod, &["metadata", "annotations"]).entry("cpuset-scheduler").or_insert("true".into());
    if let [only] = &mut list(object(pod, &["spec"]), "containers")[..]
        && amount(only, &Resource::Cpu) == cpus * WHOLE
    {
        object(only, &["resources", "limits"]).entry("cpu").or_insert(cpus.to_string().into());
    }
}

/// The job was charged for its claims as they were when it was applied.
fn check_claims(task: &Assignment) -> Result<(), Unfit> {
    let mut uncharged = task.role().claimed.clone();
    for key in task.role().claims.iter().map(|claim| claim.key_in(&task.meta().namespace)) {
        match task.attachments().iter().find(|it| it.key() == key).and_then(|it| it.spec.as_ref()) {
            Some(Spec::Attachment(claim)) => uncharged -= &claim.claimed(),
            _ => return Err(Unfit::ClaimsChanged),
        }
    }
    if uncharged.is_empty() { Ok(()) } else { Err(Unfit::ClaimsChanged) }
}

fn for_plugin(pod: &mut Value, task: &Assignment, machine: &Machine, setup: &Setup) -> Result<(), Unfit> {
    let cards: Vec<Device> = machine.spec.devices_of(&Resource::Gpu).cloned().collect();
    let mut parts = Vec::new();
    for claim in task.order.devices.iter().filter(|claim| claim.is_gpu()) {
        let card = cards.iter().find(|card| card.index == claim.index).ok_or(Unfit::NoSharing)?;
        let part =
            setup.part(card, claim.slice.unwrap_or(Slice { memory: card.memory, compute: WHOLE as u32 }));
        if part.units == 0 {
            return Err(Unfit::SmallShare(Resource::Memory.format_amount(setup.unit.cast_signed())));
        }
        parts.push(part);
    }
    let mut asked = take_requests(pod)?;
    let mut askers = asked.iter().enumerate().filter(|(_, count)| **count > 0).map(|(position, _)| position);
    match (askers.next(), askers.next()) {
        (_, Some(_)) if task.role().share.is_some() => return Err(Unfit::SeveralSharers),
        (_, Some(_)) => {}
        // The share may have been asked for in an annotation, and cGPU's number of cards is in a label.
        (only, None) => {
            asked.iter_mut().skip(only.unwrap_or(0)).take(1).for_each(|count| *count = parts.len())
        }
    }
    let mut parts = parts.into_iter();
    let parts: Vec<Vec<_>> = asked.into_iter().map(|count| parts.by_ref().take(count).collect()).collect();

    let wording =
        setup.wording(&machine.spec.name, &cards, items(&pod["spec"]["initContainers"]).len(), &parts);
    let labels = object(pod, &["metadata", "labels"]);
    labels.remove(CARD_COUNT);
    extend(labels, wording.labels);
    extend(object(pod, &["metadata", "annotations"]), wording.annotations);
    let spec = object(pod, &["spec"]);
    spec.insert("schedulingGates".into(), json!([{ "name": TURN_GATE }]));
    for (container, limits) in list(spec, "containers").iter_mut().zip(wording.limits) {
        for (name, count) in limits {
            object(container, &["resources", "limits"]).insert(name.into(), count.to_string().into());
        }
    }
    Ok(())
}

/// Returns the templates of the claims that take the place of the containers' requests.
fn for_claims(pod: &mut Value, namespace: &str, owner: &Owner) -> Result<Vec<Supply>, Unfit> {
    let mut templates = Vec::new();
    for (position, count) in take_requests(pod)?.into_iter().enumerate().filter(|(_, count)| *count > 0) {
        let (claim, template) =
            (format!("gangway-gpus-{position}"), format!("gangway-{}-gpus-{count}", owner.0));
        let container = &mut pod["spec"]["containers"][position];
        list(object(container, &["resources"]), "claims").push(json!({ "name": claim }));
        list(object(pod, &["spec"]), "resourceClaims")
            .push(json!({ "name": claim, "resourceClaimTemplateName": template }));
        let request = json!({ "name": "gpus", "exactly": { "deviceClassName": GPU_CLASS, "count": count } });
        let body = json!({ "spec": { "spec": { "devices": { "requests": [request] } } } });
        templates.push(Supply::new(
            Address::new(ObjectKind::ResourceClaimTemplate, namespace, &template),
            body,
            owner,
        ));
    }
    Ok(templates)
}

/// Removes GPUs, in every spelling, from the main containers. Returns how many each asked for; a part of one is one.
fn take_requests(pod: &mut Value) -> Result<Vec<usize>, Unfit> {
    let asked = |container: &Value| {
        let whole = [Resource::Gpu, "volcano.sh/vgpu-number".into()].map(|it| amount(container, &it) / WHOLE);
        let is_asking = gpu_names().any(|name| amount(container, &name.into()) > 0);
        whole[0].max(whole[1]).max(is_asking.into()) as usize
    };
    if items(&pod["spec"]["initContainers"]).iter().any(|container| asked(container) > 0) {
        return Err(Unfit::InitGpus);
    }
    let take = |container: &mut Value| {
        let count = asked(container);
        for path in ["/resources/requests", "/resources/limits"] {
            if let Some(Value::Object(amounts)) = container.pointer_mut(path) {
                amounts.retain(|name, _| gpu_names().all(|it| it != name));
            }
        }
        count
    };
    Ok(list(object(pod, &["spec"]), "containers").iter_mut().map(take).collect())
}

fn gpu_names() -> impl Iterator<Item = &'static str> {
    SHARING_RESOURCES.into_iter().chain(["nvidia.com/gpu"])
}

/// Its request, or else its limit.
fn amount(container: &Value, resource: &Resource) -> i64 {
    let stated =
        ["requests", "limits"].iter().find_map(|key| container["resources"][key].get(resource.name()));
    let text = stated.map(|it| it.as_str().map_or_else(|| it.to_string(), String::from)).unwrap_or_default();
    resource.parse_amount(&text).unwrap_or(0)
}

/// The hub has seen to them, by a label that the cluster's scheduler would not find on the node.
fn drop_model_rules(pod: &mut Value) {
    if let Some(Value::Object(selector)) = pod.pointer_mut("/spec/nodeSelector") {
        selector.remove(GPU_MODEL_LABEL);
    }
    let required = ["spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"];
    for term in list(object(pod, &required), "nodeSelectorTerms") {
        list(object(term, &[]), "matchExpressions").retain(|rule| rule["key"] != GPU_MODEL_LABEL);
    }
}
