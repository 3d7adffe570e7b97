//! Puts a user's roles and credential on record, certifies its key, and signs its tokens.

use gangway_model::command::Operation;
use gangway_model::{ChangeUser, Credential, Span, UserChange, check_name};
use gangway_net::api::{
    ChangeUserRequest, ChangeUserResponse, CreateAccessTokenResponse, IssuedCredential, RecertifyRequest,
};
use gangway_net::{AccessToken, Error, Identity, SigningRequest, digest, random, wall_clock};
use prost::Message;

use super::Call;
use crate::access::Rights;
use crate::context::Context;
use crate::errors::{internal, invalid};

const LIFETIME_MAX: Span = Span::hours(10 * 365 * 24);

/// The record decides when a credential expires. Its certificate lasts this much longer, so that the holder is told so
/// in words, and not by a handshake that fails.
const AFTERLIFE: Span = Span::hours(365 * 24);

pub async fn change_user(
    context: &Context,
    call: Call<ChangeUserRequest>,
) -> Result<ChangeUserResponse, Error> {
    let Call { caller, deadline, request } = call;
    let (credential, issued) = match request.change() {
        UserChange::Add | UserChange::Renew => {
            check_name(&request.name).map_err(|error| invalid(format!("the user's name: {error}")))?;
            Some(certify(context, &request)?).unzip()
        }
        _ => (None, None),
    };
    let ChangeUserRequest { name, change, grants, request_key, .. } = request;
    let operation = Operation::ChangeUser(ChangeUser { name, change, grants, credential });
    let receipt = context.write(&caller.identity, request_key, operation, deadline).await?.pop();
    Ok(ChangeUserResponse { receipt: receipt.unwrap_or_default(), credential: issued })
}

pub fn create_access_token(
    context: &Context,
    rights: &Rights,
    lifetime: Span,
) -> Result<CreateAccessTokenResponse, Error> {
    check_lifetime(lifetime)?;
    let token = rights.token_until(context.now() + lifetime);
    Ok(CreateAccessTokenResponse { token: token.sign(&context.sealing_key), expires: token.expires })
}

fn check_lifetime(lifetime: Span) -> Result<(), Error> {
    if lifetime == Span::ZERO || lifetime > LIFETIME_MAX {
        return Err(invalid(format!("a credential lasts for more than 0s and at most {LIFETIME_MAX}")));
    }
    Ok(())
}

/// Every try of one request gives the very same credential.
fn certify(context: &Context, request: &ChangeUserRequest) -> Result<(Credential, IssuedCredential), Error> {
    check_lifetime(request.lifetime)?;
    let key = (!request.token_only)
        .then(|| SigningRequest::verify(&request.signing_request))
        .transpose()
        .map_err(invalid)?;
    let origin = match (&key, request.request_key) {
        (Some(key), _) => key.key_digest(),
        (None, Some(key)) => digest(&key.encode_to_vec()),
        (None, None) => random(),
    };
    let [a, b, c, d, e, f, g, h, ..] = origin;
    let expires = request.request_key.map_or_else(|| context.now(), |key| key.issued) + request.lifetime;
    let credential = Credential { id: u64::from_le_bytes([a, b, c, d, e, f, g, h]), expires: Some(expires) };
    Ok((credential, issue(context, &request.name, credential, key.as_ref())?))
}

/// Only for the key that the call is made with, so that a token, which ends sooner, cannot be traded for it.
pub async fn recertify(
    context: &Context,
    rights: &Rights,
    call: Call<RecertifyRequest>,
) -> Result<IssuedCredential, Error> {
    let key = SigningRequest::verify(&call.request.signing_request).map_err(invalid)?;
    // Handshakes take a moment to follow a retirement, and connections to be closed.
    let view = context.read(call.deadline).await?;
    if view.state.authority().is_none_or(|authority| authority.forebears.iter().all(|it| it.retired)) {
        return Err(invalid(
            "certificates are traded only between a rotation of the authority and the retirement of the old one",
        ));
    }
    match &call.caller.identity {
        Identity::User { name, credential } if key.key_digest() == call.caller.key_digest => {
            issue(context, name, Credential { id: *credential, expires: rights.expires() }, Some(&key))
        }
        _ => Err(invalid("only the key that the call is made with can be certified anew")),
    }
}

/// A certificate for the key or, without one, a token.
pub fn issue(
    context: &Context,
    user: &str,
    credential: Credential,
    key: Option<&SigningRequest>,
) -> Result<IssuedCredential, Error> {
    let (authority, expires) =
        (context.issuer()?, credential.expires.unwrap_or_else(|| context.now() + LIFETIME_MAX));
    let mut issued = IssuedCredential {
        authority: authority.certificate().der().into(),
        forebears: authority.forebears().into(),
        addresses: context.addresses(),
        expires,
        ..IssuedCredential::default()
    };
    match key {
        Some(key) => {
            let (identity, lifetime) =
                (Identity::User { name: user.into(), credential: credential.id }, expires - context.now());
            issued.certificate = authority
                .certify(key, &identity, wall_clock(), lifetime + AFTERLIFE)
                .map_err(internal)?
                .der()
                .into();
        }
        None => {
            issued.token = AccessToken { user: user.into(), credential: credential.id, expires }
                .sign(&context.sealing_key)
        }
    }
    Ok(issued)
}
