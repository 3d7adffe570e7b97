//! Alibaba's plugin: the open one, which knows one card to a pod, and ACK's, which has annotations of its own.

use std::collections::BTreeMap;

use gangway_manifest::well_known::CARD_COUNT;
use gangway_model::{Device, Isolation, Resource, Sharing, SharingPlugin, Timestamp, limits};

use super::{CardName, Part, Plugin, Registration, Setup, Wording, count, texts};
use crate::kubernetes::api::wire::{self, Labels};
use crate::kubernetes::marks::{annotation_of, label_of, written};

pub const PERCENT_STEP: u32 = 5;
const TASKS_PER_CARD: u32 = 20;

const MEMORY: &str = "aliyun.com/gpu-mem";
const COMPUTE: &str = "aliyun.com/gpu-core.percentage";

const OPEN_PREFIX: &str = "ALIYUN_COM_GPU_MEM_";
const INDEX: &str = "ALIYUN_COM_GPU_MEM_IDX";
const OF_POD: &str = "ALIYUN_COM_GPU_MEM_POD";

const ACK_PREFIX: &str = "scheduler.framework.gpushare.";
const MEMORY_ALLOCATION: &str = "scheduler.framework.gpushare.allocation";
const COMPUTE_ALLOCATION: &str = "gpushare.alibabacloud.com/core-percentage";

/// By the position of the container, then by card.
type Allocation = BTreeMap<usize, BTreeMap<u32, u64>>;

pub fn registration(node: &wire::Node) -> Option<Registration> {
    let (status, label) = (&node.status, |key| label_of(&node.metadata, key));
    let installed = |name| count(&status.capacity, name).max(count(&status.allocatable, name));
    let labelled = label("aliyun.accelerator/nvidia_count").and_then(|text| text.parse().ok());
    let cards = Some(installed(CARD_COUNT)).filter(|cards| *cards > 0).or(labelled)?;
    let each = installed(MEMORY)
        .checked_div(cards)
        .filter(|each| *each > 0 && cards <= limits::NODE_DEVICES as u64)?;
    // The plugin can be told to count mebibytes. No card has a thousand gibibytes.
    let unit: u64 = if each > 1000 { 1 << 20 } else { 1 << 30 };
    let healthy = count(&status.allocatable, MEMORY) / each;
    let card = |index| Device {
        resource: Resource::Gpu.to_string(),
        index: index as u32,
        model: label("aliyun.accelerator/nvidia_name").unwrap_or_default().into(),
        memory: (each * unit).min(limits::AMOUNT.unsigned_abs()),
        unhealthy: index >= healthy,
        ..Device::default()
    };
    let isolates = (matches!(label("ack.node.gpu.schedule"), Some("cgpu" | "core_mem" | "mps"))
        || label("cgpu") == Some("true"))
        && label("cgpu.disable.isolation") != Some("true");
    Some(Registration {
        setup: Setup {
            plugin: Plugin::Cgpu,
            unit,
            offers_memory: true,
            offers_compute: count(&status.allocatable, COMPUTE) > 0,
        },
        sharing: Sharing {
            plugin: SharingPlugin::Cgpu.into(),
            isolation: if isolates { Isolation::Plugin } else { Isolation::None }.into(),
            tasks_per_card: TASKS_PER_CARD,
            // The open plugin would let a pod with several start, and give it none.
            single_cards: label("ack.node.gpu.schedule").is_none(),
            least_memory: unit,
            ..Sharing::default()
        },
        cards: (0..cards).map(card).collect(),
    })
}

pub fn parts_of(pod: &wire::Pod) -> Vec<Part> {
    let annotation = |key| annotation_of(&pod.metadata, key);
    let allocation = |key| annotation(key).and_then(|text| serde_json::from_str::<Allocation>(text).ok());
    if let Some(memory) = allocation(MEMORY_ALLOCATION) {
        let compute = allocation(COMPUTE_ALLOCATION).unwrap_or_default();
        let percent = |container, card| {
            compute.get(container).and_then(|it| it.get(card)).map_or(0, |it| *it.min(&100) as u32)
        };
        let all =
            memory.iter().flat_map(|(container, cards)| cards.iter().map(move |card| (container, card)));
        return all
            .map(|(container, (card, units))| Part {
                card: CardName::Index(*card),
                units: *units,
                percent: percent(container, card),
            })
            .collect();
    }
    let units = pod.spec.containers.iter().map(|it| count(&it.resources.requests, MEMORY)).sum();
    // On a node with one card, the plugin needs no telling.
    let card = CardName::Index(annotation(INDEX).and_then(|text| text.parse().ok()).unwrap_or(0));
    (units > 0).then_some(Part { card, units, percent: 0 }).into_iter().collect()
}

pub fn has_key(key: &str) -> bool {
    key.starts_with(OPEN_PREFIX) || key.starts_with(ACK_PREFIX) || key == COMPUTE_ALLOCATION
}

pub fn wording(setup: &Setup, cards: &[Device], parts: &[Vec<Part>]) -> Wording {
    let (mut memory, mut compute, mut wording) = (Allocation::new(), Allocation::new(), Wording::default());
    for (container, parts) in parts.iter().enumerate() {
        // Time is shared out only on single cards.
        let is_timed = setup.offers_compute && parts.len() == 1 && parts[0].percent > 0;
        for Part { card, units, percent } in parts {
            let CardName::Index(card) = *card else { continue };
            memory.entry(container).or_default().insert(card, *units);
            if is_timed {
                compute.entry(container).or_default().insert(card, (*percent).into());
            }
        }
        let total = |of: &Allocation, name| Some((name, of.get(&container)?.values().sum()));
        wording.limits.push(total(&memory, MEMORY).into_iter().chain(total(&compute, COMPUTE)).collect());
    }
    wording.annotations.insert(MEMORY_ALLOCATION.into(), written(&memory));
    wording.annotations.extend((!compute.is_empty()).then(|| (COMPUTE_ALLOCATION.into(), written(&compute))));
    match memory.values().flatten().collect::<Vec<_>>()[..] {
        [(index, units)] => {
            let of_card =
                cards.iter().find(|card| card.index == *index).map_or(0, |card| card.memory / setup.unit);
            wording.annotations.extend(texts([
                (INDEX, index.to_string()),
                (OF_POD, units.to_string()),
                ("ALIYUN_COM_GPU_MEM_DEV", of_card.to_string()),
            ]));
        }
        _ => {
            wording.labels = texts([(CARD_COUNT, parts.iter().map(Vec::len).max().unwrap_or(0).to_string())])
        }
    }
    wording
}

pub fn summons(now: Timestamp) -> Labels {
    let nanoseconds = now.0.saturating_mul(1000).to_string();
    texts([
        ("ALIYUN_COM_GPU_MEM_ASSIGNED", "false".into()),
        ("ALIYUN_COM_GPU_MEM_ASSUME_TIME", nanoseconds.clone()),
        ("scheduler.framework.gpushare.assigned", "false".into()),
        ("scheduler.framework.gpushare.assume-time", nanoseconds),
    ])
}
