//! For each trial that did not pass: what went wrong, and what to do next.
//!
//! Both come from the receipt alone, so a stored run reads the same as it did when it ended.

use super::words::some_of;
use crate::verdict::Names;
use crate::verdict::codes::{Confinement, DetailCode, Layout, Mode, Reason, RunKind};
use crate::verdict::policy::HOST_SKILL_PREFIX;
use crate::verdict::receipt::{Receipt, is_plain_run_id};
use crate::verdict::shown::Shown;
use crate::verdict::timeline::{LoadCause, Step};

const UPDATE_HOST_FILE: &str =
    "this host version may need a new rule in its host file; `skill-canary hosts test` shows which";
const REWORD_DESCRIPTION: &str = "if this prompt should load the skill, put its key words into the \
                           description; `skill-canary probe --describe` tries a new one";

const DELIVER_WHOLE_DESCRIPTION: &str =
    "first get the whole description to the model; `skill-canary discover` shows when it does";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Advice {
    /// It may hold the user's text, such as the names of skills.
    pub cause: String,
    /// It holds only our own text, in which backticks mark commands.
    pub next_step: String,
}

/// The advice for a trial that ended for `reason`.
#[expect(
    clippy::too_many_lines,
    reason = "it is one table, with a row for each reason"
)]
pub fn of(receipt: &Receipt, reason: Reason) -> Advice {
    let mut advice = match reason {
        Reason::InvalidSkill if !receipt.was_launched() => advise(
            "a skill is not valid, so nothing was launched",
            "fix what `skill-canary check` lists, or leave the skill out with --exclude",
        ),
        Reason::InvalidSkill => advise(
            "a skill is not valid",
            "fix what `skill-canary check` lists, or leave the skill out with --exclude",
        ),
        Reason::SkillSetDiffers => advise(
            "the skills are not those that the manifest or the lock names",
            "see `skill-canary check`",
        ),
        Reason::PinDiffers => advise(
            "the collection differs from its lock",
            "see `skill-canary check`; if it is meant, run `skill-canary pin`",
        ),
        Reason::InstallFailed => advise(
            "the host could not be installed",
            "see `skill-canary doctor`, then try again",
        ),
        Reason::LaunchFailed if cfg!(target_os = "macos") => advise(
            "the host did not get as far as the model",
            format!(
                "`skill-canary doctor` shows what the sandbox denied; or {}",
                look_closer(receipt)
            ),
        ),
        Reason::LaunchFailed => advise(
            "the host did not get as far as the model",
            look_closer(receipt),
        ),
        Reason::VersionDiffers => advise(
            "the host is not the version that was asked for",
            "turn its updater off, or run `skill-canary hosts prune`",
        ),
        Reason::NoCredentials => advise(
            "there is no key",
            "set the key, or use `skill-canary rehearse`, which needs none",
        ),
        Reason::VerifierBroken => advise(
            "the verifier cannot be relied on",
            "try it with `skill-canary verify CANARY DIR`; it must pass solution/, or without one \
             exit 0 or with one of `fail_codes`",
        ),
        Reason::SetupFailed => advise(
            "the canary's `setup` command failed",
            "try it in a fresh clone; it gets the network, an empty home folder, and of your \
             variables those of --pass-env",
        ),
        Reason::DiskFull => advise(
            "the disk of the temporary folder was full",
            "free some space or set TMPDIR, then try again",
        ),
        Reason::ListingUnreadable => advise(
            "the skills are in the request, in a form that is not understood",
            UPDATE_HOST_FILE,
        ),
        Reason::Shadowed => advise(
            format!(
                "the host lists another skill under the name of {}",
                some_of(&receipt.discovery.shadowed)
            ),
            "rename your skill",
        ),
        Reason::NotDiscovered => not_discovered(receipt),
        Reason::RejectedSkill => rejected_skill(receipt),
        Reason::AuthFailed => advise(
            "the provider refused the key",
            "check the key and the endpoint, then try again or resume the run",
        ),
        Reason::RateLimited => advise(
            "the provider's rate limit was reached",
            "lower --provider-jobs, then try again or resume the run",
        ),
        Reason::QuotaExhausted => advise(
            "the provider says that the balance or the quota is used up, so nothing more was sent",
            "add credit or wait for the quota to return, then resume the run",
        ),
        Reason::PromptTruncated => advise(
            "the provider read only a part of the prompt, so the model may not have seen the \
             skills",
            "give the model a larger context, which for Ollama is OLLAMA_CONTEXT_LENGTH, or take \
             a host with a shorter prompt, such as pi",
        ),
        Reason::ProviderError => {
            advise("the provider gave no usable reply", provider_step(receipt))
        }
        Reason::HostError => advise("the host ended before its turn did", look_closer(receipt)),
        Reason::Timeout => advise(
            "the trial ran out of time",
            "raise --timeout, then try again or resume the run",
        ),
        Reason::TurnLimit => advise(
            "the trial used all of its model turns",
            "raise --max-turns, or make the task smaller",
        ),
        Reason::BudgetSpent => advise(
            "a cap on spending was reached",
            "raise it, on the command line or in the config, or resume the run: add \
             `--resume latest` to the same `skill-canary run`",
        ),
        Reason::OutputLimit => advise(
            "a reply, a log or an artifact went past a limit",
            look_closer(receipt),
        ),
        Reason::LogUnreadable => {
            advise("the host's log shows no end of its turn", UPDATE_HOST_FILE)
        }
        Reason::LogDrift => advise(
            "the host's log is not what its host file expects",
            UPDATE_HOST_FILE,
        ),
        Reason::LoadUndetectable => advise(
            "it cannot be told which skill was loaded",
            "give each skill a few lines that no other skill has, nor the case's prompt or files",
        ),
        Reason::DiscoveryUnobserved => advise(
            "what the host shows the model was not seen",
            look_closer(receipt),
        ),
        Reason::Interrupted => advise(
            "the run was interrupted",
            "`run --resume latest` does the rest of a run",
        ),
        Reason::SandboxLimit => sandbox_limit(receipt),
        Reason::PartBroken => advise(
            "a part of the set-up does not work",
            "fix the findings that are errors, or waive one with [[ignore]] in skill-canary.toml",
        ),
        Reason::CheckUnfinished => advise(
            "a launch for one of the checks did not finish",
            "try again with a longer --timeout; `discover --quick` leaves those checks out",
        ),
        Reason::NotOffered => not_offered(receipt),
        Reason::LoadFailed => load_failed(receipt),
        Reason::NoSkill => no_skill(receipt),
        Reason::WrongSkill => advise(
            format!(
                "{} loaded instead of {}",
                some_of(all_loaded(receipt)),
                expected(receipt)
            ),
            REWORD_DESCRIPTION,
        ),
        Reason::UndeclaredCombination => advise(
            format!(
                "more than {} was loaded: {}",
                expected(receipt),
                some_of(&receipt.activation.loaded)
            ),
            "add the others to `accept` if they belong, or narrow their descriptions",
        ),
        Reason::ArtifactMissing => artifact_missing(receipt),
        Reason::VerifierFailed => verifier_failed(receipt),
        Reason::NoSolution => advise("there is no solution/ for the script to write", "add one"),
        Reason::NoVerifier => advise("nothing can judge the work", "add a verifier"),
        Reason::StayedOut | Reason::Observed => advise("no skill was expected", "nothing"),
    };
    if let Some(detail) = &receipt.detail {
        advice.cause += &format!(": {detail}");
    }
    match reason {
        Reason::NotDiscovered => {
            advice.cause += &likely_causes(receipt, &receipt.discovery.missing);
        }
        Reason::LoadFailed => {
            advice.cause += &likely_causes(receipt, &receipt.activation.attempted)
        }
        Reason::NoSkill
        | Reason::WrongSkill
        | Reason::RejectedSkill
        | Reason::UndeclaredCombination => {
            add_lost_description(receipt, &mut advice);
        }
        _ => {}
    }
    advice
}

/// The next step for a collection with errors, where the command has just printed them. `check`
/// would only print them again.
pub fn after_printed_errors(reason: Reason) -> Option<&'static str> {
    match reason {
        Reason::InvalidSkill => {
            Some("fix each error above at its file and line, or leave its skill out with --exclude")
        }
        Reason::SkillSetDiffers => {
            Some("make the skills and the list of them agree, as each error above says")
        }
        Reason::PinDiffers => {
            Some("undo the changes above, or if they are meant, run `skill-canary pin`")
        }
        _ => None,
    }
}

/// ". Likely cause: ..." for each known cause of the loss of these skills, or of their
/// descriptions.
pub fn likely_causes(receipt: &Receipt, skills: &Names) -> String {
    let mut text = String::new();
    for (cause, all_affected) in receipt.causes_in_words() {
        let affected = &all_affected & skills;
        if affected.is_empty() {
            continue;
        }
        if affected == *skills {
            text += &format!(". Likely cause: {cause}");
        } else {
            text += &format!(". Likely cause for {}: {cause}", some_of(affected));
        }
    }
    text
}

fn advise(cause: impl Into<String>, next_step: impl Into<String>) -> Advice {
    Advice {
        cause: cause.into(),
        next_step: next_step.into(),
    }
}

fn expected(receipt: &Receipt) -> &str {
    receipt
        .activation
        .expected
        .as_deref()
        .unwrap_or("the skill")
}

/// The collection's skills that were loaded, then the host's own.
fn all_loaded(receipt: &Receipt) -> Vec<String> {
    let activation = &receipt.activation;
    let scope = &receipt.meta.scope;
    let whose = |name: &str| match (name.split_once(':'), &scope.neighbours) {
        // The collection's skills are known by name, so this is one of its commands.
        (Some((plugin, _)), _) if scope.plugins.iter().any(|own| own == plugin) => "your command",
        (_, Some(_)) => "the host's or a neighbour's",
        (_, None) if scope.layout == Layout::InPlace => "the host's or your repository's",
        (_, None) => "the host's own",
    };
    let hosts_own = activation
        .others
        .iter()
        .map(|skill| format!("{} {skill}", whose(skill)));
    activation.loaded.iter().cloned().chain(hosts_own).collect()
}

/// The step that shows more of a trial. It never asks for what has been done already.
fn look_closer(receipt: &Receipt) -> String {
    let run = &receipt.meta.run;
    // An imported ID can be any text.
    let is_plain = is_plain_run_id(run);
    let explain = format!(
        "`skill-canary explain {}`",
        if is_plain { run } else { "RUN" }
    );
    match (receipt.timeline.is_empty(), receipt.kept) {
        (false, true) => {
            format!("{explain} shows what happened, and the trial's kept folder has its content")
        }
        (false, false) => format!(
            "{explain} shows what happened; a run with --keep-failed also keeps what was said"
        ),
        (true, _) => "run again with --keep-failed, and read `skill-canary explain`".to_owned(),
    }
}

/// What to do about a provider's error, by its detail's code, or else by the HTTP status of the
/// last request that failed.
fn provider_step(receipt: &Receipt) -> &'static str {
    match receipt.detail_code {
        Some(DetailCode::NoSuchModel) => {
            return "check the model's name and that the key may use it, or name another with \
                    --model";
        }
        Some(DetailCode::Refused) => {
            return "reword the prompt or the skill, or name another model with --model; the same \
                    request is likely to be refused again";
        }
        None => {}
    }
    let status = receipt
        .timeline
        .iter()
        .rev()
        .find_map(|event| match &event.step {
            Step::Turn(turn) if !turn.end.is_answered() => turn.status,
            _ => None,
        });
    match status {
        Some(404 | 405) => "check the model's name, and that the endpoint serves this host's API",
        Some(400..500) => {
            "fix what the provider said, which the run printed; a header, a query or another \
             header for the key goes into a [[provider]] of the config"
        }
        Some(200..300 | 500..) => "try again later, or resume the run",
        _ => "check the endpoint, then try again or resume the run",
    }
}

fn not_discovered(receipt: &Receipt) -> Advice {
    let cause = format!(
        "the host did not show the model {}",
        some_of(&receipt.discovery.missing)
    );
    let bisect = "if an older version showed it, `skill-canary bisect` names the release";
    // Only a label keeps a probe from asking the model, where the host lists some of the skills.
    if receipt.meta.kind == Some(RunKind::Probe) && receipt.discovery.listed > 0 {
        let next = "leave out --expect and --reject to see what the model loads of the other \
                    skills, or judge the prompt without these by --exclude SKILL";
        advise(cause, next)
    } else if !likely_causes(receipt, &receipt.discovery.missing).is_empty() {
        advise(cause, format!("fix the likely cause; {bisect}"))
    } else if receipt.meta.case.is_some() {
        advise(
            cause,
            format!("`skill-canary discover` shows each skill's fate; {bisect}"),
        )
    } else {
        advise(cause, bisect)
    }
}

fn rejected_skill(receipt: &Receipt) -> Advice {
    let activation = &receipt.activation;
    let skills = itertools::chain!(
        &activation.loaded,
        &activation.attempted,
        &activation.others
    );
    advise(
        format!(
            "a rejected skill was among those loaded or tried: {}",
            some_of(skills)
        ),
        "narrow that skill's description; `skill-canary boundaries` shows the words that it \
         shares with the prompt",
    )
}

fn sandbox_limit(receipt: &Receipt) -> Advice {
    let levels = match receipt.meta.scope.confinement {
        Confinement::Partial => {
            "; `full` confinement has a /tmp and sockets (see `skill-canary doctor`), and \
             --unconfined the network too"
        }
        Confinement::Full => "; if you trust the skills, --unconfined has the network",
        Confinement::Unconfined => "",
    };
    advise(
        "the sandbox refused or ran out of something that the work needed",
        format!("make the work do without it, or raise the limit where it has a flag{levels}"),
    )
}

fn not_offered(receipt: &Receipt) -> Advice {
    let skills = &receipt.activation.not_offered;
    let cause = format!("the model could not have chosen {}", some_of(skills));
    if skills
        .iter()
        .all(|skill| skill.starts_with(HOST_SKILL_PREFIX))
    {
        advise(
            cause,
            "name a skill that this host has; `discover --json` lists them in `others`",
        )
    } else {
        advise(
            cause + ", which the host hides from it or does not have",
            "call a hidden skill by name in the prompt, as its users do; a skill with `paths` also \
             shows once a live model opens such a file. `skill-canary discover` shows which skills \
             this host has",
        )
    }
}

fn load_failed(receipt: &Receipt) -> Advice {
    let attempted = &receipt.activation.attempted;
    let lacks_name =
        |step: &Step| matches!(step, Step::Load(load) if load.why == LoadCause::NoName);
    if attempted.is_empty() && receipt.timeline.iter().any(|event| lacks_name(&event.step)) {
        return advise(
            "the model called the skill tool without the parameter that names a skill",
            "try a model that follows the tool's schema; the skill is not at fault",
        );
    }
    if attempted.is_empty() {
        return advise(
            "the model asked for a skill that does not exist",
            REWORD_DESCRIPTION,
        );
    }
    let cause = format!("the host did not deliver {} when asked", some_of(attempted));
    if likely_causes(receipt, attempted).is_empty() {
        advise(cause, look_closer(receipt))
    } else {
        advise(
            cause,
            format!("fix the likely cause; {}", look_closer(receipt)),
        )
    }
}

fn no_skill(receipt: &Receipt) -> Advice {
    let skill = expected(receipt);
    if !receipt.activation.others.is_empty() {
        let cause = format!("{} loaded instead of {skill}", some_of(all_loaded(receipt)));
        return advise(
            cause,
            "make the description say what sets your skill apart from the host's own",
        );
    }
    let mut cause = format!("no skill was loaded; {skill} was expected");
    let turns: Vec<_> = receipt
        .timeline
        .iter()
        .filter_map(|event| match &event.step {
            Step::Turn(turn) => Some(turn),
            _ => None,
        })
        .collect();
    if turns.iter().any(|turn| !turn.tools.is_empty()) {
        cause += ". The model went on with its other tools";
    } else if !turns.is_empty() {
        cause += ". The model answered without calling any tool";
    }
    advise(cause, REWORD_DESCRIPTION)
}

/// If the expected skill did not load, and the host cut or dropped its description, adds that to
/// the cause and makes it the next step. Rewording a description does not help while the model
/// cannot see it.
fn add_lost_description(receipt: &Receipt, advice: &mut Advice) {
    let Some(skill) = &receipt.activation.expected else {
        return;
    };
    if receipt.activation.loaded.contains(skill) {
        return;
    }
    if let Some(shown @ (Shown::Dropped | Shown::Cut(_))) = receipt.shown(skill) {
        advice.cause += &format!(". The host listed the expected skill with its {shown}");
        advice.cause += &likely_causes(receipt, &[skill.clone()].into());
        advice.next_step = DELIVER_WHOLE_DESCRIPTION.into();
    }
}

fn artifact_missing(receipt: &Receipt) -> Advice {
    let cause = format!("the workspace lacks {}", some_of(&receipt.artifact.missing));
    match receipt.meta.mode {
        Mode::Live => advise(
            cause,
            format!(
                "check that the prompt names each file; {}",
                look_closer(receipt)
            ),
        ),
        Mode::Scripted => advise(
            cause,
            "put each artifact in the canary's solution/; if it is there, the host failed to \
             write it",
        ),
    }
}

fn verifier_failed(receipt: &Receipt) -> Advice {
    match receipt.meta.mode {
        Mode::Live => advise("the verifier failed the work", look_closer(receipt)),
        Mode::Scripted => advise(
            "the verifier failed the canary's own solution, as the host wrote it",
            "`skill-canary verify CANARY CANARY/solution` shows what it says",
        ),
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;
    use crate::verdict::timeline::TimelineEvent;

    fn launched() -> Receipt {
        let mut receipt = Receipt::example();
        receipt.timeline = vec![TimelineEvent {
            at_ms: 0,
            step: Step::Launch,
        }];
        receipt
    }

    #[test]
    fn no_advice_asks_for_what_was_done_or_denies_what_happened() {
        let mut receipt = launched();
        receipt.kept = true;
        receipt.meta.case = None;
        for &reason in Reason::VARIANTS {
            let Advice { cause, next_step } = of(&receipt, reason);
            assert!(!next_step.contains("--keep"), "{reason}: {next_step}");
            assert!(
                !next_step.contains("skill-canary discover"),
                "{reason}: {next_step}"
            );
            assert!(!cause.contains("nothing was launched"), "{reason}: {cause}");
        }
    }

    #[test]
    fn a_miss_names_the_hosts_own_skill_or_the_lost_description() {
        let mut receipt = launched();
        receipt.activation.expected = Some("alpha".into());
        receipt.activation.loaded.clear();
        receipt.activation.others = ["review".to_owned()].into();
        assert_eq!(
            of(&receipt, Reason::NoSkill).cause,
            "the host's own review loaded instead of alpha"
        );
        receipt
            .discovery
            .description_percent
            .insert("alpha".into(), 0);
        receipt
            .discovery
            .causes
            .insert("its budget".into(), ["alpha".to_owned()].into());
        let cause = of(&receipt, Reason::NoSkill).cause;
        assert!(
            cause.ends_with("description dropped. Likely cause: its budget"),
            "{cause}"
        );
    }
}
