//! Tokens with which replicas and agents join.

use gangway_model::command::Operation;
use gangway_model::{Span, Token, TokenRole, check_label};
use gangway_net::api::{CreateTokenRequest, CreateTokenResponse};
use gangway_net::{Digest, Error, digest};

use super::Call;
use crate::context::Context;
use crate::errors::{internal, invalid};

const TOKEN_LIFETIME_MAX: Span = Span::hours(366 * 24);

pub async fn create(context: &Context, call: Call<CreateTokenRequest>) -> Result<CreateTokenResponse, Error> {
    let Call { caller, deadline, request } = call;
    check_token(&request)?;
    let view = context.read(deadline).await?;
    let authority = view.state.authority().ok_or_else(|| internal("the hub has not been founded"))?;

    let CreateTokenRequest { id, secret_digest, role, cluster, lifetime, uses, request_key } = request;
    // Every try of one request has to make the very same command.
    let expires = request_key.map_or_else(|| context.now(), |key| key.issued) + lifetime;
    let token = Token { id, secret_digest, role, cluster, expires, uses_left: uses };
    context.write(&caller.identity, request_key, Operation::IssueToken(token), deadline).await?;
    Ok(CreateTokenResponse {
        expires,
        addresses: context.addresses(),
        pin: digest(&authority.certificate).into(),
    })
}

fn check_token(request: &CreateTokenRequest) -> Result<(), Error> {
    check_label(&request.id).map_err(|error| invalid(format!("the token's id: {error}")))?;
    if request.secret_digest.len() != size_of::<Digest>() {
        return Err(invalid("the digest of a token's secret has 32 bytes"));
    }
    if request.lifetime == Span::ZERO || request.lifetime > TOKEN_LIFETIME_MAX {
        return Err(invalid(format!("a token lasts for more than 0s and at most {TOKEN_LIFETIME_MAX}")));
    }
    match (request.role(), request.cluster.as_str(), request.uses) {
        (_, _, Some(0)) => Err(invalid("a token must allow at least one use")),
        (TokenRole::Agent, "", _) => Err(invalid("a token for agents must name their cluster")),
        (TokenRole::Agent, ..) | (TokenRole::Replica, "", None | Some(1)) => Ok(()),
        (TokenRole::Replica, "", _) => Err(invalid("a token for a replica works once; create one for each")),
        (TokenRole::Replica, ..) => Err(invalid("a replica belongs to no cluster")),
        (TokenRole::Unspecified, ..) => Err(invalid("a token is for a replica or for agents")),
    }
}
