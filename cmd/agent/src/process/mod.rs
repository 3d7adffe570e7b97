//! The process back end: this machine as one node, and each task as processes under a supervisor of its own.
//!
//! Agent and supervisor share the time of the last contact with the hub, and otherwise only the task's folder. Its
//! `record` says what to run and what came of it. Its `control` socket carries requests, and closes when the supervisor
//! ends, whichever agent is listening by then.

mod affinity;
mod backend;
mod cgroup;
mod exit_codes;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod host;
mod isolation;
mod launcher;
mod nursery;
mod options;
mod ports;
mod procfs;
mod record;
mod supervisor;
mod survey;
pub mod tunnels;
mod users;
mod view;
mod watch;

pub use backend::ProcessBackend;
pub use host::host_name;
pub use options::{HardwareOptions, ProcessOptions};
pub use supervisor::supervise;
pub use users::UserError;
pub use watch::stop_tasks;
