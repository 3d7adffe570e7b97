//! Seeds from life: a real leader and two simulated agents take a job through failure, silence and its end.

use std::collections::VecDeque;

use gangway_member::SimulatedAgent;
use gangway_model::command::Operation;
use gangway_model::object::Spec;
use gangway_model::*;
use gangway_state::State;
use gangway_state::testing::{batch, command, gang, job, node, reacting, role};

use crate::examples;
use crate::leader::{Beat, Leader};

pub struct Story {
    pub leader: Leader,
    /// All that reached the leader.
    pub beats: Vec<Beat>,
    /// All that reached the first agent, with the time.
    pub orders: Vec<(Timestamp, HubMessage)>,
    /// While the job ran, and after its end.
    pub states: Vec<State>,
    agents: [SimulatedAgent; 2],
}

/// One for each job among the examples, and one for each reaction to a failure.
pub fn all() -> Vec<Story> {
    let examples = examples::objects().into_iter().filter(|it| matches!(it.spec, Some(Spec::Job(_))));
    let reactions = (0..).map_while(|number| Reaction::try_from(number).ok()).map(|reaction| {
        let mut spec = match reaction {
            Reaction::ReplaceTask => batch(2, 3, "cpu=1"),
            _ => gang([role("master", 1, "cpu=40"), role("worker", 2, "cpu=40 nvidia.com/gpu=1")]),
        };
        spec.retry.backoff = Span::seconds(5);
        (spec.deadline, spec.keep_for) = (Some(Span::hours(1)), Some(Span::minutes(1)));
        job("story", reacting(spec, reaction, 2))
    });
    let stories: Vec<_> = examples.chain(reactions).map(Story::of).collect();
    let ran = stories.iter().filter(|story| story.states[0].jobs().any(|job| job.count(|it| it.running) > 0));
    assert!(2 * ran.count() > stories.len(), "most of the stories' jobs should get to run");
    stories
}

impl Story {
    fn of(object: Object) -> Self {
        let (leader, agents) = (Leader::default(), [1, 2].map(SimulatedAgent::new));
        let mut story = Self { leader, beats: Vec::new(), orders: Vec::new(), states: Vec::new(), agents };
        let enrolled: Vec<_> = story.leader.hub.state.agents().map(|agent| agent.id).collect();
        for (stream, agent) in (0..).zip(enrolled) {
            let message = Some(story.agents[stream as usize].hello());
            story.play(Beat { connect: Some(agent), stream, message, ..Beat::default() });
        }
        let targets = vec![object.key().into()];
        story.run(Operation::Apply(Apply { objects: vec![object] }));
        let running = story.leader.hub.state.clone();
        for task in running.jobs().filter_map(|job| running.tasks_of(job.id).next()) {
            story.agents.iter_mut().for_each(|agent| _ = agent.fail_task(running.now(), task.id));
        }
        story.play(Beat::default());
        story.play(Beat { wait_seconds: 20, ..Beat::default() });
        for verb in [Verb::Suspend, Verb::Resume] {
            story.run(Operation::Steer(Steer { verb: verb.into(), targets: targets.clone() }));
        }
        story.agents[1].disconnected();
        story.play(Beat { stream: 1, disconnect: true, ..Beat::default() });
        story.play(Beat { wait_seconds: 40, ..Beat::default() });
        story.run(Operation::Delete(Delete { targets: vec![Key::new(Kind::Agent, "site", "b").into()] }));
        story.run(Operation::Delete(Delete { targets }));
        story.states = vec![running, story.leader.hub.state.clone()];
        story
    }

    fn run(&mut self, operation: Operation) {
        let request_key = Some(RequestKey { issued: self.leader.hub.now, nonce: self.beats.len() as u64 });
        self.play(Beat { command: Some(Command { request_key, ..command(operation) }), ..Beat::default() });
    }

    /// Plays the beat, and the conversation that follows from it.
    fn play(&mut self, beat: Beat) {
        let mut beats = VecDeque::from([beat]);
        while let Some(beat) = beats.pop_front() {
            self.beats.push(beat.clone());
            let sent = self.leader.take(beat);
            let now = self.leader.hub.now;
            for (stream, mut message) in sent {
                if let Some(hub_message::Message::Welcome(welcome)) = &mut message.message {
                    welcome.cluster = nodes_of(stream);
                }
                self.orders.extend((stream == 0).then(|| (now, message.clone())));
                self.agents[stream as usize].receive(now, message).unwrap();
            }
            for (stream, agent) in (0..).zip(&mut self.agents) {
                agent.advance(now);
                let messages = agent.outgoing().into_iter().map(Some);
                beats.extend(messages.map(|message| Beat { stream, message, ..Beat::default() }));
            }
        }
    }
}

/// Each agent gets nodes of its own, so that gangs span agents.
fn nodes_of(stream: u64) -> ClusterSpec {
    let node = node(&format!("n{stream}"), "cpu=64 memory=512Gi pods=110 nvidia.com/gpu=8");
    let simulated = Some(SimulatedNodes { groups: vec![NodeGroup { node, count: Some(2) }] });
    ClusterSpec { simulated, ..ClusterSpec::default() }
}
