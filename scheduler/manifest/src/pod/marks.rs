//! What a pod's containers, labels and annotations say together about cards, CPUs and the network.

use gangway_model::{Operator, ProgramStage, Requirement, Resource, Resources, SHARING_RESOURCES, WHOLE};

use super::container::Container;
use super::{Draft, placement, request};
use crate::annotations::SWITCH;
use crate::demand::{pinning, share};
use crate::network::{self, kueue, volcano};
use crate::reader::Field;
use crate::well_known::{CARD_COUNT, GPU_MODEL_LABEL};

pub const NUMA_POLICY: &str = "volcano.sh/numa-topology-policy";
const CPUSET: &str = "cpuset-scheduler";
const GPU_TYPES: [(&str, Operator); 2] =
    [("nvidia.com/use-gputype", Operator::Mentions), ("nvidia.com/nouse-gputype", Operator::DoesNotMention)];
/// HAMi's other ways to choose cards.
const UNFOLLOWED: [(&str, &str); 5] = [
    ("nvidia.com/use-gpuuuid", "a task cannot name its cards"),
    ("nvidia.com/nouse-gpuuuid", "a task cannot name its cards"),
    ("nvidia.com/numa-bind", "see the annotation gangway.dev/numa-policy"),
    ("hami.io/node-scheduler-policy", "see the annotation gangway.dev/packing"),
    ("hami.io/gpu-scheduler-policy", "the node or the scheduling policy's cardPacking decides"),
];

/// Maps of labels and of annotations, of which the later override the earlier.
#[derive(Default)]
pub struct Marks<'r, 'd>(Vec<Field<'r, 'd>>);

impl<'r, 'd> Marks<'r, 'd> {
    pub fn of(maps: impl IntoIterator<Item = Option<Field<'r, 'd>>>) -> Self {
        Self(maps.into_iter().flatten().collect())
    }

    pub fn in_metadata(metadata: Field<'r, 'd>) -> Self {
        Self::of(["labels", "annotations"].map(|key| metadata.entry(key)))
    }

    pub fn and(mut self, maps: [Field<'r, 'd>; 2]) -> Self {
        self.0.extend(maps);
        self
    }

    pub fn get(&self, key: &str) -> Option<Field<'r, 'd>> {
        self.0.iter().rev().find_map(|map| map.entry(key))
    }
}

impl Draft<'_> {
    /// For a draft that has its containers and its placement. `spec` is where those were read from.
    pub fn read_marks(&mut self, marks: &Marks, spec: Field) {
        self.read_share(marks.get(CARD_COUNT), spec);
        for (key, operator) in GPU_TYPES {
            marks.get(key).into_iter().for_each(|field| self.read_gpu_types(field, operator));
        }
        for (key, why) in UNFOLLOWED {
            marks.get(key).into_iter().for_each(|field| field.no_effect(why));
        }
        self.read_pinning(marks.get(CPUSET), marks.get(NUMA_POLICY));
        kueue::read(marks, &mut self.role);
        if let Some((field, closeness)) = volcano::marked(marks) {
            network::keep_close(field, closeness);
        }
    }

    fn read_share(&mut self, counted: Option<Field>, spec: Field) {
        let count = counted.and_then(|field| {
            let count = field.required().string()?.parse().ok();
            count.or_else(|| field.refuse("must be a number of cards, as in \"2\""))
        });
        let users: Vec<_> = self.containers.iter().filter(|container| wants_gpus(container)).collect();
        let requests: Vec<Resources> = users.iter().map(|it| it.resources.effective()).collect();
        for (container, request) in users.iter().zip(&requests) {
            match share::card_share(request, count) {
                Ok(None) => {}
                Ok(Some(_)) if users.len() > 1 => {
                    return resources_of(container, spec).error(
                        "shares a GPU, so no other container of the pod may ask for one; give each its own role",
                    );
                }
                Ok(share) => self.role.share = share,
                Err(error) => resources_of(container, spec).error(error),
            }
        }
        if let Some(field) = counted.filter(|_| !requests.iter().any(share::is_for_cgpu)) {
            field.no_effect("no container asks for aliyun.com/gpu-mem");
        }
    }

    fn read_gpu_types(&mut self, field: Field, operator: Operator) {
        if !self.containers.iter().any(wants_gpus) {
            return field.no_effect("the pod asks for no GPU");
        }
        // A label has dashes where the card's own name has spaces.
        let types = field.string().unwrap_or_default().split(',').map(|name| name.trim().replace(' ', "-"));
        let values: Vec<_> = types.filter(|name| !name.is_empty()).collect();
        if values.is_empty() {
            return;
        }
        let rule = Requirement { key: GPU_MODEL_LABEL.into(), operator: operator.into(), values };
        placement::narrow(&mut self.role.constraints.required, |term| term.labels.push(rule.clone()));
    }

    fn read_pinning(&mut self, cpuset: Option<Field>, policy: Option<Field>) {
        if cpuset.is_none() && policy.is_none() {
            return;
        }
        self.role.request = request::of_pod(&self.containers, &self.whole).0;
        if let Some(field) = cpuset.filter(|field| field.one_of(&SWITCH) == Some(true)) {
            let lasting = self.containers.iter().filter(|it| it.program.stage() != ProgramStage::Init);
            let limits = lasting.map(|container| container.resources.limits.get(&Resource::Cpu));
            let limited = limits.filter(|limit| limit % WHOLE == 0).sum::<i64>() / WHOLE;
            let requested = self.role.request.get(&Resource::Cpu) / WHOLE;
            if limited == 0 {
                field.no_effect("no container has a whole number of CPUs as its limit");
            } else if limited > requested {
                field.warn(format_args!(
                    "pins the {requested} whole CPUs of the request, not the {limited} of the limit"
                ));
            }
            pinning::pin(&mut self.role, limited.min(requested).try_into().unwrap_or(u32::MAX));
        }
        policy.into_iter().for_each(|field| pinning::read_policy(field.honoured(), &mut self.role));
    }
}

fn wants_gpus(container: &Container) -> bool {
    let mut stated = container.resources.limits.iter().chain(container.resources.requests.iter());
    stated.any(|(it, amount)| amount > 0 && (*it == Resource::Gpu || SHARING_RESOURCES.contains(&it.name())))
}

/// Its `resources` in the document, or else the nearest thing.
fn resources_of<'r, 'd>(container: &Container, spec: Field<'r, 'd>) -> Field<'r, 'd> {
    let is_it =
        |item: &Field| item.node().and_then(|it| it.get("name")?.as_str()) == Some(&container.program.name);
    let mut listed =
        ["initContainers", "containers"].into_iter().filter_map(|key| spec.entry(key)).flat_map(Field::items);
    listed.find(is_it).and_then(|item| item.entry("resources")).unwrap_or(spec)
}
