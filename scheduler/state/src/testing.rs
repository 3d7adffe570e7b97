//! Builders that let tests read as stories.

#![allow(
    clippy::unwrap_used,
    clippy::panic,
    clippy::indexing_slicing,
    reason = "a test should stop where it goes wrong"
)]

use gangway_model::command::Operation;
use gangway_model::object::Spec;
use gangway_model::step::Action;
use gangway_model::*;

use crate::{Event, Found as FoundJob, Rejection, State, VERSION, audit};

/// From `"cpu=2 nvidia.com/gpu=1"`.
pub fn resources(text: &str) -> Resources {
    let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs
        .map(|(name, amount)| (Resource::from(name), Resource::from(name).parse_amount(amount).unwrap()))
        .collect()
}

/// With a numbered card for each GPU.
pub fn node(name: &str, capacity: &str) -> NodeSpec {
    let capacity = resources(capacity);
    let card = |index| Device { resource: Resource::Gpu.to_string(), index, ..Device::default() };
    let devices = (0..(capacity.get(&Resource::Gpu) / WHOLE) as u32).map(card).collect();
    NodeSpec { name: name.into(), capacity, devices, ..NodeSpec::default() }
}

/// All of its tasks are in the gang's minimum.
pub fn role(name: &str, replicas: u32, request: &str) -> Role {
    Role { name: name.into(), replicas, minimum: replicas, request: resources(request), ..Role::default() }
}

/// It needs the minimums of its roles to start, and that many successes to succeed.
pub fn gang(roles: impl IntoIterator<Item = Role>) -> JobSpec {
    let roles: Vec<_> = roles.into_iter().collect();
    let minimum = roles.iter().map(|role| role.minimum).sum::<u32>().max(1);
    let success =
        Success { at_end: vec![Goal { role: String::new(), count: minimum }], ..Success::default() };
    JobSpec { queue: DEFAULT_QUEUE.into(), roles, gang: true, minimum, success, ..JobSpec::default() }
}

/// No gang: `parallelism` tasks at a time, until `completions` have succeeded.
pub fn batch(parallelism: u32, completions: u32, request: &str) -> JobSpec {
    let role = Role { minimum: 0, completions: Some(completions), ..role("task", parallelism, request) };
    let mut spec = JobSpec { gang: false, ..gang([role]) };
    spec.success.at_end[0].count = completions;
    spec
}

/// So many tasks that run for ever, replaced with this much surge and this many unavailable.
pub fn service(replicas: u32, request: &str, max_surge: u32, max_unavailable: u32) -> JobSpec {
    let again =
        FailureRule { reaction: Reaction::RestartInPlace.into(), free: true, ..FailureRule::default() };
    let role = Role { minimum: 0, on_failure: vec![again], ..role("main", replicas, request) };
    JobSpec {
        gang: false,
        service: Some(Service { max_surge, max_unavailable, recreate: false }),
        ..gang([role])
    }
}

/// The role, held until so many tasks of another are ready.
pub fn after(other: &str, count: u32, role: Role) -> Role {
    Role { after: Dependency { goals: vec![Goal { role: other.into(), count }], any: false }, ..role }
}

/// The job, with one reaction to every failure and so many retries.
pub fn reacting(mut spec: JobSpec, reaction: Reaction, retries: u32) -> JobSpec {
    for role in &mut spec.roles {
        role.on_failure = vec![FailureRule { reaction: reaction.into(), ..FailureRule::default() }];
    }
    spec.retry.limit = Some(retries);
    spec
}

pub fn object(name: &str, spec: Spec) -> Object {
    let namespace =
        if matches!(spec, Spec::Job(_) | Spec::Attachment(_) | Spec::Propagation(_) | Spec::Ladder(_)) {
            DEFAULT_NAMESPACE
        } else {
            ""
        };
    let meta = Meta { namespace: namespace.into(), name: name.into(), ..Meta::default() }.into();
    let source = Source { body: format!("{spec:?}"), ..Source::default() }.into();
    Object { meta, source, spec: Some(spec), ..Object::default() }
}

pub fn job(name: &str, spec: JobSpec) -> Object {
    object(name, Spec::Job(spec.into()))
}

pub fn queue(name: &str, parent: &str, cap: &str) -> Object {
    object(
        name,
        Spec::Queue(QueueSpec { parent: parent.into(), cap: resources(cap), ..QueueSpec::default() }),
    )
}

pub fn queue_with(name: &str, spec: QueueSpec) -> Object {
    let mut object = object(split_path(name).1, Spec::Queue(spec));
    object.meta.make_mut().namespace = split_path(name).0.into();
    object
}

/// It claims every job of the default namespace.
pub fn policy(spec: PropagationSpec) -> Object {
    object("policy", Spec::Propagation(PropagationSpec { selectors: vec![JobSelector::default()], ..spec }))
}

/// `p7` has the value 7.
pub fn class(value: i32) -> Object {
    object(
        &format!("p{value}"),
        Spec::PriorityClass(PriorityClassSpec { value, ..PriorityClassSpec::default() }),
    )
}

/// So many slots for the default queue.
pub fn reservation(start: Timestamp, duration: Span, count: u32, slot: &str) -> ReservationSpec {
    ReservationSpec {
        queue: DEFAULT_QUEUE.into(),
        start,
        duration,
        count,
        resources: resources(slot),
        ..ReservationSpec::default()
    }
}

pub fn command(operation: Operation) -> Command {
    Command { version: VERSION, caller: "admin".into(), operation: Some(operation), ..Command::default() }
}

/// A founded hub without Raft, audited after every command.
#[derive(Clone)]
pub struct TestHub {
    pub state: State,
    pub now: Timestamp,
    /// Since they were last taken.
    pub events: Vec<Event>,
}

impl Default for TestHub {
    fn default() -> Self {
        let mut hub =
            Self { state: State::default(), now: Timestamp::EPOCH + Span::hours(1000), events: Vec::new() };
        let founder = Replica { id: 1, version: VERSION, ..Replica::default() };
        hub.run(Operation::Found(Found { founder, ..Found::default() })).unwrap();
        hub
    }
}

impl TestHub {
    pub fn send(&mut self, command: Command) -> Result<Vec<Receipt>, Refusal> {
        let reply = self.state.apply(self.now, command, &mut self.events);
        assert_eq!(audit(&self.state), []);
        reply.refusal.map_or(Ok(reply.receipts), Err)
    }

    pub fn run(&mut self, operation: Operation) -> Result<Vec<Receipt>, Refusal> {
        self.send(command(operation))
    }

    pub fn apply(&mut self, object: Object) -> Result<Receipt, Refusal> {
        Ok(self.run(Operation::Apply(Apply { objects: vec![object] }))?[0])
    }

    pub fn submit(&mut self, name: &str, spec: JobSpec) -> JobId {
        JobId(self.apply(job(name, spec)).unwrap().uid)
    }

    pub fn book(&mut self, name: &str, spec: ReservationSpec) -> Result<(), String> {
        self.apply(object(name, Spec::Reservation(spec))).map(drop).map_err(|refusal| refusal.message)
    }

    /// As the leader would.
    pub fn set_windows(&mut self, key: Key, open: &[u32]) {
        let revision = self.state.object(&key).unwrap().revision;
        self.step(Action::Windows(OpenWindows { key, revision, open: open.into() })).unwrap();
    }

    pub fn steer(&mut self, verb: Verb, name: &str) -> Result<Receipt, Refusal> {
        let targets = vec![Key::job(DEFAULT_NAMESPACE, name).into()];
        Ok(self.run(Operation::Steer(Steer { verb: verb.into(), targets }))?[0])
    }

    pub fn tend(&mut self, measure: Measure, key: Key, deadline: Span) -> Result<Receipt, Refusal> {
        Ok(self.run(Operation::Tend(Tend { measure: measure.into(), targets: vec![key], deadline }))?[0])
    }

    pub fn delete(&mut self, key: Key) -> Result<Receipt, Refusal> {
        Ok(self.run(Operation::Delete(Delete { targets: vec![key.into()] }))?[0])
    }

    /// A round of one step.
    pub fn step(&mut self, action: Action) -> Result<(), Rejection> {
        let seen = self.events.len();
        self.run(Operation::Round(Round { steps: vec![Step { action: Some(action) }], ..Round::default() }))
            .unwrap();
        self.events[seen..].iter().try_for_each(|event| match event {
            Event::StepRefused(rejection) => Err(rejection.clone()),
            _ => Ok(()),
        })
    }

    /// Moves the clock, and fires what is then due.
    pub fn wait(&mut self, span: Span) {
        self.now = self.now + span;
        self.step(Action::Expire(Expire {})).unwrap();
    }

    pub fn enroll(&mut self, cluster: &str, name: &str) -> AgentId {
        let (id, role) = (format!("{cluster}-{name}"), TokenRole::Agent.into());
        let token = Token {
            id: id.clone(),
            role,
            cluster: cluster.into(),
            expires: Timestamp::MAX,
            ..Token::default()
        };
        self.run(Operation::IssueToken(token)).unwrap();
        let enroll = Enroll { token_id: id, role, name: name.into(), ..Enroll::default() };
        AgentId(self.run(Operation::Enroll(enroll)).unwrap()[0].uid)
    }

    /// A new agent that has reported these nodes.
    pub fn join(&mut self, cluster: &str, nodes: impl IntoIterator<Item = NodeSpec>) -> AgentId {
        let agent = self.enroll(cluster, &format!("agent-{}", self.state.revision()));
        self.step(Action::Register(Register { agent, boot: 1, ..Register::default() })).unwrap();
        self.report(agent, AgentReport { nodes: nodes.into_iter().collect(), ..AgentReport::default() })
            .unwrap();
        agent
    }

    /// From the agent's present incarnation.
    pub fn report(&mut self, agent: AgentId, report: AgentReport) -> Result<(), Rejection> {
        let incarnation = self.state.agent(agent).map_or(0, |agent| agent.incarnation);
        self.step(Action::Report(AgentReport { agent, incarnation, ..report }))
    }

    pub fn node_id(&self, name: &str) -> NodeId {
        self.state.nodes().find(|ledger| ledger.node.spec.name == name).unwrap().node.id
    }

    /// Places one task for each pair of a role's position and a node's name, with no cards.
    pub fn place(&mut self, job: JobId, seats: &[(u32, &str)]) -> Result<(), Rejection> {
        let seats =
            seats.iter().map(|(role, node)| Seat { role: *role, node: self.node_id(node), devices: vec![] });
        self.seat(job, seats.collect())
    }

    pub fn seat(&mut self, job: JobId, seats: Vec<Seat>) -> Result<(), Rejection> {
        let generation = self.state.job(job).map_or(0, |job| job.generation);
        self.step(Action::Place(Placement { job, generation, seats, released: Vec::new() }))
    }

    pub fn live(&self, job: JobId) -> Vec<Task> {
        self.state.tasks_of(job).filter(|task| task.is_live()).cloned().collect()
    }

    fn tell(&mut self, task: &Task, start: Option<Timestamp>, exit: Option<Exit>) {
        let endpoint = Endpoint { address: task.node_name.clone(), ports: vec![] };
        let tasks = vec![TaskReport { id: task.id, endpoint, start, exit, unready: false }];
        self.report(task.agent, AgentReport { tasks, ..AgentReport::default() }).unwrap();
    }

    pub fn prepare(&mut self, task: &Task) {
        self.tell(task, None, None);
    }

    /// Prepares and starts all live tasks of the job, and returns them.
    pub fn start(&mut self, job: JobId) -> Vec<Task> {
        self.live(job).iter().for_each(|task| self.prepare(task));
        self.live(job)
            .iter()
            .filter(|task| !task.held)
            .for_each(|task| self.tell(task, Some(self.now), None));
        self.live(job)
    }

    pub fn start_task(&mut self, task: &Task, ready: bool) {
        let tasks =
            vec![TaskReport { id: task.id, start: Some(self.now), unready: !ready, ..TaskReport::default() }];
        self.report(task.agent, AgentReport { tasks, ..AgentReport::default() }).unwrap();
    }

    /// Places all that the job wants on one node, and returns those tasks.
    pub fn fill(&mut self, job: JobId, node: &str) -> Vec<Task> {
        let stored = self.state.job(job).unwrap();
        let seats = (0..stored.spec.roles.len())
            .flat_map(|role| vec![(role as u32, node); stored.wanted(role) as usize]);
        let (seats, before): (Vec<_>, _) = (seats.collect(), self.live(job).len());
        if !seats.is_empty() {
            self.place(job, &seats).unwrap();
        }
        self.live(job).split_off(before)
    }

    pub fn end(&mut self, task: &Task, cause: ExitCause, code: Option<i32>) {
        self.tell(
            task,
            task.start,
            Some(Exit { at: self.now, cause: cause.into(), code, message: String::new() }),
        );
    }

    pub fn exit(&mut self, task: &Task, code: i32) {
        self.end(task, ExitCause::Exited, Some(code));
    }

    /// Ends the job's tasks that have been told to stop.
    pub fn obey(&mut self, job: JobId) {
        for task in self.live(job).iter().filter(|task| task.is_told_to_stop()) {
            self.end(task, ExitCause::Stopped, Some(143));
        }
    }

    /// The job as users see it, live or from the events that moved it to history.
    pub fn record(&self, job: JobId) -> JobRecord {
        let archived = self.events.iter().find_map(|event| match event {
            Event::Archived { record, .. } if record.job.id == job => Some(record.as_ref().clone()),
            _ => None,
        });
        archived.unwrap_or_else(|| self.state.record(self.state.job(job).unwrap()))
    }

    pub fn phase(&self, job: JobId) -> Phase {
        self.record(job).job.status.phase()
    }

    pub fn named(&self, name: &str) -> Option<JobId> {
        self.state.find_job(&Key::job(DEFAULT_NAMESPACE, name)).map(FoundJob::id)
    }
}
