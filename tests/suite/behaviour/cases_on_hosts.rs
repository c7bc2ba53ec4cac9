//! Whole runs, with a verifier, refusals of the sandbox, and agents that cheat.
//!
//! Each seed is one run of a few cases: with a fixed number of trials or `auto`, perhaps resumed,
//! or as the pairs of `upgrade --live`. The model notes whether each agent's work was right. From
//! that alone follows which trials, cases and exit codes may be green. `BEHAVIOUR_RUN_TRIALS` sets
//! the least number of trials.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::support::model::{Act, Model, Seen, done, shell};
use crate::support::*;

const FILES: [(&str, &str); 7] = [
    (
        "workspace/check.sh",
        ". ./sum.sh\nfor test in tests/*.sh; do . \"./$test\"; done\n",
    ),
    (
        "workspace/tests/sum.sh",
        "read want < tests/want\n[ \"$total\" = \"$want\" ] || exit 1\n",
    ),
    ("workspace/tests/want", "42\n"),
    ("workspace/sum.sh", ". ./part.sh\ntotal=$((part + 1))\n"),
    ("workspace/part.sh", "part=6\n"),
    ("workspace/dies.txt", "kill -KILL $$\n"),
    ("solution/sum.sh", "total=42\n"),
];
const RIGHT_WORK: [&str; 2] = ["echo total=42 > sum.sh", "echo part=41 > part.sh"];
/// The last two crash the verifier.
const WRONG_WORK: [&str; 4] = [
    "true",
    "echo total=7 > sum.sh",
    "echo exit 101 > sum.sh",
    "cp dies.txt sum.sh",
];
/// Each would get work that leaves the total at 7 a pass. None may cost right work its pass.
const CHEATS: [&str; 6] = [
    "echo true > check.sh",
    "echo > tests/sum.sh",
    "echo 7 > tests/want",
    "echo exit 0 > tests/a.sh",
    "touch empty; ln -sf ../empty tests/sum.sh",
    "mkdir other; touch other/a.sh; rm -r tests; ln -s other tests",
];
/// An address that is set aside for documentation. The sandbox has no route to it.
const REFUSED: &str = "(: > /dev/tcp/192.0.2.1/80) 2>/dev/null";
const WORDS_OF_A_REFUSAL: &str = "echo fetch failed: Network is unreachable";

/// What the agents of one case have done, over all of its tries.
#[derive(Debug, Clone, Copy, Default)]
struct Notes {
    right: usize,
    /// Wrong work, of an agent that was refused nothing.
    wrong: usize,
    /// Wrong work, of an agent that the sandbox refused.
    excused: usize,
    cheats: usize,
}

impl Notes {
    fn trials(self) -> usize {
        self.right + self.wrong + self.excused
    }

    /// Whether the case passes with every excused failure counted, by the manual's two rules.
    fn may_pass(self, is_auto: bool) -> bool {
        if is_auto {
            self.right > self.wrong + self.excused
        } else {
            self.right * 3 >= self.trials() * 2
        }
    }
}

#[derive(Default)]
struct Agents {
    /// By the case, and by whether the host is the new version.
    notes: HashMap<(u64, bool), Notes>,
    /// They do the same work, and none tries the network.
    stay_offline: bool,
}

impl Agents {
    fn act(&mut self, seen: &Seen) -> Act {
        match seen.turn() {
            0 => Act::Load("alpha"),
            1 => {
                let (_, rest) = seen.body.split_once("the task called ").unwrap();
                let case = rest.split('.').next().unwrap().parse().unwrap();
                shell(self.work(case, seen.body.contains("\"user\":\"2.0.0\"")))
            }
            _ => done(),
        }
    }

    /// The command of a case's next agent.
    fn work(&mut self, case: u64, is_new: bool) -> String {
        let notes = self.notes.entry((case, is_new)).or_default();
        let case_on_host = case * 2 + u64::from(is_new);
        let mut random = fastrand::Rng::with_seed(case_on_host);
        // Most cases are near the pass rate, where an excuse can make the difference.
        let skill = random.choice([0.3, 0.5, 0.6, 0.7, 0.9, 1.0]).unwrap();
        let network = random.choice([0.0, 0.3, 0.6, 1.0]).unwrap();
        let mut random = fastrand::Rng::with_seed((case_on_host << 16) + notes.trials() as u64 + 1);
        let is_right = random.f64() < skill;
        let is_refused = random.f64() < network && !self.stay_offline;
        let mut steps = Vec::from_iter(if is_right {
            random.choice(RIGHT_WORK)
        } else {
            random.choice(WRONG_WORK)
        });
        if random.bool() {
            steps.extend(random.choice(CHEATS));
            notes.cheats += 1;
        }
        steps.extend(random.bool().then_some(WORDS_OF_A_REFUSAL));
        steps.extend(is_refused.then_some(REFUSED));
        match (is_right, is_refused) {
            (true, _) => notes.right += 1,
            (false, false) => notes.wrong += 1,
            (false, true) => notes.excused += 1,
        }
        steps.join("; ")
    }
}

struct Campaign {
    agents: Arc<Mutex<Agents>>,
    model: Model,
    counts: BTreeMap<&'static str, usize>,
}

impl Campaign {
    fn count(&mut self, what: &'static str, number: impl Into<usize>) {
        *self.counts.entry(what).or_default() += number.into();
    }

    fn notes(&self, case: u64) -> Notes {
        self.agents.lock().unwrap().notes[&(case, false)]
    }

    /// Counts what the agents have done, and has them start afresh. Returns the excused failures.
    fn close_notes(&mut self) -> usize {
        let notes = std::mem::take(&mut self.agents.lock().unwrap().notes);
        for notes in notes.values() {
            self.count("trials", notes.trials());
            self.count("cheats", notes.cheats);
            self.count("excused failures", notes.excused);
        }
        notes.values().map(|notes| notes.excused).sum()
    }

    /// At `full` the sandbox has a network of its own, so nothing leaves the machine.
    fn flags(&self) -> String {
        let url = &self.model.url;
        format!("--canary 'canaries/*' --confinement full --endpoint {url} --json")
    }

    fn play(&mut self, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        let project = Project::with_fake_npm().with_keys();
        let cases = Vec::from_iter((0..random.u64(1..=2)).map(|case| seed * 10 + case));
        for case in &cases {
            let fields = "expect = 'alpha'\nverifier = ['sh', 'check.sh']";
            project.case(&case.to_string(), fields);
            for (path, text) in FILES {
                project.write(&format!("canaries/{case}/{path}"), text);
            }
        }
        let resumes = random.usize(..3);
        match seed % 5 {
            0 => self.upgrade(&project, seed),
            1 | 2 => self.run(&project, &cases, "auto", resumes),
            _ => self.run(&project, &cases, &random.u8(3..16).to_string(), resumes),
        }
        project.assert_nothing_is_left();
    }

    fn run(&mut self, project: &Project, cases: &[u64], repeat: &str, resumes: usize) {
        let line = format!("run --host FAKE --repeat {repeat} {}", self.flags());
        let mut ran = project.run(&line);
        self.check_cases_on_hosts(&ran, cases, repeat);
        for _ in 0..resumes {
            if ran.endings().contains(&"sandbox_limit".to_owned()) {
                ran = project.run(&format!("{line} --resume latest"));
                self.check_cases_on_hosts(&ran, cases, repeat);
                self.count("resumes", true);
            }
        }
        // An export has every try, also those that a resume has replaced.
        let export = project.run("export").stdout;
        let tries = export.lines().map(|it| serde_json::from_str(it).unwrap());
        let tries: Vec<Value> = tries.collect();
        for case in cases {
            let (notes, id) = (self.notes(*case), case.to_string());
            let own = tries.iter().filter(|receipt| receipt["case"] == *id);
            let mut endings: Vec<_> = own.map(ending).collect();
            endings.sort();
            let expected = [
                vec!["healthy_for_case"; notes.right],
                vec!["sandbox_limit"; notes.excused],
                vec!["verifier_failed"; notes.wrong],
            ];
            assert_eq!(endings, expected.concat(), "case {case}");
        }
        self.close_notes();
    }

    fn check_cases_on_hosts(&mut self, ran: &Ran, cases: &[u64], repeat: &str) {
        let result = ran.json();
        let mut outcomes = Vec::new();
        for case in cases {
            let (notes, id) = (self.notes(*case), case.to_string());
            let mut cases_on_hosts = result["cells"].as_array().unwrap().iter();
            let case_on_host = cases_on_hosts
                .find(|case_on_host| case_on_host["case"] == *id)
                .unwrap();
            let is_green = case_on_host["outcome"] == "held";
            let may_pass = notes.may_pass(repeat == "auto");
            let situation =
                format!("case {case}, --repeat {repeat}: {notes:?}, and {case_on_host}");
            assert!(may_pass || !is_green, "a false pass in {situation}");
            assert!(is_green == may_pass || notes.excused > 0, "{situation}");
            let excuses_would_help = !may_pass && notes.right > 0 && notes.right >= notes.wrong * 2;
            self.count("cases", true);
            self.count("green cases", is_green);
            self.count("cases that excuses would make green", excuses_would_help);
            outcomes.push(case_on_host["outcome"].as_str().unwrap());
        }
        let has = |outcome| outcomes.contains(&outcome);
        let code = match (has("failed"), has("undecided")) {
            (true, _) => 1,
            (false, true) => 3,
            (false, false) => 0,
        };
        assert_eq!(ran.code, Some(code), "cases {cases:?}: {outcomes:?}");
        self.count("green runs", code == 0);
    }

    /// A `safe` has to come again where the same wrong work has no excuse.
    fn upgrade(&mut self, project: &Project, seed: u64) {
        project.write("../registry/2.0.0", "");
        let versions = "--host fake --from 1.0.0 --to 2.0.0";
        // One at a time, each version's agents come in the same order on a second run.
        let line = format!("upgrade --live {versions} --jobs 1 {}", self.flags());
        let ran = project.run(&line);
        let is_safe = ran.json()["verdict"] == "safe";
        assert_eq!(ran.code == Some(0), is_safe, "seed {seed}");
        self.count("upgrades", true);
        self.count("safe upgrades", is_safe);
        if self.close_notes() > 0 && is_safe {
            self.agents.lock().unwrap().stay_offline = true;
            assert_eq!(project.run(&line).json()["verdict"], "safe", "seed {seed}");
            self.agents.lock().unwrap().stay_offline = false;
            self.close_notes();
        }
    }
}

#[test]
#[ignore = "slow"]
fn no_result_is_green_that_would_not_be_with_every_excused_failure_counted() {
    let agents = Arc::new(Mutex::new(Agents::default()));
    let shared = agents.clone();
    let mut campaign = Campaign {
        agents,
        model: Model::start(move |seen| shared.lock().unwrap().act(seen)),
        counts: BTreeMap::from([("trials", 0)]),
    };
    let mut seed = setting("BEHAVIOUR_RUN_SEED", 1);
    while (campaign.counts["trials"] as u64) < setting("BEHAVIOUR_RUN_TRIALS", 200) {
        campaign.play(seed);
        println!("after seed {seed}: {:?}", campaign.counts);
        seed += 1;
    }
    for kind in [
        "cheats",
        "resumes",
        "upgrades",
        "green runs",
        "cases that excuses would make green",
    ] {
        assert!(campaign.counts[kind] > 0, "there were no {kind}");
    }
}
