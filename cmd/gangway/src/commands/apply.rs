//! `gangway apply`

use std::collections::BTreeSet;
use std::time::Duration;

use clap::{Args, ValueEnum};
use gangway_agent::ProcessBackend;
use gangway_model::object::Spec;
use gangway_model::{Effect, Kind};
use gangway_net::Client;
use gangway_net::api::item::View;
use gangway_net::api::{Applied, ApplyRequest, ListRequest};

use crate::flags::{Connection, DryRun, Files, Namespace, Submission};
use crate::output::{Encoding, document, outlook, reference, terminal};

const EXAMPLES: &str = "\
Every file is checked before anything is sent. A dry run also says whether each job would start, evict or wait.

Examples:
  gangway apply -f train.yaml
  gangway apply -R -f manifests/ -n nlp
  gangway apply -f - --dry-run < train.yaml";

/// A warning is not worth a longer wait.
const WARNING_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Apply {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    dry_run: DryRun,
    /// Print the names, or the documents as they were sent
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Name,
    Json,
    Yaml,
}

impl Apply {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<()> {
        let submissions = self.files.submissions(&self.namespace)?;
        let applied = match self.dry_run.is_client_only() {
            true => Vec::new(),
            false => send(&connection.client()?, &submissions, self.dry_run.is_on()).await?,
        };
        let names = submissions.iter().map(|submission| reference(&submission.object.key()));
        let documents = || match &submissions[..] {
            [only] => only.json(),
            all => document::list(all.iter().map(Submission::json)),
        };
        match self.output {
            None if self.dry_run.is_client_only() => names
                .into_iter()
                .try_for_each(|name| terminal::line(format_args!("{name} is valid (dry run)"))),
            None => self.announce(&applied),
            Some(Format::Name) => names.into_iter().try_for_each(terminal::line),
            Some(Format::Json) => Encoding::Json.print(&documents()),
            Some(Format::Yaml) => Encoding::Yaml.print(&documents()),
        }
    }

    fn announce(&self, all: &[Applied]) -> anyhow::Result<()> {
        for applied in all {
            terminal::line(format_args!(
                "{} {}{}",
                reference(&applied.key),
                effect(applied),
                self.dry_run.suffix()
            ))?;
            let forecast = applied.forecast.iter().filter(|forecast| forecast.fate.is_some());
            forecast
                .flat_map(outlook::forecast_lines)
                .try_for_each(|line| terminal::line(format_args!("  {line}")))?;
        }
        if self.dry_run.is_on() {
            warn_of_unforeseen(all);
        }
        Ok(())
    }
}

/// In kubectl's words.
pub fn effect(applied: &Applied) -> &'static str {
    match applied.receipt.effect() {
        Effect::Created => "created",
        Effect::Updated => "configured",
        Effect::Unchanged => "unchanged",
        Effect::Deleted => "deleted",
    }
}

pub fn warn_of_unforeseen(dry_run: &[Applied]) {
    let jobs: BTreeSet<_> = dry_run.iter().map(|it| &it.key).filter(|key| key.kind() == Kind::Job).collect();
    match (dry_run.iter().filter(|it| it.forecast.is_some()).count(), jobs.len()) {
        (foreseen, all) if foreseen == all => {}
        (0, _) => terminal::warn("the files are too large for a forecast"),
        (foreseen, all) => terminal::warn(format_args!(
            "the forecast is for the first {foreseen} of {all} jobs, as if the others were not there"
        )),
    }
}

/// What became of each. A refusal is laid to the place where its object was read.
pub async fn send(
    client: &Client,
    submissions: &[Submission],
    dry_run: bool,
) -> anyhow::Result<Vec<Applied>> {
    let documents = submissions.iter().map(Submission::document).collect();
    let applied =
        client.apply(ApplyRequest { documents, dry_run, request_key: None }).await.map_err(|error| {
            match error.position.and_then(|position| submissions.get(position as usize)) {
                Some(refused) => anyhow::Error::new(error).context(refused.origin.to_string()),
                None => error.into(),
            }
        })?;
    warn_of_images(client, submissions).await;
    Ok(applied)
}

/// The process back end says that it ignores an image only in its own log, which a job's owner does not see.
pub async fn warn_of_images(client: &Client, submissions: &[Submission]) {
    let names_image = |submission: &Submission| match &submission.object.spec {
        Some(Spec::Job(job)) => {
            job.roles.iter().flat_map(|role| &role.template.programs).any(|program| !program.image.is_empty())
        }
        _ => false,
    };
    if !submissions.iter().any(names_image) {
        return;
    }
    let agents =
        client.with_timeout(WARNING_PATIENCE).list(ListRequest::all(Kind::Agent)).await.unwrap_or_default();
    let clusters = agents.items.into_iter().filter_map(|item| match item.view {
        Some(View::Agent(agent)) if agent.backend == ProcessBackend::NAME => Some(agent.cluster),
        _ => None,
    });
    for cluster in clusters.collect::<BTreeSet<_>>() {
        terminal::warn(format_args!("cluster {cluster} runs tasks as plain processes, and ignores `image`"));
    }
}
