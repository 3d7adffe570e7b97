//! Makes the folder of a restored hub's first replica. Everything here blocks.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

use gangway_model::{Replica, Timestamp};
use gangway_net::{Authority, FileError, Identity, SealingKey, TrustError, random, wall_clock};
use gangway_raft::{MachineError, ReplicaId, offline};
use gangway_state::{Rebirth, State, VERSION};

use super::{Records, file, history_of};
use crate::HubError;
use crate::folder::{Folder, ReplicaFile, Stage, read_sealing_key};
use crate::machine::HubMachine;
use crate::published::Published;
use crate::upkeep::CERTIFICATE_LIFETIME;

pub struct Restored {
    pub replica: u64,
    /// The last moment that it knows of.
    pub as_of: Timestamp,
}

pub fn restore(backup: &Path, sealing_key: &Path, dir: &Path) -> Result<Restored, HubError> {
    let unreadable = |cause| HubError::Backup { path: backup.into(), cause };
    let (key, state) = (read_sealing_key(sealing_key)?, file::verify(backup).map_err(unreadable)?.state);
    let authority =
        authority_of(&state, &key).map_err(|_| HubError::ForeignKey { path: sealing_key.into() })?;
    let folder = Folder::new(dir.into());
    let _lock = folder.lock()?;
    if !matches!(folder.load_keys(), Ok(None)) {
        return Err(HubError::Occupied { dir: dir.into() });
    }
    let file = draft(&folder, &state, file::history(backup).map_err(unreadable)?, &authority)?;
    rename(&folder.draft_store(), &folder.store())?;
    folder.create(&file, &key)?;
    Ok(Restored { replica: file.id, as_of: state.now() })
}

/// Makes a hub of one out of a replica whose quorum is gone for good. Its old store is left beside the new one, and if
/// this is cut short it can be done again.
pub fn recover(dir: &Path) -> Result<Restored, HubError> {
    let (folder, empty) = (Folder::new(dir.into()), || HubError::Empty { dir: dir.into() });
    let _lock = dir.exists().then(|| folder.lock()).ok_or_else(empty)??;
    let (old, key) = folder.load_keys()?.ok_or_else(empty)?;
    let former = folder.former_store(old.id);
    if former.exists() {
        remove(&folder.store())?;
        rename(&former, &folder.store())?;
    }
    folder.load()?;

    let published = Arc::<Published>::default();
    let replayed = offline::replay(
        &folder.store(),
        ReplicaId(old.id),
        &mut HubMachine::new(published.clone(), VERSION),
    )?;
    let state = published.view().state.clone();
    let authority =
        authority_of(&state, &key).map_err(|_| folder.lost_store("it holds no hub that its key opens"))?;
    let history =
        history_of(&state, &replayed.history()).ok_or_else(|| folder.lost_store("its history is short"))?;
    let file = ReplicaFile { port: old.port, ..draft(&folder, &state, history, &authority)? };
    drop(replayed);
    rename(&folder.store(), &former)?;
    rename(&folder.draft_store(), &folder.store())?;
    folder.save(&file)?;
    Ok(Restored { replica: file.id, as_of: state.now() })
}

fn authority_of(state: &State, key: &SealingKey) -> Result<Authority, TrustError> {
    Authority::unseal(state.authority().ok_or(TrustError::Authority)?, key)
}

/// Writes the new store under another name, and returns the identity that goes with it.
fn draft(
    folder: &Folder,
    state: &State,
    history: Records,
    authority: &Authority,
) -> Result<ReplicaFile, HubError> {
    let (id, now) = (state.id_for_rebirth(), wall_clock());
    let credentials = authority.credentials(&Identity::Replica { id }, now, CERTIFICATE_LIFETIME)?;
    let founder = Replica {
        id,
        address: String::new(),
        key_digest: credentials.certificate.holder()?.key_digest.into(),
        version: VERSION,
        authority_generation: credentials.lineage().generation,
    };
    let state = state
        .reborn(Rebirth { now, epoch_id: u64::from_le_bytes(random()), founder })
        .map_err(MachineError::new)?;
    remove(&folder.draft_store())?;
    offline::seed::<HubMachine>(&folder.draft_store(), ReplicaId(id), state.now().0, state, history)?;
    Ok(ReplicaFile { id, port: 0, stage: Stage::Member, credentials })
}

fn rename(from: &Path, to: &Path) -> Result<(), FileError> {
    let renamed = fs::rename(from, to).and_then(|()| File::open(to.join(".."))?.sync_all());
    renamed.map_err(|cause| FileError::Io { path: from.into(), cause })
}

fn remove(dir: &Path) -> Result<(), FileError> {
    match fs::remove_dir_all(dir) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            Err(FileError::Io { path: dir.into(), cause })
        }
        _ => Ok(()),
    }
}
