//! Makes channels to other replicas.

use std::sync::Arc;

use gangway_net::{Tls, lazy_channel};
use gangway_raft::{Dialer, ReplicaId};
use tonic::transport::Channel;

use crate::published::Published;

#[derive(Clone)]
pub struct Peers {
    pub tls: Tls,
    pub published: Arc<Published>,
}

impl Dialer for Peers {
    fn channel(&self, ReplicaId(id): ReplicaId, joined_with: &str) -> Channel {
        let (published, joined_with) = (self.published.clone(), joined_with.to_owned());
        lazy_channel(&self.tls, Some(id), move || {
            published.view().state.replica(id).map_or(&joined_with, |known| &known.address).clone()
        })
    }
}
