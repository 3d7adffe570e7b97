//! `sparkoperator.k8s.io/v1beta2` SparkApplication: a gang of a driver and its executors.
//!
//! A Kubernetes cluster is handed the document, and its Spark operator makes the pods. Hosts run the roles' programs,
//! which form a Spark cluster of the job's own.

mod conf;
mod pods;
mod size;
mod standalone;

use gangway_model::{JobSpec, Meta, Reaction, Retry, Role, Span};

use self::conf::Conf;
use self::pods::Common;
use super::rules::{always, decided_by, for_ever, goal};
use super::{Content, Kind, Scope, drop_status};
use crate::pod::{self, RESTART_POLICIES, RestartPolicy};
use crate::reader::{Field, Fields};
use crate::well_known::SPARK_GROUP;

pub const KIND: Kind = Kind {
    api_version: "sparkoperator.k8s.io/v1beta2",
    name: "SparkApplication",
    scope: Scope::Namespace,
    tidy: drop_status,
    read,
};

const DRIVER: &str = "driver";
const EXECUTOR: &str = "executor";

fn read(fields: &mut Fields, meta: &Meta) -> Option<Content> {
    Some(fields.get("spec").required().object(|spec| read_spec(spec, meta)).into())
}

fn read_spec(spec: &mut Fields, meta: &Meta) -> JobSpec {
    let conf = Conf::read(spec.get("sparkConf"));
    let common = Common::read(spec, &conf, meta);
    let mut driver = spec.get(DRIVER).object(|fields| common.side(fields, DRIVER));
    let dynamic = spec.get("dynamicAllocation");
    let (mut executor, replicas) = spec
        .get(EXECUTOR)
        .object(|fields| (common.side(fields, EXECUTOR), executors(fields.get("instances"), dynamic, &conf)));
    executor.role.replicas = replicas;
    standalone::set_up(spec, &conf, &mut driver, &mut executor);

    let (on_failure, retry) = spec.get("restartPolicy").object(restarts);
    let role = |mut role: Role, on_failure| {
        role.constraints.operator = SPARK_GROUP.into();
        Role { minimum: role.replicas, on_failure: vec![on_failure], ..role }
    };
    let mut job = JobSpec {
        // Spark replaces an executor, and decides for itself when it has lost too many.
        roles: vec![role(driver.role, always(on_failure)), role(executor.role, for_ever())],
        gang: true,
        minimum: replicas + 1,
        success: decided_by(goal(DRIVER, 1)),
        retry,
        keep_for: spec.get("timeToLiveSeconds").seconds(0),
        suspend: spec.get("suspend").bool().unwrap_or(false),
        ..JobSpec::default()
    };
    spec.get("batchSchedulerOptions").object(|options| {
        job.queue = options.get("queue").queue().unwrap_or_default().into();
        job.priority_class = options.get("priorityClassName").name().unwrap_or_default().into();
        options.no_effect(&["resources"], "a gang needs what its tasks ask for");
    });
    pod::read_scheduler_name(spec.get("batchScheduler"));
    spec.get("mode").one_of(&[("cluster", ()), ("client", ()), ("in-cluster-client", ())]);
    spec.harmless(&["sparkVersion", "pythonVersion", "imagePullPolicy"]);
    spec.no_effect(&["failureRetries", "retryInterval"], "restartPolicy decides");
    spec.for_pods(&["monitoring", "sparkUIOptions", "driverIngressOptions"]);
    job
}

/// As many as the application starts with.
fn executors<'r, 'd>(instances: Field<'r, 'd>, dynamic: Field<'r, 'd>, conf: &Conf<'r, 'd>) -> u32 {
    let stated = conf::count(conf.or(instances, "spark.executor.instances")).unwrap_or(1);
    dynamic.object(|fields| {
        fields.for_pods(&["shuffleTrackingEnabled", "shuffleTrackingTimeout"]);
        let [enabled, initial, least, most] = ["enabled", "initialExecutors", "minExecutors", "maxExecutors"]
            .map(|key| conf.or(fields.get(key), &format!("spark.dynamicAllocation.{key}")));
        if !conf::is_on(enabled) {
            return stated;
        }
        let [initial, least] = [initial, least].map(|field| conf::count(field).unwrap_or(0));
        let count = stated.max(initial).max(least);
        if conf::count(most).is_none_or(|most| most > count) {
            let blamed = if most.is_present() { most } else { enabled };
            blamed.warn(format_args!(
                "has no effect: there is room for the {count} executors that the job starts with"
            ));
        }
        count
    })
}

/// What follows when the driver fails.
fn restarts(policy: &mut Fields) -> (Reaction, Retry) {
    policy.for_pods(&["onSubmissionFailureRetries", "onSubmissionFailureRetryInterval"]);
    let retries = policy.get("onFailureRetries").count().unwrap_or(0);
    let backoff = policy.get("onFailureRetryInterval").seconds(0).unwrap_or(Span::seconds(5));
    let retry = |limit| Retry { limit, backoff, backoff_ceiling: backoff };
    let sort = policy.get("type");
    match sort.one_of(&RESTART_POLICIES).unwrap_or(RestartPolicy::Never) {
        RestartPolicy::Never => (Reaction::FailJob, retry(Some(0))),
        RestartPolicy::OnFailure => (Reaction::RestartJob, retry(Some(retries))),
        RestartPolicy::Always => {
            sort.warn("is taken as OnFailure with no limit: an application that succeeds is not run again");
            (Reaction::RestartJob, retry(None))
        }
    }
}
