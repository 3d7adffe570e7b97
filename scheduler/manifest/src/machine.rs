//! What simulated nodes and Kubernetes Nodes have in common.

use gangway_model::{Device, NodeSpec, Resource, Taint, TaintEffect, WHOLE, limits};

use crate::amounts;
use crate::reader::Field;
use crate::well_known::CARDS;

pub const EFFECTS: [(&str, TaintEffect); 3] = [
    ("NoSchedule", TaintEffect::NoSchedule),
    ("PreferNoSchedule", TaintEffect::PreferNoSchedule),
    ("NoExecute", TaintEffect::NoExecute),
];

/// A kubelet's default.
const PODS: i64 = 110;

pub fn taints(field: Field) -> Vec<Taint> {
    let taint = |item: Field| {
        item.object(|fields| {
            fields.get("timeAdded").harmless();
            Taint {
                key: fields.get("key").filled().string().unwrap_or_default().into(),
                value: fields.get("value").string().unwrap_or_default().into(),
                effect: fields.get("effect").filled().one_of(&EFFECTS).unwrap_or_default().into(),
            }
        })
    };
    field.items().map(taint).collect()
}

/// Gives the node its room for pods, and a numbered device for each card in its capacity, which `resources` stated.
pub fn complete(mut node: NodeSpec, card_memory: u64, resources: Field) -> NodeSpec {
    if node.capacity.named(&Resource::Pods).is_none() {
        node.capacity.set(Resource::Pods, PODS * WHOLE);
    }
    node.capacity = amounts::without_zeros(&node.capacity);
    for (resource, model_label) in CARDS {
        let count = node.capacity.get(&resource.into()) / WHOLE;
        if count > limits::NODE_DEVICES as i64 {
            resources.error(format_args!(
                "{count} cards on one node are too many; the limit is {}",
                limits::NODE_DEVICES
            ));
            continue;
        }
        let model = node.labels.get(model_label).cloned().unwrap_or_default();
        let card = Device { resource: resource.into(), model, memory: card_memory, ..Device::default() };
        node.devices.extend((0..count as u32).map(|index| Device { index, ..card.clone() }));
    }
    node
}
