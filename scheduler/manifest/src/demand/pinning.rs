//! CPUs that a task has to itself, and how close to each other and to its GPUs.

use gangway_model::{NumaPolicy, Pinning, Resource, Role, WHOLE};

use crate::reader::Field;

pub const NOTHING_TO_ALIGN: &str =
    "there are neither GPUs nor a whole number of CPUs to keep within NUMA cells";

pub fn policy(field: Field) -> Option<NumaPolicy> {
    field.one_of(&NumaPolicy::ALL.map(|policy| (policy.word(), policy)))
}

/// The CPUs that it requests, or 0 if they are no whole number: pinned to fewer, it could not use the rest.
pub fn whole_cpus(role: &Role) -> u32 {
    let amount = role.request.get(&Resource::Cpu);
    if amount % WHOLE == 0 { (amount / WHOLE).try_into().unwrap_or(u32::MAX) } else { 0 }
}

/// Pins so many of its CPUs, under the policy that it has.
pub fn pin(role: &mut Role, cpus: u32) {
    set(role, cpus, role.pinning.unwrap_or_default().policy());
}

/// CPUs stay within a cell only if they are pinned, so a policy pins them unless that has been decided.
pub fn align(role: &mut Role, policy: NumaPolicy) {
    let implied = if policy == NumaPolicy::None { 0 } else { whole_cpus(role) };
    set(role, role.pinning.map_or(implied, |pinning| pinning.cpus), policy);
}

/// A field that names a policy for one role.
pub fn read_policy(field: Field, role: &mut Role) {
    let Some(policy) = policy(field) else { return };
    align(role, policy);
    if policy != NumaPolicy::None && role.pinning.is_none() {
        field.caveat(format_args!("has no effect: {NOTHING_TO_ALIGN}"));
    }
}

fn set(role: &mut Role, cpus: u32, policy: NumaPolicy) {
    let matters = cpus > 0 || (policy != NumaPolicy::None && role.wants_gpus());
    role.pinning = matters.then_some(Pinning { cpus, policy: policy.into() });
}
