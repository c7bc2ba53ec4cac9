//! What was not covered, as sentences that say how to cover it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::words::quoted;
use crate::files::text::{comma_separated, counted};
use crate::verdict::check_kind::{CheckKind, Sample};
use crate::verdict::coverage::{Gap, NotCovered, PartKind};

/// How many names of one kind a sentence has without `-v`.
const NAMES_SHOWN: usize = 4;

/// One sentence for each reason why something was left out. What the user can do nothing about
/// needs `is_verbose`.
pub fn sentences(not_covered: &BTreeSet<NotCovered>, is_verbose: bool) -> Vec<String> {
    let mut by_reason = BTreeMap::<Gap, BTreeMap<PartKind, Vec<&str>>>::new();
    let is_beyond_the_user =
        |gap: &&NotCovered| matches!(gap.why, Gap::HostLacks | Gap::BehindGateway);
    for gap in not_covered
        .iter()
        .filter(|gap| is_verbose || !is_beyond_the_user(gap))
    {
        let kinds = by_reason.entry(gap.why).or_default();
        kinds.entry(gap.kind).or_default().push(&gap.name);
    }
    let sentence = |(why, kinds): (Gap, BTreeMap<PartKind, Vec<&str>>)| {
        let mut parts = kinds
            .iter()
            .map(|(kind, names)| named(*kind, names, is_verbose));
        let names: Vec<_> = kinds.values().flatten().copied().collect();
        format!(
            "Not tested: {}. {}",
            parts.join("; "),
            reason_in_words(why, &names)
        )
    };
    by_reason.into_iter().map(sentence).collect()
}

/// Says on how many skills each check was made, where that was not all.
pub fn sampled(samples: &BTreeMap<CheckKind, Sample>) -> Option<String> {
    if samples.is_empty() {
        return None;
    }
    let counts = samples
        .iter()
        .map(|(check_kind, Sample { taken, of })| format!("[{check_kind}] on {taken} of {of}"));
    Some(format!(
        "To save time, some checks ran on a sample of the skills: {}.",
        comma_separated(counts)
    ))
}

/// "5 skills (a, b, c, d, …)".
fn named(kind: PartKind, names: &[&str], is_verbose: bool) -> String {
    let noun = match kind {
        PartKind::Skill => "skill",
        PartKind::Plugin => "plugin",
        PartKind::Hook => "hook",
        PartKind::Command => "command",
        PartKind::Agent => "agent",
        PartKind::McpServer => "MCP server",
        PartKind::LspServer => "language server",
        PartKind::Instructions => "instruction file",
        PartKind::Settings => "settings file",
        PartKind::Link => "link",
        PartKind::Check => "check",
        PartKind::CaseFile => "case file",
        PartKind::Case => "case",
        PartKind::File => "file",
        PartKind::SignIn => return names.join("; "),
    };
    let mut shown = names.to_vec();
    if !is_verbose && names.len() > NAMES_SHOWN {
        shown.truncate(NAMES_SHOWN);
        shown.push("…");
    }
    format!(
        "{} ({})",
        counted(names.len(), noun),
        comma_separated(shown)
    )
}

/// A value for `--collection` that takes in as many of these skills' folders as one can, with how
/// many those are.
pub fn folder_with_most_skills<'a>(skill_folders: &[&'a str]) -> (&'a str, usize) {
    let parents = skill_folders
        .iter()
        .filter_map(|folder| folder.rsplit_once('/'));
    let counts = parents.map(|(parent, _)| parent).counts();
    match counts
        .into_iter()
        .max_by_key(|(parent, count)| (*count, Reverse(*parent)))
    {
        Some((parent, count)) if count > 1 => (parent, count),
        _ => (skill_folders.first().copied().unwrap_or_default(), 1),
    }
}

/// Why these parts were left out, and what to do about it.
fn reason_in_words(why: Gap, names: &[&str]) -> String {
    match why {
        Gap::OutsideWhatCounts => {
            let (folder, count) = folder_with_most_skills(names);
            format!(
                "Each lies outside the manifests and skill roots that count; test {count} with \
                 --collection {}",
                quoted(folder)
            )
        }
        Gap::InsideSkill => format!(
            "Each lies inside another skill, and so counts as its files; test one with \
             --collection {}, or all beside a root skill with --exclude .",
            quoted(names[0])
        ),
        Gap::Excluded => "Excluded, as you asked.".into(),
        Gap::Unreadable => "Each cannot be read or parsed; fix the error that is given for it, or that an \
             [[ignore]] waives.".into(),
        Gap::ForAnotherHost => "Only another host reads that; --host tests it there.".into(),
        Gap::NotInLayout => "The host got the skills alone. A plugin's manifest that it reads, or \
                             --layout in-place, brings the rest."
            .into(),
        Gap::IgnoredByGit => "What git ignores stays out; commit one to test it.".into(),
        Gap::Remote => "Each is in another repository; test one with --collection URL.".into(),
        Gap::NoSkills => "It has no skill, hook, command, agent or server to judge.".into(),
        Gap::ReachesNoSkill => "It reaches none of these skills, so whoever installs it gets \
             none; move them into skills/, or list their folders in its `skills`."
            .into(),
        Gap::NotSelected => "Not installed; --plugin NAME installs one.".into(),
        Gap::NotNamed => {
            "--cases takes the place of the config's canaries; add --canary for them.".into()
        }
        Gap::NameOnly => "Your settings list each by its name alone; take that out to test its description.".into(),
        Gap::UserOnly => "Your settings hide each from the model, so only you can call it; take that out to test it.".into(),
        Gap::Denied => "Your permissions deny each to the model; take that rule out to test it.".into(),
        Gap::TurnedOff => "Your settings turn each off. Turn one on to test it.".into(),
        Gap::NeedsMatchingFile => {
            "Each is offered only once the model has read a file of its `paths`; try it in a case \
             with such a file."
                .into()
        }
        Gap::Conditional => "Each was fired without its `if`; a canary tries that too.".into(),
        Gap::NeedsNetwork => "Each needs the network; --unconfined --trust has it.".into(),
        Gap::DidNotStart => {
            "Each failed or was not ready in time; --keep DIR keeps the host's log, which says \
             why. One that needs the network or an installed package cannot work in a trial."
                .into()
        }
        Gap::NotFired => {
            "No script fires such a hook on this host; a canary whose task brings it about does."
                .into()
        }
        Gap::NeedsReview => {
            "This version of the host runs a hook only once you have reviewed it, so none runs in \
             a trial; test them on a newer version."
                .into()
        }
        Gap::HasComments => "Its hooks and servers are judged only once you take its comments out.".into(),
        Gap::Refused => "The host refused it with those words; fix that, or tell its author.".into(),
        Gap::HostLacks => {
            "A host that was tested has no such feature, or none that a script can reach.".into()
        }
        Gap::NotObserved => "Its launch did not finish; --keep DIR keeps that launch.".into(),
        Gap::NotSampled => "Others were taken, to save time.".into(),
        Gap::Blocked => "It had failed at an earlier step; fix that first.".into(),
        Gap::NeedsArguments => {
            "Its inline command fails with made-up arguments; call it in a case with real ones."
                .into()
        }
        Gap::TooShort => "Its body is too short for a load to be seen; add a few lines.".into(),
        Gap::InlineCommandFailed => "An inline command did not succeed, perhaps for want of the \
             network, a tool or your history; --keep DIR keeps the host's answer."
            .into(),
        Gap::AgentNeedsMore => {
            "It needs a server's tools or a git worktree, and the trial had none; try it by \
             hand in the host.".into()
        }
        Gap::BehindGateway => "A host may differ in that for a user who is signed in.".into(),
        Gap::CasesUnreadable => {
            "Each could not be read, whole or in part; `skill-canary boundaries` says why.".into()
        }
        Gap::LeadsOutside => "Each leads out of the repository; copy the files in.".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_folder_with_the_most_skills_is_the_one_to_name() {
        assert_eq!(
            folder_with_most_skills(&["a/x", "b/x", "b/y", "c"]),
            ("b", 2)
        );
        assert_eq!(folder_with_most_skills(&["a/x", "b/x"]), ("a/x", 1));
        assert_eq!(folder_with_most_skills(&["x", "y"]), ("x", 1));
    }

    #[test]
    fn each_reason_gets_one_sentence_with_a_few_names() {
        let hooks = ["A", "B", "C", "D", "E"].map(|name| (PartKind::Hook, name, Gap::NotInLayout));
        let others = [
            (PartKind::Agent, "review", Gap::NotInLayout),
            (PartKind::Skill, "my drafts/x", Gap::OutsideWhatCounts),
        ];
        let gaps = hooks.into_iter().chain(others);
        let gaps = gaps.map(|(kind, name, why)| NotCovered::new(kind, name, why));
        let sentences = sentences(&gaps.collect(), false);
        assert!(sentences[0].ends_with("--collection 'my drafts/x'"));
        assert!(sentences[1].starts_with("Not tested: 5 hooks (A, B, C, D, …); 1 agent (review)."));
    }
}
