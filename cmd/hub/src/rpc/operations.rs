//! What an admin asks about the hub itself: its health, its authority, and what a restore has left open.

use std::collections::{BTreeMap, HashMap};

use gangway_model::command::Operation;
use gangway_model::{Doubt, JobId, Span};
use gangway_net::api::{
    CheckupResponse, DoubtView, OrphanView, ReconciliationResponse, RotateAuthorityRequest, Vitals,
};
use gangway_net::{Authority, Certificate, Error, ErrorKind, wall_clock};
use gangway_state::{Rejection, State};

use super::Call;
use crate::context::Context;
use crate::errors::{internal, invalid};
use crate::lock;

/// Three times as long as agents take to say it again.
const VITALS_LAST: Span = Span::minutes(3);

pub async fn checkup(context: &Context) -> CheckupResponse {
    let mut replica = Vitals::of(&context.dir, &context.credentials.borrow());
    if let Some(provider) = &context.provider {
        let trouble = provider.check().await.err();
        replica.problems.extend(trouble.map(|error| {
            format!("{error}. Nobody can log in through it; see to its --oidc flags and its network")
        }));
    }
    let (view, mut checkups) = (context.published.view(), lock(&context.checkups));
    checkups
        .retain(|agent, it| view.state.agent(*agent).is_some() && wall_clock() - it.received < VITALS_LAST);
    let agents = BTreeMap::from_iter(checkups.clone()).into_values().collect();
    CheckupResponse {
        replica: Vitals { clock: wall_clock(), ..replica },
        agents,
        backups: lock(&context.backups).clone(),
    }
}

pub async fn rotate_authority(context: &Context, call: Call<RotateAuthorityRequest>) -> Result<(), Error> {
    let Call { caller, deadline, request } = call;
    context.read(deadline).await?;
    let (present, now) = (context.issuer()?, wall_clock());
    match (present.forebears().len() as u32).checked_sub(request.generation) {
        Some(0) => {}
        // An earlier try has done it.
        Some(1)
            if Certificate::from_pem(request.certificate.as_bytes())
                .map_or(request.certificate.is_empty(), |it| it == *present.certificate()) =>
        {
            return Ok(());
        }
        _ => return Err(Error::new(ErrorKind::Conflict, Rejection::AuthorityChanged)),
    }
    let successor = match request.certificate.is_empty() && request.key.is_empty() {
        true => Authority::generate(now).map_err(internal)?,
        false => Authority::import(&request.certificate, &request.key, now).map_err(invalid)?,
    };
    let rotation = present.hand_over_to(&successor, &context.sealing_key, now).map_err(invalid)?;
    context.write(&caller.identity, None, Operation::RotateAuthority(rotation), deadline).await.map(drop)
}

pub fn reconciliation(state: &State) -> ReconciliationResponse {
    let mut orphans_of = HashMap::<JobId, u32>::new();
    let orphans = state.orphans().map(|orphan| {
        let (mut orphan, job) = (orphan.clone(), orphan.task.job());
        if let Some(known) = state.job(job).filter(|_| state.epoch_of(job) == orphan.epoch) {
            orphan.job = format!("{}/{}", known.meta.namespace, known.meta.name);
            *orphans_of.entry(job).or_default() += 1;
        }
        OrphanView {
            cluster: state.agent(orphan.agent).map(|agent| agent.cluster.clone()).unwrap_or_default(),
            orphan,
        }
    });
    let orphans = orphans.collect();
    let is_awaited = |agent| state.agent(agent).is_some_and(|agent| agent.incarnation == 0);
    let view = |Doubt { job, was_waiting, unseen }| {
        let unheard =
            unseen.iter().filter(|id| state.task(**id).is_some_and(|task| is_awaited(task.agent))).count()
                as u32;
        let orphans = orphans_of.get(&job).copied().unwrap_or(0);
        Some(DoubtView {
            job: state.job(job)?.key(),
            was_waiting,
            missing: unseen.len() as u32 - unheard,
            unheard,
            orphans,
        })
    };
    let awaited = state.agents().filter(|agent| state.restoration().is_some() && is_awaited(agent.id));
    ReconciliationResponse {
        restoration: state.restoration(),
        awaited_agents: awaited.map(|agent| agent.key()).collect(),
        doubts: state.doubts().filter_map(view).collect(),
        orphans,
    }
}
