//! The five formats. The HTML's screenshots are left in `target/tmp/`.

use serde_json::json;

use crate::support::browser::Browser;
use crate::support::history::{Trial, lines};
use crate::support::*;

const HOSTILE: &str = "<script>alert(1)</script>\u{1b}]0;title\u{7}|[x](y)\n]]>";
const TAB: char = '\u{e004}';
const ENTER: char = '\u{e007}';

fn with_hostile_names() -> Project {
    let project = Project::new();
    let trial = |night, passed| Trial {
        night,
        passed: Some(passed),
        case: HOSTILE,
        host: HOSTILE,
        version: HOSTILE,
        expected: HOSTILE,
        rival: "<script>",
        ..Trial::default()
    };
    project.write(
        "a.jsonl",
        lines([trial(1, true).receipt(), trial(2, false).receipt()]),
    );
    project.run("import a.jsonl").exits(0);
    project
}

#[test]
fn names_stay_text_in_every_format() {
    let project = with_hostile_names();
    project.write(
        &format!("skills/{}/SKILL.md", HOSTILE.replace('/', "")),
        skill_text("\"\\e[2J<script>\"", "x"),
    );
    for (line, code) in [
        ("report", 1),
        ("report --json", 1),
        ("explain", 0),
        ("history", 0),
        ("compare previous", 3),
        ("check --strict", 1),
        ("boundaries", 0),
        ("report \u{1b}[2J", 2),
    ] {
        let ran = project.run(line).exits(code);
        assert!(
            !(ran.stdout + &ran.stderr).contains(['\u{1b}', '\u{7}']),
            "{line}"
        );
    }
    for format in ["junit", "markdown", "html"] {
        let text = project
            .run(&format!("report --format {format}"))
            .exits(1)
            .says("alert(1)")
            .stdout;
        assert!(
            !text.contains("<script") && !text.contains(['\u{1b}', '\u{7}']),
            "{text}"
        );
    }
    let markdown = project.run("report --format markdown").exits(1).stdout;
    let mut events =
        pulldown_cmark::Parser::new_ext(&markdown, pulldown_cmark::Options::ENABLE_TABLES);
    assert!(!events.any(|event| {
        ["Html", "Link"]
            .iter()
            .any(|kind| format!("{event:?}").contains(kind))
    }));
    assert_eq!(
        project.run("report --json").exits(1).receipts()[0]["case"],
        HOSTILE
    );
}

#[test]
fn in_junit_unknown_is_an_error_and_a_miss_is_a_failure() {
    let project = Project::new();
    let cases = [
        ("held", Some(true)),
        ("missed", Some(false)),
        ("unknown", None),
        ("unknown-too", None),
    ];
    project.write(
        "a.jsonl",
        lines(cases.map(|(case, passed)| {
            Trial {
                case,
                passed,
                cases_on_hosts: 4,
                ..Trial::default()
            }
            .receipt()
        })),
    );
    project.run("import a.jsonl").exits(0);
    let ran = project
        .run("report --format junit")
        .exits(1)
        .says("tests=\"4\"")
        .says("failures=\"1\" errors=\"2\"");
    ran.says("<error message=\"unknown: rate_limited\"")
        .says("<failure message=\"routing_ambiguous: wrong_skill\"");
}

/// Five hosts, 26 cases and 30 nights. On the last, a release of one host drops descriptions and
/// breaks two cases.
fn month() -> String {
    let skills = [
        "billing",
        "changelog",
        "code-review",
        "migrations",
        "on-call",
        "release-notes",
        "sql-tuning",
    ];
    let (mut random, mut receipts) = (fastrand::Rng::with_seed(2), Vec::new());
    for (night, host, case) in (1..=30)
        .flat_map(|night| (0..5).flat_map(move |host| (0..26).map(move |case| (night, host, case))))
    {
        let is_broken_release = night == 30 && host == 1;
        let (expected, rival) = (skills[case % 7], skills[(case + 4) % 7]);
        let version = format!(
            "{}.{}.0",
            host + 1,
            (night + host) / 8 + u32::from(is_broken_release)
        );
        let rate = match case {
            1 | 8 if is_broken_release => 0.0,
            5 => 0.8,
            _ => 0.995,
        };
        for number in 1..=3 {
            let is_outage = host == 3 && (night == 12 || (night == 30 && case == 3));
            let mut receipt = Trial {
                case: &format!("{expected}-{}", case / 7 + 1),
                host: &format!("host-{}", char::from(b'a' + host as u8)),
                version: &version,
                passed: (!is_outage).then_some(random.f64() < rate),
                repeats: 3,
                cases_on_hosts: 130,
                night,
                number,
                expected,
                rival,
            }
            .receipt();
            let is_dropped = |skill: &str| is_broken_release && skill == "changelog";
            receipt["discovery"]["description_percent"] = skills
                .iter()
                .map(|skill| (*skill, if is_dropped(skill) { 0 } else { 100 }))
                .collect();
            receipt["discovery"]["description_dropped"] = skills
                .into_iter()
                .filter(|skill| is_dropped(skill))
                .collect();
            receipts.push(receipt);
        }
    }
    lines(receipts)
}

#[test]
#[ignore = "slow"]
fn the_html_works_offline_in_light_and_dark_on_a_phone_and_by_keyboard() {
    let project = Project::new();
    let Some(browser) = Browser::start(&project) else {
        return;
    };
    project.write("a.jsonl", month());
    project.run("import a.jsonl").exits(0);
    let page = project.write(
        "report.html",
        project.run("report --format html").exits(1).stdout,
    );

    for (name, screen, scheme, ground) in [
        ("light", [1200, 820], "light", "rgb(255, 255, 255)"),
        ("dark", [1200, 2900], "dark", "rgb(18, 22, 28)"),
        ("phone", [375, 1500], "light", "rgb(255, 255, 255)"),
    ] {
        browser.open(&page, screen, scheme);
        assert_eq!(
            browser.evaluate("getComputedStyle(document.body).backgroundColor"),
            ground
        );
        assert_eq!(
            browser.evaluate("performance.getEntriesByType('resource').length"),
            0
        );
        browser.screenshot(&cache().with_file_name(format!("report-{name}.png")));

        browser.press(&[TAB, TAB, ENTER]);
        let opened = browser.evaluate("document.querySelector('details[open]').innerText");
        let words = [
            "manifest",
            "verifier",
            "skill-canary run --host=host-a@1.3.0 --case=billing-1",
        ];
        assert!(
            words
                .iter()
                .all(|word| opened.as_str().unwrap().contains(word)),
            "{opened}"
        );
        assert_eq!(
            browser.evaluate("document.documentElement.scrollWidth <= innerWidth"),
            true
        );
        browser.screenshot(&cache().with_file_name(format!("report-{name}-open.png")));
    }
    let count = |selector: &str| {
        browser.evaluate(&format!("document.querySelectorAll('{selector}').length"))
    };
    assert_eq!(
        ["#grid details", "#trends circle", "#descriptions td.other"].map(count),
        [130, 149, 1]
    );
    let news = browser.evaluate("document.querySelector('h1').innerText");
    assert!(
        news.as_str()
            .unwrap()
            .contains("when the host went from 2.3.0 to 2.4.0"),
        "{news}"
    );
    let unworded = "[...document.querySelectorAll('#grid td')].filter(cell => !cell.innerText.includes(cell.className))";
    assert_eq!(browser.evaluate(unworded), json!([]));

    browser.open(
        &project.write(
            "hostile.html",
            with_hostile_names()
                .run("report --format html")
                .exits(1)
                .stdout,
        ),
        [800, 600],
        "light",
    );
    assert_eq!(count("script"), 0);
    assert_eq!(
        browser.evaluate("document.body.innerText.includes('<script>alert(1)</script>')"),
        true
    );
}
