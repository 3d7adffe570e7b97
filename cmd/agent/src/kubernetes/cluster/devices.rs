//! A Node's cards and cells, from its resources, its labels, its sharing plugin and what discovery has written on it.

use gangway_manifest::hardware;
use gangway_manifest::well_known::{CARDS, GPU_MODEL_LABEL};
use gangway_model::{Amount, Device, Hardware, NodeSpec, Packing, Resource, Resources, WHOLE, limits};

use crate::kubernetes::api::wire::{self, amounts};
use crate::kubernetes::marks::annotation_of;
use crate::kubernetes::plugins::{self, Registration, Setup};

/// Returns the plugin through which its GPUs are had, if that is one that shares them.
pub fn equip(spec: &mut NodeSpec, node: &wire::Node) -> Option<Setup> {
    let Hardware { devices: found, cells } = discovered(node);
    let found_of = |resource: &Resource| {
        found.iter().filter(|it| it.resource == resource.name()).cloned().collect::<Vec<_>>()
    };
    let (installed, gpus) = (amounts(&node.status.capacity), found_of(&Resource::Gpu));
    let card_memory = gpus.first().map_or_else(|| labelled_memory(spec), |card| card.memory);
    let registration = plugins::registration(node, card_memory);
    let setup = registration.as_ref().map(|it| it.setup);
    if let Some(Registration { sharing, mut cards, .. }) = registration {
        cards.iter_mut().for_each(|card| complete(card, &gpus));
        spec.sharing = sharing;
        spec.sharing.set_packing(match spec.labels.get("ack.node.gpu.placement").map(String::as_str) {
            Some("binpack") => Packing::Binpack,
            Some("spread") => Packing::Spread,
            _ => Packing::Unspecified,
        });
        offer(spec, &Resource::Gpu, cards);
    }

    let mut all = spec.capacity.clone();
    all.raise_to(&installed);
    for (resource, amount) in
        all.iter().filter(|(it, _)| it.is_extended() && (setup.is_none() || **it != Resource::Gpu))
    {
        let cards = cards_of(spec, resource, amount / WHOLE, found_of(resource));
        if !cards.is_empty() {
            offer(spec, resource, cards);
        }
    }
    spec.cells = cells;
    setup
}

/// The node offers those of them that are healthy.
pub fn offer(spec: &mut NodeSpec, resource: &Resource, mut cards: Vec<Device>) {
    if let Some(model) = spec.labels.get(GPU_MODEL_LABEL).filter(|_| *resource == Resource::Gpu) {
        // Quota knows a model by one name.
        cards.iter_mut().for_each(|card| card.model.clone_from(model));
    }
    let healthy = cards.iter().filter(|card| !card.unhealthy).count() as Amount;
    spec.capacity.set(resource.clone(), healthy * WHOLE);
    spec.capacity = spec.capacity.beyond(&Resources::default());
    if spec.devices.len() + cards.len() <= limits::NODE_DEVICES {
        spec.devices.extend(cards);
        spec.devices.sort_by(|a, b| (&a.resource, a.index).cmp(&(&b.resource, b.index)));
    }
}

fn discovered(node: &wire::Node) -> Hardware {
    let Some(text) = annotation_of(&node.metadata, hardware::ANNOTATION) else { return Hardware::default() };
    hardware::read(hardware::ANNOTATION, text.as_bytes()).unwrap_or_else(|problems| {
        tracing::warn!(
            "node {} is taken without its hardware: {problems}",
            node.metadata.name.as_deref().unwrap_or_default()
        );
        Hardware::default()
    })
}

/// Adds what only discovery knows of a plugin's card.
fn complete(card: &mut Device, found: &[Device]) {
    let is_same = |it: &&Device| {
        if card.id.is_empty() || it.id.is_empty() { it.index == card.index } else { it.id == card.id }
    };
    let Some(found) = found.iter().find(is_same) else { return };
    card.unhealthy |= found.unhealthy;
    (card.cell, card.pcie_switch) = (found.cell.or(card.cell), found.pcie_switch);
    // Links are by index, which a plugin may count in its own way.
    if found.index == card.index {
        card.nvlinks.clone_from(&found.nvlinks);
    }
    for (own, other) in [(&mut card.id, &found.id), (&mut card.model, &found.model)] {
        if own.is_empty() {
            own.clone_from(other);
        }
    }
}

/// Of a resource whose plugin gives out whole devices. It has none if it is scheduled by its number alone.
fn cards_of(spec: &NodeSpec, resource: &Resource, count: Amount, mut cards: Vec<Device>) -> Vec<Device> {
    // They differ where cards are time-sliced or partitioned.
    if cards.len() as Amount != count {
        let model_label = match CARDS.into_iter().find(|(name, _)| *name == resource.name()) {
            _ if count > limits::NODE_DEVICES as Amount => return Vec::new(),
            Some((_, label)) => label,
            None if resource.name().contains("fpga") => "fpga.k8s.aliyun.com",
            None => return Vec::new(),
        };
        let card = |index| Device {
            resource: resource.to_string(),
            index: index as u32,
            model: spec.labels.get(model_label).cloned().unwrap_or_default(),
            memory: if *resource == Resource::Gpu { labelled_memory(spec) } else { 0 },
            ..Device::default()
        };
        cards = (0..count).map(card).collect();
    }
    // A node says how many are healthy, not which. Its device plugin chooses them in any case.
    let allocatable = (spec.capacity.get(resource) / WHOLE) as usize;
    cards.iter_mut().filter(|card| !card.unhealthy).skip(allocatable).for_each(|card| card.unhealthy = true);
    cards
}

fn labelled_memory(spec: &NodeSpec) -> u64 {
    let mebibytes = spec.labels.get("nvidia.com/gpu.memory").and_then(|text| text.parse::<u32>().ok());
    (u64::from(mebibytes.unwrap_or(0)) << 20).min(limits::AMOUNT.unsigned_abs())
}
