//! Gangway and its peers in turn, on one machine. docs/figures.md has the methods and the results.
//!
//! `cargo bench --bench speed -- --help`

mod backlog;
mod churn;
mod consensus;
mod etcd;
mod figures;
mod hub;
mod jobs;
mod kubernetes;
mod memory;
mod planner;
mod rig;
mod slurm;
mod starts;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, bail};
use clap::{Parser, ValueEnum};
use tokio::signal::unix::{SignalKind, signal};

use self::figures::Figure;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Options {
    /// [default: all but churn]
    rows: Vec<Row>,
    /// Each has a fresh hub and a fresh peer. The rows with a million jobs have one
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
    /// Multiplies the size of each row
    #[arg(long, default_value_t = 1.0)]
    times: f64,
    /// Calls under way at one time, where each job is a call
    #[arg(long, default_value = "32")]
    callers: NonZeroUsize,
    /// Leave the peers out. Otherwise Slurm must be installed, and KUBE_CACHE must name a folder for the others
    #[arg(long)]
    alone: bool,
    /// Given by cargo.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Row {
    /// One-task jobs, one call each
    Jobs,
    /// The same, in one `gangway apply`
    Bulk,
    /// From submission to start, on an idle hub
    Latency,
    /// Linearizable writes from 64 clients
    Writes,
    /// From the leader's death to the next write
    Failover,
    /// Real processes, run to their end
    Processes,
    /// Pods bound in a real Kubernetes member
    Pods,
    /// The planner alone, on mixed gangs and GPU shares
    Planner,
    /// One gang of 4,096 tasks within a hard limit
    Gang,
    /// Jobs behind a million that are blocked
    Backlog,
    /// 100,000 nodes and a million jobs: memory, idling, snapshots and a restart
    Scale,
    /// Half an hour of full load: elections, memory and disk
    Churn,
}

/// What `--times` makes of a size.
#[derive(Clone, Copy)]
struct Scale(f64);

impl Scale {
    fn of(self, size: usize) -> usize {
        ((size as f64 * self.0).round() as usize).max(1)
    }
}

impl Row {
    async fn ours(self, scale: Scale) -> Result<Vec<Figure>> {
        match self {
            Self::Jobs => starts::call_by_call(scale).await,
            Self::Bulk => starts::in_bulk(scale).await,
            Self::Latency => starts::when_idle(scale).await,
            Self::Writes => consensus::writes(scale).await,
            Self::Failover => consensus::failover(scale).await,
            Self::Processes => starts::processes(scale).await,
            Self::Pods => kubernetes::through_agent(scale).await,
            Self::Planner => planner::mixed(scale),
            Self::Gang => planner::one_gang(scale),
            Self::Backlog => backlog::throughput(scale).await,
            Self::Scale => backlog::footprint(scale).await,
            Self::Churn => churn::run(scale).await,
        }
    }

    async fn theirs(self, scale: Scale) -> Result<Option<Figure>> {
        Ok(Some(match self {
            Self::Jobs | Self::Bulk | Self::Pods => kubernetes::scheduler_rate(scale).await?,
            Self::Latency => kubernetes::scheduler_latency(scale).await?,
            Self::Writes => etcd::writes(scale).await?,
            Self::Failover => etcd::failover().await?,
            Self::Processes => slurm::rate(scale).await?,
            Self::Planner | Self::Gang | Self::Backlog | Self::Scale | Self::Churn => return Ok(None),
        }))
    }

    fn is_long(self) -> bool {
        matches!(self, Self::Backlog | Self::Scale | Self::Churn)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let [mut interrupted, mut terminated] =
        [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
    // Dropping what is under way stops its hub and its peer.
    tokio::select! {
        measured = measure(Options::parse()) => return measured,
        _ = interrupted.recv() => {}
        _ = terminated.recv() => {}
    }
    bail!("stopped by a signal")
}

async fn measure(Options { mut rows, rounds, times, callers, alone, .. }: Options) -> Result<()> {
    jobs::CALLERS.store(callers.get(), Ordering::Relaxed);
    if rows.is_empty() {
        rows.extend(Row::value_variants().iter().filter(|row| **row != Row::Churn));
    }
    for row in rows {
        let about = row.to_possible_value().and_then(|value| value.get_help().cloned());
        let about = about.context("every row says what it is")?;
        println!("{about}");
        let mut figures = Vec::new();
        for _ in 0..if row.is_long() { 1 } else { rounds.get() } {
            figures.extend(row.ours(Scale(times)).await.context("Gangway could not be measured")?);
            if !alone {
                figures.extend(row.theirs(Scale(times)).await.context("the peer could not be measured")?);
            }
        }
        figures::print(&figures);
    }
    Ok(())
}

/// A file under `tests/`.
fn script(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests").join(path)
}
