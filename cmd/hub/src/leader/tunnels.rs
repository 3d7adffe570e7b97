//! Tunnels, from a user through any replica and the leader to an agent.
//!
//! The hub keeps nothing of one: each call's request is the other's answer.

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use gangway_model::AgentId;
use gangway_net::api::tunnel_frame::Content;
use gangway_net::api::{TunnelFrame, TunnelOrder, TunnelRequest, to_agent};
use gangway_net::{Error, ErrorKind};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Streaming};

use super::callbacks::{AGENT_PATIENCE, broken};
use super::{Reign, Whereabouts, deposed, locate};
use crate::context::Context;
use crate::errors::invalid;

pub type Frames = BoxStream<'static, Result<TunnelFrame, Error>>;

/// A user's call whose request has been checked.
pub struct UserEnd {
    pub agent: AgentId,
    pub request: TunnelRequest,
    /// All but the first.
    pub frames: Streaming<TunnelFrame>,
    pub deadline: Instant,
}

pub(super) struct AgentEnd {
    frames: Streaming<TunnelFrame>,
    answer: oneshot::Sender<Frames>,
}

/// Asks the leader, wherever that is. Returns the agent's frames once it has called.
pub async fn open_tunnel(context: &Context, user: UserEnd) -> Result<Frames, Error> {
    match locate(context, user.deadline).await? {
        Whereabouts::Here(reign) => reign.open_tunnel(context, user).await,
        Whereabouts::With(leader) => {
            let first = TunnelFrame::from(Content::Open(user.request));
            let mut request = Request::new(stream::iter([first]).chain(until_gone(user.frames)));
            request.set_timeout(user.deadline.saturating_duration_since(Instant::now()));
            let frames = context.leader.remote(&leader).tunnels.relay_tunnel(request).await?.into_inner();
            let explain = |status: tonic::Status| match status.details() {
                [] => Error::new(ErrorKind::Unavailable, "the connection to the hub's leader was lost"),
                _ => status.into(),
            };
            Ok(frames.map_err(explain).boxed())
        }
    }
}

impl Reign {
    pub async fn open_tunnel(&self, context: &Context, user: UserEnd) -> Result<Frames, Error> {
        let UserEnd { agent, request, frames, deadline } = user;
        let Some(agent) = context.published.view().state.agent(agent).cloned() else {
            return Err(Error::new(ErrorKind::Precondition, "the agent that ran this task has been removed"));
        };
        let order = |id| to_agent::Content::Tunnel(TunnelOrder { id, request });
        let Some((call, closed)) = self.call_back(&agent, &self.tunnels, order, deadline).await? else {
            let message =
                format!("agent {}/{} runs this task, and is not connected", agent.cluster, agent.name);
            return Err(Error::new(ErrorKind::AgentAway, message));
        };
        let to_agent = until_gone(frames).take_until(closed.clone().cancelled_owned());
        call.answer.send(to_agent.map(Ok).boxed()).map_err(|_| broken())?;
        Ok(until_lost(call.frames, closed, self.ended.clone()))
    }

    /// The user's frames.
    pub async fn take_tunnel(
        &self,
        agent: AgentId,
        mut frames: Streaming<TunnelFrame>,
    ) -> Result<Frames, Error> {
        let Ok(Ok(Some(TunnelFrame { content: Some(Content::Order(id)) }))) =
            timeout(AGENT_PATIENCE, frames.message()).await
        else {
            return Err(invalid("an agent's tunnel begins with the id of its order"));
        };
        let (answer, answered) = oneshot::channel();
        self.tunnels.hand_over(agent, id, AgentEnd { frames, answer });
        answered.await.map_err(|_| Error::new(ErrorKind::NotFound, "nobody waits for this tunnel any more"))
    }
}

/// However a user goes, the agent has only to know that it has.
fn until_gone(frames: Streaming<TunnelFrame>) -> impl Stream<Item = TunnelFrame> + Send + 'static {
    stream::unfold(frames, |mut frames| async move { Some((frames.message().await.ok()??, frames)) })
}

/// An agent never closes first, so any end of its frames is a loss.
fn until_lost(
    frames: Streaming<TunnelFrame>,
    session: CancellationToken,
    reign: CancellationToken,
) -> Frames {
    let why = async move { Err(if reign.is_cancelled() { deposed() } else { broken() }) };
    until_gone(frames).take_until(session.cancelled_owned()).map(Ok).chain(stream::once(why)).boxed()
}
