//! What a replica has before its store is open, and keeps while that is closed: its folder, identity and port.

use std::io;
use std::net::IpAddr;

use gangway_net::{
    Applicant, Authority, Enrolled, FileLock, Identity, SealingKey, TrustError, enroll, split_address,
    wall_clock,
};
use tokio::net::{TcpListener, lookup_host};

use crate::folder::{Folder, ReplicaFile, Stage};
use crate::upkeep::CERTIFICATE_LIFETIME;
use crate::{HubError, HubOptions};

const FOUNDER: u64 = 1;

pub struct Site {
    pub folder: Folder,
    pub sealing_key: SealingKey,
    pub listener: TcpListener,
    pub port: u16,
    /// Where others reach it.
    pub address: String,
    pub options: HubOptions,
}

impl Site {
    /// Locks the folder, listens, and loads the replica's identity or gets it one.
    pub async fn claim(options: HubOptions) -> Result<(Self, ReplicaFile, FileLock), HubError> {
        let folder = Folder::new(options.dir.clone());
        if !options.init && options.join.is_none() && !options.dir.exists() {
            return Err(HubError::Empty { dir: options.dir });
        }
        let lock = folder.lock()?;
        let stored = folder.load()?;
        let (listener, port, address) = listen(&options, stored.as_ref().map(|(file, _)| file.port)).await?;
        let (file, sealing_key) = match (stored, options.init, &options.join) {
            (Some(stored), ..) => stored,
            (None, true, None) => prepare_founding(&folder, port)?,
            (None, false, Some(token)) => {
                prepare_joining(
                    &folder,
                    port,
                    Applicant::Replica { address: &address, version: options.version() },
                    token,
                )
                .await?
            }
            (None, true, Some(_)) => return Err(HubError::InitAndJoin),
            (None, false, None) => return Err(HubError::Empty { dir: options.dir }),
        };
        let site = Self {
            folder,
            sealing_key,
            listener,
            port,
            address,
            options: HubOptions { join: None, ..options },
        };
        Ok((site, file, lock))
    }
}

/// The listener, its port, and the address to give out.
async fn listen(
    options: &HubOptions,
    last_port: Option<u16>,
) -> Result<(TcpListener, u16, String), HubError> {
    let (public_host, public_port) = split_address(&options.address)?;
    if public_host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) {
        return Err(HubError::Unreachable { address: options.address.clone() });
    }
    let wanted = &match &options.listen {
        Some(listen) => listen.clone(),
        None => {
            // A name that does not resolve is reported by the bind.
            let resolved = lookup_host(&options.address).await.into_iter().flatten();
            let host = host_to_listen_on(public_host, resolved.map(|address| address.ip()));
            if host != public_host {
                tracing::info!(
                    "{public_host} is a loopback address on this host, so the replica listens on {host}"
                );
            }
            format!("{host}:{public_port}")
        }
    };
    let (host, port) = split_address(wanted)?;
    let bind = async {
        let listener = match last_port.filter(|_| port == 0) {
            None => TcpListener::bind(wanted).await?,
            Some(last) => match TcpListener::bind(format!("{host}:{last}")).await {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                    tracing::warn!("port {last} has been taken, so this replica moves to another");
                    TcpListener::bind(wanted).await?
                }
                bound => bound?,
            },
        };
        Ok((listener.local_addr()?.port(), listener))
    };
    let (port, listener) = bind.await.map_err(|cause| HubError::Listen { address: wanted.clone(), cause })?;
    Ok((listener, port, format!("{public_host}:{}", if public_port == 0 { port } else { public_port })))
}

/// Debian and others resolve a machine's own name to 127.0.1.1, where no other host would reach it.
fn host_to_listen_on(host: &str, resolved: impl IntoIterator<Item = IpAddr>) -> &str {
    let is_number = |label: &str| label.starts_with("0x") || label.bytes().all(|byte| byte.is_ascii_digit());
    let name = host.to_ascii_lowercase();
    let is_meant = host.starts_with('[')
        || name.split('.').all(is_number)
        || name.split(['.', '-']).any(|word| word.starts_with("localhost") || word == "loopback");
    match resolved.into_iter().filter(|ip| ip.is_loopback() && !is_meant).min() {
        Some(IpAddr::V4(_)) => "0.0.0.0",
        Some(IpAddr::V6(_)) => "[::]",
        None => host,
    }
}

pub fn prepare_founding(folder: &Folder, port: u16) -> Result<(ReplicaFile, SealingKey), HubError> {
    let (authority, key) = (Authority::generate(wall_clock())?, SealingKey::generate());
    let file = ReplicaFile {
        id: FOUNDER,
        port,
        stage: Stage::Founding { sealed_authority_key: authority.seal(&key).sealed_key },
        credentials: authority.credentials(
            &Identity::Replica { id: FOUNDER },
            wall_clock(),
            CERTIFICATE_LIFETIME,
        )?,
    };
    folder.create(&file, &key)?;
    Ok((file, key))
}

pub async fn prepare_joining(
    folder: &Folder,
    port: u16,
    applicant: Applicant<'_>,
    token: &str,
) -> Result<(ReplicaFile, SealingKey), HubError> {
    let save = |Enrolled { config, sealing_key }| {
        let Identity::Replica { id } = config.credentials.certificate.holder()?.identity else {
            return Err(TrustError::Identity.into());
        };
        let key = sealing_key.ok_or(TrustError::Sealed)?;
        let stage = Stage::Joining { addresses: config.addresses };
        let file = ReplicaFile { id, port, stage, credentials: config.credentials };
        folder.create(&file, &key)?;
        Ok((file, key))
    };
    Ok(enroll(folder.dir(), token, applicant, save).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_listens_widely_only_where_its_own_name_turns_out_to_be_loopback() {
        let listens_on =
            |host, resolved: &str| host_to_listen_on(host, resolved.split(' ').flat_map(str::parse));
        assert_eq!(listens_on("hub-1", "::1 127.0.1.1"), "0.0.0.0");
        assert_eq!(listens_on("hub-1", "::1"), "[::]");
        assert_eq!(listens_on("hub-1", "10.0.0.7"), "hub-1");
        for meant in ["127.0.0.1", "127.1", "[::1]", "localhost", "LOCALHOST.", "a.localhost", "ip6-loopback"]
        {
            assert_eq!(listens_on(meant, "127.0.0.1"), meant);
        }
    }
}
