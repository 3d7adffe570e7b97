//! What other controllers have written down of the network and of the kubelets.

use std::collections::{BTreeMap, HashMap};

use gangway_model::{Atlas, NodeSpec, NumaPolicy, Object};
use serde_json::json;

use crate::kubernetes::api::{Address, ObjectKind, wire};

/// For a node of which no controller says it.
const POLICY_LABEL: &str = "gangway.dev/numa-policy";

#[derive(Default)]
pub struct Charts {
    hyper_nodes: BTreeMap<String, Object>,
    /// Absent if a HyperNode has changed since it was made.
    atlas: Option<Atlas>,
    /// Each object has the name of its node.
    policies: HashMap<Address, NumaPolicy>,
}

impl Charts {
    pub fn set_hyper_node(&mut self, name: String, object: Option<Object>) {
        let spec = |object: Option<Object>| object.and_then(|it| it.spec);
        if spec(self.hyper_nodes.remove(&name)) != spec(object.clone()) {
            self.atlas = None;
        }
        self.hyper_nodes.extend(object.map(|object| (name, object)));
    }

    /// Returns whether that was news.
    pub fn set_policy(&mut self, source: Address, policy: Option<NumaPolicy>) -> bool {
        let earlier = self.policies.remove(&source);
        self.policies.extend(policy.map(|policy| (source, policy)));
        earlier != policy
    }

    /// Returns whether any node may now be in other domains.
    pub fn refresh(&mut self) -> bool {
        let is_stale = self.atlas.is_none();
        self.atlas.get_or_insert_with(|| Atlas::new(self.hyper_nodes.values()));
        is_stale
    }

    pub fn mark(&self, spec: &mut NodeSpec) {
        spec.domains = self.atlas.as_ref().map(|atlas| atlas.domains_of("", spec)).unwrap_or_default();
        let sources = [ObjectKind::NodeResourceTopology, ObjectKind::Numatopology];
        let stated =
            sources.into_iter().find_map(|kind| self.policies.get(&Address::new(kind, "", &spec.name)));
        let policy = stated.copied().or_else(|| policy_named(spec.labels.get(POLICY_LABEL)?));
        spec.set_numa_policy(policy.unwrap_or_default());
    }
}

/// `None`, and a warning, if the hub would refuse it.
pub fn hyper_node(address: &Address, found: wire::HyperNode) -> Option<Object> {
    let served = json!({ "metadata": { "name": address.name }, "spec": found.spec });
    let read = gangway_manifest::read_hyper_node(&served);
    read.inspect_err(|problems| tracing::warn!("{address} is left out: {problems}")).ok()
}

/// Of a NodeResourceTopology, or of Volcano's Numatopology.
pub fn numa_policy(report: &wire::NumaReport) -> Option<NumaPolicy> {
    let attribute =
        report.attributes.iter().find(|it| it.name == "topologyManagerPolicy").map(|it| &it.value);
    policy_named(attribute.or(report.spec.policies.get("TopologyManagerPolicy"))?)
}

fn policy_named(name: &str) -> Option<NumaPolicy> {
    NumaPolicy::ALL.into_iter().find(|policy| policy.word() == name)
}
