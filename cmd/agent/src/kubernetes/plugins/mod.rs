//! The device plugins that share GPUs. Each says on its Node which cards it has, and learns from a pod's annotations
//! which of them the pod is to get, as the kubelet tells it only how many.

mod cgpu;
mod vgpu;

use gangway_model::{Device, DeviceClaim, Resource, Sharing, SharingPlugin, Slice, Timestamp, WHOLE};
use serde::{Deserialize, Serialize};

use self::vgpu::{HAMI, VOLCANO};
use super::api::wire::{self, Labels};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Plugin {
    Cgpu,
    Volcano,
    Hami,
}

/// A plugin, as one node has it set up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Setup {
    pub plugin: Plugin,
    /// The bytes in which it counts memory.
    pub unit: u64,
    /// Whether the node offers the plugin's resource for each of these. A pod that asks for any other is never bound.
    pub offers_memory: bool,
    pub offers_compute: bool,
}

pub struct Registration {
    pub setup: Setup,
    pub sharing: Sharing,
    /// In order.
    pub cards: Vec<Device>,
}

/// One container's part of one card, in the plugin's terms.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Part {
    pub card: CardName,
    pub units: u64,
    pub percent: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CardName {
    Id(String),
    Index(u32),
}

/// What a pod must say to be given its parts.
#[derive(Default)]
pub struct Wording {
    pub labels: Labels,
    pub annotations: Labels,
    /// For each of its main containers.
    pub limits: Vec<Vec<(&'static str, u64)>>,
}

/// The annotation on a Node by which schedulers take turns at its plugin.
pub struct Lock {
    pub key: &'static str,
    /// The plugin serves the pod that the lock names.
    pub names_pod: bool,
}

/// `card_memory` is what the node's cards are known to have from elsewhere, or 0.
pub fn registration(node: &wire::Node, card_memory: u64) -> Option<Registration> {
    let found = HAMI.registration(node, card_memory).or_else(|| VOLCANO.registration(node, card_memory));
    found.or_else(|| cgpu::registration(node))
}

/// What any scheduler has given the pod.
pub fn parts_of(pod: &wire::Pod) -> Vec<Part> {
    [HAMI.parts_of(pod), VOLCANO.parts_of(pod), cgpu::parts_of(pod)].concat()
}

/// Whether only a scheduler may write this label or annotation. With it, a pod could be taken for another.
pub fn is_schedulers(key: &str) -> bool {
    HAMI.has_key(key) || VOLCANO.has_key(key) || cgpu::has_key(key)
}

impl Setup {
    /// Rounded down, so that slices which fit a card still do.
    pub fn part(&self, card: &Device, slice: Slice) -> Part {
        let name = match self.plugin {
            Plugin::Cgpu => CardName::Index(card.index),
            Plugin::Volcano | Plugin::Hami => CardName::Id(card.id.clone()),
        };
        let step = if self.plugin == Plugin::Cgpu { cgpu::PERCENT_STEP } else { 1 };
        // None at all would mean no limit.
        let percent = if slice.compute == 0 { 0 } else { (slice.compute / 10 / step).max(1) * step };
        Part { card: name, units: slice.memory / self.unit, percent }
    }

    /// `parts` are those of each main container, of which `inits` others come first.
    pub fn wording(&self, node: &str, cards: &[Device], inits: usize, parts: &[Vec<Part>]) -> Wording {
        match self.plugin {
            Plugin::Cgpu => cgpu::wording(self, cards, parts),
            Plugin::Volcano => VOLCANO.wording(self, node, 0, parts),
            Plugin::Hami => HAMI.wording(self, node, inits, parts),
        }
    }

    /// `None` if the node has no such card.
    pub fn claim(&self, part: &Part, devices: &[Device]) -> Option<DeviceClaim> {
        let card = devices.iter().filter(|card| card.resource == Resource::Gpu.name()).find(|card| {
            match &part.card {
                CardName::Id(id) => card.id == *id,
                CardName::Index(index) => card.index == *index,
            }
        })?;
        let compute = part.percent.min(100) * 10;
        // All of a card's time is the card.
        let asked = if i64::from(compute) == WHOLE { u64::MAX } else { part.units.saturating_mul(self.unit) };
        let memory = asked.min(card.memory);
        let share = compute.max((memory * WHOLE as u64 / card.memory.max(1)) as u32).max(1);
        Some(DeviceClaim {
            share,
            slice: Some(Slice { memory, compute }),
            ..DeviceClaim::whole(&Resource::Gpu, card.index)
        })
    }
}

impl Plugin {
    /// The annotations that make a pod the one that the plugin serves next.
    pub fn summons(self, now: Timestamp) -> Labels {
        match self {
            Self::Cgpu => cgpu::summons(now),
            Self::Volcano => VOLCANO.summons(now),
            Self::Hami => HAMI.summons(now),
        }
    }

    pub fn lock(self) -> Option<Lock> {
        match self {
            Self::Cgpu => None,
            Self::Volcano => Some(Lock { key: "hamivgpu", names_pod: false }),
            Self::Hami => Some(Lock { key: "hami.io/mutex.lock", names_pod: true }),
        }
    }
}

impl From<Plugin> for SharingPlugin {
    fn from(plugin: Plugin) -> Self {
        match plugin {
            Plugin::Cgpu => Self::Cgpu,
            Plugin::Volcano => Self::Volcano,
            Plugin::Hami => Self::Hami,
        }
    }
}

/// In whole units.
fn count(quantities: &wire::Quantities, name: &str) -> u64 {
    let amount = quantities.get(name).and_then(|text| Resource::Memory.parse_amount(text).ok());
    amount.unwrap_or(0).clamp(0, u32::MAX.into()).unsigned_abs()
}

fn texts<const N: usize>(entries: [(&str, String); N]) -> Labels {
    entries.into_iter().map(|(key, value)| (key.into(), value)).collect()
}
