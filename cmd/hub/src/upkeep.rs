//! A replica's chores: it keeps its certificates fresh and the hub's record of its address and version true, samples the
//! fleet's use, and ends the connections of callers that have been revoked.

use std::sync::Arc;
use std::time::Duration;

use gangway_model::{Replica, Span};
use gangway_net::{Client, ErrorKind, Lineage, TrustError, wall_clock};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::context::Context;
use crate::folder::{Folder, ReplicaFile};
use crate::{HubError, first_admin, public_certificate, trend};

/// Of replicas and agents. They are renewed half way.
pub const CERTIFICATE_LIFETIME: Span = Span::hours(90 * 24);

const ADDRESS_CHECK: Duration = Duration::from_millis(250);
const ANNOUNCE_PAUSE: Duration = Duration::from_secs(1);
const RENEWAL_PAUSE: Duration = Duration::from_secs(3);
const CERTIFICATE_CHECK: Duration = Duration::from_mins(1);

/// After this long without a leader, a replica asks the others whether it still belongs.
const LONELY: Duration = Duration::from_secs(3);

pub async fn run(
    context: Arc<Context>,
    folder: Folder,
    mut file: ReplicaFile,
    stop: CancellationToken,
) -> Result<(), HubError> {
    let addresses = async {
        let mut admin = None;
        loop {
            sleep(ADDRESS_CHECK).await;
            context.refresh_addresses();
            let on_record = first_admin::credential(&context.published.view().state);
            if std::mem::replace(&mut admin, on_record) != on_record
                && let Err(error) = first_admin::refresh_config(&context, folder.dir())
            {
                tracing::warn!(%error, "the admin's config was not written");
            }
        }
    };
    let certificates = async {
        let mut checked = Instant::now();
        loop {
            sleep(ADDRESS_CHECK).await;
            let has_changed = context
                .published
                .view()
                .state
                .authority()
                .is_some_and(|it| Lineage::of(&it.forebears) > file.credentials.lineage());
            if has_changed || checked.elapsed() > CERTIFICATE_CHECK {
                checked = Instant::now();
                if let Err(error) = refresh_credentials(&context, &folder, &mut file) {
                    tracing::warn!(%error, "a certificate was not renewed");
                    sleep(RENEWAL_PAUSE).await;
                }
            }
        }
    };
    tokio::select! {
        () = stop.cancelled() => Ok(()),
        () = keep_on_record(&context) => Err(HubError::Removed { id: context.id }),
        never = addresses => never,
        never = trend::record(&context) => match never {},
        never = certificates => never,
        never = context.callers.keep_sweeping(&context) => match never {},
    }
}

/// Needs no other replica, so it also works after they have all been off for longer than a certificate lasts.
pub fn refresh_credentials(
    context: &Context,
    folder: &Folder,
    file: &mut ReplicaFile,
) -> Result<(), HubError> {
    let authority = context.authority().map_err(|error| match error {
        TrustError::Sealed => folder.lost_key("it is the key of another hub"),
        error => error.into(),
    })?;
    let Some(authority) = authority else { return Ok(()) };
    // Not the hub's time, which never falls and so may be far ahead: TLS goes by machines' clocks.
    let now = wall_clock();
    // A replica that is catching up must not go back to an authority that it has left.
    let standing = Lineage::of(authority.forebears()).cmp(&file.credentials.lineage());
    if standing.is_lt() {
        return Ok(());
    }
    if standing.is_gt() || file.credentials.certificate.is_due(now) {
        let credentials = authority.renew(&file.credentials, now, CERTIFICATE_LIFETIME)?;
        context.tls.renew(&credentials)?;
        folder.save(&ReplicaFile { credentials: credentials.clone(), ..file.clone() })?;
        context.credentials.send_replace(credentials.clone());
        file.credentials = credentials;
    }

    public_certificate::refresh(context, &authority, folder, now)?;
    context.metrics.note_certificate(&file.credentials.certificate);
    first_admin::refresh_config(context, folder.dir())
}

/// Returns when the hub says that this replica has been removed, which the log never gets to tell it.
///
/// It asks as a client would, since a replica that has moved or been removed hears from no leader.
async fn keep_on_record(context: &Context) {
    let is_news = || {
        let (news, view) = (context.announcement(), context.published.view());
        let differs = |known: &Replica| {
            (&known.address, known.version, known.authority_generation)
                != (&news.address, news.version, news.authority_generation)
        };
        view.state.replica(context.id).is_none_or(differs)
    };
    let mut urgent = is_news();
    loop {
        if !urgent {
            tokio::select! {
                () = until_lonely(context) => {}
                // It has a new certificate, or what it had on record at its start was out of date.
                () = until(is_news) => urgent = true,
            }
        }
        let news = context.announcement();
        let mut addresses = context.addresses();
        addresses.sort_by_key(|address| *address == context.address);
        match Client::with_tls(context.tls.clone(), addresses).announce(&news).await {
            Ok(()) => urgent = false,
            Err(error) if error.kind() == ErrorKind::Denied => return,
            Err(error) if error.is_transient() || error.kind() == ErrorKind::Untrusted => {
                if urgent {
                    tracing::warn!(%error, "this replica's address and version are not on record yet");
                    sleep(ANNOUNCE_PAUSE).await;
                }
            }
            Err(error) => {
                tracing::error!(%error, "the hub refuses this replica");
                urgent = false;
            }
        }
    }
}

async fn until_lonely(context: &Context) {
    let mut leadership = context.replica.leadership();
    loop {
        leadership.wait_for(|now| now.leader.is_none()).await.ok();
        if timeout(LONELY, leadership.wait_for(|now| now.leader.is_some())).await.is_err() {
            return;
        }
    }
}

/// It looks only after a pause, in which an announcement that was just made comes to be applied here.
async fn until(holds: impl Fn() -> bool) {
    loop {
        sleep(ANNOUNCE_PAUSE).await;
        if holds() {
            return;
        }
    }
}
