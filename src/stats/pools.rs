//! The cases that are tested together too, because one cause would bring them all down.

use std::collections::BTreeMap;

use super::summary::CaseOnHostSummary;

/// Some cases of one variant.
#[derive(Debug)]
pub struct Pool {
    /// "the cases of SKILL", or "all cases of this host".
    pub name: String,
    /// Indexes into the run's cases.
    pub cases_on_hosts: Vec<usize>,
}

/// The pools among these cases: those that expect one skill, and then those of one host.
pub fn of<'a>(
    cases_on_hosts: impl IntoIterator<Item = (usize, &'a CaseOnHostSummary)>,
) -> Vec<Pool> {
    let (mut by_skill, mut by_host) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for (index, case_on_host) in cases_on_hosts {
        by_host
            .entry(&case_on_host.key.variant)
            .or_default()
            .push(index);
        if let Some(skill) = &case_on_host.example.activation.expected {
            by_skill
                .entry((&case_on_host.key.variant, skill))
                .or_default()
                .push(index);
        }
    }
    let mut pools = Vec::new();
    for ((_, skill), cases_on_hosts) in by_skill {
        pools.push(Pool {
            name: format!("the cases of {skill}"),
            cases_on_hosts,
        });
    }
    for cases_on_hosts in by_host.into_values() {
        if pools
            .iter()
            .all(|pool| pool.cases_on_hosts != cases_on_hosts)
        {
            pools.push(Pool {
                name: "all cases of this host".into(),
                cases_on_hosts,
            });
        }
    }
    pools.retain(|pool| pool.cases_on_hosts.len() > 1);
    pools
}
