//! Short jobs, as fast as the hub takes them.

use std::cell::Cell;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use gangway_model::Phase;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use crate::Scale;
use crate::figures::Figure;
use crate::hub::{Hub, REPLICAS};
use crate::jobs::{self, time_until};
use crate::starts::NODES;

const MINUTES: usize = 30;
/// Each submits a wave and waits for its end. While one waits, the other keeps the hub busy.
const TENANTS: [&str; 2] = ["east", "west"];
const WAVE: usize = 2000;

/// Prints a line a minute, with the most that any replica has had in it.
pub async fn run(scale: Scale) -> Result<Vec<Figure>> {
    let hub = Hub::with_cpu_nodes(NODES).await?;
    let (first_term, began, finished) = (hub.status().await?.term, Instant::now(), Cell::new(0));
    let end = began + Duration::from_mins(scale.of(MINUTES) as u64);
    let load = try_join_all(TENANTS.map(async |tenant| {
        let pod = jobs::pod("cpu", json!({"cpu": "1"}));
        for first in (0..).step_by(WAVE).take_while(|_| Instant::now() < end) {
            let mut wave =
                Vec::from_iter((first..first + WAVE).map(|number| jobs::job(tenant, number, &pod)));
            for job in &mut wave {
                job["metadata"]["annotations"] = json!({"sim.gangway.dev/runs-for": "100ms"});
            }
            let submit = jobs::one_by_one(&hub.client, &wave);
            time_until(&hub.client, (tenant, WAVE, Phase::Succeeded), submit).await?;
            finished.set(finished.get() + WAVE);
        }
        anyhow::Ok(())
    }));
    let sample = async {
        for minute in 0..scale.of(MINUTES) as u64 {
            let (mut memory, mut disk) = (0, 0);
            for second in 60 * minute + 1..=60 * (minute + 1) {
                sleep_until(began + Duration::from_secs(second)).await;
                for replica in REPLICAS {
                    memory = memory.max(hub.memory(replica)?.now >> 20);
                    disk = disk.max(bytes_in(&hub.folder_of(replica)) >> 20);
                }
            }
            println!(
                "  minute {}: {} jobs, {memory} MiB of memory, {disk} MiB of disk",
                minute + 1,
                finished.get()
            );
        }
        anyhow::Ok(())
    };
    tokio::try_join!(load, sample)?;
    let rate = Figure::rate("jobs run to their end", finished.get(), began.elapsed());
    let elections = hub.status().await?.term - first_term;
    hub.audit_and_stop().await?;
    Ok(vec![rate, Figure::new("elections", elections as f64, "in all")])
}

/// Files come and go meanwhile.
fn bytes_in(path: &Path) -> u64 {
    let below = std::fs::read_dir(path).into_iter().flatten().flatten().map(|entry| bytes_in(&entry.path()));
    below.sum::<u64>() + path.metadata().map_or(0, |it| it.blocks() * 512)
}
