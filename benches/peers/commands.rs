//! Each command once, with its text and with its JSON, on a small and a large set-up.
//!
//! `SET_UPS=SMALL:LARGE` names two repositories, of which copies are used.
//! Without it the set-ups are made up, and a ratio far above that of their sizes shows work that
//! grows too fast.

use std::path::Path;
use std::{env, fs};

use base64::Engine;
use regex::Regex;

use crate::collection::with_many_skills;
use crate::measure::cost;
use crate::support::logs::{LATER, Log};
use crate::support::model::{Act, Model, Seen, done, shell};
use crate::support::{BINARY, CLAUDE, Project, real};

const MADE_UP_SIZES: [usize; 2] = [5, 500];
const EARLIER_CLAUDE: &str = "claude-code@2.1.217";
const NEW_DESCRIPTION: &str = "Use for requests about zebras.";
const CONVERSATIONS: usize = 100;

/// A set-up with what the commands need, and the skill that they are asked about.
struct SetUp {
    project: Project,
    skill: String,
}

impl SetUp {
    fn copy_of(repository: &Path) -> Self {
        let project = Project::new();
        project.shell(&format!("git clone -q '{}' .", repository.display()));
        Self::of(project)
    }

    fn of(project: Project) -> Self {
        let project = project.with_keys().with_npm();
        let pattern = format!("{}/**/SKILL.md", project.path("").display());
        let file = glob::glob(&pattern).unwrap().next().unwrap().unwrap();
        let folder = file.parent().unwrap().file_name().unwrap();
        let skill = folder.to_str().unwrap().to_owned();
        project.write("../cases.toml", cases_for(&skill));
        for number in 0..CONVERSATIONS {
            let log = Log::claude(&format!("c{number}"), &project.path(""), LATER);
            let log = log.prompt("Hello").listing(&format!("- {skill}: Helps."));
            let file = format!("../home/.claude/projects/project/c{number}.jsonl");
            project.write(&file, log.load(&skill).text);
        }
        project.write("NOTES.txt", "Something to commit.");
        project.commit();
        // An edit for `diff` to look at.
        let text = fs::read_to_string(&file).unwrap();
        fs::write(file, text + "\nEnd by saying what was done.\n").unwrap();
        Self { project, skill }
    }
}

fn cases_for(skill: &str) -> String {
    let case = |n| format!("[[case]]\nprompt = 'Request {n} about zebras.'\nexpect = '{skill}'\n");
    (1..=6).map(case).collect()
}

/// As a writer it leaves the file that is asked for. Otherwise it loads the skill that has the new
/// description, if one has.
fn play(seen: &Seen, skill: &str) -> Act {
    let leave = |file: &str, text: &str| {
        let encoded = base64::engine::general_purpose::STANDARD.encode(text);
        shell(format!("echo {encoded} | base64 -d > {file}"))
    };
    let entry = Regex::new(&format!(r"- ([\w:-]+): {NEW_DESCRIPTION}")).unwrap();
    if seen.turn() > 0 {
        done()
    } else if seen.body.contains("Write test prompts") {
        leave("cases.toml", &cases_for(skill))
    } else if seen.body.contains("Write a new description") {
        leave("description.txt", NEW_DESCRIPTION)
    } else {
        let found = entry.captures(&seen.body);
        found.map_or_else(done, |found| Act::Load(found[1].to_owned().leak()))
    }
}

/// Each command's name and arguments, and words that show that it did its work. A command may use
/// what an earlier one left.
fn commands(skill: &str, endpoint: &str) -> Vec<(&'static str, String, String)> {
    let (host, version) = real(CLAUDE).split_once('@').unwrap();
    let (_, earlier) = real(EARLIER_CLAUDE).split_once('@').unwrap();
    let on_host = format!("--host {CLAUDE}");
    let live = format!("{on_host} --endpoint {endpoint}");
    let live_cases = format!("{live} --cases ../cases.toml");
    let commands: [(&str, &str, &str); 26] = [
        ("doctor", "", "confinement"),
        ("hosts list", "", "codex"),
        ("check", "", "skills"),
        ("usage", "", skill),
        ("boundaries", "--cases ../cases.toml", skill),
        ("discover --quick", &on_host, CLAUDE),
        ("discover", &on_host, CLAUDE),
        ("discover --fix --dry-run", &on_host, "fix"),
        (
            "upgrade",
            &format!("--host {host} --from {earlier} --to {version}"),
            earlier,
        ),
        (
            "bisect",
            &format!("--host {host} --good {earlier} --bad {version} --on model"),
            "model",
        ),
        ("diff", &format!("--base HEAD {on_host}"), skill),
        ("probe", &format!("Hello --repeat 1 {live}"), "probe-"),
        ("draft", &format!("{skill} {live}"), ".toml"),
        ("tune", &format!("{skill} {live_cases}"), "better"),
        ("run --dry-run", &live_cases, "trials"),
        ("run", &format!("--repeat 1 {live_cases}"), "no_skill"),
        ("report", "", "no_skill"),
        ("explain", "", "no_skill"),
        ("history", "", "live"),
        ("compare", "latest latest", "6"),
        (
            "export",
            "> ../receipts.jsonl && grep -m1 no_skill ../receipts.jsonl",
            "no_skill",
        ),
        (
            "import",
            "../receipts.jsonl --store ../imported && ls ../imported",
            "receipts.db",
        ),
        ("init", &on_host, "skill-canary.toml"),
        ("verify", "first canaries/first/solution", "first"),
        ("rehearse", "", "rehearsed"),
        ("pin", "", "skill-canary.lock"),
    ];
    let owned = commands.map(|(name, rest, proof)| (name, rest.to_owned(), proof.to_owned()));
    owned.into()
}

/// The seconds of wall time that each command takes on a set-up, by its name.
fn time_all(SetUp { project, skill }: SetUp, format: &str) -> Vec<(&'static str, f64)> {
    let played = skill.clone();
    let model = Model::start(move |seen| play(seen, &played));
    let timed = commands(&skill, &model.url)
        .into_iter()
        .map(|(name, rest, proof)| {
            // A command that finds a fault exits 1, and has still done its whole work.
            let line = format!("sh -c '\"$0\" {name} {format} {rest} || test $? = 1' '{BINARY}'");
            (name, cost(&project, &line, &proof).wall)
        });
    timed.collect()
}

pub fn each() {
    let named: Vec<_> = env::var_os("SET_UPS")
        .iter()
        .flat_map(env::split_paths)
        .collect();
    let set_up = |size: usize| match named.get(size) {
        Some(repository) => SetUp::copy_of(repository),
        None => SetUp::of(with_many_skills(MADE_UP_SIZES[size])),
    };
    // The first round fetches the releases that `bisect` needs, and fills the cache.
    time_all(set_up(0), "");
    let rounds = [(0, ""), (0, "--json"), (1, ""), (1, "--json")];
    let columns = rounds.map(|(size, format)| time_all(set_up(size), format));
    println!("| command | small | as JSON | large | as JSON |");
    for (row, (name, _)) in columns[0].iter().enumerate() {
        let seconds = columns
            .each_ref()
            .map(|column| format!("{:.2}", column[row].1));
        println!("| `{name}` | {} |", seconds.join(" | "));
    }
}
