//! What a job asks of a node's cards and CPUs beyond their amounts.

pub mod pinning;
pub mod share;

use gangway_model::{JobSpec, NumaPolicy};

use self::pinning::NOTHING_TO_ALIGN;
use crate::annotations::SWITCH;
use crate::reader::Field;

pub const ANNOTATIONS: [&str; 3] =
    ["gangway.dev/gpu-isolation", "gangway.dev/numa-policy", "gangway.dev/pin-cpus"];

pub const ISOLATIONS: [(&str, bool); 2] = [("required", true), ("optional", false)];

pub const NO_SHARE: &str = "no GPU is shared, and a whole card needs no isolation";

/// Applies [`ANNOTATIONS`] to each role that they can be about. Their order in the document must not matter.
pub fn annotate(annotations: Field, job: &mut JobSpec) {
    let stated = ANNOTATIONS.map(|key| annotations.entry(key));
    if job.roles.is_empty() {
        return stated
            .into_iter()
            .flatten()
            .for_each(|field| field.no_effect("it belongs on the group's Pods"));
    }
    let [isolation, policy, pinned] = stated;
    isolation.into_iter().for_each(|field| isolate(field, job));
    policy.into_iter().for_each(|field| align(field, job));
    pinned.into_iter().for_each(|field| pin(field, job));
}

fn isolate(field: Field, job: &mut JobSpec) {
    let isolated = field.filled().one_of(&ISOLATIONS).unwrap_or(false);
    if isolated && job.roles.iter().all(|role| role.share.is_none()) {
        field.no_effect(NO_SHARE);
    }
    for share in job.roles.iter_mut().filter_map(|role| role.share.as_mut()) {
        field.overrides(share.isolated && !isolated);
        share.isolated = isolated;
    }
}

fn align(field: Field, job: &mut JobSpec) {
    let policy = pinning::policy(field.filled()).unwrap_or_default();
    for role in &mut job.roles {
        field.overrides(![NumaPolicy::None, policy].contains(&role.pinning.unwrap_or_default().policy()));
        pinning::align(role, policy);
    }
    if policy != NumaPolicy::None && job.roles.iter().all(|role| role.pinning.is_none()) {
        field.no_effect(NOTHING_TO_ALIGN);
    }
}

fn pin(field: Field, job: &mut JobSpec) {
    let Some(pins) = field.filled().one_of(&SWITCH) else { return };
    if pins && job.roles.iter().all(|role| pinning::whole_cpus(role) == 0) {
        field.error("needs a role that requests a whole number of CPUs");
    }
    for role in &mut job.roles {
        match pinning::whole_cpus(role) {
            0 if pins => {}
            cpus => pinning::pin(role, if pins { cpus } else { 0 }),
        }
    }
}
