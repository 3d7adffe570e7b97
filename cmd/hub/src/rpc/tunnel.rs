//! Tunnel: checks what a user asks for against the task, and finds its agent.

use gangway_model::{Job, ProgramStage, Role, Task, TaskStage};
use gangway_net::api::tunnel_frame::Content;
use gangway_net::api::tunnel_request::Target;
use gangway_net::api::{Exec, Forward, TunnelFrame};
use gangway_net::{Error, ErrorKind};
use tokio::time::timeout_at;
use tonic::Streaming;

use super::Call;
use crate::access::{Rights, Verb};
use crate::context::Context;
use crate::errors::invalid;
use crate::leader::UserEnd;

/// Reads the first frame. A tunnel that another replica relays has no `rights`: that one has checked them.
pub async fn check(
    context: &Context,
    rights: Option<&Rights>,
    call: Call<Streaming<TunnelFrame>>,
) -> Result<UserEnd, Error> {
    let Call { deadline, request: mut frames, .. } = call;
    let first = timeout_at(deadline, frames.message()).await;
    let first =
        first.map_err(|_| Error::new(ErrorKind::Unavailable, "the request did not arrive in time"))?;
    let Some(TunnelFrame { content: Some(Content::Open(mut request)) }) = first? else {
        return Err(invalid("a tunnel begins with its request"));
    };

    let view = context.read(deadline).await?;
    let job = view.state.job(request.task.job());
    rights.zip(job).map_or(Ok(()), |(rights, job)| rights.check_task_in(Verb::Enter, &job.meta.namespace))?;
    let Some((job, task)) = job.zip(view.state.task(request.task)) else {
        return Err(Error::new(ErrorKind::Precondition, "the task is not running"));
    };
    let role = role_if_running(job, task)?;
    match &mut request.target {
        Some(Target::Exec(exec)) => name_container(exec, role)?,
        Some(Target::Forward(forward)) => find_port(forward, role)?,
        None => return Err(invalid("a tunnel leads to a command or to a port")),
    }
    Ok(UserEnd { agent: task.agent, request, frames, deadline })
}

fn role_if_running<'a>(job: &'a Job, task: &Task) -> Result<&'a Role, Error> {
    job.role_of(task).filter(|_| task.stage() == TaskStage::Running).ok_or_else(|| {
        let stage = if task.is_live() { "has not started" } else { "has ended" };
        Error::new(ErrorKind::Precondition, format!("task {} of {} {stage}", job.name_of(task), job.key()))
    })
}

fn name_container(exec: &mut Exec, role: &Role) -> Result<(), Error> {
    if exec.command.first().is_none_or(String::is_empty) {
        return Err(invalid("there is no command to run"));
    }
    if exec.command.iter().any(|word| word.contains('\0')) {
        return Err(invalid("a command cannot hold the character NUL"));
    }
    let programs = &role.template.programs;
    let found = match exec.container.as_str() {
        "" => programs.iter().find(|program| program.stage() == ProgramStage::Main),
        name => programs.iter().find(|program| program.name == name),
    };
    let Some(program) = found else {
        let names: Vec<_> = programs.iter().map(|program| program.name.as_str()).collect();
        let message = format!("the task has no container {:?}; it has {}", exec.container, names.join(", "));
        return Err(Error::new(ErrorKind::NotFound, message));
    };
    exec.container.clone_from(&program.name);
    Ok(())
}

fn find_port(forward: &mut Forward, role: &Role) -> Result<(), Error> {
    if !matches!(u16::try_from(forward.port), Ok(1..)) {
        return Err(invalid(format!("{} is no port; those are from 1 to 65535", forward.port)));
    }
    forward.position = (0..).zip(&role.ports).find(|(_, port)| port.number == forward.port).map(|(at, _)| at);
    Ok(())
}
