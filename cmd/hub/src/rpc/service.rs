//! The service that users call.

use futures::TryStreamExt;
use gangway_model::command::Operation;
use gangway_model::{Authority, Delete, Kind, RequestKey, RetireAuthorities, Steer, Target};
use gangway_net::api::hub_server::Hub;
use gangway_net::api::{
    ApplyRequest, ApplyResponse, AuthoritiesRequest, AuthoritiesResponse, BackupChunk, BackupRequest,
    ChangeGroupRequest, ChangeUserRequest, ChangeUserResponse, Changes, CheckupRequest, CheckupResponse,
    CreateAccessTokenRequest, CreateAccessTokenResponse, CreateTokenRequest, CreateTokenResponse,
    DeleteRequest, Done, ExplainRequest, FinalizeRequest, GetRequest, GetResponse, HistoryPage,
    HistoryRequest, IssuedCredential, ListGroupsRequest, ListGroupsResponse, ListRequest, Listing,
    LogsRequest, OutputChunk, Receipts, RecertifyRequest, ReconcileRequest, ReconciliationRequest,
    ReconciliationResponse, RemoveReplicaRequest, RetireAuthoritiesRequest, RotateAuthorityRequest,
    StatusRequest, StatusResponse, SteerRequest, TendRequest, TendResponse, Tended, TopologyRequest,
    TopologyResponse, TrailRequest, TrailResponse, TransferLeadershipRequest, TrendRequest, TrendResponse,
    TunnelFrame, WatchRequest, WhoAmIRequest, WhoAmIResponse, WhyRequest, WhyResponse,
};
use gangway_net::{Error, deadline_of};
use gangway_raft::{ChangeError, ReplicaId};
use gangway_state::audit;
use tonic::{Request, Streaming};

use super::replicas::change_failed;
use super::{
    Answer, Answers, Call, Rpc, answer, answers, apply, history, list, logs, operations, screened_answers,
    tend, tokens, trail, tunnel, users, watch,
};
use crate::access::{Rights, Verb, not_known_yet};
use crate::errors::invalid;
use crate::{backup, leader};

/// Enough to see what is wrong, in a reply of bounded size.
const VIOLATIONS_SHOWN: usize = 1000;

#[tonic::async_trait]
impl Hub for Rpc {
    type ListStream = Answers<Listing>;
    type WatchStream = Answers<Changes>;
    type HistoryStream = Answers<HistoryPage>;
    type LogsStream = Answers<OutputChunk>;
    type BackupStream = Answers<BackupChunk>;
    type TunnelStream = Answers<TunnelFrame>;

    async fn apply(&self, request: Request<ApplyRequest>) -> Answer<ApplyResponse> {
        let (rights, call) = Call::of_user(request)?;
        answer(rights.screened(ApplyResponse { applied: apply::apply(&self.0, rights.clone(), call).await? }))
    }

    async fn delete(&self, request: Request<DeleteRequest>) -> Answer<Receipts> {
        let (rights, Call { caller, deadline, request }) = Call::of_user(request)?;
        let DeleteRequest { targets, dry_run, request_key } = request;
        self.check_targets(&rights, &targets)?;
        self.change(
            Call { caller, deadline, request: Operation::Delete(Delete { targets }) },
            request_key,
            dry_run,
        )
        .await
    }

    async fn steer(&self, request: Request<SteerRequest>) -> Answer<Receipts> {
        let (rights, Call { caller, deadline, request }) = Call::of_user(request)?;
        let SteerRequest { verb, targets, dry_run, request_key } = request;
        self.check_targets(&rights, &targets)?;
        self.change(
            Call { caller, deadline, request: Operation::Steer(Steer { verb, targets }) },
            request_key,
            dry_run,
        )
        .await
    }

    async fn tend(&self, request: Request<TendRequest>) -> Answer<TendResponse> {
        let Call { caller, deadline, request: TendRequest { tend, dry_run, request_key } } =
            Call::new(request)?;
        let at_stake = tend::at_stake(&self.0, &tend, deadline).await?;
        let call = Call { caller, deadline, request: Operation::Tend(tend) };
        let receipts = self.change(call, request_key, dry_run).await?.into_inner().receipts;
        let tended =
            receipts.into_iter().zip(at_stake).map(|(receipt, given_up)| Tended { receipt, given_up });
        answer(TendResponse { tended: tended.collect() })
    }

    async fn get(&self, request: Request<GetRequest>) -> Answer<GetResponse> {
        let (rights, Call { deadline, request, .. }) = Call::of_user(request)?;
        let (mut response, _held) = list::get(&self.0, &rights, request, deadline).await?;
        list::ask_leader(&self.0, std::slice::from_mut(&mut response.item)).await;
        answer(rights.screened(response))
    }

    async fn list(&self, request: Request<ListRequest>) -> Answer<Self::ListStream> {
        let (rights, Call { deadline, request, .. }) = Call::of_user(request)?;
        screened_answers(rights.clone(), list::list(self.0.clone(), rights, request, deadline).await?)
    }

    async fn watch(&self, request: Request<WatchRequest>) -> Answer<Self::WatchStream> {
        let (rights, Call { deadline, request, .. }) = Call::of_user(request)?;
        screened_answers(rights.clone(), watch::watch(self.0.clone(), rights, request, deadline).await?)
    }

    async fn history(&self, request: Request<HistoryRequest>) -> Answer<Self::HistoryStream> {
        let (rights, Call { deadline, request, .. }) = Call::of_user(request)?;
        screened_answers(rights.clone(), history::history(self.0.clone(), rights, request, deadline).await?)
    }

    async fn why(&self, request: Request<WhyRequest>) -> Answer<WhyResponse> {
        let (rights, Call { deadline, request: WhyRequest { job: key }, .. }) = Call::of_user(request)?;
        if key.kind() != Kind::Job {
            return Err(invalid(format!("{key} is not a job")).into());
        }
        let (found, _held) = list::get(&self.0, &rights, GetRequest { key, brief: true }, deadline).await?;
        let mut record = found.item.into_job().unwrap_or_default();
        let mut outlook = Default::default();
        if !record.job.status.phase().is_finished() {
            let request = ExplainRequest { jobs: vec![record.job.id], with_outlook: true };
            let explanation = leader::explain(&self.0, request, deadline).await?.pop().unwrap_or_default();
            list::set_reason(&mut record.job, explanation.reason);
            outlook = explanation.outlook;
        }
        let domains = list::domains_of(&self.0, &record, deadline).await?;
        let (view, job) = (self.0.published.view(), &record.job);
        let ladder = view.state.ladder_of(job).map(|ladder| ladder.stored.object.meta.name.clone());
        answer(rights.screened(WhyResponse {
            outlook,
            opt_out: view.state.opt_out_of(job).into(),
            gang_mode: view.state.gang_mode_of(job).into(),
            reschedule_limit: view.state.reschedule_limit_of(job),
            ladder: ladder.unwrap_or_default(),
            domains,
            record,
        }))
    }

    async fn topology(&self, request: Request<TopologyRequest>) -> Answer<TopologyResponse> {
        let (rights, Call { deadline, request, .. }) = Call::of_user(request)?;
        answer(list::topology(&self.0, &rights, request, deadline).await?)
    }

    async fn trend(&self, request: Request<TrendRequest>) -> Answer<TrendResponse> {
        Call::of_user(request)?.0.check_listing(Kind::Node, "")?;
        answer(TrendResponse { samples: self.0.trend.samples() })
    }

    async fn logs(&self, request: Request<LogsRequest>) -> Answer<Self::LogsStream> {
        let (rights, Call { deadline, request, .. }) = Call::of_user(request)?;
        answers(logs::logs(self.0.clone(), rights, request, deadline).await?)
    }

    async fn tunnel(&self, request: Request<Streaming<TunnelFrame>>) -> Answer<Self::TunnelStream> {
        let (rights, call) = Call::of_user(request)?;
        let user = tunnel::check(&self.0, Some(&rights), call).await?;
        answers(leader::open_tunnel(&self.0, user).await?)
    }

    async fn create_token(&self, request: Request<CreateTokenRequest>) -> Answer<CreateTokenResponse> {
        answer(tokens::create(&self.0, Call::new(request)?).await?)
    }

    async fn change_user(&self, request: Request<ChangeUserRequest>) -> Answer<ChangeUserResponse> {
        answer(users::change_user(&self.0, Call::new(request)?).await?)
    }

    async fn who_am_i(&self, request: Request<WhoAmIRequest>) -> Answer<WhoAmIResponse> {
        let (rights, Call { deadline, .. }) = Call::of_user(request)?;
        self.0.read(deadline).await?;
        answer(WhoAmIResponse { user: rights.user().clone(), expires: rights.expires() })
    }

    async fn create_access_token(
        &self,
        request: Request<CreateAccessTokenRequest>,
    ) -> Answer<CreateAccessTokenResponse> {
        let (rights, Call { request, .. }) = Call::of_user(request)?;
        answer(users::create_access_token(&self.0, &rights, request.lifetime)?)
    }

    async fn recertify(&self, request: Request<RecertifyRequest>) -> Answer<IssuedCredential> {
        let (rights, call) = Call::of_user(request)?;
        answer(users::recertify(&self.0, &rights, call).await?)
    }

    async fn change_group(&self, request: Request<ChangeGroupRequest>) -> Answer<Receipts> {
        let Call { caller, deadline, request: ChangeGroupRequest { change, request_key } } =
            Call::new(request)?;
        self.change(Call { caller, deadline, request: Operation::ChangeGroup(change) }, request_key, false)
            .await
    }

    async fn list_groups(&self, request: Request<ListGroupsRequest>) -> Answer<ListGroupsResponse> {
        let view = self.0.read(Call::new(request)?.deadline).await?;
        answer(ListGroupsResponse { groups: view.state.groups().cloned().collect() })
    }

    async fn trail(&self, request: Request<TrailRequest>) -> Answer<TrailResponse> {
        answer(trail::page(&self.0, Call::new(request)?).await?)
    }

    async fn authorities(&self, request: Request<AuthoritiesRequest>) -> Answer<AuthoritiesResponse> {
        let view = self.0.read(Call::new(request)?.deadline).await?;
        let Authority { certificate, forebears, .. } = view.state.authority().cloned().unwrap_or_default();
        answer(AuthoritiesResponse { authority: certificate, forebears })
    }

    async fn rotate_authority(&self, request: Request<RotateAuthorityRequest>) -> Answer<Done> {
        operations::rotate_authority(&self.0, Call::new(request)?).await?;
        answer(Done {})
    }

    async fn retire_authorities(&self, request: Request<RetireAuthoritiesRequest>) -> Answer<Receipts> {
        let Call { caller, deadline, .. } = Call::new(request)?;
        self.change(
            Call { caller, deadline, request: Operation::RetireAuthorities(RetireAuthorities {}) },
            None,
            false,
        )
        .await
    }

    async fn backup(&self, request: Request<BackupRequest>) -> Answer<Self::BackupStream> {
        answers(
            backup::stream(&self.0, Call::new(request)?.deadline).await?.map_ok(|data| BackupChunk { data }),
        )
    }

    async fn reconciliation(
        &self,
        request: Request<ReconciliationRequest>,
    ) -> Answer<ReconciliationResponse> {
        let deadline = Call::new(request)?.deadline;
        let view = self.0.read(deadline).await?;
        answer(self.0.admission.compute(deadline, move || Ok(operations::reconciliation(&view.state))).await?)
    }

    async fn reconcile(&self, request: Request<ReconcileRequest>) -> Answer<Done> {
        let Call { caller, deadline, request: ReconcileRequest { decisions, request_key } } =
            Call::new(request)?;
        self.0.write(&caller.identity, request_key, Operation::Reconcile(decisions), deadline).await?;
        answer(Done {})
    }

    async fn finalize(&self, request: Request<FinalizeRequest>) -> Answer<Receipts> {
        let Call { caller, deadline, request } = Call::new(request)?;
        self.change(Call { caller, deadline, request: Operation::Finalize(request.version) }, None, false)
            .await
    }

    async fn checkup(&self, _: Request<CheckupRequest>) -> Answer<CheckupResponse> {
        answer(operations::checkup(&self.0).await)
    }

    async fn status(&self, request: Request<StatusRequest>) -> Answer<StatusResponse> {
        let (context, view, raft) = (&self.0, self.0.published.view(), self.0.replica.status());
        let mut status = StatusResponse {
            replica: context.id,
            leader: raft.leader.map(|id| id.0),
            term: raft.term,
            members: context.members(),
            applied_index: view.index,
            revision: view.state.revision(),
            version: view.state.version(),
            paused: view.state.restoration().is_some(),
            ..StatusResponse::default()
        };
        if request.get_ref().verify {
            request.extensions().get::<Rights>().ok_or_else(not_known_yet)?.check_verb(Verb::Administer)?;
            let _place = context.admission.scans.take()?;
            (status.digest, status.violations) = context
                .admission
                .compute(deadline_of(&request), move || {
                    let violations =
                        audit(&view.state).iter().take(VIOLATIONS_SHOWN).map(ToString::to_string).collect();
                    Ok((view.state.digest().into(), violations))
                })
                .await?;
        }
        status.now = context.now();
        answer(status)
    }

    async fn remove_replica(&self, request: Request<RemoveReplicaRequest>) -> Answer<Done> {
        let (context, Call { caller, deadline, request }) = (&self.0, Call::new(request)?);
        // The vote goes first: a voter that the others refuse to hear would only weaken the quorum.
        match context.replica.remove(ReplicaId(request.id), deadline).await {
            Ok(()) | Err(ChangeError::NotAMember { .. }) => {}
            Err(error) => return Err(change_failed(error).into()),
        }
        let retire = Operation::RetireReplica(request.id);
        let retired = context.write(&caller.identity, request.request_key, retire, deadline).await;
        retired.map_err(|error| if error.is_transient() { error.in_doubt() } else { error })?;
        context.refresh_addresses();
        answer(Done {})
    }

    async fn transfer_leadership(&self, request: Request<TransferLeadershipRequest>) -> Answer<Done> {
        let Call { deadline, request, .. } = Call::new(request)?;
        self.0
            .replica
            .transfer_leadership(request.to.map(ReplicaId), deadline)
            .await
            .map_err(change_failed)?;
        answer(Done {})
    }
}

impl Rpc {
    fn check_targets(&self, rights: &Rights, targets: &[Target]) -> Result<(), Error> {
        let view = self.0.published.view();
        targets.iter().try_for_each(|target| rights.check_change(&view.state, &target.key))
    }

    async fn change(
        &self,
        call: Call<Operation>,
        key: Option<RequestKey>,
        dry_run: bool,
    ) -> Answer<Receipts> {
        let Call { caller, deadline, request } = call;
        let receipts = match dry_run {
            true => self.0.rehearse(&caller.identity, request, deadline).await?,
            false => self.0.write(&caller.identity, key, request, deadline).await?,
        };
        answer(Receipts { receipts })
    }
}
