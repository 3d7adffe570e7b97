//! The planner alone. The state machine rechecks each of its decisions, and is not timed.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use gangway_manifest::Item;
use gangway_model::command::Operation;
use gangway_model::step::Action;
use gangway_model::{
    AgentId, AgentReport, Apply, Command, Device, Enroll, Found, NodeSpec, Object, Receipt, Register,
    Replica, Resource, Round, Step, Timestamp, Token, TokenRole, WHOLE,
};
use gangway_planner::{Planner, Policies};
use gangway_state::{Event, State, VERSION};
use serde_json::{Value, json};

use crate::Scale;
use crate::figures::Figure;
use crate::hub::{object, queues};
use crate::memory::Memory;

const NODES: usize = 10_000;
const GPUS_PER_NODE: usize = 8;
const NODES_PER_RACK: usize = 16;
const QUEUES: usize = 10;
/// What the jobs ask for, as a part of all GPUs.
const LOAD: f64 = 0.9;
const GANG: usize = 4096;
/// As on a leader.
const BUDGET: usize = 2048;
const NOW: Timestamp = Timestamp(1 << 50);

struct Fleet {
    state: State,
    planner: Planner,
    /// The planner's, so far.
    time: Duration,
}

impl Fleet {
    fn of(nodes: Vec<NodeSpec>, others: impl Iterator<Item = Value>) -> Result<Self> {
        Memory::forget_own_peak()?;
        let state = State::default();
        let mut fleet =
            Self { planner: Planner::new(&state, Policies::default()), state, time: Duration::ZERO };
        let founder = Replica { id: 1, version: VERSION, ..Replica::default() };
        fleet.commit(Operation::Found(Found { founder, ..Found::default() }))?;
        let (name, role) = (String::from("bench"), TokenRole::Agent.into());
        let token = Token {
            id: name.clone(),
            role,
            cluster: name.clone(),
            expires: Timestamp::MAX,
            ..Token::default()
        };
        fleet.commit(Operation::IssueToken(token))?;
        let enroll = Enroll { token_id: name.clone(), role, name, ..Enroll::default() };
        let agent = AgentId(fleet.commit(Operation::Enroll(enroll))?[0].uid);
        fleet.carry_out(vec![
            Action::Register(Register { agent, boot: 1, ..Register::default() }),
            Action::Report(AgentReport { agent, incarnation: 1, nodes, ..AgentReport::default() }),
        ])?;
        fleet.planner.set_ready(&fleet.state, agent, true);
        fleet.plan(others)?;
        Ok(fleet)
    }

    fn timed<T>(&mut self, work: impl FnOnce(&mut Planner, &State) -> T) -> T {
        let began = Instant::now();
        let result = work(&mut self.planner, &self.state);
        self.time += began.elapsed();
        result
    }

    fn commit(&mut self, operation: Operation) -> Result<Vec<Receipt>> {
        let command = Command { version: VERSION, operation: Some(operation), ..Command::default() };
        let mut events = Vec::new();
        let reply = self.state.apply(NOW, command, &mut events);
        ensure!(reply.refusal.is_none(), "the state has refused a command: {:?}", reply.refusal);
        let refused = events.iter().find(|event| matches!(event, Event::StepRefused(_)));
        ensure!(refused.is_none(), "the state has refused a step: {refused:?}");
        self.timed(|planner, state| planner.observe(state, &events));
        Ok(reply.receipts)
    }

    fn carry_out(&mut self, actions: Vec<Action>) -> Result<()> {
        let steps = actions.into_iter().map(|action| Step { action: Some(action) }).collect();
        self.commit(Operation::Round(Round { steps, ..Round::default() })).map(drop)
    }

    /// Returns all the time that the planner takes, from the news of the objects until it is at rest.
    fn plan(&mut self, documents: impl Iterator<Item = Value>) -> Result<Duration> {
        self.time = Duration::ZERO;
        self.commit(Operation::Apply(Apply { objects: documents.map(read).collect::<Result<_>>()? }))?;
        while self.planner.next_work().is_some_and(|due| due <= NOW) {
            let plan = self.timed(|planner, state| planner.plan(state, NOW, BUDGET));
            self.carry_out(plan.actions().into())?;
            self.timed(|planner, state| planner.settle(state, plan));
        }
        Ok(self.time)
    }

    /// Returns how many tasks there are, all of which must have their place.
    fn audit(&self) -> Result<usize> {
        let violations = gangway_state::audit(&self.state);
        ensure!(violations.is_empty(), "the audit failed: {violations:?}");
        let wanted: usize = self.state.jobs().map(|job| job.spec.minimum as usize).sum();
        let placed: usize = self.state.jobs().map(|job| self.state.tasks_of(job.id).count()).sum();
        ensure!(placed == wanted, "{placed} of {wanted} tasks have been placed");
        Ok(placed)
    }
}

fn peak_memory() -> Result<Figure> {
    Ok(Figure::size("the most memory, with the state and the input", Memory::of("self")?.peak))
}

fn read(document: Value) -> Result<Object> {
    match gangway_manifest::read_json(document.to_string().as_bytes())?.item {
        Item::Object(object) => Ok(object),
        _ => bail!("{document} is no object"),
    }
}

fn gpu_node(number: usize) -> NodeSpec {
    let card =
        |index| Device { resource: Resource::Gpu.to_string(), index, memory: 80 << 30, ..Device::default() };
    let gpus = (Resource::Gpu, GPUS_PER_NODE as i64 * WHOLE);
    let capacity =
        [(Resource::Cpu, 128 * WHOLE), (Resource::Memory, 1 << 40), (Resource::Pods, 110 * WHOLE), gpus];
    NodeSpec {
        name: format!("n{number}"),
        capacity: capacity.into_iter().collect(),
        devices: (0..GPUS_PER_NODE as u32).map(card).collect(),
        ..NodeSpec::default()
    }
}

fn role(name: &str, replicas: usize, resources: Value) -> Value {
    json!({"name": name, "replicas": replicas, "command": "true", "resources": resources})
}

fn workers(replicas: usize, gpus: usize) -> Value {
    role(
        "worker",
        replicas,
        json!({"cpu": 8 * gpus, "memory": format!("{}Gi", 64 * gpus), "nvidia.com/gpu": gpus}),
    )
}

/// Of ten jobs, four share a card, three are one task of whole cards, two are gangs of up to 16 such tasks, and one is
/// a gang with a launcher. With how many GPUs it takes.
fn mixed_roles(random: &mut fastrand::Rng) -> (Vec<Value>, f64) {
    let (tasks, gpus) = (2 << random.u32(0..4), 1 << random.u32(0..4));
    let launcher = role("launcher", 1, json!({"cpu": 2, "memory": "4Gi"}));
    match random.u32(0..10) {
        0..4 => {
            let part = [0.1, 0.25, 0.5, 0.7][random.usize(0..4)];
            (vec![role("task", 1, json!({"cpu": 2, "memory": "16Gi", "nvidia.com/gpu": part}))], part)
        }
        4..7 => (vec![workers(1, gpus)], gpus as f64),
        7..9 => (vec![workers(tasks, gpus)], (tasks * gpus) as f64),
        _ => (vec![launcher, workers(tasks, gpus)], (tasks * gpus) as f64),
    }
}

/// The jobs come all at once, to an empty fleet.
pub fn mixed(scale: Scale) -> Result<Vec<Figure>> {
    let (nodes, mut random) = (scale.of(NODES), fastrand::Rng::with_seed(1));
    let mut fleet = Fleet::of((0..nodes).map(gpu_node).collect(), queues(QUEUES))?;
    let mut gpus_left = LOAD * (nodes * GPUS_PER_NODE) as f64;
    let took = fleet.plan((0..).map_while(|number| {
        let ((roles, gpus), queue) = (mixed_roles(&mut random), format!("team-{}", random.usize(0..QUEUES)));
        gpus_left -= gpus;
        (gpus_left > 0.0)
            .then(|| object("Job", &format!("job-{number}"), json!({"queue": queue, "roles": roles})))
    }))?;
    let memory = peak_memory()?;
    Ok(vec![Figure::rate("tasks placed", fleet.audit()?, took), memory])
}

/// Its tasks have one GPU each, and must be under one spine. Each of the ten has room for twice as many.
pub fn one_gang(scale: Scale) -> Result<Vec<Figure>> {
    let tasks = scale.of(GANG);
    let under_spine = (2 * tasks / GPUS_PER_NODE).next_multiple_of(NODES_PER_RACK);
    let nodes = (0..10 * under_spine).map(|number| {
        let labels = [("rack", number / NODES_PER_RACK), ("spine", number / under_spine)];
        NodeSpec {
            labels: labels.map(|(key, it)| (key.into(), format!("{key}-{it}"))).into(),
            ..gpu_node(number)
        }
    });
    let topology =
        object("Topology", "halls", json!({"levels": [{"nodeLabel": "spine"}, {"nodeLabel": "rack"}]}));
    let mut fleet = Fleet::of(nodes.collect(), [topology].into_iter())?;
    let spec = json!({"roles": [workers(tasks, 1)], "networkTier": "spine"});
    let took = fleet.plan([object("Job", "large", spec)].into_iter())?;
    let memory = peak_memory()?;
    fleet.audit()?;
    let nodes = fleet.state.nodes().filter(|ledger| !ledger.used.is_empty());
    let spines: BTreeSet<_> = nodes.map(|ledger| &ledger.node.spec.labels["spine"]).collect();
    ensure!(spines.len() == 1, "the gang is under {} spines", spines.len());
    Ok(vec![Figure::time("planned in", took), memory])
}
