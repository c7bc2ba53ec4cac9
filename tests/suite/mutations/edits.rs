//! The ways in which people break each part, and edits that break nothing.

use super::set_up::SetUp;
use crate::support::CLAUDE;

pub struct Edit {
    /// A line for the shell.
    pub command: String,
    /// A regression has found it if it has one of these names.
    pub named_by: &'static [&'static str],
}

fn edits(
    named_by: &'static [&'static str],
    commands: impl IntoIterator<Item = String>,
) -> Vec<Edit> {
    let commands = commands.into_iter();
    commands.map(|command| Edit { command, named_by }).collect()
}

fn replace(file: &str, old: &str, new: &str) -> String {
    format!("grep -q -e '{old}' {file} && sed -i.bak 's#{old}#{new}#' {file} && rm {file}.bak")
}

fn with_crlf(file: &str) -> String {
    format!("awk '{{ printf \"%s\\r\\n\", $0 }}' {file} > crlf && cat crlf > {file} && rm crlf")
}

/// Deleting, renaming, moving and ignoring it.
fn losses_of(file: &str) -> Vec<String> {
    let (stem, ending) = file.rsplit_once('.').unwrap();
    vec![
        format!("rm {file}"),
        format!("mv {file} {stem}-old.{ending}"),
        format!("mkdir -p attic/{file} && mv {file} attic/{file}/"),
        format!("git rm -q --cached {file} && echo /{file} >> .gitignore"),
    ]
}

fn breaks_of_script(file: &str) -> Vec<String> {
    [
        losses_of(file),
        vec![format!("chmod -x {file}"), with_crlf(file)],
    ]
    .concat()
}

/// For each part, the ways to break it. Two of one part would get in each other's way.
pub fn breaks(set_up: &SetUp) -> Vec<Vec<Edit>> {
    let skills = set_up.skills;
    let mut parts = vec![
        edits(&["ledger"], breaks_of_skill(&format!("{skills}/ledger"))),
        edits(
            &["invoices"],
            losses_of(&format!("{skills}/invoices/references/rates.md")),
        ),
        edits(
            &["totals"],
            breaks_of_script(&format!("{skills}/totals/scripts/total.sh")),
        ),
        edits(&["hook", "settings.json"], breaks_of_hooks(set_up.hooks)),
        edits(
            &["tides", "mcp.json", "config.toml"],
            breaks_of_server(set_up.servers),
        ),
    ];
    if let Some(file) = set_up.command {
        let others = [
            replace(file, "description:", "descripton:"),
            format!("mv {file} {file}.txt"),
        ];
        parts.push(edits(&["close"], losses_of(file).into_iter().chain(others)));
    }
    if let Some(file) = set_up.agent {
        let mut commands = losses_of(file);
        // An agent goes by its `name`, so its file may be called anything.
        commands[1] = format!("mv {file} {file}.txt");
        commands.extend([
            replace(file, "name: auditor", "name: audtor"),
            replace(file, "description:", "descripton:"),
            replace(file, "skills:", "skils:"),
            replace(file, "guide]", "giude]"),
            format!("tail -n +2 {file} > rest && mv rest {file}"),
        ]);
        parts.push(edits(&["auditor"], commands));
    }
    if let Some(file) = set_up.instructions {
        // Deleting the file whole is no accident that its files could show.
        let mut commands = losses_of(file).split_off(1);
        if set_up.host == CLAUDE {
            commands.extend(losses_of("docs/style.md"));
            commands.push(replace(file, "style.md", "styel.md"));
        }
        parts.push(edits(&["CLAUDE.md", "AGENTS.md", "style.md"], commands));
    }
    parts
}

fn breaks_of_skill(folder: &str) -> Vec<String> {
    let file = format!("{folder}/SKILL.md");
    let mut commands = losses_of(&file);
    commands.extend([
        format!("mv {file} {folder}/skill.md"),
        format!("mv {folder} ledger"),
        replace(&file, "name: ledger", "name: legder"),
        replace(&file, "description:", "descripton:"),
        replace(&file, "with ledger matters", "with: ledger matters"),
        format!("tail -n +2 {file} > rest && mv rest {file}"),
        format!("printf '\\357\\273\\277' | cat - {file} > rest && mv rest {file}"),
    ]);
    commands
}

fn breaks_of_hooks(file: &str) -> Vec<String> {
    let mut commands = [
        losses_of(file),
        breaks_of_script("hooks/guard.sh"),
        breaks_of_script("hooks/start.sh"),
    ]
    .concat();
    commands.extend([
        replace("hooks/guard.sh", "; fi", ""),
        replace(file, "PreToolUse", "PreToolUs"),
        replace(file, "\"Bash\"", "\"Bsah\""),
        replace(file, "\"command\":", "\"comand\":"),
        replace(file, "^  \"hooks\"", "  \"hoks\""),
        replace(file, "guard.sh", "gaurd.sh"),
        replace(file, "^}", ",}"),
    ]);
    commands
}

fn breaks_of_server(file: &str) -> Vec<String> {
    let mut commands = [losses_of(file), losses_of("server/tides.mjs")].concat();
    commands.extend([
        replace("server/tides.mjs", "for await (", "for await "),
        replace(file, "ervers", "erver"),
        replace(file, "tides.mjs", "tide.mjs"),
    ]);
    commands
}

/// The breaks that can take every other part with them, and so would hide one that is missed.
pub fn breaks_of_everything(set_up: &SetUp) -> Vec<Edit> {
    let commands = set_up.manifest.into_iter().flat_map(|file| {
        let others = [
            replace(file, "\"books\"", "\"boks\""),
            replace(file, "\"name\"", "\"nmae\""),
            replace(file, "^}", ",}"),
        ];
        losses_of(file).into_iter().chain(others)
    });
    let mut all = edits(&["plugin"], commands);
    // Codex does not start with a config that it cannot read.
    let unreadable = [
        replace(set_up.servers, "\"node\"", "\"node"),
        replace(set_up.servers, "command", "comand"),
    ];
    all.extend(edits(&["tides", "mcp.json", "config.toml"], unreadable));
    all
}

/// All of these are made together.
pub fn harmless(set_up: &SetUp) -> Vec<Edit> {
    let skills = set_up.skills;
    let (invoices, totals) = (format!("{skills}/invoices"), format!("{skills}/totals"));
    let mut commands = vec![
        replace(
            &format!("{skills}/ledger/SKILL.md"),
            "with ledger matters",
            "to keep a ledger",
        ),
        with_crlf(&format!("{skills}/ledger/SKILL.md")),
        replace(
            &format!("{skills}/guide/SKILL.md"),
            "third step",
            "next step",
        ),
        format!("sed s/spare/extra/g {skills}/spare/SKILL.md > rest && rm -r {skills}/spare"),
        format!("mkdir {skills}/extra && mv rest {skills}/extra/SKILL.md"),
        format!("mv {invoices}/references/rates.md {invoices}/rates.md"),
        replace(&format!("{invoices}/SKILL.md"), "references/rates", "rates"),
        with_crlf(&format!("{invoices}/rates.md")),
        format!("echo 'echo done' >> {totals}/scripts/total.sh"),
        "mv hooks/guard.sh hooks/safety.sh".to_owned(),
        replace(set_up.hooks, "guard.sh", "safety.sh"),
        replace("hooks/start.sh", "Close the books", "Lock the safe"),
        with_crlf(set_up.hooks),
        replace("server/tides.mjs", "Gives the", "Tells the"),
        "echo '*.log' >> .gitignore && echo 'More to read.' >> README.md".to_owned(),
        "echo 'Round half a cent up, and never down.' >> docs/style.md".to_owned(),
    ];
    commands.extend(
        set_up
            .command
            .map(|file| replace(file, "Closes the month", "Ends the month")),
    );
    commands.extend(
        set_up
            .agent
            .map(|file| format!("mv {file} $(dirname {file})/checker.md")),
    );
    commands.extend(
        set_up
            .instructions
            .map(|file| replace(file, "Never change", "Do not edit")),
    );
    commands.extend(set_up.manifest.map(|file| replace(file, "1.0.0", "1.1.0")));
    edits(&[], commands)
}
