//! Listings as hosts write them, and what is read from each.

use itertools::Itertools;

use super::*;
use crate::collection::skill::Skill;
use crate::evidence::tests::{context_on, index_of, skill};
use crate::files::fuzz::mutations;
use crate::files::tree::Tree;

const ALPHA: &str = "Helps with the alpha matters, and analyses what they need.";
const SALES: &str = "Helps with the sales matters, and analyses what they need.";

fn two_skills() -> [Skill; 2] {
    ["alpha", "sales"].map(|name| skill(name, "A body."))
}

/// Each skill with its share or its fate, then the host's own.
fn read(context: &Context, texts: &[&str]) -> String {
    let mut reader = ListingReader::default();
    reader.read(context, texts);
    let Discovery::Seen(listing) = reader.discovery() else {
        return "unreadable".into();
    };
    let shares = listing
        .description_percent
        .iter()
        .map(|(skill, percent)| format!("{skill} {percent}"));
    let fates = [
        ("missing", &listing.missing),
        ("shadowed", &listing.shadowed),
        ("other", &listing.others),
    ];
    let fates = fates
        .into_iter()
        .flat_map(|(fate, skills)| skills.iter().map(move |skill| format!("{skill} {fate}")));
    shares.chain(fates).join(", ")
}

#[test]
fn each_entry_is_ours_a_namesakes_or_anothers() {
    let context = context_on("claude-code", index_of(two_skills()), Tree::default());
    let cut = "Helps with the alpha matters, and analy…";
    for (entries, expected) in [
        (
            format!("- alpha: {ALPHA}\n- sales: {SALES}"),
            "alpha 100, sales 100",
        ),
        ("- alpha\n- sales".to_owned(), "alpha 0, sales 0"),
        (
            format!("- alpha: {cut}\n- sales: {SALES}"),
            "alpha 68, sales 100",
        ),
        (
            format!("- review: Looks.\n- sales: {SALES}"),
            "sales 100, alpha missing, review other",
        ),
        (
            format!("- alpha: Builds apps with another vendor's own API.\n- sales: {SALES}"),
            "sales 100, alpha shadowed",
        ),
        (
            format!("- other:alpha: Builds apps with an API of its own.\n- sales: {SALES}"),
            "sales 100, alpha missing, other:alpha other",
        ),
        (
            format!("* alpha = {ALPHA}\n* sales = {SALES}"),
            "unreadable",
        ),
    ] {
        assert_eq!(
            read(&context, &[&format!("Available skills:\n{entries}")]),
            expected,
            "{entries}"
        );
    }
}

#[test]
fn a_line_of_names_alone_lists_each_with_no_description() {
    let context = context_on("copilot", index_of(two_skills()), Tree::default());
    let line =
        "Additional skills available (invoke by name): alpha, one, two, three, four, five, sales";
    let listing = read(&context, &[line]);
    assert!(
        listing.starts_with("alpha 0, sales 0, five other"),
        "{listing}"
    );
}

#[test]
fn when_to_use_is_part_of_the_description_on_a_host_that_lists_it() {
    let [mut alpha, _] = two_skills();
    alpha.when_to_use = Some("Whenever an invoice has to be checked against an order.".into());
    let on_claude = context_on("claude-code", index_of([alpha.clone()]), Tree::default());
    let cut = format!("Available skills:\n- alpha: {ALPHA} - Whenever an invoice…");
    assert_eq!(read(&on_claude, &[&cut]), "alpha 69");
    let on_codex = context_on("codex", index_of([alpha]), Tree::default());
    assert_eq!(
        read(
            &on_codex,
            &[&format!("### Available skills\n- alpha: {ALPHA}")]
        ),
        "alpha 100"
    );
}

#[test]
fn a_listing_in_the_workspaces_own_file_is_not_the_hosts() {
    let quoted =
        "### Available skills\n- secret-project: Ours alone.\n- sales: What the file says of it.\n";
    let mut workspace = Tree::default();
    workspace.insert("AGENTS.md", quoted.replace('\n', "\r\n"));
    let context = context_on("codex", index_of(two_skills()), workspace);
    let hosts = format!("### Available skills\n- alpha: {ALPHA}\n");
    for texts in [[&*hosts, quoted], [quoted, &*hosts]] {
        assert_eq!(read(&context, &texts), "alpha 100, sales missing");
    }
}

#[test]
fn a_damaged_listing_never_lists_a_skill_that_it_does_not_name() {
    let context = context_on("claude-code", index_of(two_skills()), Tree::default());
    let mut lost = 0;
    for bytes in mutations(&format!(
        "Available skills:\n- alpha: {ALPHA}\n- sales: {SALES}"
    )) {
        let text = String::from_utf8_lossy(&bytes);
        let mut reader = ListingReader::default();
        reader.read(&context, &[&text]);
        let listing = reader.discovery().listing().cloned().unwrap_or_default();
        for (skill, percent) in &listing.description_percent {
            assert!(text.to_lowercase().contains(skill), "{text}");
            let description = &context.skills.collection.skills[skill].description;
            assert!(
                *percent < 100 || letters_of(&text).contains(&letters_of(description)),
                "{text}"
            );
        }
        lost += usize::from(listing.listed.len() < 2);
    }
    assert!(lost > 0);
}
