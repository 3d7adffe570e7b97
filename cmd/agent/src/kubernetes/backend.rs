//! Carries out a member's actions, hands news to whom it concerns, and adopts what an earlier agent left.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use gangway_member::{Action, Adopted, Assignment, Backend, Member, Observation, TaskKey, unseen_exit};
use gangway_model::{ExitCause, Pool, Span, Timestamp};
use gangway_net::api::LogsRequest;
use gangway_net::wall_clock;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::api::Api;
use super::clean_up::belongings;
use super::cluster::Berth;
use super::context::Context;
use super::dispatch::Dispatch;
use super::marks::Owner;
use super::news::{self, News};
use super::options::{KubernetesOptions, check_priority_class};
use super::output::{self, Keeper};
use super::pod::Sight;
use super::run::{Mail, Run};
use super::supplies::{self, Lease, Supplies, Supply};
use super::tunnels::PodTunnels;
use crate::{AgentError, LiveBackend, Output};

/// Dropping it leaves its pods as they are.
pub struct KubernetesBackend {
    context: Arc<Context>,
    observe_only: bool,
    news: mpsc::UnboundedReceiver<News>,
    dispatch: Dispatch,
    /// The last job's attachments as objects. Its tasks come one after another, and a ConfigMap may have a mebibyte.
    last_attached: Option<(Assignment, Vec<Arc<Supply>>)>,
    /// The watches, and the probe of the API server.
    watches: JoinSet<()>,
}

impl KubernetesBackend {
    /// What an agent calls this back end.
    pub const NAME: &str = "kubernetes";

    /// Returns once it has seen the whole cluster, and `member` has adopted the tasks there.
    pub async fn open(
        dir: &Path,
        api: Arc<Api>,
        owner: Owner,
        options: KubernetesOptions,
        member: &mut Member,
    ) -> Result<Self, AgentError> {
        crate::system::raise_open_files_limit();
        let (keeper, finished) =
            Keeper::open(api.clone(), dir, options.output).map_err(AgentError::at(dir))?;
        finished.into_iter().for_each(|task| member.adopt_tombstone(task));
        let (sender, news) = mpsc::unbounded_channel();
        let context = Arc::new(Context {
            supplies: Supplies::new(api.clone(), owner.clone()),
            api,
            owner,
            hold_image: options.hold_image.clone(),
            keeper,
            names: Default::default(),
            news: sender,
            views: Default::default(),
        });
        let mut backend = Self {
            dispatch: Dispatch::new(context.clone(), &options),
            context: context.clone(),
            observe_only: options.observe_only,
            news,
            last_attached: None,
            watches: JoinSet::new(),
        };
        let prober = context.clone();
        backend.watches.spawn(context.api.clone().keep_probing(move |is| prober.post(News::Reachable(is))));

        if !options.observe_only {
            check_priority_class(&context.api).await?;
            let found = belongings(&context.api, &context.owner).await?;
            found.into_iter().for_each(|object| context.post(News::LeftOver(object.address)));
        }
        let mut unlisted = news::watch(&context, options.observe_only, &mut backend.watches);
        while !unlisted.is_empty()
            && let Some(news) = backend.news.recv().await
        {
            match news {
                News::Listed(kind) => unlisted.retain(|it| *it != kind),
                news => backend.dispatch.digest(news),
            }
        }
        let mut strays = backend.dispatch.strays();
        // Before a run that waits for the same turn can begin.
        strays.sort_by_key(|(_, pods)| !pods.iter().any(|pod| pod.has_turn()));
        strays.into_iter().for_each(|(task, pods)| backend.adopt(task, pods, member));
        let unfinished = context.keeper.unfinished().map_err(AgentError::at(dir))?;
        unfinished
            .into_iter()
            .filter(|task| context.view(*task).is_none())
            .for_each(|task| context.keeper.shelve(task));
        Ok(backend)
    }

    pub fn tunnels(&self) -> PodTunnels {
        PodTunnels(self.context.clone())
    }

    fn adopt(&mut self, task: TaskKey, mut pods: Vec<Arc<Sight>>, member: &mut Member) {
        // A slot has two pods while one gives way to the other.
        pods.sort_by_key(|pod| (!pod.is_going(), !pod.is_over(), !pod.is_placeholder()));
        let Some(pod) = pods.pop() else { return };
        pods.iter().for_each(|other| self.dispatch.discard(other));

        let (record, now) = (&pod.record, wall_clock());
        if pod.is_released() {
            member.adopt(Adopted {
                stop_after: record.stop_after_micros.map(Span),
                task,
                room: record.room(),
                endpoint: record.endpoint(),
                start: None,
                exit: None,
            });
        } else {
            member.adopt_waiting(task, record.room());
        }
        // The run would tell these too, but the hub orders a job's exits best when one report has them all.
        let started = pod.progress(now).map(|(at, ready)| Observation::Started { task, at, ready });
        let is_final = pod.is_over() && !pod.lacks_shell() && record.slot.is_none();
        let ended = is_final.then(|| Observation::Ended { task, exit: pod.exit(now) });
        self.dispatch.observations.extend(started.into_iter().chain(ended));

        let (mut run, mailbox) = Run::new(self.context.clone(), task);
        run.adopt(pod.clone());
        self.dispatch.start(
            task,
            Berth { node: record.node.clone(), pool: record.pool.clone() },
            run,
            mailbox,
        );
    }

    fn prepare(&mut self, now: Timestamp, assignment: Assignment) {
        let (task, pool) = (assignment.task, self.dispatch.pool_at(&assignment.order.node));
        if !self.dispatch.has_run(task) {
            // The hub places nothing here, but it may order a task again where it was.
            if self.observe_only {
                let exit = unseen_exit(now, ExitCause::Refused, "its cluster is observed only");
                return self.dispatch.observations.push_back(Observation::Ended { task, exit });
            }
            let (run, mailbox) = Run::new(self.context.clone(), task);
            let berth = Berth {
                node: assignment.order.node.clone(),
                pool: pool.as_deref().map(Pool::name).unwrap_or_default().into(),
            };
            self.dispatch.start(task, berth, run, mailbox);
        }
        let leases = self.lease_attached(&assignment);
        let machine = self.dispatch.machine(&assignment.order.node).filter(|_| pool.is_none());
        self.dispatch.mail(task, Mail::Prepare(assignment.into(), pool, machine, leases));
    }

    /// Here and not in the run, so that no sweep can come between an order and its leases.
    fn lease_attached(&mut self, task: &Assignment) -> Vec<Lease> {
        let is_same_job = |(last, _): &mut (Assignment, _)| {
            last.task.id.job() == task.task.id.job() && std::ptr::eq(last.attachments(), task.attachments())
        };
        self.last_attached.take_if(|last| !is_same_job(last));
        let (_, attached) = self.last_attached.get_or_insert_with(|| {
            (task.clone(), supplies::attached(task, &self.context.owner).into_iter().map(Arc::new).collect())
        });
        attached.iter().map(|supply| self.context.supplies.lease(supply.clone())).collect()
    }
}

impl Backend for KubernetesBackend {
    fn perform(&mut self, now: Timestamp, action: Action) {
        match action {
            Action::Configure(cluster) => self.dispatch.configure(&cluster),
            Action::Prepare(assignment) => self.prepare(now, assignment),
            Action::Supply(assignment) => {
                let leases = self.lease_attached(&assignment);
                self.dispatch.mail(assignment.task, Mail::Supply(leases));
            }
            Action::Start(launch) => {
                let at = Instant::now() + Duration::from(launch.order.delay);
                self.dispatch.mail(launch.task, Mail::Start { at, time_limit: launch.order.time_limit });
            }
            Action::Stop(task) => self.dispatch.mail(task, Mail::Stop),
            Action::Forget(task) => self.dispatch.mail(task, Mail::Forget),
        }
    }

    fn observe(&mut self, _now: Timestamp) -> Option<Observation> {
        if self.dispatch.observations.is_empty() {
            // Only what is here now, so that a busy cluster cannot keep the agent from its hub.
            for _ in 0..self.news.len() {
                self.news.try_recv().into_iter().for_each(|news| self.dispatch.digest(news));
            }
            self.dispatch.flush();
        }
        self.dispatch.observations.pop_front()
    }

    fn caught_up(&mut self) {
        self.last_attached = None;
        if !self.observe_only {
            self.dispatch.sweep();
        }
    }
}

impl LiveBackend for KubernetesBackend {
    async fn changed(&mut self) {
        if self.dispatch.observations.is_empty()
            && let Some(news) = self.news.recv().await
        {
            self.dispatch.digest(news);
        }
    }

    fn output(&self, task: TaskKey, request: &LogsRequest) -> Output {
        output::read(&self.context, task, request)
    }
}
