//! Made-up collections of any size, and `check` on them.

use crate::install::Peers;
use crate::measure::{cost, interleaved, report};
use crate::support::{BINARY, Project};

pub fn prose(random: &mut fastrand::Rng, words: usize) -> String {
    let mut word = |_| {
        (0..random.usize(2..9))
            .map(|_| random.lowercase())
            .collect::<String>()
    };
    (0..words).map(&mut word).collect::<Vec<_>>().join(" ")
}

/// Each has a description of about 200 characters and a body of about 4 KB.
pub fn with_many_skills(count: usize) -> Project {
    let (project, mut random) = (Project::new(), fastrand::Rng::with_seed(1));
    for number in 0..count {
        let description = format!("Use when {}.", prose(&mut random, 32));
        let body: String = (0..50)
            .map(|_| format!("- {}.\n", prose(&mut random, 13)))
            .collect();
        let text = format!(
            "---\nname: skill-{number}\ndescription: {description}\n---\n\n# Steps\n\n{body}"
        );
        project.write(&format!("skills/skill-{number}/SKILL.md"), text);
    }
    project
}

pub fn check(peers: &Peers) {
    let (large, small, python) = (
        with_many_skills(2000),
        with_many_skills(200),
        peers.python.display(),
    );
    let validate = "import pathlib, skills_ref; print(sum(not skills_ref.validate(p) for p in pathlib.Path(\"skills\").iterdir()))";
    let [ours, tenth, reference, agnix] = interleaved(
        9,
        [
            &|| {
                cost(
                    &large,
                    &format!("'{BINARY}' check"),
                    "2000 skills, 0 errors",
                )
            },
            &|| cost(&small, &format!("'{BINARY}' check"), "200 skills, 0 errors"),
            &|| {
                cost(
                    &large,
                    &format!("'{python}/python' -c '{validate}'"),
                    "2000",
                )
            },
            &|| {
                cost(
                    &large,
                    &format!("'{python}/agnix' --format json ."),
                    "\"files_checked\": 2000",
                )
            },
        ],
    );
    for (beside, theirs, target) in [
        ("skills-ref", reference, 0.1),
        ("agnix", agnix, 1.0),
        ("`check` on 200", tenth, 10.0),
    ] {
        report(
            "`check` on 2,000 skills: wall",
            "ms",
            ours.wall * 1e3,
            beside,
            theirs.wall * 1e3,
            Some(target),
        );
    }
}
