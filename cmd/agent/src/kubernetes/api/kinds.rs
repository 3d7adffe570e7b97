//! The kinds of object that the back end deals in, and where each is found.

use std::fmt;

use gangway_manifest::well_known::SPARK_GROUP;
use gangway_model::{Key, Kind};
use kube::Resource;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, Request};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kubernetes::spark;

/// Spelt as Kubernetes spells them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ObjectKind {
    ConfigMap,
    DeviceClass,
    Event,
    HyperNode,
    Namespace,
    NetworkPolicy,
    Node,
    NodeResourceTopology,
    Numatopology,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    PriorityClass,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
    Secret,
    Service,
    ServiceAccount,
    SparkApplication,
}

/// The hub's kinds that follow a job.
const ATTACHED: [(Kind, ObjectKind); 8] = [
    (Kind::Namespace, ObjectKind::Namespace),
    (Kind::ConfigMap, ObjectKind::ConfigMap),
    (Kind::Secret, ObjectKind::Secret),
    (Kind::ServiceAccount, ObjectKind::ServiceAccount),
    (Kind::Service, ObjectKind::Service),
    (Kind::VolumeClaim, ObjectKind::PersistentVolumeClaim),
    (Kind::ResourceClaim, ObjectKind::ResourceClaim),
    (Kind::ResourceClaimTemplate, ObjectKind::ResourceClaimTemplate),
];

impl ObjectKind {
    /// The kinds that the agent deletes when its tasks are done with them. A volume claim holds data, and a namespace those.
    pub const DISPOSABLE: [Self; 8] = [
        Self::SparkApplication,
        Self::ConfigMap,
        Self::NetworkPolicy,
        Self::ResourceClaim,
        Self::ResourceClaimTemplate,
        Self::Secret,
        Self::Service,
        Self::ServiceAccount,
    ];

    pub fn is_disposable(self) -> bool {
        Self::DISPOSABLE.contains(&self)
    }

    /// Whether a cluster may lack it, or get it later.
    pub fn is_optional(self) -> bool {
        matches!(
            self,
            Self::DeviceClass
                | Self::ResourceClaim
                | Self::ResourceSlice
                | Self::HyperNode
                | Self::NodeResourceTopology
                | Self::Numatopology
        )
    }

    pub fn resource(self) -> ApiResource {
        let (group, version, plural) = match self {
            Self::ConfigMap => ("", "v1", "configmaps"),
            Self::DeviceClass => ("resource.k8s.io", "v1", "deviceclasses"),
            Self::Event => ("", "v1", "events"),
            Self::HyperNode => ("topology.volcano.sh", "v1alpha1", "hypernodes"),
            Self::Namespace => ("", "v1", "namespaces"),
            Self::NetworkPolicy => ("networking.k8s.io", "v1", "networkpolicies"),
            Self::Node => ("", "v1", "nodes"),
            Self::NodeResourceTopology => ("topology.node.k8s.io", "v1alpha2", "noderesourcetopologies"),
            Self::Numatopology => ("nodeinfo.volcano.sh", "v1alpha1", "numatopologies"),
            Self::PersistentVolume => ("", "v1", "persistentvolumes"),
            Self::PersistentVolumeClaim => ("", "v1", "persistentvolumeclaims"),
            Self::Pod => ("", "v1", "pods"),
            Self::PriorityClass => ("scheduling.k8s.io", "v1", "priorityclasses"),
            Self::ResourceClaim => ("resource.k8s.io", "v1", "resourceclaims"),
            Self::ResourceClaimTemplate => ("resource.k8s.io", "v1", "resourceclaimtemplates"),
            Self::ResourceSlice => ("resource.k8s.io", "v1", "resourceslices"),
            Self::Secret => ("", "v1", "secrets"),
            Self::Service => ("", "v1", "services"),
            Self::ServiceAccount => ("", "v1", "serviceaccounts"),
            Self::SparkApplication => (SPARK_GROUP, spark::VERSION, "sparkapplications"),
        };
        ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(group, version, &format!("{self:?}")),
            plural,
        )
    }

    /// An empty namespace stands for all, or for none.
    pub fn requests(self, namespace: &str) -> Request {
        Request::new(DynamicObject::url_path(&self.resource(), Some(namespace).filter(|it| !it.is_empty())))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Address {
    pub kind: ObjectKind,
    /// Empty for a kind that belongs to no namespace.
    pub namespace: String,
    pub name: String,
}

impl Address {
    pub fn new(kind: ObjectKind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    pub fn of_attachment(key: &Key) -> Option<Self> {
        let (_, kind) = ATTACHED.iter().find(|(kind, _)| *kind == key.kind())?;
        Some(Self::new(*kind, &key.scope, &key.name))
    }

    /// What the hub would call it.
    pub fn key(&self) -> Option<Key> {
        let (kind, _) = ATTACHED.iter().find(|(_, kind)| *kind == self.kind)?;
        Some(Key::new(*kind, &self.namespace, &self.name))
    }

    pub fn requests(&self) -> Request {
        self.kind.requests(&self.namespace)
    }

    /// Gives a JSON object its type and its name.
    pub fn object(&self, mut body: Value) -> Value {
        let resource = self.kind.resource();
        body["apiVersion"] = resource.api_version.into();
        body["kind"] = resource.kind.into();
        body["metadata"]["name"] = self.name.as_str().into();
        body["metadata"]["namespace"] = self.namespace.as_str().into();
        body
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{:?} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

/// One object, and no later one of the same name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Handle {
    pub address: Address,
    pub uid: String,
}

impl Handle {
    pub fn of(kind: ObjectKind, meta: &ObjectMeta) -> Self {
        let [namespace, name, uid] =
            [&meta.namespace, &meta.name, &meta.uid].map(|field| field.clone().unwrap_or_default());
        Self { address: Address { kind, namespace, name }, uid }
    }
}
