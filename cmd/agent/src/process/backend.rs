//! Carries out a member's actions, and adopts what an earlier agent left.

use std::collections::{HashMap, VecDeque};
use std::error::Error;
use std::path::Path;
use std::{fs, io};

use gangway_member::{
    Action, Adopted, Assignment, Backend, Launch, Member, Observation, TaskKey, unseen_exit,
};
use gangway_model::{Endpoint, Exit, ExitCause, Timestamp};
use gangway_net::api::LogsRequest;
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;

use super::affinity::SharedCpus;
use super::exit_codes::CANNOT_RUN;
use super::launcher::{Launcher, Spawning};
use super::ports::Ports;
use super::record::Record;
use super::survey::Survey;
use super::users::Users;
use super::watch::Watch;
use super::{ProcessOptions, host};
use crate::system::raise_open_files_limit;
use crate::task_folder::{Archive, OutputReader, PRIVATE, Shelf, control, set_mode};
use crate::{AgentError, LiveBackend, Output};

/// Dropping it leaves its tasks running.
pub struct ProcessBackend {
    live: Shelf,
    archive: Archive,
    launcher: Launcher,
    users: Users,
    ports: Ports,
    cpus: SharedCpus,
    address: String,
    address_is_given: bool,
    /// For every launched task that has not ended: the way to stop it, until that is used.
    launched: HashMap<TaskKey, Option<oneshot::Sender<()>>>,
    watches: JoinSet<()>,
    from_watches: (mpsc::UnboundedSender<Observation>, mpsc::UnboundedReceiver<Observation>),
    unobserved: VecDeque<Observation>,
}

impl ProcessBackend {
    /// What an agent calls this back end.
    pub const NAME: &str = "process";

    /// Offers this machine as the node `name`, and has `member` adopt the tasks in `dir`. It needs a tokio runtime.
    pub fn open(
        dir: &Path,
        name: &str,
        options: ProcessOptions,
        member: &mut Member,
    ) -> Result<Self, AgentError> {
        raise_open_files_limit();
        let failed = AgentError::at(dir);
        let (survey, findings) = Survey::start(name, &options)?;
        let node = findings.node.clone();
        let findings = watch::Sender::new(findings);
        tracing::info!("node {name} offers {}", node.capacity);
        let users = Users::new(&options)?;
        if users.are_unmapped() {
            tracing::warn!(
                "the agent is not root, so the tasks of all namespaces run as its user and can read its identity and \
                 each other's files; --run-as '*=self' says that this is meant"
            );
        }
        let (archive, finished) =
            Shelf::finished(dir).and_then(|shelf| Archive::open(shelf, options.output)).map_err(&failed)?;
        finished.into_iter().for_each(|task| member.adopt_tombstone(task));

        let mut backend = Self {
            live: Shelf::live(dir).map_err(&failed)?,
            cpus: SharedCpus::new(dir),
            archive,
            launcher: Launcher::new(&options, findings.subscribe())?,
            users,
            ports: Ports::new(),
            address_is_given: options.address.is_some(),
            address: options.address.unwrap_or_else(|| name.into()),
            launched: HashMap::new(),
            watches: JoinSet::new(),
            from_watches: mpsc::unbounded_channel(),
            unobserved: [Observation::Node(node)].into(),
        };
        for task in backend.live.tasks().map_err(&failed)? {
            let folder = backend.live.folder(task);
            if let Some(adopted) = backend.adopt(task, &folder).map_err(AgentError::at(&folder))? {
                member.adopt(adopted);
            }
        }
        backend.cpus.publish();
        survey.go_on(findings, backend.from_watches.0.clone());
        Ok(backend)
    }

    fn adopt(&mut self, task: TaskKey, folder: &Path) -> io::Result<Option<Adopted>> {
        // In this order: once the supervisor is known to have gone, the record is final.
        let supervisor = control::connect(folder)?;
        let record = Record::read(folder)?;
        if supervisor.is_none() && !record.may_have_run() {
            // The launch was cut short before any of its code could run, so it can begin again.
            return fs::remove_dir_all(folder).map(|()| None);
        }
        // A member takes an adopted task for ready, so it is to hear of this one's start as news.
        let unready_since = record.start.filter(|_| record.unready() && record.exit.is_none());
        self.unobserved.extend(unready_since.map(|at| Observation::Started { task, at, ready: false }));
        let plan = record.plan.unwrap_or_default();
        if plan.user.is_none() {
            // An older agent relied on the shelf being closed.
            set_mode(folder, PRIVATE)?;
        }
        if record.exit.is_none() {
            self.ports.adopt(task, &plan.endpoint.ports);
            self.cpus.take(task, &plan.devices);
            self.watch(task, supervisor.map(control::into_async).transpose()?, None);
        }
        Ok(Some(Adopted {
            stop_after: plan.stop_after,
            task,
            room: plan.room(),
            endpoint: plan.endpoint,
            start: record.start.filter(|_| unready_since.is_none()),
            exit: record.exit,
        }))
    }

    fn prepare(&mut self, assignment: &Assignment) -> Result<Endpoint, Box<dyn Error>> {
        // Its peers must not start without it. A task that has none fails as it starts, which spends a retry.
        if !assignment.alone {
            assignment.check_data()?;
        }
        let (task, ports) = (assignment.task, &assignment.role().ports);
        match assignment.promised().cloned() {
            Some(endpoint) => Ok(self.ports.take_promised(task, &endpoint.ports).map(|()| endpoint)?),
            None => {
                Ok(Endpoint { address: self.address.clone(), ports: self.ports.take_any(task, ports.len())? })
            }
        }
    }

    fn start(&mut self, now: Timestamp, launch: &Launch) -> Result<(), Exit> {
        let folder = self.live.folder(launch.task);
        let user = self.users.of(&launch.meta().namespace);
        let user =
            user.map_err(|error| unseen_exit(now, ExitCause::Lost, format!("it has no user: {error}")))?;
        let (programs, furnishings) = self.launcher.resolve(&folder, launch, user).map_err(|error| {
            // The fault is the job's own, so it must count as a run. A task that never starts is tried again for free.
            self.unobserved.push_back(Observation::Started { task: launch.task, at: now, ready: false });
            Exit { code: Some(CANNOT_RUN), ..unseen_exit(now, ExitCause::Exited, error.to_string()) }
        })?;
        self.ports.let_go(launch.task);
        if self.cpus.take(launch.task, &launch.order.devices) {
            self.cpus.publish();
        }
        let (supervisor, spawning) = self
            .launcher
            .launch(&folder, launch, programs, furnishings)
            .map_err(|error| unseen_exit(now, ExitCause::Lost, format!("{}: {error}", folder.display())))?;
        self.watch(launch.task, Some(supervisor), Some(spawning));
        Ok(())
    }

    fn watch(&mut self, task: TaskKey, supervisor: Option<UnixStream>, spawning: Option<Spawning>) {
        let (stopper, stop) = oneshot::channel();
        self.launched.insert(task, Some(stopper));
        let (folder, observations) = (self.live.folder(task), self.from_watches.0.clone());
        while self.watches.try_join_next().is_some() {}
        let shifts = self.cpus.changes();
        self.watches.spawn(Watch { task, folder, supervisor, spawning, stop, shifts, observations }.run());
    }

    fn stop(&mut self, now: Timestamp, task: TaskKey) {
        match self.launched.get_mut(&task).map(Option::take) {
            // It fails only if the task has just ended, which is about to be observed.
            Some(stopper) => drop(stopper.map(|stopper| stopper.send(()))),
            None => self.end(task, unseen_exit(now, ExitCause::Stopped, "")),
        }
    }

    fn end(&mut self, task: TaskKey, exit: Exit) {
        self.unobserved.push_back(Observation::Ended { task, exit });
    }

    fn forget(&self, task: TaskKey) {
        // A task that was never launched has no folder.
        if let Err(error) = self.archive.take(task, &self.live.folder(task))
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!(task = %task.id, %error, "a finished task was not put away");
        }
    }
}

impl Backend for ProcessBackend {
    fn perform(&mut self, now: Timestamp, action: Action) {
        match action {
            Action::Configure(_) | Action::Supply(_) => {}
            Action::Prepare(assignment) => {
                let task = assignment.task;
                match self.prepare(&assignment) {
                    Ok(endpoint) => self.unobserved.push_back(Observation::Prepared { task, endpoint }),
                    Err(cause) => self.end(task, unseen_exit(now, ExitCause::Refused, cause.to_string())),
                }
            }
            Action::Start(launch) => {
                self.start(now, &launch).unwrap_or_else(|exit| self.end(launch.task, exit))
            }
            Action::Stop(task) => self.stop(now, task),
            Action::Forget(task) => self.forget(task),
        }
    }

    fn observe(&mut self, _now: Timestamp) -> Option<Observation> {
        let observation = self.unobserved.pop_front().or_else(|| self.from_watches.1.try_recv().ok())?;
        if let Observation::Ended { task, .. } = observation {
            self.launched.remove(&task);
            self.ports.release(task);
            if self.cpus.release(task) {
                self.cpus.publish();
            }
        }
        Some(observation)
    }
}

impl LiveBackend for ProcessBackend {
    async fn changed(&mut self) {
        if self.unobserved.is_empty() {
            let observation = self.from_watches.1.recv().await;
            self.unobserved.extend(observation);
        }
    }

    async fn connected(&mut self, hub: &str) {
        if !self.address_is_given
            && let Some(address) = host::address_towards(hub).await
        {
            self.address = address.to_string();
        }
    }

    fn output(&self, task: TaskKey, request: &LogsRequest) -> Output {
        let live = self.live.folder(task);
        OutputReader::stream(&if live.exists() { live } else { self.archive.shelf.folder(task) }, request)
    }
}
