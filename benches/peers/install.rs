//! The peers, from their registries. Nothing that is installed is started here.

use std::path::{Path, PathBuf};

use skill_canary::files::{AtomicFolder, digest};

use crate::support::{CLAUDE, executable_of};

pub struct Peers {
    pub node: PathBuf,
    pub promptfoo: PathBuf,
    /// The `bin` folder of a Python environment with skills-ref and agnix.
    pub python: PathBuf,
    pub claude: PathBuf,
    pub trivial_host: PathBuf,
}

fn made(name: &str, make: impl FnOnce(&Path) -> duct::Expression) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join("peers")
        .join(name);
    if let Some(making) = AtomicFolder::begin(&folder).unwrap() {
        make(&making.staging)
            .stdout_to_stderr()
            .run()
            .unwrap_or_else(|error| panic!("cannot install {name}: {error}"));
        making.commit().unwrap();
    }
    folder
}

/// promptfoo needs Node 22.
fn node() -> PathBuf {
    let is_new = duct::cmd!("node", "-p", "parseInt(process.versions.node) >= 22")
        .read()
        .is_ok_and(|said| said == "true");
    match is_new {
        true => which::which("node").unwrap(),
        false => made("node-22", |to| {
            duct::cmd!(
                "micromamba",
                "create",
                "-qyp",
                to.join("env"),
                "-c",
                "conda-forge",
                "nodejs=22"
            )
        })
        .join("env/bin/node"),
    }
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
        let source = include_str!("trivial_host.rs");
        let trivial_host = made(&format!("host-{}", digest([source])), |to| {
            duct::cmd!(
                "rustc",
                "-O",
                "--edition",
                "2024",
                "-",
                "-o",
                to.join("host")
            )
            .stdin_bytes(source)
        });
        Self {
            node: node(),
            promptfoo: promptfoo.join("node_modules/.bin/promptfoo"),
            python: python.join("bin"),
            claude: executable_of(CLAUDE, "@anthropic-ai/claude-code-*/claude"),
            trivial_host: trivial_host.join("host"),
        }
    }
}
