//! Cards, links and NUMA cells: what a node has, and what a job asks for and gets.

use std::collections::{BTreeMap, BTreeSet};

use gangway_model::{
    CardShare, Device, Isolation, JobRecord, NodeSpec, NumaPolicy, Packing, Resource, Role, SharingPlugin,
};
use gangway_net::api::NodeView;

use super::Page;
use crate::devices::Stock;
use crate::words::{self, optional};

impl Page {
    pub(super) fn card_sharing(&mut self, spec: &NodeSpec) {
        let sharing = spec.sharing;
        if spec.devices_of(&Resource::Gpu).next().is_some() {
            self.field("Isolation", isolation(sharing.isolation()));
        }
        let plugin = Some(sharing.plugin()).filter(|it| *it != SharingPlugin::None);
        self.field("Sharing plugin", optional(plugin.map(words::lower)));
        self.field("Tasks per card", optional(Some(sharing.tasks_per_card).filter(|most| *most > 0)));
        let packing = Some(sharing.packing()).filter(|it| *it != Packing::Unspecified);
        self.field("Card packing", optional(packing.map(words::lower)));
        let policy = Some(spec.numa_policy()).filter(|it| *it != NumaPolicy::None);
        self.field("NUMA policy", optional(policy.map(NumaPolicy::word)));
    }

    pub(super) fn hardware(&mut self, view: &NodeView) {
        let spec = &view.node.spec;
        self.rows("Devices", Stock::of(view).iter().map(|stock| stock.own_row(true)).collect());

        let gpus: Vec<_> = spec.devices_of(&Resource::Gpu).collect();
        let linked = gpus.iter().filter(|card| !card.nvlinks.is_empty() || card.pcie_switch.is_some());
        let links = linked.map(|card| [card.index.to_string(), optional(card.pcie_switch), nvlinks(card)]);
        self.table("Links", ["GPU", "PCIE-SWITCH", "NVLINKS"], links);

        let cells = spec.cells.iter().map(|cell| {
            let cpus = cell.cpus.iter().copied();
            let pinned = cpus.clone().filter(|cpu| view.pinned.binary_search(cpu).is_ok());
            let cards = gpus.iter().filter(|card| card.cell == Some(cell.index)).map(|card| card.index);
            [cell.index.to_string(), words::ranges(cpus), words::ranges(pinned), words::ranges(cards)]
        });
        self.table("NUMA cells", ["CELL", "CPUS", "PINNED", "GPUS"], cells);
    }

    /// Of its live tasks that share cards or, with none, of all that did.
    pub(super) fn isolation(&mut self, JobRecord { tasks, .. }: &JobRecord) {
        let sharing = tasks.iter().filter(|task| task.devices.iter().any(|claim| claim.slice.is_some()));
        let any_live = sharing.clone().any(|task| task.is_live());
        let got: BTreeSet<_> =
            sharing.filter(|task| task.is_live() == any_live).map(|it| it.isolation()).collect();
        self.lines("Isolation", got.into_iter().map(|it| isolation(it).into()));
    }

    pub(super) fn demands(&mut self, roles: &[Role]) {
        let rows = roles.iter().filter(|role| role.share.is_some() || role.pinning.is_some()).map(|role| {
            [
                role.name.clone(),
                optional(role.pinning.map(|it| it.cpus).filter(|cpus| *cpus > 0)),
                optional(role.pinning.map(|it| it.policy().word())),
                optional(role.share.map(share)),
            ]
        });
        self.table("Hardware", ["ROLE", "PINNED-CPUS", "NUMA-POLICY", "SHARE"], rows);
    }
}

fn isolation(isolation: Isolation) -> &'static str {
    match isolation {
        Isolation::None => "none; nothing holds a task to its share of a card's memory",
        Isolation::Plugin => "plugin; the sharing plugin holds a task to its share of a card's memory",
        Isolation::Watchdog => "watchdog; a task that is found over its share of a card's memory is stopped",
        Isolation::Mps => {
            "mps; MPS refuses a task more than its share of a card's memory, and the watchdog runs too"
        }
    }
}

/// `2 cards, each with 10Gi and 25% of its time; isolation required`
fn share(CardShare { cards, memory, memory_part, compute, isolated, .. }: CardShare) -> String {
    let memory = match (memory, memory_part) {
        (0, 0) => "all of its memory".into(),
        (0, part) => format!("{} of its memory", words::percent(part)),
        (bytes, _) => words::bytes(bytes),
    };
    format!(
        "{}, {}with {memory}{}{}",
        words::count(cards, "card"),
        if cards == 1 { "" } else { "each " },
        optional((compute > 0).then(|| format!(" and {} of its time", words::percent(compute)))),
        if isolated { "; isolation required" } else { "" },
    )
}

/// `2 to 1,3; 1 to 4-6`
fn nvlinks(card: &Device) -> String {
    let mut peers = BTreeMap::<_, Vec<_>>::new();
    card.nvlinks.iter().for_each(|(peer, links)| peers.entry(links).or_default().push(*peer));
    let groups = peers.into_iter().rev().map(|(links, peers)| format!("{links} to {}", words::ranges(peers)));
    groups.collect::<Vec<_>>().join("; ")
}
