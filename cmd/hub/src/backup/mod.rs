//! Backups: the state at one moment, with its history. Secrets and the authority's key stay sealed in them.

mod file;
mod restore;
mod schedule;

use std::io::{self, BufWriter, Write};

use bytes::Bytes;
use futures::{Stream, stream};
use gangway_net::{Error, ErrorKind};
use gangway_raft::{HistoryReader, MachineError};
use gangway_state::State;
use tokio::sync::mpsc;
use tokio::time::Instant;

pub use self::file::{BackupError, Contents, verify};
pub use self::restore::{Restored, recover, restore};
pub(crate) use self::schedule::keep_schedule;
use crate::context::Context;
use crate::errors::internal;

const CHUNK_BYTES: usize = 256 << 10;

type Records = Box<dyn Iterator<Item = Result<(u64, Bytes), MachineError>> + Send>;

/// All that the state has in history. `None` if some has been trimmed since.
fn history_of(state: &State, history: &HistoryReader) -> Option<Records> {
    let (mut all, mut ends) = (state.finished(), [0; 2]);
    if let Some(first) = all.next() {
        ends = [first.sequence, all.next_back().unwrap_or(first).sequence + 1];
    }
    let records = history.range(ends[0]..ends[1]);
    // Asked afterwards, so the records were all there when they were taken.
    (ends[0] == ends[1] || history.span().start <= ends[0])
        .then(|| Box::new(records.map(|record| Ok(record?))) as Records)
}

/// With every write that was acknowledged before the call.
async fn take(context: &Context, deadline: Instant) -> Result<(State, Records), Error> {
    while Instant::now() < deadline {
        let state = context.read(deadline).await?.state.clone();
        if let Some(history) = history_of(&state, &context.replica.history()) {
            return Ok((state, history));
        }
    }
    Err(Error::new(ErrorKind::Unavailable, "history changes too fast to be saved"))
}

/// A backup file, made at its reader's pace.
pub(crate) async fn stream(
    context: &Context,
    deadline: Instant,
) -> Result<impl Stream<Item = Result<Bytes, Error>> + use<>, Error> {
    let ((state, history), (chunks, mut received)) = (take(context, deadline).await?, mpsc::channel(2));
    tokio::task::spawn_blocking(move || {
        let written =
            file::write(&state, history, BufWriter::with_capacity(CHUNK_BYTES, Chunks(chunks.clone())));
        written.or_else(|error| chunks.blocking_send(Err(internal(error)))).ok();
    });
    Ok(stream::poll_fn(move |task| received.poll_recv(task)))
}

struct Chunks(mpsc::Sender<Result<Bytes, Error>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(CHUNK_BYTES)];
        self.0.blocking_send(Ok(Bytes::copy_from_slice(chunk))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
