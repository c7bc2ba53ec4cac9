//! Telling a part that was removed on purpose from one that was lost by accident.
//!
//! The new side claims nothing of either. One that was not removed whole gets its claim back, as
//! broken, so that the one comparison sees the loss.

use super::skills::SkillChanges;
use crate::facts::{Aspect, Fact, Facts, Key};
use crate::verdict::finding::FindingCode;
use crate::verdict::ways::Way;

/// Adds to `new` a fault for each skill whose files are still there, and that no longer counts.
pub fn add_faults(skills: &SkillChanges, old: &Facts, new: &mut Facts) {
    for skill in &skills.left_out {
        let key = Key::of_skill(skill, Way::Listing, Aspect::Listed);
        if let Some(file) = old.file_defining(&key.subject)
            && new.get(&key).is_none()
        {
            new.claim(key.clone(), file.as_ref());
            new.record(key, Fact::broken(FindingCode::NoLongerCounted));
        }
    }
}
