//! Gives out certificates, to callers that need have none.

use gangway_model::command::Operation;
use gangway_model::{AgentId, Command, Credential, Enroll, LogIn, TokenRole};
use gangway_net::api::enrollment_server::Enrollment;
use gangway_net::api::{
    BeginLoginRequest, BeginLoginResponse, EnrollRequest, EnrollResponse, FinishLoginRequest,
    FinishLoginResponse, RenewRequest, RenewResponse,
};
use gangway_net::{
    Error, ErrorKind, Identity, SigningRequest, deadline_of, digest, random, split_address, wall_clock,
};
use gangway_state::State;
use tonic::Request;

use super::{Answer, Rpc, answer, users};
use crate::access::denied;
use crate::context::{Context, command};
use crate::errors::{internal, invalid};
use crate::sign_on::{Provider, Vouched};
use crate::upkeep::CERTIFICATE_LIFETIME;

#[tonic::async_trait]
impl Enrollment for Rpc {
    async fn enroll(&self, request: Request<EnrollRequest>) -> Answer<EnrollResponse> {
        let (context, deadline, request) = (&self.0, deadline_of(&request), request.into_inner());
        let key = SigningRequest::verify(&request.signing_request).map_err(invalid)?;
        let for_replica = request.role() == TokenRole::Replica;
        if for_replica {
            split_address(&request.address).map_err(invalid)?;
        }
        let EnrollRequest { token_id, secret, role, name, address, version, .. } = request;
        let (secret_digest, key_digest) = (digest(&secret).into(), key.key_digest().into());
        let enroll =
            Operation::Enroll(Enroll { token_id, secret_digest, role, key_digest, name, address, version });

        // Rehearsed first, so that nobody without a good token can write to the log.
        let sponsor = Identity::Replica { id: context.id };
        context.rehearse(&sponsor, enroll.clone(), deadline).await?;
        let authority = context.issuer()?;
        let receipts = context.write(&sponsor, None, enroll, deadline).await?;
        let id = receipts.first().ok_or_else(|| internal("the enrollment has no receipt"))?.uid;
        let identity = match for_replica {
            true => Identity::Replica { id },
            false => agent_with_key(
                &context.read(deadline).await.map_err(Error::in_doubt)?.state,
                AgentId(id),
                &key,
            )?,
        };

        tracing::info!("{identity} has enrolled");
        let certificate =
            authority.certify(&key, &identity, wall_clock(), CERTIFICATE_LIFETIME).map_err(internal)?;
        answer(EnrollResponse {
            certificate: certificate.der().into(),
            authority: authority.certificate().der().into(),
            forebears: authority.forebears().into(),
            addresses: context.addresses(),
            sealing_key: if for_replica { context.sealing_key.expose().into() } else { Vec::new() },
        })
    }

    async fn renew(&self, request: Request<RenewRequest>) -> Answer<RenewResponse> {
        let (context, deadline, request) = (&self.0, deadline_of(&request), request.into_inner());
        let key = SigningRequest::verify(&request.signing_request).map_err(invalid)?;
        let identity = agent_with_key(&context.read(deadline).await?.state, request.agent, &key)?;
        let authority = context.issuer()?;
        let certificate =
            authority.certify(&key, &identity, wall_clock(), CERTIFICATE_LIFETIME).map_err(internal)?;
        let (certificate, forebears) = (certificate.der().into(), authority.forebears().into());
        answer(RenewResponse { certificate, authority: authority.certificate().der().into(), forebears })
    }

    async fn begin_login(&self, request: Request<BeginLoginRequest>) -> Answer<BeginLoginResponse> {
        answer(provider_of(&self.0)?.begin(request.into_inner().redirect).await?)
    }

    async fn finish_login(&self, request: Request<FinishLoginRequest>) -> Answer<FinishLoginResponse> {
        let (context, deadline, request) = (&self.0, deadline_of(&request), request.into_inner());
        let (provider, proof) =
            (provider_of(context)?, request.proof.ok_or_else(|| invalid("a login needs a proof"))?);
        let key = Some(&request.signing_request).filter(|it| !it.is_empty());
        let key = key.map(|request| SigningRequest::verify(request)).transpose().map_err(invalid)?;
        let (name, sign_on) = match provider.finish(proof).await? {
            Vouched::NotYet { slow_down } => {
                return answer(FinishLoginResponse { slow_down, ..Default::default() });
            }
            Vouched::For { name, sign_on } => (name, sign_on),
        };
        let credential = Credential {
            id: u64::from_le_bytes(random()),
            expires: Some(context.now() + provider.lifetime()),
        };
        let issued = users::issue(context, &name, credential, key.as_ref())?;
        let login = Operation::LogIn(LogIn { name: name.clone(), sign_on, credential });
        // Rehearsed first, so that those who have no role cannot write to the log.
        let caller = Identity::Replica { id: context.id };
        context.rehearse(&caller, login.clone(), deadline).await?;
        context.propose(&Command { caller: name.clone(), ..command(&caller, None, login) }, deadline).await?;
        answer(FinishLoginResponse { credential: Some(issued), user: name, slow_down: false })
    }
}

fn provider_of(context: &Context) -> Result<&Provider, Error> {
    let none =
        || Error::new(ErrorKind::Precondition, "this hub has no single sign-on; ask an admin for a config");
    context.provider.as_ref().ok_or_else(none)
}

fn agent_with_key(state: &State, id: AgentId, key: &SigningRequest) -> Result<Identity, Error> {
    let agent = state.agent(id).filter(|agent| agent.key_digest == key.key_digest());
    let agent = agent.ok_or_else(|| denied("no agent has this key: it has been removed from the hub"))?;
    Ok(Identity::Agent { id, cluster: agent.cluster.clone(), name: agent.name.clone() })
}
