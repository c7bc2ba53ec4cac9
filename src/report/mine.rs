//! A user's own installation, by plugin: what reaches the model, and what it costs.

use std::collections::BTreeSet;

use indicatif::HumanCount;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::words::{a_few_of, printable, shortened, some_of};
use crate::collection::mine::{LeftOut, LeftOutKind};
use crate::files::text::{comma_separated, counted};
use crate::verdict::Names;

/// A file of settings is named with its keys, and may have dozens.
const LONGEST_NAME: usize = 160;

/// What one host shows its model of what the user has.
#[derive(Debug, Serialize, JsonSchema)]
pub struct InstallationView {
    pub host: String,
    /// What reports call the host at its version.
    pub target: String,
    /// Each plugin, then the user's own skills and the project's.
    pub groups: Vec<Group>,
    /// What `--with` would change.
    pub with: Option<Addition>,
    /// What no launch got.
    pub left_out: BTreeSet<LeftOut>,
    /// Says which skills could not be copied.
    #[serde(skip)]
    pub untested: Option<String>,
    /// Why every description is dropped, where the host does that by itself.
    #[serde(skip)]
    pub omission: Option<String>,
    /// The user's settings that can keep every skill from the model.
    #[serde(skip)]
    pub may_hide_all: Names,
}

/// The skills of one plugin or folder, by the names that the host has for them.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Group {
    /// A plugin's ID, `your skills` or `this project`.
    pub name: String,
    /// Listed with their whole description.
    pub described: Names,
    pub cut: Names,
    pub name_only: Names,
    /// Listed, but their files have no description that can be read.
    pub undescribed: Names,
    pub not_listed: Names,
    /// Not listed, since the host takes another of the user's skills with the same name.
    pub shadowed: Names,
    /// By the user's settings, or because the skill asks to be hidden.
    pub switched_off: Names,
    /// What its entries and its hooks add to the first request.
    pub chars: usize,
    /// The others' descriptions that a launch without this plugin had whole, and that are not now.
    /// Null where that was not tried, as when none is lost.
    pub come_back: Option<Names>,
    #[serde(skip)]
    pub how_to_disable: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Addition {
    /// Where the new skills were put, in words.
    pub installed_as: Names,
    /// The new skills that are not listed, or by name only.
    pub without_description: Names,
    /// The user's skills of whose description less arrives. Null where the launch did not finish.
    pub pushed_out: Option<Names>,
    /// The user's skills whose place a new one takes.
    pub replaces: Names,
    /// Each new skill that has the name of a skill or a command of the user's, with that one.
    pub clashes: Vec<[String; 2]>,
}

impl InstallationView {
    pub fn text(&self, is_verbose: bool) -> String {
        let count = |of: fn(&Group) -> &Names| self.groups.iter().map(|one| of(one).len()).sum();
        let [described, cut, name_only, not_listed]: [usize; 4] = [
            count(|one| &one.described),
            count(|one| &one.cut),
            count(|one| &one.name_only) + count(|one| &one.undescribed),
            count(|one| &one.not_listed) + count(|one| &one.shadowed),
        ];
        let listed = described + cut + name_only;
        let mut lines = vec![format!(
            "On {}, the model sees {listed} of your {}, {described} with the whole description.",
            self.target,
            counted(listed + not_listed, "skill"),
        )];
        if listed == 0 && !self.may_hide_all.is_empty() {
            lines.push(format!(
                "  You have set {}, which can keep every skill from the model. Try without it.",
                comma_separated(&self.may_hide_all)
            ));
        }
        for group in &self.groups {
            lines.extend(group.lines(is_verbose));
        }
        lines.extend(self.untested.iter().map(|text| format!("  {text}")));
        lines.extend(self.next_step());
        lines.extend(self.with.iter().flat_map(|with| with.lines(is_verbose)));
        let mut lines = lines.iter().map(|line| printable(line));
        lines.join("\n") + "\n\n"
    }

    /// Names the plugin whose absence brings back the most.
    fn next_step(&self) -> Option<String> {
        if let Some(omission) = &self.omission {
            return Some(format!("  Next: {omission}."));
        }
        let gains = self.groups.iter().filter_map(|group| {
            Some((
                group.come_back.as_ref()?.len(),
                group.how_to_disable.as_ref()?,
            ))
        });
        let (gain, how) = gains.max_by_key(|(gain, _)| *gain)?;
        (gain > 0).then(|| format!("  Next: disable a plugin that you can spare, as with {how}."))
    }
}

impl Group {
    fn lines(&self, is_verbose: bool) -> Vec<String> {
        let kinds = [
            (&self.described, "described"),
            (&self.cut, "cut"),
            (&self.name_only, "by name only"),
            (&self.undescribed, "with no `description` in SKILL.md"),
            (&self.not_listed, "not listed"),
            (&self.shadowed, "shadowed"),
            (&self.switched_off, "switched off or hidden"),
        ];
        let present = kinds.iter().filter(|(skills, _)| !skills.is_empty());
        let counts = present
            .clone()
            .map(|(skills, what)| format!("{} {what}", skills.len()));
        let chars = format!("{} characters", HumanCount(self.chars as u64));
        let mut lines = vec![format!(
            "  {}: {}",
            self.name,
            comma_separated(counts.chain([chars]))
        )];
        for (skills, what) in present.filter(|(_, what)| is_verbose || *what != "described") {
            lines.push(format!("    {what}: {}", named(*skills, is_verbose)));
        }
        if !self.shadowed.is_empty() {
            lines.push(
                "    the host takes your other skill of that name; rename one of the two".into(),
            );
        }
        match &self.come_back {
            Some(back) if back.is_empty() => {
                lines.push("    disabling it brings no description back".into())
            }
            Some(back) => lines.push(format!(
                "    disabling it brings back {}: {}",
                counted(back.len(), "description"),
                named(back, is_verbose)
            )),
            None => {}
        }
        lines
    }
}

impl Addition {
    fn lines(&self, is_verbose: bool) -> Vec<String> {
        let pushed_out = match &self.pushed_out {
            None => "It is unknown what --with would push out: its launch did not finish. Try again with \
                     a longer --timeout.".into(),
            Some(lost) if lost.is_empty() => "Installing --with pushes out no description.".into(),
            Some(lost) => format!(
                "Installing --with pushes out {}: {}.",
                counted(lost.len(), "description"),
                comma_separated(lost)
            ),
        };
        let pairs = self
            .clashes
            .iter()
            .map(|[new, old]| format!("its {new} with your {old}"));
        let clashes = if self.clashes.is_empty() {
            "No name would clash.".to_owned()
        } else {
            format!(
                "These names would clash: {}. Rename or remove one of each pair.",
                named(pairs, is_verbose)
            )
        };
        let place = comma_separated(&self.installed_as);
        let mut lines = vec![
            format!("  --with was installed {place}."),
            format!("  {pushed_out}"),
        ];
        if !self.replaces.is_empty() {
            let names = named(&self.replaces, is_verbose);
            lines.push(format!(
                "  It replaces these, which the model would no longer see: {names}."
            ));
        }
        if !self.without_description.is_empty() {
            let names = named(&self.without_description, is_verbose);
            lines.push(format!(
                "  Of its own skills, these get no description: {names}."
            ));
        }
        lines.push(format!("  {clashes}"));
        lines
    }
}

fn named<T: std::fmt::Display>(names: impl IntoIterator<Item = T>, is_verbose: bool) -> String {
    if is_verbose {
        comma_separated(names)
    } else {
        some_of(names)
    }
}

/// Says what a host's launches go without. `None` where they get everything.
pub fn left_out_in_words(title: &str, all: &BTreeSet<LeftOut>, is_verbose: bool) -> Option<String> {
    let shown = all
        .iter()
        .filter(|one| is_verbose || one.kind != LeftOutKind::State);
    let by_kind = shown.chunk_by(|one| one.kind);
    let lines = by_kind.into_iter().map(|(kind, some)| {
        let names = some.map(|one| &one.name);
        let names = match kind {
            _ if is_verbose => comma_separated(names),
            LeftOutKind::Secret | LeftOutKind::File | LeftOutKind::Plugin => some_of(names),
            _ => a_few_of(names.map(|name| shortened(name, LONGEST_NAME))),
        };
        format!("  {kind}: {}", printable(&names))
    });
    let lines: Vec<_> = lines.collect();
    (!lines.is_empty()).then(|| format!("Not carried over for {title}:\n{}", lines.join("\n")))
}
