//! The supervisor: one small process for each task, which outlives the agent.
//!
//! It has a session of its own and is a subreaper, so every process of the task stays its descendant however it
//! detaches itself. The task has ended when the supervisor has no children left.

mod events;
mod lease;
mod programs;
mod readiness;
mod watchdog;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{io, mem};

use gangway_member::unseen_exit;
use gangway_model::{Exit, ExitCause, Resource, Span};
use gangway_net::wall_clock;
use rustix::process::{Signal, getpid, set_child_subreaper, setsid};

use self::events::{Events, Interruption};
use self::lease::Lease;
use self::programs::Programs;
use self::readiness::Readiness;
use self::watchdog::Watchdog;
use super::affinity::Confinement;
use super::cgroup::TaskCgroup;
use super::exit_codes::KILLED;
use super::nursery;
use super::procfs::{self, Identity, Process};
use super::record::{Journal, Plan, Record};
use super::users::Guise;
use super::view::namespace;
use crate::task_folder::OutputWriter;

/// After SIGKILL, how soon to look again for a process that was being born during the last look.
const KILL_PAUSE: Duration = Duration::from_millis(50);

/// For a task that is over its share. Its neighbours are short of memory meanwhile, but a client of MPS that is killed in
/// the middle of its work can take them with it.
const OFFENDERS_GRACE: Span = Span::seconds(5);

/// The body of `gangway supervise`; `args` is what follows the verb. Call it before any thread has started.
pub fn supervise(args: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
    let args: Vec<OsString> = args.into_iter().map(Into::into).collect();
    if args == [namespace::REHEARSE] {
        let rehearsal = namespace::rehearse().inspect_err(|error| eprintln!("{error}"));
        return rehearsal.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    match args.is_empty().then(nursery::fork_for_each_task) {
        Some(Ok(Some(folder))) => supervise_task(&folder).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS),
        Some(Ok(None)) => ExitCode::SUCCESS,
        Some(Err(_)) | None => {
            eprintln!("error: `supervise` is meant to be run by an agent");
            ExitCode::from(2)
        }
    }
}

/// If it fails, it leaves no exit, and the agent cleans up as if it had been killed.
fn supervise_task(folder: &Path) -> io::Result<()> {
    let Record { plan: Some(plan), supervisor: None, .. } = Record::read(folder)? else {
        return Err(io::Error::other("no task is waiting there"));
    };
    setsid()?;
    set_child_subreaper(Some(getpid()))?;

    let lease = plan.stop_after.map(|stop_after| Lease::open(folder, stop_after)).transpose()?;
    let mut supervisor = Supervisor {
        events: Events::new(OutputWriter::new(folder.into(), plan.output_bytes), lease)?,
        journal: Journal::open(folder)?.0,
        identity: Process::this()?.identity,
        cgroup: plan.cgroup.as_ref().map(TaskCgroup::at),
    };
    let exit = match supervisor.take_charge(folder, &plan) {
        Ok((confinement, guise)) => supervisor.run(folder, &plan, confinement, guise)?,
        Err(error) => unseen_exit(wall_clock(), ExitCause::Lost, format!("it could not be set up: {error}")),
    };
    if let Some(cgroup) = &supervisor.cgroup {
        cgroup.remove();
    }
    supervisor.journal.finish(exit)
}

struct Supervisor {
    events: Events,
    journal: Journal,
    identity: Identity,
    cgroup: Option<TaskCgroup>,
}

impl Supervisor {
    /// From here on not even a power cut makes an agent believe that the task never ran.
    fn take_charge(&mut self, folder: &Path, plan: &Plan) -> io::Result<(Confinement, Guise)> {
        self.journal.append(&Record { supervisor: Some(self.identity), ..Record::default() })?;
        self.journal.sync()?;
        folder.ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all())?;
        self.cgroup.iter().try_for_each(|cgroup| cgroup.create(&plan.request, plan.memory_limit))?;
        self.cgroup.iter().for_each(|cgroup| cgroup.pin(&plan.affinity.own));
        let confinement = Confinement::open(folder, &plan.affinity)?;
        confinement.enter()?;
        let guise = Guise::make(folder, plan)?;
        // Last, because only a process with one thread can enter a namespace.
        if let Some(allowance) = plan.allowance.clone() {
            self.events.start_watchdog(Watchdog {
                allowance,
                supervisor: self.identity.pid,
                mark: plan.mark.clone(),
                uid: plan.user.as_ref().map(|user| user.uid),
            })?;
        }
        Ok((confinement, guise))
    }

    fn run(
        &mut self,
        folder: &Path,
        plan: &Plan,
        confinement: Confinement,
        guise: Guise,
    ) -> io::Result<Exit> {
        if let Some(Interruption { cause, message }) = self.wait_out(plan.delay.into())? {
            return Ok(unseen_exit(wall_clock(), cause, message));
        }
        let namespaces = guise.handles();
        let mut programs = Programs::new(folder, plan, self.events.output_pipe()?, confinement, guise)?;
        self.journal.append(&Record {
            start: Some(wall_clock()),
            unready: Some(true),
            namespaces,
            ..Record::default()
        })?;
        let interruption = self.run_programs(&mut programs, plan)?;
        let is_at_fault = interruption.as_ref().is_some_and(Interruption::is_own_fault);
        let grace = if is_at_fault { plan.grace.min(OFFENDERS_GRACE) } else { plan.grace };
        let killed = self.wind_down(&mut programs, grace.into())?;
        self.events.drain_output();

        let (code, mut message) = if is_at_fault { (KILLED, String::new()) } else { programs.result() };
        if code != 0 && self.cgroup.as_ref().is_some_and(TaskCgroup::ran_out_of_memory) {
            let limit = plan
                .memory_limit
                .map(|limit| format!(" at its limit of {}", Resource::Memory.format_amount(limit)));
            message = format!("it ran out of memory (OOM){}", limit.unwrap_or_default());
        }
        let mut cause = ExitCause::Exited;
        if let Some(interruption) = interruption {
            cause = interruption.cause;
            let overstayed = killed.then(|| format!("it was killed after its grace period of {grace}"));
            let reasons =
                [interruption.message].into_iter().filter(|text| !text.is_empty()).chain(overstayed);
            message = reasons.collect::<Vec<_>>().join("; ");
        }
        Ok(Exit { at: wall_clock(), cause: cause.into(), code: Some(code), message })
    }

    /// Looks at least once, so that a task which is stopped as it is launched never starts.
    fn wait_out(&mut self, delay: Duration) -> io::Result<Option<Interruption>> {
        let due = Instant::now() + delay;
        loop {
            let interruption = self.events.wait(Some(due))?;
            if interruption.is_some() || Instant::now() >= due {
                return Ok(interruption);
            }
        }
    }

    /// Until they are over, or something interrupts them.
    fn run_programs(&mut self, programs: &mut Programs, plan: &Plan) -> io::Result<Option<Interruption>> {
        if plan.time_limit == Some(Span::ZERO) {
            return Ok(Some(Interruption {
                cause: ExitCause::TimedOut,
                message: "no time was left for it".into(),
            }));
        }
        let limit = plan.time_limit.map(|span| (span, Instant::now() + Duration::from(span)));
        let (mut readiness, mut unannounced) = (Some(Readiness::new(plan)), true);
        loop {
            if self.events.take_shift() {
                programs.confinement.follow(|| self.descendants());
            }
            if let Some(complaint) = programs.start_what_is_due()? {
                self.events.say(&complaint);
            }
            let got_ready = !programs.are_over() && readiness.take_if(|it| it.advance(programs)).is_some();
            if got_ready {
                self.journal.append(&Record { unready: Some(false), ..Record::default() })?;
            }
            // Only now, so that a task which is ready at once takes one report.
            if mem::take(&mut unannounced) || got_ready {
                self.events.announce_start();
            }
            if programs.are_over() {
                return Ok(None);
            }
            let next_look = readiness.as_ref().and_then(Readiness::next_look);
            let deadlines = [limit.map(|(_, at)| at), programs.next_restart(), next_look];
            let interruption = self.events.wait(deadlines.into_iter().flatten().min())?;
            programs.reap()?;
            // A request that finds the work done changes nothing. But a shutdown signals all processes at once, and the
            // programs' deaths are then no failure of theirs.
            if programs.are_over() && (programs.result().0 == 0 || !self.events.was_signalled()) {
                return Ok(None);
            }
            let overdue = limit.filter(|(_, at)| Instant::now() >= *at).map(|(span, _)| Interruption {
                cause: ExitCause::TimedOut,
                message: format!("it ran past its time limit of {span}"),
            });
            if let Some(interruption) = interruption.or(overdue) {
                return Ok(Some(interruption));
            }
        }
    }

    /// Ends every process that is left, sidecars last. Returns whether that took SIGKILL.
    fn wind_down(&mut self, programs: &mut Programs, grace: Duration) -> io::Result<bool> {
        let kill_at = Instant::now() + grace;
        // A second SIGTERM could cut short the checkpoint that the first began.
        let mut warned = BTreeSet::new();
        let (mut first_look, mut killed) = (true, false);
        while let Some(reaped) = programs.reap()? {
            if Instant::now() >= kill_at {
                killed = true;
                self.descendants()?.iter().for_each(|process| process.signal(Signal::KILL));
                self.events.wait(Some(Instant::now() + KILL_PAUSE))?;
                continue;
            }
            // What a program starts in order to shut down is left in peace for as long as the program lives.
            if first_look || reaped > 0 && !programs.is_working() {
                for process in self.descendants()? {
                    let spared = programs.is_working() && programs.is_sidecar(process.group);
                    if !spared && warned.insert(process.identity) {
                        process.signal(Signal::TERM);
                    }
                }
            }
            first_look = false;
            self.events.wait(Some(kill_at))?;
        }
        Ok(killed)
    }

    fn descendants(&self) -> io::Result<Vec<Process>> {
        Ok(procfs::families(&Process::all()?, |process| process.parent == self.identity.pid))
    }
}
