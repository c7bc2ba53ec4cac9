//! Fitting the listing: launches of one request each, on copies, that show how short the
//! descriptions have to be, whether the budget is what loses them, and what a smaller budget leaves.

use std::sync::Arc;

use serde_json::Value;
use tokio::task::block_in_place;

use super::captured;
use super::control::target_with;
use crate::checks::{self, LaunchCapture};
use crate::collection::skill::{Quirk, Skill};
use crate::evidence::{SkillIndex, uncut_description};
use crate::facts::Facts;
use crate::gateway::script::Script;
use crate::host::Host;
use crate::stats::fitting::{LengthSearch, SHORTEST, length_for};
use crate::trial::target::Target;
use crate::trial::{self, TrialContext, TrialKind};
use crate::verdict::Names;
use crate::verdict::cause::{Causes, LossCause};
use crate::verdict::codes::Layout;
use crate::verdict::coverage::PartKind;
use crate::verdict::evidence::Listing;
use crate::verdict::listing_fit::{Fit, PartCost, SmallerBudget};
use crate::verdict::receipt::Observation;

/// What one launch listed, and what each part cost in it.
pub struct MeasuredListing {
    pub listing: Listing,
    pub costs: Vec<PartCost>,
    /// The characters of the commands' descriptions that did not arrive whole.
    lost_command_chars: usize,
}

/// What the search for a length has seen.
pub struct Fitting {
    pub fit: Fit,
    /// The lost skills that arrived unchanged once others were shorter.
    came_back: Names,
    /// Where no length would do: the skills that were lost at the shortest.
    still_lost: Names,
    /// The skills that lose their description for how it is written, whatever room there is.
    miswritten: Names,
    /// All arrive once those are fixed, so no length is the remedy.
    needs_no_cut: bool,
}

/// What a launch says of the budget as the cause of a loss.
enum Proof {
    Proven,
    /// These skills are lost for another reason.
    Contradicted(Names),
    Open,
}

/// Adds the costs and the fit to the observation of `discover`, whose first launch is `first`.
pub async fn measure(
    context: &Arc<TrialContext>,
    target: &Arc<Target>,
    (first, claims): (&LaunchCapture, &Facts),
    observation: &mut Observation,
) {
    let Some(listing) = observation.evidence.discovery.listing().cloned() else {
        return;
    };
    let costs = block_in_place(|| checks::costs_in(first, &target.set_up));
    let as_is = MeasuredListing {
        listing,
        costs,
        lost_command_chars: block_in_place(|| checks::lost_command_chars(first, &target.set_up)),
    };
    let turned_off = checks::turned_off(&target.host, &target.set_up, claims).into_iter();
    let turned_off = turned_off.filter(|subject| subject.kind == PartKind::Skill);
    let turned_off: Names = turned_off.map(|subject| subject.name).collect();
    let lost = &over_budget(&observation.causes) - &turned_off;
    if !lost.is_empty() {
        // A skill that is missing for another reason is no matter of length.
        let wanted = &(&as_is.listing.listed | &lost) - &turned_off;
        let fitting = find_length(context, target, &as_is, &wanted).await;
        // To cut descriptions is advice for their author, whom a user of plugins is not.
        let is_advice = target.set_up.installed().is_none() && !fitting.needs_no_cut;
        observation.listing_fit.fit = is_advice.then_some(fitting.fit);
        let lost = &lost - &fitting.miswritten;
        let proof = prove(context, target, &as_is.listing, &lost, &fitting).await;
        record(
            Proof::Contradicted(fitting.miswritten),
            &mut observation.causes,
        );
        record(proof, &mut observation.causes);
    }
    let model = observation.model_named.as_deref();
    observation.listing_fit.smaller_budget =
        on_smaller_budget(context, target, &as_is.listing, model).await;
    observation.listing_fit.costs = as_is.costs;
}

/// Launches the target with these copies in place of its skills. `None` where no listing was seen.
pub async fn list_with(
    context: &Arc<TrialContext>,
    target: &Arc<Target>,
    edited: Vec<Skill>,
) -> Option<MeasuredListing> {
    list_in(context, target, checks::listing_with(&edited), edited).await
}

/// The same for any check of one request. `edited` are the skills that it has edits for.
pub async fn list_in(
    context: &Arc<TrialContext>,
    target: &Arc<Target>,
    check: checks::Check,
    edited: Vec<Skill>,
) -> Option<MeasuredListing> {
    let check = TrialKind::Check(Arc::new(check));
    // Without a capture the hooks are obeyed, and one might block the prompt.
    let mut trial = captured::trial(target, check, Script::default());
    if !edited.is_empty() {
        let mut collection = target.set_up.collection().clone();
        let by_id = edited.into_iter().map(|skill| (skill.id.clone(), skill));
        collection.skills.extend(by_id);
        trial.skills = Arc::new(block_in_place(|| SkillIndex::new(collection.into(), [])));
    }
    let result = trial::run(context, target, trial).await;
    let capture = result.capture?;
    Some(MeasuredListing {
        listing: result.observation.evidence.discovery.listing()?.clone(),
        costs: block_in_place(|| checks::costs_in(&capture, &target.set_up)),
        lost_command_chars: block_in_place(|| checks::lost_command_chars(&capture, &target.set_up)),
    })
}

/// Finds the length to which descriptions have to be cut for all the `wanted` to arrive whole,
/// and those of the commands that share the listing. `as_is` is a launch in which some did not.
///
/// A cut also rescues a description that is lost for what it says or for how it is written, and the
/// search would then end below that one's length. So such a description is tried as plain text of
/// the same length, which takes the room that it will need once it is fixed.
pub async fn find_length(
    context: &Arc<TrialContext>,
    target: &Arc<Target>,
    as_is: &MeasuredListing,
    wanted: &Names,
) -> Fitting {
    let mut search = FitSearch::new(context, target, as_is, wanted);
    let fit = search.run().await.unwrap_or(Fit::Unknown);
    Fitting {
        fit,
        came_back: &search.came_back - &search.miswritten,
        still_lost: search.too_long.lost,
        miswritten: search.miswritten,
        needs_no_cut: search.needs_no_cut,
    }
}

/// A length that was tried, and the wanted skills whose descriptions did not arrive whole at it.
struct Loss {
    length: usize,
    lost: Names,
}

/// Each method that launches returns `None` where a launch did not finish.
struct FitSearch<'a> {
    context: &'a Arc<TrialContext>,
    target: &'a Arc<Target>,
    as_is: &'a MeasuredListing,
    wanted: Names,
    /// The skills that share the listing, and the length of each one's description.
    offered: Vec<&'a Skill>,
    lengths: Vec<usize>,
    /// The skills that lose their description whatever room there is. They are tried as plain text.
    miswritten: Names,
    came_back: Names,
    /// The least length that was seen not to fit.
    too_long: Loss,
    needs_no_cut: bool,
}

impl<'a> FitSearch<'a> {
    fn new(
        context: &'a Arc<TrialContext>,
        target: &'a Arc<Target>,
        as_is: &'a MeasuredListing,
        wanted: &Names,
    ) -> Self {
        let (host, skills) = (&*target.host, &target.set_up.collection().skills);
        let offered = wanted | &as_is.listing.listed;
        let offered: Vec<_> = offered.iter().map(|id| &skills[id]).collect();
        let lengths: Vec<_> = offered.iter().map(|one| length_of(host, one)).collect();
        let mut wanted = wanted.clone();
        wanted.retain(|id| can_be_fixed(host, &skills[id]));
        let lost = &wanted - &whole_in(&as_is.listing);
        let has_known_cause = |id: &&String| {
            let mut quirks = host.skills.cuts.union(&host.skills.drops);
            quirks.any(|quirk| !quirk.is_limit() && skills[*id].quirks.contains(quirk))
        };
        let length = lengths.iter().copied().max().unwrap_or_default();
        Self {
            context,
            target,
            as_is,
            wanted,
            offered,
            lengths,
            miswritten: lost.iter().filter(has_known_cause).cloned().collect(),
            came_back: Names::new(),
            too_long: Loss { length, lost },
            needs_no_cut: false,
        }
    }

    async fn run(&mut self) -> Option<Fit> {
        let longest = self.too_long.length;
        loop {
            if !self.miswritten.is_empty() || self.too_long.lost.is_empty() {
                let (listed, lost) = self.launch(|_| longest, &self.miswritten).await?;
                self.needs_no_cut = lost.is_empty() && listed.lost_command_chars == 0;
                self.too_long = Loss {
                    length: longest,
                    lost,
                };
                if self.needs_no_cut {
                    return Some(Fit::Never);
                }
            }
            let found = self.narrow().await?;
            let more = self.miswritten_at_limit().await?;
            if more.is_empty() {
                return Some(match found {
                    Some(length) => Fit::At(length),
                    None if self.too_long.lost.is_empty() => Fit::CommandsTooLong,
                    None => Fit::Never,
                });
            }
            self.miswritten.extend(more);
        }
    }

    /// Lowers `too_long` until a length close below it fits, and returns that one if there is one.
    async fn narrow(&mut self) -> Option<Option<usize>> {
        let (as_is, count) = (self.as_is, self.lengths.len());
        let estimate = length_for(room_in(as_is, count), &self.lengths);
        let lost_as_is = &self.wanted - &whole_in(&as_is.listing);
        let mut search = LengthSearch::new(self.too_long.length, estimate);
        while let Some(length) = search.next_length() {
            let (listed, lost) = self.launch(|_| length, &self.miswritten).await?;
            let unchanged = self.offered.iter().zip(&self.lengths);
            let unchanged = unchanged.filter(|(_, whole)| **whole <= length);
            let unchanged = unchanged.map(|(skill, _)| skill.id.clone()).collect();
            self.came_back.extend(&(&lost_as_is - &lost) & &unchanged);
            tracing::debug!(length, lost = lost.len(), "tried a length");
            let fits = lost.is_empty() && listed.lost_command_chars == 0;
            let room = if fits {
                // What the descriptions took, and what is left of a full listing.
                let taken: usize = self.lengths.iter().map(|whole| length.min(*whole)).sum();
                let left = as_is.listing.own_chars;
                taken + left.saturating_sub(listed.listing.own_chars)
            } else {
                self.too_long = Loss { length, lost };
                room_in(&listed, count)
            };
            search.record(length, fits, length_for(room, &self.lengths));
        }
        Some(search.found())
    }

    /// Of the skills that are lost at `too_long`: those that arrive there as plain text, and as
    /// they are written do not, however much room the others leave.
    async fn miswritten_at_limit(&self) -> Option<Names> {
        let Loss { length, lost } = &self.too_long;
        let mut suspects = lost - &self.miswritten;
        if !suspects.is_empty() {
            let plain = &suspects | &self.miswritten;
            suspects = &suspects - &self.launch(|_| *length, &plain).await?.1;
        }
        if !suspects.is_empty() {
            let with_room = |skill: &Skill| {
                if suspects.contains(&skill.id) {
                    *length
                } else {
                    SHORTEST
                }
            };
            suspects = &suspects & &self.launch(with_room, &self.miswritten).await?.1;
        }
        Some(suspects)
    }

    /// Launches with each description cut to its `length`, and those of `plain` as plain text.
    /// Returns the listing, and the wanted skills that are not whole in it.
    async fn launch(
        &self,
        length: impl Fn(&Skill) -> usize,
        plain: &Names,
    ) -> Option<(MeasuredListing, Names)> {
        let host = &*self.target.host;
        let copies = self.offered.iter().filter_map(|skill| {
            let cut = cut_to(length(skill), host, skill);
            if plain.contains(&skill.id) {
                Some(as_plain_text(cut.as_ref().unwrap_or(skill)))
            } else {
                cut
            }
        });
        let listed = list_with(self.context, self.target, copies.collect()).await?;
        let lost = &self.wanted - &whole_in(&listed.listing);
        Some((listed, lost))
    }
}

/// Whether any other description would arrive in this skill's file.
fn can_be_fixed(host: &Host, skill: &Skill) -> bool {
    let mut plain = as_plain_text(skill);
    // The fence may be in another field.
    let has_fence = |value: &Value| value.to_string().contains("---");
    if plain.front_matter.values().any(has_fence) {
        plain.quirks.insert(Quirk::InnerFence);
    }
    let ends_early = [&plain.quirks, &host.skills.cuts]
        .iter()
        .all(|set| set.contains(&Quirk::InnerFence));
    !ends_early && !skill.quirks.contains(&Quirk::Unreadable)
}

/// A copy of a skill whose listed text is as long, on one line, and has no markup.
fn as_plain_text(skill: &Skill) -> Skill {
    let plain = |text: &str| -> String {
        let letter = |one: char| match one {
            _ if one.is_whitespace() => ' ',
            _ if one.is_ascii() && !one.is_ascii_alphanumeric() => 'x',
            _ => one,
        };
        text.chars().map(letter).collect()
    };
    let mut copy = skill.clone();
    copy.describe(&plain(&skill.written_description));
    if let Some(more) = &skill.when_to_use {
        copy.set_when_to_use(&plain(more));
    }
    copy
}

/// A copy of a skill whose listed text is cut to this many characters. `None` where it is no longer.
pub fn cut_to(length: usize, host: &Host, skill: &Skill) -> Option<Skill> {
    if length_of(host, skill) <= length {
        return None;
    }
    let start = |text: &str, length| String::from_iter(text.chars().take(length));
    let description = start(&skill.written_description, length);
    let mut copy = skill.clone();
    copy.describe(description.trim_end());
    if let Some(more) = &skill.when_to_use
        && host.skills.lists_when_to_use
    {
        // It follows the description, after a space.
        let left = length.saturating_sub(description.chars().count() + 1);
        copy.set_when_to_use(start(more, left).trim_end());
    }
    Some(copy)
}

fn length_of(host: &Host, skill: &Skill) -> usize {
    uncut_description(host, skill).chars().count()
}

fn percent_in(listing: &Listing, skill: &str) -> Option<usize> {
    listing
        .description_percent
        .get(skill)
        .copied()
        .map(usize::from)
}

/// The skills that have their whole description in a listing.
pub fn whole_in(listing: &Listing) -> Names {
    let listed = listing.listed.iter();
    let whole = listed.filter(|skill| percent_in(listing, skill) == Some(100));
    whole.cloned().collect()
}

/// About how many characters a full listing has for the descriptions of `count` skills: all that
/// their entries took, less the name, path and markup that each needs around a description,
/// and less what the commands still lack.
fn room_in(measured: &MeasuredListing, count: usize) -> usize {
    let MeasuredListing {
        listing,
        costs,
        lost_command_chars,
    } = measured;
    let around = costs.iter().filter_map(|cost| {
        let percent = percent_in(listing, &cost.name).filter(|percent| *percent > 0)?;
        let shown = cost.description_chars? * percent / 100;
        Some(cost.chars.saturating_sub(shown))
    });
    let around: Vec<_> = around.collect();
    let all_around = (around.iter().sum::<usize>() * count).checked_div(around.len());
    all_around.map_or(0, |all_around| {
        listing
            .own_chars
            .saturating_sub(all_around + lost_command_chars)
    })
}

/// The skills whose loss is put down to the budget.
fn over_budget(causes: &Causes) -> Names {
    let of_budget = causes
        .iter()
        .filter(|(cause, _)| matches!(cause, LossCause::Budget { .. }));
    of_budget.flat_map(|(_, skills)| skills).cloned().collect()
}

/// The budget is proven where a lost description arrives unchanged once the others make room. That
/// a cut one arrives proves nothing, since a host may have a limit for each.
async fn prove(
    context: &Arc<TrialContext>,
    target: &Arc<Target>,
    as_is: &Listing,
    lost: &Names,
    fitting: &Fitting,
) -> Proof {
    let suspects = match fitting.fit {
        _ if fitting.needs_no_cut => return Proof::Contradicted(lost.clone()),
        Fit::Unknown => return Proof::Open,
        Fit::At(_) | Fit::CommandsTooLong if !fitting.came_back.is_empty() => return Proof::Proven,
        Fit::At(_) | Fit::CommandsTooLong => lost,
        // The repository's own settings may be the cause, and a skill alone would go without them.
        Fit::Never
            if target.variant.layout == Layout::InPlace || target.set_up.installed().is_some() =>
        {
            return Proof::Open;
        }
        Fit::Never => &fitting.still_lost,
    };
    let (host, collection) = (&*target.host, target.set_up.collection());
    let skills = suspects.intersection(lost).map(|id| &collection.skills[id]);
    let Some(shortest) = skills.min_by_key(|skill| length_of(host, skill)) else {
        return Proof::Open;
    };
    let only = collection.with_only(vec![shortest.clone()], Vec::new());
    let Ok(alone) = block_in_place(|| target_with(only, target)) else {
        return Proof::Open;
    };
    let Some(alone) = list_with(context, &Arc::new(alone), Vec::new()).await else {
        return Proof::Open;
    };
    let shown = |id: &String| {
        length_of(host, &collection.skills[id]) * percent_in(as_is, id).unwrap_or_default() / 100
    };
    // The listing had room for this description, so its loss even alone is not for want of room.
    let had_room = as_is.listed.iter().map(shown).sum::<usize>() >= length_of(host, shortest);
    if percent_in(&alone.listing, &shortest.id) > percent_in(as_is, &shortest.id) {
        Proof::Proven
    } else if had_room {
        Proof::Contradicted(suspects.clone())
    } else {
        // The host's own skills may take up the whole budget.
        Proof::Open
    }
}

fn record(proof: Proof, causes: &mut Causes) {
    for (mut cause, mut skills) in std::mem::take(causes) {
        if let LossCause::Budget { proven, .. } = &mut cause {
            match &proof {
                Proof::Proven => *proven = true,
                Proof::Contradicted(others) => skills = &skills - others,
                Proof::Open => {}
            }
        }
        if !skills.is_empty() {
            causes.insert(cause, skills);
        }
    }
}

/// What the host shows a model with its smaller budget. `None` where the user has named a model,
/// where `model` is that one already, where the listing is well within that budget, and where it has
/// no whole description to lose.
async fn on_smaller_budget(
    context: &Arc<TrialContext>,
    target: &Target,
    as_is: &Listing,
    model: Option<&str>,
) -> Option<SmallerBudget> {
    let smaller = target.host.skills.smaller_budget.as_ref()?;
    // The host's own skills differ a little from model to model.
    let is_well_within = as_is.chars * 10 < smaller.chars * 9;
    let is_that_model = model.is_some_and(|model| model.starts_with(&smaller.model));
    if target.variant.model_asked.is_some()
        || is_that_model
        || is_well_within
        || whole_in(as_is).is_empty()
    {
        return None;
    }
    let mut other = target.clone();
    other.variant.model_asked = Some(smaller.model.clone());
    let MeasuredListing { listing, .. } = list_with(context, &Arc::new(other), Vec::new()).await?;
    Some(SmallerBudget {
        model: smaller.model.clone(),
        skills: listing.listed.len() + listing.missing.len() + listing.shadowed.len(),
        whole_descriptions: whole_in(&listing).len(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::catalog::Catalog;

    #[test]
    fn a_cut_counts_characters_and_takes_when_to_use_first_where_that_is_listed() {
        let mut skill = Skill {
            file: "tides/SKILL.md".into(),
            written_description: "Gezeiten für Häfen".into(),
            when_to_use: Some("Before sailing".into()),
            ..Skill::default()
        };
        let text = "---\ndescription: Gezeiten für Häfen\nwhen_to_use: Before sailing\n---\nBody";
        skill.files.insert("SKILL.md", text);
        let catalog = Catalog::load(&[]).unwrap();
        let cut = |host: &str, length| {
            let (host, _) = catalog.0[host].at("9.0.0").unwrap();
            cut_to(length, &host, &skill).map(|copy| copy.text().into_owned())
        };
        let file = |description: &str, more: &str| {
            Some(format!(
                "---\ndescription: \"{description}\"\nwhen_to_use: {more}\n---\nBody"
            ))
        };
        assert_eq!(cut("claude-code", 33), None);
        assert_eq!(
            cut("claude-code", 25),
            file("Gezeiten für Häfen", "\"Before\"")
        );
        assert_eq!(cut("claude-code", 13), file("Gezeiten für", "\"\""));
        assert_eq!(cut("codex", 18), None);
        assert_eq!(cut("codex", 13), file("Gezeiten für", "Before sailing"));
    }
}
