//! Gangway's objects, commands and messages, and their encoding.
//!
//! The types are generated from the files in `proto/`, which are the stored and the wire format at once: a field may be
//! added, but never renumbered or given another meaning. The modules here add behaviour to them.

mod cards;
mod claims;
mod company;
mod constraints;
mod division;
mod epochs;
mod ids;
mod job;
mod job_check;
mod ladder;
mod launch;
mod layout;
pub mod limits;
mod meta;
mod names;
mod nodes;
mod objects;
mod plugin;
mod propagation;
mod quantity;
mod queues;
mod reservations;
mod resources;
mod selector;
mod shared;
mod space;
mod time;
mod topology;
mod users;

pub use cards::{Demand, Needs, SHARING_RESOURCES};
pub use claims::GPU_CLASS;
pub use company::Presence;
pub use constraints::Mismatch;
pub use division::{Site, apportion, favoured, select_sites};
pub use generated::*;
pub use ids::{AgentId, JobId, NodeId, TaskId};
pub use launch::stays_inside;
pub use layout::Layout;
pub use meta::{Meta, TagMap, Tags};
pub use names::{DEFAULT_NAMESPACE, DEFAULT_QUEUE, NameError, OWN_VARIABLES, check_label, check_name};
pub use nodes::{AMD_GPU, GPU_MODEL_LABEL, HOSTNAME_LABEL};
pub use objects::InvalidObject;
pub use plugin::{JobPlugin, JobPlugins, PluginFlag};
pub use propagation::{CLUSTER_FIELDS, Cluster, Exclusion};
pub use quantity::QuantityError;
pub use queues::{POLICY_NAME, split_path};
pub use reservations::Schedule;
pub use resources::{Amount, Excess, Resource, Resources, WHOLE};
pub use selector::{Selector, SelectorError};
pub use shared::Shared;
pub use space::{Card, CellLoad, Detail, Load, Space};
pub use time::{Span, SpanError, Timestamp};
pub use topology::Atlas;
pub use users::{FOUNDING_ADMIN, SERVICE_ACCOUNTS, is_system_namespace};

mod generated {
    include!(concat!(env!("OUT_DIR"), "/gangway.model.v1.rs"));
}
