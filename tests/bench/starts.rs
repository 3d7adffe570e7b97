//! How fast jobs start.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use gangway_model::Phase;
use serde_json::json;
use tokio::time::sleep;

use crate::Scale;
use crate::figures::{Figure, median};
use crate::hub::{self, Hub};
use crate::jobs::{self, time_to_start, time_until};

pub const JOBS: usize = 5000;
pub const NODES: usize = 1000;
pub const IDLE_JOBS: usize = 100;
/// Between two of them.
pub const LULL: Duration = Duration::from_millis(20);
pub const PROCESSES: usize = 1000;

async fn warm_hub(scale: Scale) -> Result<Hub> {
    let hub = Hub::with_cpu_nodes(scale.of(NODES)).await?;
    jobs::warm_up(&hub.client).await?;
    Ok(hub)
}

pub async fn call_by_call(scale: Scale) -> Result<Vec<Figure>> {
    let (hub, count) = (warm_hub(scale).await?, scale.of(JOBS));
    let took = time_to_start(&hub.client, "bench", count).await?;
    hub.conclude(vec![Figure::rate("Gangway, jobs started on simulated nodes", count, took)]).await
}

/// The time includes the command's own start, and its check of the file.
pub async fn in_bulk(scale: Scale) -> Result<Vec<Figure>> {
    let (hub, count) = (warm_hub(scale).await?, scale.of(JOBS));
    std::fs::write(hub.path("jobs.json"), hub::list(jobs::of_one_cpu("bench", count)))?;
    let apply = async {
        let mut command = hub::gangway();
        command.args(["apply", "-f"]).arg(hub.path("jobs.json")).arg("--config").arg(hub.path("config"));
        let output = command.output().await?;
        ensure!(output.status.success(), "apply failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    };
    let took = time_until(&hub.client, ("bench", count, Phase::Running), apply).await?;
    hub.conclude(vec![Figure::rate("Gangway, jobs started on simulated nodes", count, took)]).await
}

pub async fn when_idle(scale: Scale) -> Result<Vec<Figure>> {
    let (hub, mut starts, mut answers) = (warm_hub(scale).await?, Vec::new(), Vec::new());
    for number in 0..IDLE_JOBS {
        sleep(LULL).await;
        let namespace = format!("idle-{number}");
        let job = jobs::of_one_cpu(&namespace, 1);
        let submit = async {
            let began = Instant::now();
            jobs::one_by_one(&hub.client, &job).await.inspect(|()| answers.push(began.elapsed()))
        };
        starts.push(time_until(&hub.client, (&namespace, 1, Phase::Running), submit).await?);
    }
    hub.conclude(vec![
        Figure::time("Gangway, median time to a start on a simulated node", median(starts)),
        Figure::time("of that, the submission's own commit", median(answers)),
    ])
    .await
}

/// As many may run at once as on Slurm's pretended nodes.
pub async fn processes(scale: Scale) -> Result<Vec<Figure>> {
    let (hub, count) = (Hub::start(Vec::new(), None).await?, scale.of(PROCESSES));
    let cpu = format!("{}m", 1000 * std::thread::available_parallelism()?.get() / crate::slurm::SLOTS);
    let container = json!({"name": "c", "command": ["true"], "resources": {"requests": {"cpu": cpu}}});
    let pod = json!({"restartPolicy": "Never", "containers": [container]});
    let all: Vec<_> = (0..count).map(|number| jobs::job("bench", number, &pod)).collect();
    let submit = jobs::one_by_one(&hub.client, &all);
    let took = time_until(&hub.client, ("bench", count, Phase::Succeeded), submit).await?;
    hub.conclude(vec![Figure::rate("Gangway, jobs of `true` that succeeded", count, took)]).await
}
