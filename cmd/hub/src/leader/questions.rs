//! What only the leader's control knows, asked of it wherever it is.

use std::collections::HashSet;
use std::sync::Arc;

use gangway_control::{self as control, Control, Now};
use gangway_net::api::forecast::Fate;
use gangway_net::api::replicas_client::ReplicasClient;
use gangway_net::api::{
    AgentIds, Estimate, ExplainRequest, Explanation, Forecast, ForecastEviction, ForecastRequest,
    ForecastResponse, ForecastStart, Outlook, QueueShare, SharesRequest, SharesResponse,
};
use gangway_net::{Error, ErrorKind};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use tonic::Request;
use tonic::transport::Channel;

use super::driver::Input;
use super::{Reign, Whereabouts, deposed, locate};
use crate::context::{Context, receipts};
use crate::errors::internal;

impl Reign {
    /// Control has seen every view that was published before the call.
    async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Control, Now) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let (answer, answered) = oneshot::channel();
        let unless_given_up = move |control: &mut Control, now| {
            if !answer.is_closed() {
                answer.send(question(control, now)).ok();
            }
        };
        self.tell(Input::Ask(Box::new(unless_given_up))).await?;
        answered.await.map_err(|_| deposed())
    }

    pub async fn explain(&self, request: ExplainRequest) -> Result<Vec<Explanation>, Error> {
        self.ask(move |control, now| {
            let explain = |&job| Explanation {
                reason: control.reason(job, now),
                outlook: if request.with_outlook {
                    outlook(control.outlook(job, now))
                } else {
                    Outlook::default()
                },
            };
            request.jobs.iter().map(explain).collect()
        })
        .await
    }

    pub async fn shares(&self, request: SharesRequest) -> Result<SharesResponse, Error> {
        let (all, paths) = (self.ask(|control, _| control.queue_shares()).await?, request.paths);
        let paths: HashSet<_> = paths.into_iter().collect();
        let wanted = all.into_iter().filter(|queue| paths.contains(&queue.path));
        let shares =
            wanted.map(|queue| (queue.path, QueueShare { due: queue.share, waiting: queue.waiting }));
        Ok(SharesResponse { shares: shares.collect() })
    }

    pub async fn forecast(
        &self,
        context: &Context,
        ForecastRequest { command, jobs }: ForecastRequest,
        deadline: Instant,
    ) -> Result<ForecastResponse, Error> {
        let _turn = self.forecasting.acquire().await.map_err(internal)?;
        let (view, now) = (context.read(deadline).await?, context.now());
        let rehearse = move || {
            let mut trial = view.state.clone();
            receipts(trial.apply(now, command, &mut Vec::new())).map(|_| trial)
        };
        let trial = context.admission.compute(deadline, rehearse).await?;
        let find = |key| trial.find_job(key).map(|found| found.id()).unwrap_or_default();
        let jobs: Vec<_> = jobs.iter().map(find).collect();
        let forecasts = self.ask(move |control, now| control.forecast(&trial, &jobs, now)).await?;
        Ok(ForecastResponse { forecasts: forecasts.into_iter().map(forecast_of).collect() })
    }
}

pub async fn explain(
    context: &Context,
    request: ExplainRequest,
    deadline: Instant,
) -> Result<Vec<Explanation>, Error> {
    answered_by(deadline, async {
        match find(context, deadline).await? {
            Asked::Here(reign) => reign.explain(request).await,
            Asked::There(mut leader) => {
                Ok(leader.explain(due(request, deadline)).await?.into_inner().explanations)
            }
        }
    })
    .await
}

pub async fn shares(
    context: &Context,
    request: SharesRequest,
    deadline: Instant,
) -> Result<SharesResponse, Error> {
    answered_by(deadline, async {
        match find(context, deadline).await? {
            Asked::Here(reign) => reign.shares(request).await,
            Asked::There(mut leader) => Ok(leader.shares(due(request, deadline)).await?.into_inner()),
        }
    })
    .await
}

pub async fn forecast(
    context: &Context,
    request: ForecastRequest,
    deadline: Instant,
) -> Result<ForecastResponse, Error> {
    answered_by(deadline, async {
        match find(context, deadline).await? {
            Asked::Here(reign) => reign.forecast(context, request, deadline).await,
            Asked::There(mut leader) => Ok(leader.forecast(due(request, deadline)).await?.into_inner()),
        }
    })
    .await
}

/// Those of these agents that the leader has no connection to.
pub async fn disconnected(context: &Context, among: AgentIds, deadline: Instant) -> Result<AgentIds, Error> {
    answered_by(deadline, async {
        match find(context, deadline).await? {
            Asked::Here(reign) => Ok(reign.disconnected(among)),
            Asked::There(mut leader) => Ok(leader.disconnected(due(among, deadline)).await?.into_inner()),
        }
    })
    .await
}

enum Asked {
    Here(Arc<Reign>),
    There(Box<ReplicasClient<Channel>>),
}

async fn find(context: &Context, deadline: Instant) -> Result<Asked, Error> {
    Ok(match locate(context, deadline).await? {
        Whereabouts::Here(reign) => Asked::Here(reign),
        Whereabouts::With(leader) => Asked::There(context.leader.remote(&leader).questions.into()),
    })
}

fn due<T>(message: T, deadline: Instant) -> Request<T> {
    let mut request = Request::new(message);
    request.set_timeout(deadline.saturating_duration_since(Instant::now()));
    request
}

async fn answered_by<T>(
    deadline: Instant,
    asked: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    timeout_at(deadline, asked)
        .await
        .unwrap_or_else(|_| Err(Error::new(ErrorKind::Unavailable, "the leader does not answer")))
}

fn outlook(outlook: control::Outlook) -> Outlook {
    let (place, waiting_jobs) = outlook.place.unwrap_or_default();
    let (estimate, start) = match outlook.estimate {
        control::Estimate::Unknown => (Estimate::Unknown, None),
        control::Estimate::By(time) => (Estimate::By, Some(time)),
        control::Estimate::NotBefore(time) => (Estimate::NotBefore, Some(time)),
        control::Estimate::Never => (Estimate::Never, None),
    };
    Outlook {
        blockers: outlook.blockers.iter().map(ToString::to_string).collect(),
        place: place as u64,
        waiting_jobs: waiting_jobs as u64,
        estimate: estimate.into(),
        start,
        no_eviction: outlook.unhelpful.iter().map(ToString::to_string).collect(),
    }
}

fn forecast_of(forecast: control::Forecast) -> Forecast {
    let fate = match forecast {
        control::Forecast::Starts { tasks, clusters } => {
            Some(Fate::Starts(ForecastStart { tasks: tasks as u64, clusters }))
        }
        control::Forecast::Evicts { tasks, jobs } => {
            Some(Fate::Evicts(ForecastEviction { tasks: tasks as u64, jobs }))
        }
        control::Forecast::Waits(waits) if waits == control::Outlook::default() => None,
        control::Forecast::Waits(waits) => Some(Fate::Waits(outlook(waits))),
    };
    Forecast { fate }
}
