//! `gangway run`

mod array;
mod interactive;
mod job;

use std::process::ExitCode;

use clap::Args;
use gangway_model::NumaPolicy;
use gangway_model::{Amount, Key, QuantityError, Resource, Span, Verb, WHOLE};
use gangway_net::Client;
use gangway_net::api::{ApplyRequest, Document};

use self::array::Array;
use super::{apply, steer};
use crate::exit::success_if;
use crate::flags::{Connection, DryRun, Namespace, Submission, name};
use crate::follow::{self, Attachment};
use crate::output::terminal::ClosedPipe;
use crate::output::{Encoding, reference, terminal};
use crate::service::stop_on_signal;

const EXAMPLES: &str = "\
The job is never retried. Ctrl-C cancels it. Its tasks get RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT if
there are several.

Examples:
  gangway run -- nvidia-smi
  gangway run --replicas 4 --gpus H100:8 --time 2h -- python train.py --epochs 3
  gangway run --gpus 0.25 --require-isolation -- python serve.py
  gangway run --replicas 16 --gpus 8 --cpu 32 --numa-policy restricted --network-tier rack -- python train.py
  gangway run --array 1-100%10 -- sh -c 'python trial.py --seed $GANGWAY_ARRAY_INDEX'
  gangway run --after train --detach -- python evaluate.py
  gangway run -it --gpus 1 -- bash
  gangway run --name train --dry-run=client -o yaml -- python train.py > train.yaml";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    /// The job's name [default: the program's, with a random ending]
    #[arg(long, value_parser = name)]
    name: Option<String>,
    #[command(flatten)]
    namespace: Namespace,
    /// The queue, or namespace/NAME for one of the namespace's own [default: default]
    #[arg(long)]
    queue: Option<String>,
    /// The PriorityClass
    #[arg(long, value_name = "NAME", value_parser = name)]
    priority_class: Option<String>,
    /// Run only within this reservation
    #[arg(long, value_name = "NAME", value_parser = name)]
    reservation: Option<String>,
    /// Opt out of eviction, as far as the queue allows that
    #[arg(long)]
    no_preemptible: bool,
    /// Also use nodes that are on loan, and be evicted when the loan ends
    #[arg(long)]
    revocable: bool,
    /// How long the job should wait at most
    #[arg(long, value_name = "DURATION")]
    sla: Option<Span>,
    /// The container image, where tasks run in containers
    #[arg(long)]
    image: Option<String>,
    /// How many tasks. They start together or not at all
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    replicas: u32,
    /// Independent tasks, each with its GANGWAY_ARRAY_INDEX, and at most AT-ONCE at a time. One that fails stops no other
    #[arg(long, value_name = "COUNT|FIRST-LAST[%AT-ONCE]", conflicts_with_all = ["replicas", "stdin", "network_tier", "preferred_network_tier"])]
    array: Option<Array>,
    /// Wait for these jobs to succeed, or to end as is said, and be cancelled if they do not
    #[arg(long, value_name = "JOB[:success|failure|any]", value_delimiter = ',')]
    after: Vec<String>,
    /// Pass standard input on to the command. The job ends with the command, or after --time [default with -i: 12h]
    #[arg(short = 'i', long, conflicts_with_all = ["detach", "output"])]
    stdin: bool,
    /// With -i, run the command on a terminal
    #[arg(short, long, requires = "stdin")]
    tty: bool,
    /// CPUs for each task, as in 2 or 500m
    #[arg(long, value_name = "QUANTITY", value_parser = quantity)]
    cpu: Option<String>,
    /// Memory for each task, as in 16Gi
    #[arg(long, value_name = "QUANTITY", value_parser = quantity)]
    memory: Option<String>,
    /// GPUs for each task, or a part of one, as in 8 or 0.25. MODEL is a value of the node label nvidia.com/gpu.product
    #[arg(long, value_name = "[MODEL:]COUNT", value_parser = gpus)]
    gpus: Option<Gpus>,
    /// Share cards, and have so much of each one's memory, as in 10Gi or 25%
    #[arg(long, value_name = "QUANTITY")]
    gpu_memory: Option<String>,
    /// Share cards only where each task is held to its memory
    #[arg(long)]
    require_isolation: bool,
    /// Give each task its CPUs to itself. --cpu must be a whole number
    #[arg(long, requires = "cpu")]
    pin_cpus: bool,
    /// How strictly a task's CPUs and GPUs keep to few NUMA cells. It pins whole CPUs
    #[arg(long, value_name = "POLICY", value_parser = NumaPolicy::ALL.map(NumaPolicy::word))]
    numa_policy: Option<String>,
    /// Wait until all tasks fit in one domain of at most this tier, given by number or name
    #[arg(long, value_name = "TIER")]
    network_tier: Option<String>,
    /// Keep all tasks within this tier if there is room, and start anyway if not
    #[arg(long, value_name = "TIER", conflicts_with = "network_tier")]
    preferred_network_tier: Option<String>,
    /// The time limit, as in 90s or 1h30m
    #[arg(long, value_name = "DURATION")]
    time: Option<Span>,
    /// What becomes of its tasks when they are out of the hub's reach [default: wait]
    #[arg(long, value_name = "RULE", value_parser = ["wait", "stop-and-move", "move"])]
    on_disconnect: Option<String>,
    /// How long they may be out of reach before they are moved [default: 5m]
    #[arg(long, value_name = "DURATION", requires = "on_disconnect")]
    disconnect_after: Option<Span>,
    /// Print the job's name, and leave it to run
    #[arg(short, long)]
    detach: bool,
    #[command(flatten)]
    dry_run: DryRun,
    /// Print the job's document, and leave it to run
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Encoding>,
    /// The program and its arguments. No shell reads them
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

#[derive(Clone)]
struct Gpus {
    model: Option<String>,
    count: String,
    amount: Amount,
}

impl Run {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<ExitCode> {
        let submission = self.submission()?;
        let key = submission.object.key();
        if self.detach || self.output.is_some() || self.dry_run.is_on() {
            if !self.dry_run.is_client_only() {
                create(&connection.client()?, &submission, self.dry_run.is_on()).await?;
            }
            match self.output {
                Some(encoding) => encoding.print(&submission.json())?,
                None => terminal::line(format_args!("{}{}", reference(&key), self.dry_run.suffix()))?,
            }
            return Ok(ExitCode::SUCCESS);
        }

        let client = connection.client()?;
        // From before the job exists, so that no Ctrl-C can leave it behind.
        let stop = stop_on_signal()?;
        create(&client, &submission, false).await?;
        terminal::note(format_args!("{} created", reference(&key)));
        if self.stdin {
            let session = interactive::session(&client, &key, self.command, self.tty);
            let outcome = stop.run_until_cancelled(session).await;
            return cancel(&client, &key).await.and_then(|()| outcome.unwrap_or(Ok(ExitCode::FAILURE)));
        }
        match stop.run_until_cancelled(Attachment::following().show(&client, &key)).await {
            Some(Ok(shown)) => Ok(success_if(follow::report(&shown.record.job))),
            Some(Err(error)) if !error.is::<ClosedPipe>() => Err(error),
            // A program whose reader has gone is stopped, here as in a shell.
            Some(Err(_)) | None => cancel(&client, &key).await.map(|()| ExitCode::FAILURE),
        }
    }
}

impl Gpus {
    fn is_part(&self) -> bool {
        (1..WHOLE).contains(&self.amount)
    }
}

/// Never takes over a job of the same name.
async fn create(client: &Client, submission: &Submission, dry_run: bool) -> anyhow::Result<()> {
    let documents = vec![Document { if_revision: Some(0), ..submission.document() }];
    client.apply(ApplyRequest { documents, dry_run, request_key: None }).await?;
    apply::warn_of_images(client, std::slice::from_ref(submission)).await;
    Ok(())
}

async fn cancel(client: &Client, key: &Key) -> anyhow::Result<()> {
    match steer::send(client, Verb::Cancel, std::slice::from_ref(key), false).await {
        Ok(_) => terminal::note(format_args!("{} cancelled", reference(key))),
        Err(error) if steer::is_over(&error) => terminal::note(error),
        Err(error) => return Err(anyhow::Error::new(error).context(format!("cannot cancel {key}"))),
    }
    Ok(())
}

fn quantity(text: &str) -> Result<String, QuantityError> {
    Resource::Cpu.parse_amount(text).map(|_| text.into())
}

fn gpus(text: &str) -> anyhow::Result<Gpus> {
    let (model, count) =
        text.rsplit_once(':').map_or((None, text), |(model, count)| (Some(model.into()), count));
    anyhow::ensure!(
        model.as_ref().is_none_or(|model: &String| !model.is_empty()),
        "the model is missing, as in H100:8"
    );
    // Only CPUs are read to the thousandth.
    let amount = Resource::Cpu.parse_amount(count)?;
    anyhow::ensure!(
        amount < WHOLE || amount % WHOLE == 0,
        "it is neither whole cards nor a part of one, as in 0.25"
    );
    Ok(Gpus { model, count: count.into(), amount })
}
