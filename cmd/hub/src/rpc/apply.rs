//! Apply: documents become one command or, if they are too large for that, several.

use gangway_manifest::{Item, Options};
use gangway_model::command::Operation;
use gangway_model::{Apply, Command, Effect, Object, Receipt, RequestKey, Timestamp, limits};
use gangway_net::api::{Applied, ApplyRequest, Document};
use gangway_net::{Error, Identity, digest};
use gangway_state::{State, turn_of};
use prost::Message;

use super::{Call, forecast};
use crate::access::Rights;
use crate::context::{Context, command, receipts};
use crate::errors::invalid;
use crate::secrets;

/// Up to this size, parsing costs less than moving to another thread.
const INLINE_BYTES: usize = 16 << 10;

/// The objects of one command, leaving room for its other fields.
pub(super) const PART_BYTES: usize = limits::COMMAND_BYTES - 1024;

/// An object's tag and length within a command.
const FRAMING_BYTES: usize = 6;

const _: () = assert!(limits::OBJECT_BYTES + FRAMING_BYTES <= PART_BYTES);

/// Some of a call's objects, with the position of each among its documents.
struct Part {
    command: Command,
    positions: Vec<usize>,
}

pub async fn apply(
    context: &Context,
    rights: Rights,
    call: Call<ApplyRequest>,
) -> Result<Vec<Applied>, Error> {
    let bytes = call.request.checked_size()?;
    let Call { caller, deadline, request: ApplyRequest { documents, dry_run, request_key } } = call;
    let (sealing_key, reading) = (context.sealing_key.clone(), context.reading.clone());
    let view = context.published.view();
    let prepare = move || {
        let kept: Vec<_> = documents.iter().map(|document| document.kept_values.clone()).collect();
        let (mut objects, applied) = parse(documents, &reading)?;
        objects.iter().try_for_each(|object| rights.check_apply(&view.state, object))?;
        for (object, kept) in objects.iter_mut().zip(&kept).filter(|(_, kept)| !kept.is_empty()) {
            secrets::keep_values(&sealing_key, &view.state, object, kept)?;
        }
        objects.iter_mut().for_each(|object| secrets::seal(&sealing_key, object));
        Ok((split(objects, &caller.identity, request_key.filter(|_| !dry_run), PART_BYTES), applied))
    };
    let (mut parts, mut applied) =
        if bytes <= INLINE_BYTES { prepare()? } else { context.admission.compute(deadline, prepare).await? };

    if dry_run || parts.len() > 1 {
        let (view, now) = (context.read(deadline).await?, context.now());
        let rehearsed = context.admission.compute(deadline, move || {
            rehearse(view.state.clone(), now, &parts, &mut applied).map(|()| (parts, applied))
        });
        (parts, applied) = rehearsed.await?;
    }
    if dry_run {
        forecast::add(context, parts.into_iter().map(|part| part.command), &mut applied, deadline).await?;
    } else {
        let mut done = 0;
        for part in &parts {
            part.record(context.propose(&part.command, deadline).await, done, &mut applied)?;
            done += part.positions.len();
        }
    }
    Ok(applied)
}

fn parse(documents: Vec<Document>, options: &Options) -> Result<(Vec<Object>, Vec<Applied>), Error> {
    let parse_one = |(position, document): (usize, Document)| {
        // Without a position, which would tell the client that the state machine has spoken.
        let refuse = |why: String| invalid(format!("document {}: {why}", position + 1));
        let manifest = gangway_manifest::read_json_with(&document.json, options)
            .map_err(|problems| refuse(problems.to_string()))?;
        let Item::Object(mut object) = manifest.item else {
            return Err(refuse(format!(
                "{} {} is only for `gangway simulate`",
                manifest.kind, manifest.name
            )));
        };
        object.if_revision = document.if_revision.or(object.if_revision);
        (object.if_unedited_since, object.authorship) = (document.if_unedited_since, document.authorship);
        let warnings = manifest.warnings.iter().map(ToString::to_string).collect();
        let applied = Applied { key: object.key(), warnings, ..Applied::default() };
        Ok((object, applied))
    };
    documents.into_iter().enumerate().map(parse_one).collect()
}

/// The same call always gives the same parts under the same keys, so a retry takes up where the last try stopped.
fn split(objects: Vec<Object>, caller: &Identity, key: Option<RequestKey>, part_bytes: usize) -> Vec<Part> {
    let mut objects: Vec<_> = objects.into_iter().enumerate().collect();
    objects.sort_by_key(|(_, object)| turn_of(object));

    let (mut parts, mut objects) = (Vec::new(), objects.into_iter().peekable());
    while objects.peek().is_some() {
        let mut bytes = 0;
        let mut fits = |(_, object): &(usize, Object)| {
            let first = bytes == 0;
            bytes += object.encoded_len() + FRAMING_BYTES;
            first || bytes <= part_bytes
        };
        let (positions, objects) = std::iter::from_fn(|| objects.next_if(&mut fits)).unzip();
        let key = key.map(|key| key_of_part(key, parts.len() as u64));
        parts.push(Part { command: command(caller, key, Operation::Apply(Apply { objects })), positions });
    }
    parts
}

fn key_of_part(key: RequestKey, number: u64) -> RequestKey {
    if number == 0 {
        return key;
    }
    let [a, b, c, d, e, f, g, h, ..] = digest(&[key.nonce.to_le_bytes(), number.to_le_bytes()].concat());
    RequestKey { nonce: u64::from_le_bytes([a, b, c, d, e, f, g, h]), ..key }
}

fn rehearse(mut state: State, now: Timestamp, parts: &[Part], applied: &mut [Applied]) -> Result<(), Error> {
    let mut done = 0;
    for part in parts {
        let before = state.revision();
        let outcome = receipts(state.apply(now, part.command.clone(), &mut Vec::new()));
        // Effects that leave the revision as it was are those of an earlier try, remembered under the request key.
        let has_effects = outcome.iter().flatten().any(|receipt| receipt.effect() != Effect::Unchanged);
        part.record(outcome, done, applied)?;
        if has_effects && state.revision() == before {
            done += part.positions.len();
        }
    }
    Ok(())
}

impl Part {
    /// Files the receipts under their documents. `done` documents have really been applied before this part.
    fn record(
        &self,
        outcome: Result<Vec<Receipt>, Error>,
        done: usize,
        applied: &mut [Applied],
    ) -> Result<(), Error> {
        let receipts = outcome.map_err(|mut error| {
            error.position =
                error.position.and_then(|within| self.positions.get(within as usize)).map(|&at| at as u32);
            error.applied = done as u32;
            error.may_have_taken_effect |= done > 0;
            error
        })?;
        for (&position, receipt) in self.positions.iter().zip(receipts) {
            applied[position].receipt = receipt;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use gangway_model::{Found, Replica};
    use gangway_net::ErrorKind;
    use serde_json::json;

    use super::*;
    use crate::tests::documents::{document, job_in, queue};

    const NOW: Timestamp = Timestamp(1 << 50);

    fn founded() -> State {
        let found =
            Found { founder: Replica { id: 1, version: 1, ..Replica::default() }, ..Found::default() };
        let mut state = State::default();
        receipts(state.apply(
            NOW,
            command(&Identity::admin(), None, Operation::Found(found)),
            &mut Vec::new(),
        ))
        .unwrap();
        state
    }

    /// One object in each part.
    fn parts(documents: Vec<Document>) -> (Vec<Part>, Vec<Applied>) {
        let (objects, applied) = parse(documents, &Default::default()).unwrap();
        (split(objects, &Identity::Replica { id: 1 }, Some(RequestKey { issued: NOW, nonce: 7 }), 1), applied)
    }

    #[test]
    fn a_job_may_come_parts_before_its_queue() {
        let (parts, mut applied) = parts(vec![job_in("train", "nlp"), queue("nlp")]);
        assert_eq!(parts.len(), 2);
        rehearse(founded(), NOW, &parts, &mut applied).unwrap();
        assert!(applied[0].receipt.uid > applied[1].receipt.uid);
    }

    #[test]
    fn a_reservation_is_applied_after_its_queue_and_before_its_jobs() {
        let spec = json!({"queue": "nlp", "start": "2099-01-01T00:00:00Z", "duration": "1h", "count": 1, "resources": {"cpu": 1}});
        let booking = json!({"apiVersion": "gangway.dev/v1", "kind": "Reservation", "metadata": {"name": "launch"}, "spec": spec});
        let (parts, _) = parts(vec![job_in("train", "nlp"), document(&booking), queue("nlp")]);
        assert_eq!(Vec::from_iter(parts.into_iter().flat_map(|part| part.positions)), [2, 1, 0]);
    }

    #[test]
    fn a_refusal_names_its_document_and_counts_only_what_an_earlier_try_applied() {
        let (parts, mut applied) = parts(vec![job_in("a", "nlp"), job_in("b", "nowhere"), queue("nlp")]);
        let mut state = founded();
        let error = rehearse(state.clone(), NOW, &parts, &mut applied).unwrap_err();
        assert_eq!((error.position, error.applied, error.may_have_taken_effect), (Some(1), 0, false));

        receipts(state.apply(NOW, parts[0].command.clone(), &mut Vec::new())).unwrap();
        let error = rehearse(state, NOW, &parts, &mut applied).unwrap_err();
        assert_eq!((error.position, error.applied, error.may_have_taken_effect), (Some(1), 1, true));
    }

    #[test]
    fn a_kind_that_is_only_simulated_is_refused_by_name() {
        let status = json!({"allocatable": {"cpu": "4"}});
        let node = document(
            &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "gpu-1"}, "status": status}),
        );
        let error = parse(vec![queue("nlp"), node], &Default::default()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert_eq!(error.message, "document 2: Node gpu-1 is only for `gangway simulate`");
    }
}
