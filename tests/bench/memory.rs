//! A process's resident memory, as the kernel counts it.

use std::fmt::Display;
use std::fs;

use anyhow::{Context, Result};

/// In bytes.
pub struct Memory {
    pub now: u64,
    pub peak: u64,
}

impl Memory {
    /// `process` is its name in `/proc`.
    pub fn of(process: impl Display) -> Result<Self> {
        let status = fs::read_to_string(format!("/proc/{process}/status"))?;
        let bytes = |field| {
            let line = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1));
            anyhow::Ok(line.context("the process has no memory")?.parse::<u64>()? << 10)
        };
        Ok(Self { now: bytes("VmRSS")?, peak: bytes("VmHWM")? })
    }

    /// What the allocator has kept of earlier rounds still counts, so a run's first round is the surest.
    pub fn forget_own_peak() -> Result<()> {
        Ok(fs::write("/proc/self/clear_refs", "5")?)
    }
}
