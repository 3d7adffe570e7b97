//! A million jobs in a thousand queues, which all wait for GPUs that are in use.

use std::cell::Cell;
use std::ffi::OsString;
use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use gangway_model::{Key, Kind, Phase};
use gangway_net::Client;
use gangway_net::api::GetRequest;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::Scale;
use crate::consensus::Writer;
use crate::figures::Figure;
use crate::hub::{Hub, REPLICAS, cluster, cpu_nodes, object, queues};
use crate::jobs::{self, time_to_start, time_until};
use crate::starts::{JOBS, NODES};

const BLOCKED: usize = 1_000_000;
const QUEUES: usize = 1000;
const GPUS_PER_NODE: usize = 8;
const JOBS_PER_CALL: usize = 2000;
const CLUSTERS: usize = 200;
const NODES_PER_CLUSTER: usize = 500;
/// Of the timed jobs, on each hub. With the warm-up, they nearly fill the nodes.
const SAMPLES: usize = 5;
/// At full size. Hubs that are still busy after this are measured as they are.
const SECONDS_TO_REST: usize = 120;
const PERCENT_AT_REST: f64 = 30.0;
const IDLE_TIME: Duration = Duration::from_secs(30);

/// One for each queue, which is its share.
fn gpu_nodes(queues: usize) -> Value {
    let resources = json!({"cpu": 64, "memory": "512Gi", "nvidia.com/gpu": GPUS_PER_NODE});
    json!({"name": "gpu", "count": queues, "resources": resources, "labels": {"pool": "gpu"}})
}

fn gpu_job(namespace: &str, number: usize, queues: usize, gpus: usize) -> Value {
    let pod = jobs::pod("gpu", json!({"cpu": "4", "nvidia.com/gpu": gpus}));
    let mut job = jobs::job(namespace, number, &pod);
    job["metadata"]["annotations"] = json!({"gangway.dev/queue": format!("team-{}", number % queues)});
    job
}

/// Each queue takes its node.
async fn fill_gpus(client: &Client, queues: usize) -> Result<()> {
    let holders = Vec::from_iter((0..queues).map(|it| gpu_job("holders", it, queues, GPUS_PER_NODE)));
    let submit = async { Ok(client.apply(jobs::request(&holders)).await.map(drop)?) };
    time_until(client, ("holders", queues, Phase::Running), submit).await.map(drop)
}

/// Each queue gets jobs of every size up to a node's.
async fn block(client: &Client, count: usize, queues: usize) -> Result<Figure> {
    let began = Instant::now();
    for first in (0..count).step_by(JOBS_PER_CALL) {
        let numbers = first..count.min(first + JOBS_PER_CALL);
        let some = numbers.map(|it| gpu_job("blocked", it, queues, 1 + it / queues % GPUS_PER_NODE));
        client.apply(jobs::request(&Vec::from_iter(some))).await?;
    }
    let took = began.elapsed();
    let queued = jobs::count_in(client, Phase::Queued).await?;
    ensure!(queued == count, "{queued} of {count} jobs are blocked");
    Ok(Figure::rate("blocked jobs taken in", count, took))
}

/// Snapshots and the like, which the last burst has set off, are no part of what comes next.
///
/// Returns what they still use then, which slows whichever of them is timed.
async fn come_to_rest(hubs: &[&Hub], scale: Scale) -> Result<Figure> {
    let spent = || hubs.iter().flat_map(|hub| REPLICAS.map(|it| hub.cpu_time(it))).sum::<Result<Duration>>();
    let mut percent = 0.0;
    for _ in 0..scale.of(SECONDS_TO_REST) {
        let before = spent()?;
        sleep(Duration::from_secs(1)).await;
        percent = 100.0 * (spent()? - before).as_secs_f64();
        if percent < PERCENT_AT_REST {
            break;
        }
    }
    Ok(Figure::new("all replicas at rest, before a sample", percent, "% of a core"))
}

/// Its GPUs are all in use.
async fn busy_hub(scale: Scale) -> Result<Hub> {
    let teams = scale.of(QUEUES);
    let fleet = cluster("bench", &[cpu_nodes(NODES), gpu_nodes(teams)]);
    let hub = Hub::start(queues(teams).chain([fleet]).collect(), None).await?;
    fill_gpus(&hub.client, teams).await?;
    time_to_start(&hub.client, "warm-up", scale.of(JOBS)).await?;
    Ok(hub)
}

/// A machine's speed drifts by more than a backlog costs. So two hubs take turns, and each pair of samples gives a ratio.
struct Twins {
    burdened: Hub,
    free: Hub,
    scale: Scale,
}

impl Twins {
    async fn compare(&self, what: &str, namespace: &str, pool: &str) -> Result<Vec<Figure>> {
        let (pod, mut figures) = (jobs::pod(pool, json!({"cpu": "1"})), Vec::new());
        let count = self.scale.of(JOBS);
        for number in 0..SAMPLES {
            let namespace = format!("{namespace}-{number}");
            let all = Vec::from_iter((0..count).map(|it| jobs::job(&namespace, it, &pod)));
            let (hubs, mut times) = ([&self.burdened, &self.free], [Duration::ZERO; 2]);
            // Neither always goes first.
            for turn in [number % 2, 1 - number % 2] {
                figures.push(come_to_rest(&hubs, self.scale).await?);
                let client = &hubs[turn].client;
                let submit = jobs::one_by_one(client, &all);
                times[turn] = time_until(client, (&namespace, count, Phase::Running), submit).await?;
            }
            let [burdened, free] = times;
            figures.extend([
                Figure::rate(&format!("{what}, behind them"), count, burdened),
                Figure::rate(&format!("{what}, without them"), count, free),
                Figure::new(
                    &format!("{what}, pair by pair"),
                    100.0 * free.div_duration_f64(burdened),
                    "% of the rate",
                ),
            ]);
        }
        Ok(figures)
    }
}

pub async fn throughput(scale: Scale) -> Result<Vec<Figure>> {
    let twins = Twins { burdened: busy_hub(scale).await?, free: busy_hub(scale).await?, scale };
    let mut figures = vec![block(&twins.burdened.client, scale.of(BLOCKED), scale.of(QUEUES)).await?];
    figures.extend(twins.compare("jobs on other nodes", "apart", "cpu").await?);
    figures.extend(twins.compare("jobs on the nodes that they wait for", "beside", "gpu").await?);
    // As it would be ten minutes later.
    let policy = object("SchedulingPolicy", "default", json!({"holdAfter": "0s"}));
    twins.burdened.client.apply(jobs::request([&policy])).await?;
    figures.extend(twins.compare("jobs there, once holds are due", "among", "gpu").await?);
    twins.free.audit_and_stop().await?;
    twins.burdened.conclude(figures).await
}

pub async fn footprint(scale: Scale) -> Result<Vec<Figure>> {
    let (clusters, gpus_in_each) = (scale.of(CLUSTERS), QUEUES / CLUSTERS);
    let teams = clusters * gpus_in_each;
    let nodes = [cpu_nodes(NODES_PER_CLUSTER - gpus_in_each), gpu_nodes(gpus_in_each)];
    let fleet = (0..clusters).map(|number| cluster(&format!("site-{number}"), &nodes));
    let mut hub = Hub::start(queues(teams).chain(fleet).collect(), None).await?;
    let term = hub.status().await?.term;
    fill_gpus(&hub.client, teams).await?;
    let mut figures = vec![block(&hub.client, scale.of(BLOCKED), teams).await?];

    come_to_rest(&[&hub], scale).await?;
    let leader = hub.leader().await?;
    let before = hub.cpu_time(leader)?;
    sleep(IDLE_TIME).await;
    let busy = (hub.cpu_time(leader)? - before).div_duration_f64(IDLE_TIME);
    figures.push(Figure::new("an idle leader", 100.0 * busy, "% of a core"));
    let took = time_to_start(&hub.client, "bench", scale.of(JOBS)).await?;
    figures.push(Figure::rate("jobs started", scale.of(JOBS), took));
    figures.push(Figure::time("the slowest write during snapshots", slowest_during_snapshots(&hub).await?));
    figures.push(Figure::new("elections so far", (hub.status().await?.term - term) as f64, "in all"));
    for replica in REPLICAS {
        let (now, peak) = match replica == leader {
            true => ("the leader's memory", "the most that the leader has had"),
            false => ("a follower's memory", "the most that a follower has had"),
        };
        let memory = hub.memory(replica)?;
        figures.extend([Figure::size(now, memory.now), Figure::size(peak, memory.peak)]);
    }

    let leader = hub.leader().await?;
    let restarted = hub.client_of(leader).await?;
    hub.kill(leader)?;
    let began = Instant::now();
    time_to_start(&hub.client, "failover", 1).await?;
    figures.push(Figure::time("from the leader's death to the next job's start", began.elapsed()));
    let began = Instant::now();
    hub.restart(leader).await?;
    restarted.get(GetRequest { key: Key::global(Kind::Namespace, "failover"), brief: true }).await?;
    figures.push(Figure::time("from its restart to a linearizable read there", began.elapsed()));
    hub.conclude(figures).await
}

/// One client makes small writes. Another fills the log, until every replica has written a snapshot.
async fn slowest_during_snapshots(hub: &Hub) -> Result<Duration> {
    let newest = || REPLICAS.into_iter().map(|it| newest_snapshot(hub, it)).collect::<Result<Vec<_>>>();
    let (before, slowest, filler) = (newest()?, Cell::new(Duration::ZERO), hub.client_of(REPLICAS[0]).await?);
    let fill = async {
        let metadata = json!({"name": "ballast"});
        let data = json!({"v": "x".repeat(200_000)});
        let ballast = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        while newest()?.iter().zip(&before).any(|(now, before)| now == before) {
            filler.apply(jobs::request([&ballast])).await?;
        }
        // The log is purged after that.
        sleep(Duration::from_secs(3)).await;
        anyhow::Ok(())
    };
    let probe = async {
        for number in 0.. {
            let began = Instant::now();
            hub.client.write(number).await?;
            slowest.set(slowest.get().max(began.elapsed()));
        }
        anyhow::Ok(())
    };
    tokio::select! {
        filled = fill => filled,
        failed = probe => failed,
    }?;
    Ok(slowest.get())
}

fn newest_snapshot(hub: &Hub, replica: u64) -> Result<Option<OsString>> {
    let files = fs::read_dir(hub.folder_of(replica).join("store/snapshots"))?.flatten();
    Ok(files
        .filter(|file| file.path().extension().is_some_and(|it| it == "snap"))
        .map(|it| it.file_name())
        .max())
}
