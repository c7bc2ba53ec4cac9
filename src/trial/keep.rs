//! `--keep`: a trial's workspace, log and requests, without the key.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use secrecy::SecretString;

use super::target::Target;
use crate::case::Case;
use crate::files::redact;
use crate::files::tree::Tree;

/// Does nothing unless `--keep` was given.
#[derive(Debug, Clone)]
pub struct Kept {
    folder: Option<PathBuf>,
    secrets: Vec<SecretString>,
}

impl Kept {
    pub fn new(parent: Option<&Path>, target: &Target, case: Option<&Case>) -> Result<Self> {
        let name = format!(
            "{}-{}-{}",
            target.name,
            target.version,
            case.map_or("discovery", |case| &case.id)
        );
        let name: String = name
            .chars()
            .map(|c| {
                if c.is_ascii_alphanumeric() || c == '.' {
                    c
                } else {
                    '-'
                }
            })
            .take(120)
            .collect();
        let make = |parent| {
            tempfile::Builder::new()
                .prefix(&format!("{name}-"))
                .permissions(PermissionsExt::from_mode(0o700))
                .tempdir_in(parent)
        };
        let folder = parent
            .map(make)
            .transpose()
            .context("cannot write to the folder for --keep")?;
        Ok(Self {
            folder: folder.map(tempfile::TempDir::keep),
            secrets: target.secrets().to_vec(),
        })
    }

    pub fn save(&self, name: &str, bytes: &[u8]) {
        self.add(name, &[bytes]);
    }

    pub fn append(&self, name: &str, line: &[u8]) {
        self.add(name, &[line, b"\n"]);
    }

    fn add(&self, name: &str, pieces: &[&[u8]]) {
        let Some(folder) = &self.folder else { return };
        let file = OpenOptions::new()
            .create(true)
            .append(true)
            .open(folder.join(name));
        if let Err(error) =
            file.and_then(|mut file| file.write_all(&redact(&pieces.concat(), &self.secrets)))
        {
            tracing::warn!("{name} was not kept: {error}");
        }
    }

    pub fn save_folder(&self, name: &str, source: &Path) {
        let Some(folder) = &self.folder else { return };
        let copied = Tree::read(source, source, |_| false)
            .map_err(|refused| refused.why.to_string())
            .and_then(|mut tree| {
                for file in tree.0.values_mut() {
                    file.bytes = redact(&file.bytes, &self.secrets).into_owned().into();
                }
                tree.write(&folder.join(name))
                    .map_err(|error| error.to_string())
            });
        if let Err(why) = copied {
            tracing::warn!("a {name} was not kept: {why}");
        }
    }

    /// A host's words, without the key or any of `private`.
    pub fn public(&self, words: &str, private: &[&str]) -> String {
        let words = String::from_utf8_lossy(&redact(words.as_bytes(), &self.secrets)).into_owned();
        // Anything shorter would be blotted out of ordinary words.
        private
            .iter()
            .filter(|text| text.len() >= 8)
            .fold(words, |words, text| words.replace(text, "…"))
    }
}
