//! Why a verifier did not pass an answer.

use std::process::ExitCode;

const MAX_LINE_CHARS: usize = 300;

pub type VerifyResult<T = ()> = Result<T, VerifyError>;

#[derive(Debug)]
pub enum VerifyError {
    /// The answer breaks a rule that the task states.
    WrongAnswer(String),
    /// The fault is the verifier's or the machine's, and says nothing about the answer.
    CannotJudge(String),
}

impl VerifyError {
    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::WrongAnswer(_) => ExitCode::from(1),
            Self::CannotJudge(_) => ExitCode::from(2),
        }
    }

    /// One short, printable line, although the reason may quote whatever the agent wrote.
    pub fn line(&self) -> String {
        let (Self::WrongAnswer(reason) | Self::CannotJudge(reason)) = self;
        let mut chars = reason.chars().map(|c| if c.is_control() { ' ' } else { c });
        let mut line: String = chars.by_ref().take(MAX_LINE_CHARS).collect();
        if chars.next().is_some() {
            line.push_str("...");
        }
        line
    }

    /// Says which of a verifier's runs showed the answer to be wrong.
    pub fn during(self, situation: &str) -> Self {
        match self {
            Self::WrongAnswer(reason) => Self::WrongAnswer(format!("{situation}: {reason}")),
            Self::CannotJudge(_) => self,
        }
    }
}

/// Returns from the function, failing the answer with a formatted reason.
macro_rules! fail {
    ($($reason:tt)+) => {
        return Err($crate::verifiers::error::VerifyError::WrongAnswer(format!($($reason)+)))
    };
}
pub(super) use fail;
