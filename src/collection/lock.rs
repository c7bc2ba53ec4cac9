//! `skill-canary.lock`: the skills that a collection is expected to have.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::problem::{Code, Problem};
use super::source::Source;
use super::{Collection, git};
use crate::files::text::{Document, line_near};

pub const FILE_NAME: &str = "skill-canary.lock";
const FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
struct Pins {
    schema: u32,
    /// A git URL, or a folder relative to the lock.
    collection: String,
    commit: Option<String>,
    /// Each skill's content digest, by ID.
    skills: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct Lock {
    folder: PathBuf,
    document: Document,
    pins: Pins,
}

impl Lock {
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            schema: u32,
        }
        let path = folder.join(FILE_NAME);
        if !path.exists() {
            return Ok(None);
        }
        let document = Document::read(&path)?;
        if document.toml::<Versioned>()?.schema > FORMAT {
            return Err(document.error_near(
                "schema",
                "a newer skill-canary wrote this lock; upgrade to read it",
            ));
        }
        Ok(Some(Self {
            folder: folder.to_owned(),
            pins: document.toml()?,
            document,
        }))
    }

    pub fn write(folder: &Path, source: &Source, collection: &Collection) -> Result<PathBuf> {
        let (name, commit) = match source {
            Source::Starter => {
                bail!("the starter collection is part of the binary, and needs no pin")
            }
            Source::Git { url, .. } => (git::public_url(url), collection.commit.clone()),
            Source::Folder(root) => {
                let relative =
                    pathdiff::diff_paths(root, folder).filter(|path| path.components().count() > 0);
                (
                    relative.map_or(".".into(), |path| path.display().to_string()),
                    git::head(root),
                )
            }
        };
        let skills = collection
            .skills
            .values()
            .map(|skill| (skill.id.clone(), skill.digest.clone()))
            .collect();
        let pins = Pins {
            schema: FORMAT,
            collection: name,
            commit,
            skills,
        };
        let path = folder.join(FILE_NAME);
        let unwritable = || format!("cannot write {}", path.display());
        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o644);
        let mut file = tempfile::Builder::new()
            .permissions(readable)
            .tempfile_in(folder)
            .with_context(unwritable)?;
        write!(
            file,
            "# Written by `skill-canary pin`. Commit it.\n{}",
            toml::to_string(&pins)?
        )?;
        file.persist(&path).with_context(unwritable)?;
        Ok(path)
    }

    pub fn is_for(&self, source: &Source) -> bool {
        let same_url = |a: &str, b: &str| {
            let bare = |url: &str| {
                git::public_url(url)
                    .trim_end_matches('/')
                    .trim_end_matches(".git")
                    .to_owned()
            };
            bare(a) == bare(b)
        };
        match (Source::parse(&self.pins.collection, &self.folder), source) {
            (Ok(Source::Git { url: pinned, .. }), Source::Git { url, .. }) => {
                same_url(&pinned, url)
            }
            (Ok(pinned), _) => pinned == *source,
            (Err(_), _) => false,
        }
    }

    pub fn collection(&self) -> &str {
        &self.pins.collection
    }

    pub fn commit(&self) -> Option<&str> {
        self.pins.commit.as_deref()
    }

    pub fn differences(&self, collection: &Collection) -> Vec<Problem> {
        let in_lock = |code, needle: &str, message| {
            Problem::new(
                code,
                FILE_NAME,
                line_near(&self.document.text, needle),
                message,
            )
        };
        let advice = "run `skill-canary pin` if that is meant";
        let mut problems = Vec::new();
        // A folder's commit moves on with every commit, the lock's own included, so only a URL's binds.
        if let (Some(now), Some(pinned)) = (&collection.commit, self.commit())
            && now != pinned
        {
            let message =
                format!("the collection is at commit {now}, and was pinned at {pinned}; {advice}");
            problems.push(in_lock(Code::CommitDiffers, pinned, message));
        }
        for skill in collection.skills.values() {
            let (code, what) = match self.pins.skills.get(&skill.id) {
                Some(digest) if *digest == skill.digest => continue,
                Some(_) => (Code::SkillEdited, "edited"),
                None => (Code::SkillAdded, "added"),
            };
            let message = format!("`{}` was {what} after the pin; {advice}", skill.id);
            problems.push(Problem::new(code, &skill.file, 1, message).of(&skill.id));
        }
        for (id, digest) in self
            .pins
            .skills
            .iter()
            .filter(|(id, _)| !collection.skills.contains_key(*id))
        {
            problems.push(
                in_lock(
                    Code::SkillLost,
                    digest,
                    format!("`{id}` was lost after the pin; {advice}"),
                )
                .of(id),
            );
        }
        problems
    }
}
