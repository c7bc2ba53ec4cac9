//! The home folder that a host has installed a set-up's plugins into. It is made once for a target,
//! and each launch starts with a copy.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use walkdir::WalkDir;

use super::StagedPlugin;
use super::publish::PluginNumber;
use crate::files::listed_folder::copy_file;
use crate::files::scratch::Scratch;

/// Hosts keep their records of an install no deeper below the home folder than this, and the
/// plugins' own files deeper.
const DEEPEST_RECORD: usize = 3;

pub struct Installation {
    /// Removes `home` at the end.
    pub _scratch: Scratch,
    pub home: PathBuf,
    /// The path by which the host knew `home`.
    pub home_for_host: String,
    /// Each `folder` counts from the home folder, and is empty where the install made none.
    pub plugins: BTreeMap<PluginNumber, StagedPlugin>,
    /// What the host said as it refused a plugin, by the plugin's name. It may quote their files.
    pub refusals: BTreeMap<String, String>,
}

impl Installation {
    /// Copies it into a launch's home folder, which the host will know as `home_for_host`.
    pub fn copy_to(&self, home: &Path, home_for_host: &str) -> io::Result<()> {
        let entries = WalkDir::new(&self.home).min_depth(1).into_iter();
        // A clone's history would print every skill, and no launch updates a plugin.
        for entry in entries.filter_entry(|entry| entry.file_name() != ".git") {
            let entry = entry?;
            let (path, kind) = (entry.path(), entry.file_type());
            let copy = home.join(path.strip_prefix(&self.home).map_err(io::Error::other)?);
            if kind.is_dir() {
                fs::create_dir_all(copy)?;
            } else if kind.is_symlink() {
                let target = fs::read_link(path)?;
                match target.strip_prefix(&self.home_for_host) {
                    Ok(inner) => symlink(Path::new(home_for_host).join(inner), copy)?,
                    Err(_) => symlink(target, copy)?,
                }
            } else if kind.is_file() {
                copy_file(path, &copy)?;
                // Below `full` confinement, each launch's home has another path.
                if home_for_host != self.home_for_host
                    && entry.depth() <= DEEPEST_RECORD
                    && let Ok(text) = fs::read_to_string(path)
                    && text.contains(&self.home_for_host)
                {
                    fs::write(copy, text.replace(&self.home_for_host, home_for_host))?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::fixture::Fixture;

    #[test]
    fn a_copy_has_its_own_home_in_the_hosts_records_and_no_history() {
        let made = Fixture::new(&[
            (".host/plugins/installed.json", "/first/.host/plugins/kit"),
            (".host/plugins/kit/notes.md", "/first"),
            (".host/plugins/kit/.git/HEAD", ""),
        ]);
        made.link(".host/current", "/first/.host/plugins/kit");
        let installation = Installation {
            _scratch: Scratch::for_process().unwrap(),
            home: made.root.clone(),
            home_for_host: "/first".into(),
            plugins: BTreeMap::new(),
            refusals: BTreeMap::new(),
        };
        let copy = Fixture::new(&[]);
        installation.copy_to(&copy.root, "/second").unwrap();
        let read = |path| fs::read_to_string(copy.root.join(".host/plugins").join(path)).ok();
        assert_eq!(read("installed.json").unwrap(), "/second/.host/plugins/kit");
        assert_eq!(read("kit/notes.md").unwrap(), "/first");
        assert_eq!(read("kit/.git/HEAD"), None);
        let link = fs::read_link(copy.root.join(".host/current")).unwrap();
        assert_eq!(link, Path::new("/second/.host/plugins/kit"));
    }
}
