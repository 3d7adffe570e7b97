//! What every call on a replica needs.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gangway_control::Policies;
use gangway_manifest::{Options, PolicyNames};
use gangway_model::command::Operation;
use gangway_model::{AgentId, Command, Receipt, Reply, RequestKey, Signer, Timestamp};
use gangway_net::api::{AgentCheckup, AnnounceRequest, BackupStanding, Member};
use gangway_net::{
    Authority, ClientConfig, Credentials, Error, ErrorKind, Identity, SealingKey, Tls, TrustError,
};
use gangway_raft::{Config, ProposeError, Replica, ReplicaId, SnapshotPolicy};
use gangway_state::version_needed;
use prost::Message;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::access::Roster;
use crate::admission::{Admission, Allowances, overloaded};
use crate::errors::internal;
use crate::folder::ReplicaFile;
use crate::leader::Leader;
use crate::machine::HubMachine;
use crate::metrics::Metrics;
use crate::peers::Peers;
use crate::published::{Published, View};
use crate::sign_on::Provider;
use crate::site::Site;
use crate::trend::Trend;
use crate::{ADMIN_CONFIG, HubError, HubOptions, PublicCertificate};

/// A stream waits this long for a new leader before it sends its reader to another replica.
const ELECTION_PATIENCE: Duration = Duration::from_secs(3);

/// Less than a probe's usual timeout.
const READY_PATIENCE: Duration = Duration::from_millis(900);

pub struct Context {
    pub id: u64,
    pub address: String,
    pub replica: Replica,
    pub published: Arc<Published>,
    pub leader: Leader,
    pub admission: Arc<Admission>,
    pub tls: Tls,
    pub sealing_key: SealingKey,
    pub reading: Arc<Options>,
    pub policies: Policies,
    pub metrics: Metrics,
    pub trend: Trend,
    pub public_certificate: Option<PublicCertificate>,
    /// Of all members, as last refreshed.
    pub known_addresses: watch::Sender<Vec<String>>,
    /// The newest version of the state machine that this replica runs.
    pub version: u32,
    pub dir: PathBuf,
    /// What it shows to others.
    pub credentials: watch::Sender<Credentials>,
    pub provider: Option<Provider>,
    pub allowances: Arc<Allowances>,
    pub callers: Arc<Roster>,
    /// The last of each agent that has had a session here.
    pub checkups: Mutex<HashMap<AgentId, AgentCheckup>>,
    pub backups: Mutex<Option<BackupStanding>>,
}

impl Context {
    pub async fn open(site: &Site, file: &ReplicaFile) -> Result<Arc<Self>, HubError> {
        let Site { folder, address, sealing_key, options, .. } = site;
        let HubOptions { snapshot_every, policies, .. } = options;
        let provider = options.sign_on.clone().map(Provider::new).transpose().map_err(HubError::SignOn)?;
        let (tls, published) = (Tls::new(&file.credentials)?, Arc::<Published>::default());
        let peers = Peers { tls: tls.clone(), published: published.clone() };
        let mut config = Config::new(folder.store(), ReplicaId(file.id));
        if let Some(entries) = snapshot_every {
            config.snapshots = SnapshotPolicy::every(entries.get());
        }
        let replica =
            Replica::open(config, HubMachine::new(published.clone(), options.version()), peers.clone())
                .await?;
        let metrics = Metrics::default();
        let syncs = metrics.disk_syncs.clone();
        replica.observe_syncs(move |took| syncs.observe(took.as_secs_f64()));
        Ok(Arc::new(Self {
            metrics,
            trend: Trend::default(),
            public_certificate: options.public_certificate.clone(),
            id: file.id,
            address: address.clone(),
            replica,
            published,
            leader: Leader::new(peers),
            admission: Arc::default(),
            tls,
            sealing_key: sealing_key.clone(),
            reading: Arc::new(Options {
                plugins: options.plugins.clone(),
                policies: Some(PolicyNames::new(policies.criterion_names(), policies.scorer_names())),
                ..Options::default()
            }),
            policies: policies.clone(),
            known_addresses: watch::Sender::default(),
            version: options.version(),
            dir: folder.dir().into(),
            credentials: watch::Sender::new(file.credentials.clone()),
            provider,
            allowances: Arc::new(Allowances::new(options.rate_limit)),
            callers: Arc::default(),
            checkups: Mutex::default(),
            backups: Mutex::default(),
        }))
    }

    pub fn now(&self) -> Timestamp {
        Timestamp(self.replica.now())
    }

    /// A view with every write that was acknowledged before the call.
    pub async fn read(&self, deadline: Instant) -> Result<Arc<View>, Error> {
        self.replica
            .read_barrier(deadline)
            .await
            .map_err(|error| Error::new(ErrorKind::Unavailable, error.cause))?;
        Ok(self.published.view())
    }

    /// Whether it hears from a leader, and has caught up with it.
    pub async fn check_ready(&self) -> Result<(), Error> {
        self.read(Instant::now() + READY_PATIENCE).await.map(drop)
    }

    /// Waits for a view that passes `test`. It fails if this replica is cut off, and so would wait in vain.
    pub async fn view_when(&self, test: impl Fn(&View) -> bool) -> Result<Arc<View>, Error> {
        let (mut views, mut leadership) = (self.published.views(), self.replica.leadership());
        loop {
            tokio::select! {
                biased;
                Ok(view) = views.wait_for(|view| test(view)) => return Ok(view.clone()),
                _ = leadership.wait_for(|now| now.leader.is_none()) => {}
            }
            self.read(Instant::now() + ELECTION_PATIENCE).await?;
        }
    }

    pub async fn write(
        &self,
        caller: &Identity,
        key: Option<RequestKey>,
        operation: Operation,
        deadline: Instant,
    ) -> Result<Vec<Receipt>, Error> {
        self.propose(&command(caller, key, operation), deadline).await
    }

    pub async fn propose(&self, command: &Command, deadline: Instant) -> Result<Vec<Receipt>, Error> {
        let _timer = self.metrics.commits.start_timer();
        let reply = self.replica.propose(command.encode_to_vec().into(), deadline).await.map_err(
            |error| match error {
                ProposeError::NotApplied { cause } => Error::new(ErrorKind::Unavailable, cause),
                ProposeError::Unknown { cause } => Error::new(ErrorKind::Unavailable, cause).in_doubt(),
                ProposeError::Overloaded => overloaded("too many changes wait for the log"),
                ProposeError::TooLarge { .. } => Error::new(ErrorKind::Invalid, error),
            },
        )?;
        receipts(Reply::decode(reply).map_err(|error| internal(error).in_doubt())?)
    }

    /// What a write would answer now.
    pub async fn rehearse(
        &self,
        caller: &Identity,
        operation: Operation,
        deadline: Instant,
    ) -> Result<Vec<Receipt>, Error> {
        let (view, now, command) = (self.read(deadline).await?, self.now(), command(caller, None, operation));
        let rehearse = move || receipts(view.state.clone().apply(now, command, &mut Vec::new()));
        self.admission.compute(deadline, rehearse).await
    }

    /// `None` until this replica has applied the hub's founding.
    pub fn authority(&self) -> Result<Option<Authority>, TrustError> {
        let view = self.published.view();
        view.state.authority().map(|sealed| Authority::unseal(sealed, &self.sealing_key)).transpose()
    }

    /// For a call, which cannot come before the founding.
    pub fn issuer(&self) -> Result<Authority, Error> {
        self.authority().map_err(internal)?.ok_or_else(|| internal("the hub has not been founded"))
    }

    pub fn announcement(&self) -> AnnounceRequest {
        let authority_generation = self.credentials.borrow().lineage().generation;
        AnnounceRequest { address: self.address.clone(), version: self.version, authority_generation }
    }

    /// Raft knows the address that a member joined with. The state knows the one that it has now.
    pub fn members(&self) -> Vec<Member> {
        let view = self.published.view();
        let members = self.replica.status().members.into_iter().map(|member| {
            let (id, known) = (member.id.0, view.state.replica(member.id.0));
            let address = match known {
                _ if id == self.id => self.address.clone(),
                Some(known) => known.address.clone(),
                None => member.address,
            };
            let version = known.map_or(0, |known| known.version);
            Member { id, address, voter: member.voter, matched_index: member.matched_index, version }
        });
        members.collect()
    }

    pub fn addresses(&self) -> Vec<String> {
        self.members().into_iter().map(|member| member.address).collect()
    }

    /// Passes a change of the members' addresses on to agents, and to the admin's config.
    pub fn refresh_addresses(&self) {
        let addresses = self.addresses();
        if addresses.is_empty() || *self.known_addresses.borrow() == addresses {
            return;
        }
        self.known_addresses.send_modify(|known| {
            known.clone_from(&addresses);
            let path = self.dir.join(ADMIN_CONFIG);
            let saved = ClientConfig::load(&path)
                .and_then(|config| ClientConfig { addresses, ..config }.save_addresses(&path));
            saved
                .unwrap_or_else(|error| tracing::warn!(%error, "the admin's config keeps its old addresses"));
        });
    }
}

pub fn command(caller: &Identity, request_key: Option<RequestKey>, operation: Operation) -> Command {
    let signer = match caller {
        Identity::User { name, credential } => Some(Signer { user: name.clone(), credential: *credential }),
        _ => None,
    };
    Command {
        version: version_needed(&operation),
        caller: caller.to_string(),
        signer,
        request_key,
        operation: Some(operation),
    }
}

pub fn receipts(reply: Reply) -> Result<Vec<Receipt>, Error> {
    reply.refusal.map_or(Ok(reply.receipts), |refusal| Err(refusal.into()))
}
