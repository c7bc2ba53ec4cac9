//! Which earlier result of a case on a host each later one is compared with. None has two partners.

use std::collections::BTreeMap;

use itertools::Itertools;
use semver::Version;

use super::summary::CaseOnHostSummary;

/// An earlier case that a later one may be paired with.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub case_on_host: &'a CaseOnHostSummary,
    /// Only a case of the very same variant may have it.
    pub needs_same_variant: bool,
}

/// Whether a case may be paired with one of another model, where its own model has none.
#[derive(Clone, Copy, PartialEq)]
pub enum ModelMatch {
    MustMatch,
    MayDiffer,
}

/// For each later case, the index of its partner among the earlier ones.
///
/// Those of the same variant are paired first. The other variants of one case on one host are
/// paired where two are each other's closest, as when a version or a setting has changed.
pub fn partners(
    earlier: &[Candidate],
    later: &[CaseOnHostSummary],
    models: ModelMatch,
) -> Vec<Option<usize>> {
    let mut unpaired: BTreeMap<_, _> = earlier
        .iter()
        .enumerate()
        .map(|(index, each)| (&each.case_on_host.key, index))
        .collect();
    let mut partners: Vec<_> = later
        .iter()
        .map(|case| unpaired.remove(&case.key))
        .collect();

    // Group what is left by case and host, and pair within each group.
    let mut leftovers = BTreeMap::<_, Unpaired>::new();
    for index in unpaired
        .into_values()
        .filter(|index| !earlier[*index].needs_same_variant)
    {
        leftovers
            .entry(subject(earlier[index].case_on_host))
            .or_default()
            .earlier
            .push(index);
    }
    for index in (0..later.len()).filter(|index| partners[*index].is_none()) {
        leftovers
            .entry(subject(&later[index]))
            .or_default()
            .later
            .push(index);
    }
    let likeness = |old: usize, new: usize| {
        let likeness = Likeness::of(earlier[old].case_on_host, &later[new]);
        (likeness.same_model || models == ModelMatch::MayDiffer).then_some(likeness)
    };
    for group in leftovers.values_mut() {
        while let Some((old, new)) = group.take_closest(likeness) {
            partners[new] = Some(old);
        }
    }
    partners
}

/// What two cases must share to be paired at all.
fn subject(case_on_host: &CaseOnHostSummary) -> (Option<&str>, bool, &str) {
    (
        case_on_host.key.case.as_deref(),
        case_on_host.key.baseline,
        &case_on_host.key.variant.host,
    )
}

/// The variants of one case on one host that have no partner yet, by index.
#[derive(Default)]
struct Unpaired {
    earlier: Vec<usize>,
    later: Vec<usize>,
}

impl Unpaired {
    /// Removes two cases that are each other's only closest. A tie pairs nothing, because a wrong
    /// guess would read as a regression.
    fn take_closest(
        &mut self,
        likeness: impl Fn(usize, usize) -> Option<Likeness>,
    ) -> Option<(usize, usize)> {
        let (old, new) = self.later.iter().find_map(|new| {
            let old = only_best(&self.earlier, |old| likeness(old, *new))?;
            let its_best = only_best(&self.later, |other| likeness(old, other))?;
            (its_best == *new).then_some((old, *new))
        })?;
        self.earlier.retain(|index| *index != old);
        self.later.retain(|index| *index != new);
        Some((old, new))
    }
}

fn only_best(indexes: &[usize], likeness: impl Fn(usize) -> Option<Likeness>) -> Option<usize> {
    let rated = indexes
        .iter()
        .filter_map(|index| Some((likeness(*index)?, *index)));
    match &rated.max_set_by(|one, other| one.0.cmp(&other.0))[..] {
        [(_, index)] => Some(*index),
        _ => None,
    }
}

/// How alike two cases are. An earlier field weighs more than all later ones.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Likeness {
    same_revision: bool,
    same_model: bool,
    same_settings: bool,
    same_endpoint: bool,
    same_setup: bool,
    same_version_asked: bool,
    same_version: bool,
    /// Among versions that differ, the newest are paired.
    versions: [Option<Version>; 2],
}

impl Likeness {
    fn of(old: &CaseOnHostSummary, new: &CaseOnHostSummary) -> Self {
        let (before, after) = (&old.key.variant, &new.key.variant);
        Self {
            same_revision: before.revision == after.revision,
            same_model: before.model_asked == after.model_asked,
            same_settings: before.settings == after.settings
                || old.scope().host_digest == new.scope().host_digest,
            same_endpoint: old.scope().endpoint_digest == new.scope().endpoint_digest,
            same_setup: (before.layout, before.direct) == (after.layout, after.direct),
            same_version_asked: before.version_asked == after.version_asked,
            same_version: old.scope().host_version == new.scope().host_version,
            versions: [old, new].map(|case| Version::parse(&case.scope().host_version).ok()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A case from "VERSION MODEL SETTINGS".
    fn case_on_host(text: &str) -> CaseOnHostSummary {
        let (version, model, settings) =
            text.split(' ').map(str::to_owned).collect_tuple().unwrap();
        CaseOnHostSummary::example(3, 3, |meta| {
            meta.plan.version_asked = version.clone();
            meta.scope.host_version = version;
            meta.scope.model_asked = Some(model);
            meta.scope.host_digest = settings;
        })
    }

    fn pair(earlier: &[&str], later: &[&str], models: ModelMatch) -> Vec<Option<usize>> {
        let earlier: Vec<_> = earlier.iter().copied().map(case_on_host).collect();
        let later: Vec<_> = later.iter().copied().map(case_on_host).collect();
        let candidates: Vec<_> = earlier
            .iter()
            .map(|case_on_host| Candidate {
                case_on_host,
                needs_same_variant: false,
            })
            .collect();
        partners(&candidates, &later, models)
    }

    #[test]
    fn each_case_gets_its_own_partner_or_none() {
        type Row = (
            &'static [&'static str],
            &'static [&'static str],
            &'static [Option<usize>],
        );
        let rows: [Row; 7] = [
            (
                &["1.0.0 m a", "1.0.0 m b"],
                &["1.0.0 m b", "1.0.0 m a"],
                &[Some(1), Some(0)],
            ),
            (
                &["1.0.0 m a"],
                &["1.0.0 n a", "1.0.0 m a"],
                &[None, Some(0)],
            ),
            (
                &["1.0.0 m a", "1.0.0 m b"],
                &["2.0.0 m b", "2.0.0 m a"],
                &[Some(1), Some(0)],
            ),
            (&["1.0.0 m a"], &["1.0.0 m b"], &[Some(0)]),
            (
                &["1.0.0 m a", "1.0.0 m b"],
                &["1.0.0 m c", "1.0.0 m d"],
                &[None, None],
            ),
            (&["1.0.0 m a", "2.0.0 m a"], &["3.0.0 m a"], &[Some(1)]),
            (&["1.0.0 m a"], &["1.0.0 n a"], &[Some(0)]),
        ];
        for (earlier, later, expected) in rows {
            assert_eq!(
                pair(earlier, later, ModelMatch::MayDiffer),
                expected,
                "{earlier:?} {later:?}"
            );
        }
        assert_eq!(
            pair(&["1.0.0 m a"], &["1.0.0 n a"], ModelMatch::MustMatch),
            [None]
        );
    }
}
