//! Where a collection comes from: a folder, a git URL, or the binary itself.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};

use super::skill::Skill;
use super::{Collection, Conventions, git};
use crate::files::tree::Tree;

static STARTER: Dir = include_dir!("$CARGO_MANIFEST_DIR/starter/skills");
pub static STARTER_DIGEST: LazyLock<String> = LazyLock::new(|| starter().digest());

#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    Starter,
    /// Canonical.
    Folder(PathBuf),
    Git {
        url: String,
        revision: Option<String>,
    },
}

impl Source {
    /// A relative path counts from `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Self> {
        let is_scp_form = text
            .split_once(':')
            .is_some_and(|(host, _)| host.contains('@') && !host.contains('/'));
        if text.contains("://") || is_scp_form {
            let (url, revision) = text
                .split_once('#')
                .map_or((text, None), |(url, rev)| (url, Some(rev)));
            return Ok(Self::Git {
                url: url.to_owned(),
                revision: revision.map(str::to_owned),
            });
        }
        let path = base
            .join(text)
            .canonicalize()
            .with_context(|| format!("cannot open the collection `{text}`"))?;
        if path.ends_with(super::find::SKILL_FILE) {
            return Ok(Self::Folder(path.parent().unwrap_or(&path).to_owned()));
        }
        ensure!(path.is_dir(), "the collection `{text}` is not a folder");
        Ok(Self::Folder(path))
    }

    /// A git URL with no revision of its own is read at `pinned_commit`.
    pub fn load(
        &self,
        conventions: &Conventions,
        pinned_commit: Option<&str>,
    ) -> Result<Collection> {
        match self {
            Self::Starter => Ok(starter()),
            Self::Folder(root) => Collection::read(root, None, conventions),
            Self::Git { url, revision } => {
                let (root, commit) = git::checkout(url, revision.as_deref().or(pinned_commit))?;
                Collection::read(&root, Some(commit), conventions)
            }
        }
    }
}

fn starter() -> Collection {
    let mut collection = Collection::default();
    for folder in STARTER.dirs() {
        collection.add(Skill::embedded(
            folder.path().to_owned(),
            Tree::embedded(folder),
        ));
    }
    collection
}
