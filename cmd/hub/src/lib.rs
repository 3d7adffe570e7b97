//! A replica of the hub: the state machine over Raft, control while it leads, and the RPC services.
//!
//! | Module | Job |
//! |---|---|
//! | `hub`, `site`, `folder`, `upkeep`, `first_admin`, `public_certificate` | Founding, joining, reopening; keeping certificates and addresses fresh |
//! | `machine`, `published` | Applying the log; views of the state, and the change feed |
//! | `context`, `errors`, `peers` | What every call needs: reads, writes, the way to the leader |
//! | `server`, `access`, `admission` | Connections, the one authorization point, and the limits on load |
//! | `rpc`, `views` | The services, and objects as users see them |
//! | `leader` | Driving `gangway_control`, agents' sessions, task output, tunnels |
//! | `metrics`, `trend` | What Prometheus is told, and the fleet's use over time |
//! | `sign_on` | Logging in through an OpenID Connect provider |
//! | `backup` | Backups, and going on from one or from a replica without a quorum |
//! | `secrets` | Sealing users' Secrets, and opening them for agents |

mod access;
mod admission;
pub mod backup;
mod context;
mod errors;
mod first_admin;
mod folder;
mod hub;
mod leader;
mod machine;
mod metrics;
mod options;
mod peers;
mod public_certificate;
mod published;
mod rpc;
mod secrets;
mod server;
mod sign_on;
mod site;
#[cfg(test)]
mod tests;
mod trend;
mod upkeep;
mod views;

pub use gangway_console::HOME as CONSOLE;
pub use gangway_state::{OLDEST_VERSION, VERSION};
pub use hub::Hub;
pub use options::{ADMIN_CONFIG, BackupSchedule, HubError, HubOptions, PublicCertificate, SignOnOptions};

/// A lock that a panic elsewhere does not spread through: none of ours guards a change of more than one step.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
