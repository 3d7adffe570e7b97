//! Whose fault it is that a call has failed.

use std::fmt::Display;

use gangway_net::{Error, ErrorKind};

pub fn internal(error: impl Display) -> Error {
    Error::new(ErrorKind::Internal, error)
}

pub fn invalid(error: impl Display) -> Error {
    Error::new(ErrorKind::Invalid, error)
}
