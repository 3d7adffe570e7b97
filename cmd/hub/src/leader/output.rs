//! Task output, from an agent through the leader to any replica. It is never stored, and moves at its reader's pace.

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use gangway_model::AgentId;
use gangway_net::api::to_agent::Content;
use gangway_net::api::upload_part::Part;
use gangway_net::api::{OutputChunk, OutputRequest, RelayRequest, UploadPart};
use gangway_net::{Error, ErrorKind};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tonic::Streaming;

use super::callbacks::{AGENT_PATIENCE, broken};
use super::{Reign, Whereabouts, locate};
use crate::context::Context;
use crate::errors::invalid;

pub type Chunks = BoxStream<'static, Result<OutputChunk, Error>>;

pub(super) struct Upload {
    parts: Streaming<UploadPart>,
    /// Dropping it ends the agent's call.
    _reading: oneshot::Sender<()>,
}

/// Asks the leader, wherever that is.
pub async fn fetch_output(
    context: &Context,
    request: RelayRequest,
    deadline: Instant,
) -> Result<Chunks, Error> {
    match locate(context, deadline).await? {
        Whereabouts::Here(reign) => reign.fetch_output(context, request).await,
        Whereabouts::With(leader) => {
            let chunks = context.leader.remote(&leader).output.output(request).await?;
            Ok(chunks.into_inner().map_err(Error::from).boxed())
        }
    }
}

impl Reign {
    pub async fn fetch_output(&self, context: &Context, request: RelayRequest) -> Result<Chunks, Error> {
        let RelayRequest { agent, logs } = request;
        let Some(known) = context.published.view().state.agent(agent).cloned() else {
            return Err(Error::new(ErrorKind::OutputGone, "the agent that ran this task has been removed"));
        };
        let request = |id| Content::Output(OutputRequest { id, logs });
        let call = self.call_back(&known, &self.uploads, request, Instant::now() + AGENT_PATIENCE).await?;
        call.map(|(upload, closed)| relay(upload, closed)).ok_or_else(|| {
            let message =
                format!("agent {}/{} has this output, and is not connected", known.cluster, known.name);
            Error::new(ErrorKind::AgentAway, message)
        })
    }

    /// Returns when the upload has ended, or nobody reads it any more.
    pub async fn take_upload(&self, agent: AgentId, mut parts: Streaming<UploadPart>) -> Result<(), Error> {
        let Ok(Ok(Some(UploadPart { part: Some(Part::Request(id)) }))) =
            timeout(AGENT_PATIENCE, parts.message()).await
        else {
            return Err(invalid("an upload begins with the id of its request"));
        };
        let (reading, read) = oneshot::channel();
        self.uploads.hand_over(agent, id, Upload { parts, _reading: reading });
        read.await.ok();
        Ok(())
    }
}

fn relay(upload: Upload, closed: CancellationToken) -> Chunks {
    let next = |(mut upload, closed): (Upload, CancellationToken)| async move {
        let received = closed.run_until_cancelled(upload.parts.message()).await;
        match received.and_then(|received| received.ok()??.part) {
            Some(Part::Chunk(chunk)) => Ok(Some((chunk, (upload, closed)))),
            Some(Part::End(_)) => Ok(None),
            Some(Part::Failure(failure)) => Err(Error::new(failure.kind(), failure.message)),
            Some(Part::Request(_)) | None => Err(broken()),
        }
    };
    stream::try_unfold((upload, closed), next).boxed()
}
