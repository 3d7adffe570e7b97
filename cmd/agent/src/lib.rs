//! The agent: it dials the hub, and drives a [`Member`] over a back end in real time.

mod contact;
mod epoch;
mod error;
mod folder;
pub mod hardware;
mod kubernetes;
mod live;
mod process;
mod sync;
mod system;
mod task_folder;
pub mod topology;
mod tunnel;

use std::path::{Path, PathBuf};

use gangway_member::{Member, SimulatedCluster};
use gangway_model::JobPlugins;
use gangway_net::{AgentLink, SetupError, random};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use crate::contact::{BootTime, Contact};
use crate::epoch::EpochFile;
pub use crate::error::AgentError;
use crate::folder::FolderLock;
pub use crate::kubernetes::{DEFAULT_HOLD_IMAGE, KubernetesError, KubernetesOptions};
use crate::kubernetes::{KubernetesBackend, Owner};
pub use crate::live::{Connection, Execution, LiveBackend, NoTunnels, Output, Reader, Tunnels, Writer};
#[cfg(feature = "fuzz")]
pub use crate::process::fuzz;
pub use crate::process::tunnels::{ProcessTunnels, attend};
pub use crate::process::{
    HardwareOptions, ProcessBackend, ProcessOptions, UserError, host_name, stop_tasks, supervise,
};
pub use crate::task_folder::{OutputLimits, OutputReader};

#[derive(Clone)]
pub struct AgentOptions {
    /// Holds the agent's identity and its tasks. One agent at a time may use it.
    pub dir: PathBuf,
    /// Read only while `dir` holds no identity.
    pub join: Option<String>,
    /// Read only while `dir` holds no identity. Absent: [`host_name`].
    pub name: Option<String>,
    /// Tried before the addresses that it knows, for a hub that has moved altogether.
    pub hub: Vec<String>,
    pub backend: Backend,
    pub plugins: JobPlugins,
}

#[derive(Debug, Clone)]
#[allow(clippy::large_enum_variant, reason = "an agent has one")]
pub enum Backend {
    /// Real processes on this machine.
    Process(ProcessOptions),
    /// Pods on the nodes of a Kubernetes cluster.
    Kubernetes(KubernetesOptions),
    /// The nodes that the agent's Cluster object declares, on which nothing really runs.
    Simulated,
}

impl Backend {
    fn name(&self) -> &'static str {
        match self {
            Self::Process(_) => ProcessBackend::NAME,
            Self::Kubernetes(_) => KubernetesBackend::NAME,
            Self::Simulated => SimulatedCluster::NAME,
        }
    }
}

/// Runs an agent until it is cancelled, which its tasks outlive, or until the hub wants no more of it.
pub async fn run(options: AgentOptions, cancel: CancellationToken) -> Result<(), AgentError> {
    cancel.run_until_cancelled(serve(options)).await.unwrap_or(Ok(()))
}

/// Stops the pods of the agent whose folder this is, and deletes all else that it has made in its cluster but for claims
/// and namespaces. That agent must not be running.
pub async fn clean_up_cluster(dir: &Path, options: &KubernetesOptions) -> Result<(), AgentError> {
    let link = AgentLink::open(dir, None, "").await?;
    let _lock = FolderLock::take(dir, KubernetesBackend::NAME)?;
    Ok(kubernetes::clean_up(options.connect().await?, &Owner::of(&link)).await?)
}

/// Each back end is checked before a token is spent on an agent that cannot run.
async fn serve(
    AgentOptions { dir, join, name, hub, backend, plugins }: AgentOptions,
) -> Result<(), AgentError> {
    let wanted_name = name.clone().unwrap_or_else(host_name);
    gangway_model::check_name(&wanted_name).map_err(AgentError::Name)?;
    let backend_name = backend.name();
    let mut member = Member::new(u64::from_le_bytes(random()), backend_name).with_plugins(plugins);
    let enrolled = async {
        let lock = FolderLock::take(&dir, backend_name)?;
        let link = AgentLink::open(&dir, join.as_deref(), &wanted_name).await?;
        link.also_try(&hub);
        if name.is_some_and(|name| name != link.name()) {
            tracing::warn!("this agent keeps the name {}, under which it joined", link.name());
        }
        let epoch = EpochFile::open(&dir, &link).map_err(SetupError::from)?;
        Ok::<_, AgentError>((lock, link, (Contact::open(&dir)?, epoch)))
    };

    let (found, problems) = tokio::sync::watch::channel(Vec::new());

    Err(match backend {
        Backend::Process(options) => {
            options.check(&wanted_name)?;
            let (_lock, link, memory) = enrolled.await?;
            let tunnels = ProcessTunnels::new(&dir, &options)?;
            let backend = ProcessBackend::open(&dir, link.name(), options, &mut member)?;
            let end = sync::keep_in_step(&link, memory, member, backend, tunnels, problems).await;
            // Its successor has another folder, so it cannot adopt these tasks, and the hub will run them again.
            if matches!(end, AgentError::Dismissed(_)) {
                tokio::task::spawn_blocking(move || stop_tasks(dir)).await.unwrap_or(Ok(()))?;
            }
            end
        }
        // Its successor finds its pods, whichever folder that has.
        Backend::Kubernetes(options) => {
            let api = options.connect().await?;
            let (_lock, link, memory) = enrolled.await?;
            let checks = kubernetes::keep_checking_permissions(api.clone(), options.observe_only, found);
            let _checking = AbortOnDropHandle::new(tokio::spawn(checks));
            let backend = KubernetesBackend::open(&dir, api, Owner::of(&link), options, &mut member).await?;
            let tunnels = backend.tunnels();
            sync::keep_in_step(&link, memory, member, backend, tunnels, problems).await
        }
        Backend::Simulated => {
            let (_lock, link, memory) = enrolled.await?;
            sync::keep_in_step(&link, memory, member, SimulatedCluster::default(), NoTunnels, problems).await
        }
    })
}
