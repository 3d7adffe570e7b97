//! Parts of GPUs, as cGPU, Volcano and HAMi spell them in a request, and as a plain fraction.

use gangway_model::{Amount, CardShare, QuantityError, Resource, Resources, WHOLE, limits};

use crate::well_known::CARD_COUNT;

/// Far above any card. More comes from writing `4Gi` where the resource has a unit of its own.
const MOST_MEMORY: u64 = 1 << 40;

/// Why a request is no share of any card.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ShareError {
    #[error(transparent)]
    Quantity(#[from] QuantityError),
    #[error("{0} is neither a number of whole cards nor a part of one, as in 0.25")]
    MoreThanOneCard(String),
    #[error("asks for GPUs both as {0} and as {1}; keep to one system's names")]
    Mixed(&'static str, &'static str),
    #[error("has both {0} and {1}; give the memory one way")]
    MemoryTwice(&'static str, &'static str),
    #[error("{0} is a percentage of one card, so it cannot be above 100")]
    AboveAll(&'static str),
    #[error("{resource} is more than any card has; it counts {unit}, so write a number without a suffix")]
    TooMuchMemory { resource: &'static str, unit: &'static str },
    #[error("{0} is 0, so there is no card to have a part of")]
    NoCards(&'static str),
    #[error("{0} counts the cards here, so it must be a whole number from 1 to {most}", most = limits::NODE_DEVICES)]
    CardCount(&'static str),
    #[error(
        "aliyun.com/gpu-mem is {total}, which does not divide evenly over the {cards} cards of {CARD_COUNT}"
    )]
    Uneven { total: u64, cards: u32 },
    #[error("aliyun.com/gpu-core.percentage must be a multiple of 5")]
    OffStep,
    #[error("aliyun.com/gpu-core.percentage is for a single card, and {CARD_COUNT} is {0}")]
    ComputeOnSeveral(u32),
}

/// One system's resource names.
struct Spelling {
    /// cGPU has a label in its place, and its memory is that of all cards together.
    cards: Option<&'static str>,
    memory: &'static str,
    unit: (&'static str, u64),
    memory_percentage: Option<&'static str>,
    compute: &'static str,
    tasks_per_card: u32,
}

const GPU: &str = "nvidia.com/gpu";

const SPELLINGS: [Spelling; 3] = [
    Spelling {
        cards: None,
        memory: "aliyun.com/gpu-mem",
        unit: ("GiB", 1 << 30),
        memory_percentage: None,
        compute: "aliyun.com/gpu-core.percentage",
        tasks_per_card: 20,
    },
    Spelling {
        cards: Some("volcano.sh/vgpu-number"),
        memory: "volcano.sh/vgpu-memory",
        unit: ("MiB", 1 << 20),
        memory_percentage: Some("volcano.sh/vgpu-memory-percentage"),
        compute: "volcano.sh/vgpu-cores",
        tasks_per_card: 10,
    },
    Spelling {
        cards: Some(GPU),
        memory: "nvidia.com/gpumem",
        unit: ("MiB", 1 << 20),
        memory_percentage: Some("nvidia.com/gpumem-percentage"),
        compute: "nvidia.com/gpucores",
        tasks_per_card: 10,
    },
];

/// An amount of `nvidia.com/gpu` that is whole cards or a part of one: `8`, `0.25`, `250m`.
pub fn gpu_amount(text: &str) -> Result<Amount, ShareError> {
    // Only CPUs are read to the thousandth.
    match Resource::Cpu.parse_amount(text)? {
        amount if amount > WHOLE && amount % WHOLE != 0 => Err(ShareError::MoreThanOneCard(text.into())),
        amount => Ok(amount),
    }
}

/// The share that a request spells, unless it has whole cards or none. `card_count` is cGPU's label.
pub fn card_share(request: &Resources, card_count: Option<u32>) -> Result<Option<CardShare>, ShareError> {
    let mut spelt = SPELLINGS.iter().filter_map(|it| Some((it, it.telling_name(request)?)));
    let gpus = request.get(&Resource::Gpu);
    match (spelt.next(), spelt.next()) {
        (Some((_, first)), Some((_, second))) => Err(ShareError::Mixed(first, second)),
        (Some((spelling, name)), None) if gpus > 0 && spelling.cards != Some(GPU) => {
            Err(ShareError::Mixed(name, GPU))
        }
        (Some((spelling, _)), None) => spelling.share(request, card_count).map(Some),
        _ if gpus % WHOLE == 0 => Ok(None),
        _ if gpus < WHOLE => Ok(Some(CardShare::fraction(gpus as u32))),
        _ => Err(ShareError::MoreThanOneCard(Resource::Gpu.format_amount(gpus))),
    }
}

/// Whether the request has any of cGPU's names, the only ones that [`CARD_COUNT`] goes with.
pub fn is_for_cgpu(request: &Resources) -> bool {
    SPELLINGS.iter().any(|it| it.cards.is_none() && it.telling_name(request).is_some())
}

impl Spelling {
    /// One of its names in the request that says something by itself. `nvidia.com/gpu` alone is whole cards.
    fn telling_name(&self, request: &Resources) -> Option<&'static str> {
        let names = [Some(self.memory), self.memory_percentage, Some(self.compute), self.cards];
        let is_asked = |name: &str| request.iter().any(|(it, amount)| it.name() == name && amount > 0);
        names.into_iter().flatten().find(|name| *name != GPU && is_asked(name))
    }

    fn share(&self, request: &Resources, card_count: Option<u32>) -> Result<CardShare, ShareError> {
        let units = |name: &str| (request.get(&name.into()) / WHOLE).unsigned_abs();
        let thousandths = |name: &'static str| match units(name) {
            percent @ ..=100 => Ok(percent as u32 * 10),
            _ => Err(ShareError::AboveAll(name)),
        };
        let cards = self.count_cards(request, card_count)?;
        let (mut memory, compute) = (units(self.memory), thousandths(self.compute)?);
        let memory_part = self.memory_percentage.map_or(Ok(0), thousandths)?;
        if let Some(percentage) = self.memory_percentage.filter(|_| memory > 0 && memory_part > 0) {
            return Err(ShareError::MemoryTwice(self.memory, percentage));
        }
        if self.cards.is_none() {
            memory = divided_by_cgpu(memory, compute, cards)?;
        }
        let (unit, bytes) = self.unit;
        let memory = Some(memory.saturating_mul(bytes)).filter(|memory| *memory <= MOST_MEMORY);
        Ok(CardShare {
            cards,
            memory: memory.ok_or(ShareError::TooMuchMemory { resource: self.memory, unit })?,
            memory_part,
            compute,
            tasks_per_card: self.tasks_per_card,
            isolated: false,
        })
    }

    fn count_cards(&self, request: &Resources, card_count: Option<u32>) -> Result<u32, ShareError> {
        let (name, stated) = match self.cards {
            Some(name) => (name, request.named(&name.into())),
            None => (CARD_COUNT, card_count.map(|count| Amount::from(count) * WHOLE)),
        };
        match stated.unwrap_or(WHOLE) {
            0 => Err(ShareError::NoCards(name)),
            amount if amount % WHOLE != 0 || amount / WHOLE > limits::NODE_DEVICES as Amount => {
                Err(ShareError::CardCount(name))
            }
            amount => Ok((amount / WHOLE) as u32),
        }
    }
}

/// The memory on each card, if cGPU can give such a share.
fn divided_by_cgpu(total: u64, compute: u32, cards: u32) -> Result<u64, ShareError> {
    if !compute.is_multiple_of(50) {
        Err(ShareError::OffStep)
    } else if compute > 0 && cards > 1 {
        Err(ShareError::ComputeOnSeveral(cards))
    } else if !total.is_multiple_of(cards.into()) {
        Err(ShareError::Uneven { total, cards })
    } else {
        Ok(total / u64::from(cards))
    }
}
