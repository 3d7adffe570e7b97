//! From a template to a pod.

use gangway_manifest::well_known::SPARK_GROUP;
use gangway_model::piece::Part;
use gangway_model::*;
use serde_json::{Value, json};

use crate::kubernetes::pod::json::{items, text};
use crate::kubernetes::pod::{Blueprint, Hold};
use crate::kubernetes::spark;
use crate::kubernetes::testing::{assignment, order, owner};

fn blueprint(job: JobOrder, hold: Hold) -> Blueprint {
    Blueprint::of(&assignment(job), None, None, &owner(), hold, Vec::new()).unwrap()
}

fn plain() -> Value {
    json!({ "spec": { "containers": [{ "name": "main", "image": "trainer" }] } })
}

fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    items(list).iter().map(|item| text(&item[key])).collect()
}

#[test]
fn a_template_keeps_what_is_unknown_and_loses_its_say_in_scheduling() {
    let mut template = plain();
    template["metadata"] =
        json!({ "labels": { "team": "nlp" }, "annotations": { "gangway.dev/released": "1" } });
    let stated = json!({ "fromTheFuture": [1], "nodeName": "n9", "priorityClassName": "top", "priority": 9, "restartPolicy": "Always" });
    template["spec"].as_object_mut().unwrap().extend(stated.as_object().unwrap().clone());

    let pod = blueprint(order(&template), Hold::OwnShell).pod;
    let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
    assert_eq!([&metadata["name"], &metadata["labels"]["team"]], ["train-worker-1", "nlp"]);
    assert_eq!(metadata["labels"]["gangway.dev/epoch"], "1-00000000000000ab");
    assert_eq!(spec["fromTheFuture"], json!([1]));
    assert_eq!([&spec["priorityClassName"], &spec["restartPolicy"]], ["gangway", "Never"]);
    assert!(
        [&spec["nodeName"], &spec["priority"], &metadata["annotations"]["gangway.dev/released"]]
            .iter()
            .all(|it| it.is_null())
    );
}

#[test]
fn every_term_of_a_node_affinity_gets_the_pin() {
    let zone = |name| json!({ "matchExpressions": [{ "key": "zone", "operator": "In", "values": [name] }] });
    let pin = json!([{ "key": "metadata.name", "operator": "In", "values": ["n1"] }]);
    for stated in [vec![], vec![zone("a"), zone("b")]] {
        let mut template = plain();
        let required = "requiredDuringSchedulingIgnoredDuringExecution";
        template["spec"]["affinity"] =
            json!({ "nodeAffinity": { required: { "nodeSelectorTerms": stated } } });
        let pod = blueprint(order(&template), Hold::None).pod;
        let terms = items(&pod["spec"]["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"]);
        assert_eq!(terms.len(), stated.len().max(1));
        assert!(terms.iter().all(|term| term["matchFields"] == pin));
        assert!(
            terms
                .iter()
                .zip(&stated)
                .all(|(term, stated)| term["matchExpressions"] == stated["matchExpressions"])
        );
    }
}

#[test]
fn a_pod_for_a_pool_asks_for_that_and_wears_what_its_unit_gives_it() {
    let pair = |key: &str, value: &str| (key.to_owned(), value.to_owned());
    let node = NodeSpec { name: "burst".into(), ..NodeSpec::default() };
    let pool = Pool { node, node_selector: [pair("pool", "burst")].into(), ..Pool::default() };
    let dress = Dress {
        labels: [pair("tier", "spot"), pair("gangway.dev/run", "99")].into(),
        annotations: [pair("price", "low"), pair("gangway.dev/released", "1")].into(),
        tolerations: vec![Toleration { key: "virtual".into(), ..Toleration::default() }],
    };
    for operator in ["", SPARK_GROUP] {
        let mut job = order(&plain());
        (job.tasks[0].dress, job.roles[0].constraints.operator) = (Some(dress.clone()), operator.into());
        let pod = Blueprint::of(&assignment(job), Some(&pool), None, &owner(), Hold::OwnShell, Vec::new())
            .unwrap()
            .pod;
        let (labels, annotations) = (&pod["metadata"]["labels"], &pod["metadata"]["annotations"]);
        assert_eq!(
            [&labels["tier"], &labels["gangway.dev/run"], &annotations["price"]],
            ["spot", "3", "low"]
        );
        assert!(annotations["gangway.dev/released"].is_null() && pod["spec"]["affinity"].is_null());
        assert_eq!(pod["spec"]["nodeSelector"], json!({ "pool": "burst" }));
        assert_eq!(column(&pod["spec"]["tolerations"], "key")[0], "virtual");
    }
}

#[test]
fn the_hold_tries_each_image_once_before_any_of_the_users_containers() {
    let resources = json!({ "limits": { "cpu": "2", "nvidia.com/gpu": 1 } });
    let template = json!({ "spec": {
        "initContainers": [{ "name": "fetch", "image": "curl" }],
        "containers": [{ "name": "main", "image": "trainer", "resources": resources }, { "name": "log", "image": "curl" }],
    } });
    let inits = |hold| blueprint(order(&template), hold).pod["spec"]["initContainers"].take();
    assert_eq!(column(&inits(Hold::None), "name"), ["fetch"]);
    assert_eq!(column(&inits(Hold::OwnShell), "name"), ["gangway-pull-1", "gangway-hold", "fetch"]);

    let borrowing = inits(Hold::BorrowedShell("busybox"));
    assert_eq!(column(&borrowing, "image"), ["busybox", "curl", "trainer", "curl"]);
    assert_eq!(borrowing[2]["command"][0], "/.gangway/shell/busybox");
    assert_eq!(borrowing[2]["resources"]["limits"], json!({ "cpu": "2" }));
}

#[test]
fn a_containers_own_variables_come_last_and_no_card_is_named() {
    let mut template = plain();
    template["spec"]["containers"][0]["env"] =
        json!([{ "name": "GANGWAY_INDEX", "value": "9" }, { "name": "OWN" }]);
    let mut job = order(&template);
    job.roles[0].naming.set_hosts(HostNames::TaskInJob);
    job.roles[0].env = vec![Variable::new("PEERS", [Part::hosts_of("worker")])];

    let Blueprint { pod, supplies, .. } = blueprint(job, Hold::None);
    let variables = &pod["spec"]["containers"][0]["env"];
    assert_eq!(column(variables, "name")[6..], ["GANGWAY_EPOCH", "PEERS", "OWN"]);
    assert_eq!(
        [&variables[3]["value"], &variables[7]["value"]],
        ["1", "train-worker-0.train,train-worker-1.train"]
    );
    assert_eq!([&pod["spec"]["hostname"], &pod["spec"]["subdomain"]], ["train-worker-1", "train"]);
    assert_eq!(supplies[0].address.to_string(), "Service lab/train");
    assert_eq!(supplies[0].object["spec"]["publishNotReadyAddresses"], true);
}

#[test]
fn a_key_is_in_a_secret_and_not_in_the_pod() {
    let mut job = order(&plain());
    let key = File::new("id", 0o600, [Part::Fact(Fact::SshPrivateKey.into())]);
    job.roles[0].folders = vec![Folder { path: "/root/.ssh".into(), files: vec![key], ..Folder::default() }];

    let Blueprint { pod, supplies, .. } = blueprint(job, Hold::None);
    assert!(!pod.to_string().contains("PRIVATE KEY"));
    assert_eq!(supplies[0].object["kind"], "Secret");
    let (mount, volume) =
        (&pod["spec"]["containers"][0]["volumeMounts"][0], &pod["spec"]["volumes"][0]["secret"]);
    assert_eq!([&mount["mountPath"], &mount["subPath"]], ["/root/.ssh", "0"]);
    assert_eq!(volume["secretName"], supplies[0].address.name);
    assert_eq!(volume["items"], json!([{ "key": "0", "path": "0/id", "mode": 0o600 }]));
}

#[test]
fn a_template_of_any_shape_is_left_for_the_cluster_to_refuse() {
    let odd = json!({ "metadata": { "labels": 3 }, "spec": { "containers": [7], "affinity": { "nodeAffinity": "x" } } });
    for template in [json!(null), json!([]), json!({ "spec": 1 }), odd] {
        assert_eq!(blueprint(order(&template), Hold::OwnShell).pod["kind"], "Pod");
    }
}

#[test]
fn a_gangs_hold_needs_the_keys_that_its_own_image_needs_under_harmless_names() {
    let key = |optional| json!({ "secretKeyRef": { "name": "login", "key": "path", "optional": optional } });
    let env = json!([{ "name": "A", "value": "a" }, { "name": "PATH", "valueFrom": key(false) }, { "name": "B", "valueFrom": key(true) }]);
    let template = json!({ "spec": { "containers": [
        { "name": "log", "image": "curl", "envFrom": [{ "configMapRef": { "name": "settings" } }] },
        { "name": "main", "image": "trainer" },
        { "name": "second", "image": "trainer", "env": env },
    ] } });
    let holds = |job| blueprint(job, Hold::OwnShell).pod["spec"]["initContainers"].take();
    let of_gang = holds(order(&template));
    assert_eq!(
        of_gang[0]["envFrom"],
        json!([{ "prefix": "GANGWAY_NEEDS_", "configMapRef": { "name": "settings" } }])
    );
    assert_eq!(of_gang[1]["env"], json!([{ "name": "GANGWAY_NEEDS_0", "valueFrom": key(false) }]));
    assert!(of_gang[0]["env"].is_null() && of_gang[1]["envFrom"].is_null());

    let mut alone = order(&template);
    alone.tasks[0].set_wish(Wish::Run);
    assert!(!holds(alone).to_string().contains("GANGWAY_NEEDS_"));
}

const NOT_READY: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

#[test]
fn a_pod_waits_for_a_silent_node_unless_its_template_says_otherwise() {
    let tolerations = |job| blueprint(job, Hold::None).pod["spec"]["tolerations"].take();
    let for_ever = |key| json!({ "key": key, "operator": "Exists", "effect": "NoExecute" });
    assert_eq!(tolerations(order(&plain())), json!([for_ever(NOT_READY), for_ever(UNREACHABLE)]));
    assert_eq!(tolerations(JobOrder { service: true, ..order(&plain()) }), tolerations(order(&plain())));

    let (mut template, own) = (plain(), json!({ "key": UNREACHABLE, "tolerationSeconds": 9 }));
    template["spec"]["tolerations"] = json!([own]);
    assert_eq!(tolerations(order(&template)), json!([own, for_ever(NOT_READY)]));
}

#[test]
fn sparks_operator_restarts_nothing_and_its_pods_wait_for_a_silent_node() {
    let restarts = json!({ "type": "Always", "onFailureRetries": 3, "onSubmissionFailureRetries": 3 });
    let executor = json!({ "tolerations": [{ "key": UNREACHABLE, "tolerationSeconds": 9 }] });
    let body = json!({ "spec": { "restartPolicy": restarts, "executor": executor } }).to_string();
    let mut job = JobOrder { source: Some(Source { body, ..Source::default() }.into()), ..order(&plain()) };
    job.roles[0].constraints.operator = SPARK_GROUP.into();

    let spec = spark::application(&assignment(job.clone()), &owner()).object["spec"].take();
    assert_eq!(spec["restartPolicy"], json!({ "type": "Never" }));
    let placeholder = blueprint(job, Hold::OwnShell).pod;
    for pod in [&placeholder, &spec["driver"]["template"]] {
        assert_eq!(column(&pod["spec"]["tolerations"], "key"), [NOT_READY, UNREACHABLE]);
    }
    assert_eq!(column(&spec["executor"]["template"]["spec"]["tolerations"], "key"), [NOT_READY]);
}

#[test]
fn sparks_pods_are_queued_by_nothing_on_the_cluster() {
    let labels = json!({ "kueue.x-k8s.io/queue-name": "theirs", "team": "nlp" });
    let spec = json!({ "workloadRef": { "name": "w" }, "schedulingGroup": {}, "hostname": "h" });
    let driver = json!({ "labels": labels, "template": { "metadata": { "labels": labels }, "spec": spec } });
    let body = json!({ "spec": { "driver": driver } }).to_string();
    let job = JobOrder { source: Some(Source { body, ..Source::default() }.into()), ..order(&plain()) };

    let driver = spark::application(&assignment(job), &owner()).object["spec"]["driver"].take();
    assert_eq!(driver["labels"], json!({ "team": "nlp" }));
    assert_eq!(driver["template"]["spec"]["hostname"], "h");
    for word in ["kueue", "workloadRef", "schedulingGroup"] {
        assert!(!driver.to_string().contains(word), "{driver}");
    }
}
