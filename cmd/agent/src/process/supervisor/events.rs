//! The one place where a supervisor waits: for signals, output, clients and the clock.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use gangway_model::ExitCause;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio, ioctl_fionread};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use super::lease::Lease;
use super::watchdog::{Alarm, Watchdog};
use crate::task_folder::OutputWriter;
use crate::task_folder::control::Request;

/// What a pipe holds.
const READ_BYTES: usize = 64 << 10;

/// A reason to end the task before its programs are over.
pub struct Interruption {
    pub cause: ExitCause,
    pub message: String,
}

impl Interruption {
    fn evicted(message: &str) -> Self {
        Self { cause: ExitCause::Evicted, message: message.into() }
    }

    /// The task has brought it on itself, and fails however its programs end.
    pub fn is_own_fault(&self) -> bool {
        self.cause == ExitCause::Exited
    }
}

struct Client {
    stream: UnixStream,
    follows: bool,
}

impl Client {
    /// If its buffer is full, it has nudges enough to read.
    fn nudge(&self) {
        (&self.stream).write_all(b".").ok();
    }
}

pub struct Events {
    listener: UnixListener,
    clients: Vec<Client>,
    /// Every signal makes it readable.
    signals: UnixStream,
    /// Its other end.
    waker: UnixStream,
    signalled: Arc<AtomicBool>,
    alarms: Option<mpsc::Receiver<Alarm>>,
    shift_asked: bool,
    /// The writing end stays open here, so the reading end never reports an end of file.
    pipe: (PipeReader, PipeWriter),
    output: OutputWriter,
    started: bool,
    /// Until it has expired.
    lease: Option<Lease>,
}

impl Events {
    pub fn new(output: OutputWriter, lease: Option<Lease>) -> io::Result<Self> {
        let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
        listener.set_nonblocking(true)?;

        let (signals, handlers_end) = UnixStream::pair()?;
        signals.set_nonblocking(true)?;
        let signalled = Arc::new(AtomicBool::new(false));
        for signal in [SIGTERM, SIGINT, SIGHUP] {
            signal_hook::flag::register(signal, signalled.clone())?;
        }
        for signal in [SIGTERM, SIGINT, SIGHUP, SIGCHLD] {
            signal_hook::low_level::pipe::register(signal, handlers_end.try_clone()?)?;
        }

        let pipe = io::pipe()?;
        ioctl_fionbio(&pipe.0, true)?;
        Ok(Self {
            listener,
            clients: Vec::new(),
            signals,
            waker: handlers_end,
            signalled,
            alarms: None,
            shift_asked: false,
            pipe,
            output,
            started: false,
            lease,
        })
    }

    pub fn start_watchdog(&mut self, watchdog: Watchdog) -> io::Result<()> {
        let ((sender, alarms), waker) = (mpsc::channel(), self.waker.try_clone()?);
        self.alarms = Some(alarms);
        watchdog.start(move |alarm| {
            sender.send(alarm).ok();
            (&waker).write_all(b".").ok();
        })
    }

    /// Whether the shared CPUs have changed since this was last asked.
    pub fn take_shift(&mut self) -> bool {
        std::mem::take(&mut self.shift_asked)
    }

    pub fn output_pipe(&self) -> io::Result<PipeWriter> {
        self.pipe.1.try_clone()
    }

    pub fn announce_start(&mut self) {
        self.started = true;
        self.clients.iter().for_each(Client::nudge);
    }

    /// Whether somebody has told the supervisor itself to end.
    pub fn was_signalled(&self) -> bool {
        self.signalled.load(Ordering::SeqCst)
    }

    /// Returns after anything has happened, such as a child's death, and at the deadline at the latest.
    pub fn wait(&mut self, deadline: Option<Instant>) -> io::Result<Option<Interruption>> {
        let deadline = deadline.into_iter().chain(self.lease.as_ref().map(Lease::next_look)).min();
        let timeout = deadline.map(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())));
        let timeout = timeout.transpose().map_err(io::Error::other)?;
        let own = [self.signals.as_fd(), self.pipe.0.as_fd(), self.listener.as_fd()];
        let all = own.into_iter().chain(self.clients.iter().map(|client| client.stream.as_fd()));
        let mut all: Vec<_> = all.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        match poll(&mut all, timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }

        // Nothing here blocks, so trying each is simpler than asking which is ready.
        while matches!(self.signals.read(&mut [0; 64]), Ok(1..)) {}
        self.copy_output();
        self.accept();
        let requested = self.serve();
        // The agent asks for a stop at the same moment, if it can.
        let expired = self.lease.take_if(Lease::has_expired).map(Lease::into_interruption);
        let exceeded = self.heed_alarms();
        Ok(expired.or(requested).or(exceeded).or_else(|| {
            self.was_signalled().then(|| Interruption::evicted("its supervisor was told to end"))
        }))
    }

    /// Copies what is in the pipe now. It does not wait for the pipe to close, since a stranger may hold it.
    pub fn drain_output(&mut self) {
        let waiting = ioctl_fionread(&self.pipe.0).unwrap_or(0);
        (0..waiting.div_ceil(READ_BYTES as u64)).for_each(|_| self.copy_output());
    }

    /// Adds a line of the supervisor's own to the output, as a shell would.
    pub fn say(&mut self, line: &str) {
        self.drain_output();
        self.record_output(format!("gangway: {line}\n").as_bytes());
    }

    fn heed_alarms(&mut self) -> Option<Interruption> {
        loop {
            match self.alarms.as_ref()?.try_recv().ok()? {
                Alarm::Blind(complaint) => self.say(&complaint),
                Alarm::Exceeded(message) => {
                    self.say(&message);
                    return Some(Interruption { cause: ExitCause::Exited, message });
                }
            }
        }
    }

    fn copy_output(&mut self) {
        let mut buffer = [0; READ_BYTES];
        if let Ok(count @ 1..) = self.pipe.0.read(&mut buffer) {
            self.record_output(&buffer[..count]);
        }
    }

    fn record_output(&mut self, data: &[u8]) {
        // A full disk costs the task its output, but not its life.
        self.output.write(data).ok();
        self.clients.iter().filter(|client| client.follows).for_each(Client::nudge);
    }

    fn accept(&mut self) {
        while let Ok((stream, _)) = self.listener.accept() {
            if stream.set_nonblocking(true).is_ok() {
                let client = Client { stream, follows: false };
                if self.started {
                    client.nudge();
                }
                self.clients.push(client);
            }
        }
    }

    fn serve(&mut self) -> Option<Interruption> {
        let mut interruption = None;
        self.clients.retain_mut(|client| {
            let mut byte = [0];
            match client.stream.read(&mut byte) {
                Ok(0) => return false,
                Ok(_) => {}
                Err(error) => {
                    return matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted);
                }
            }
            match Request::from_byte(byte[0]) {
                Some(Request::Stop) => {
                    interruption = Some(Interruption { cause: ExitCause::Stopped, message: String::new() });
                }
                Some(Request::Evict) => interruption = Some(Interruption::evicted("its agent was shut down")),
                Some(Request::Follow) => {
                    client.follows = true;
                    client.nudge();
                }
                Some(Request::Shift) => self.shift_asked = true,
                // From a newer agent.
                None => {}
            }
            true
        });
        interruption
    }
}
