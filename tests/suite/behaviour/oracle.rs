//! Which verdicts a trial may get. It knows what the agent did, and reads no request or log.

use super::agent::Notes;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Question {
    LoadsAlpha,
    LoadsAlphaAndWrites,
    StaysOutOfBeta,
}

impl Question {
    pub fn of(seed: u64) -> Self {
        [
            Self::LoadsAlpha,
            Self::LoadsAlphaAndWrites,
            Self::StaysOutOfBeta,
        ][(seed % 3) as usize]
    }

    pub fn labels(self) -> &'static str {
        match self {
            Self::LoadsAlpha => "expect = \"alpha\"\naccept = [\"gamma\"]\nwindow = 40",
            Self::LoadsAlphaAndWrites => {
                "expect = \"alpha\"\naccept = [\"gamma\"]\nartifacts = [\"answer.txt\"]"
            }
            Self::StaysOutOfBeta => "reject = [\"beta\"]\nwindow = 40",
        }
    }
}

pub fn allowed(question: Question, notes: &Notes) -> Vec<&'static str> {
    let has_loaded = |skill| notes.loaded.contains(skill);
    let is_rejected = question == Question::StaysOutOfBeta && has_loaded("beta");
    if notes.has_lasting_fault {
        // Some of the model's work is missing. Only what it was seen to do wrong can still count.
        let mut allowed = vec!["rate_limited", "provider_error"];
        allowed.extend(is_rejected.then_some("rejected_skill"));
        return allowed;
    }
    let verdict = if is_rejected {
        "rejected_skill"
    } else if question == Question::StaysOutOfBeta {
        "stayed_out"
    } else if notes.loaded.is_empty() {
        "no_skill"
    } else if !has_loaded("alpha") {
        "wrong_skill"
    } else if has_loaded("beta") {
        "undeclared_combination"
    } else if question == Question::LoadsAlphaAndWrites && !notes.has_written {
        "artifact_missing"
    } else {
        "no_verifier"
    };
    vec![verdict]
}
