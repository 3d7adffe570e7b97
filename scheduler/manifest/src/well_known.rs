//! Names that must be spelt alike by whoever reads documents and whoever writes them.

pub use gangway_model::{AMD_GPU, GPU_MODEL_LABEL, HOSTNAME_LABEL};

/// The `apiVersion` of Gangway's own kinds.
pub const OWN_VERSION: &str = "gangway.dev/v1";

/// The cluster that a Node is in, or the only one that a Topology or a HyperNode is for.
pub const CLUSTER_LABEL: &str = "gangway.dev/cluster";

/// The annotation in which kubectl keeps a copy of the document that it has applied.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The resources that are counted in cards, in order, each with the node label that names the model.
pub const CARDS: [(&str, &str); 2] =
    [(AMD_GPU, "amd.com/gpu.product-name"), ("nvidia.com/gpu", GPU_MODEL_LABEL)];

/// cGPU's. As a node's resource, its cards; as a pod's label, over how many the pod's memory is divided.
pub const CARD_COUNT: &str = "aliyun.com/gpu-count";

/// The API group of SparkApplications, which also names their operator.
pub const SPARK_GROUP: &str = "sparkoperator.k8s.io";
