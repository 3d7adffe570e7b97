//! A task's record: a file of frames, each of which adds fields to one message.
//!
//! A frame is its length and its CRC-32, both little-endian, and then an encoded [`Record`]. The last can be torn,
//! and any can rot; the others still count.
//! There is one writer at a time: the supervisor while it lives, and the agent before and after.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use gangway_member::{Invocation, Room};
use gangway_model::{DeviceClaim, Endpoint, Exit, Probe, ProgramStage, Resources, Span, Timestamp};
use prost::Message;

use super::affinity::Affinity;
use super::isolation::Allowance;
use super::procfs::{Identity, MARK};
use super::users::User;
use super::view::View;
use crate::task_folder::{RECORD, SCRATCH};

#[derive(Clone, PartialEq, Message)]
pub struct Record {
    #[prost(message, optional, tag = "1")]
    pub plan: Option<Plan>,
    /// On disk before any of the task's code runs.
    #[prost(message, optional, tag = "2")]
    pub supervisor: Option<Identity>,
    #[prost(message, optional, tag = "3")]
    pub start: Option<Timestamp>,
    #[prost(message, optional, tag = "4")]
    pub exit: Option<Exit>,
    /// Not all of its programs have started, or not all of their probes have passed.
    #[prost(bool, optional, tag = "5")]
    pub unready: Option<bool>,
    /// The supervisor's descriptors of the task's namespaces, if it is not in those itself. They come with the start.
    #[prost(int32, repeated, tag = "6")]
    pub namespaces: Vec<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Plan {
    /// The kernel's id for the boot in which the task was launched.
    #[prost(string, tag = "1")]
    pub boot: String,
    /// The value of [`MARK`](super::procfs::MARK) in the task's processes.
    #[prost(string, tag = "2")]
    pub mark: String,
    #[prost(string, tag = "3")]
    pub node: String,
    #[prost(message, required, tag = "4")]
    pub request: Resources,
    #[prost(message, repeated, tag = "5")]
    pub devices: Vec<DeviceClaim>,
    #[prost(message, required, tag = "6")]
    pub endpoint: Endpoint,
    #[prost(message, repeated, tag = "7")]
    pub programs: Vec<Program>,
    #[prost(message, required, tag = "8")]
    pub delay: Span,
    #[prost(message, optional, tag = "9")]
    pub time_limit: Option<Span>,
    #[prost(message, required, tag = "10")]
    pub grace: Span,
    #[prost(uint64, tag = "11")]
    pub output_bytes: u64,
    /// The bytes of a path. Absent: the scratch folder.
    #[prost(bytes = "vec", optional, tag = "12")]
    pub working_dir: Option<Vec<u8>>,
    /// The path of the task's own cgroup, if it is to have one.
    #[prost(string, optional, tag = "13")]
    pub cgroup: Option<String>,
    #[prost(int64, optional, tag = "14")]
    pub memory_limit: Option<i64>,
    /// Absent: it sees the host as it is.
    #[prost(message, optional, tag = "15")]
    pub view: Option<View>,
    /// For how long it may run without contact between the agent and the hub.
    #[prost(message, optional, tag = "16")]
    pub stop_after: Option<Span>,
    #[prost(message, required, tag = "17")]
    pub affinity: Affinity,
    /// Absent: it has no watchdog.
    #[prost(message, optional, tag = "18")]
    pub allowance: Option<Allowance>,
    /// Absent: the supervisor's own.
    #[prost(message, optional, tag = "19")]
    pub user: Option<User>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Program {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(enumeration = "ProgramStage", tag = "2")]
    pub stage: i32,
    #[prost(string, tag = "3")]
    pub image: String,
    #[prost(string, repeated, tag = "4")]
    pub command: Vec<String>,
    /// On top of the supervisor's own environment, which is never written down.
    #[prost(btree_map = "string, string", tag = "5")]
    pub env: BTreeMap<String, String>,
    #[prost(string, tag = "6")]
    pub working_dir: String,
    #[prost(message, repeated, tag = "7")]
    pub probes: Vec<Probe>,
    /// For messages, since `command` may hold the values of Secrets: its first word, not expanded.
    #[prost(string, tag = "8")]
    pub written_as: String,
}

impl From<Invocation> for Program {
    fn from(invocation: Invocation) -> Self {
        let Invocation { name, stage, image, command, written_as, env, working_dir, probes } = invocation;
        Self { name, stage: stage.into(), image, command, env, working_dir, probes, written_as }
    }
}

impl Plan {
    /// Where the program starts, and so a command that a user runs beside it.
    pub fn dir_of(&self, program: &Program, folder: &Path) -> PathBuf {
        let shared = self.working_dir.as_ref().map(|dir| PathBuf::from(OsStr::from_bytes(dir)));
        shared.unwrap_or_else(|| folder.join(SCRATCH)).join(&program.working_dir)
    }

    /// Those that either has beyond the supervisor's.
    pub fn set_variables(&self, command: &mut Command, program: &Program, dir: &Path) {
        command.env_remove(gangway_hooks::DIR_VARIABLE).env("PWD", dir.components().as_path());
        command.envs(&program.env).env(MARK, &self.mark);
    }

    pub fn room(&self) -> Room {
        Room { node: self.node.clone(), request: self.request.clone(), devices: self.devices.clone() }
    }
}

impl Record {
    /// Whether any of the task's code can have run. Either fact is enough, in case the other's frame is damaged.
    pub fn may_have_run(&self) -> bool {
        self.supervisor.is_some() || self.start.is_some()
    }

    /// All whole frames. It is empty if there is no file.
    pub fn read(folder: &Path) -> io::Result<Self> {
        match fs::read(folder.join(RECORD)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            bytes => Ok(Self::parse(folder, &bytes?)?.0),
        }
    }

    /// With the end of the last whole frame. Stopping at a bad one would make a task that ran look as if it never had.
    fn parse(folder: &Path, bytes: &[u8]) -> io::Result<(Self, u64)> {
        let (mut record, mut rest) = (Self::default(), bytes);
        while let Some((skipped, (payload, after))) =
            (0..rest.len()).find_map(|skipped| Some((skipped, split_frame(&rest[skipped..])?)))
        {
            if skipped > 0 {
                tracing::warn!(
                    "{} is damaged: {skipped} bytes are passed over",
                    folder.join(RECORD).display()
                );
            }
            record.merge(payload)?;
            rest = after;
        }
        Ok((record, (bytes.len() - rest.len()) as u64))
    }
}

fn split_frame(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (checksum, rest) = rest.split_first_chunk()?;
    let (payload, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    // After a power cut a file may end in zeros, which would pass for empty frames.
    (!payload.is_empty() && crc32fast::hash(payload) == u32::from_le_bytes(*checksum))
        .then_some((payload, rest))
}

pub struct Journal {
    file: File,
    end: u64,
}

impl Journal {
    /// Makes the file if need be, and returns what it holds.
    pub fn open(folder: &Path) -> io::Result<(Self, Record)> {
        let path = folder.join(RECORD);
        // The plan's variables may hold the values of Secrets.
        let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(&path)?;
        let (record, end) = Record::parse(folder, &fs::read(path)?)?;
        Ok((Self { file, end }, record))
    }

    /// Writes over a torn frame, if there is one.
    pub fn append(&mut self, fields: &Record) -> io::Result<()> {
        let payload = fields.encode_to_vec();
        let length = u32::try_from(payload.len()).map_err(io::Error::other)?;
        let frame = [&length.to_le_bytes()[..], &crc32fast::hash(&payload).to_le_bytes(), &payload].concat();
        self.file.write_all_at(&frame, self.end)?;
        self.end += frame.len() as u64;
        Ok(())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    pub fn finish(&mut self, exit: Exit) -> io::Result<()> {
        self.append(&Record { exit: Some(exit), ..Record::default() })?;
        self.sync()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_frame_is_ignored_and_written_over() {
        let dir = tempfile::tempdir().unwrap();
        let (folder, file) = (dir.path(), dir.path().join(RECORD));
        let started = Record { start: Some(Timestamp(5)), ..Record::default() };
        let exit = |message: &str| Exit { message: message.into(), ..Exit::default() };

        let (mut journal, _) = Journal::open(folder).unwrap();
        journal.append(&started).unwrap();
        let whole = journal.end as usize;
        journal.finish(exit("a long message that does not reach the disk")).unwrap();
        let bytes = fs::read(&file).unwrap();

        for cut in whole..bytes.len() {
            fs::write(&file, [&bytes[..cut], &[0; 64]].concat()).unwrap();
            let (mut journal, record) = Journal::open(folder).unwrap();
            assert_eq!(record, started);
            journal.finish(exit("lost")).unwrap();
            assert_eq!(Record::read(folder).unwrap(), Record { exit: Some(exit("lost")), ..started.clone() });
        }
    }

    #[test]
    fn a_damaged_frame_costs_no_other() {
        let dir = tempfile::tempdir().unwrap();
        let (folder, file) = (dir.path(), dir.path().join(RECORD));
        let started = Record { start: Some(Timestamp(5)), ..Record::default() };
        let (mut journal, _) = Journal::open(folder).unwrap();
        journal.append(&Record { plan: Some(Plan::default()), ..Record::default() }).unwrap();
        let plan_bytes = journal.end as usize;
        journal.append(&started).unwrap();
        let sound = fs::read(&file).unwrap();

        for place in 0..plan_bytes {
            let mut damaged = sound.clone();
            damaged[place] ^= 4;
            fs::write(&file, damaged).unwrap();
            let (mut journal, record) = Journal::open(folder).unwrap();
            assert!(record.may_have_run());
            journal.append(&Record { exit: Some(Exit::default()), ..Record::default() }).unwrap();
            assert_eq!(
                Record::read(folder).unwrap(),
                Record { exit: Some(Exit::default()), ..started.clone() }
            );
        }
    }
}
