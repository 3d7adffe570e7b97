//! A fresh hub of three processes, as shipped: TLS, real syncs, authorization and default policies.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gangway_net::Client;
use gangway_net::api::StatusResponse;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep};

use crate::figures::Figure;
use crate::memory::Memory;

pub const REPLICAS: [u64; 3] = [1, 2, 3];

/// For any one step of a benchmark.
pub const PATIENCE: Duration = Duration::from_mins(20);

pub struct Hub {
    pub client: Client,
    /// Its replicas end with it.
    dev: Child,
    restarted: Vec<Child>,
    folder: TempDir,
}

pub fn gangway() -> Command {
    let program = std::env::var_os("GANGWAY_TEST_BINARY");
    let mut command = Command::new(program.unwrap_or_else(|| env!("CARGO_BIN_EXE_gangway").into()));
    command.stdout(Stdio::null()).kill_on_drop(true);
    command
}

/// Simulated nodes of 32 CPUs, with the label `pool=cpu`.
pub fn cpu_nodes(count: usize) -> Value {
    json!({"name": "cpu", "count": count, "resources": {"cpu": 32, "memory": "128Gi"}, "labels": {"pool": "cpu"}})
}

/// Of one of Gangway's own kinds.
pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "gangway.dev/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn cluster(name: &str, nodes: &[Value]) -> Value {
    object("Cluster", name, json!({"simulated": {"nodes": nodes}}))
}

/// `team-0` and so on.
pub fn queues(count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(|number| object("Queue", &format!("team-{number}"), json!({})))
}

pub fn list(items: impl IntoIterator<Item = Value>) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)}).to_string()
}

/// Looks again and again, so it is not for what is timed closely.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while !holds().await? {
        ensure!(Instant::now() < deadline, "waited in vain until {what}");
        sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

impl Hub {
    pub async fn with_cpu_nodes(count: usize) -> Result<Self> {
        Self::start(vec![cluster("bench", &[cpu_nodes(count)])], None).await
    }

    /// Returns once the objects are applied and all nodes are known. `member` is a kubeconfig.
    pub async fn start(objects: Vec<Value>, member: Option<&Path>) -> Result<Self> {
        let folder = TempDir::with_prefix("gangway-bench-")?;
        let (files, config) = (folder.path().join("objects.json"), folder.path().join("config"));
        let mut dev = gangway();
        dev.args(["dev", "--replicas", "3", "--dir"]).arg(folder.path());
        if !objects.is_empty() {
            fs::write(&files, list(objects))?;
            dev.arg("-f").arg(files);
        }
        if let Some(kubeconfig) = member {
            dev.arg("--member").arg(kubeconfig);
        }
        let log = folder.path().join("dev.log");
        let mut dev = dev.stderr(fs::File::create(&log)?).spawn()?;
        until("the hub is ready", async || {
            ensure!(dev.try_wait()?.is_none(), "the hub did not start: {}", fs::read_to_string(&log)?);
            Ok(config.exists())
        })
        .await?;
        let client = Client::from_file(&config)?.with_timeout(PATIENCE);
        Ok(Self { client, dev, restarted: Vec::new(), folder })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn folder_of(&self, replica: u64) -> PathBuf {
        self.path(&format!("hub-{replica}"))
    }

    pub async fn status(&self) -> Result<StatusResponse> {
        Ok(self.client.status(false).await?)
    }

    pub async fn leader(&self) -> Result<u64> {
        self.status().await?.leader.context("the hub has no leader")
    }

    /// On a connection of its own.
    pub async fn client_of(&self, replica: u64) -> Result<Client> {
        let member = self.status().await?.members.into_iter().find(|member| member.id == replica);
        Ok(self.client.pinned(member.context("there is no such replica")?.address))
    }

    fn pid(&self, replica: u64) -> Result<i32> {
        Ok(fs::read_to_string(self.folder_of(replica).join("pid"))?.trim().parse()?)
    }

    pub fn kill(&self, replica: u64) -> Result<()> {
        Ok(kill_process(Pid::from_raw(self.pid(replica)?).context("no process")?, Signal::KILL)?)
    }

    /// Returns at once.
    pub async fn restart(&mut self, replica: u64) -> Result<()> {
        let (old, dir) = (format!("/proc/{}", self.pid(replica)?), self.folder_of(replica));
        until("the old process has gone", async || Ok(!Path::new(&old).exists())).await?;
        let mut command = gangway();
        command.args(["hub", "run", "--address", "127.0.0.1:0", "--dir"]).arg(&dir);
        let child = command.stderr(fs::File::options().append(true).open(dir.join("log"))?).spawn()?;
        fs::write(dir.join("pid"), child.id().context("the replica has vanished")?.to_string())?;
        self.restarted.push(child);
        Ok(())
    }

    pub fn memory(&self, replica: u64) -> Result<Memory> {
        Memory::of(self.pid(replica)?)
    }

    pub fn cpu_time(&self, replica: u64) -> Result<Duration> {
        const TICK: Duration = Duration::from_millis(10);
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid(replica)?))?;
        let (_, fields) = stat.rsplit_once(") ").context("the process has no name")?;
        let user_and_system = fields.split(' ').skip(11).take(2).map(str::parse::<u32>);
        Ok(TICK * user_and_system.sum::<Result<u32, _>>()?)
    }

    pub fn peak_memory(&self, replicas: impl IntoIterator<Item = u64>) -> Result<Figure> {
        let peak =
            replicas.into_iter().try_fold(0, |peak, it| anyhow::Ok(self.memory(it)?.peak.max(peak)))?;
        Ok(Figure::size("the most memory that a living replica has had", peak))
    }

    /// The end of a round, whose figures it passes on with that of its memory.
    pub async fn conclude(self, mut figures: Vec<Figure>) -> Result<Vec<Figure>> {
        figures.push(self.peak_memory(REPLICAS)?);
        self.audit_and_stop().await?;
        Ok(figures)
    }

    /// Has every replica audit its state, and all agree on it.
    pub async fn audit_and_stop(mut self) -> Result<()> {
        let replicas = Vec::from_iter(self.client.addresses().into_iter().map(|it| self.client.pinned(it)));
        until("the replicas have applied the same entries", async || {
            let mut views = Vec::new();
            for replica in &replicas {
                let view = replica.status(true).await?;
                ensure!(view.violations.is_empty(), "the audit failed: {:?}", view.violations);
                views.push(view);
            }
            let are_level = views.iter().all(|view| view.applied_index == views[0].applied_index);
            ensure!(!are_level || views.iter().all(|it| it.digest == views[0].digest), "the replicas differ");
            Ok(are_level)
        })
        .await?;
        REPLICAS.into_iter().try_for_each(|replica| self.kill(replica))?;
        // Asked politely, it would first delete every pod that it has made.
        self.dev.start_kill()?;
        Ok(self.dev.wait().await.map(drop)?)
    }
}
