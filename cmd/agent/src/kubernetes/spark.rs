//! A SparkApplication, whose driver is made by the cluster's operator, and whose executors by that driver.
//!
//! Each task is a slot, held by a placeholder. When the gang has all of them, the operator gets the document, with a
//! scheduling gate in its templates, and each pod that comes of it is pinned into a slot.

use gangway_manifest::well_known::SPARK_GROUP;
use gangway_member::Assignment;
use gangway_model::Resource;
use serde_json::{Map, Value, json};

use super::api::{Address, ObjectKind};
use super::marks::{GATE, Owner, label};
use super::pod::json::{extend, items, list, object, text};
use super::pod::{
    HOLD_CONTAINER, KUEUE_LABEL, harmless_context, job_name_label, leave_scheduling_to_hub, tolerate_silence,
    toleration,
};
use super::supplies::Supply;

pub const VERSION: &str = "v1beta2";

const DRIVER: &str = "driver";
const EXECUTOR: &str = "executor";

/// The hub queues the job, suspends it, runs it again and keeps its record.
const HUBS_FIELDS: [&str; 4] = ["batchScheduler", "batchSchedulerOptions", "suspend", "timeToLiveSeconds"];

pub fn is_driver(task: &Assignment) -> bool {
    task.role().constraints.operator == SPARK_GROUP && task.role().name == DRIVER
}

pub fn address(task: &Assignment) -> Address {
    Address::new(ObjectKind::SparkApplication, &task.meta().namespace, &task.meta().name)
}

/// The document that the operator gets.
pub fn application(task: &Assignment, owner: &Owner) -> Supply {
    let mut document = document(task);
    let spec = object(&mut document, &["spec"]);
    spec.retain(|key, _| !HUBS_FIELDS.contains(&key.as_str()));
    spec.insert("restartPolicy".into(), json!({ "type": "Never" }));
    for role in [DRIVER, EXECUTOR] {
        let of_role = object(&mut document, &["spec", role]);
        of_role.retain(|key, _| key != "schedulerName" && key != "priorityClassName");
        of_role.get_mut("labels").and_then(Value::as_object_mut).map(|labels| labels.remove(KUEUE_LABEL));
        let labels = object(&mut document, &["spec", role, "template", "metadata", "labels"]);
        labels.remove(KUEUE_LABEL);
        extend(labels, owner.job_labels(task.task));
        extend(labels, job_name_label(task).into_iter().chain([(label::ROLE, role.into())]));

        let of_role = document["spec"][role]["tolerations"].clone();
        let pod = object(&mut document, &["spec", role, "template", "spec"]);
        tolerate_silence(pod, items(&of_role));
        leave_scheduling_to_hub(pod);
        pod.insert("schedulingGates".into(), json!([{ "name": GATE }]));
        let containers = list(pod, "containers");
        containers.resize(containers.len().max(1), json!({ "name": format!("spark-kubernetes-{role}") }));
    }
    // With its label, a Kueue on the cluster would suspend the application.
    let labels =
        (*task.meta().labels).clone().into_iter().filter(|(key, _)| !key.starts_with("kueue.x-k8s.io/"));
    extend(object(&mut document, &["metadata", "labels"]), labels);
    Supply::new(address(task), document, owner)
}

/// The template of a pod that takes the task's room and does nothing. It runs Spark's image, which is thereby pulled.
pub fn placeholder(task: &Assignment) -> Value {
    let (document, role) = (document(task), task.role());
    let (spec, of_role) = (&document["spec"], &document["spec"][&role.name]);
    let stated = &spec["sparkConf"];
    let images = [
        &of_role["image"],
        &stated[format!("spark.kubernetes.{}.container.image", role.name)],
        &spec["image"],
        &stated["spark.kubernetes.container.image"],
        &of_role["template"]["spec"]["containers"][0]["image"],
    ];
    let needed = role.request.iter().filter(|(resource, _)| **resource != Resource::Pods);
    let amounts: Map<_, _> = needed
        .map(|(resource, amount)| (resource.name().into(), resource.format_amount(amount).into()))
        .collect();
    let secrets =
        spec["imagePullSecrets"].as_array().into_iter().flatten().map(|name| json!({ "name": name }));
    let container = json!({
        "name": HOLD_CONTAINER,
        "image": images.into_iter().find(|image| image.is_string()),
        "imagePullPolicy": spec["imagePullPolicy"],
        "command": ["/bin/sh", "-c", "trap 'exit 143' TERM; while :; do sleep 86400 & wait; done"],
        "workingDir": "/",
        "resources": { "requests": amounts, "limits": amounts },
        "securityContext": harmless_context(&of_role["template"]["spec"]),
    });
    json!({ "spec": {
        "containers": [container],
        "imagePullSecrets": secrets.collect::<Vec<_>>(),
        "tolerations": role.constraints.tolerations.iter().map(toleration).collect::<Vec<_>>(),
        // Its pull secrets may be the account's.
        "serviceAccountName": of_role["serviceAccount"],
        "automountServiceAccountToken": false,
        "terminationGracePeriodSeconds": 1,
    } })
}

/// Why the operator has given up on making a driver, if it has.
pub fn rejection(application: &Value) -> Option<String> {
    let state = &application["status"]["applicationState"];
    matches!(text(&state["state"]), "SUBMISSION_FAILED" | "FAILED")
        .then(|| format!("the Spark operator could not submit it: {}", text(&state["errorMessage"])))
}

fn document(task: &Assignment) -> Value {
    task.source().and_then(|source| serde_json::from_str(&source.body).ok()).unwrap_or_default()
}
