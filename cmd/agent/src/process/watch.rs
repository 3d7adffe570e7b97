//! Follows a supervisor to its end, and finishes its work if it did not.

use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use gangway_member::{Observation, TaskKey, unseen_exit};
use gangway_model::{Exit, ExitCause};
use gangway_net::wall_clock;
use rustix::process::Signal;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{oneshot, watch};

use super::cgroup::TaskCgroup;
use super::launcher::Spawning;
use super::nursery::why_unstarted;
use super::procfs::{self, Identity, Process};
use super::record::{Journal, Plan, Record};
use crate::AgentError;
use crate::system;
use crate::task_folder::Shelf;
use crate::task_folder::control::{self, Request};

/// Processes that are not our children send no word when they die.
const SWEEP_PAUSE: Duration = Duration::from_millis(20);

const DIED: &str = "its supervisor died";

pub struct Watch {
    pub task: TaskKey,
    pub folder: PathBuf,
    /// Absent if the supervisor was gone when the agent started.
    pub supervisor: Option<UnixStream>,
    /// Absent for an adopted task.
    pub spawning: Option<Spawning>,
    pub stop: oneshot::Receiver<()>,
    /// Changes with the CPUs that no task is pinned to.
    pub shifts: watch::Receiver<()>,
    pub observations: UnboundedSender<Observation>,
}

impl Watch {
    pub async fn run(mut self) {
        let witnessed = self.supervisor.is_some();
        if let Some(supervisor) = self.supervisor.take() {
            self.attend(supervisor).await;
        }
        let asked = async { self.spawning.take()?.await.ok() }.await;
        let fate = asked.and_then(Result::err).map_or(DIED.into(), |error| why_unstarted(&error));
        let exit = match self.look().exit {
            Some(exit) => exit,
            None => {
                // Not on the runtime's own threads, which it waits for: a process can take for ever to die.
                let (folder, (done, exit)) = (self.folder.clone(), oneshot::channel());
                thread::spawn(move || done.send(declare_lost(&folder, witnessed, &fate)));
                let Ok(exit) = exit.await else { return };
                // The first look may have failed, and missed the start.
                self.look();
                exit
            }
        };
        self.observations.send(Observation::Ended { task: self.task, exit }).ok();
    }

    async fn attend(&mut self, mut supervisor: UnixStream) {
        loop {
            tokio::select! {
                alive = control::nudged(&mut supervisor) => match alive {
                    true => drop(self.look()),
                    false => return,
                },
                Ok(()) = &mut self.stop, if !self.stop.is_terminated() => {
                    supervisor.write_u8(Request::Stop as u8).await.ok();
                }
                Ok(()) = self.shifts.changed() => {
                    supervisor.write_u8(Request::Shift as u8).await.ok();
                }
            }
        }
    }

    /// Reads the record, and passes on the start if it has one.
    fn look(&self) -> Record {
        let record = Record::read(&self.folder).unwrap_or_default();
        if let Some(at) = record.start {
            self.observations
                .send(Observation::Started { task: self.task, at, ready: !record.unready() })
                .ok();
        }
        record
    }
}

/// Stops every task under an agent's folder, each with its grace period, and blocks until all have ended. The next
/// agent there reports them as evicted, so their jobs run again. End the agent first, or it may start more.
pub fn stop_tasks(dir: impl AsRef<Path>) -> Result<(), AgentError> {
    let dir = dir.as_ref();
    let stop_all = || {
        let shelf = Shelf::live(dir)?;
        let mut stopping = Vec::new();
        for folder in shelf.tasks()?.into_iter().map(|task| shelf.folder(task)) {
            stopping.push((control::connect(&folder)?.inspect(|stream| Request::Evict.send(stream)), folder));
        }
        for (mut supervisor, folder) in stopping {
            if let Some(supervisor) = &mut supervisor {
                // It ends in a reset if the supervisor never read the request.
                io::copy(supervisor, &mut io::sink()).ok();
            }
            if Record::read(&folder)?.may_have_run() {
                declare_lost(&folder, supervisor.is_some(), DIED);
            }
        }
        Ok(())
    };
    if dir.exists() { stop_all().map_err(AgentError::at(dir)) } else { Ok(()) }
}

/// The exit of a task whose supervisor has gone. If that left none, the task is lost, once nothing of it is left.
fn declare_lost(folder: &Path, witnessed: bool, fate: &str) -> Exit {
    // An exit is final, so a passing failure to read must not turn a success into a loss.
    let (mut journal, record) = retrying(|| match Journal::open(folder) {
        Ok((journal, record)) => Ok((Some(journal), record)),
        Err(_) => Ok((None, Record::read(folder)?)),
    });
    let message = match record {
        Record { exit: Some(exit), .. } => return exit,
        Record { plan: Some(plan), .. } if plan.boot != system::boot_id() => "the machine has restarted",
        Record { plan: Some(plan), supervisor: Some(supervisor), .. } => {
            kill_strays(&plan, supervisor, witnessed);
            fate
        }
        _ => fate,
    };
    let exit = unseen_exit(wall_clock(), ExitCause::Lost, message);
    if let Some(Err(error)) = journal.as_mut().map(|journal| journal.finish(exit.clone())) {
        tracing::warn!(folder = %folder.display(), %error, "a task's loss was not recorded");
    }
    exit
}

/// Kills what is in the task's cgroup or session or bears its mark, with all descendants, until none is left.
fn kill_strays(plan: &Plan, supervisor: Identity, witnessed: bool) {
    let cgroup = plan.cgroup.as_ref().map(TaskCgroup::at);
    // The session has the supervisor's id. If that ended unseen, the id may be a stranger's by now.
    let mut session_is_ours = witnessed;
    loop {
        let all = retrying(Process::all);
        let in_session = |process: &Process| process.session == supervisor.pid;
        session_is_ours |= all.iter().any(|process| in_session(process) && process.has_mark(&plan.mark));
        session_is_ours &=
            all.iter().all(|it| it.identity.pid != supervisor.pid || it.identity == supervisor);
        let in_cgroup = cgroup.as_ref().map(TaskCgroup::members).unwrap_or_default();

        let strays = procfs::families(&all, |process| {
            process.identity.born >= supervisor.born
                && (session_is_ours && in_session(process)
                    || in_cgroup.contains(&process.identity.pid)
                    || process.has_mark(&plan.mark))
        });
        if strays.is_empty() {
            break;
        }
        strays.iter().for_each(|stray| stray.signal(Signal::KILL));
        thread::sleep(SWEEP_PAUSE);
    }
    if let Some(cgroup) = cgroup {
        cgroup.remove();
    }
}

/// Until it works. The task stays charged meanwhile, as it must while nobody knows that it has ended.
fn retrying<T>(attempt: impl Fn() -> io::Result<T>) -> T {
    let mut pause = SWEEP_PAUSE;
    loop {
        match attempt() {
            Ok(result) => return result,
            Err(error) => tracing::warn!(%error, "cannot yet tell what became of a task"),
        }
        thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_secs(60));
    }
}
