//! `diff`, the first time against a base and again.

use std::cell::Cell;
use std::path::Path;

use crate::measure::{cost, interleaved, report};
use crate::support::{BINARY, CLAUDE, Project, REPOSITORY, real};

const EDITED: &str = "skills/evaluation/SKILL.md";

/// One edited skill among the real ones. Each round makes a new base, which no cache has.
pub fn diff() {
    let project = Project::new();
    let skills = Path::new(REPOSITORY).join("../shared/data/context-engineering/skills");
    project.shell(&format!(
        "cp -R '{}' . && chmod -R u+w skills",
        skills.display()
    ));
    let line = format!("'{BINARY}' diff --base HEAD --host {}", real(CLAUDE));
    let edits = Cell::new(0);
    let edit = || {
        edits.set(edits.get() + 1);
        let more = format!("This is edit number {}.\n", edits.get());
        project.write(EDITED, project.read(EDITED) + &more);
    };
    let after_an_edit = || {
        edit();
        cost(&project, &line, "[safe]")
    };
    let unchanged = || {
        project.commit();
        cost(&project, &line, "nothing was launched")
    };
    let [unchanged, first, second] = interleaved(3, [&unchanged, &after_an_edit, &after_an_edit]);
    let beside = "the first";
    let work = "a second `diff` against one base, on the 17: wall";
    report(work, "s", second.wall, beside, first.wall, Some(0.6));
    let work = "`diff` with nothing changed, which launches nothing: wall";
    report(work, "s", unchanged.wall, beside, first.wall, None);
}
