//! Writes down what a task is to run, and starts its supervisor.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::DirBuilder;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{env, io};

use gangway_member::{Invocation, Launch, LaunchError};
use tokio::net::UnixStream;
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_blocking};

use super::affinity::Affinity;
use super::nursery::Nursery;
use super::record::{Journal, Plan, Record};
use super::survey::Findings;
use super::users::User;
use super::view::{Furnishings, View, namespace};
use super::{HardwareOptions, ProcessOptions, cgroup, isolation};
use crate::AgentError;
use crate::system;
use crate::task_folder::{PASSABLE, PRIVATE, control, open_way_to, set_mode};

/// What a task gets of the agent's environment, with all that begins with `LC_`.
const COMMON_VARIABLES: [&str; 10] =
    ["HOME", "LANG", "LANGUAGE", "LD_LIBRARY_PATH", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER"];

const FALLBACK_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Beyond so many, an image may be mentioned again.
const IMAGES_REMEMBERED: usize = 1024;

pub struct Launcher {
    supervisor: PathBuf,
    nursery: Arc<Mutex<Nursery>>,
    environment: Vec<(OsString, OsString)>,
    working_dir: Option<PathBuf>,
    cgroups: Option<PathBuf>,
    /// Whether tasks can have them, once that is known.
    namespaces: Option<bool>,
    hardware: HardwareOptions,
    findings: watch::Receiver<Findings>,
    output_bytes: u64,
    boot: String,
    ignored_images: HashSet<String>,
}

/// A supervisor that is being asked for.
pub type Spawning = JoinHandle<io::Result<()>>;

impl Launcher {
    pub fn new(options: &ProcessOptions, findings: watch::Receiver<Findings>) -> Result<Self, AgentError> {
        let unlimited = |reason: &_| tracing::info!("tasks run without limits on memory and CPU: {reason}");
        let environment = environment(env::vars_os(), options.inherit_env);
        Ok(Self {
            supervisor: options.supervisor.clone(),
            nursery: Arc::new(Nursery::new(&options.supervisor, &environment).into()),
            environment,
            working_dir: options.absolute_working_dir()?,
            cgroups: options.cgroups.then(cgroup::delegate).and_then(|base| base.inspect_err(unlimited).ok()),
            namespaces: (!options.namespaces).then_some(false),
            hardware: options.hardware.clone(),
            findings,
            output_bytes: options.output.task_bytes,
            boot: system::boot_id(),
            ignored_images: HashSet::new(),
        })
    }

    /// What the task is to run, and the files that it is to have. Nothing is written yet.
    pub fn resolve(
        &mut self,
        folder: &Path,
        launch: &Launch,
        user: Option<User>,
    ) -> Result<(Vec<Invocation>, Furnishings), LaunchError> {
        let path = self.environment.iter().rfind(|(name, _)| name == "PATH");
        let path = path.map(|(_, path)| path.to_string_lossy()).unwrap_or_default();
        let has_namespaces = || *self.namespaces.get_or_insert_with(|| rehearse_view(&self.supervisor));
        let furnishings = Furnishings::of(launch, folder, user, &path, has_namespaces)?;
        let mut programs = furnishings.invocations(launch, &path)?;
        let limits =
            isolation::variables(&launch.order.devices, &self.findings.borrow().node, &self.hardware);
        programs.iter_mut().for_each(|program| program.env.extend(limits.clone()));
        // Not in the supervisor's environment, since root must not have a home that the task can write to.
        if let Some(user) = furnishings.user() {
            let own = [("HOME", &user.home_for(folder)), ("USER", &user.name), ("LOGNAME", &user.name)];
            for program in &mut programs {
                for (name, value) in own {
                    program.env.entry(name.into()).or_insert_with(|| value.clone());
                }
            }
        }
        Ok((programs, furnishings))
    }

    /// Fails if the folder exists, so that a task cannot be launched twice. Syncing is left to the supervisor, because
    /// many of those can wait for the disk at once.
    pub fn launch(
        &mut self,
        folder: &Path,
        launch: &Launch,
        programs: Vec<Invocation>,
        furnishings: Furnishings,
    ) -> io::Result<(UnixStream, Spawning)> {
        programs.iter().for_each(|program| self.mention_image(launch, &program.image));
        DirBuilder::new().mode(PRIVATE).create(folder)?;
        let user = furnishings.user().cloned();
        let is_unprivileged = user.as_ref().is_some_and(|user| !user.is_root());
        if is_unprivileged && !furnishings.in_namespace() {
            open_way_to(folder)?;
        }
        let kept: Vec<_> = self.working_dir.as_deref().into_iter().chain([folder]).collect();
        let plan = self.plan(launch, programs, furnishings.write(&kept)?, user);
        Journal::open(folder)?.0.append(&Record { plan: Some(plan), ..Record::default() })?;
        let listener = control::bind(folder)?;
        if is_unprivileged {
            set_mode(folder, PASSABLE)?;
        }
        let stream = control::into_async(control::connect(folder)?.ok_or(io::ErrorKind::ConnectionRefused)?)?;

        let (nursery, folder) = (self.nursery.clone(), folder.to_owned());
        let ask = move || {
            nursery.lock().unwrap_or_else(PoisonError::into_inner).ask_for_supervisor(&folder, listener)
        };
        Ok((stream, spawn_blocking(ask)))
    }

    fn plan(
        &self,
        launch: &Launch,
        programs: Vec<Invocation>,
        view: Option<View>,
        user: Option<User>,
    ) -> Plan {
        let mark = format!("{}-{:016x}", launch.task.id, u64::from_le_bytes(gangway_net::random()));
        let (room, findings) = (launch.room(), self.findings.borrow());
        Plan {
            affinity: Affinity::of(launch, &findings.node),
            allowance: isolation::allowance(&room.devices, &findings, &self.hardware),
            boot: self.boot.clone(),
            cgroup: self.cgroups.as_ref().map(|base| format!("{}/task-{mark}", base.display())),
            mark,
            view,
            user,
            node: room.node,
            request: room.request,
            devices: room.devices,
            endpoint: launch.endpoint.clone(),
            programs: programs.into_iter().map(Into::into).collect(),
            delay: launch.order.delay,
            time_limit: launch.order.time_limit,
            memory_limit: launch.role().memory_limit,
            grace: launch.role().grace,
            stop_after: launch.stop_after(),
            output_bytes: self.output_bytes,
            working_dir: self.working_dir.as_ref().map(|dir| dir.as_os_str().as_bytes().into()),
        }
    }

    /// In the agent's log, and not in the task's output, which may be somebody's results.
    fn mention_image(&mut self, launch: &Launch, image: &str) {
        if self.ignored_images.len() > IMAGES_REMEMBERED {
            self.ignored_images.clear();
        }
        if !image.is_empty() && self.ignored_images.insert(image.into()) {
            let job = &launch.meta().name;
            tracing::warn!(
                "the process back end ignores image {image:?}: job {job} runs on this host as it is"
            );
        }
    }
}

/// It takes a few milliseconds, once in the agent's life.
fn rehearse_view(supervisor: &Path) -> bool {
    let rehearsal = std::process::Command::new(supervisor).args(["supervise", namespace::REHEARSE]).output();
    let reason = match rehearsal {
        Ok(output) if output.status.success() => return true,
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(error) => error.to_string(),
    };
    tracing::warn!(
        "tasks get no mount namespace, so the paths of their volumes are changed instead: {reason}"
    );
    false
}

/// Later variables replace earlier ones. Those of Gangway itself may hold credentials, and are never passed on.
fn environment(
    agents: impl Iterator<Item = (OsString, OsString)>,
    inherit: bool,
) -> Vec<(OsString, OsString)> {
    let passed_on = agents.filter(|(name, _)| {
        let name = name.to_string_lossy();
        !name.starts_with("GANGWAY_")
            && (inherit || name.starts_with("LC_") || COMMON_VARIABLES.contains(&&*name))
    });
    // Makes CUDA number the cards as the agent does.
    let order = ("CUDA_DEVICE_ORDER".into(), "PCI_BUS_ID".into());
    [("PATH".into(), FALLBACK_PATH.into())].into_iter().chain(passed_on).chain([order]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gangways_own_variables_never_reach_a_task() {
        let names = |inherit| {
            let agents = ["HOME", "LC_ALL", "VIRTUAL_ENV", "GANGWAY_CONFIG", "GANGWAY_JOIN"];
            let agents = agents.into_iter().map(|name| (name.into(), "x".into()));
            environment(agents, inherit).into_iter().map(|(name, _)| name).collect::<Vec<_>>()
        };
        assert_eq!(names(false), ["PATH", "HOME", "LC_ALL", "CUDA_DEVICE_ORDER"]);
        assert_eq!(names(true), ["PATH", "HOME", "LC_ALL", "VIRTUAL_ENV", "CUDA_DEVICE_ORDER"]);
    }
}
