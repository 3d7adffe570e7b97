//! A task's output, in segments.
//!
//! Each is a file named `output.OFFSET`, after the place of its first byte in all that the task has written. Dropping
//! the oldest therefore moves nothing.

mod reader;
mod writer;

use std::path::{Path, PathBuf};

pub use reader::OutputReader;
pub use writer::OutputWriter;

const SEGMENT_PREFIX: &str = "output.";

fn segment_path(folder: &Path, start: u64) -> PathBuf {
    folder.join(format!("{SEGMENT_PREFIX}{start}"))
}
