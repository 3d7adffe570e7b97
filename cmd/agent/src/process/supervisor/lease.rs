//! Ends a `stop-and-move` task when its time without contact is up, also if the agent is dead or frozen.

use std::io;
use std::path::Path;
use std::time::Instant;

use gangway_member::cut_off_message;
use gangway_model::{ExitCause, Span};

use super::events::Interruption;
use crate::Contact;
use crate::task_folder::agent_dir_of;

pub struct Lease {
    contact: Contact,
    stop_after: Span,
}

impl Lease {
    pub fn open(task_folder: &Path, stop_after: Span) -> io::Result<Self> {
        Ok(Self { contact: Contact::follow(agent_dir_of(task_folder)?)?, stop_after })
    }

    pub fn next_look(&self) -> Instant {
        Instant::now() + self.contact.next_look(self.stop_after)
    }

    pub fn has_expired(&mut self) -> bool {
        // A task that writes much has its supervisor ask often.
        if self.contact.unheard_for() >= self.stop_after {
            self.contact.refresh();
        }
        self.contact.unheard_for() >= self.stop_after
    }

    pub fn into_interruption(self) -> Interruption {
        Interruption { cause: ExitCause::CutOff, message: cut_off_message(self.stop_after) }
    }
}
