//! The peers, from their registries. Nothing that is installed is started here.

use std::path::{Path, PathBuf};

use crate::support::{CLAUDE, built, executable_of};

pub struct Peers {
    pub node: PathBuf,
    pub promptfoo: PathBuf,
    /// The `bin` folder of a Python environment with skills-ref and agnix.
    pub python: PathBuf,
    pub bubblewrap: PathBuf,
    pub claude: PathBuf,
    pub trivial_host: PathBuf,
    pub replaying_host: PathBuf,
}

/// A folder that `make` fills the first time.
fn made(name: &str, make: impl FnOnce(&Path) -> duct::Expression) -> PathBuf {
    let peers = Path::new(env!("CARGO_TARGET_TMPDIR")).join("peers");
    let (folder, done) = (peers.join(name), peers.join(format!("{name}.done")));
    if !done.exists() {
        let _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir_all(&folder).unwrap();
        make(&folder)
            .stdout_to_stderr()
            .run()
            .unwrap_or_else(|error| panic!("cannot install {name}: {error}"));
        std::fs::write(done, "").unwrap();
    }
    folder
}

/// promptfoo needs Node 22.
fn node() -> PathBuf {
    let version_test = duct::cmd!("node", "-p", "parseInt(process.versions.node) >= 22");
    if version_test.read().is_ok_and(|said| said == "true") {
        return which::which("node").unwrap();
    }
    from_conda_forge("node-22", "nodejs=22").join("node")
}

/// The `bin` folder of a package.
fn from_conda_forge(name: &str, package: &str) -> PathBuf {
    let install = |to: &Path| {
        let folder = to.join("env");
        duct::cmd!(
            "micromamba",
            "create",
            "-qyp",
            folder,
            "-c",
            "conda-forge",
            package
        )
    };
    made(name, install).join("env/bin")
}

impl Peers {
    pub fn install() -> Self {
        let promptfoo = made("promptfoo", |to| {
            duct::cmd!(
                "npm",
                "install",
                "--ignore-scripts",
                "--prefix",
                to,
                "promptfoo@0.123.1"
            )
        });
        let python = made("python", |to| {
            duct::cmd!(
                "sh",
                "-c",
                "python3 -m venv . && bin/pip install -q skills-ref==0.1.1 agnix==0.59.3"
            )
            .dir(to)
        });
        Self {
            node: node(),
            promptfoo: promptfoo.join("node_modules/.bin/promptfoo"),
            python: python.join("bin"),
            bubblewrap: from_conda_forge("bubblewrap-0.11", "bubblewrap=0.11").join("bwrap"),
            claude: claude(),
            trivial_host: built(include_str!("trivial_host.rs")),
            replaying_host: built(include_str!("replaying_host.rs")),
        }
    }
}

/// The executable of Claude Code, which is installed if need be.
pub fn claude() -> PathBuf {
    executable_of(CLAUDE, "@anthropic-ai/claude-code-*/claude")
}
