//! A trial starts from a workspace that no earlier one has marked, be it an overlay or a copy.
#![cfg(target_os = "linux")]

use crate::confinement::{run_as, settings};
use crate::faults::after_mounting;
use crate::not_the_skills_fault::run_line;
use crate::support::model::{Act::*, *};
use crate::support::*;

/// Fails on any mark of an earlier trial's, and then leaves each kind of mark.
const MARKS: &str = r#"
import mmap, os
assert open("src/a/one").read() == "one", "content"
assert os.listxattr("src/a") == os.listxattr("src/b/two") == os.listxattr(".") == [], "attribute"
for path in ["src/b", "src/c", "src/b/two", "."]:
    assert os.stat(path).st_mtime > 1000, "time"
assert os.stat("src/d").st_mode & 0o777 != 0o700, "mode"
assert not os.path.exists("src/d/new") and os.path.exists("src/d/gone"), "entry"
with open("src/a/one", "r+b") as file:
    memory = mmap.mmap(file.fileno(), 0)
    memory[0:3] = memory[0:3].upper()
for path in ["src/a", "src/b/two", "."]:
    try: os.setxattr(path, "user.mark", b"1")
    except OSError: pass
os.chmod("src/d", 0o700)
os.rename("src/d/gone", "src/d/new")
open("answer.txt", "w").write("42\n")
for path in ["src/b", "src/c", "src/b/two", "."]:
    os.utime(path, (1, 1))
"#;

/// A project whose canary `task` has a workspace that is large enough for an overlay, and in which
/// the agent runs `work.sh`. `folder` is the canary's own `workspace/`, or a project's folder.
fn project_with(folder: &str, work: &str) -> (Project, Model) {
    let project = Project::with_fake_host().with_keys();
    project.canary("task");
    if folder == "app" {
        let file = "canaries/task/canary.toml";
        project.write(file, project.read(file) + "workspace = 'app'\n");
    }
    for path in ["a/one", "b/two", "c/deep/three", "d/gone"] {
        project.write(
            &format!("{folder}/src/{path}"),
            path.rsplit('/').next().unwrap(),
        );
    }
    for number in 0..200 {
        project.write(&format!("{folder}/data/{number}"), "");
    }
    project.write(&format!("{folder}/marks.py"), MARKS);
    project.write(&format!("{folder}/work.sh"), format!("set -e\n{work}\n"));
    let model = Model::doing(vec![Load("alpha"), shell("sh work.sh")]);
    (project, model)
}

fn two_trials(model: &Model, level: &str) -> String {
    let line = run_line("FAKE", model).replace("--repeat 1", "--repeat 2");
    format!("{line} --jobs 1 --confinement {level}")
}

#[test]
fn no_mark_of_one_trial_reaches_the_next() {
    for folder in ["canaries/task/workspace", "app"] {
        for (level, user) in settings() {
            let (project, model) = project_with(folder, "python3 marks.py");
            run_as(&project, user, &two_trials(&model, level)).ends(&["healthy_for_case"; 2]);
            project.assert_nothing_is_left();
        }
    }
}

/// On tmpfs a write through `mmap` changes no time. An overlay, as in Docker, can hold no other.
#[test]
fn nor_does_it_on_tmpfs_or_on_a_disk_that_takes_no_overlay() {
    let layers = "lowerdir=../l,upperdir=../u,workdir=../w,userxattr";
    for mount in [
        "mount -t tmpfs none ../temp",
        &format!("mkdir ../l ../u ../w && mount -t overlay -o {layers} none ../temp"),
    ] {
        let (project, model) = project_with("app", "python3 marks.py");
        after_mounting(&project, mount, &two_trials(&model, "full")).ends(&["healthy_for_case"; 2]);
    }
}

#[test]
fn in_an_overlay_folders_can_be_renamed_and_all_see_the_finished_work() {
    let work = r#"
        test "$(stat -f -c %T .)" = overlayfs
        git mv src/a src/renamed
        (cd src; node -e 'fs.renameSync("c/", process.env.PWD + "/../moved")')
        rm -r src/d; mkdir src/d
        echo 42 > src/d/real; ln -s "$PWD/src/d/real" answer.txt
        ln -s /etc/passwd outside; mkfifo src/b/pipe"#;
    let verifier = r#"#!/bin/sh -e
        grep -qx 42 answer.txt
        python3 -c 'import os; os.rename("src/b", "b")'
        test -L answer.txt || exit 0
        test ! -e src/a -a ! -e src/d/gone -a ! -L outside -a ! -e b/pipe -a ! -e .skills
        test "$(cat src/renamed/one moved/deep/three b/two)" = onethreetwo"#;
    for (level, user) in settings().into_iter().filter(|(level, _)| *level == "full") {
        let (project, model) = project_with("app", work);
        project.script("canaries/task/verify.sh", verifier);
        let line = format!("{} --keep ../kept", two_trials(&model, level));
        run_as(&project, user, &line).ends(&["healthy_for_case"; 2]);
        let kept = |path: &str| {
            let pattern = format!(
                "{}/*trial*/workspace/{path}",
                project.path("../kept").display()
            );
            glob::glob(&pattern).unwrap().count()
        };
        let counts = ["src/renamed/one", "src/d/real", "src/a", "data"].map(kept);
        assert_eq!(counts, [2, 2, 0, 0]);
        project.assert_nothing_is_left();
    }
}

#[test]
fn a_verifier_reads_a_large_canarys_files_and_cannot_change_them_for_the_next() {
    let verifier = r#"#!/bin/sh
        given=$CANARY_DIR/workspace/src/a/one
        grep -qx one "$given" || exit 1
        echo changed | tee "$given"
        grep -qx 42 answer.txt"#;
    for level in [
        "--confinement full",
        "--confinement partial",
        "--unconfined",
    ] {
        let (project, model) = project_with("canaries/task/workspace", "echo 42 > answer.txt");
        project.script("canaries/task/verify.sh", verifier);
        let line = two_trials(&model, "full").replace("--confinement full", level);
        project.run(&line).ends(&["healthy_for_case"; 2]);
    }
}

#[test]
fn a_large_workspace_with_no_history_gets_one_where_a_skill_runs_git() {
    let work = "test \"$(stat -f -c %T .)\" = overlayfs; git log -1; echo 42 > answer.txt";
    let (project, model) = project_with("canaries/task/workspace", work);
    let file = "skills/beta/SKILL.md";
    project.write(file, project.read(file) + "\nThe state: !`git status`\n");
    project.script(
        "canaries/task/verify.sh",
        "#!/bin/sh\ntest ! -e .git -a -s answer.txt\n",
    );
    project
        .run(&two_trials(&model, "full"))
        .ends(&["healthy_for_case"; 2]);
}

#[test]
fn a_file_counts_as_removed_also_where_its_folder_was_removed_or_replaced() {
    let work = "rm src/a/one; rm -r src/b src/c; mkdir src/c";
    let (project, model) = project_with("canaries/task/workspace", work);
    let line = run_line("FAKE", &model) + " --keep-failed --confinement full";
    project.run(&line).exits(1);
    let explained = project.run("explain").stdout;
    let removed = explained
        .lines()
        .filter_map(|line| line.split_once("│ removed "));
    let removed: Vec<_> = removed.map(|(_, path)| path).collect();
    assert_eq!(
        removed,
        ["src/a/one", "src/b/two", "src/c/deep/three"],
        "{explained}"
    );
}
