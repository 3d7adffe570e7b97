//! Which job has which name.

use std::cmp::Ordering;

use gangway_model::{Job, Key, Kind, Meta, Shared};
use imbl::OrdMap;

use super::Named;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Names(OrdMap<Name, Named>);

impl Names {
    pub fn get(&self, key: &Key) -> Option<Named> {
        self.0.get(&Name::of(key)?).copied()
    }

    pub fn insert_live(&mut self, job: &Job) {
        self.0.insert(Name(job.meta.clone()), Named::Live(job.id));
    }

    pub fn insert_finished(&mut self, key: &Key, sequence: u64) {
        self.0.extend(Name::of(key).map(|name| (name, Named::Finished(sequence))));
    }

    pub fn remove(&mut self, key: &Key) {
        if let Some(name) = Name::of(key) {
            self.0.remove(&name);
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.0.keys().map(|Name(meta)| Key::job(&meta.namespace, &meta.name))
    }

    pub fn in_namespace<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = Named> {
        let from_namespace = self.0.range(Name::new(namespace, "")..);
        from_namespace.take_while(move |(name, _)| name.0.namespace == namespace).map(|(_, named)| *named)
    }
}

/// Only the namespace and the name count. A live job lends its own, since a million copies would take 100 MB.
#[derive(Debug, Clone)]
struct Name(Shared<Meta>);

impl Name {
    fn new(namespace: &str, name: &str) -> Self {
        Self(Meta { namespace: namespace.into(), name: name.into(), ..Meta::default() }.into())
    }

    fn of(key: &Key) -> Option<Self> {
        (key.kind() == Kind::Job).then(|| Self::new(&key.scope, &key.name))
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        (&self.0.namespace, &self.0.name).cmp(&(&other.0.namespace, &other.0.name))
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Name {}
