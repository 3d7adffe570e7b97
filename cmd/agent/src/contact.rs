//! When the agent last had contact with the hub, which is how long `stop-and-move` tasks may run.
//!
//! It is kept in the agent's folder, for supervisors and for the next agent, as a time on the boot clock and a checksum
//! that covers the boot's id. So a file that is torn, or from before a reboot, tells nothing, and it needs no syncing.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use gangway_model::Span;
use rustix::time::{ClockId, clock_gettime};

use crate::AgentError;
use crate::system::boot_id;

const FILE: &str = "contact";

/// An agent that does not know its last contact has this long to make a new one. Its tasks may be overdue already, but
/// nothing was there to stop them, and most likely the hub has not given them up.
const BENEFIT_OF_DOUBT: Span = Span::seconds(10);

/// Timers stand still while the machine is suspended, and the boot clock does not.
const LONGEST_WAIT: Span = Span::seconds(1);

/// A reading of the boot clock, which nobody sets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BootTime(Span);

impl BootTime {
    pub fn now() -> Self {
        Self(Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default().into())
    }

    fn elapsed(self) -> Span {
        Self::now().0 - self.0
    }
}

pub struct Contact {
    file: File,
    boot: String,
    last: Option<BootTime>,
    opened: BootTime,
}

impl Contact {
    /// For the agent whose folder this is.
    pub fn open(dir: &Path) -> Result<Self, AgentError> {
        let path = dir.join(FILE);
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        Ok(Self::of(file.map_err(AgentError::at(&path))?))
    }

    /// For a supervisor, which only reads. It must [`refresh`](Self::refresh) to hear of renewals.
    pub(crate) fn follow(dir: &Path) -> std::io::Result<Self> {
        File::open(dir.join(FILE)).map(Self::of)
    }

    fn of(file: File) -> Self {
        let mut contact = Self { file, boot: boot_id(), last: None, opened: BootTime::now() };
        contact.refresh();
        contact
    }

    /// The benefit of the doubt runs from now. Opening a back end can take long, and the hub was not tried meanwhile.
    pub(crate) fn before_first_dial(self) -> Self {
        Self { opened: BootTime::now(), ..self }
    }

    /// A leader has confirmed that it heard what the agent sent at this time.
    pub fn renew(&mut self, sent: BootTime) {
        if self.last < Some(sent) {
            self.last = Some(sent);
            // In place, because supervisors hold the file open: their tasks' mounts may hide its path.
            if let Err(error) = self.file.write_all_at(&self.encode(sent.0.0.to_le_bytes()), 0) {
                tracing::warn!(%error, "the last contact was not recorded, so stop-and-move tasks may be stopped");
            }
        }
    }

    pub(crate) fn refresh(&mut self) {
        // A read may meet a write.
        self.last = self.last.max((0..3).find_map(|_| self.read()));
    }

    fn read(&self) -> Option<BootTime> {
        let mut bytes = [0; 12];
        self.file.read_exact_at(&mut bytes, 0).ok()?;
        let micros = bytes.first_chunk().copied().filter(|micros| self.encode(*micros) == bytes)?;
        Some(BootTime(Span(u64::from_le_bytes(micros)))).filter(|at| *at <= BootTime::now())
    }

    pub(crate) fn unheard_for(&self) -> Span {
        match self.last {
            Some(last) => last.elapsed(),
            None if self.opened.elapsed() < BENEFIT_OF_DOUBT => Span::ZERO,
            None => Span(u64::MAX),
        }
    }

    /// How soon to look again whether so much patience has run out.
    pub(crate) fn next_look(&self, patience: Span) -> Duration {
        (patience - self.unheard_for()).min(LONGEST_WAIT).into()
    }

    fn encode(&self, micros: [u8; 8]) -> Vec<u8> {
        let checksum = crc32fast::hash(&[self.boot.as_bytes(), &micros].concat());
        [&micros[..], &checksum.to_le_bytes()].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ago(span: Span) -> BootTime {
        BootTime(BootTime::now().0 - span)
    }

    #[test]
    fn the_next_agent_counts_on_from_the_last_contact() {
        let dir = tempfile::tempdir().unwrap();
        let mut first = Contact::open(dir.path()).unwrap();
        first.renew(ago(Span::seconds(3)));
        first.renew(ago(Span::seconds(9)));
        assert_eq!(Contact::open(dir.path()).unwrap().last, first.last);
        assert!(first.unheard_for() >= Span::seconds(3));
        assert_eq!(first.next_look(Span::seconds(2)), Duration::ZERO);
    }

    #[test]
    fn a_contact_of_another_boot_is_unknown_and_must_be_made_anew_soon() {
        let dir = tempfile::tempdir().unwrap();
        Contact { boot: "earlier".into(), ..Contact::open(dir.path()).unwrap() }.renew(BootTime::now());
        let mut contact = Contact::open(dir.path()).unwrap();
        assert_eq!((contact.last, contact.unheard_for()), (None, Span::ZERO));
        contact.opened = ago(BENEFIT_OF_DOUBT);
        assert!(contact.unheard_for() > Span::hours(1000));
    }
}
