//! Random fleets and command streams, sensible and senseless alike.

use gangway_model::command::Operation;
use gangway_model::step::Action;
use gangway_model::*;
use gangway_state::testing::*;
use gangway_state::{Event, State, audit};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use prost::Message;

/// Turns a run of random bytes into choices, so that a failing case shrinks to simple ones.
struct Dice(std::vec::IntoIter<u8>);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        usize::from(self.0.next().unwrap_or(0)) % bound.max(1)
    }

    fn one_in(&mut self, bound: usize) -> bool {
        self.below(bound) == bound - 1
    }

    fn pick<T>(&mut self, from: impl IntoIterator<Item = T>) -> Option<T> {
        let mut all: Vec<_> = from.into_iter().collect();
        (!all.is_empty()).then(|| all.swap_remove(self.below(all.len())))
    }

    fn span(&mut self) -> Option<Span> {
        self.one_in(4).then(|| Span::seconds(self.below(40) as u64))
    }

    fn queue(&mut self) -> &'static str {
        ["default", "q0", "q1", "q2"][self.below(4)]
    }

    fn node(&mut self) -> NodeSpec {
        let mut node = node(
            &format!("n{}", self.below(6)),
            &format!("cpu={} nvidia.com/gpu={}", 2 + self.below(12), self.below(5)),
        );
        node.devices.iter_mut().for_each(|card| card.unhealthy = self.one_in(12));
        node
    }

    fn job(&mut self) -> JobSpec {
        let roles = (0..=self.below(2)).map(|position| {
            let request = format!("cpu={} nvidia.com/gpu={}", self.below(3), self.below(4) / 3);
            let role = role(&format!("r{position}"), 1 + self.below(3) as u32, &request);
            Role { minimum: role.minimum - self.below(2) as u32, ..role }
        });
        let mut spec = gang(roles.collect::<Vec<_>>());
        if self.one_in(3) {
            spec = batch(self.below(4) as u32, 1 + self.below(4) as u32, "cpu=1");
            spec.success.first_success_drains = self.one_in(4);
        }
        spec = reacting(spec, Reaction::try_from(self.below(7) as i32).unwrap(), self.below(4) as u32);
        spec.success.at_once = Vec::from_iter(self.one_in(4).then(|| Goal { role: String::new(), count: 1 }));
        (spec.success.linger, spec.retry.backoff) =
            (self.span().unwrap_or_default(), self.span().unwrap_or_default());
        (spec.time_limit, spec.deadline, spec.keep_for) = (self.span(), self.span(), self.span());
        JobSpec {
            queue: if self.one_in(2) { self.queue() } else { "default" }.into(),
            suspend: self.one_in(12),
            protected: self.one_in(6),
            reservation: if self.one_in(10) { "r0" } else { "" }.into(),
            ..spec
        }
    }

    /// Often right, but made with no regard for room.
    fn placement(&mut self, state: &State) -> Option<Placement> {
        let job = self.pick(state.jobs().filter(|job| (0..2).any(|role| job.wanted(role) > 0)))?;
        let cluster = &self.pick(state.nodes())?.node.cluster;
        let mut seats = Vec::new();
        for (position, role) in job.spec.roles.iter().enumerate() {
            for _ in
                0..(job.wanted(position) + u32::from(self.one_in(16))).saturating_sub(self.one_in(8).into())
            {
                let anywhere = self.one_in(16);
                let node = self
                    .pick(state.nodes().filter(|ledger| anywhere || ledger.node.cluster == *cluster))?
                    .node
                    .id;
                let card = DeviceClaim {
                    slice: None,
                    resource: Resource::Gpu.to_string(),
                    index: self.below(3) as u32,
                    share: 1000,
                };
                let devices = Vec::from_iter((role.request.get(&Resource::Gpu) > 0).then_some(card));
                seats.push(Seat { role: position as u32, node, devices });
            }
        }
        let held = state.holds_of(job.id).iter().map(|hold| Seat {
            role: hold.role,
            node: hold.node,
            devices: vec![],
        });
        let released = held.filter(|_| self.one_in(2)).collect();
        Some(Placement {
            job: job.id,
            generation: job.generation - u64::from(self.one_in(20)),
            seats,
            released,
        })
    }

    fn news(&mut self, state: &State, agent: AgentId) -> Vec<TaskReport> {
        let tasks: Vec<_> = state.live_with(agent).filter(|_| !self.one_in(3)).collect();
        let report = |id| {
            let exit = self.one_in(4).then(|| Exit {
                at: state.now(),
                cause: [1, 1, 1, 1, 2, 2, 0, 3, 4][self.below(9)],
                code: Some(self.below(2) as i32),
                message: String::new(),
            });
            let endpoint = Endpoint { address: "here".into(), ports: vec![] };
            TaskReport {
                id,
                endpoint,
                start: (!self.one_in(5)).then(|| state.now()),
                exit,
                ..TaskReport::default()
            }
        };
        tasks.into_iter().map(report).collect()
    }

    fn step(&mut self, state: &State) -> Option<Action> {
        let agent = self.pick(state.agents())?;
        let report =
            AgentReport { agent: agent.id, incarnation: agent.incarnation, ..AgentReport::default() };
        Some(match self.below(27) {
            0..8 => Action::Place(self.placement(state)?),
            8..16 => Action::Report(AgentReport { tasks: self.news(state, agent.id), ..report }),
            16 | 17 => Action::Report(AgentReport { nodes: vec![self.node()], ..report }),
            18 => Action::Report(AgentReport { nodes_gone: vec![self.node().name], ..report }),
            19 if self.one_in(2) => Action::Detach(gangway_model::Detach { agent: agent.id }),
            19 => Action::Silence(Silence { agent: agent.id }),
            20 => Action::Register(Register {
                agent: agent.id,
                boot: self.below(3) as u64,
                replaces: agent.incarnation,
                ..Register::default()
            }),
            21 => self
                .pick(state.jobs())
                .map(|job| Action::Withdraw(Withdrawal { job: job.id, attempt: job.status.attempt }))?,
            22 | 23 => {
                let Placement { job, generation, seats, .. } = self.placement(state)?;
                let victims = seats
                    .iter()
                    .flat_map(|seat| state.live_on(seat.node))
                    .filter(|_| self.one_in(2))
                    .collect();
                Action::Evict(Eviction { job, generation, seats, victims })
            }
            24 => {
                let stored = self.pick(state.objects(Kind::Queue))?;
                Action::Windows(OpenWindows {
                    key: stored.object.key(),
                    revision: stored.revision,
                    open: vec![0; self.below(2)],
                })
            }
            _ => Action::Expire(Expire {}),
        })
    }

    fn object(&mut self, state: &State) -> Object {
        let name = format!("j{}", self.below(12));
        let live = self.pick(state.jobs()).filter(|_| self.one_in(4));
        match live {
            Some(live) => {
                let mut spec = JobSpec::clone(&live.spec);
                (spec.roles[0].replicas, spec.suspend) = (self.below(5) as u32, self.one_in(4));
                job(&live.meta.name, spec)
            }
            None if self.one_in(4) => {
                let [cap, at_night] = [(); 2].map(|()| resources(&format!("cpu={}", 2 + self.below(12))));
                let windows = vec![ShareWindow { cap: at_night, ..ShareWindow::default() }];
                let parent = ["", "", "q0", "q1"][self.below(4)].into();
                queue_with(self.queue(), QueueSpec { parent, cap, windows, ..QueueSpec::default() })
            }
            None if self.one_in(10) => {
                let (start, duration) =
                    (state.now() + self.span().unwrap_or_default(), Span::seconds(self.below(60) as u64));
                let spec = ReservationSpec {
                    every: self.one_in(2).then_some(Span::seconds(90)),
                    lapse_after: self.span(),
                    ..reservation(start, duration, 1 + self.below(3) as u32, "cpu=2")
                };
                object(&format!("r{}", self.below(2)), object::Spec::Reservation(spec))
            }
            None => job(&name, self.job()),
        }
    }

    fn command(&mut self, state: &State) -> Command {
        let job = Target::from(Key::job("default", &format!("j{}", self.below(12))));
        let operation = match self.below(16) {
            0..4 => Operation::Apply(Apply {
                objects: (0..=self.below(3) / 2).map(|_| self.object(state)).collect(),
            }),
            4 => Operation::Steer(Steer { verb: self.below(4) as i32, targets: vec![job] }),
            5 => {
                let node = Key::new(Kind::Node, "east", &self.node().name);
                let agent = state.agents().last().filter(|_| self.one_in(4)).map(|agent| agent.key());
                let keys = [job.key.clone(), job.key, node, Key::global(Kind::Queue, self.queue())]
                    .into_iter()
                    .chain(agent)
                    .chain([Key::global(Kind::Reservation, "r0")]);
                Operation::Delete(Delete { targets: self.pick(keys).map(Target::from).into_iter().collect() })
            }
            _ => Operation::Round(Round {
                steps: (0..=self.below(3)).map(|_| Step { action: self.step(state) }).collect(),
                ..Round::default()
            }),
        };
        let request_key =
            self.one_in(4).then(|| RequestKey { issued: state.now(), nonce: self.below(4) as u64 });
        Command { request_key, ..command(operation) }
    }
}

fn fleet(dice: &mut Dice) -> TestHub {
    let mut hub = TestHub::default();
    for cluster in ["east", "east", "west"] {
        let agent = hub.join(cluster, []);
        // A name that the cluster's other agent has taken is refused.
        hub.report(agent, AgentReport { nodes: vec![dice.node(), dice.node()], ..AgentReport::default() })
            .ok();
    }
    hub
}

fn through_bytes(state: &State) -> State {
    let decoded = state.records().map(|record| SnapshotRecord::decode(&record.encode_to_vec()[..]).unwrap());
    State::restore(decoded).unwrap()
}

const COMMANDS: usize = 150;

/// Plays one stream, and returns its events.
fn play(bytes: Vec<u8>) -> Vec<Event> {
    let mut dice = Dice(bytes.into_iter());
    let mut hub = fleet(&mut dice);
    let (snapshot_at, mut restored) = (dice.below(COMMANDS), None);
    for position in 0..COMMANDS {
        if position == snapshot_at {
            restored = Some(through_bytes(&hub.state));
        }
        hub.now = hub.now + Span::seconds(dice.below(8) as u64);
        let (command, before) = (dice.command(&hub.state), hub.state.revision());
        let replayed = restored
            .as_mut()
            .map(|state| state.apply_bytes(hub.now, &command.encode_to_vec(), &mut Vec::new()));
        let first_try = command.request_key.is_none();
        let answer = hub.send(command);
        if let Some(reply) = replayed {
            assert_eq!(reply.refusal.map_or(Ok(reply.receipts), Err), answer);
        }
        assert!(
            !first_try || answer.is_ok() || hub.state.revision() == before,
            "a refusal changed the state"
        );
    }
    let restored = restored.unwrap();
    assert_eq!(restored, hub.state, "a snapshot and the log after it must give the live state");
    assert_eq!(restored.digest(), hub.state.digest());
    assert_eq!(through_bytes(&hub.state), hub.state);

    let feed = hub
        .events
        .iter()
        .filter_map(|event| if let Event::Changed(change) = event { Some(change.revision) } else { None });
    assert!(feed.eq(1..=hub.state.revision()), "the change feed has a gap");
    hub.events
}

fn streams() -> impl Strategy<Value = Vec<u8>> {
    vec(any::<u8>(), 6000)
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, max_shrink_iters: 200, ..ProptestConfig::default() })]

    #[test]
    fn the_audit_stays_clean_and_a_snapshot_plus_replay_equals_the_live_state(bytes in streams()) {
        play(bytes);
    }

    #[test]
    fn a_damaged_command_is_refused_or_applied_but_never_breaks_the_state(bytes in streams(), flips in vec(any::<(u16, u8)>(), 60)) {
        let mut dice = Dice(bytes.into_iter());
        let mut hub = fleet(&mut dice);
        for (position, flip) in flips {
            let _ = hub.send(dice.command(&hub.state));
            let mut damaged = dice.command(&hub.state).encode_to_vec();
            let position = usize::from(position) % damaged.len();
            damaged[position] ^= flip;
            hub.state.apply_bytes(hub.now, &damaged, &mut Vec::new());
            prop_assert_eq!(audit(&hub.state), []);
        }
    }
}

/// Guards the properties above against streams so senseless that nothing ever runs.
#[test]
fn the_streams_reach_every_result_and_outcome() {
    let mut runner = TestRunner::deterministic();
    let events = (0..40).flat_map(|_| {
        play(proptest::strategy::ValueTree::current(&streams().new_tree(&mut runner).unwrap()))
    });
    let records: Vec<_> = events
        .filter_map(|event| if let Event::Archived { record, .. } = event { Some(record) } else { None })
        .collect();
    for phase in [Phase::Succeeded, Phase::Failed, Phase::Cancelled] {
        assert!(records.iter().any(|record| record.job.status.phase() == phase), "{phase}");
    }
    for outcome in [Outcome::Succeeded, Outcome::Failed, Outcome::Preempted, Outcome::Lost, Outcome::Stopped]
    {
        assert!(
            records
                .iter()
                .flat_map(|record| &record.tasks)
                .any(|task| task.outcome() == outcome && (task.attempt > 1 || outcome == Outcome::Preempted)),
            "{outcome}"
        );
    }
}
