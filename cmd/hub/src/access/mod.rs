//! The one authorization point. Every call passes here before a byte of it is decoded, and what is not allowed is denied.
//!
//! [`authorize`] says whether a certificate is good for a service. For a user's call, [`admit`] then gives the caller's
//! [`Rights`], which decide on each object that the call names and on all that it is shown.

mod confinement;
mod rights;
mod roster;
mod screen;

use std::time::Duration;

use gangway_net::{AccessToken, Digest, Error, ErrorKind, Identity, Peer};
use gangway_state::State;
use hyper::header::{AUTHORIZATION, HeaderMap};
use tokio::time::{Instant, sleep};

pub use self::rights::{Rights, Verb};
pub use self::roster::Roster;
pub use self::screen::Screened;
use crate::context::Context;
use crate::errors::invalid;
use crate::published::View;

const CATCH_UP: Duration = Duration::from_secs(3);

/// A status must come even from a replica that has just lost its quorum.
const STATUS_CATCH_UP: Duration = Duration::from_secs(1);

/// How often an open stream looks whether its user has changed.
const LAPSE_CHECK: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Hub,
    Enrollment,
    Agents,
    Replicas,
    Raft,
    Health,
    Reflection,
}

impl Service {
    /// The service that a request's path, `/SERVICE/METHOD`, names.
    pub fn at(path: &str) -> Option<Self> {
        Self::named(path.strip_prefix('/')?.split_once('/')?.0)
    }

    pub fn named(name: &str) -> Option<Self> {
        match name {
            "grpc.health.v1.Health" => Some(Self::Health),
            "grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection" => {
                Some(Self::Reflection)
            }
            "gangway.api.v1.Hub" => Some(Self::Hub),
            "gangway.api.v1.Enrollment" => Some(Self::Enrollment),
            "gangway.api.v1.Agents" => Some(Self::Agents),
            "gangway.api.v1.Replicas" => Some(Self::Replicas),
            "gangway.raft.v1.Peer" => Some(Self::Raft),
            _ => None,
        }
    }
}

/// Who a call's bearer token stands for. It counts only on a connection without a certificate.
pub fn bearer(context: &Context, headers: &HeaderMap) -> Result<Option<Peer>, Error> {
    let Some(header) = headers.get(AUTHORIZATION) else { return Ok(None) };
    let text = header
        .to_str()
        .ok()
        .and_then(|it| it.split_once(' '))
        .filter(|(how, _)| how.eq_ignore_ascii_case("bearer"));
    match text.and_then(|(_, text)| AccessToken::verify(text.trim(), &context.sealing_key)) {
        None => Err(unknown("this is no token of this hub")),
        Some(token) if token.expires <= context.now() => {
            Err(unknown(format!("the token has expired, at {}", token.expires)))
        }
        Some(AccessToken { user, credential, expires }) => {
            let identity = Identity::User { name: user, credential };
            Ok(Some(Peer { identity, key_digest: Digest::default(), until: Some(expires) }))
        }
    }
}

pub async fn authorize(context: &Context, caller: Option<&Peer>, service: Service) -> Result<(), Error> {
    let Some(peer) = caller else {
        return if matches!(service, Service::Enrollment | Service::Health) {
            Ok(())
        } else {
            Err(anonymous())
        };
    };
    let stands = match (&peer.identity, service) {
        (_, Service::Enrollment | Service::Health) | (Identity::User { .. }, Service::Hub) => true,
        (Identity::User { .. }, Service::Reflection) => {
            return admit_to_status(context, peer).await.map(drop);
        }
        (Identity::Replica { id }, Service::Replicas | Service::Raft) => {
            replica_stands(&context.published.view().state, *id, &peer.key_digest)
        }
        (Identity::Agent { id, .. }, Service::Agents) => {
            let on_record =
                |state: &State| state.agent(*id).is_some_and(|agent| agent.key_digest == peer.key_digest);
            // A denial is final for an agent, so it must not come from a replica that is merely behind.
            on_record(&context.published.view().state)
                || on_record(&context.read(Instant::now() + CATCH_UP).await?.state)
        }
        (identity, _) => return Err(not_for(identity)),
    };
    if stands { Ok(()) } else { Err(removed(&peer.identity)) }
}

/// What a call of the `Hub` service does. One that is not listed here is open to nobody.
pub fn verb_of(method: &str) -> Result<Verb, Error> {
    match method {
        "Status" | "Get" | "List" | "Watch" | "History" | "Why" | "Topology" | "Trend" | "Logs"
        | "WhoAmI" | "Authorities" => Ok(Verb::Read),
        "CreateAccessToken" | "Recertify" => Ok(Verb::Delegate),
        "Tunnel" => Ok(Verb::Enter),
        "Apply" | "Delete" | "Steer" => Ok(Verb::Change),
        "Tend" | "CreateToken" | "ChangeUser" | "RemoveReplica" | "TransferLeadership" | "ChangeGroup"
        | "ListGroups" | "Trail" | "RotateAuthority" | "RetireAuthorities" | "Backup" | "Reconciliation"
        | "Reconcile" | "Finalize" | "Checkup" => Ok(Verb::Administer),
        _ => Err(invalid("this hub does not know that call")),
    }
}

/// Takes account of every change to the user that was acknowledged before the call, except for an admin's read. That
/// catches up by itself, and [`Rights::confirm`] must follow it.
pub async fn admit(context: &Context, caller: &Peer, verb: Verb, deadline: Instant) -> Result<Rights, Error> {
    let rights_in = |view: &View| Rights::of(caller, &view.state, context.now());
    let leads = || context.replica.leadership().borrow().leading;
    let rights = match rights_in(&context.published.view()) {
        Ok(rights) if (verb == Verb::Read && rights.is_admin()) || leads() => rights,
        _ => rights_in(&*context.read(deadline).await?)?,
    };
    rights.check_verb(verb).map(|()| rights)
}

/// Status needs no quorum. A replica that has none, and no record of the user, cannot tell whether it is only behind; it
/// answers, but gives no rights.
pub async fn admit_to_status(context: &Context, caller: &Peer) -> Result<Option<Rights>, Error> {
    let rights_in = |view: &View| Rights::of(caller, &view.state, context.now());
    match rights_in(&context.published.view()) {
        Ok(rights) => Ok(Some(rights)),
        Err(_) if context.replica.leadership().borrow().leader.is_none() => Ok(None),
        Err(_) => {
            let latest = context.read(Instant::now() + STATUS_CATCH_UP).await.ok();
            latest.map(|view| rights_in(&view)).transpose()
        }
    }
}

/// Returns once the user has been changed or removed, or its credential has expired.
pub async fn lapse(context: &Context, rights: &Rights) {
    while rights.confirm(&context.published.view().state, context.now()).is_ok() {
        sleep(LAPSE_CHECK).await;
    }
}

/// A replica that is behind has no record of newer ones, and needs to hear from them to catch up. Ids are given out in
/// order, so it can tell those from the ones that were removed.
fn replica_stands(state: &State, id: u64, key_digest: &[u8]) -> bool {
    match state.replica(id) {
        Some(known) => known.key_digest == key_digest,
        None => id > state.last_replica(),
    }
}

fn not_for(identity: &Identity) -> Error {
    denied(format!("{identity} may not make this call"))
}

/// For a call that needs the rights which [`admit_to_status`] could not give.
pub fn not_known_yet() -> Error {
    Error::new(ErrorKind::Unavailable, "this replica has no quorum, and does not know the user yet")
}

pub fn removed(identity: &Identity) -> Error {
    denied(format!("{identity} has been removed from the hub"))
}

pub fn anonymous() -> Error {
    denied("this call needs a certificate or a token")
}

fn unknown(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Untrusted, why)
}

pub fn denied(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Denied, why)
}
