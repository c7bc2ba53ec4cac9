//! What the notes call the checks and steps that several forms have, and that a trial does not
//! make.

use serde_json::Value;

use crate::files::json::text;

pub const FURTHER_REQUIRED_SKILLS: &str = "required skills after the first";

pub fn grader(grader: &Value) -> String {
    format!("{} graders", text(&grader["type"]))
}

pub fn set_up_step(field: &str) -> String {
    format!("the set-up's {field}")
}
