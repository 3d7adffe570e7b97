//! Reads a user's request, but only once there is room for the length that it announces.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use gangway_net::{Error, ErrorKind};
use http_body_util::{BodyExt, Limited};
use hyper::body::Body as _;
use tokio::time::{Instant, timeout_at};
use tonic::body::Body;

use super::{Admission, Place};
use crate::errors::invalid;

/// A gRPC message begins with a flag, and its length in four bytes.
const PREFIX_BYTES: usize = 5;

/// Requests up to this size are bounded by their number alone, so large ones cannot crowd them out.
const SMALL_BYTES: u32 = 16 << 10;

/// A sender that is slower than this does not get to keep its room.
const PATIENCE: Duration = Duration::from_secs(10);
const BYTES_PER_SECOND: u32 = 256 << 10;

impl Admission {
    /// The call's one message, with its prefix, and the room that it takes until the call ends.
    pub async fn receive(&self, mut body: Body, bytes_max: usize) -> Result<(Bytes, Option<Place>), Error> {
        let (mut message, deadline) = (BytesMut::new(), Instant::now() + PATIENCE);
        fill(&mut message, PREFIX_BYTES, &mut body, deadline).await?;
        let length = u32::from_be_bytes([message[1], message[2], message[3], message[4]]);
        if length as usize > bytes_max {
            return Err(invalid(format!("a request of {length} bytes is over the limit of {bytes_max}")));
        }
        let room = (length > SMALL_BYTES).then(|| self.request_bytes.take_many(length)).transpose()?;

        let whole = PREFIX_BYTES + length as usize;
        message.reserve(whole.saturating_sub(message.len()));
        fill(
            &mut message,
            whole,
            &mut body,
            deadline + Duration::from_secs((length / BYTES_PER_SECOND).into()),
        )
        .await?;
        message.truncate(whole);
        Ok((message.freeze(), room))
    }

    /// Likewise, for a body that is not gRPC's. One that announces no length takes the room of the longest.
    pub async fn receive_plain(&self, body: Body, bytes_max: u32) -> Result<(Bytes, Option<Place>), Error> {
        let too_long = || invalid(format!("the request is over the limit of {bytes_max} bytes"));
        let length = body.size_hint().upper().map_or(Some(bytes_max), |length| u32::try_from(length).ok());
        let length = length.filter(|length| *length <= bytes_max).ok_or_else(too_long)?;
        let room = (length > SMALL_BYTES).then(|| self.request_bytes.take_many(length)).transpose()?;
        let deadline = Instant::now() + PATIENCE + Duration::from_secs((length / BYTES_PER_SECOND).into());
        let whole =
            timeout_at(deadline, Limited::new(body, length as usize).collect()).await.map_err(|_| late())?;
        Ok((whole.map_err(|_| too_long())?.to_bytes(), room))
    }
}

async fn fill(message: &mut BytesMut, bytes: usize, body: &mut Body, deadline: Instant) -> Result<(), Error> {
    while message.len() < bytes {
        match timeout_at(deadline, body.frame()).await {
            Ok(Some(Ok(frame))) => message.extend_from_slice(frame.data_ref().map_or(&[], |data| data)),
            Ok(None) => return Err(invalid("the request ends before its message does")),
            Ok(Some(Err(_))) | Err(_) => return Err(late()),
        }
    }
    Ok(())
}

fn late() -> Error {
    Error::new(ErrorKind::Unavailable, "the request did not arrive in time")
}
