//! Checks a state against the promises, from its records alone and with none of `apply`'s code.

mod books;
mod jobs;

use gangway_model::{JobId, Key, NodeId, Resource, TaskId};

use crate::State;

/// Something that no run of commands should be able to bring about.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error("node {node} has been given more {resource} than it has")]
    NodeOverbooked { node: NodeId, resource: Resource },
    #[error("card {index} of {resource} on node {node} is booked more than once over")]
    DeviceOverbooked { node: NodeId, resource: String, index: u32 },
    #[error("queue {queue} has been given more {resource} than its cap")]
    CapPassed { queue: String, resource: Resource },
    #[error("the ledger of node {0} differs from its tasks or holds")]
    NodeLedgerWrong(NodeId),
    #[error("the usage of queue {0} differs from its jobs")]
    QueueLedgerWrong(String),
    #[error("task {0} has no job, role, node or agent")]
    Orphan(TaskId),
    #[error("gang {0} was placed with less than its minimum")]
    PartialGang(JobId),
    #[error("gang {0} has live tasks of several attempts or clusters")]
    SplitGang(JobId),
    #[error("a task of gang {0} was released before all were prepared")]
    EarlyRelease(JobId),
    #[error("task {0} is live beside another run of the same index")]
    SecondCopy(TaskId),
    #[error("job {job} is inconsistent: {what}")]
    JobWrong { job: JobId, what: &'static str },
    #[error("the name of {0} leads to another job, or to none")]
    NameWrong(Key),
}

/// Takes time in proportion to the size of the state.
pub fn audit(state: &State) -> Vec<Violation> {
    let mut violations = Vec::new();
    books::check(state, &mut violations);
    jobs::check(state, &mut violations);
    violations
}

/// `apply` cannot be made to break the state, so these break it by hand, to show that the audit would notice.
#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use gangway_model::{DeviceClaim, Kind, Slice, Task, TaskStage};

    use super::*;
    use crate::testing::*;

    /// A gang of two on nodes `a` and `b` of two agents, not yet released.
    fn audit_after(damage: impl FnOnce(&mut State, [TaskId; 2])) -> Vec<Violation> {
        let mut hub = TestHub::default();
        hub.join("east", [node("a", "cpu=4")]);
        hub.join("east", [node("b", "cpu=4")]);
        let job = hub.submit("pair", gang([role("worker", 2, "cpu=4")]));
        hub.place(job, &[(0, "a"), (0, "b")]).unwrap();
        damage(&mut hub.state, [0, 1].map(|run| TaskId::new(job, run)));
        audit(&hub.state)
    }

    fn task(state: &mut State, id: TaskId) -> &mut Task {
        Arc::make_mut(state.jobs.tasks.get_mut(&id).unwrap())
    }

    macro_rules! assert_found {
        ($violation:pat, $damage:expr) => {
            let found = audit_after($damage);
            assert!(found.iter().any(|violation| matches!(violation, $violation)), "{found:?}");
        };
    }

    fn crowd(state: &mut State, [first, second]: [TaskId; 2]) {
        let card = DeviceClaim::whole(&Resource::Gpu, 0);
        task(state, first).devices = vec![card];
        *task(state, second) = Task { id: second, index: 1, ..task(state, first).clone() };
    }

    #[test]
    fn overbooking_is_found() {
        assert_found!(Violation::NodeOverbooked { .. }, crowd);
        assert_found!(Violation::DeviceOverbooked { .. }, crowd);
        assert_found!(Violation::NodeLedgerWrong(_), crowd);
        assert_found!(Violation::DeviceOverbooked { .. }, |state, tasks| {
            crowd(state, tasks);
            tasks
                .into_iter()
                .for_each(|id| task(state, id).devices[0].slice = Some(Slice { memory: 0, compute: 501 }));
        });
        assert_found!(Violation::CapPassed { .. }, |state, _| {
            let stored = Arc::make_mut(state.objects.get_mut(&Key::global(Kind::Queue, "default")).unwrap());
            stored.object.spec = queue("default", "", "cpu=7").spec;
        });
        assert_found!(Violation::QueueLedgerWrong(_), |state, _| state.queues.usage.clear());
    }

    #[test]
    fn broken_gangs_are_found() {
        assert_found!(Violation::PartialGang(_), |state, [first, _]| drop(state.jobs.tasks.remove(&first)));
        assert_found!(Violation::SplitGang(_), |state, [first, _]| task(state, first).cluster =
            "west".into());
        assert_found!(Violation::EarlyRelease(_), |state, [first, _]| task(state, first)
            .set_stage(TaskStage::Released));
        assert_found!(Violation::SecondCopy(_), |state, [first, _]| task(state, first).index = 1);
    }

    #[test]
    fn loose_ends_are_found() {
        assert_found!(Violation::Orphan(_), |state, _| state.fleet.nodes.clear());
        assert_found!(Violation::NameWrong(_), |state, _| state.jobs.names = Default::default());
        assert_found!(Violation::JobWrong { .. }, |state, [first, _]| task(state, first)
            .set_stage(TaskStage::Running));
    }
}
