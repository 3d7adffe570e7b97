//! Secrets are sealed before they are proposed, and opened only on their way to an agent.
//!
//! So the log, the state and its snapshots never hold a value, and neither does anything that is made from them.

use std::collections::BTreeMap;
use std::mem::take;

use gangway_model::object::Spec;
use gangway_model::piece::Part;
use gangway_model::{AttachmentSpec, Fact, Kind, Meta, Object, Orders, PastEpoch, Role};
use gangway_net::{Error, SealingKey, TrustError};
use gangway_state::State;
use prost::Message;

use crate::errors::invalid;

/// The same Secret always comes out the same, so a retry is the same command, and one that is applied again is
/// unchanged. Any other object is left as it is.
pub fn seal(key: &SealingKey, object: &mut Object) {
    let Some(spec) = as_secret(&mut object.spec) else { return };
    let values = AttachmentSpec { data: take(&mut spec.data), ..AttachmentSpec::default() };
    spec.sealed = key.seal_repeatably(&values.encode_to_vec(), &place(&object.meta));
}

pub fn values(key: &SealingKey, meta: &Meta, sealed: &[u8]) -> Result<BTreeMap<String, Vec<u8>>, TrustError> {
    let values = key.unseal(sealed, &place(meta))?;
    Ok(AttachmentSpec::decode(&values[..]).map_err(|_| TrustError::Sealed)?.data)
}

/// Gives a Secret that is applied the values which the stored one has under these keys.
pub fn keep_values(
    key: &SealingKey,
    state: &State,
    object: &mut Object,
    kept: &[String],
) -> Result<(), Error> {
    let path = object.key();
    let mut stored =
        match state.object(&path).filter(|_| object.if_unedited_since.is_some()).map(|it| &it.object.spec) {
            Some(Some(Spec::Attachment(spec))) => values(key, &object.meta, &spec.sealed).unwrap_or_default(),
            _ => BTreeMap::new(),
        };
    let spec = as_secret(&mut object.spec).ok_or_else(|| invalid(format!("{path} has no hidden values")))?;
    for name in kept {
        let missing = || invalid(format!("{path} has no value under {name} to keep; give the value itself"));
        if !spec.data.contains_key(name) {
            spec.data.insert(name.clone(), stored.remove(name).ok_or_else(missing)?);
        }
    }
    Ok(())
}

/// Gives orders what control cannot, for want of the key: Secrets in the clear, and each job's own secret.
pub fn complete(key: &SealingKey, past_epochs: &[PastEpoch], orders: &mut Orders) {
    for order in &mut orders.jobs {
        order.attachments.retain_mut(|object| {
            let opened = open(key, object);
            opened.inspect_err(|error| tracing::error!(%error, "{} is withheld", object.key())).is_ok()
        });
        if order.roles.iter().any(needs_secret) {
            let epoch = orders.epoch.of_job(order.job, past_epochs);
            let job = [epoch.counter, epoch.id, order.job.0].map(u64::to_le_bytes);
            order.secret = key.derive("gangway.dev job secret v1", job.as_flattened()).into();
        }
    }
}

/// Keys come in files, and a password may come in a variable. Most jobs have neither.
fn needs_secret(role: &Role) -> bool {
    let of_programs = role.template.programs.iter().flat_map(|program| &program.env);
    let mut pieces = role.env.iter().chain(of_programs).flat_map(|variable| &variable.value);
    !role.folders.is_empty() || pieces.any(|piece| piece.part == Some(Part::Fact(Fact::Password.into())))
}

fn open(key: &SealingKey, object: &mut Object) -> Result<(), TrustError> {
    if let Some(spec) = as_secret(&mut object.spec) {
        spec.data = values(key, &object.meta, &take(&mut spec.sealed))?;
    }
    Ok(())
}

fn as_secret(spec: &mut Option<Spec>) -> Option<&mut AttachmentSpec> {
    match spec {
        Some(Spec::Attachment(spec)) if spec.kind() == Kind::Secret => Some(spec),
        _ => None,
    }
}

/// A Secret opens only under its own name.
fn place(meta: &Meta) -> Vec<u8> {
    format!("secret {}/{}", meta.namespace, meta.name).into()
}

#[cfg(test)]
mod tests {
    use gangway_model::{Epoch, Folder, JobId, JobOrder};

    use super::*;

    fn secret(name: &str) -> Object {
        let data = [("password".into(), b"swordfish".into())].into();
        let spec = AttachmentSpec { kind: Kind::Secret.into(), data, ..AttachmentSpec::default() };
        let meta = Meta { namespace: "nlp".into(), name: name.into(), ..Meta::default() };
        Object { meta: meta.into(), spec: Some(Spec::Attachment(spec)), ..Object::default() }
    }

    fn completed(key: &SealingKey, epoch: Epoch, order: JobOrder) -> JobOrder {
        let mut orders = Orders { epoch, jobs: vec![order], ..Orders::default() };
        complete(key, &[], &mut orders);
        orders.jobs.remove(0)
    }

    #[test]
    fn a_secret_reaches_an_agent_as_it_was_applied_and_only_under_its_own_name() {
        let (key, mut sealed) = (SealingKey::generate(), secret("login"));
        seal(&key, &mut sealed);
        assert!(!String::from_utf8_lossy(&sealed.encode_to_vec()).contains("swordfish"));

        let moved = Object { meta: secret("other").meta, ..sealed.clone() };
        let order = JobOrder { attachments: vec![sealed, moved], ..JobOrder::default() };
        assert_eq!(completed(&key, Epoch::default(), order).attachments, [secret("login")]);
    }

    #[test]
    fn a_job_with_folders_has_one_secret_that_no_other_job_epoch_or_hub_has() {
        let (key, other_key) = (SealingKey::generate(), SealingKey::generate());
        let secret_of = |key, epoch, job, folders| {
            let roles = vec![Role { folders: vec![Folder::default(); folders], ..Role::default() }];
            let order = JobOrder { job: JobId(job), roles, ..JobOrder::default() };
            completed(key, Epoch { counter: 1, id: epoch }, order).secret
        };
        let secret = secret_of(&key, 1, 1, 1);
        assert_eq!((secret.len(), &secret), (32, &secret_of(&key, 1, 1, 1)));
        for other in [secret_of(&key, 1, 2, 1), secret_of(&key, 2, 1, 1), secret_of(&other_key, 1, 1, 1)] {
            assert_ne!(secret, other);
        }
        assert_eq!(secret_of(&key, 1, 1, 0), b"");
    }
}
