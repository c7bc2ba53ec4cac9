use std::path::Path;

use super::compare::{Comparison, Difference, Sides, judge, judge_by_loss};
use super::*;
use crate::collection::problem::{self, Problem};
use crate::collection::skill::Quirk;
use crate::verdict::finding::Amount;

/// A fact by a word for it. `-` is a key that the side does not have.
fn fact(word: &str) -> Option<Fact> {
    let cut = |percent| {
        let fault = Fault::from(FindingCode::DescriptionCut);
        Fact::Partly(fault.with_amount(Amount::percent(percent)))
    };
    Some(match word {
        "-" => return None,
        "works" => Fact::Works,
        "most" => cut(80),
        "little" => cut(40),
        "error" => Fact::broken(FindingCode::FieldIgnored),
        "warning" => Fact::broken(FindingCode::NeedsApproval),
        "host" => Fact::Broken(Fault {
            severity: Severity::Host,
            ..FindingCode::NeedsApproval.into()
        }),
        "unlisted" => Fact::broken(FindingCode::NotListed),
        "hung" => Fact::UNFINISHED,
        "network" => Fact::NotObserved(Gap::NeedsNetwork),
        "review" => Fact::NotObserved(Gap::NeedsReview),
        "blocked" => Fact::NotObserved(Gap::Blocked),
        "waived" => Fact::NotApplicable,
        _ => panic!("no fact is called {word}"),
    })
}

fn listed(skill: &str) -> Key {
    Key::of_skill(skill, CheckKind::Listing, Aspect::Listed)
}

fn called(skill: &str) -> Key {
    Key::of_skill(skill, CheckKind::Name, Aspect::Loads)
}

fn table<const N: usize>(entries: [(Key, &str); N]) -> Facts {
    let mut facts = Facts::default();
    for (key, word) in entries {
        facts.claim(key.clone(), Path::new("skills/a/SKILL.md"));
        facts.record(key, fact(word).unwrap());
    }
    facts.close();
    facts
}

fn with_problem(mut facts: Facts, code: problem::Code, skill: Option<&str>) -> Facts {
    let mut problem = Problem::new(code, "plugin.json", 1, "why");
    problem.skill = skill.map(str::to_owned);
    facts.add_problems([&problem]);
    facts
}

fn outcome(old: &Facts, new: &Facts) -> Outcome {
    Comparison::of(old, new, Sides::Revisions).outcome(false)
}

#[test]
fn every_pair_of_facts_has_its_verdict() {
    // The old side's fact is the row's, and the new side's the column's.
    let expected = "
        .        works  most   little error  warning host   hung network blocked waived -
        works    .      lost   lost   lost   lost    lost   ?    ?       .       .      removed
        most     gained still  lost   lost   lost    lost   ?    ?       .       .      removed
        little   gained gained still  lost   lost    lost   ?    ?       .       .      removed
        error    gained gained gained still  still   still  ?    .       .       .      .
        warning  gained gained gained lost   still   still  ?    .       .       .      .
        host     gained gained gained lost   new     still  ?    .       .       .      .
        hung     .      ?      ?      ?      ?       still  ?    .       .       .      .
        network  .      new    new    lost   new     still  ?    .       .       .      .
        blocked  .      still  still  still  still   still  ?    .       .       .      .
        waived   .      new    new    lost   new     still  ?    .       .       .      .
        -        .      new    new    lost   new     still  ?    .       .       .      .";
    let mut rows = expected.trim().lines().map(str::split_whitespace);
    let columns: Vec<_> = rows.next().unwrap().skip(1).collect();
    for mut row in rows {
        let old = row.next().unwrap();
        for (new, expected) in itertools::zip_eq(&columns, row) {
            let word = match judge(fact(old).as_ref(), fact(new).as_ref(), Sides::Revisions) {
                Difference::None => ".",
                Difference::Gained => "gained",
                Difference::Lost => "lost",
                Difference::Removed => "removed",
                Difference::NewWarning => "new",
                Difference::StillBroken => "still",
                Difference::Unknown => "?",
            };
            assert_eq!(word, expected, "{old} to {new}");
        }
    }
}

#[test]
fn a_fact_on_the_old_side_alone_is_a_loss_between_versions_and_a_removal_between_revisions() {
    let (old, new) = (table([(listed("a"), "works")]), Facts::default());
    assert_eq!(
        Comparison::of(&old, &new, Sides::HostVersions).outcome(false),
        Outcome::Failed
    );
    let removal = Comparison::of(&old, &new, Sides::Revisions);
    assert_eq!(removal.outcome(true), Outcome::Passed);
    assert_eq!(removal.removed().next().unwrap().name, "a");
}

#[test]
fn a_launch_that_hangs_is_unknown_even_where_another_hangs_on_both_sides() {
    let old = table([(called("a"), "hung"), (called("b"), "works")]);
    let new = table([(called("a"), "hung"), (called("b"), "hung")]);
    assert_eq!(outcome(&old, &new), Outcome::Undecided);
    assert_eq!(new.outcome(), Outcome::Undecided);
}

#[test]
fn what_only_a_hook_or_a_server_shows_is_unknown_where_that_was_not_observed() {
    let key = |kind, aspect| Key::new(Subject::new(kind, "a"), CheckKind::Context, aspect);
    let hook = |aspect| key(PartKind::Hook, aspect);
    let server = |aspect| key(PartKind::McpServer, aspect);
    let upgrade =
        |old: &Facts, new: &Facts| Comparison::of(old, new, Sides::HostVersions).outcome(false);
    let runs = hook(Aspect::Hook("go.sh".into()));
    for (start, shown, gap) in [
        (&runs, hook(Aspect::HookText("go.sh".into())), "review"),
        (&runs, hook(Aspect::Writes("notes.txt".into())), "network"),
        (
            &server(Aspect::Starts),
            server(Aspect::Tool("tides".into())),
            "network",
        ),
    ] {
        let seen = |word| {
            table([
                (listed("a"), "works"),
                (start.clone(), "works"),
                (shown.clone(), word),
            ])
        };
        let start_alone = |word| table([(listed("a"), "works"), (start.clone(), word)]);
        let (good, unseen) = (seen("works"), start_alone(gap));
        assert_eq!(upgrade(&good, &unseen), Outcome::Undecided, "{shown:?}");
        assert_eq!(
            upgrade(&good, &start_alone("works")),
            Outcome::Failed,
            "{shown:?}"
        );
        assert_eq!(
            judge_by_loss(&shown, [&good, &unseen, &seen("error")]),
            Outcome::Undecided
        );
    }

    // A hook that was never reviewed may have been broken all along.
    let [waits, broken] = ["review", "error"].map(|word| table([(runs.clone(), word)]));
    assert_eq!(upgrade(&waits, &broken), Outcome::Undecided);
    // It does not hide the loss of another hook's text.
    let other = table([(hook(Aspect::HookText("other.sh".into())), "works")]);
    assert_eq!(upgrade(&other, &waits), Outcome::Failed);
}

#[test]
fn a_skill_that_is_gone_is_one_loss_and_leaves_no_open_question() {
    let old = table([(listed("a"), "works"), (called("a"), "works")]);
    for word in ["hung", "warning"] {
        let new = table([(listed("a"), "unlisted"), (called("a"), word)]);
        let changes = Comparison::of(&old, &new, Sides::Revisions).changes();
        assert_eq!(
            Vec::from_iter(changes.iter().map(|one| &one.to)),
            ["not listed"]
        );
        assert_eq!(new.faults().count(), 1);
        assert_eq!(outcome(&new, &new), Outcome::Passed);
    }
}

#[test]
fn a_new_warning_fails_only_with_strict_unless_some_host_loses_the_skill() {
    let old = table([(listed("a"), "works")]);
    let judged = |code, is_strict| {
        let new = with_problem(old.clone(), code, Some("a"));
        Comparison::of(&old, &new, Sides::Revisions).outcome(is_strict)
    };
    assert_eq!(judged(problem::Code::FieldInvalid, false), Outcome::Passed);
    assert_eq!(judged(problem::Code::FieldInvalid, true), Outcome::Failed);
    let quirk = problem::Code::Quirk(Quirk::UnquotedHash);
    assert_eq!(judged(quirk, false), Outcome::Failed);
}

#[test]
fn fixing_an_error_or_leaving_it_is_safe_and_it_hides_no_other_loss() {
    let unreadable = problem::Code::ManifestUnreadable;
    let broken = with_problem(Facts::default(), unreadable, None);
    let with_a_fault = table([(listed("a"), "works"), (called("a"), "error")]);
    assert_eq!(outcome(&broken, &with_a_fault), Outcome::Passed);
    assert_eq!(outcome(&broken, &broken), Outcome::Passed);
    assert_eq!(outcome(&with_a_fault, &broken), Outcome::Failed);
    let still_broken = with_problem(with_a_fault, unreadable, None);
    assert_eq!(outcome(&broken, &still_broken), Outcome::Failed);

    let [old, new] = ["works", "error"].map(|word| {
        let facts = table([(called("a"), word)]);
        with_problem(facts, problem::Code::DescriptionMissing, Some("a"))
    });
    assert_eq!(outcome(&old, &new), Outcome::Failed);
}

#[test]
fn a_loss_and_the_error_behind_it_do_not_hide_each_other() {
    use crate::verdict::suspect::SuspectCode;
    let listing = |word| table([(listed("a"), word)]);
    let misnamed = |word| with_problem(listing(word), problem::Code::FileName, Some("a"));
    let mut new = misnamed("unlisted");
    let (_, error) = new
        .faults()
        .find(|(key, _)| key.check_kind == CheckKind::Validation)
        .unwrap();
    let diagnosis = Diagnosis {
        suspects: vec![SuspectCode::FileName.in_file(error.file.as_ref().unwrap())],
        proven: true,
        said: None,
    };
    new.diagnose(&listed("a"), diagnosis);
    assert_eq!(outcome(&listing("works"), &new), Outcome::Failed);
    // An error that both sides have is not said, and so cannot stand in for the loss.
    assert_eq!(outcome(&misnamed("works"), &new), Outcome::Failed);
}

#[test]
fn a_line_that_an_experiment_has_cleared_is_no_longer_the_place() {
    let line_after = |code: FindingCode| {
        let mut facts = Facts::default();
        facts.record(called("a"), Fact::Broken(Fault::from(code).at_line(3)));
        facts.forget_line_of_mistake(&called("a"));
        facts.get(&called("a")).unwrap().fault().unwrap().line
    };
    assert_eq!(line_after(FindingCode::AgentNotListed), None);
    assert_eq!(line_after(FindingCode::FieldIgnored), Some(3));
}

#[test]
fn a_waiver_takes_out_its_code_in_its_files_and_the_control_only_what_can_be_the_hosts() {
    let waived = |path: &str| {
        let mut facts = table([(called("a"), "error")]);
        facts.waive(&[Waiver {
            code: "field_ignored".into(),
            path: Some(path.into()),
        }]);
        facts.outcome()
    };
    assert_eq!(
        [waived("skills/a"), waived("skills/b")],
        [Outcome::Passed, Outcome::Failed]
    );

    let mut facts = table([(listed("a"), "unlisted"), (called("b"), "warning")]);
    let control = [
        (CheckKind::Listing, FindingCode::NotListed),
        (CheckKind::Name, FindingCode::NeedsApproval),
    ];
    facts.blame_host(&control.into());
    let severities: Vec<_> = facts.faults().map(|(_, fault)| fault.severity).collect();
    assert_eq!(severities, [Severity::Error, Severity::Host]);
}

#[test]
fn a_version_in_between_is_judged_by_the_one_loss_that_is_sought() {
    let with = |word| table([(listed("a"), word), (listed("other"), "works")]);
    for (tested, bad, expected) in [
        ("works", "unlisted", Outcome::Passed),
        ("unlisted", "unlisted", Outcome::Failed),
        ("most", "unlisted", Outcome::Passed),
        ("most", "little", Outcome::Failed),
        ("unlisted", "little", Outcome::Undecided),
        ("hung", "unlisted", Outcome::Undecided),
    ] {
        let tables = ["works", tested, bad].map(with);
        let outcome = judge_by_loss(&listed("a"), tables.each_ref());
        assert_eq!(outcome, expected, "{tested} before {bad}");
    }
}

#[test]
fn the_manual_explains_every_code() {
    let page = include_str!("../../docs/findings.md");
    for code in <FindingCode as strum::VariantArray>::VARIANTS {
        assert!(page.contains(&format!("`{code}`")), "{code}");
    }
}
