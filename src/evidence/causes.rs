//! Why a host may have lost a skill or its description. This explains, and settles nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::context::Context;
use crate::collection::skill::{Quirk, Skill};
use crate::files::text::line_at;
use crate::transcript::mask::public_line;
use crate::verdict::cause::{Causes, LossCause};
use crate::verdict::evidence::{Discovery, Listing};

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\$\{?\w+\}?").expect("a fixed pattern"));
/// How many descriptions a receipt names as the largest.
const LARGEST_NAMED: usize = 3;

/// What the host has said by itself.
pub struct HostRemarks<'a> {
    pub warnings: &'a BTreeSet<String>,
    pub refused_install: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum LossKind<'a> {
    /// The skill lies in the first folder, and the host looks in the second.
    UnreadRoot(&'a [String; 2]),
    /// The host said this as it refused the plugin.
    RefusedInstall(&'a str),
    /// The host has installed the plugin without it.
    NotInstalled,
    /// Something in the skill's own file.
    Quirk(Quirk),
    /// The host leaves every description out.
    Omission,
    /// The listing was too long for the host.
    Budget,
}

/// Each likely cause, and the skills that had it.
pub fn of_losses(context: &Context, discovery: &Discovery, remarks: &HostRemarks) -> Causes {
    let Some(listing) = discovery.listing() else {
        return BTreeMap::new();
    };
    let is_omitting = is_omitting(context, listing);
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for skill in context.skills.collection.skills.values() {
        let cause = if listing.missing.contains(&skill.id) {
            cause_of_absence(context, skill, remarks)
        } else {
            cause_of_cut(context, skill, listing, is_omitting)
        };
        if let Some(cause) = cause {
            by_cause.entry(cause).or_default().push(skill);
        }
    }
    let mut causes = BTreeMap::new();
    for (cause, skills) in by_cause {
        let code = match cause {
            LossKind::UnreadRoot([root, read]) => Some(LossCause::UnreadRoot {
                host: context.host.title.clone(),
                root: root.clone(),
                read: read.clone(),
            }),
            LossKind::RefusedInstall(said) => Some(LossCause::RefusedInstall { said: said.into() }),
            LossKind::NotInstalled => Some(LossCause::NotInstalled {
                host: context.host.title.clone(),
            }),
            LossKind::Quirk(quirk) => Some(LossCause::Quirk {
                quirk: quirk.to_string(),
            }),
            LossKind::Omission => {
                let omission = context.host.skills.omission.as_ref();
                let note = omission.map(|omission| omission.cause.clone());
                Some(LossCause::Omission { note })
            }
            LossKind::Budget => over_budget(context, listing, &skills, remarks.warnings),
        };
        if let Some(code) = code {
            causes.insert(code, skills.iter().map(|skill| skill.id.clone()).collect());
        }
    }
    causes
}

/// Why a skill that was asked for did not load, going by the host's `answer` to the call.
pub fn of_failed_load(context: &Context, id: &str, answer: &str) -> Option<LossCause> {
    let skill = context.skills.collection.skills.get(id)?;
    // A host fills in arguments and variables before it quotes the command.
    let is_quoted = |command: &&str| {
        let mut pieces = VARIABLE
            .split(command)
            .map(str::trim)
            .filter(|piece| !piece.is_empty())
            .peekable();
        pieces.peek().is_some() && pieces.all(|piece| answer.contains(piece))
    };
    let Some(command) = skill.inline_commands().find(is_quoted) else {
        let private = [&skill.body, &skill.description].into_iter();
        let private = private.chain(&context.case_text.prompts);
        let said = public_line(answer.lines().next()?, &[], private.map(String::as_bytes));
        return Some(LossCause::LoadRefused { said });
    };
    let text = skill.text();
    let at = text.find(&format!("!`{command}")).or(text.find(command))?;
    Some(LossCause::InlineCommand {
        file: skill.file.display().to_string(),
        line: line_at(&text, at),
    })
}

/// The skills whose descriptions take up the most of a listing, each with its characters. Only
/// `discover` says so.
pub fn largest_descriptions(context: &Context) -> BTreeMap<String, usize> {
    if !context.asks_for_every_skill {
        return BTreeMap::new();
    }
    let skills = context.skills.collection.skills.values();
    let offered = skills.filter(|skill| !context.host.hides(skill));
    let sizes = offered.map(|skill| {
        let description = super::listing::uncut_description(&context.host, skill);
        (skill.id.clone(), description.chars().count())
    });
    sizes
        .k_largest_by_key(LARGEST_NAMED, |(_, chars)| *chars)
        .collect()
}

/// Whether the host leaves descriptions out by itself, going by its settings and by what it sent.
fn is_omitting(context: &Context, listing: &Listing) -> bool {
    let Some(omission) = &context.host.skills.omission else {
        return false;
    };
    let setting = context
        .settings
        .as_ref()
        .and_then(|settings| settings.pointer(&omission.setting));
    setting != Some(&false.into())
        && listing
            .description_percent
            .values()
            .all(|percent| *percent == 0)
}

fn cause_of_absence<'a>(
    context: &'a Context,
    skill: &Skill,
    remarks: &HostRemarks<'a>,
) -> Option<LossKind<'a>> {
    if let Some(root) = context.placement.unread_roots.get(&skill.id) {
        return Some(LossKind::UnreadRoot(root));
    }
    if let Some(said) = remarks.refused_install {
        return Some(LossKind::RefusedInstall(said));
    }
    if context.placement.not_installed.contains(&skill.id) {
        return Some(LossKind::NotInstalled);
    }
    match context.host.skills.drops.intersection(&skill.quirks).next() {
        Some(quirk) => Some(LossKind::Quirk(*quirk)),
        None if remarks.warnings.is_empty() => None,
        None => Some(LossKind::Budget),
    }
}

fn cause_of_cut(
    context: &Context,
    skill: &Skill,
    listing: &Listing,
    is_omitting: bool,
) -> Option<LossKind<'static>> {
    let percent = *listing.description_percent.get(&skill.id)?;
    let whole = super::listing::uncut_description(&context.host, skill);
    let explains_it = |quirk: &&Quirk| match quirk {
        Quirk::BlockDescription | Quirk::InnerFence => true,
        // No other takes away a whole description, and no limit cuts far below itself.
        _ => percent > 0 && percent >= quirk.least_percent_shown(whole.chars().count()),
    };
    let mut cutting = context.host.skills.cuts.intersection(&skill.quirks);
    match percent {
        100.. => None,
        0 if is_omitting => Some(LossKind::Omission),
        _ if skill.quirks.contains(&Quirk::Unreadable) => Some(LossKind::Quirk(Quirk::Unreadable)),
        _ => Some(
            cutting
                .find(explains_it)
                .map_or(LossKind::Budget, |quirk| LossKind::Quirk(*quirk)),
        ),
    }
}

/// Whether a length reaches a limit, give or take the markup that is not counted.
fn is_near(chars: usize, limit: usize) -> bool {
    chars * 10 >= limit * 9
}

/// By how much these skills went over the host's budget, if it has one, and what the host said of
/// that. `None` where nothing shows that the listing came near it.
fn over_budget(
    context: &Context,
    listing: &Listing,
    skills: &[&Skill],
    warnings: &BTreeSet<String>,
) -> Option<LossCause> {
    let mut lost_chars = 0;
    for skill in skills {
        let percent = listing
            .description_percent
            .get(&skill.id)
            .map_or(0, |percent| u64::from(*percent));
        let whole_description = super::listing::uncut_description(&context.host, skill);
        lost_chars += whole_description.chars().count() as u64 * (100 - percent) / 100;
    }
    let budget = context.host.skills.budget.as_ref()?;
    let least = context.host.skills.least_budget_chars.unwrap_or_default();
    if warnings.is_empty() && !is_near(listing.chars + lost_chars as usize, least) {
        return None;
    }
    let private = context.case_text.texts().map(str::as_bytes);
    Some(LossCause::Budget {
        listing_chars: listing.chars as u64,
        lost_chars,
        proven: false,
        said: (!warnings.is_empty()).then(|| public_line(&warnings.iter().join(" "), &[], private)),
        note: Some(budget.clone()),
    })
}
