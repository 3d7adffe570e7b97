//! A Node, as the hub is told of it.

use gangway_manifest::well_known::CARD_COUNT;
use gangway_manifest::well_known::GPU_MODEL_LABEL;
use gangway_model::{NodeSpec, Resource, Runtime, SHARING_RESOURCES, Taint, TaintEffect, limits};

use super::devices;
use crate::kubernetes::api::wire::{self, amounts, condition};
use crate::kubernetes::dra::Dra;
use crate::kubernetes::plugins::Setup;

/// A node, with what a pod must know to get its GPUs.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Machine {
    pub spec: NodeSpec,
    pub outlet: Outlet,
    /// The label with its GPUs' model is the agent's addition.
    pub has_inferred_model: bool,
}

/// How a node gives out its GPUs.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Outlet {
    /// By number, as its device plugin sees fit.
    #[default]
    Plain,
    Plugin(Setup),
    Claims,
}

impl Machine {
    pub fn of(node: &wire::Node) -> Self {
        let mut spec = bare_spec(node);
        let outlet = devices::equip(&mut spec, node).map_or(Outlet::Plain, Outlet::Plugin);
        Self { spec, outlet, has_inferred_model: false }
    }

    /// With the devices that drivers have published for it.
    pub fn completed(mut self, dra: &Dra) -> Self {
        let (gpus, spec) = (dra.gpus_on(&self.spec.name), &mut self.spec);
        let has_own = spec.capacity.get(&Resource::Gpu) > 0;
        if !gpus.is_empty() && !has_own {
            // A node goes on listing the cards of a plugin that has been removed.
            spec.devices.retain(|card| card.resource != Resource::Gpu.name());
            devices::offer(spec, &Resource::Gpu, gpus);
            (spec.sharing, self.outlet) = (Default::default(), Outlet::Claims);
        }
        dra.add_capacity(spec);
        spec.capacity =
            spec.capacity.iter().take(limits::RESOURCE_NAMES).map(|(name, it)| (name.clone(), it)).collect();
        // Jobs choose a model by this label.
        self.has_inferred_model = !spec.gpu_model().is_empty() && !spec.labels.contains_key(GPU_MODEL_LABEL);
        if self.has_inferred_model {
            spec.labels.insert(GPU_MODEL_LABEL.into(), spec.gpu_model().into());
        }
        self
    }
}

impl From<NodeSpec> for Machine {
    fn from(spec: NodeSpec) -> Self {
        Self { spec, ..Self::default() }
    }
}

fn bare_spec(node: &wire::Node) -> NodeSpec {
    let allocatable = amounts(&node.status.allocatable);
    // The hub counts shares card by card.
    let is_counted = |name: &str| !SHARING_RESOURCES.contains(&name) && name != CARD_COUNT;
    let named = allocatable.iter().filter(|(resource, _)| is_counted(resource.name()));
    let is_ready = condition(&node.status.conditions, "Ready", "True").is_some();
    NodeSpec {
        name: node.metadata.name.clone().unwrap_or_default(),
        capacity: named.map(|(resource, amount)| (resource.clone(), amount)).collect(),
        labels: node.metadata.labels.clone().unwrap_or_default(),
        // The other conditions, such as memory pressure, are among these.
        taints: node.spec.taints.iter().map(taint).collect(),
        unschedulable: node.spec.unschedulable,
        runtime: Runtime::Pod.into(),
        unavailable: if is_ready { String::new() } else { "not ready".into() },
        // Its containers may run on, or not.
        unreachable: !is_ready,
        ..NodeSpec::default()
    }
}

fn taint(taint: &wire::Taint) -> Taint {
    let effect = match &*taint.effect {
        "PreferNoSchedule" => TaintEffect::PreferNoSchedule,
        "NoExecute" => TaintEffect::NoExecute,
        _ => TaintEffect::NoSchedule,
    };
    Taint { key: taint.key.clone(), value: taint.value.clone(), effect: effect.into() }
}

#[cfg(test)]
mod tests {
    use gangway_model::{Device, Isolation, Packing, SharingPlugin, WHOLE};
    use serde_json::{Value, json};

    use super::*;
    use crate::kubernetes::testing::{cgpu_node, hami_node, machine, volcano_node};

    fn spec(status: Value) -> NodeSpec {
        let labels = json!({ "nvidia.com/gpu.product": "H100", "nvidia.com/gpu.memory": "81920" });
        let spec = json!({ "taints": [{ "key": "spot", "effect": "NoExecute" }] });
        machine(json!({ "metadata": { "name": "n1", "labels": labels }, "spec": spec, "status": status }))
            .spec
    }

    fn each<T>(node: &NodeSpec, field: impl Fn(&Device) -> T) -> Vec<T> {
        node.devices.iter().map(field).collect()
    }

    #[test]
    fn a_sharing_plugins_node_offers_its_real_cards_and_none_of_its_slices() {
        for (node, plugin, tasks) in [
            (hami_node(), SharingPlugin::Hami, 10),
            (volcano_node(), SharingPlugin::Volcano, 10),
            (cgpu_node(), SharingPlugin::Cgpu, 20),
        ] {
            let node = machine(node).spec;
            assert_eq!(node.capacity.to_string(), "nvidia.com/gpu=2");
            assert_eq!((node.sharing.plugin(), node.sharing.isolation()), (plugin, Isolation::Plugin));
            assert_eq!(node.sharing.tasks_per_card, tasks);
            assert_eq!(each(&node, |it| (it.index, it.memory >> 30)), [(0, 16), (1, 16)]);
            assert_eq!(node.labels[GPU_MODEL_LABEL], "Tesla-T4");
        }
    }

    #[test]
    fn hamis_register_is_read_as_json_too_and_not_believed_once_its_plugin_has_gone() {
        let mut node = hami_node();
        let card = |id, index, health| json!({ "id": id, "index": index, "count": 10, "devmem": 1024, "numa": index, "health": health });
        node["metadata"]["annotations"]["hami.io/node-nvidia-register"] =
            json!([card("GPU-b", 1, false), card("GPU-a", 0, true)]).to_string().into();
        let spec = machine(node.clone()).spec;
        assert_eq!(
            each(&spec, |it| (it.id.clone(), it.cell, it.unhealthy)),
            [("GPU-a".into(), Some(0), false), ("GPU-b".into(), Some(1), true)]
        );
        assert_eq!(spec.capacity.get(&Resource::Gpu), WHOLE);

        node["status"] = json!({ "allocatable": { "nvidia.com/gpu": "2" } });
        assert_eq!(machine(node).outlet, Outlet::Plain);
    }

    #[test]
    fn acks_labels_say_whether_a_node_isolates_and_how_it_packs() {
        let mut node = cgpu_node();
        node["metadata"]["labels"] =
            json!({ "ack.node.gpu.schedule": "share", "ack.node.gpu.placement": "spread" });
        let sharing = machine(node).spec.sharing;
        assert_eq!((sharing.isolation(), sharing.packing()), (Isolation::None, Packing::Spread));
    }

    #[test]
    fn volcanos_larger_unit_is_told_from_the_cards_real_memory() {
        let mut node = volcano_node();
        node["metadata"]["labels"]["nvidia.com/gpu.memory"] = "163840".into();
        assert_eq!(each(&machine(node).spec, |it| it.memory >> 30), [160, 160]);
    }

    #[test]
    fn discovery_describes_only_the_devices_that_the_node_offers() {
        let found = json!({
            "devices": [{ "count": 2, "model": "H100", "memory": "80Gi", "cell": 1 }, { "resource": "example.com/tpu" }],
            "cells": [{ "cpus": "0-3" }, { "cpus": "4-7" }],
        });
        let metadata = json!({ "name": "n1", "labels": { "fpga.k8s.aliyun.com": "f3" }, "annotations": { "gangway.dev/hardware": found.to_string() } });
        let allocatable =
            json!({ "nvidia.com/gpu": "2", "xilinx.com/fpga-aliyun-f3": "1", "example.com/licence": "5" });
        let node = machine(json!({ "metadata": metadata, "status": { "allocatable": allocatable } })).spec;
        assert_eq!(
            each(&node, |it| format!("{} {:?}", it.model, it.cell)),
            ["H100 Some(1)", "H100 Some(1)", "f3 None"]
        );
        assert_eq!((node.cells.len(), node.capacity.iter().len()), (2, 3));
    }

    #[test]
    fn a_node_offers_what_is_allocatable_and_shows_its_unhealthy_cards() {
        let node = spec(json!({
            "capacity": { "cpu": "64", "nvidia.com/gpu": "3" },
            "allocatable": { "cpu": "63500m", "hugepages-1Gi": "0", "nvidia.com/gpu": "2" },
            "conditions": [{ "type": "Ready", "status": "True" }],
        }));
        assert_eq!(node.capacity, [(Resource::Cpu, 63_500), (Resource::Gpu, 2_000)].into_iter().collect());
        assert_eq!(node.devices.iter().map(|card| card.unhealthy).collect::<Vec<_>>(), [false, false, true]);
        assert_eq!((&*node.devices[0].model, node.devices[0].memory), ("H100", 80 << 30));
        assert_eq!((node.taints[0].effect(), &*node.unavailable), (TaintEffect::NoExecute, ""));
    }

    #[test]
    fn a_node_that_is_not_known_to_be_ready_takes_no_work_and_its_tasks_are_out_of_reach() {
        for status in [json!({}), json!({ "conditions": [{ "type": "Ready", "status": "Unknown" }] })] {
            let node = spec(status);
            assert_eq!((&*node.unavailable, node.unreachable), ("not ready", true));
        }
    }

    #[test]
    fn a_virtual_node_of_any_size_is_one_that_the_hub_accepts() {
        let node = spec(json!({ "allocatable": { "memory": "640Ei", "nvidia.com/gpu": "1M" } }));
        assert_eq!((node.capacity.get(&Resource::Memory), node.devices.len()), (limits::AMOUNT, 0));
    }
}
