//! A real API server with one etcd, and nodes that have no kubelet. `kube_scheduler.py` is its client.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gangway_model::{Key, Kind};
use gangway_net::api::GetRequest;
use gangway_net::api::item::View;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::figures::Figure;
use crate::hub::{Hub, until};
use crate::jobs::{self, WARM_UP_JOBS, callers};
use crate::rig::Rig;
use crate::starts::{IDLE_JOBS, JOBS, LULL, NODES};
use crate::{Scale, script};

const PORT: &str = "26443";

/// One of those that kube-up.sh installs.
pub async fn program(name: &str) -> Result<PathBuf> {
    let cache =
        std::env::var_os("KUBE_CACHE").context("KUBE_CACHE must name a folder for the peers' programs")?;
    let installed = Command::new(script("rigs/kube-up.sh")).arg("install").arg(&cache).status().await?;
    ensure!(installed.success(), "{name} could not be installed");
    Ok(PathBuf::from(cache).join("bin").join(name))
}

/// The script, which prints a line for each result.
struct Script(Child, Lines<BufReader<ChildStdout>>);

impl Script {
    fn start(cluster: &Rig, what: &str, numbers: &[usize]) -> Result<Self> {
        let mut command = Command::new("python3");
        command.arg(script("bench/kube_scheduler.py")).arg(cluster.state()).args([PORT, what]);
        let mut child = command.args(numbers.iter().map(usize::to_string)).stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(child.stdout.take().context("the script has an output")?).lines();
        Ok(Self(child, lines))
    }

    async fn line(&mut self) -> Result<String> {
        self.1.next_line().await?.context("kube_scheduler.py has ended early")
    }

    async fn finish(mut self) -> Result<()> {
        ensure!(self.0.wait().await?.success(), "kube_scheduler.py has failed");
        Ok(())
    }
}

impl Drop for Script {
    /// Interrupted, it stops its scheduler.
    fn drop(&mut self) {
        if let Some(pid) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            kill_process(pid, Signal::INT).ok();
        }
    }
}

async fn seconds(cluster: &Rig, what: &str, numbers: &[usize]) -> Result<Duration> {
    let mut script = Script::start(cluster, what, numbers)?;
    let took = Duration::from_secs_f64(script.line().await?.parse()?);
    script.finish().await.map(|()| took)
}

async fn cluster(scale: Scale) -> Result<Rig> {
    let cluster = Rig::up("kube-up.sh", &[PORT])?;
    Script::start(&cluster, "nodes", &[scale.of(NODES), callers()])?.finish().await?;
    Ok(cluster)
}

pub async fn scheduler_rate(scale: Scale) -> Result<Figure> {
    let took = seconds(&cluster(scale).await?, "rate", &[scale.of(JOBS), callers()]).await?;
    Ok(Figure::rate("kube-scheduler, pods bound", scale.of(JOBS), took).into_yardstick())
}

pub async fn scheduler_latency(scale: Scale) -> Result<Figure> {
    let took = seconds(&cluster(scale).await?, "latency", &[IDLE_JOBS, LULL.as_millis() as usize]).await?;
    Ok(Figure::time("kube-scheduler, median time to a bind", took).into_yardstick())
}

/// The agent makes pods that can go to one node only, and the member's own scheduler binds them.
pub async fn through_agent(scale: Scale) -> Result<Vec<Figure>> {
    let (member, count) = (cluster(scale).await?, scale.of(JOBS));
    let hub = Hub::start(Vec::new(), Some(&member.state().join("admin.kubeconfig"))).await?;
    until("the hub has the member's nodes", async || {
        let request = GetRequest { key: Key::global(Kind::Cluster, "member-1"), brief: true };
        let view = hub.client.get(request).await?.item.view;
        Ok(matches!(view, Some(View::Cluster(it)) if it.nodes as usize == scale.of(NODES)))
    })
    .await?;
    let pod = jobs::pod("cpu", json!({"cpu": "1"}));
    let all = Vec::from_iter((0..WARM_UP_JOBS + count).map(|number| jobs::job("default", number, &pod)));
    let (warm_up, timed) = all.split_at(WARM_UP_JOBS);
    let mut binds = Script::start(&member, "binds", &[WARM_UP_JOBS, count])?;
    tokio::try_join!(jobs::one_by_one(&hub.client, warm_up), binds.line())?;

    let (submit, began) = (jobs::one_by_one(&hub.client, timed), Instant::now());
    tokio::try_join!(submit, binds.line())?;
    let took = began.elapsed();
    binds.finish().await?;
    hub.conclude(vec![Figure::rate("Gangway, pods bound", count, took)]).await
}
