//! A task's programs: starting them in order, and what their ends add up to.

use std::collections::BTreeMap;
use std::fs::{DirBuilder, File};
use std::io::{self, PipeWriter};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::slice;
use std::time::{Duration, Instant};

use gangway_model::ProgramStage;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, kill_process_group, wait};
use signal_hook::low_level::signal_name;

use crate::process::affinity::Confinement;
use crate::process::cgroup::TaskCgroup;
use crate::process::exit_codes::{CANNOT_RUN, NOT_FOUND, SIGNALLED};
use crate::process::record::{Plan, Program};
use crate::process::users::Guise;
use crate::task_folder::{PRIVATE, SCRATCH};

const SIDECAR_RESTART_PAUSE: Duration = Duration::from_secs(1);

/// An exit code other than 0, and what there is to say beyond it.
type Failure = (i32, String);

pub struct Programs<'a> {
    plan: &'a Plan,
    folder: PathBuf,
    output: PipeWriter,
    pub confinement: Confinement,
    pub guise: Guise,
    waiting: slice::Iter<'a, Program>,
    /// By process id, which is also the id of the program's process group.
    running: BTreeMap<i32, &'a Program>,
    /// Sidecars that have ended too soon.
    resting: Vec<(Instant, &'a Program)>,
    /// By process id: whether the probe has passed, once it has ended.
    probes: BTreeMap<i32, Option<bool>>,
    first_failure: Option<Failure>,
    /// The task cannot go on, whatever still runs.
    aborted: bool,
}

impl<'a> Programs<'a> {
    pub fn new(
        folder: &Path,
        plan: &'a Plan,
        output: PipeWriter,
        confinement: Confinement,
        guise: Guise,
    ) -> io::Result<Self> {
        let scratch = folder.join(SCRATCH);
        if plan.working_dir.is_none() || plan.user.as_ref().is_some_and(|user| user.home.is_none()) {
            DirBuilder::new().mode(PRIVATE).create(&scratch)?;
            guise.give(File::open(&scratch)?)?;
        }
        guise.give(&output)?;
        let has_main = plan.programs.iter().any(|program| program.stage() == ProgramStage::Main);
        Ok(Self {
            plan,
            folder: folder.into(),
            output,
            confinement,
            guise,
            waiting: plan.programs.iter(),
            running: BTreeMap::new(),
            resting: Vec::new(),
            probes: BTreeMap::new(),
            first_failure: (!has_main).then(|| (NOT_FOUND, "it has no main program".into())),
            aborted: !has_main,
        })
    }

    /// If a program cannot be run, that ends the task, and the reason is returned.
    pub fn start_what_is_due(&mut self) -> io::Result<Option<String>> {
        while let Some(program) = self.next_due() {
            match self.spawn(program)? {
                Ok(pid) => drop(self.running.insert(pid, program)),
                Err((code, complaint)) => {
                    self.aborted = true;
                    self.first_failure.get_or_insert((code, complaint.clone()));
                    return Ok(Some(complaint));
                }
            }
        }
        Ok(None)
    }

    pub fn next_restart(&self) -> Option<Instant> {
        self.resting.first().map(|(at, _)| *at)
    }

    /// How many children had died, orphans included. `None` once no child is left.
    pub fn reap(&mut self) -> io::Result<Option<usize>> {
        let mut count = 0;
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => self.ended(pid.as_raw_nonzero().get(), status),
                Ok(None) => return Ok(Some(count)),
                Err(Errno::CHILD) => return Ok(None),
                Err(error) => return Err(error.into()),
            }
            count += 1;
        }
    }

    pub fn are_over(&self) -> bool {
        self.aborted || self.waiting.len() == 0 && !self.is_working()
    }

    pub fn have_all_started(&self) -> bool {
        self.waiting.len() == 0
    }

    pub fn is_running(&self, program: &Program) -> bool {
        self.running.values().any(|running| std::ptr::eq(*running, program))
    }

    /// Runs the words as the program would, but without output.
    pub fn start_probe(&mut self, program: &Program, words: &[String]) -> Option<i32> {
        let (name, arguments) = words.split_first()?;
        let mut command = self.command(program, name, arguments);
        let pid = self.launch(command.stdout(Stdio::null()).stderr(Stdio::null())).ok()?.ok()?;
        self.probes.insert(pid, None);
        Some(pid)
    }

    /// `None` while it runs. One that is overdue is killed, and has failed.
    pub fn probe_result(&mut self, pid: i32, overdue: bool) -> Option<bool> {
        let result = self.probes.get(&pid).copied().flatten();
        if result.is_none() && overdue {
            // It has not been reaped, so the id is still its own.
            Pid::from_raw(pid).and_then(|group| kill_process_group(group, Signal::KILL).ok());
        }
        result.or(overdue.then_some(false)).inspect(|_| self.probes.retain(|other, _| *other != pid))
    }

    /// Whether an init or a main program runs.
    pub fn is_working(&self) -> bool {
        self.running.values().any(|program| program.stage() != ProgramStage::Sidecar)
    }

    pub fn is_sidecar(&self, group: i32) -> bool {
        self.running.get(&group).is_some_and(|program| program.stage() == ProgramStage::Sidecar)
    }

    /// That of the first program to fail. Sidecars do not count.
    pub fn result(&self) -> (i32, String) {
        self.first_failure.clone().unwrap_or_default()
    }

    fn next_due(&mut self) -> Option<&'a Program> {
        if self.aborted {
            None
        } else if self.next_restart().is_some_and(|at| at <= Instant::now()) {
            Some(self.resting.remove(0).1)
        } else if self.running.values().any(|program| program.stage() == ProgramStage::Init) {
            None
        } else {
            self.waiting.next()
        }
    }

    /// The outer error is the machine's fault, and the inner one the task's.
    fn spawn(&self, program: &Program) -> io::Result<Result<i32, Failure>> {
        let ignored = match program.image.as_str() {
            "" => String::new(),
            image => format!("; the process back end ignores `image` ({image})"),
        };
        let Some((name, arguments)) = program.command.split_first() else {
            return Ok(Err((NOT_FOUND, format!("program {:?} has no command{ignored}", program.name))));
        };
        let dir = self.plan.dir_of(program, &self.folder);
        if let Some(complaint) = self.guise.complaint_about(&dir)? {
            return Ok(Err((CANNOT_RUN, complaint + &ignored)));
        }

        let mut command = self.command(program, name, arguments);
        let error =
            match self.launch(command.stdout(self.output.try_clone()?).stderr(self.output.try_clone()?))? {
                Ok(pid) => return Ok(Ok(pid)),
                Err(error) => error,
            };
        let what = format!("program {:?}: {:?}", program.name, program.written_as);
        match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::OutOfMemory => Err(error),
            io::ErrorKind::NotFound => {
                Ok(Err((NOT_FOUND, format!("{what} was not found on this host{ignored}"))))
            }
            _ => Ok(Err((CANNOT_RUN, format!("{what} cannot be run: {error}")))),
        }
    }

    fn command(&self, program: &Program, name: &str, arguments: &[String]) -> Command {
        let dir = self.plan.dir_of(program, &self.folder);
        let mut command = Command::new(name);
        self.plan.set_variables(command.args(arguments), program, &dir);
        // In a group of its own, a program's `kill 0` reaches neither the supervisor nor the other programs.
        command.process_group(0).stdin(Stdio::null());
        self.guise.put_on(&mut command, &dir);
        command
    }

    /// The outer error is the machine's.
    fn launch(&self, command: &mut Command) -> io::Result<io::Result<i32>> {
        let spawned =
            self.confinement.spawn(command, self.plan.cgroup.as_ref().map(TaskCgroup::at).as_ref())?;
        Ok(spawned.map(|child| child.id().cast_signed()))
    }

    fn ended(&mut self, pid: i32, status: WaitStatus) {
        if let Some(passed) = self.probes.get_mut(&pid) {
            *passed = Some(status.exit_status() == Some(0));
        }
        let Some(program) = self.running.remove(&pid) else { return };
        if program.stage() == ProgramStage::Sidecar {
            return self.resting.push((Instant::now() + SIDECAR_RESTART_PAUSE, program));
        }
        let name = &program.name;
        let failure = match (status.terminating_signal(), status.exit_status().unwrap_or_default()) {
            (Some(number), _) => {
                let signal = signal_name(number).map_or_else(|| format!("signal {number}"), String::from);
                (SIGNALLED + number, format!("program {name:?} was killed by {signal}"))
            }
            (None, 0) => return,
            (None, code) if self.plan.programs.len() == 1 => (code, String::new()),
            (None, code) => (code, format!("program {name:?} failed")),
        };
        self.aborted |= program.stage() == ProgramStage::Init;
        self.first_failure.get_or_insert(failure);
    }
}
