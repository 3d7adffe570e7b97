//! What replicas ask of each other, besides Raft.

use futures::StreamExt;
use gangway_model::Replica;
use gangway_model::command::Operation;
use gangway_net::api::replicas_server::Replicas;
use gangway_net::api::{
    AdmitRequest, AgentIds, AnnounceRequest, Done, ExplainRequest, ExplainResponse, ForecastRequest,
    ForecastResponse, OutputChunk, RelayRequest, SharesRequest, SharesResponse, TunnelFrame,
};
use gangway_net::{Error, ErrorKind, Identity, split_address};
use gangway_raft::{ChangeError, ReplicaId};
use tonic::{Request, Streaming};

use super::{Answer, Answers, Call, Rpc, answer, answers, tunnel};
use crate::access::{denied, removed};
use crate::errors::invalid;
use crate::leader;

#[tonic::async_trait]
impl Replicas for Rpc {
    type OutputStream = Answers<OutputChunk>;
    type RelayTunnelStream = Answers<TunnelFrame>;

    async fn admit(&self, request: Request<AdmitRequest>) -> Answer<Done> {
        let (context, call) = (&self.0, Call::new(request)?);
        let (id, deadline) = (ReplicaId(call.replica()?), call.deadline);
        let known = context.read(deadline).await?.state.replica(id.0).cloned();
        let address = known.ok_or_else(|| removed(&call.caller.identity))?.address;
        match context.replica.add_learner(id, address, deadline).await {
            Ok(()) | Err(ChangeError::AlreadyAMember { .. }) => {}
            Err(error) => return Err(change_failed(error).into()),
        }
        context.replica.promote(id, deadline).await.map_err(|error| match error {
            // The joiner asks again until the others can hear it and it has caught up.
            ChangeError::Lagging { .. } | ChangeError::NoQuorum { .. } => {
                Error::new(ErrorKind::Unavailable, error)
            }
            error => change_failed(error),
        })?;
        context.refresh_addresses();
        answer(Done {})
    }

    async fn announce(&self, request: Request<AnnounceRequest>) -> Answer<Done> {
        let call = Call::new(request)?;
        let (id, AnnounceRequest { address, version, authority_generation }) =
            (call.replica()?, call.request);
        split_address(&address).map_err(invalid)?;
        let news =
            Replica { id, address, key_digest: call.caller.key_digest.into(), version, authority_generation };
        self.0.write(&call.caller.identity, None, Operation::AnnounceReplica(news), call.deadline).await?;
        answer(Done {})
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Answer<ExplainResponse> {
        let Call { deadline, request, .. } = Call::new(request)?;
        let reign = leader::reign(&self.0, deadline).await?;
        // The caller may have applied an entry before the leader has.
        self.0.read(deadline).await?;
        answer(ExplainResponse { explanations: reign.explain(request).await? })
    }

    async fn forecast(&self, request: Request<ForecastRequest>) -> Answer<ForecastResponse> {
        let Call { deadline, request, .. } = Call::new(request)?;
        answer(leader::reign(&self.0, deadline).await?.forecast(&self.0, request, deadline).await?)
    }

    async fn shares(&self, request: Request<SharesRequest>) -> Answer<SharesResponse> {
        let Call { deadline, request, .. } = Call::new(request)?;
        let reign = leader::reign(&self.0, deadline).await?;
        self.0.read(deadline).await?;
        answer(reign.shares(request).await?)
    }

    async fn output(&self, request: Request<RelayRequest>) -> Answer<Self::OutputStream> {
        let Call { deadline, request, .. } = Call::new(request)?;
        let place = self.0.admission.followers.take()?;
        let chunks = leader::reign(&self.0, deadline).await?.fetch_output(&self.0, request).await?;
        answers(chunks.inspect(move |_| {
            let _kept = &place;
        }))
    }

    async fn relay_tunnel(
        &self,
        request: Request<Streaming<TunnelFrame>>,
    ) -> Answer<Self::RelayTunnelStream> {
        let place = self.0.admission.tunnels.take()?;
        let user = tunnel::check(&self.0, None, Call::new(request)?).await?;
        let frames = leader::reign(&self.0, user.deadline).await?.open_tunnel(&self.0, user).await?;
        answers(frames.inspect(move |_| {
            let _kept = &place;
        }))
    }

    async fn disconnected(&self, request: Request<AgentIds>) -> Answer<AgentIds> {
        let Call { deadline, request, .. } = Call::new(request)?;
        answer(leader::reign(&self.0, deadline).await?.disconnected(request))
    }
}

impl<T> Call<T> {
    fn replica(&self) -> Result<u64, Error> {
        match self.caller.identity {
            Identity::Replica { id } => Ok(id),
            _ => Err(denied("only a replica may make this call")),
        }
    }
}

pub(super) fn change_failed(error: ChangeError) -> Error {
    match error {
        ChangeError::Unavailable { cause } => Error::new(ErrorKind::Unavailable, cause).in_doubt(),
        ChangeError::NotAMember { .. } => Error::new(ErrorKind::NotFound, error),
        _ => Error::new(ErrorKind::Precondition, error),
    }
}
