//! What an operator can tell the process back end.

use std::collections::BTreeMap;
use std::env;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use gangway_model::{Isolation, Packing, Resources, Taint};

use super::survey::Survey;
use super::users::{AGENTS_OWN, ALL_OTHERS, Users};
use crate::AgentError;
use crate::OutputLimits;
use crate::hardware::Sources;

#[derive(Debug, Clone)]
pub struct ProcessOptions {
    /// Added to those that are discovered, or in their place. `nvidia.com/gpu=2` makes cards 0 and 1.
    pub resources: Resources,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub hardware: HardwareOptions,
    /// The host at which peers reach this machine's tasks. Absent: the local address that reaches the hub.
    pub address: Option<String>,
    /// Tasks get all of the agent's environment but its `GANGWAY_` variables, instead of a few common ones.
    pub inherit_env: bool,
    /// Where tasks start. Absent: each in a scratch folder of its own.
    pub working_dir: Option<PathBuf>,
    /// Limit tasks with cgroups, where that is permitted.
    pub cgroups: bool,
    /// Give a task that has volumes or files a mount namespace, where that is permitted.
    pub namespaces: bool,
    /// By namespace, or `*` for all others: a user's name, `UID`, `UID:GID`, or `self` for the agent's own.
    pub run_as: BTreeMap<String, String>,
    /// Under an agent that is root, each other namespace gets one of these as its uid and gid.
    pub uid_range: RangeInclusive<u32>,
    /// Where the agents of this host note which namespace has which.
    pub uid_dir: PathBuf,
    pub output: OutputLimits,
    /// It is run as `PROGRAM supervise`, and must call [`supervise`](crate::supervise).
    pub supervisor: PathBuf,
}

#[derive(Debug, Clone)]
pub struct HardwareOptions {
    /// In the form that [`gangway_manifest::hardware::read`] takes. Its GPUs and cells replace those that are found.
    pub file: Option<PathBuf>,
    pub sources: Sources,
    /// How often the file is read and the machine is looked at.
    pub look_every: Duration,
    /// Absent: the best that the machine can do.
    pub isolation: Option<Isolation>,
    /// Where the daemon of MPS listens, if it runs.
    pub mps_pipes: PathBuf,
    /// 0: any number.
    pub tasks_per_card: u32,
    pub packing: Packing,
}

impl Default for ProcessOptions {
    fn default() -> Self {
        Self {
            resources: Resources::default(),
            labels: BTreeMap::new(),
            taints: Vec::new(),
            hardware: HardwareOptions::default(),
            address: None,
            inherit_env: false,
            working_dir: None,
            cgroups: true,
            namespaces: true,
            run_as: BTreeMap::new(),
            uid_range: Self::UID_RANGE,
            uid_dir: Self::UID_DIR.into(),
            output: OutputLimits::default(),
            // The very program that is running, even if its file has been replaced since.
            supervisor: "/proc/self/exe".into(),
        }
    }
}

impl Default for HardwareOptions {
    fn default() -> Self {
        Self {
            file: None,
            sources: Sources::default(),
            look_every: Duration::from_secs(5),
            isolation: None,
            mps_pipes: env::var_os("CUDA_MPS_PIPE_DIRECTORY").map_or("/tmp/nvidia-mps".into(), PathBuf::from),
            tasks_per_card: 0,
            packing: Packing::Unspecified,
        }
    }
}

impl ProcessOptions {
    /// Above those that useradd, SSSD and systemd's containers take by default, and below those that look negative.
    pub const UID_RANGE: RangeInclusive<u32> = 2_010_000_000..=2_139_999_999;
    pub const UID_DIR: &str = "/var/lib/gangway-uids";

    /// All tasks run as the agent's user, even if that is root.
    pub fn unmapped() -> Self {
        Self { run_as: [(ALL_OTHERS.into(), AGENTS_OWN.into())].into(), ..Self::default() }
    }

    /// Whether an agent of this name could start with them.
    pub fn check(&self, name: &str) -> Result<(), AgentError> {
        self.absolute_working_dir()?;
        Users::new(self)?;
        Survey::start(name, self).map(drop)
    }

    pub(super) fn absolute_working_dir(&self) -> Result<Option<PathBuf>, AgentError> {
        self.working_dir.as_ref().map(|dir| dir.canonicalize().map_err(AgentError::at(dir))).transpose()
    }
}
