//! The socket in a task's folder.
//!
//! The agent binds it and hands it to the supervisor as its standard input, so from before the supervisor exists until
//! it has ended, and at no other time, a connection succeeds. No process id is involved. A client sends one-byte
//! requests. Any byte from the supervisor means "look at the folder again".

use std::io::{self, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use super::{CONTROL, Pinned, set_mode};

/// A supervisor may be older than its agent, so these bytes keep their meaning for good.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Request {
    /// On the hub's order.
    Stop = b's',
    /// The hub did not ask for it, and should run the task again.
    Evict = b'e',
    /// Nudge me now, and whenever there is new output.
    Follow = b'f',
    /// The CPUs that no task is pinned to have changed.
    Shift = b'c',
}

impl Request {
    pub fn from_byte(byte: u8) -> Option<Self> {
        [Self::Stop, Self::Evict, Self::Follow, Self::Shift]
            .into_iter()
            .find(|request| *request as u8 == byte)
    }

    /// It can fail only if the supervisor has ended, which the next read shows.
    pub fn send(self, mut stream: &UnixStream) {
        stream.write_all(&[self as u8]).ok();
    }
}

pub fn bind(folder: &Path) -> io::Result<UnixListener> {
    let folder = Pinned::open(folder)?;
    let listener = UnixListener::bind(folder.path().join(CONTROL))?;
    set_mode(&folder.path().join(CONTROL), 0o600).map(|()| listener)
}

/// `None` if the task has no supervisor.
pub fn connect(folder: &Path) -> io::Result<Option<UnixStream>> {
    let folder = Pinned::open(folder)?;
    match UnixStream::connect(folder.path().join(CONTROL)) {
        Ok(stream) => Ok(Some(stream)),
        Err(error) if matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound) => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

pub fn into_async(stream: UnixStream) -> io::Result<tokio::net::UnixStream> {
    stream.set_nonblocking(true)?;
    tokio::net::UnixStream::from_std(stream)
}

/// Waits for a nudge. False once the supervisor has ended. Cancelling the wait loses nothing.
pub async fn nudged(stream: &mut tokio::net::UnixStream) -> bool {
    matches!(tokio::io::AsyncReadExt::read(stream, &mut [0; 512]).await, Ok(1..))
}
