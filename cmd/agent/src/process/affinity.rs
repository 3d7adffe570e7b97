//! Which CPUs a task's processes run on.
//!
//! A pinned task has its own. All others share the rest, which the agent lists in a file. When that changes, the agent
//! asks their supervisors to read it again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{fs, io};

use gangway_manifest::hardware::{format_cpus, parse_cpus};
use gangway_member::{Launch, TaskKey};
use gangway_model::{DeviceClaim, NodeSpec, NumaPolicy};
use prost::Message;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tokio::sync::watch;

use super::cgroup::TaskCgroup;
use super::isolation;
use super::procfs::Process;
use crate::task_folder::{Pinned, SHARED_CPUS, agent_dir_of};

/// A thread that is born during one sweep is found by the next.
const MOST_SWEEPS: usize = 8;

/// The kernel's `MPOL_PREFERRED_MANY`, since Linux 5.15.
const PREFER_MANY: libc::c_int = 5;

#[derive(Clone, PartialEq, Message)]
pub struct Affinity {
    /// The CPUs that it is pinned to.
    #[prost(uint32, repeated, tag = "1")]
    pub own: Vec<u32>,
    /// Of a task that has none but a NUMA policy: those in the cells of its GPUs.
    #[prost(uint32, repeated, tag = "2")]
    pub near: Vec<u32>,
    /// Where its memory is to come from.
    #[prost(uint32, repeated, tag = "3")]
    pub cells: Vec<u32>,
}

impl Affinity {
    pub fn of(launch: &Launch, node: &NodeSpec) -> Self {
        let (claims, own) = (&launch.order.devices, pinned(&launch.order.devices));
        let follows_cards =
            own.is_empty() && launch.role().pinning.is_some_and(|it| it.policy() != NumaPolicy::None);
        let cells = node.cells.iter().filter(|cell| match follows_cards {
            true => isolation::cards(claims, node).any(|(_, card)| card.cell == Some(cell.index)),
            false => own.iter().any(|cpu| cell.cpus.contains(cpu)),
        });
        let near = cells.clone().filter(|_| follows_cards).flat_map(|cell| cell.cpus.clone()).collect();
        Self { near, cells: cells.map(|cell| cell.index).collect(), own }
    }
}

fn pinned(claims: &[DeviceClaim]) -> Vec<u32> {
    claims.iter().filter(|claim| claim.is_cpu()).map(|claim| claim.index).collect()
}

/// Those that this thread may run on. Empty if the machine has more than a mask can hold.
pub fn own_cpus() -> Vec<u32> {
    cpus_of(None).unwrap_or_default()
}

fn cpus_of(thread: Option<Pid>) -> io::Result<Vec<u32>> {
    let mask = sched_getaffinity(thread)?;
    Ok((0..CpuSet::MAX_CPU).filter(|cpu| mask.is_set(*cpu)).map(|cpu| cpu as u32).collect())
}

fn confine(thread: Option<Pid>, cpus: &[u32]) -> io::Result<()> {
    let mut mask = CpuSet::new();
    cpus.iter().map(|cpu| *cpu as usize).filter(|cpu| *cpu < CpuSet::MAX_CPU).for_each(|cpu| mask.set(cpu));
    Ok(sched_setaffinity(thread, &mask)?)
}

/// The CPUs that pass the test, or all of them if none does: a task must run somewhere.
fn preferably(cpus: &[u32], test: impl Fn(&u32) -> bool) -> Vec<u32> {
    let passed: Vec<_> = cpus.iter().copied().filter(test).collect();
    if passed.is_empty() { cpus.into() } else { passed }
}

/// The agent's side.
pub struct SharedCpus {
    file: PathBuf,
    all: Vec<u32>,
    pinned: BTreeMap<TaskKey, Vec<u32>>,
    published: watch::Sender<()>,
}

impl SharedCpus {
    pub fn new(agent_dir: &Path) -> Self {
        let (file, published) = (agent_dir.join(SHARED_CPUS), watch::Sender::new(()));
        Self { file, all: own_cpus(), pinned: BTreeMap::new(), published }
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.published.subscribe()
    }

    /// Returns whether there is something new to [`publish`](Self::publish).
    pub fn take(&mut self, task: TaskKey, claims: &[DeviceClaim]) -> bool {
        let cpus = pinned(claims);
        !cpus.is_empty() && self.pinned.insert(task, cpus).is_none()
    }

    /// Likewise.
    pub fn release(&mut self, task: TaskKey) -> bool {
        self.pinned.remove(&task).is_some()
    }

    /// There is no file until some task has been pinned.
    pub fn publish(&self) {
        if self.pinned.is_empty() && !self.file.exists() {
            return;
        }
        let shared = preferably(&self.all, |cpu| !self.pinned.values().any(|own| own.contains(cpu)));
        let draft = self.file.with_extension("new");
        match fs::write(&draft, format_cpus(&shared)).and_then(|()| fs::rename(&draft, &self.file)) {
            Ok(()) => self.published.send_replace(()),
            Err(error) => tracing::warn!(%error, "other tasks may not keep to the CPUs that are not pinned"),
        }
    }
}

/// The side of a process that starts a task's programs.
pub struct Confinement {
    affinity: Affinity,
    /// The task's view of the host may hide its path.
    agent_dir: Pinned,
    /// Where the task is to run now, in rising order. Empty: wherever the agent does.
    cpus: Vec<u32>,
}

impl Confinement {
    pub fn open(task_folder: &Path, affinity: &Affinity) -> io::Result<Self> {
        let agent_dir = Pinned::open(agent_dir_of(task_folder)?)?;
        let mut confinement = Self { affinity: affinity.clone(), agent_dir, cpus: Vec::new() };
        confinement.cpus = confinement.due();
        Ok(confinement)
    }

    /// Confines this thread, and so all that it starts.
    pub fn enter(&self) -> io::Result<()> {
        prefer_memory_of(&self.affinity.cells);
        if self.cpus.is_empty() {
            return Ok(());
        }
        match confine(None, &self.cpus) {
            Err(error) if !self.affinity.own.is_empty() => Err(io::Error::other(format!(
                "it cannot be pinned to CPUs {}: {error}",
                format_cpus(&self.cpus)
            ))),
            _ => Ok(()),
        }
    }

    /// The outer error is the machine's.
    pub fn spawn(&self, command: &mut Command, cgroup: Option<&TaskCgroup>) -> io::Result<io::Result<Child>> {
        // Each time, since older kernels forget the affinity of a process that changes its cgroup.
        let mut spawn = || self.enter().map(|()| command.spawn());
        match cgroup {
            Some(cgroup) => cgroup.inside(spawn)?,
            None => spawn(),
        }
    }

    /// Moves the task's threads to the CPUs that are shared now. One that has chosen fewer keeps what is left of those.
    pub fn follow(&mut self, processes: impl Fn() -> io::Result<Vec<Process>>) {
        let due = self.due();
        if due.is_empty() || due == self.cpus {
            return;
        }
        let before = if self.cpus.is_empty() { own_cpus() } else { self.cpus.clone() };
        let shift = |thread: &Pid| {
            let Ok(chosen) = cpus_of(Some(*thread)) else { return false };
            let wanted = preferably(&due, |cpu| chosen == before || chosen.contains(cpu));
            wanted != chosen && confine(Some(*thread), &wanted).is_ok()
        };
        for _ in 0..MOST_SWEEPS {
            if processes().unwrap_or_default().iter().flat_map(Process::threads).filter(shift).count() == 0 {
                break;
            }
        }
        confine(None, &due).ok();
        self.cpus = due;
    }

    fn due(&self) -> Vec<u32> {
        let Affinity { own, near, .. } = &self.affinity;
        if !own.is_empty() {
            return own.clone();
        }
        let listed = fs::read_to_string(self.agent_dir.path().join(SHARED_CPUS)).unwrap_or_default();
        let shared = match parse_cpus(&listed).unwrap_or_default() {
            none if none.is_empty() && !near.is_empty() => own_cpus(),
            shared => shared,
        };
        preferably(&shared, |cpu| near.contains(cpu))
    }
}

/// Not bound to them: memory is counted by the node, so a cell may be full while the task is within its request. Where
/// the call is refused, memory still comes from the cell that a thread runs in.
#[expect(unsafe_code, reason = "neither libc nor rustix wraps this system call")]
fn prefer_memory_of(cells: &[u32]) {
    const WORD: u32 = libc::c_ulong::BITS;
    let Some(highest) = cells.iter().max() else { return };
    let mut mask: Vec<libc::c_ulong> = vec![0; (highest / WORD + 1) as usize];
    cells.iter().for_each(|cell| mask[(cell / WORD) as usize] |= 1 << (cell % WORD));
    let mode = if cells.len() == 1 { libc::MPOL_PREFERRED } else { PREFER_MANY };
    // SAFETY: the kernel reads one bit fewer than it is told of, which are those of `mask`, and keeps no pointer.
    unsafe { libc::syscall(libc::SYS_set_mempolicy, mode, mask.as_ptr(), mask.len() * WORD as usize + 1) };
}
