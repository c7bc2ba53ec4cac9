//! What `probe` has found: for each prompt and host, which skills the model loaded.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use crate::files::text::comma_separated;
use crate::report::terminal;
use crate::report::view::CaseOnHostView;
use crate::report::words::{mark, printable, shortened, some_of, spending};
use crate::verdict::Names;
use crate::verdict::codes::{Outcome, Reason};
use crate::verdict::variant::CaseOnHostKey;
use crate::workflows::CommandResult;
use crate::workflows::report::RunResult;

/// How much of a prompt heads its results.
const PROMPT_CHARS: usize = 100;

#[derive(Serialize, JsonSchema)]
pub struct ProbeResult {
    /// The skills that share the most words with the first prompt.
    ranker_guess: Vec<String>,
    /// In the order in which they were given.
    prompts: Vec<ProbedPrompt>,
    #[serde(flatten)]
    run: RunResult,
    /// The start of the model's answer in each case. It is content, so only the terminal gets it.
    #[serde(skip)]
    first_words: BTreeMap<CaseOnHostKey, String>,
    /// What to call the neighbours' skills and the user's commands, by their names.
    #[serde(skip)]
    users_parts: BTreeMap<String, &'static str>,
    /// The IDs of the skills that `--describe` names.
    #[serde(skip)]
    described: Names,
    /// The skills are those of the user's own installation.
    #[serde(skip)]
    is_mine: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct ProbedPrompt {
    /// The `case` in its results and its receipts.
    pub case: String,
    /// The skills that share the most words with it.
    pub ranker_guess: Vec<String>,
    #[serde(skip)]
    pub text: String,
}

impl ProbeResult {
    pub fn new(
        prompts: Vec<ProbedPrompt>,
        run: RunResult,
        first_words: BTreeMap<CaseOnHostKey, String>,
        users_parts: BTreeMap<String, &'static str>,
        described: Names,
        is_mine: bool,
    ) -> Self {
        Self {
            ranker_guess: prompts[0].ranker_guess.clone(),
            prompts,
            run,
            first_words,
            users_parts,
            described,
            is_mine,
        }
    }

    /// The cases that had a description of `--describe`.
    fn described_cases(&self) -> impl Iterator<Item = &CaseOnHostView> {
        self.run
            .view
            .cases_on_hosts
            .iter()
            .filter(|case| case.key.variant.has_new_description())
    }

    /// The skills whose new description never reached the model in this case.
    fn untried_descriptions(&self, case_on_host: &CaseOnHostView) -> Names {
        &self.described & &case_on_host.without_description
    }

    /// A sentence for each host that kept a new description from the model.
    fn untried_in_words(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for case_on_host in self.described_cases() {
            let untried = self.untried_descriptions(case_on_host);
            if !untried.is_empty() {
                sentences.push(format!(
                    "{}@{} showed the model no description of {}, so the new one was not tried, \
                     and any difference is chance. `skill-canary discover` says why.",
                    case_on_host.counts.host,
                    case_on_host.counts.host_version,
                    comma_separated(untried)
                ));
            }
        }
        sentences.into_iter().unique().collect()
    }

    /// A sentence for each host that answered without some of the skills.
    fn unlisted_in_words(&self) -> Vec<String> {
        let cases = self.run.view.cases_on_hosts.iter();
        let answered = cases
            .filter(|case| case.counts.outcome == Outcome::Passed && !case.unlisted.is_empty());
        let sentences = answered.map(|case| {
            let mine = if self.is_mine { " --mine" } else { "" };
            format!(
                "{}@{} does not list {}, so the model chose among the other skills. \
                 `skill-canary discover{mine}` says why.",
                case.counts.host,
                case.counts.host_version,
                some_of(&case.unlisted)
            )
        });
        sentences.unique().collect()
    }

    fn prompt_in_words(&self, prompt: &ProbedPrompt, cases_on_hosts: &[&CaseOnHostView]) -> String {
        let line = prompt.text.split_whitespace().join(" ");
        let start = shortened(&line, PROMPT_CHARS);
        let mut text = format!("\"{}\" [{}]\n", printable(&start), prompt.case);
        for case_on_host in cases_on_hosts {
            text += &format!("  {}\n", printable(&self.case_in_words(case_on_host)));
            if let Some(words) = self.first_words.get(&case_on_host.key) {
                let words = words.split_whitespace().join(" ");
                text += &format!("    the model began: {}\n", printable(&words));
            }
        }
        let mut guess = comma_separated(&prompt.ranker_guess);
        if guess.is_empty() {
            guess = "no skill shares a word with it".into();
        }
        text + &format!("  A guess from words alone: {guess}\n")
    }

    /// "✓ codex@1.0.0: pdf in 2 of 3, no skill in 1 of 3 [no_verifier]".
    fn case_in_words(&self, case_on_host: &CaseOnHostView) -> String {
        let counts = &case_on_host.counts;
        let mut loads: Vec<_> = case_on_host.loads.clone().into_iter().collect();
        for (skill, trials) in &case_on_host.other_loads {
            let whose = self.users_parts.get(skill).unwrap_or(&"the host's own");
            loads.push((format!("{whose} {skill}"), *trials));
        }
        loads.push(("no skill".to_owned(), case_on_host.no_load_at_all));
        loads.push(("unknown".to_owned(), counts.undecided));
        loads.retain(|(_, trials)| *trials > 0);
        loads.sort_by_key(|(_, trials)| Reverse(*trials));
        let loads = loads
            .iter()
            .map(|(skill, trials)| format!("{skill} in {trials} of {}", counts.planned));
        let mut loads = comma_separated(loads);
        if loads.is_empty() {
            loads = "the model was not asked".to_owned();
        }
        let result = format!("{}: {loads}", counts.target);
        // A prompt with no label is not judged, so it gets no mark of a pass.
        if counts.outcome == Outcome::Passed && case_on_host.reason == Some(Reason::Observed) {
            format!("· {result}")
        } else {
            format!(
                "{} {result} [{}]",
                mark(counts.outcome),
                case_on_host.verdict
            )
        }
    }
}

impl CommandResult for ProbeResult {
    fn text(&self) -> String {
        let cases_on_hosts = self.run.view.cases_on_hosts.iter();
        let mut by_case = cases_on_hosts.into_group_map_by(|case| case.counts.case.as_deref());
        let mut sections = Vec::new();
        for prompt in &self.prompts {
            let cases_on_hosts = by_case
                .remove(&Some(prompt.case.as_str()))
                .unwrap_or_default();
            sections.push(self.prompt_in_words(prompt, &cases_on_hosts));
        }
        let mut text = sections.join("\n");
        text += &terminal::problems(&self.run.view);
        let untried = self.untried_in_words();
        text += &terminal::notes(&[self.unlisted_in_words(), untried.clone()].concat());
        text += "\n";
        if let Some(spent) = spending(self.run.view.spending) {
            text += &format!("It took {spent}. ");
        }
        text += if !untried.is_empty() {
            "No file was changed.\n"
        } else if self.described_cases().next().is_some() {
            "No file was changed. If the new description does better, put it into its SKILL.md.\n"
        } else {
            "--describe SKILL=TEXT tries another description, and --expect SKILL --save ID keeps \
             a prompt as a test.\n"
        };
        text + &self.run.closing_notes()
    }

    /// With `--describe`, the new description is what is judged.
    fn outcome(&self) -> Outcome {
        if self.described_cases().next().is_none() {
            return self.run.outcome();
        }
        Outcome::overall(self.described_cases().map(|case_on_host| {
            if self.untried_descriptions(case_on_host).is_empty() {
                case_on_host.counts.outcome
            } else {
                Outcome::Undecided
            }
        }))
    }

    fn beside_json(&self) -> String {
        let notes = [self.unlisted_in_words(), self.untried_in_words()].concat();
        self.run.beside_json() + &terminal::notes(&notes)
    }
}
