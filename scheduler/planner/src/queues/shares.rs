//! What each queue is due now.
//!
//! Each resource is divided from the root down: guarantees first, then deserved shares, then the rest by weight. Nobody
//! is due more than it wants or than its cap, so what one cannot use goes to the others.

use std::collections::BTreeSet;
use std::sync::Arc;

use gangway_model::{Amount, Resource, Resources};

use super::{QueueId, Queues, ROOT};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Shares {
    /// By branch. Each names all that is divided.
    due: Vec<Resources>,
    /// What nobody is due.
    spare: Resources,
}

/// The shares as they were last worked out. Dividing a resource visits every queue, so it waits for a change in demand.
#[derive(Default)]
pub(super) struct Division {
    shares: Arc<Shares>,
    /// The resources of which they are still right.
    current: BTreeSet<Resource>,
}

impl Division {
    pub fn note_change(&mut self, demand: &Resources) {
        for (changed, _) in demand.iter().filter(|(_, amount)| *amount != 0) {
            self.current.retain(|resource| resource != changed && awaited_as(resource) != changed);
        }
    }
}

/// Waiting tasks may take any model.
fn awaited_as(resource: &Resource) -> &Resource {
    if resource.gpu_model().is_some() { &Resource::Gpu } else { resource }
}

/// Of one branch and one resource.
#[derive(Clone, Copy, Default)]
struct Wish {
    most: Amount,
    /// By its own `deserved`, or those below it.
    deserved: Amount,
}

struct Bid {
    weight: Amount,
    least: Amount,
    most: Amount,
}

impl Shares {
    pub fn of(&self, id: QueueId) -> &Resources {
        &self.due[id.0]
    }

    /// Whether each of these branches would be within its share with so much more.
    pub fn allow(&self, queues: &Queues, branches: &[QueueId], more: &Resources) -> bool {
        self.allow_with(queues, branches, more, &Resources::default())
    }

    /// The same, were they also due what nobody is.
    pub fn leave_room(&self, queues: &Queues, branches: &[QueueId], more: &Resources) -> bool {
        self.allow_with(queues, branches, more, &self.spare)
    }

    fn allow_with(&self, queues: &Queues, branches: &[QueueId], more: &Resources, extra: &Resources) -> bool {
        branches.iter().all(|id| {
            queues.judged(*id, more).iter().filter(|(_, amount)| *amount > 0).all(|(resource, amount)| {
                let due = self.of(*id).named(resource);
                due.is_none_or(|due| queues[*id].used.get(resource) + amount <= due + extra.get(resource))
            })
        })
    }

    /// Whether each of these branches has more of the resource than it is due.
    pub fn are_passed(&self, queues: &Queues, branches: &[QueueId], resource: &Resource) -> bool {
        branches
            .iter()
            .all(|id| self.of(*id).named(resource).is_some_and(|due| queues[*id].used.get(resource) > due))
    }
}

impl Queues {
    /// Adds the resources that had to be divided anew to `count`.
    pub fn shares(&mut self, count: &mut u64) -> Arc<Shares> {
        let Division { mut shares, mut current } = std::mem::take(&mut self.division);
        let stale = self.divided().filter(|resource| current.insert((*resource).clone()));
        self.amend(Arc::make_mut(&mut shares), stale.inspect(|_| *count += 1));
        if cfg!(debug_assertions) {
            let mut afresh = Shares::default();
            self.amend(&mut afresh, self.divided());
            assert_eq!(*shares, afresh, "a change in demand has gone unnoticed");
        }
        self.division = Division { shares: shares.clone(), current };
        shares
    }

    fn amend<'a>(&self, Shares { due, spare }: &mut Shares, resources: impl Iterator<Item = &'a Resource>) {
        due.resize_with(self.branches.len(), Resources::default);
        for resource in resources {
            let demand = |leaf: QueueId| {
                self[leaf].used.get(resource).saturating_add(self[leaf].waiting.get(awaited_as(resource)))
            };
            self.divide(resource, demand, due);
            let given = self[ROOT].children.iter().map(|child| due[child.0].get(resource));
            let left = given.fold(self.capacity.get(resource), Amount::saturating_sub);
            spare.set(resource.clone(), left);
        }
    }

    /// The part of a charge that is held against the branch's share. Where the nearest deserved share speaks of some of
    /// it, the rest only comes with that: a queue that deserves GPUs must be able to have the CPUs that feed them.
    pub fn judged(&self, id: QueueId, charge: &Resources) -> Resources {
        let named = self[id].lineage.iter().map(|id| {
            let named = charge
                .iter()
                .filter(|(name, amount)| *amount > 0 && self[*id].spec.deserved.named(name).is_some());
            named.map(|(name, amount)| (name.clone(), amount)).collect::<Resources>()
        });
        named.into_iter().find(|named| !named.is_empty()).unwrap_or_else(|| charge.clone())
    }

    pub(super) fn nominal_shares(&self) -> Vec<Resources> {
        let mut due = vec![Resources::default(); self.branches.len()];
        for resource in self.divided() {
            let all = self.capacity.get(resource);
            self.divide(resource, |leaf| if self[leaf].counted { all } else { 0 }, &mut due);
        }
        due
    }

    /// What waits in and below the branch, and could run.
    pub fn waiting_in(&self, id: QueueId) -> Resources {
        let mut sum = self[id].waiting.clone();
        self[id].children.iter().for_each(|child| sum += &self.waiting_in(*child));
        sum
    }

    fn divided(&self) -> impl Iterator<Item = &Resource> {
        let names = self.capacity.iter().map(|(name, _)| name);
        names.filter(|name| {
            **name != Resource::Pods && (name.gpu_model().is_none() || self.models.contains(name))
        })
    }

    fn divide(&self, resource: &Resource, demand: impl Fn(QueueId) -> Amount, due: &mut [Resources]) {
        let mut wishes = vec![Wish::default(); self.branches.len()];
        self.gather(ROOT, resource, &demand, &mut wishes);
        self.hand_down(ROOT, resource, self.capacity.get(resource), &wishes, due);
    }

    fn gather(
        &self,
        id: QueueId,
        resource: &Resource,
        demand: &impl Fn(QueueId) -> Amount,
        wishes: &mut [Wish],
    ) {
        let branch = &self[id];
        let mut wish = Wish { most: if branch.children.is_empty() { demand(id) } else { 0 }, deserved: 0 };
        for &child in &branch.children {
            self.gather(child, resource, demand, wishes);
            wish.most = wish.most.saturating_add(wishes[child.0].most);
            // What a tenant thinks that it deserves counts only within the queue that it was given.
            if !self[child].is_tenants {
                wish.deserved = wish.deserved.saturating_add(wishes[child.0].deserved);
            }
        }
        let most = wish
            .most
            .min(branch.spec.cap.named(resource).unwrap_or(Amount::MAX))
            .max(branch.floor.get(resource));
        wishes[id.0] =
            Wish { most, deserved: branch.spec.deserved.named(resource).unwrap_or(wish.deserved).min(most) };
    }

    fn hand_down(
        &self,
        id: QueueId,
        resource: &Resource,
        share: Amount,
        wishes: &[Wish],
        due: &mut [Resources],
    ) {
        due[id.0].set(resource.clone(), share);
        let children = &self[id].children;
        if children.is_empty() {
            return;
        }
        // Unless the admin has said what there is to deserve, a tenant could name all of it.
        let is_backed = self[id].spec.deserved.named(resource).is_some();
        let may_deserve = |child: &QueueId| is_backed || !self[*child].is_tenants;
        let deserving = children.iter().map(|child| {
            let least = self[*child].floor.get(resource);
            let deserved = if may_deserve(child) { wishes[child.0].deserved } else { 0 };
            Bid {
                weight: self[*child]
                    .spec
                    .deserved
                    .named(resource)
                    .filter(|_| may_deserve(child))
                    .unwrap_or(deserved),
                least,
                most: deserved.max(least),
            }
        });
        let weighted = children.iter().zip(fill(share, deserving.collect())).map(|(child, least)| {
            let spec = &self[*child].spec;
            let most = if spec.deserved.named(resource).is_some() && may_deserve(child) {
                least
            } else {
                wishes[child.0].most.max(least)
            };
            Bid { weight: spec.weight.max(1).into(), least, most }
        });
        for (child, share) in children.iter().zip(fill(share, weighted.collect())) {
            self.hand_down(*child, resource, share, wishes, due);
        }
    }
}

/// Divides at most `total` by weight, within each bid's bounds. If not even the least can be had, those are cut evenly.
fn fill(total: Amount, bids: Vec<Bid>) -> Vec<Amount> {
    let sum = |of: fn(&Bid) -> Amount| bids.iter().map(|bid| i128::from(of(bid))).sum::<i128>();
    let (mut left, least) = (i128::from(total.max(0)), sum(|bid| bid.least));
    if sum(|bid| bid.most) <= left {
        return bids.iter().map(|bid| bid.most).collect();
    }
    if least > left {
        return bids.iter().map(|bid| (i128::from(bid.least) * left / least) as Amount).collect();
    }
    let mut shares = vec![0; bids.len()];
    let mut open: Vec<_> = bids.iter().enumerate().collect();
    while !open.is_empty() {
        let (weights, room) = (open.iter().map(|(_, bid)| i128::from(bid.weight)).sum::<i128>().max(1), left);
        let even = |bid: &Bid| room * i128::from(bid.weight) / weights;
        let bounded = |bid: &Bid| even(bid).clamp(bid.least.into(), bid.most.into());
        // Whichever bound is passed by more in all will still be passed once the others have moved.
        let drift = open.iter().map(|(_, bid)| bounded(bid) - even(bid)).sum::<i128>().signum();
        open.retain(|(position, bid)| {
            let is_final = drift == 0 || (bounded(bid) - even(bid)).signum() == drift;
            if is_final {
                shares[*position] = bounded(bid) as Amount;
                left -= bounded(bid);
            }
            !is_final
        });
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(total: Amount, bids: &[(Amount, Amount, Amount)]) -> Vec<Amount> {
        fill(total, bids.iter().map(|&(weight, least, most)| Bid { weight, least, most }).collect())
    }

    #[test]
    fn what_one_cannot_use_goes_to_the_others_by_weight() {
        assert_eq!(filled(100, &[(1, 0, 100), (1, 0, 10), (2, 0, 100)]), [30, 10, 60]);
        assert_eq!(filled(100, &[(1, 0, 5), (1, 0, 10)]), [5, 10]);
    }

    #[test]
    fn guarantees_come_first_and_shrink_with_the_fleet() {
        assert_eq!(filled(100, &[(1, 70, 100), (1, 0, 100), (2, 0, 100)]), [70, 10, 20]);
        assert_eq!(filled(60, &[(1, 80, 100), (5, 40, 100)]), [40, 20]);
    }
}
