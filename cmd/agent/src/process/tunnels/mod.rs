//! Commands in, and connections to, the tasks of the process back end. All that they need is in a task's folder.

mod attendant;
mod listeners;
mod terminal;

use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use futures::FutureExt;
use gangway_member::TaskKey;
use gangway_net::api::{Exec, Forward};
use gangway_net::{Error, ErrorKind};
use tokio::net::TcpStream;
use tokio::process::Command;
use tokio::task::spawn_blocking;

pub use self::attendant::attend;
use self::terminal::Terminal;
use super::ProcessOptions;
use super::exit_codes::exit_code;
use super::procfs::Identity;
use super::record::{Plan, Record};
use crate::task_folder::{Shelf, control};
use crate::{AgentError, Connection, Execution, Reader, Tunnels, Writer};

pub struct ProcessTunnels {
    live: Shelf,
    /// It is run as `PROGRAM attend DIR CONTAINER -- COMMAND`, and must call [`attend`].
    attendant: PathBuf,
}

/// A task that ran when this was read.
struct Running {
    plan: Plan,
    supervisor: Identity,
    namespaces: Vec<i32>,
    /// It closes when the task has ended.
    control: UnixStream,
}

impl ProcessTunnels {
    pub fn new(dir: &Path, options: &ProcessOptions) -> Result<Self, AgentError> {
        Ok(Self {
            live: Shelf::live(dir).map_err(AgentError::at(dir))?,
            attendant: options.supervisor.clone(),
        })
    }
}

impl Tunnels for ProcessTunnels {
    async fn exec(&self, task: TaskKey, exec: Exec) -> Result<Execution, Error> {
        let (folder, mut command) = (self.live.folder(task), Command::new(&self.attendant));
        command.arg0("gangway").arg("attend").arg(&folder).arg(&exec.container).arg("--").args(&exec.command);
        command.env_clear();
        let start = move || {
            Running::at(&folder)?;
            start(command, &exec).map_err(fault)
        };
        spawn_blocking(start).await.map_err(fault)?
    }

    async fn connect(&self, task: TaskKey, to: Forward) -> Result<Connection, Error> {
        let folder = self.live.folder(task);
        let find = move || listeners::of(&Running::at(&folder)?, to).map_err(fault);
        let addresses = spawn_blocking(find).await.map_err(fault)??;
        let refused = |why| Error::new(ErrorKind::Precondition, why);
        if addresses.is_empty() {
            return Err(refused(format!("the task does not listen on port {}", to.port)));
        }
        let socket = TcpStream::connect(&addresses[..]).await;
        let socket = socket.map_err(|error| refused(format!("port {} of the task: {error}", to.port)))?;
        socket.set_nodelay(true).map_err(fault)?;
        let (output, input) = socket.into_split();
        Ok(Connection { input: Box::new(input), output: Box::new(output) })
    }
}

impl Running {
    fn at(folder: &Path) -> Result<Self, Error> {
        let control = match control::connect(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            control => control.map_err(fault)?,
        };
        match (control, Record::read(folder).map_err(fault)?) {
            (
                Some(control),
                Record {
                    plan: Some(plan),
                    supervisor: Some(supervisor),
                    start: Some(_),
                    exit: None,
                    namespaces,
                    ..
                },
            ) => Ok(Self { plan, supervisor, namespaces, control }),
            _ => Err(Error::new(ErrorKind::Precondition, "the task is not running")),
        }
    }
}

/// The attendant ends the command when its output is dropped, so nothing here has to.
fn start(mut command: Command, exec: &Exec) -> io::Result<Execution> {
    let terminal = exec.terminal.map(Terminal::open).transpose()?;
    match &terminal {
        Some((_, far)) => command.stdin(far.try_clone()?).stdout(far.try_clone()?).stderr(far.try_clone()?),
        None => command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()),
    };
    let mut child = command.spawn()?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let exit = async move { child.wait().await.map(exit_code).map_err(fault) }.boxed();
    Ok(match terminal {
        Some((terminal, _)) => Execution {
            input: exec.input.then(|| Box::new(terminal.clone()) as Writer),
            output: Box::new(terminal.clone()),
            errors: None,
            resize: Box::new(move |size| terminal.resize(size)),
            exit,
        },
        None => Execution {
            input: stdin.filter(|_| exec.input).map(|pipe| Box::new(pipe) as Writer),
            output: Box::new(stdout.ok_or(io::ErrorKind::BrokenPipe)?),
            errors: stderr.map(|pipe| Box::new(pipe) as Reader),
            resize: Box::new(drop),
            exit,
        },
    })
}

fn fault(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Internal, format!("the task's agent has failed: {error}"))
}
