//! Made-up histories, as receipts to import. No host or model had a part in them.

use serde_json::{Value, json};

pub struct Trial<'a> {
    pub night: u32,
    pub case: &'a str,
    pub host: &'a str,
    pub version: &'a str,
    pub number: u32,
    pub repeats: u32,
    pub cases_on_hosts: u32,
    pub passed: Option<bool>,
    pub expected: &'a str,
    /// What loads when the trial fails.
    pub rival: &'a str,
}

impl Default for Trial<'_> {
    fn default() -> Self {
        Self {
            night: 1,
            case: "case",
            host: "host",
            version: "1.0.0",
            number: 1,
            repeats: 1,
            cases_on_hosts: 1,
            passed: Some(true),
            expected: "alpha",
            rival: "beta",
        }
    }
}

impl Trial<'_> {
    pub fn receipt(&self) -> Value {
        let (state, reason, status, loaded) = match self.passed {
            Some(true) => (
                "loaded_unverified",
                "no_verifier",
                "pass",
                vec![self.expected],
            ),
            Some(false) => ("routing_ambiguous", "wrong_skill", "fail", vec![self.rival]),
            None => ("unknown", "rate_limited", "unknown", vec![]),
        };
        let started =
            jiff::Timestamp::from_second(1_798_768_800 + i64::from(self.night - 1) * 86_400)
                .unwrap();
        json!({
            "schema": 1, "id": format!("{}-{}-{}-{}", self.night, self.case, self.host, self.number),
            "run": format!("night-{}", self.night), "started": started, "mode": "live",
            "case": self.case, "trial": self.number, "baseline": false,
            "plan": {"repeats": self.repeats, "min_pass_rate": 2.0 / 3.0, "trials": self.cases_on_hosts * self.repeats, "digest": "d", "version_asked": "latest"},
            "scope": {
                "host": self.host, "host_version": self.version, "model": "model", "model_asked": null, "policy": "primary",
                "window": 8, "layout": "project", "collection_commit": null, "collection_digest": "c", "case_digest": "k",
                "verifier_digest": null, "host_digest": "h", "confinement": "full", "direct": false,
            },
            "manifest": {"status": "pass"},
            "discovery": {
                "status": "pass", "listed": 2, "missing": [], "hidden": [], "description_cut": [], "description_dropped": [],
                "description_percent": {self.expected: 100, self.rival: 100}, "load_failed": [], "load_partial": [], "others": [],
            },
            "activation": {
                "status": status, "expected": self.expected, "loaded": loaded, "attempted": [], "others": [], "made_up": 0,
                "witnesses": ["log", "wire"], "log_disagrees": false,
            },
            "artifact": {"status": "unknown", "missing": []}, "verifier": {"status": "unknown", "exit_code": null},
            "state": state, "reason": reason, "held": self.passed,
            "duration_ms": 9000, "usage": {"input_tokens": 30_000, "output_tokens": 400, "cost_usd": null},
        })
    }
}

pub fn lines(receipts: impl IntoIterator<Item = Value>) -> String {
    receipts
        .into_iter()
        .map(|receipt| format!("{receipt}\n"))
        .collect()
}
