//! For each reason: what it means for this receipt, and what to do next.

use super::words::some_of;
use crate::verdict::codes::{Mode, Reason};
use crate::verdict::receipt::Receipt;

const KEEP: &str = "run again with --keep DIR, and read the host's log there";
const HOST_FILE: &str =
    "this host version may need a new rule in its host file; `skill-canary hosts test` shows which";
const DESCRIPTION: &str =
    "make the description say when to use the skill; `skill-canary probe` tries a prompt cheaply";

pub fn cause_and_next_step(receipt: &Receipt, reason: Reason) -> (String, &'static str) {
    let activation = &receipt.activation;
    let expected = activation.expected.as_deref().unwrap_or("the skill");
    let (loaded, tried) = (some_of(&activation.loaded), some_of(&activation.attempted));
    let say = |cause: &str, next| (cause.to_owned(), next);
    match reason {
        Reason::InvalidSkill => say(
            "a skill is not valid, so nothing was launched",
            "mend what `skill-canary check` lists",
        ),
        Reason::SkillSetDiffers => say(
            "the skills are not those that the manifest or the lock names",
            "see `skill-canary check`",
        ),
        Reason::PinDiffers => say(
            "the collection differs from its lock",
            "see `skill-canary check`; if it is meant, run `skill-canary pin`",
        ),
        Reason::InstallFailed => say(
            "the host could not be installed",
            "see `skill-canary doctor`, then try again",
        ),
        Reason::LaunchFailed => say("the host did not get as far as the model", KEEP),
        Reason::VersionDiffers => say(
            "the host is not the version that was asked for",
            "turn its updater off, or run `skill-canary hosts prune`",
        ),
        Reason::NoCredentials => say(
            "there is no key",
            "set the key, or use `skill-canary rehearse`, which needs none",
        ),
        Reason::VerifierBroken => say(
            "the verifier cannot be relied on",
            "try it with `skill-canary verify CANARY DIR`; it must exit 0, or with one of `fail_codes`",
        ),
        Reason::DiskFull => say(
            "the disk of the temporary folder is full",
            "free some space or set TMPDIR, then try again or resume the run",
        ),
        Reason::ListingUnreadable => say(
            "the skills are in the request, in a form that is not understood",
            HOST_FILE,
        ),
        Reason::NotDiscovered => (
            format!(
                "the host did not show the model {}",
                some_of(&receipt.discovery.missing)
            ),
            "see `skill-canary discover`; if an older version showed it, `skill-canary bisect` names the release",
        ),
        Reason::RejectedSkill => (
            format!(
                "a rejected skill was among those loaded or tried: {}",
                some_of(
                    activation
                        .loaded
                        .iter()
                        .chain(&activation.attempted)
                        .chain(&activation.others)
                )
            ),
            "narrow that skill's description; `skill-canary boundaries` shows the words that it shares with the prompt",
        ),
        Reason::AuthFailed => say(
            "the provider refused the key",
            "check the key and the endpoint, then try again or resume the run",
        ),
        Reason::RateLimited => say(
            "the provider's rate limit or quota was reached",
            "lower --provider-jobs, then try again or resume the run",
        ),
        Reason::ProviderError => say(
            "the provider gave no usable reply",
            "check the endpoint and the model's name, then try again or resume the run",
        ),
        Reason::HostError => say("the host ended before its turn did", KEEP),
        Reason::Timeout => say(
            "the trial ran out of time",
            "raise --timeout, then try again or resume the run",
        ),
        Reason::TurnLimit => say(
            "the trial used all of its model turns",
            "raise --max-turns, or make the task smaller",
        ),
        Reason::BudgetSpent => say(
            "the cap on tokens was reached",
            "raise --max-tokens or the config's `max_tokens`, or resume the run",
        ),
        Reason::OutputLimit => say("a reply, a log or an artifact went past a limit", KEEP),
        Reason::LogUnreadable => say("the host's log shows no end of its turn", HOST_FILE),
        Reason::LogDrift => say(
            "the host's log is not what its host file expects",
            HOST_FILE,
        ),
        Reason::LoadUndetectable
            if receipt.heading.mode == Mode::Scripted
                && receipt.discovery.hidden.contains(expected) =>
        {
            (
                format!(
                    "the host holds {expected} back at first, so the script could not ask for it"
                ),
                "try this canary with `skill-canary run`",
            )
        }
        Reason::LoadUndetectable => say(
            "it cannot be told which skill was loaded",
            "give each skill a few lines that no other skill has, nor the case's prompt or files",
        ),
        Reason::DiscoveryUnobserved => say("what the host shows the model was not seen", KEEP),
        Reason::Interrupted => say(
            "the run was interrupted",
            "`run --resume latest` does the rest of a run",
        ),
        Reason::LoadFailed if tried.is_empty() => say(
            "the model asked for a skill that does not exist",
            DESCRIPTION,
        ),
        Reason::LoadFailed => (
            format!("the host did not deliver {tried} when asked"),
            "run again with --keep DIR, and read the host's log there; a skill's !`command` must work in the sandbox, with no network",
        ),
        Reason::NoSkill if receipt.discovery.hidden.contains(expected) => (
            format!("{expected} is hidden from the model on purpose"),
            "call it by name in the prompt, as its users do",
        ),
        Reason::NoSkill => (
            format!("no skill was loaded; {expected} was expected"),
            DESCRIPTION,
        ),
        Reason::WrongSkill => (
            format!("{loaded} loaded instead of {expected}"),
            DESCRIPTION,
        ),
        Reason::UndeclaredCombination => (
            format!("more than {expected} was loaded: {loaded}"),
            "add the others to `accept` if they belong, or narrow their descriptions",
        ),
        Reason::ArtifactMissing => (
            format!("the workspace lacks {}", some_of(&receipt.artifact.missing)),
            match receipt.heading.mode {
                Mode::Live => "make the prompt name each file; --keep DIR keeps the workspace",
                Mode::Scripted => {
                    "put each artifact in the canary's solution/; if it is there, the host failed to write it"
                }
            },
        ),
        Reason::VerifierFailed if receipt.heading.mode == Mode::Scripted => say(
            "the verifier failed the canary's own solution, as the host wrote it",
            "`skill-canary verify CANARY CANARY/solution` shows what it says",
        ),
        Reason::VerifierFailed => say(
            "the verifier failed the work",
            "run again with --keep DIR: verifier.txt there says why",
        ),
        Reason::NoSolution => say("there is no solution/ for the script to write", "add one"),
        Reason::NoVerifier => say("nothing can judge the work", "add a verifier"),
        Reason::StayedOut | Reason::Observed => say("no skill was expected", "nothing"),
    }
}
