//! The state machine, given any commands or any snapshot.

#![no_main]

use gangway_fuzz::leader::{FOUNDED, Logged};
use gangway_fuzz::story;
use gangway_model::command::Operation;
use gangway_model::step::Action;
use gangway_model::*;
use gangway_state::testing::{command, queue};
use gangway_state::{Event, State, VERSION, audit};
use prost::Message;

gangway_fuzz::message_target!(seeds, check);

#[derive(Message)]
struct Input {
    /// Applied to a hub that has queues and agents.
    #[prost(message, repeated, tag = "1")]
    log: Vec<Logged>,
    #[prost(message, repeated, tag = "2")]
    snapshot: Vec<SnapshotRecord>,
}

fn seeds() -> Vec<Input> {
    let mut seeds = vec![Input { log: housekeeping().into_iter().map(logged).collect(), ..Input::default() }];
    for (number, story) in story::all().into_iter().enumerate() {
        if number % 4 == 0 {
            let snapshots = story.states.iter().map(|state| state.records().collect());
            seeds.extend(snapshots.map(|snapshot| Input { snapshot, ..Input::default() }));
        }
        seeds.push(Input { log: with_an_eviction(story.leader.log, &story.states[0]), ..Input::default() });
    }
    seeds
}

/// The operations that no story has.
fn housekeeping() -> Vec<Operation> {
    let role = TokenRole::Replica.into();
    let keys =
        [Key::global(Kind::Token, "t"), Key::global(Kind::Queue, "leaf"), Key::global(Kind::Cluster, "lab")];
    vec![
        Operation::Found(Found::default()),
        Operation::IssueToken(Token { id: "t".into(), role, expires: Timestamp::MAX, ..Token::default() }),
        Operation::Enroll(Enroll {
            token_id: "t".into(),
            role,
            key_digest: vec![2],
            version: VERSION,
            ..Enroll::default()
        }),
        Operation::AnnounceReplica(Replica { id: 2, version: VERSION, ..Replica::default() }),
        Operation::RetireReplica(2),
        Operation::Finalize(VERSION),
        Operation::ChangeGroup(ChangeGroup {
            name: "g".into(),
            change: UserChange::Grant.into(),
            grants: vec![Grant::new(UserRole::Viewer, "lab")],
        }),
        Operation::LogIn(LogIn {
            name: "ada@lab".into(),
            sign_on: SignOn { groups: vec!["g".into()], ..SignOn::default() },
            ..LogIn::default()
        }),
        Operation::RotateAuthority(RotateAuthority {
            successor: Authority { certificate: vec![1], ..Authority::default() },
            ..RotateAuthority::default()
        }),
        Operation::RetireAuthorities(RetireAuthorities {}),
        Operation::Reconcile(Reconcile { stop_all: true, ..Reconcile::default() }),
        Operation::Apply(Apply { objects: vec![queue("top", "", "cpu=8"), queue("leaf", "top", "cpu=4")] }),
        Operation::Delete(Delete { targets: keys.map(Target::from).into() }),
    ]
}

fn with_an_eviction(mut log: Vec<Logged>, running: &State) -> Vec<Logged> {
    if let Some((job, ledger)) = running.jobs().zip(running.nodes()).next() {
        let seats = vec![Seat { role: 0, node: ledger.node.id, devices: Vec::new() }];
        let eviction = Eviction {
            job: job.id,
            generation: job.generation,
            seats,
            victims: running.live_on(ledger.node.id).collect(),
        };
        let steps = vec![Step { action: Some(Action::Evict(eviction)) }];
        log.insert(log.len() / 2, logged(Operation::Round(Round { steps, ..Round::default() })));
    }
    log
}

fn logged(operation: Operation) -> Logged {
    Logged { stamp: 0, command: command(operation).encode_to_vec() }
}

fn check(input: Input) {
    if let Ok(restored) = State::restore(input.snapshot) {
        // Records that no replica would write may fail the audit, but it must be able to say so.
        audit(&restored);
        assert_survives_a_snapshot(&restored);
    }
    if input.log.is_empty() {
        return;
    }
    let mut state = FOUNDED.state.clone();
    for Logged { stamp, command } in input.log {
        let (before, mut events) = (state.revision(), Vec::new());
        let reply = state.apply_bytes(Timestamp(stamp), &command, &mut events);
        // A replica stops here, until it is upgraded.
        if state.version() > VERSION {
            return;
        }
        assert_eq!(audit(&state), []);
        assert!(reply.refusal.is_none() || events.is_empty(), "a refused command had an effect");
        let feed =
            events.iter().filter_map(|it| if let Event::Changed(it) = it { Some(it.revision) } else { None });
        assert!(feed.eq(before + 1..=state.revision()), "the change feed has a gap");
    }
    assert_survives_a_snapshot(&state);
}

/// Ledgers, indexes and timers are compared too, so each must follow from the records.
fn assert_survives_a_snapshot(state: &State) {
    let restored = State::restore(state.records()).unwrap();
    if restored != *state {
        let [before, after] = [state, &restored].map(|state| format!("{state:#?}"));
        let same = before.lines().zip(after.lines()).take_while(|(a, b)| a == b).count();
        let around =
            |text: &str| text.lines().skip(same.saturating_sub(20)).take(30).collect::<Vec<_>>().join("\n");
        panic!("a snapshot changes the state, from\n{}\nto\n{}", around(&before), around(&after));
    }
}
