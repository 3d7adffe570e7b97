//! Nodes and their devices.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;

use crate::objects::{InvalidObject, check_amounts, check_count, named};
use crate::{
    Agent, ClusterSpec, Device, Key, Kind, Mismatch, Node, NodeGroup, NodeSpec, NumaPolicy, Pool, Resource,
    SimulatedNodes, check_name, limits,
};

/// On a node. Jobs choose a model of GPU by it.
pub const GPU_MODEL_LABEL: &str = "nvidia.com/gpu.product";

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

pub const AMD_GPU: &str = "amd.com/gpu";

impl NumaPolicy {
    pub const ALL: [Self; 4] = [Self::None, Self::BestEffort, Self::Restricted, Self::SingleCell];

    /// As a kubelet's flag has it.
    pub fn word(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::BestEffort => "best-effort",
            Self::Restricted => "restricted",
            Self::SingleCell => "single-numa-node",
        }
    }
}

impl NodeSpec {
    /// The cards of one resource. If there are any, a task that asks for the resource is given some of them by index.
    pub fn devices_of<'a>(&'a self, resource: &'a Resource) -> impl Iterator<Item = &'a Device> {
        self.devices.iter().filter(|device| device.resource == resource.name())
    }

    /// That of its first GPU, or else as NVIDIA's feature discovery has labelled it. Empty if unknown.
    pub fn gpu_model(&self) -> &str {
        let of_card =
            self.devices_of(&Resource::Gpu).next().map(|card| &card.model).filter(|model| !model.is_empty());
        of_card.or_else(|| self.labels.get(GPU_MODEL_LABEL)).map_or("", String::as_str)
    }

    /// Whether it has all of these, as a node selector asks.
    pub fn has_labels(&self, wanted: &BTreeMap<String, String>) -> bool {
        wanted.iter().all(|(key, value)| self.labels.get(key) == Some(value))
    }

    pub fn takes_work(&self) -> bool {
        !self.unschedulable && self.unavailable.is_empty() && !self.unreachable
    }

    pub fn check(&self) -> Result<(), InvalidObject> {
        named("the node's name", check_name(&self.name))?;
        check_amounts(&self.capacity, limits::AMOUNT)?;
        check_count("devices on one node", self.devices.len(), limits::NODE_DEVICES)?;
        if !self.devices.is_sorted_by(|a, b| (&a.resource, a.index) < (&b.resource, b.index)) {
            return Err(InvalidObject::DevicesOutOfOrder);
        }
        if let Some(device) =
            self.devices.iter().find(|device| !Resource::from(device.resource.as_str()).is_extended())
        {
            return Err(InvalidObject::NotADevice(device.resource.clone()));
        }
        if self.devices.iter().any(|device| device.memory > limits::AMOUNT.unsigned_abs()) {
            return Err(InvalidObject::Contradiction("a card has more than a pebibyte of memory"));
        }
        check_count("domains of one node", self.domains.len(), limits::TIERS as usize)?;
        if !self.domains.is_sorted_by(|a, b| a.tier < b.tier) {
            return Err(InvalidObject::Contradiction(
                "a node is in one domain of each tier, listed from the lowest",
            ));
        }
        self.check_cells()
    }

    fn check_cells(&self) -> Result<(), InvalidObject> {
        check_count("NUMA cells", self.cells.len(), limits::NODE_CELLS)?;
        if !self.cells.is_sorted_by(|a, b| a.index < b.index) {
            return Err(InvalidObject::Contradiction("NUMA cells must be listed once each, by index"));
        }
        let mut cpus: Vec<_> = self.cells.iter().flat_map(|cell| &cell.cpus).collect();
        check_count("CPUs in NUMA cells", cpus.len(), limits::NODE_CPUS)?;
        cpus.sort();
        match cpus.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(InvalidObject::Twice { what: "CPU", name: pair[0].to_string() }),
            None => Ok(()),
        }
    }
}

impl Agent {
    pub fn key(&self) -> Key {
        Key::new(Kind::Agent, &self.cluster, &self.name)
    }
}

impl Node {
    pub fn key(&self) -> Key {
        Key::new(Kind::Node, &self.cluster, &self.spec.name)
    }

    /// Whether the hub itself has closed it.
    pub fn check_open(&self) -> Result<(), Mismatch> {
        match (&self.cordon, &self.quarantine) {
            (Some(_), _) => Err(Mismatch::Unschedulable),
            (_, Some(_)) => Err(Mismatch::Quarantined),
            (None, None) => Ok(()),
        }
    }

    /// `CLUSTER/POOL`, if it stands for a node that a pool may grow.
    pub fn pool_path(&self) -> Option<String> {
        (!self.spec.pool.is_empty()).then(|| format!("{}/{}", self.cluster, self.spec.pool))
    }
}

impl Pool {
    pub fn name(&self) -> &str {
        &self.node.name
    }

    /// All the nodes that it may grow.
    pub fn group(&self) -> NodeGroup {
        let mut node = NodeSpec { pool: self.name().into(), ..self.node.clone() };
        node.labels.extend(self.node_selector.clone());
        NodeGroup { node, count: Some(self.max_nodes) }
    }
}

impl ClusterSpec {
    /// The nodes that its pools may grow.
    pub fn pool_nodes(&self) -> SimulatedNodes {
        SimulatedNodes { groups: self.pools.iter().map(Pool::group).collect() }
    }

    pub(crate) fn check(&self) -> Result<(), InvalidObject> {
        if self.pools.iter().any(|pool| pool.node_selector.is_empty()) {
            return Err(InvalidObject::Contradiction(
                "a pool needs a node selector, by which pods ask for it",
            ));
        }
        let mut all = self.pool_nodes();
        all.groups.extend(self.simulated.iter().flat_map(|simulated| simulated.groups.clone()));
        all.check()
    }
}

impl NodeGroup {
    pub fn names(&self) -> impl Iterator<Item = String> {
        (0..self.count.unwrap_or(1)).map(|number| match self.count {
            Some(_) => format!("{}-{number}", self.node.name),
            None => self.node.name.clone(),
        })
    }
}

impl SimulatedNodes {
    /// Every node, labelled with its own name as a kubelet would label it.
    pub fn nodes(&self) -> impl Iterator<Item = NodeSpec> {
        self.groups.iter().flat_map(|group| {
            group.names().map(|name| {
                let mut node = NodeSpec { name, ..group.node.clone() };
                node.labels.entry(HOSTNAME_LABEL.into()).or_insert_with(|| node.name.clone());
                node
            })
        })
    }

    /// Whether [`nodes`](Self::nodes) fit in memory. It makes none of them to find out.
    pub fn check_size(&self) -> Result<(), InvalidObject> {
        let copies = |group: &NodeGroup| u64::from(group.count.unwrap_or(1));
        check_count("simulated nodes", self.groups.iter().map(copies).sum(), limits::SIMULATED_NODES)?;
        let bytes = self.groups.iter().map(|group| copies(group) * group.node.encoded_len() as u64).sum();
        check_count("bytes of simulated nodes", bytes, limits::SIMULATED_BYTES)
    }

    fn check(&self) -> Result<(), InvalidObject> {
        self.check_size()?;
        let mut names = BTreeSet::new();
        for group in &self.groups {
            group.node.check()?;
            for name in group.names() {
                named("the node's name", check_name(&name))?;
                if let Some(name) = names.replace(name) {
                    return Err(InvalidObject::Twice { what: "node", name });
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn largest_cluster(cards: u32) -> SimulatedNodes {
        let card = |index| Device { resource: Resource::Gpu.to_string(), index, ..Device::default() };
        let node =
            NodeSpec { name: "node".into(), devices: (0..cards).map(card).collect(), ..NodeSpec::default() };
        SimulatedNodes { groups: vec![NodeGroup { node, count: Some(limits::SIMULATED_NODES as u32) }] }
    }

    #[test]
    fn a_cluster_may_have_many_nodes_or_large_ones_but_not_both() {
        assert_eq!(largest_cluster(16).check_size(), Ok(()));
        let refusal = largest_cluster(1024).check().unwrap_err().to_string();
        assert!(refusal.contains("bytes of simulated nodes"), "{refusal}");
    }
}
