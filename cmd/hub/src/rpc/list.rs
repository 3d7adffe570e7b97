//! Get, List and Topology.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;
use std::vec;

use futures::{Stream, stream};
use gangway_hooks::{Bug, planted};
use gangway_model::{Job, JobRecord, Kind, Phase, Selector};
use gangway_net::api::item::View as Shown;
use gangway_net::api::{
    AgentIds, ExplainRequest, GetRequest, GetResponse, Item, ListRequest, Listing, NodeDomains,
    SharesRequest, TopologyRequest, TopologyResponse,
};
use gangway_net::{Error, ErrorKind};
use prost::Message;
use tokio::time::Instant;

use crate::access::Rights;
use crate::admission::{Held, in_time};
use crate::context::Context;
use crate::errors::invalid;
use crate::leader;
use crate::published::View;
use crate::views::{Entry, PAGE_BYTES, PAGE_ITEMS, Viewer};

/// After this, what the state says will do.
const LEADER_PATIENCE: Duration = Duration::from_secs(2);

/// The answer counts as unsent while the caller goes on to ask the leader about it.
pub async fn get(
    context: &Context,
    rights: &Rights,
    request: GetRequest,
    deadline: Instant,
) -> Result<(GetResponse, Held), Error> {
    let GetRequest { key, brief } = request;
    rights.check_read(&key)?;
    let viewer = Viewer::new(context, latest(context, deadline).await?, brief);
    let unsent = context.admission.unsent.clone();
    let found = context.admission.compose(move || {
        let item =
            viewer.get(&key)?.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no {key}")))?;
        let held = unsent.hold(item.encoded_len());
        Ok((GetResponse { revision: viewer.revision(), item }, held))
    });
    in_time(deadline, found).await
}

/// Each page is made when the reader is ready for it.
pub async fn list(
    context: Arc<Context>,
    rights: Rights,
    request: ListRequest,
    deadline: Instant,
) -> Result<impl Stream<Item = Result<Listing, Error>>, Error> {
    if request.kind() == Kind::Unspecified {
        return Err(invalid("a list needs a kind that this hub knows"));
    }
    rights.check_listing(request.kind(), &request.scope)?;
    let selector = request.selector.parse().map_err(invalid)?;
    let viewer = Viewer::new(&context, latest(&context, deadline).await?, request.brief);
    let pages = move || {
        let is_counted = request.count && request.kind() == Kind::Job;
        Ok(Pages {
            rest: viewer.entries(&request, &rights).into_iter(),
            left: if request.limit == 0 { usize::MAX } else { request.limit as usize },
            jobs_by_phase: if is_counted { viewer.jobs_by_phase(&request, &rights) } else { BTreeMap::new() },
            viewer,
            selector,
        })
    };
    let pages = in_time(deadline, context.admission.compose(pages)).await?;

    let next = move |(pages, leader_answers): (Option<Pages>, bool)| {
        let context = context.clone();
        async move {
            let Some(mut pages) = pages else { return Ok(None) };
            let (mut page, pages) = context.admission.compose(move || Ok((pages.next()?, pages))).await?;
            let leader_answers = leader_answers && ask_leader(&context, &mut page.items).await;
            Ok(Some((
                page,
                (Some(pages).filter(|pages| pages.rest.len() > 0 && pages.left > 0), leader_answers),
            )))
        }
    };
    Ok(stream::try_unfold((Some(pages), true), next))
}

pub async fn topology(
    context: &Context,
    rights: &Rights,
    TopologyRequest { cluster }: TopologyRequest,
    deadline: Instant,
) -> Result<TopologyResponse, Error> {
    rights.check_listing(Kind::Node, "")?;
    let viewer = Viewer::new(context, latest(context, deadline).await?, true);
    let trees = move || match viewer.trees(&cluster) {
        clusters if clusters.is_empty() && !cluster.is_empty() => {
            Err(Error::new(ErrorKind::NotFound, format!("there is no cluster {cluster}")))
        }
        clusters => Ok(TopologyResponse { revision: viewer.revision(), clusters }),
    };
    in_time(deadline, context.admission.compose(trees)).await
}

/// Where in the network the job's tasks are or were.
pub async fn domains_of(
    context: &Context,
    record: &JobRecord,
    deadline: Instant,
) -> Result<Vec<NodeDomains>, Error> {
    let nodes: BTreeSet<_> = record.tasks.iter().map(|task| task.node).collect();
    let viewer = Viewer::new(context, context.published.view(), true);
    let domains = move || Ok(nodes.into_iter().filter_map(|node| viewer.node_domains(node)).collect());
    in_time(deadline, context.admission.compose(domains)).await
}

async fn latest(context: &Context, deadline: Instant) -> Result<Arc<View>, Error> {
    if planted(Bug::StaleRead) { Ok(context.published.view()) } else { context.read(deadline).await }
}

struct Pages {
    viewer: Viewer,
    selector: Selector,
    rest: vec::IntoIter<Entry>,
    /// Of the request's limit.
    left: usize,
    jobs_by_phase: BTreeMap<String, u64>,
}

impl Pages {
    fn next(&mut self) -> Result<Listing, Error> {
        let (mut items, mut bytes) = (Vec::new(), 0);
        for entry in self.rest.by_ref().take(PAGE_ITEMS) {
            if let Some(item) = self.viewer.show(entry)?.filter(|item| self.selector.holds_for(item.labels()))
            {
                bytes += item.encoded_len();
                items.push(item);
                self.left -= 1;
            }
            if bytes >= PAGE_BYTES || self.left == 0 {
                break;
            }
        }
        let (more, jobs_by_phase) = (self.left == 0 && self.rest.len() > 0, take(&mut self.jobs_by_phase));
        Ok(Listing { revision: self.viewer.revision(), items, more, jobs_by_phase })
    }
}

/// Adds what only the leader knows. Returns whether it answered.
pub async fn ask_leader(context: &Context, items: &mut [Item]) -> bool {
    add_reasons(context, items).await && add_standing(context, items).await
}

/// The part of that which costs the leader little.
pub async fn add_standing(context: &Context, items: &mut [Item]) -> bool {
    add_disconnections(context, items).await && add_shares(context, items).await
}

async fn add_disconnections(context: &Context, items: &mut [Item]) -> bool {
    let flags = items.iter_mut().filter_map(|item| match &mut item.view {
        Some(Shown::Node(view)) => Some((view.node.agent, &mut view.disconnected)),
        Some(Shown::Agent(agent)) => Some((agent.id, &mut item.disconnected_agent)),
        _ => None,
    });
    let flags: Vec<_> = flags.collect();
    if flags.is_empty() {
        return true;
    }
    let agents: BTreeSet<_> = flags.iter().map(|(agent, _)| *agent).collect();
    let among = AgentIds { agents: agents.into_iter().collect() };
    let Ok(away) = leader::disconnected(context, among, Instant::now() + LEADER_PATIENCE).await else {
        return false;
    };
    flags.into_iter().for_each(|(agent, disconnected)| *disconnected = away.agents.contains(&agent));
    true
}

async fn add_shares(context: &Context, items: &mut [Item]) -> bool {
    let queues = items.iter_mut().filter_map(|item| match &mut item.view {
        Some(Shown::Queue(view)) => Some(view),
        _ => None,
    });
    let queues: Vec<_> = queues.collect();
    if queues.is_empty() {
        return true;
    }
    let request = SharesRequest { paths: queues.iter().map(|view| view.path()).collect() };
    let Ok(mut found) = leader::shares(context, request, Instant::now() + LEADER_PATIENCE).await else {
        return false;
    };
    queues.into_iter().for_each(|view| view.share = found.shares.remove(&view.path()));
    true
}

/// Has the leader's control say why the jobs among these wait.
async fn add_reasons(context: &Context, items: &mut [Item]) -> bool {
    let jobs = items.iter_mut().filter_map(|item| match &mut item.view {
        Some(Shown::Job(record)) if record.job.status.phase().is_active() => Some(&mut record.job),
        _ => None,
    });
    let jobs: Vec<_> = jobs.collect();
    if jobs.is_empty() {
        return true;
    }
    let request = ExplainRequest { jobs: jobs.iter().map(|job| job.id).collect(), with_outlook: false };
    let Ok(explanations) = leader::explain(context, request, Instant::now() + LEADER_PATIENCE).await else {
        return false;
    };
    jobs.into_iter().zip(explanations).for_each(|(job, explanation)| set_reason(job, explanation.reason));
    true
}

pub fn set_reason(job: &mut Job, reason: Option<String>) {
    // That an agent is silent matters more.
    if let Some(reason) = reason.filter(|_| job.status.phase() != Phase::Unknown) {
        job.status.reason = reason;
    }
}
