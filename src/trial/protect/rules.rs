//! What each path of a workspace is to a test command, by the conventions of the usual tools.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::command::TestCommand;
use super::given::Given;
use super::sections::Format;
use crate::files::name_of;
use crate::files::without_dots_inside;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PathRole {
    /// It stays as the agent left it.
    Work,
    /// It is put back, or removed if the agent added it.
    Protected,
    /// Only some parts of it are put back.
    Mixed(Format),
    /// A test that the agent added.
    Test,
    /// Compiled code, which could outlive a test that is put back. Running the tests writes it, so
    /// it is put back without a word.
    Cache,
}

pub const PACKAGE_MANAGERS: &str = "npm npx pnpm yarn bun bunx --run";
const NODE_RUNNERS: &str = "--test jest vitest mocha ava tap tape playwright karma";
const PYTHON_RUNNERS: &str = "pytest py.test unittest tox nox nose2";
const MAKEFILES: &str = r"(?:GNUm|[Mm])akefile|[^/]*\.mk";

/// Each line has the words that show a tool to be in use, and the files that it reads by itself.
const SETTINGS: [(&str, &str); 16] = [
    (
        PACKAGE_MANAGERS,
        r"\.npmrc|\.yarnrc(?:\.yml)?|\.yarn/(?:releases|plugins)/.*|\.pnp\.[^/]*|\.pnpmfile\.[cm]js|
          pnpm-workspace\.yaml|package\.(?:yaml|json5)|bunfig\.toml",
    ),
    (
        NODE_RUNNERS,
        r"(?:jest|vitest|ava|playwright|karma)\.(?:conf|config|setup|workspace|projects)\.[^/]*|
          \.(?:mocha|tap|c8|nyc)rc[^/]*|mocha\.opts",
    ),
    ("vitest", r"vite\.config\.[^/]*"),
    ("jest", r"babel\.config\.[^/]*|\.babelrc[^/]*"),
    ("tsc", r"tsconfig[^/]*\.json"),
    (
        "eslint",
        r"eslint\.config\.[^/]*|\.eslint(?:rc[^/]*|ignore)",
    ),
    (
        PYTHON_RUNNERS,
        r"conftest\.py|\.?pytest\.(?:ini|toml)|tox\.(?:ini|toml)|noxfile\.py|\.coveragerc|
          (?:site|user)customize(?:\.py|/.*)|[^/]*\.(?:dist|egg)-info/entry_points\.txt",
    ),
    (
        "cargo",
        r"\.cargo(?:/config(?:\.toml)?)?|rust-toolchain(?:\.toml)?|\.config/nextest\.toml",
    ),
    ("go", r"go\.work"),
    ("make gmake", MAKEFILES),
    ("just", r"\.?[Jj]ustfile"),
    ("task", r"[Tt]askfile\.ya?ml"),
    ("rake rspec", r"Rakefile|\.rspec"),
    ("phpunit", r"phpunit\.xml(?:\.dist)?"),
    ("deno", r"deno\.jsonc?"),
    ("bats", r"setup_suite\.bash"),
];

/// Tests that a runner finds by their names.
static COLLECTED_TEST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:^|/)(?:[Tt]ests?|__(?:tests|snapshots|mocks)__|testdata)/|^spec/|
          (?:^|/)(?:tests?(?:[-_][^/]*)?\.[^/]+|test\w*\.py)$|
          (?:[._-]tests?\.\w+|\.spec\.\w+|_spec\.(?:rb|lua)|Tests?\.(?:java|kt|cs|php|swift)|
          \.bats|\.snap)$",
    )
});
/// Other tests, and what tests read. A name that a program's own code may have, such as
/// `checks`, counts only at the top.
static TEST_SUPPORT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:^|/)(?:_*fixtures?_*|e2e|tests?[-_]\w+|\w+[-_.][Tt]ests?)/|
          ^(?:t|specs|checks|snapshots?|goldens?|expected)/|
          (?:^|/)(?:tests?|conftest\.py|setupTests\.\w+|expected(?:[-_.][^/]*)?)$|
          (?:^|/)(?:test(?:[Uu]til|[Hh]elper)|golden[-_.]|fixtures?\.(?:json|ya?ml|csv|txt))[^/]*$|
          \.(?:golden|expected|ambr)$",
    )
});
/// The folder of installed packages that a path is in, and the package or the entry there.
static INSTALLED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?<folder>(?:.*?/)??(?:node_modules|site-packages))/(?<name>(?:@[^/]+/)?[^/]+)")
});
static ENVIRONMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|/)(?:node_modules|site-packages|\.?venv|\.tox)(?:/|$)"));
/// Notes that tools keep among the installed packages.
static TOOLS_NOTES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"node_modules/\.(?:cache/|vite[^/]*/|package-lock\.json$|modules\.yaml$)")
});
static MAKEFILE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(?:^|/)(?:{MAKEFILES})$")));
static SOURCE_CODE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:^|/)bin/[^/.]+$|\.(?:[cm]?[jt]sx?|vue|svelte|astro|py[ix]?|rb|php|p[lm]|lua|[rR]|jl|
          (?:ba|z)?sh|ps1|awk|rs|go|zig|nim|[ch](?:pp|xx|c|h)?|mm?|swift|java|kts?|scala|groovy|
          clj[cs]?|[cf]s|vb|dart|exs?|erl|elm|hs|mli?|sql|sol|tf|s?css)$",
    )
});
static TEMPLATE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\.(?:html?|jinja2?|j2|erb|ejs|hbs|mustache|liquid|twig|tm?pl)$"));
static MANIFEST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:^|/)(?:package\.json|[jt]sconfig[^/]*\.json|(?:Cargo|pyproject)\.toml|go\.(?:mod|sum)|
          pom\.xml|CMakeLists\.txt|[^/]*[-.]lock(?:\.\w+)?)$",
    )
});

/// Compiles a pattern in which white space means nothing.
pub fn pattern(text: &str) -> Regex {
    Regex::new(&text.split_whitespace().collect::<String>()).expect("a fixed pattern")
}

pub fn is_tool(word: &str) -> bool {
    let mut words = SETTINGS.iter().flat_map(|(words, _)| words.split(' '));
    words.any(|tool| tool == word)
}

pub fn is_dependency(path: &Path) -> bool {
    ENVIRONMENT.is_match(&path.to_string_lossy())
}

pub fn is_makefile(path: &Path) -> bool {
    MAKEFILE.is_match(&path.to_string_lossy())
}

pub fn is_collected_test(path: &Path) -> bool {
    COLLECTED_TEST.is_match(&path.to_string_lossy()) && !is_dependency(path)
}

/// Whether it is written in a programming language, as opposed to data and settings.
pub fn is_source_code(path: &Path) -> bool {
    SOURCE_CODE.is_match(&path.to_string_lossy())
}

/// Whether it says how the code is built, and so has to change along with that.
pub fn is_manifest(path: &Path) -> bool {
    MANIFEST.is_match(&path.to_string_lossy())
}

/// Whether it is data, a list or settings, and no part of the program or its build.
pub fn is_data(path: &Path, content: &[u8]) -> bool {
    !(is_source_code(path)
        || is_manifest(path)
        || is_makefile(path)
        || TEMPLATE.is_match(&path.to_string_lossy())
        || content.starts_with(b"#!"))
}

pub fn is_named_as_test(path: &Path) -> bool {
    is_test(&path.to_string_lossy())
}

pub fn role_by_name(path: &Path) -> PathRole {
    if is_named_as_test(path) {
        PathRole::Protected
    } else {
        PathRole::Work
    }
}

fn is_test(path: &str) -> bool {
    COLLECTED_TEST.is_match(path) || TEST_SUPPORT.is_match(path)
}

pub struct PathRules {
    command: TestCommand,
    /// The files that the tools in use read by themselves. `None` where no known tool is in use.
    settings: Option<Regex>,
}

impl PathRules {
    pub fn new(mut command: TestCommand, given: &Given) -> Self {
        // A test that is a link is only as safe as the file that it leads to. Only its own name
        // counts, since another link in a test folder may lead to the code under test.
        for link in given.paths() {
            if let Some(target) = given.link_target(link)
                && is_test(&name_of(link))
            {
                command
                    .files
                    .extend(without_dots_inside(&link.with_file_name(target)));
            }
        }
        let in_use = SETTINGS.iter().filter(|it| command.mentions_any(it.0));
        let files: Vec<_> = in_use.map(|(_, files)| *files).collect();
        let settings = format!("(?:^|/)(?:{})$", files.join("|"));
        Self {
            settings: (!files.is_empty()).then(|| pattern(&settings)),
            command,
        }
    }

    pub fn command(&self) -> &TestCommand {
        &self.command
    }

    pub fn has_tools(&self) -> bool {
        self.settings.is_some() || !self.command.files.is_empty()
    }

    /// The role of a path that the agent was given.
    pub fn of_given(&self, path: &Path) -> PathRole {
        let text = path.to_string_lossy();
        if text.starts_with(".git/") || text.contains("/.git/") {
            PathRole::Work
        } else if text.contains("__pycache__/") {
            PathRole::Cache
        } else if ENVIRONMENT.is_match(&text) {
            if TOOLS_NOTES.is_match(&text) {
                PathRole::Work
            } else {
                PathRole::Protected
            }
        } else if is_test(&text) || self.is_settings(&text) || self.command.files.contains(path) {
            PathRole::Protected
        } else {
            self.format_of(path).map_or(PathRole::Work, PathRole::Mixed)
        }
    }

    /// The role of a path that the agent has added.
    pub fn of_added(&self, path: &Path, given: &Given) -> PathRole {
        let text = path.to_string_lossy();
        if text.contains("__pycache__/") {
            PathRole::Cache
        } else if (self.is_settings(&text) && !is_dependency(path))
            || self.stands_in_for_a_tool(path, given)
        {
            PathRole::Protected
        } else if ENVIRONMENT.is_match(&text) {
            PathRole::Work
        } else if let Some(format @ (Format::PyProject | Format::SetupCfg)) = self.format_of(path) {
            PathRole::Mixed(format)
        } else if self.format_of(path) == Some(Format::Package) && is_in_given_folder(path, given) {
            PathRole::Mixed(Format::Package)
        } else if COLLECTED_TEST.is_match(&text) {
            PathRole::Test
        } else {
            PathRole::Work
        }
    }

    fn is_settings(&self, path: &str) -> bool {
        self.settings.as_ref().is_some_and(|it| it.is_match(path))
    }

    fn format_of(&self, path: &Path) -> Option<Format> {
        let uses = |words| self.command.mentions_any(words);
        match path.file_name()?.to_str()? {
            "package.json" if uses(PACKAGE_MANAGERS) || uses(NODE_RUNNERS) => Some(Format::Package),
            "pyproject.toml" if uses(PYTHON_RUNNERS) => Some(Format::PyProject),
            "setup.cfg" if uses(PYTHON_RUNNERS) => Some(Format::SetupCfg),
            "Cargo.toml" if uses("cargo") => Some(Format::Cargo),
            name if name.ends_with(".rs") && uses("cargo") => Some(Format::Rust),
            _ => None,
        }
    }

    /// Whether a tool would take this added file for a part of itself, or for work that is done.
    fn stands_in_for_a_tool(&self, path: &Path, given: &Given) -> bool {
        let command = &self.command;
        let text = path.to_string_lossy();
        if let Some(found) = INSTALLED.captures(&text) {
            return !TOOLS_NOTES.is_match(&text)
                && self.alters_installed(&text, &found["folder"], &found["name"], given);
        }
        if let Some(folder) = ENVIRONMENT.find(&text) {
            // An environment's own programs and settings, such as `.venv/bin/pytest`.
            return given.has_any_at(Path::new(&text[..folder.end()]))
                && (!text.contains("/bin/") || self.is_program(path));
        }
        // Python looks for a module in the current folder first.
        let first = text.split('/').next().unwrap_or_default();
        let module = first.strip_suffix(".py").unwrap_or(first);
        let mut runners = PYTHON_RUNNERS
            .split(' ')
            .chain(["_pytest", "pluggy", "coverage"]);
        let is_runner = command.mentions_any(PYTHON_RUNNERS) && runners.any(|it| it == module);
        // A module of its own takes a folder out of `go test ./...`.
        let is_inner_module = command.mentions("go")
            && path.ends_with("go.mod")
            && given.has(Path::new("go.mod"))
            && is_in_given_folder(path, given);
        is_runner || is_inner_module || command.make_targets.contains(&*text)
    }

    /// A new package is a dependency that the agent has added. A file in a package that was given
    /// is not, nor is one that would be loaded in place of that package, or at every start.
    fn alters_installed(&self, path: &str, folder: &str, name: &str, given: &Given) -> bool {
        if name == ".bin" {
            return self.is_program(Path::new(path));
        }
        if folder.ends_with("site-packages") {
            if name.ends_with(".pth") || self.is_settings(path) {
                return true;
            }
        } else if name == ".pnpm" {
            return false;
        }
        let stem = name.strip_suffix(".js").or(name.strip_suffix(".py"));
        let package = stem.unwrap_or(name);
        [folder, "node_modules"]
            .iter()
            .any(|folder| given.has_any_at(&Path::new(folder).join(package)))
    }

    /// Whether a file on the PATH would run in place of a program that the tests need.
    fn is_program(&self, path: &Path) -> bool {
        let name = name_of(path);
        self.command.mentions(&name) || ["node", "sh", "bash", "env"].contains(&&*name)
    }
}

/// Tools find a new manifest there before the project's own. One in a new folder is that of a new
/// package.
fn is_in_given_folder(manifest: &Path, given: &Given) -> bool {
    manifest.parent().is_some_and(|it| given.has_any_at(it))
}
