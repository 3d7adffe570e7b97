//! The hub as a replicated store. The loops here drive etcd too, so that both have the same client.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::StreamExt;
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;
use gangway_net::Client;
use gangway_net::api::{ApplyRequest, Document};
use tokio::time::{interval, sleep};

use crate::Scale;
use crate::figures::Figure;
use crate::hub::{Hub, PATIENCE, REPLICAS};
use crate::jobs;
use crate::starts::NODES;

pub const CLIENTS: usize = 64;
pub const WRITES: usize = 30_000;
pub const VALUE_BYTES: usize = 300;

/// A write that is sent to a dead leader may hang, so a fresh one follows this often.
const PROBE_PERIOD: Duration = Duration::from_millis(10);

/// Makes something new under each number, and returns once that is durable on a majority.
pub trait Writer {
    async fn write(&self, number: usize) -> Result<()>;
}

impl Writer for Client {
    async fn write(&self, number: usize) -> Result<()> {
        let json = format!(
            r#"{{"apiVersion":"v1","kind":"ConfigMap","metadata":{{"name":"k{number}"}},"data":{{"v":"{}"}}}}"#,
            "x".repeat(VALUE_BYTES)
        );
        let request = ApplyRequest { documents: vec![Document::new(json)], ..ApplyRequest::default() };
        Ok(self.apply(request).await.map(drop)?)
    }
}

/// Each client has one write under way. One more each, which is not timed, opens their connections.
pub async fn time_writes(clients: &[impl Writer], count: usize) -> Result<Duration> {
    try_join_all(clients.iter().zip(count..).map(|(client, number)| client.write(number))).await?;
    let (next, began) = (Cell::new(0), Instant::now());
    try_join_all(clients.iter().map(async |client| {
        while next.get() < count {
            client.write(next.replace(next.get() + 1)).await?;
        }
        anyhow::Ok(())
    }))
    .await?;
    Ok(began.elapsed())
}

/// From `kill` until a write through one of the followers has succeeded.
pub async fn time_failover(followers: &[impl Writer], kill: impl FnOnce() -> Result<()>) -> Result<Duration> {
    try_join_all(followers.iter().zip(0..).map(|(follower, number)| follower.write(number))).await?;
    // At no set point between two heartbeats.
    sleep(Duration::from_secs(2) + Duration::from_millis(4) * gangway_net::random::<1>()[0].into()).await;
    let (mut ticks, mut writes, began) = (interval(PROBE_PERIOD), FuturesUnordered::new(), Instant::now());
    kill()?;
    let mut turns = followers.iter().cycle().zip(followers.len()..);
    loop {
        ensure!(began.elapsed() < PATIENCE, "no write has succeeded");
        tokio::select! {
            _ = ticks.tick() => writes.extend(turns.next().map(|(follower, number)| follower.write(number))),
            Some(outcome) = writes.next() => if outcome.is_ok() {
                return Ok(began.elapsed());
            }
        }
    }
}

pub async fn writes(scale: Scale) -> Result<Vec<Figure>> {
    let (hub, count, mut clients) = (Hub::start(Vec::new(), None).await?, scale.of(WRITES), Vec::new());
    for _ in 0..CLIENTS {
        clients.push(hub.client_of(hub.leader().await?).await?);
    }
    let before = hub.status().await?.revision;
    let took = time_writes(&clients, count).await?;
    let changes = hub.status().await?.revision - before;
    ensure!(changes >= (count + CLIENTS) as u64, "{count} writes made only {changes} changes");
    hub.conclude(vec![Figure::rate("Gangway, ConfigMaps made", count, took)]).await
}

/// Of a hub that has running jobs.
pub async fn failover(scale: Scale) -> Result<Vec<Figure>> {
    let mut hub = Hub::with_cpu_nodes(scale.of(NODES)).await?;
    jobs::time_to_start(&hub.client, "bench", scale.of(NODES)).await?;
    let (leader, mut followers) = (hub.leader().await?, Vec::new());
    let others = REPLICAS.into_iter().filter(|replica| *replica != leader);
    for replica in others.clone() {
        followers.push(hub.client_of(replica).await?);
    }
    let took = time_failover(&followers, || hub.kill(leader)).await?;
    let memory = hub.peak_memory(others)?;
    hub.restart(leader).await?;
    hub.audit_and_stop().await?;
    Ok(vec![Figure::time("Gangway", took), memory])
}
