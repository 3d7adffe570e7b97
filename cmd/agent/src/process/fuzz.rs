//! What the fuzz targets need of the readers that are private to the process back end.

use std::io;
use std::path::Path;

use gangway_model::Device;

pub use super::procfs::{Identity, Process};
pub use super::record::{Journal, Plan, Record};
use super::{host, survey};
use crate::OutputReader;
use crate::hardware::{Sources, discover};
pub use crate::task_folder::{OutputWriter, RECORD, Shelf};

pub fn open_output(folder: &Path) -> io::Result<OutputReader> {
    OutputReader::open(folder)
}

pub fn parse_stat(pid: i32, stat: &str) -> Option<Process> {
    Process::parse(pid, stat)
}

pub fn valid_name(host_name: &str) -> String {
    host::valid_name(host_name)
}

pub fn nvidia_cards(root: &Path, visible: Option<&str>) -> Vec<Device> {
    let mut cards = discover(&Sources { root: root.into(), nvml: root.join("no-nvml") }).devices;
    cards.retain(|card| visible.is_none_or(|list| survey::is_listed(card, list)));
    cards
}
