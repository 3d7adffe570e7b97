//! What only the leader does, and how other replicas get it done.

mod callbacks;
mod contact;
mod driver;
mod output;
mod questions;
mod session;
mod tunnels;

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::Duration;

use gangway_model::AgentId;
use gangway_net::api::AgentIds;
use gangway_net::api::replicas_client::ReplicasClient;
use gangway_net::{Error, ErrorKind, MESSAGE_BYTES_MAX};
use gangway_raft::{Dialer, Member};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;

use self::callbacks::Callbacks;
use self::driver::Input;
use self::output::Upload;
pub use self::output::{Chunks, fetch_output};
pub use self::questions::{disconnected, explain, forecast, shares};
use self::session::Outbox;
use self::tunnels::AgentEnd;
pub use self::tunnels::{UserEnd, open_tunnel};
use crate::context::Context;
use crate::peers::Peers;
use crate::{HubError, lock};

/// Agents' messages and users' questions wait their turn beyond this.
const QUEUED_INPUTS: usize = 1024;

/// Between a reign that ended by itself and the next.
const INTERREGNUM: Duration = Duration::from_millis(50);

pub struct Leader {
    /// Ours, while there is one.
    reign: watch::Sender<Option<Arc<Reign>>>,
    peers: Peers,
    /// To the last leader that was asked for anything.
    remote: Mutex<Option<Remote>>,
}

/// One spell of this replica's leadership.
pub struct Reign {
    inputs: mpsc::Sender<Input>,
    thread: Thread,
    /// The newest session of each agent that has been welcomed.
    welcomed: watch::Receiver<HashMap<AgentId, Outbox>>,
    sessions_opened: AtomicU64,
    uploads: Callbacks<Upload>,
    tunnels: Callbacks<AgentEnd>,
    /// Forecasts take turns, so that control gets on with its work between any two.
    forecasting: Semaphore,
    ended: CancellationToken,
}

#[derive(Clone)]
struct Remote {
    id: u64,
    questions: ReplicasClient<Channel>,
    /// On a connection of its own, which slow readers may clog.
    output: ReplicasClient<Channel>,
    tunnels: ReplicasClient<Channel>,
}

enum Whereabouts {
    Here(Arc<Reign>),
    With(Member),
}

impl Leader {
    pub fn new(peers: Peers) -> Self {
        Self { reign: watch::Sender::new(None), peers, remote: Mutex::new(None) }
    }

    fn remote(&self, leader: &Member) -> Remote {
        let connect = || {
            ReplicasClient::new(self.peers.channel(leader.id, &leader.address))
                .max_decoding_message_size(MESSAGE_BYTES_MAX)
        };
        let mut remote = lock(&self.remote);
        remote.take_if(|remote| remote.id != leader.id.0);
        remote
            .get_or_insert_with(|| Remote {
                id: leader.id.0,
                questions: connect(),
                output: connect(),
                tunnels: connect(),
            })
            .clone()
    }
}

/// Runs control whenever this replica leads.
pub async fn run(context: Arc<Context>, stop: CancellationToken) -> Result<(), HubError> {
    let mut leadership = context.replica.leadership();
    loop {
        let elected = async { leadership.wait_for(|now| now.leading).await.map(|now| now.term) };
        let Some(Ok(term)) = stop.run_until_cancelled(elected).await else { return Ok(()) };
        tracing::info!(term, "leading");

        let (inputs, queue) = mpsc::channel(QUEUED_INPUTS);
        let (welcome, welcomed) = watch::channel(HashMap::new());
        let (done, mut finished) = oneshot::channel();
        let ended = stop.child_token();
        let (driven, until, runtime) = (context.clone(), ended.clone(), Handle::current());
        let thread = thread::Builder::new().name("control".into()).spawn(move || {
            let _entered = runtime.enter();
            driver::drive(&driven, term, queue, welcome, &until);
            done.send(()).ok();
        });
        let thread = thread.map_err(|error| HubError::Crashed(error.to_string()))?.thread().clone();
        let reign = Reign {
            inputs,
            thread,
            welcomed,
            sessions_opened: 0.into(),
            uploads: Callbacks::default(),
            tunnels: Callbacks::default(),
            forecasting: Semaphore::new(1),
            ended,
        };
        let reign = Crowned::new(&context, reign);

        let early = tokio::select! {
            _ = leadership.wait_for(|now| !now.leading || now.term != term) => None,
            () = stop.cancelled() => None,
            outcome = &mut finished => Some(outcome),
        };
        drop(reign);
        // After a panic, stop: another replica may do better.
        match early {
            None => finished.await,
            Some(outcome) => {
                sleep(INTERREGNUM).await;
                outcome
            }
        }
        .map_err(|_| HubError::Crashed("control has panicked".into()))?;
        tracing::info!(term, "no longer leading");
    }
}

/// Offers a reign to callers, and ends it when dropped.
struct Crowned<'a>(&'a Context);

impl<'a> Crowned<'a> {
    fn new(context: &'a Context, reign: Reign) -> Self {
        context.leader.reign.send_replace(Some(Arc::new(reign)));
        Self(context)
    }
}

impl Drop for Crowned<'_> {
    fn drop(&mut self) {
        if let Some(reign) = self.0.leader.reign.send_replace(None) {
            reign.ended.cancel();
            reign.thread.unpark();
        }
    }
}

impl Reign {
    async fn tell(&self, input: Input) -> Result<(), Error> {
        self.inputs.send(input).await.map_err(|_| deposed())?;
        self.thread.unpark();
        Ok(())
    }

    fn is_connected(&self, agent: AgentId) -> bool {
        self.welcomed.borrow().contains_key(&agent)
    }

    pub fn disconnected(&self, mut among: AgentIds) -> AgentIds {
        among.agents.retain(|agent| !self.is_connected(*agent));
        among
    }
}

/// Waits out an election.
async fn locate(context: &Context, deadline: Instant) -> Result<Whereabouts, Error> {
    let (mut reigns, mut leadership) = (context.leader.reign.subscribe(), context.replica.leadership());
    let found = async {
        loop {
            if let Some(reign) = reigns.borrow_and_update().clone() {
                return Some(Whereabouts::Here(reign));
            }
            if let Some(leader) =
                leadership.borrow_and_update().leader.clone().filter(|leader| leader.id.0 != context.id)
            {
                return Some(Whereabouts::With(leader));
            }
            tokio::select! {
                changed = reigns.changed() => changed.ok()?,
                changed = leadership.changed() => changed.ok()?,
            }
        }
    };
    let seat = timeout_at(deadline, found).await.ok().flatten();
    seat.ok_or_else(|| Error::new(ErrorKind::Unavailable, "the hub has no leader"))
}

/// This replica's reign, or an error that says who leads.
pub async fn reign(context: &Context, deadline: Instant) -> Result<Arc<Reign>, Error> {
    match locate(context, deadline).await? {
        Whereabouts::Here(reign) => Ok(reign),
        Whereabouts::With(Member { id, address }) => {
            let mut error = Error::new(ErrorKind::NotLeader, format!("replica {id} leads"));
            error.leader_address =
                context.published.view().state.replica(id.0).map_or(address, |known| known.address.clone());
            Err(error)
        }
    }
}

fn deposed() -> Error {
    Error::new(ErrorKind::NotLeader, "the leader has changed")
}
