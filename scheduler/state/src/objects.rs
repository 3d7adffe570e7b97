//! Applied objects other than jobs.

use std::sync::Arc;

use gangway_model::object::Spec;
use gangway_model::{
    ClusterSpec, DEFAULT_NAMESPACE, DEFAULT_QUEUE, Effect, Key, Kind, Meta, NamespaceSpec, Object,
    PolicySpec, PriorityClassSpec, QueueSpec, QueueTreeSpec, Receipt, Source, StoredObject, Target,
};

use crate::apply::receipt;
use crate::rejection::{check_conditions, check_revision};
use crate::{Rejection, State};

impl State {
    pub fn object(&self, key: &Key) -> Option<&StoredObject> {
        self.objects.get(key).map(Arc::as_ref)
    }

    /// For one who keeps it when the state has moved on.
    pub fn shared_object(&self, key: &Key) -> Option<Arc<StoredObject>> {
        self.objects.get(key).cloned()
    }

    /// By name.
    pub fn objects(&self, kind: Kind) -> impl Iterator<Item = &StoredObject> {
        let of_kind = self.objects.range::<_, Key>(Key::global(kind, "")..);
        of_kind.take_while(move |(key, _)| key.kind() == kind).map(|(_, stored)| stored.as_ref())
    }

    pub fn objects_in<'a>(&'a self, kind: Kind, scope: &'a str) -> impl Iterator<Item = &'a StoredObject> {
        let from_scope = self.objects.range::<_, Key>(Key::new(kind, scope, "")..);
        from_scope
            .take_while(move |(key, _)| key.kind() == kind && key.scope == scope)
            .map(|(_, stored)| stored.as_ref())
    }

    pub fn cluster(&self, name: &str) -> Option<&ClusterSpec> {
        match &self.object(&Key::global(Kind::Cluster, name))?.object.spec {
            Some(Spec::Cluster(cluster)) => Some(cluster),
            _ => None,
        }
    }

    pub(crate) fn priority_class(&self, name: &str) -> Option<&PriorityClassSpec> {
        self.object(&Key::global(Kind::PriorityClass, name)).and_then(as_priority_class)
    }

    /// Of a job that names no class. If several classes claim to be the default, the lowest is.
    pub(crate) fn default_class(&self) -> Option<&PriorityClassSpec> {
        let classes = self.objects(Kind::PriorityClass).filter_map(as_priority_class);
        classes.filter(|class| class.global_default).min_by_key(|class| class.value)
    }

    pub(crate) fn apply_object(&mut self, mut object: Object) -> Result<Receipt, Rejection> {
        let key = object.key();
        let stored = self.object(&key);
        check_conditions(&key, &object, stored.map(|stored| (stored.revision, stored.revision)))?;
        (object.if_revision, object.if_unedited_since) = (None, None);
        object.authorship = object.authorship.or_else(|| stored?.object.authorship.clone());
        if let Some(stored) = stored.filter(|stored| stored.object == object) {
            return Ok(receipt(Effect::Unchanged, stored.uid, stored.revision));
        }
        // A cluster is selected by its labels, but a policy's own mean nothing.
        let changes_rules =
            key.kind() == Kind::Cluster || stored.is_none_or(|stored| stored.object.spec != object.spec);
        match &object.spec {
            Some(Spec::Queue(queue)) if !queue.tree.is_empty() => {
                return Err(Rejection::Malformed("a queue names a tree"));
            }
            Some(Spec::Queue(queue)) => self.check_queue_change(&key, queue)?,
            Some(Spec::QueueTree(tree)) => self.grow_tree(&key, tree)?,
            Some(Spec::Reservation(spec)) => {
                let (booking, name) = (self.confirm(&key, spec)?, key.name.clone());
                let receipt = self.store_object(key, object);
                self.set_booking(&name, Some(booking));
                return Ok(receipt);
            }
            // Two clusters may each have an `s0`, and the second must not take the first's away.
            Some(Spec::Domain(new)) => {
                if let Some(Spec::Domain(old)) = stored.and_then(|stored| stored.object.spec.as_ref())
                    && old.cluster != new.cluster
                    && !old.cluster.is_empty()
                {
                    return Err(Rejection::OfOtherCluster { key, cluster: old.cluster.clone() });
                }
            }
            Some(Spec::Attachment(attachment))
                if key.kind() == Kind::Secret && !attachment.data.is_empty() =>
            {
                return Err(Rejection::Malformed("a secret is not sealed"));
            }
            _ => {}
        }
        if !key.scope.is_empty() {
            self.ensure_namespace(&key.scope);
        }
        let receipt = self.store_object(key.clone(), object);
        if changes_rules {
            self.propagate_change(&key);
        }
        Ok(receipt)
    }

    pub(crate) fn store_object(&mut self, key: Key, object: Object) -> Receipt {
        let (effect, uid, created) = match self.object(&key) {
            Some(stored) => (Effect::Updated, stored.uid, stored.created),
            None => (Effect::Created, self.next_uid(), self.now),
        };
        let revision = self.announce(key.clone(), uid, effect);
        self.index_object(key, StoredObject { uid, revision, created, object });
        receipt(effect, uid, revision)
    }

    pub(crate) fn index_object(&mut self, key: Key, stored: StoredObject) {
        match &stored.object.spec {
            Some(Spec::Queue(queue)) => self.index_queue(&key, Some(queue)),
            Some(Spec::Policy(policy)) => self.queues.policy = policy.clone().into(),
            _ => {}
        }
        let stored = Arc::new(stored);
        self.propagation.index(&key, Some(&stored));
        self.atlas.note_change(&key);
        self.objects.insert(Arc::new(key), stored);
    }

    pub(crate) fn ensure_default_queue(&mut self) {
        let spec = Spec::Queue(QueueSpec {
            weight: 1,
            allowed_namespaces: vec!["*".into()],
            ..QueueSpec::default()
        });
        self.ensure(Key::global(Kind::Queue, DEFAULT_QUEUE), "gangway.dev/v1", "Queue", spec);
    }

    pub(crate) fn ensure_namespace(&mut self, name: &str) {
        self.ensure(Key::global(Kind::Namespace, name), "v1", "Namespace", Spec::Namespace(NamespaceSpec {}));
    }

    pub(crate) fn ensure_cluster(&mut self, name: &str) {
        let spec = Spec::Cluster(ClusterSpec::default());
        self.ensure(Key::global(Kind::Cluster, name), "gangway.dev/v1", "Cluster", spec);
    }

    /// Creates an object that comes into being by itself, as if a document with nothing but its name had been applied.
    fn ensure(&mut self, key: Key, api_version: &str, kind: &str, spec: Spec) {
        if self.object(&key).is_none() {
            let meta = Meta { name: key.name.clone(), ..Meta::default() }.into();
            let source =
                Source { api_version: api_version.into(), kind: kind.into(), body: "{}".into() }.into();
            self.store_object(key, Object { meta, source, spec: Some(spec), ..Object::default() });
        }
    }

    /// Returns its uid.
    pub(crate) fn delete_object(&mut self, target: &Target) -> Result<u64, Rejection> {
        let key = &target.key;
        let stored = self.object(key).ok_or_else(|| Rejection::NotFound(key.clone()))?;
        check_revision(key, target.if_revision, Some(stored.revision))?;
        match &stored.object.spec {
            Some(Spec::Queue(queue)) if !queue.tree.is_empty() => {
                return Err(Rejection::OfOtherTree { key: key.clone(), tree: queue.tree.clone() });
            }
            Some(Spec::QueueTree(_)) => self.grow_tree(key, &QueueTreeSpec::default())?,
            _ => {}
        }
        self.remove_object(key)
    }

    pub(crate) fn remove_object(&mut self, key: &Key) -> Result<u64, Rejection> {
        match (key.kind(), key.path().as_str()) {
            (Kind::Queue, DEFAULT_QUEUE) | (Kind::Namespace, DEFAULT_NAMESPACE) => {
                Err(Rejection::BuiltIn(key.clone()))
            }
            (Kind::Queue, name) => check_unused(key, "jobs", self.queue_usage(name).jobs.all())
                .and_then(|()| {
                    check_unused(
                        key,
                        "reservations",
                        self.bookings().filter(|it| it.spec.queue == name).count(),
                    )
                })
                .and_then(|()| check_unused(key, "queues below it", self.children_of(name).count())),
            (Kind::Namespace, name) => check_unused(key, "jobs", self.jobs.names.in_namespace(name).count())
                .and_then(|()| {
                    let attachments = Kind::of_namespaces().map(|kind| self.objects_in(kind, name).count());
                    check_unused(
                        key,
                        "queues, policies, config maps, secrets, accounts, services or claims",
                        attachments.sum(),
                    )
                }),
            (Kind::Cluster, name) => {
                check_unused(key, "agents", self.agents().filter(|agent| agent.cluster == name).count())
            }
            _ => Ok(()),
        }?;
        self.atlas.note_change(key);
        let uid = self.objects.remove(key).map_or(0, |stored| stored.uid);
        self.announce(key.clone(), uid, Effect::Deleted);
        self.queues.open.remove(key);
        self.propagation.index(key, None);
        match key.kind() {
            Kind::Queue => self.index_queue(key, None),
            Kind::Namespace => self.close_accounts(&key.name),
            Kind::Reservation => self.set_booking(&key.name, None),
            Kind::Policy => self.queues.policy = PolicySpec::standard().into(),
            Kind::Cluster => self.index_closure(&key.name, uid, None),
            _ => {}
        }
        self.propagate_change(key);
        Ok(uid)
    }
}

pub(crate) fn check_unused(key: &Key, what: &'static str, count: usize) -> Result<(), Rejection> {
    if count == 0 { Ok(()) } else { Err(Rejection::InUse { key: key.clone(), count, what }) }
}

fn as_priority_class(stored: &StoredObject) -> Option<&PriorityClassSpec> {
    match &stored.object.spec {
        Some(Spec::PriorityClass(class)) => Some(class),
        _ => None,
    }
}
