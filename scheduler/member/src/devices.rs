//! The variables that tell a task on a host of its share, its pinned CPUs and its devices other than NVIDIA's cards.

use std::collections::BTreeMap;

use gangway_model::{AMD_GPU, DeviceClaim, Resource};

pub fn variables(claims: &[DeviceClaim]) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for same in claims.chunk_by(|a, b| a.resource == b.resource) {
        let first = &same[0];
        if first.is_gpu() {
            variables.extend(share(first).map(|(name, value)| (name.into(), value)));
            continue;
        }
        let indexes = same.iter().map(|claim| claim.index.to_string()).collect::<Vec<_>>().join(",");
        if first.resource == AMD_GPU {
            variables.insert("HIP_VISIBLE_DEVICES".into(), indexes.clone());
        }
        let word = first.resource.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let name = if first.is_cpu() { "GANGWAY_CPUS".into() } else { format!("GANGWAY_DEVICES_{word}") };
        variables.insert(name, indexes);
    }
    variables
}

/// A task has the same of each of its cards. What is not limited is not told.
fn share(claim: &DeviceClaim) -> impl Iterator<Item = (&'static str, String)> {
    let fraction = |thousandths: u32| Resource::Gpu.format_amount(thousandths.into());
    let told = claim.slice.map(|slice| {
        [
            ("GANGWAY_GPU_SHARE", fraction(claim.share)),
            ("GANGWAY_GPU_MEMORY", slice.memory.to_string()),
            ("GANGWAY_GPU_COMPUTE", fraction(slice.compute)),
        ]
    });
    told.into_iter().flatten().filter(|(_, value)| value != "0")
}
