//! What the back end hears from its watches and its runs.

use std::sync::Arc;
use std::time::Duration;

use gangway_manifest::well_known::SPARK_GROUP;
use gangway_member::{Observation, TaskKey};
use gangway_model::{NodeTerm, NumaPolicy, Object};
use kube::core::PartialObjectMeta;
use tokio::task::JoinSet;

use super::api::watch::{Change, follow};
use super::api::{Address, Handle, ObjectKind, wire};
use super::cluster::{Machine, Occupant, hyper_node, numa_policy, volume_nodes};
use super::context::Context;
use super::dra::{self, Allocation, Class};
use super::lobby::Gated;
use super::pod::{PodEvent, Sight};

const DISCOVERY_PERIOD: Duration = Duration::from_secs(5);

/// Watched for their names alone.
const NAMED: [ObjectKind; 4] =
    [ObjectKind::ConfigMap, ObjectKind::Secret, ObjectKind::Service, ObjectKind::ServiceAccount];

pub enum News {
    Node(Box<Machine>),
    Dra(dra::Change),
    /// By name. The object is absent if it cannot be used.
    HyperNode(String, Option<Box<Object>>),
    /// As this object, which has the name of a node, states it.
    NumaPolicy(Address, Option<NumaPolicy>),
    /// `occupant` is absent if the pod takes no room.
    Pod {
        uid: String,
        occupant: Option<Occupant>,
        standing: Standing,
    },
    Event {
        pod_uid: String,
        event: PodEvent,
    },
    /// `lasts` is false for one that is going, or that the agent will delete.
    Named {
        handle: Handle,
        lasts: bool,
        volume: String,
    },
    Volume {
        name: String,
        nodes: Vec<NodeTerm>,
    },
    Gone(Handle),
    /// All objects of this kind have been told of.
    Listed(ObjectKind),
    Reachable(bool),
    Operators(Vec<String>),

    Observed(Observation),
    /// A slot waits for a pod of this role.
    Vacant(TaskKey, String),
    /// The slot that this pod was sent to cannot take it.
    TurnedAway(Arc<Gated>),
    /// An object of ours that may be nobody's, and a task whose pod could not be removed.
    LeftOver(Address),
    Unswept(TaskKey),
    /// The run has removed all that it made.
    Done(TaskKey),
}

pub enum Standing {
    Ours(Arc<Sight>),
    Gated(Arc<Gated>),
    Foreign,
}

/// Starts the watches, and returns their kinds. An agent that only observes needs no right but to those that tell what
/// nodes have and what is in use.
pub fn watch(context: &Arc<Context>, observe_only: bool, tasks: &mut JoinSet<()>) -> Vec<ObjectKind> {
    let mut watches = Watches { context, tasks, kinds: Vec::new() };
    watches.add(ObjectKind::Node, "", |_, _, node: wire::Node| Some(News::Node(Machine::of(&node).into())));
    watches.add(ObjectKind::Pod, "", |context, handle, pod| Some(of_pod(context, handle, pod)));
    watches.add(ObjectKind::DeviceClass, "", |_, handle, class| {
        Some(News::Dra(dra::Change::Class(handle.address.name, Some(Class::of(class)))))
    });
    watches.add(ObjectKind::ResourceSlice, "", |_, handle, slice: wire::ResourceSlice| {
        Some(News::Dra(dra::Change::Slice(handle.address.name, Some(slice.spec))))
    });
    watches.add(ObjectKind::ResourceClaim, "", |_, handle, claim| {
        Some(News::Dra(dra::Change::Allocation(handle.uid, Allocation::of(claim))))
    });
    watches.add(ObjectKind::HyperNode, "", |_, handle, found| {
        let object = hyper_node(&handle.address, found).map(Box::new);
        Some(News::HyperNode(handle.address.name, object))
    });
    for kind in [ObjectKind::NodeResourceTopology, ObjectKind::Numatopology] {
        watches
            .add(kind, "", |_, handle, report| Some(News::NumaPolicy(handle.address, numa_policy(&report))));
    }
    if observe_only {
        return watches.kinds;
    }
    watches.add(ObjectKind::Event, "involvedObject.kind=Pod", |_, _, event: wire::Event| {
        Some(News::Event { pod_uid: event.involved_object.uid.clone(), event: PodEvent::of(event)? })
    });
    for kind in NAMED {
        watches.add(kind, "", |context, handle, object: PartialObjectMeta| {
            let lasts = !context.owner.owns(&object.metadata) && object.metadata.deletion_timestamp.is_none();
            Some(News::Named { handle, lasts, volume: String::new() })
        });
    }
    watches.add(ObjectKind::PersistentVolumeClaim, "", |_, handle, claim: wire::Claim| {
        let lasts = claim.metadata.deletion_timestamp.is_none();
        Some(News::Named { handle, lasts, volume: claim.spec.volume_name })
    });
    watches.add(ObjectKind::PersistentVolume, "", |_, handle, volume: wire::Volume| {
        Some(News::Volume { name: handle.address.name, nodes: volume_nodes(&volume) })
    });
    watches.kinds.push(ObjectKind::SparkApplication);
    watches.tasks.spawn(discover_operators(context.clone()));
    watches.kinds
}

struct Watches<'a> {
    context: &'a Arc<Context>,
    tasks: &'a mut JoinSet<()>,
    kinds: Vec<ObjectKind>,
}

impl Watches<'_> {
    fn add<K>(
        &mut self,
        kind: ObjectKind,
        fields: &'static str,
        digest: fn(&Context, Handle, K) -> Option<News>,
    ) where
        K: kube::Resource<DynamicType = kube::core::ApiResource>,
        K: Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static,
    {
        let context = self.context.clone();
        self.kinds.push(kind);
        self.tasks.spawn(follow(context.api.clone(), kind, fields, move |change| {
            let news = match change {
                Change::Seen(handle, object) => digest(&context, handle, object),
                Change::Gone(handle) => Some(News::Gone(handle)),
                Change::Listed => Some(News::Listed(kind)),
            };
            news.into_iter().for_each(|news| context.post(news));
        }));
    }
}

fn of_pod(context: &Context, handle: Handle, pod: wire::Pod) -> News {
    let occupant = Occupant::of(&pod);
    let standing = match Gated::of(&context.owner, &pod) {
        Some(gated) => Standing::Gated(gated.into()),
        None => {
            Sight::of(&context.owner, pod).map_or(Standing::Foreign, |sight| Standing::Ours(sight.into()))
        }
    };
    News::Pod { uid: handle.uid, occupant, standing }
}

async fn discover_operators(context: Arc<Context>) {
    loop {
        if let Some(is_served) = context.api.serves(ObjectKind::SparkApplication).await {
            context.post(News::Operators(is_served.then(|| SPARK_GROUP.into()).into_iter().collect()));
        }
        context.post(News::Listed(ObjectKind::SparkApplication));
        tokio::time::sleep(DISCOVERY_PERIOD).await;
    }
}
