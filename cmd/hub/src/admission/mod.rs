//! How much a replica takes on at once, over all connections together. Whatever finds no room is told to retry.
//!
//! Each kind of call has a pool of its own, so a flood of one kind leaves the others alone. Raft and agents' sessions
//! pass through none: their number follows the fleet's size, and refusing them would only make more work.

mod allowances;
mod lobby;
mod request;
mod unsent;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::thread;

use gangway_net::{Error, ErrorKind};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

pub use self::allowances::{Account, Allowances, Share};
pub use self::lobby::Lobby;
pub use self::unsent::{Backlog, Held, Unsent};
use crate::errors::internal;

/// Room in a pool, given back on drop.
pub type Place = OwnedSemaphorePermit;

pub struct Admission {
    pub lobby: Lobby,
    pub connections: Pool,
    pub calls: Pool,
    /// What an admin needs to see and to mend an overloaded hub.
    pub vital_calls: Pool,
    /// What needs no credential.
    pub enrollments: Pool,
    /// Each keeps a view of the whole state alive.
    pub scans: Pool,
    pub watches: Pool,
    /// For what watches keep beyond their share.
    pub watch_bytes: Pool,
    pub followers: Pool,
    pub tunnels: Pool,
    pub unsent: Unsent,
    request_bytes: Pool,
    /// Turns on the blocking threads. A short read never waits behind a long parse.
    long_turns: Arc<Semaphore>,
    short_turns: Arc<Semaphore>,
}

impl Default for Admission {
    fn default() -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get).min(16);
        Self {
            lobby: Lobby::new(512),
            connections: Pool::new(1024, "connections of users"),
            calls: Pool::new(2048, "calls under way"),
            vital_calls: Pool::new(2048, "calls about the hub itself"),
            enrollments: Pool::new(1024, "enrollments and logins"),
            scans: Pool::new(256, "lists and audits"),
            watches: Pool::new(4096, "watches"),
            watch_bytes: Pool::new(64 << 20, "bytes in the buffers of watches"),
            followers: Pool::new(2048, "readers of task output"),
            tunnels: Pool::new(1024, "commands and forwarded connections"),
            unsent: Unsent::new(64 << 20),
            request_bytes: Pool::new(64 << 20, "bytes of large requests"),
            long_turns: Arc::new(Semaphore::new(cores)),
            short_turns: Arc::new(Semaphore::new(4 * cores)),
        }
    }
}

impl Admission {
    /// Runs work that grows with a request or with the state, where it holds up no other call.
    pub async fn compute<T: Send + 'static>(
        &self,
        deadline: Instant,
        work: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        off_thread(in_time(deadline, turn(&self.long_turns)).await?, work).await
    }

    /// Runs work that makes one message of an answer, once there is room for that to wait for its reader.
    pub async fn compose<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let turn = turn(&self.short_turns).await?;
        self.unsent.room().await;
        off_thread(turn, work).await
    }
}

/// For a wait that is long only under load.
pub async fn in_time<T>(deadline: Instant, wait: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    timeout_at(deadline, wait)
        .await
        .unwrap_or_else(|_| Err(overloaded("this call's turn did not come in time")))
}

pub fn overloaded(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Overloaded, format!("the hub is overloaded, retry later: {why}"))
}

/// For a user whose connection has had to stay in the lobby.
pub fn no_seat(admission: &Admission) -> Error {
    overloaded(format!("{}, and a quarter as many of one user", admission.connections))
}

async fn turn(turns: &Arc<Semaphore>) -> Result<Place, Error> {
    turns.clone().acquire_owned().await.map_err(internal)
}

/// The turn goes with the work, which runs on if its caller gives up.
async fn off_thread<T: Send + 'static>(
    turn: Place,
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(move || (work(), turn).0).await.map_err(internal)?
}

pub struct Pool {
    room: Arc<Semaphore>,
    size: u32,
    holds: &'static str,
}

impl Pool {
    fn new(size: u32, holds: &'static str) -> Self {
        Self { room: Arc::new(Semaphore::new(size as usize)), size, holds }
    }

    pub fn take(&self) -> Result<Place, Error> {
        self.take_many(1)
    }

    /// More than the whole pool takes the whole pool, or it could never be had.
    pub fn take_many(&self, count: u32) -> Result<Place, Error> {
        let place = self.room.clone().try_acquire_many_owned(count.min(self.size));
        place.map_err(|_| overloaded(self))
    }
}

impl std::fmt::Display for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a replica takes at most {} {}", self.size, self.holds)
    }
}
