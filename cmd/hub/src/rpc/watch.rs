//! Watch. A watcher holds only its revision, so a slow one costs nothing until the feed has moved past it.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use gangway_model::{Change, Effect};
use gangway_net::Error;
use gangway_net::api::{Changes, WatchRequest};
use gangway_state::State;
use prost::Message;
use tokio::time::Instant;

use super::list::add_standing;
use crate::access::{Rights, Verb};
use crate::admission::{Place, Pool};
use crate::context::Context;
use crate::errors::invalid;
use crate::published::Published;
use crate::views::{PAGE_ITEMS, Viewer};

/// Smaller than a list's, since there may be thousands of watches.
const PAGE_BYTES: usize = 128 << 10;

/// A watcher is told the revision at least this often, so that it can resume even if nothing has matched for long.
const BOOKMARK_REVISIONS: u64 = 10_000;

pub async fn watch(
    context: Arc<Context>,
    rights: Rights,
    request: WatchRequest,
    deadline: Instant,
) -> Result<impl Stream<Item = Result<Changes, Error>>, Error> {
    rights.check_listing(request.kind(), &request.scope)?;
    let latest = context.read(deadline).await?.state.revision();
    let revision = request.after_revision.unwrap_or(latest);
    if revision > latest {
        return Err(invalid(format!("revision {revision} is yet to come; the latest is {latest}")));
    }
    context.published.has_changes(revision, revision, |_| false)?;

    let first = Changes { revision, ..Changes::default() };
    let start = (context, Arc::new(Interest { request, rights }), revision, Buffer::default());
    let rest = stream::try_unfold(start, |(context, interest, after, mut buffer)| async move {
        buffer.pay(&context.admission.watch_bytes)?;
        let changes = next(&context, &interest, after).await?;
        buffer.bytes = buffer.bytes.max(changes.encoded_len());
        let after = changes.revision;
        Ok(Some((changes, (context, interest, after, buffer))))
    });
    Ok(stream::iter([Ok(first)]).chain(rest))
}

struct Interest {
    request: WatchRequest,
    rights: Rights,
}

impl Interest {
    fn covers(&self, change: &Change) -> bool {
        self.request.matches(&change.key) && self.rights.allow(Verb::Read, &change.key)
    }

    /// Of a change that it covers.
    fn wants(&self, state: &State, change: &Change) -> bool {
        let phases = &self.request.phases;
        let latest = || state.find_job(&change.key).filter(|job| job.revision() == change.revision);
        phases.is_empty() || latest().is_some_and(|job| phases.contains(&state.phase_of(job).into()))
    }
}

/// The transport keeps the buffer of a watch's largest page for as long as the watch lasts.
#[derive(Default)]
struct Buffer {
    bytes: usize,
    paid_bytes: usize,
    places: Vec<Place>,
}

impl Buffer {
    /// Done after a page has gone, so that a watch which is ended here has still moved on when it begins anew.
    fn pay(&mut self, pool: &Pool) -> Result<(), Error> {
        let owed = self.bytes.saturating_sub(2 * PAGE_BYTES + self.paid_bytes);
        if owed > 0 {
            self.places.push(pool.take_many(owed.try_into().unwrap_or(u32::MAX))?);
            self.paid_bytes += owed;
        }
        Ok(())
    }
}

async fn next(context: &Context, interest: &Arc<Interest>, told: u64) -> Result<Changes, Error> {
    let mut after = told;
    loop {
        let view = context.view_when(|view| view.state.revision() > after).await?;
        interest.rights.confirm(&view.state, context.now())?;
        let revision = view.state.revision().min(after + PAGE_ITEMS as u64);
        if context.published.has_changes(after, revision, |change| interest.covers(change))? {
            let viewer = Viewer::new(context, view.clone(), interest.request.brief);
            let (published, interest) = (context.published.clone(), interest.clone());
            // Copied only when the turn has come, since one write can wake thousands of watchers.
            let page = move || {
                let mut changes = published.changes(after, revision, |change| interest.covers(change))?;
                changes.retain(|change| interest.wants(&view.state, change));
                match &interest.request {
                    WatchRequest { bare: true, .. } => {
                        Ok(Changes { revision, changes, ..Changes::default() })
                    }
                    request => {
                        with_items(&viewer, request.with_deleted.then_some(&*published), changes, revision)
                    }
                }
            };
            let mut page = context.admission.compose(page).await?;
            if !page.changes.is_empty() {
                add_standing(context, &mut page.items).await;
                return Ok(page);
            }
        }
        if revision - told >= BOOKMARK_REVISIONS {
            return Ok(Changes { revision, ..Changes::default() });
        }
        after = revision;
    }
}

/// As many of the changes as fit in a page with their objects. Given the `feed`, with the deleted ones too.
fn with_items(
    viewer: &Viewer,
    feed: Option<&Published>,
    changes: Vec<Change>,
    revision: u64,
) -> Result<Changes, Error> {
    let (mut page, mut seen, mut bytes) = (Changes { revision, ..Changes::default() }, HashSet::new(), 0);
    for change in changes {
        if bytes >= PAGE_BYTES {
            page.revision = change.revision - 1;
            break;
        }
        if change.effect() != Effect::Deleted && seen.insert((change.key.clone(), change.uid)) {
            let item = viewer.subject_of(&change)?;
            bytes += item.as_ref().map_or(0, Message::encoded_len);
            page.items.extend(item);
        }
        if let Some(feed) = feed.filter(|_| change.effect() == Effect::Deleted) {
            let item = viewer.deleted_by(&change, feed.remains(change.revision))?;
            bytes += item.as_ref().map_or(0, Message::encoded_len);
            page.deleted.extend(item);
        }
        page.changes.push(change);
    }
    Ok(page)
}

#[cfg(test)]
mod tests {
    use gangway_net::ErrorKind;

    use super::*;
    use crate::admission::Admission;

    #[test]
    fn only_large_buffers_are_paid_for_and_only_once() {
        let pool = Admission::default().watch_bytes;
        let of = |bytes| Buffer { bytes, ..Buffer::default() };
        let mut first = of(40 << 20);
        first.pay(&pool).and_then(|()| first.pay(&pool)).unwrap();
        assert_eq!(of(40 << 20).pay(&pool).unwrap_err().kind(), ErrorKind::Overloaded);
        assert!(of(2 * PAGE_BYTES).pay(&pool).is_ok());

        drop(first);
        assert!(of(40 << 20).pay(&pool).is_ok());
    }
}
