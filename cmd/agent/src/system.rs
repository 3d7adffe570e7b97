//! What every back end needs of the machine that the agent runs on.

use std::fs;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// A task costs the agent a few descriptors, and the usual soft limit is 1,024.
const OPEN_FILES: u64 = 65_536;

pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into()
}

/// With the limit as it was, the agent only carries fewer tasks.
pub fn raise_open_files_limit() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(OPEN_FILES, |most| most.min(OPEN_FILES));
    if limit.current.is_some_and(|current| current < wanted) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).ok();
    }
}
