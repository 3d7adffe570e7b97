//! Finding a task's processes, and signalling them without ever hitting a stranger that has inherited an id.

use std::collections::BTreeMap;
use std::{fs, io};

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, getpid, kill_process, pidfd_open, pidfd_send_signal};

/// A variable that every process of a task inherits, with a value that no other task has.
pub const MARK: &str = "GANGWAY_TASK_ID";

/// Names one process within one boot.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, prost::Message)]
pub struct Identity {
    #[prost(int32, tag = "1")]
    pub pid: i32,
    /// In clock ticks since the boot.
    #[prost(uint64, tag = "2")]
    pub born: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Process {
    pub identity: Identity,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// It only waits to be reaped.
    pub dead: bool,
}

impl Process {
    pub fn this() -> io::Result<Self> {
        Self::find(getpid().as_raw_nonzero().get()).ok_or_else(|| io::Error::other("/proc cannot be read"))
    }

    pub fn all() -> io::Result<Vec<Self>> {
        let pids = fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        Ok(pids.filter_map(Self::find).collect())
    }

    pub fn find(pid: i32) -> Option<Self> {
        Self::parse(pid, &String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/stat")).ok()?))
    }

    pub(super) fn parse(pid: i32, stat: &str) -> Option<Self> {
        // The second field is the name, which may hold anything.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3).copied().unwrap_or_default();
        Some(Self {
            identity: Identity { pid, born: field(22).parse().ok()? },
            parent: field(4).parse().ok()?,
            group: field(5).parse().ok()?,
            session: field(6).parse().ok()?,
            // A process whose first thread has ended shows as a zombie while the others run.
            dead: matches!(field(3), "Z" | "X") && matches!(field(20), "0" | "1"),
        })
    }

    pub fn threads(&self) -> Vec<Pid> {
        let listed = fs::read_dir(format!("/proc/{}/task", self.identity.pid)).into_iter().flatten();
        listed.filter_map(|entry| Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?)).collect()
    }

    pub fn has_mark(&self, mark: &str) -> bool {
        let environment = fs::read(format!("/proc/{}/environ", self.identity.pid)).unwrap_or_default();
        let wanted = format!("{MARK}={mark}");
        environment.split(|byte| *byte == 0).any(|variable| variable == wanted.as_bytes())
    }

    /// The real one.
    pub fn uid(&self) -> Option<u32> {
        let status = fs::read(format!("/proc/{}/status", self.identity.pid)).ok()?;
        let status = String::from_utf8_lossy(&status);
        status.lines().find_map(|line| line.strip_prefix("Uid:"))?.split_whitespace().next()?.parse().ok()
    }

    /// Does nothing if the process has ended.
    pub fn signal(&self, signal: Signal) {
        let Some(pid) = Pid::from_raw(self.identity.pid) else { return };
        // Opened first and checked second, the handle cannot be that of a later process.
        let handle = pidfd_open(pid, PidfdFlags::empty());
        if Self::find(self.identity.pid).is_some_and(|now| now.identity == self.identity) {
            match handle {
                Ok(handle) => pidfd_send_signal(handle, signal).ok(),
                Err(Errno::SRCH) => None,
                // Kernels before 5.3, and some sandboxes.
                Err(_) => kill_process(pid, signal).ok(),
            };
        }
    }
}

/// The living among the chosen processes and their descendants, parents first.
pub fn families(all: &[Process], chosen: impl Fn(&Process) -> bool) -> Vec<Process> {
    let (mut found, others): (Vec<Process>, Vec<Process>) = all.iter().partition(|process| chosen(process));
    let mut children = BTreeMap::<i32, Vec<Process>>::new();
    others.into_iter().for_each(|process| children.entry(process.parent).or_default().push(process));
    let mut next = 0;
    while let Some(parent) = found.get(next).map(|process| process.identity.pid) {
        found.extend(children.remove(&parent).unwrap_or_default());
        next += 1;
    }
    found.retain(|process| !process.dead);
    found
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn a_name_cannot_pass_for_other_fields() {
        let stat = "42 (a) Z 9 9 9 (b) S 7 41 40 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 12345 0 0";
        let identity = Identity { pid: 42, born: 12345 };
        assert_eq!(
            Process::parse(42, stat),
            Some(Process { identity, parent: 7, group: 41, session: 40, dead: false })
        );
    }

    #[test]
    fn a_process_that_has_inherited_an_id_is_not_signalled() {
        let mut child = std::process::Command::new("sleep").arg("600").spawn().unwrap();
        let heir = Process::find(child.id() as i32).unwrap();
        let earlier =
            Process { identity: Identity { born: heir.identity.born - 1, ..heir.identity }, ..heir };

        earlier.signal(Signal::KILL);
        heir.signal(Signal::TERM);
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    }
}
