//! `check` and `pin`.

use anyhow::{Result, ensure};
use serde_json::json;

use super::args::{Global, Source};
use super::output::{self, Exit};
use crate::collection::Collection;
use crate::collection::lock::Lock;
use crate::collection::problem::Severity;
use crate::files::text::counted;
use crate::report::words::some_of;
use crate::verdict::codes::Status;

pub fn check(global: &Global, source: &Source) -> Result<Exit> {
    show(global, &source.load(&global.project()?)?)
}

fn show(global: &Global, collection: &Collection) -> Result<Exit> {
    let [errors, warnings] = [Severity::Error, Severity::Warning]
        .map(|severity| collection.problems(severity).collect::<Vec<_>>());
    let fields = json!({
        "status": Status::of(errors.is_empty()), "reason": collection.fault(), "skills": collection.ids().collect::<Vec<_>>(),
        "errors": errors, "warnings": warnings, "collection_commit": collection.commit, "collection_digest": collection.digest(),
    });
    let mut text: String = warnings
        .iter()
        .chain(&errors)
        .map(|problem| format!("{problem}\n"))
        .collect();
    let nested: Vec<_> = collection
        .nested_files()
        .map(|path| path.display().to_string())
        .collect();
    if !nested.is_empty() {
        text += &format!(
            "Inside a skill, and so not counted or checked: {}\n",
            some_of(&nested)
        );
    }
    let counts = [
        (collection.skills.len(), "skill"),
        (errors.len(), "error"),
        (warnings.len(), "warning"),
    ]
    .map(|(count, noun)| counted(count, noun));
    text += &format!(
        "{} {}\n",
        if errors.is_empty() { '✓' } else { '✗' },
        counts.join(", ")
    );
    output::show(global.json, &fields, &text)?;
    Ok(if errors.is_empty() {
        Exit::Held
    } else {
        Exit::Failed
    })
}

pub fn pin(global: &Global, source: &Source) -> Result<Exit> {
    let project = global.project()?;
    let (source, conventions) = (source.resolve(&project)?, project.catalog.conventions());
    let collection = source.load(&conventions, None)?;
    if collection.fault().is_some() {
        output::note("Nothing was pinned: mend the errors first.");
        return show(global, &collection);
    }
    ensure!(
        !collection.skills.is_empty(),
        collection.where_it_looked(&conventions)
    );
    if let Some(other) = Lock::read(&project.folder)
        .ok()
        .flatten()
        .filter(|lock| !lock.is_for(&source))
    {
        output::note(&format!(
            "warning: this replaces the lock for `{}`",
            other.collection()
        ));
    }
    let path = Lock::write(&project.folder, &source, &collection)?;
    let fields = json!({"lock": path, "skills": collection.ids().collect::<Vec<_>>(), "collection_digest": collection.digest()});
    output::show(
        global.json,
        &fields,
        &format!(
            "Pinned {} in {}\n",
            counted(collection.skills.len(), "skill"),
            path.display()
        ),
    )?;
    Ok(Exit::Held)
}
