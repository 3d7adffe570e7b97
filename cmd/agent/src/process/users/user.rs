//! A task's user, and the two ways in which root takes on its rights: a thread for a while, or a process for good.

use std::path::Path;
use std::{io, panic, thread};

use prost::Message;
use rustix::process::{Gid, Uid};
use rustix::thread::{
    CapabilitySet, CapabilitySets, capabilities, remove_capability_from_bounding_set, set_capabilities,
    set_no_new_privs, set_thread_groups, set_thread_res_gid, set_thread_res_uid,
};

use crate::task_folder::SCRATCH;

/// Part of a task's plan.
#[derive(Clone, PartialEq, Message)]
pub struct User {
    #[prost(uint32, tag = "1")]
    pub uid: u32,
    #[prost(uint32, tag = "2")]
    pub gid: u32,
    #[prost(uint32, repeated, tag = "3")]
    pub groups: Vec<u32>,
    #[prost(string, tag = "4")]
    pub name: String,
    /// Absent: the task's scratch folder.
    #[prost(string, optional, tag = "5")]
    pub home: Option<String>,
}

impl User {
    /// One that the host has no account for.
    pub(super) fn unlisted(uid: u32, gid: u32, name: String) -> Self {
        Self { uid, gid, groups: Vec::new(), name, home: None }
    }

    pub fn is_root(&self) -> bool {
        self.uid == 0
    }

    pub fn home_for(&self, task_folder: &Path) -> String {
        self.home.clone().unwrap_or_else(|| task_folder.join(SCRATCH).to_string_lossy().into())
    }

    /// Does the work on a thread that has this user's rights to files and sockets, and of root's capabilities only `kept`.
    pub fn acting<T: Send>(
        &self,
        kept: CapabilitySet,
        work: impl FnOnce() -> io::Result<T> + Send,
    ) -> io::Result<T> {
        thread::scope(|scope| {
            let thread = thread::Builder::new()
                .spawn_scoped(scope, || self.limit_thread(kept).and_then(|()| work()))?;
            thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        })
    }

    /// Its other ids stay root's, or the user could signal it, and with it the whole process.
    #[expect(unsafe_code, reason = "rustix lacks these calls")]
    fn limit_thread(&self, kept: CapabilitySet) -> io::Result<()> {
        set_thread_groups(&self.supplementary())?;
        // SAFETY: they take only numbers. They report no error, but return the id that was in force.
        let in_force = [(); 2].map(|()| unsafe { (libc::setfsgid(self.gid), libc::setfsuid(self.uid)) });
        if in_force[1] != (self.gid.cast_signed(), self.uid.cast_signed()) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        self.keep_only(kept)
    }

    /// For a thread that is [`acting`](Self::acting).
    pub fn keep_only(&self, kept: CapabilitySet) -> io::Result<()> {
        if !self.is_root() {
            let all = capabilities(None)?;
            set_capabilities(None, CapabilitySets { effective: all.permitted & kept, ..all })?;
        }
        Ok(())
    }

    /// What makes a new process this user's. It allocates nothing, so it can run between `fork` and `exec`.
    pub(super) fn transformation(&self) -> impl Fn() -> io::Result<()> + Send + Sync + use<> {
        let (uid, gid, groups) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid), self.supplementary());
        move || {
            set_thread_groups(&groups)?;
            set_thread_res_gid(gid, gid, gid)?;
            if uid.is_root() {
                return Ok(());
            }
            set_no_new_privs(true)?;
            for bit in 0..u64::BITS {
                // The kernel knows fewer, and after `no_new_privs` one that stays cannot be gained anyway.
                remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)).ok();
            }
            set_thread_res_uid(uid, uid, uid)?;
            // The change of user leaves the inheritable ones, and with some secure bits all.
            let none = CapabilitySet::empty();
            Ok(set_capabilities(
                None,
                CapabilitySets { effective: none, permitted: none, inheritable: none },
            )?)
        }
    }

    fn supplementary(&self) -> Vec<Gid> {
        self.groups.iter().copied().map(Gid::from_raw).collect()
    }
}
