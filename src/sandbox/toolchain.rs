//! The programs that a confined command may use: the system's, and those on the user's PATH.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

/// Where the system keeps programs and libraries.
const SYSTEM_FOLDERS: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /gnu/store \
    /System /Library/Developer /Library/Frameworks /opt/homebrew";
/// The parts of `/etc` and `/sys` that programs need. The rest can hold keys.
const SYSTEM_SETTINGS: &str = "/etc/alternatives /etc/ld.so.cache /etc/ld.so.conf \
    /etc/ld.so.conf.d /etc/passwd /etc/group /etc/nsswitch.conf /etc/hosts /etc/resolv.conf \
    /etc/services /etc/protocols /etc/localtime /etc/os-release /etc/mime.types /etc/terminfo \
    /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/ca-trust \
    /etc/ca-certificates /etc/crypto-policies /etc/bash.bashrc \
    /sys/devices/system/cpu /sys/fs/cgroup";
/// Added to the end of the user's PATH.
const DEFAULT_PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];
/// What programs in a `bin` folder need from beside it.
const BESIDE_BIN: [&str; 6] = ["lib", "lib64", "libexec", "include", "Cellar", "pyvenv.cfg"];

/// The PATH, readable paths and variables that let a confined command run the user's programs.
#[derive(Debug, Clone, Default)]
pub struct Toolchain {
    pub path: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub env: BTreeMap<String, String>,
}

/// Returns whether `path` is, or is above, a folder of the system's programs or libraries.
pub fn holds_system_folder(path: &Path) -> bool {
    SYSTEM_FOLDERS
        .split_whitespace()
        .chain(["/usr/bin", "/usr/lib"])
        .any(|folder| Path::new(folder).starts_with(path))
}

/// Returns whether a folder exists, and is neither the root nor itself hidden.
fn may_expose(folder: &Path, hidden: &[PathBuf]) -> bool {
    folder
        .canonicalize()
        .is_ok_and(|real| real.parent().is_some() && !hidden.contains(&real))
}

/// The paths that exist, less those that are readable anyway as part of another. Each command's
/// sandbox looks every one of them up.
fn without_needless(mut readable: Vec<PathBuf>, hidden: &[PathBuf]) -> Vec<PathBuf> {
    readable.sort();
    readable.dedup();
    let mut needed: Vec<PathBuf> = Vec::new();
    for path in readable {
        let Ok(real) = path.canonicalize() else {
            continue;
        };
        // What leads through a link has to be let in by its real path, and what lies in a hidden
        // folder by its own.
        let is_covered = real == path
            && needed.iter().any(|outer| {
                let is_between =
                    |folder: &PathBuf| folder.starts_with(outer) && path.starts_with(folder);
                path.starts_with(outer) && !hidden.iter().any(is_between)
            });
        if !is_covered {
            needed.push(path);
        }
    }
    needed
}

impl Toolchain {
    /// Finds the toolchain from this process's environment, leaving out the `hidden` folders.
    pub fn find(hidden: &[PathBuf]) -> Self {
        let mut toolchain = Self::default();
        for list in [SYSTEM_FOLDERS, SYSTEM_SETTINGS] {
            toolchain
                .readable
                .extend(list.split_whitespace().map(PathBuf::from));
        }
        let user_path = env::var_os("PATH").unwrap_or_default();
        for folder in env::split_paths(&user_path).chain(DEFAULT_PATH.map(PathBuf::from)) {
            if folder.is_absolute()
                && !toolchain.path.contains(&folder)
                && may_expose(&folder, hidden)
            {
                toolchain.allow_read(&folder, hidden);
                toolchain.path.push(folder);
            }
        }
        // A link on PATH, such as a virtual environment's, can lead to an install that is not.
        for program in ["node", "python3"] {
            if let Ok(path) = which::which(program)
                && let Ok(real) = path.canonicalize()
                && let Some(folder) = real.parent()
                && may_expose(folder, hidden)
            {
                toolchain.allow_read(folder, hidden);
            }
        }
        toolchain.allow_rustup();
        toolchain.readable = without_needless(toolchain.readable, hidden);
        toolchain
    }

    /// Makes a folder of programs readable, with what those programs need from beside it.
    fn allow_read(&mut self, folder: &Path, hidden: &[PathBuf]) {
        self.readable.push(folder.to_owned());
        let Some(prefix) = folder.parent() else {
            return;
        };
        if !may_expose(prefix, hidden) {
            return;
        }
        if folder.ends_with("shims") {
            // pyenv, rbenv and the like keep their versions beside their shims.
            self.readable.push(prefix.to_owned());
        } else if folder.ends_with("bin") {
            self.readable
                .extend(BESIDE_BIN.map(|name| prefix.join(name)));
        }
    }

    /// Points rustup at the user's toolchains. It would look in the trial's empty home folder.
    fn allow_rustup(&mut self) {
        let home = match env::var_os("RUSTUP_HOME") {
            Some(folder) => Some(PathBuf::from(folder)),
            None => env::home_dir().map(|home| home.join(".rustup")),
        };
        if let Some(home) = home.filter(|home| home.join("toolchains").is_dir()) {
            self.env
                .insert("RUSTUP_HOME".into(), home.display().to_string());
            self.readable.push(home);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::fixture::Fixture;

    #[test]
    fn only_system_folders_and_their_parents_hold_system_folders() {
        for (path, expected) in [("/", true), ("/usr/bin", true), ("/usr/home/a", false)] {
            assert_eq!(holds_system_folder(Path::new(path)), expected, "{path}");
        }
    }

    #[test]
    fn a_path_inside_another_is_needed_only_behind_a_link_or_a_hidden_folder() {
        let fixture = Fixture::new(&[("usr/bin/a", ""), ("usr/home/bin/a", ""), ("opt/a", "")]);
        fixture.link("usr/linked", "../opt");
        let paths = |names: &str| -> Vec<_> {
            names
                .split(' ')
                .map(|name| fixture.root.join(name))
                .collect()
        };
        let readable = paths("usr/bin usr usr/home/bin usr/home/bin/a usr/linked absent usr");
        assert_eq!(
            without_needless(readable, &paths("usr/home")),
            paths("usr usr/home/bin usr/linked")
        );
    }

    #[test]
    fn what_is_beside_a_folder_on_path_is_readable_unless_its_parent_is_hidden() {
        let home = Fixture::new(&[("bin/a", ""), ("venv/bin/a", ""), ("pyenv/shims/a", "")]);
        let readable = |folder: &str| {
            let mut toolchain = Toolchain::default();
            toolchain.allow_read(&home.root.join(folder), std::slice::from_ref(&home.root));
            toolchain.readable
        };
        assert_eq!(readable("bin"), [home.root.join("bin")]);
        assert!(readable("pyenv/shims").contains(&home.root.join("pyenv")));
        assert!(readable("venv/bin").contains(&home.root.join("venv/lib")));
        assert!(!readable("venv/bin").contains(&home.root.join("venv")));
    }
}
