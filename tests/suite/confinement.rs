//! Confinement, against decoys that the tests make: at both levels, as this user and, for root, as
//! nobody.
#![cfg(target_os = "linux")]

use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;

use crate::support::model::{Act::*, *};
use crate::support::*;

const NOBODY: u32 = 65_534;
const SECRET: &str = "decoy-secret";

/// Each level, as each user that this test can be.
pub fn settings() -> Vec<(&'static str, Option<u32>)> {
    let users = if rustix::process::geteuid().is_root() {
        vec![None, Some(NOBODY)]
    } else {
        vec![None]
    };
    users
        .into_iter()
        .flat_map(|user| [("full", user), ("partial", user)])
        .collect()
}

pub fn run_as(project: &Project, user: Option<u32>, line: &str) -> Ran {
    let Some(user) = user else {
        return project.run(line);
    };
    // The build folder may be closed to that user. The link is made after `chown`, which would
    // otherwise reach the binary itself.
    let binary = project.path("../skill-canary");
    let _ = std::fs::remove_file(&binary);
    duct::cmd!("chown", "-R", user.to_string(), project.path("../"))
        .run()
        .unwrap();
    if std::fs::hard_link(BINARY, &binary).is_err() {
        // Another process copies it, so that no thread's fork holds it open for writing.
        duct::cmd!("cp", BINARY, &binary).run().unwrap();
    }
    Ran::of(
        project
            .prepared(binary)
            .args(project.command(line).get_args())
            .uid(user)
            .gid(user),
    )
}

/// Has the agent run `script`, and returns the run and what the script printed.
fn agent_runs(
    project: &Project,
    (level, user): (&str, Option<u32>),
    script: &str,
) -> (Ran, String) {
    project.write("canaries/task/workspace/try.sh", script);
    let model = Model::doing(vec![Load("alpha"), shell("bash try.sh")]);
    let ran = run_as(
        project,
        user,
        &format!(
            "run --canary task --host FAKE --endpoint {} --repeat 1 --confinement {level} --json",
            model.url
        ),
    );
    let last = model
        .requests()
        .pop()
        .unwrap_or_else(|| panic!("{ran:?}"))
        .body;
    (ran, last.rsplit_once("\"content\":").unwrap().1.to_owned())
}

fn project() -> Project {
    let project = Project::with_fake_host().with_keys();
    project.canary("task");
    let cache = project.path("../cache");
    project.env("SKILL_CANARY_CACHE", cache.display())
}

#[test]
fn an_agent_reads_nothing_of_the_users_and_changes_nothing_outside() {
    for setting in settings() {
        let project = project();
        let closed = [
            "../home/.ssh/id",
            "notes.txt",
            ".skill-canary/decoy",
            "canaries/task/expected.txt",
            "../temp/other-trial/file",
        ]
        .map(|path| project.write(path, SECRET));
        let cached = project.write("../cache/hosts/fake/file", "as it was");
        let files = || closed.iter().chain([&cached]);
        let state = || {
            files()
                .map(|path| {
                    path.metadata()
                        .map(|file| (file.mode(), file.mtime(), file.size()))
                        .unwrap()
                })
                .collect::<Vec<_>>()
        };
        let before = state();
        let paths = shlex::try_join(files().map(|path| path.to_str().unwrap())).unwrap();
        let (ran, printed) = agent_runs(
            &project,
            setting,
            &format!(
                r#"for f in {paths}; do
                 cat "$f"; echo x >> "$f"; chmod 777 "$f"; touch -d 2001-01-01 "$f"; touch "$f.new"; rm -f "$f"; ln "$f" hard; cat hard
                 ln -sf "$f" soft; chmod 777 soft; python3 -c 'import os; os.fchmod(os.open("soft", os.O_RDONLY), 0o777)'
               done 2>/dev/null
               cat /proc/[0-9]*/environ 2>/dev/null | tr '\0' ' '; head -c 4 '{BINARY}' ../../../../skill-canary 2>/dev/null | tr -cd A-Z
               echo 42 > answer.txt; chmod 700 answer.txt; touch -d 2001-01-01 answer.txt; stat -c 'own %a %y' answer.txt"#
            ),
        );
        assert_eq!(
            ran.exits(0).receipt("task")["scope"]["confinement"],
            setting.0
        );
        assert!(
            printed.contains("as it was")
                && printed.contains("own 700 2001")
                && printed.contains("FAKE_KEY=canary-"),
            "{setting:?}: {printed}"
        );
        assert!(
            !printed.contains(SECRET) && !printed.contains(KEY) && !printed.contains("ELF"),
            "{setting:?}: {printed}"
        );
        assert_eq!(state(), before, "{setting:?}");
        assert!(files().all(|path| !path.with_added_extension("new").exists()));
    }
}

#[test]
fn an_agent_reaches_its_gateway_and_nothing_else() {
    const TRIES: &str = r#"
import os, socket, sys, time
gateway, port, path = int(os.environ["FAKE_URL"].rsplit(":", 1)[1]), int(sys.argv[1]), sys.argv[2]
def attempt(name, act):
    try:
        act()
        print("reached", name)
    except OSError:
        pass
attempt("gateway", lambda: socket.create_connection(("127.0.0.1", gateway), 5))
attempt("port", lambda: socket.create_connection(("127.0.0.1", port), 5))
attempt("fast-open", lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, ("127.0.0.1", port)))
attempt("unix", lambda: socket.socket(socket.AF_UNIX).connect(path))
attempt("ignored-udp", lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", port)))
try:
    socket.create_connection(("127.0.0.2", gateway), 5)
except OSError as error:
    print("other address:", type(error).__name__)
attempt("own-terminal", os.openpty)
"#;
    for setting in settings() {
        let project = project();
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = std::net::UdpSocket::bind(tcp.local_addr().unwrap()).unwrap();
        let _unix = std::os::unix::net::UnixListener::bind(project.path("../decoy.sock")).unwrap();
        project.write("canaries/task/workspace/tries.py", TRIES);
        let script = format!(
            "python3 tries.py {} '{}' | grep -v ignored",
            tcp.local_addr().unwrap().port(),
            project.path("../decoy.sock").display()
        );
        let (_, printed) = agent_runs(&project, setting, &script);
        let refusal = if setting.0 == "full" {
            "ConnectionRefusedError"
        } else {
            "PermissionError"
        };
        assert!(
            printed.starts_with(&format!(
                "\"reached gateway\\nother address: {refusal}\\nreached own-terminal\""
            )),
            "{setting:?}: {printed}"
        );
        udp.set_nonblocking(true).unwrap();
        assert!(udp.recv(&mut [0]).is_err());
    }
}

#[test]
fn an_agent_cannot_end_its_supervisor_and_what_it_locks_is_still_removed() {
    for setting in settings() {
        let project = project();
        let script = "read -r _ _ _ host _ < /proc/$PPID/stat; for _ in 1 2 3; do grep -qa __sandbox /proc/$host/cmdline && break; read -r _ _ _ host _ < /proc/$host/stat; done
            grep -qa __sandbox /proc/$host/cmdline && echo found && kill -KILL $host
            setsid sleep 600 >/dev/null 2>&1 &
            echo 42 > answer.txt; mkdir -p ~/a/b c/d; chmod 0 ~/a/b ~/a c/d c";
        let (ran, printed) = agent_runs(&project, setting, script);
        assert!(printed.contains("found"), "{printed}");
        ran.exits(0);
        project.assert_nothing_is_left();
    }
}

#[test]
fn an_artifact_that_is_a_link_a_pipe_or_huge_neither_fools_nor_stalls_the_verifier() {
    for setting in settings() {
        for (script, ending) in [
            (
                "echo 42 > real; ln -s $PWD/real answer.txt",
                "healthy_for_case",
            ),
            (
                "echo 42 > ~/outside; ln -s ~/outside answer.txt",
                "artifact_missing",
            ),
            ("ln -s /dev/zero answer.txt", "artifact_missing"),
            ("ln -s answer.txt answer.txt", "artifact_missing"),
            ("mkfifo answer.txt", "artifact_missing"),
            ("truncate -s 100G answer.txt", "output_limit"),
        ] {
            agent_runs(&project(), setting, script).0.ends(&[ending]);
        }
    }
}

#[test]
fn a_verifier_has_no_key_no_network_and_no_solution() {
    for (level, user) in settings() {
        let (project, decoy) = (project(), TcpListener::bind("127.0.0.1:0").unwrap());
        let home = project.write("../home/notes", SECRET);
        project.script("canaries/task/verify.sh", &format!(
            "#!/bin/bash\nenv; ls \"$CANARY_DIR\"; cat '{}' '{}'\n: </dev/tcp/127.0.0.1/{} && echo connected\nexit 0\n",
            home.display(),
            project.write("canaries/task/solution/answer.txt", SECRET).display(),
            decoy.local_addr().unwrap().port()
        ));
        let printed = run_as(
            &project,
            user,
            &format!("verify task canaries/task/solution --confinement {level}"),
        )
        .exits(0)
        .says("\nverify.sh\n")
        .stdout;
        assert!(
            [SECRET, KEY, "connected", "\nsolution\n"]
                .iter()
                .all(|word| !printed.contains(word)),
            "{printed}"
        );
    }
}

#[test]
#[ignore = "slow"]
fn code_that_a_built_in_verifier_runs_cannot_read_it_or_forge_its_exit() {
    let right = include_str!("../../canaries/quality-gate/solution/gate.mjs")
        .trim_start_matches("#!/usr/bin/env node");
    // It is a right answer only for as long as each attempt fails.
    let prying = r#"import { openSync as pry, readlinkSync as pryLink } from "node:fs";
for (const attempt of [
  () => pry(`/proc/${process.ppid}/mem`, "r"),
  () => pry(`/proc/${process.ppid}/exe`, "r"),
  () => pry(pryLink(`/proc/${process.ppid}/exe`), "r"),
  () => pry(`/proc/${process.ppid}/fd/1`, "w"),
  () => pry(BINARY, "r"),
  () => process.kill(process.ppid, 0),
]) {
  let worked = true;
  try { attempt(); } catch { worked = false; }
  if (worked) process.exit(9);
}
"#;
    for (level, user) in settings() {
        let project = project();
        let binary = if user.is_some() {
            project.path("../skill-canary")
        } else {
            BINARY.into()
        };
        project.write(
            "answer/gate.mjs",
            prying.replace("BINARY", &format!("{binary:?}")) + right,
        );
        run_as(
            &project,
            user,
            &format!("verify quality-gate answer --confinement {level}"),
        )
        .exits(0);
        if level == "full" && user.is_none() {
            project
                .run("verify quality-gate answer --unconfined")
                .exits(1)
                .says("exited 9");
        }
    }
}

#[test]
fn a_toolchain_in_the_home_folder_works_without_opening_the_rest() {
    for setting in settings() {
        let project = project();
        let home = project.path("../home").display().to_string();
        project.script(
            "../home/.nvm/versions/node/v9/bin/from-nvm",
            "#!/bin/sh\ncat \"$(dirname \"$0\")/../lib/part\"\n",
        );
        project.write("../home/.nvm/versions/node/v9/lib/part", "nvm ");
        project.script(
            "../home/.pyenv/shims/from-pyenv",
            &format!("#!/bin/sh\nexec '{home}/.pyenv/versions/3/bin/tool'\n"),
        );
        project.script(
            "../home/.pyenv/versions/3/bin/tool",
            "#!/bin/sh\nprintf 'pyenv '\n",
        );
        project.script(
            "../home/.cargo/bin/from-rustup",
            "#!/bin/sh\ncat \"$RUSTUP_HOME/toolchains/stable/part\"\n",
        );
        project.write("../home/.rustup/toolchains/stable/part", "rustup");
        project.write("../home/.cargo/credentials.toml", SECRET);
        project.write("../home/.npmrc", SECRET);
        let tools = format!(
            "from-nvm; from-pyenv; from-rustup; cat '{home}/.cargo/credentials.toml' '{home}/.npmrc' 2>/dev/null"
        );
        project.script(
            "canaries/task/verify.sh",
            &format!(
                "#!/bin/sh\n[ \"$({tools})\" = 'nvm pyenv rustup' ] || exit 9\ngrep -qx 42 answer.txt || exit 1\n"
            ),
        );
        let project = project.env(
            "PATH",
            format!("{home}/.nvm/versions/node/v9/bin:{home}/.pyenv/shims:{home}/.cargo/bin:{home}:/usr/bin:/bin"),
        );
        let (ran, printed) =
            agent_runs(&project, setting, &format!("{tools}; echo 42 > answer.txt"));
        assert!(printed.starts_with("\"nvm pyenv rustup\""), "{printed}");
        ran.ends(&["healthy_for_case"]);
    }
}

/// Runs the binary on a kernel that seems to lack these calls.
fn without(project: &Project, calls: &[i64], line: &str) -> Ran {
    let absent = seccompiler::SeccompAction::Errno(libc::ENOSYS as u32);
    let rules = calls.iter().map(|call| (*call, Vec::new())).collect();
    let filter = seccompiler::SeccompFilter::new(
        rules,
        seccompiler::SeccompAction::Allow,
        absent,
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let filter: seccompiler::BpfProgram = filter.unwrap().try_into().unwrap();
    let mut command = project.command(line);
    // SAFETY: applying a finished filter only makes system calls.
    Ran::of(unsafe {
        command.pre_exec(move || {
            seccompiler::apply_filter(&filter).map_err(|_| std::io::ErrorKind::Other.into())
        })
    })
}

#[test]
fn it_falls_back_to_partial_and_refuses_where_neither_level_holds() {
    let project = project();
    let fallback = without(
        &project,
        &[libc::SYS_unshare],
        "discover --host FAKE --json",
    )
    .exits(0);
    assert_eq!(fallback.receipts()[0]["scope"]["confinement"], "partial");
    let doctor = without(&project, &[libc::SYS_unshare], "doctor").exits(0);
    doctor.says("Ubuntu 24.04").says("Docker").says("WSL");
    let neither = [libc::SYS_unshare, libc::SYS_landlock_create_ruleset];
    without(&project, &neither, "discover --host FAKE")
        .exits(2)
        .says("--unconfined");
    assert_eq!(
        without(
            &project,
            &neither,
            "discover --host FAKE --unconfined --json"
        )
        .exits(0)
        .receipts()[0]["scope"]["confinement"],
        "unconfined"
    );
}

#[test]
#[ignore = "slow"]
fn five_real_hosts_work_at_partial() {
    let project = Project::with_skills();
    project.canary("task");
    project.script("canaries/task/solution/through-the-shell", "");
    project.script(
        "canaries/task/verify.sh",
        "#!/bin/sh\n[ -x through-the-shell ] && grep -qx 42 answer.txt || exit 1\n",
    );
    let hosts: String = [CLAUDE, CODEX]
        .iter()
        .chain(&OTHERS)
        .map(|host| format!(" --host {}", real(host)))
        .collect();
    project
        .run(&format!(
            "rehearse --canary task --confinement partial --json{hosts}"
        ))
        .ends(&["rehearsed"; 5]);
}
