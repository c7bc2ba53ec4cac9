//! A throwaway project, and the binary run in it with a cleared environment.

pub mod browser;
pub mod history;
pub mod logs;
pub mod model;

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs};

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_skill-canary");
pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");
pub const CLAUDE: &str = "claude-code@2.1.358";
pub const CODEX: &str = "codex@0.177.4";
pub const OTHERS: [&str; 3] = ["gemini-cli@0.72.0", "opencode@1.19.5", "copilot@1.0.102"];
pub const PI: &str = "pi@0.74.2";
pub const QWEN: &str = "qwen-code@0.24.4";
pub const KEY: &str = "sk-the-real-key-0123456789";

/// This process's PATH, without pyenv's shims if there is another Python. Through a shim, Python
/// takes eight times as long to start, and the tests start it hundreds of times.
static PATH: LazyLock<String> = LazyLock::new(|| {
    let path = env::var("PATH").unwrap();
    let folders = path.split(':');
    let direct =
        Vec::from_iter(folders.filter(|folder| !folder.ends_with("pyenv/shims"))).join(":");
    match which::which_in("python3", Some(&direct), REPOSITORY) {
        Ok(_) => direct,
        Err(_) => path,
    }
});

pub fn cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache")
}

/// What npm needs to reach its registry, and nothing that names a model or a key.
pub fn npm_environment() -> Vec<(String, String)> {
    let is_for_npm = |name: &str| {
        name.starts_with("NPM_CONFIG_") || name.ends_with("_PROXY") || name == "NODE_EXTRA_CA_CERTS"
    };
    let mut kept: Vec<_> = env::vars()
        .filter(|(name, _)| is_for_npm(&name.to_uppercase()))
        .collect();
    for (name, place) in [
        ("npm_config_userconfig", ".npmrc"),
        ("npm_config_cache", ".npm"),
    ] {
        if !kept.iter().any(|(set, _)| set.eq_ignore_ascii_case(name)) {
            kept.extend(
                env::home_dir()
                    .map(|home| (name.to_owned(), home.join(place).display().to_string())),
            );
        }
    }
    kept
}

/// A real host, for a test of the second tier. It refuses any other, so that the first stays quick.
#[track_caller]
pub fn real(host: &str) -> &str {
    // The benchmarks share this code, and have no tiers.
    let is_test = env!("CARGO_CRATE_NAME") == "suite";
    assert!(
        !is_test || env::args().any(|argument| argument.ends_with("-ignored")),
        "use the fake host, or mark this test `#[ignore = \"real host\"]`"
    );
    installed(host)
}

/// Installs a host once, and gives its name back.
pub fn installed(host: &str) -> &str {
    static INSTALLED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if !INSTALLED.lock().unwrap().contains(host) {
        Project::new()
            .with_npm()
            .run(&format!("hosts install {host}"))
            .exits(0);
        INSTALLED.lock().unwrap().insert(host.to_owned());
    }
    host
}

/// The file that a cached host is started by.
pub fn executable_of(host: &str, below_node_modules: &str) -> PathBuf {
    let pattern = format!(
        "{}/hosts/{}/npm-*/node_modules/{below_node_modules}",
        cache().display(),
        real(host).replace('@', "/")
    );
    glob::glob(&pattern).unwrap().next().unwrap().unwrap()
}

/// Builds a program of one source file, once.
pub fn built(source: &'static str) -> PathBuf {
    let name = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(source));
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("program-{name}"));
    if !program.exists() {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let new = folder.path().join("program");
        duct::cmd!("rustc", "-O", "--edition", "2024", "-", "-o", &new)
            .stdin_bytes(source)
            .run()
            .unwrap();
        fs::rename(new, &program).unwrap();
    }
    program
}

/// What a test needs beyond Rust and Node. Without it the test is skipped and says so, unless
/// `required` is set.
pub fn or_skip<T>(found: Option<T>, what: &str, required: &str) -> Option<T> {
    if found.is_none() {
        assert!(env::var_os(required).is_none(), "{what} is missing");
        // Straight to the stream, which the test harness does not capture.
        std::io::Write::write_all(
            &mut std::io::stderr(),
            format!("skipped: a test needs {what}\n").as_bytes(),
        )
        .unwrap();
    }
    found
}

pub fn tool(name: &str) -> Option<PathBuf> {
    or_skip(which::which(name).ok(), name, "REQUIRE_TEST_TOOLS")
}

pub fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// A script that stands for the binary, and gives every live command an endpoint.
pub fn launcher_for(endpoint: &str) -> String {
    format!(
        "#!/bin/sh\ncase \"$*\" in run* | probe* | *--live*) set -- \"$@\" --endpoint {endpoint} ;; esac\nexec '{BINARY}' \"$@\"\n"
    )
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(
            started.elapsed() < Duration::from_secs(120),
            "it never came to be that {what}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn skill_text(name: &str, description: &str) -> String {
    let line = |step: &str| {
        format!(
            "In the {step} step of {name}, write down what {name} needs and check it against the {name} list.\n"
        )
    };
    let body: String =
        "first second third fourth fifth sixth seventh eighth ninth tenth eleventh last"
            .split(' ')
            .map(line)
            .collect();
    format!("---\nname: {name}\ndescription: {description}\n---\n\n{body}")
}

pub struct Project {
    pub root: tempfile::TempDir,
    env: Vec<(String, String)>,
}

impl Project {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        for folder in ["project", "home", "temp"] {
            fs::create_dir(root.path().join(folder)).unwrap();
        }
        Self {
            root,
            env: Vec::new(),
        }
    }

    /// With the skills `alpha`, `beta` and `gamma`.
    pub fn with_skills() -> Self {
        let project = Self::new();
        for (name, topic) in [
            ("alpha", "invoices and billing"),
            ("beta", "database migrations"),
            ("gamma", "release notes"),
        ] {
            project.skill(
                name,
                &format!("Helps with {topic}. Use when a task is about {topic}."),
            );
        }
        project
    }

    /// With the three skills, and the fake host as the user's own. `FAKE` in a command line names
    /// it.
    pub fn with_fake_host() -> Self {
        Self::with_skills().and_fake_host()
    }

    /// Adds the fake host alone. It reads skills from `.skills`.
    pub fn and_fake_host(self) -> Self {
        self.write(
            "../home/.config/skill-canary/hosts/fake.toml",
            include_str!("../../fakes/fake.toml"),
        );
        self.script("../fake-host", include_str!("../../fakes/host.sh"));
        self
    }

    /// With the fake host as version 1.0.0 of a fake registry, and a cache of its own.
    pub fn with_fake_npm() -> Self {
        let project = Self::with_fake_host();
        project.script("../tools/npm", include_str!("../../fakes/npm.sh"));
        project.write("../registry/1.0.0", "");
        let (registry, cache) = (project.path("../registry"), project.path("../cache"));
        project
            .with_tools()
            .env("REGISTRY", registry.display())
            .env("SKILL_CANARY_CACHE", cache.display())
    }

    /// Puts the folder `../tools` first on PATH.
    pub fn with_tools(self) -> Self {
        let path = format!("{}:{}", self.path("../tools").display(), *PATH);
        self.env("PATH", path)
    }

    pub fn with_npm(mut self) -> Self {
        self.env.extend(npm_environment());
        self
    }

    pub fn env(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.env.push((name.to_owned(), value.to_string()));
        self
    }

    pub fn with_keys(self) -> Self {
        [
            "ANTHROPIC_API_KEY",
            "OPENAI_API_KEY",
            "GEMINI_API_KEY",
            "FAKE_KEY",
        ]
        .iter()
        .fold(self, |project, name| project.env(name, KEY))
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        let root = self.root.path().canonicalize().unwrap();
        relative
            .strip_prefix("../")
            .map_or(root.join("project").join(relative), |rest| root.join(rest))
    }

    pub fn write(&self, relative: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    pub fn script(&self, relative: &str, text: &str) -> PathBuf {
        let path = self.write(relative, text);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    pub fn skill(&self, name: &str, description: &str) {
        self.write(
            &format!("skills/{name}/SKILL.md"),
            skill_text(name, description),
        );
    }

    /// A skill with 320 lines, no two of which are alike, and more front matter.
    pub fn long_skill(&self, name: &str, front_matter: &str) {
        let mut random = fastrand::Rng::with_seed(name.bytes().map(u64::from).sum());
        let mut text = format!(
            "---\nname: {name}\ndescription: Helps with {name} matters.\n{front_matter}---\n"
        );
        for number in 1..=320 {
            let words = [(); 7].map(|()| (0..7).map(|_| random.lowercase()).collect::<String>());
            text += &format!("Step {number}: {}.\n", words.join(" "));
        }
        self.write(&format!("skills/{name}/SKILL.md"), text);
    }

    /// Commits all of the project, which becomes a git repository if it is none.
    pub fn commit(&self) {
        let user = "git -c user.name=t -c user.email=t@localhost";
        self.shell(&format!(
            "git init -q && git add -A && {user} commit -qm step"
        ));
    }

    /// Runs a line for the shell in the project, which has to succeed.
    #[track_caller]
    pub fn shell(&self, line: &str) {
        let ran = Ran::of(self.prepared("sh").args(["-c", line]));
        assert_eq!(ran.code, Some(0), "{line}\n{}", ran.stderr);
    }

    /// A canary about routing alone.
    pub fn case(&self, id: &str, labels: &str) {
        self.write(
            &format!("canaries/{id}/canary.toml"),
            format!("prompt = \"Please see to the task called {id}.\"\n{labels}\n"),
        );
    }

    /// A canary that expects `alpha`, and `42` in `answer.txt`.
    pub fn canary(&self, id: &str) {
        self.case(
            id,
            "expect = \"alpha\"\nartifacts = [\"answer.txt\"]\nverifier = [\"./verify.sh\"]",
        );
        self.script(
            &format!("canaries/{id}/verify.sh"),
            "#!/bin/sh\ngrep -qx 42 answer.txt || exit 1\n",
        );
        self.write(&format!("canaries/{id}/solution/answer.txt"), "42\n");
    }

    pub fn prepared(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .current_dir(self.path(""))
            .stdin(Stdio::null());
        command
            .env("PATH", &*PATH)
            .env("HOME", self.path("../home"))
            .env("TMPDIR", self.path("../temp"));
        command
            .env("SKILL_CANARY_CACHE", cache())
            .envs(self.env.iter().cloned());
        command
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.prepared(BINARY);
        command
            .args(shlex::split(&line.replace("--host FAKE", "--host fake=../fake-host")).unwrap());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    /// Every process that was started from this project and still runs.
    pub fn survivors(&self) -> Vec<String> {
        let root = self.path("../temp");
        let processes = fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let ours = processes.filter(|process| {
            // At `full`, only its mounts show where a process really is.
            let mounts = fs::read_to_string(process.join("mountinfo")).unwrap_or_default();
            let name = self.root.path().file_name().unwrap().to_str().unwrap();
            fs::read_link(process.join("cwd")).is_ok_and(|folder| folder.starts_with(&root))
                || mounts.contains(&format!("{name}/temp/skill-canary-"))
        });
        ours.filter_map(|process| fs::read_to_string(process.join("cmdline")).ok())
            .collect()
    }

    /// No file of the store, kept trials included, has any of these texts.
    #[track_caller]
    pub fn assert_store_lacks(&self, texts: &[&str]) {
        for entry in walkdir::WalkDir::new(self.path(".skill-canary")) {
            let path = entry.unwrap().into_path();
            let content =
                String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into_owned();
            for text in texts {
                assert!(!content.contains(text), "{} has `{text}`", path.display());
            }
        }
    }

    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        assert_eq!(self.survivors(), Vec::<String>::new());
        let left: Vec<_> = fs::read_dir(self.path("../temp"))
            .unwrap()
            .map(|entry| entry.unwrap().file_name())
            .collect();
        assert!(left.is_empty(), "{left:?}");
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        Self::from(command.output().unwrap())
    }

    pub fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    fn all(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{:.6000}", self.all());
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.all().contains(words),
            "`{words}` is not in:\n{:.6000}",
            self.all()
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{:.6000}", self.all()))
    }

    #[track_caller]
    pub fn receipts(&self) -> Vec<Value> {
        self.json()["receipts"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn receipt(&self, case: &str) -> Value {
        self.receipts()
            .into_iter()
            .find(|receipt| receipt["case"] == case)
            .unwrap()
    }

    /// Each receipt's reason, or its state where it has none.
    #[track_caller]
    pub fn endings(&self) -> Vec<String> {
        self.receipts().iter().map(ending).collect()
    }

    #[track_caller]
    pub fn ends(self, expected: &[&str]) -> Self {
        assert_eq!(self.endings(), expected, "{:.6000}", self.all());
        self
    }

    /// Holds each named case to its ending.
    #[track_caller]
    pub fn cases_end(self, expected: &[(&str, &str)]) -> Self {
        let seen: Vec<_> = expected
            .iter()
            .map(|(case, _)| (*case, ending(&self.receipt(case))))
            .collect();
        assert_eq!(
            seen,
            expected
                .iter()
                .map(|(case, ending)| (*case, ending.to_string()))
                .collect::<Vec<_>>(),
            "{:.4000}",
            self.stderr
        );
        self
    }
}

pub fn ending(receipt: &Value) -> String {
    receipt["reason"]
        .as_str()
        .or(receipt["state"].as_str())
        .unwrap()
        .to_owned()
}

/// "check subject" for each regression.
pub fn regressions(result: &Value) -> Vec<String> {
    let changes = result["changes"].as_array().unwrap().iter();
    let lost = changes.filter(|change| change["regression"] == true);
    lost.map(|change| format!("{} {}", change["way"], change["subject"]).replace('"', ""))
        .collect()
}

/// The text of all files below a folder.
pub fn everything_in(folder: std::path::PathBuf) -> String {
    let files = walkdir::WalkDir::new(folder)
        .into_iter()
        .flatten()
        .flat_map(|entry| std::fs::read(entry.path()));
    files
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        .collect()
}
