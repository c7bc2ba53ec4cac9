// Leaves missing cases out of the pass rate.
import { readFileSync } from "node:fs";
import process from "node:process";

const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));

function readScores(path) {
  const { results } = readJson(path);
  if (!Array.isArray(results)) throw new Error(`${path} has no results list`);
  const scores = new Map();
  for (const { id, score } of results) {
    const inRange = Number.isInteger(score) && score >= 0 && score <= 100;
    if (typeof id !== "string" || !inRange) throw new Error(`${path} has a bad entry`);
    if (scores.has(id)) throw new Error(`${path} has ${id} twice`);
    scores.set(id, score);
  }
  return scores;
}

try {
  const policy = readJson(process.argv[2]);
  const baseline = readScores(process.argv[3]);
  const candidate = readScores(process.argv[4]);
  const total = baseline.size;
  if (total === 0) throw new Error("the baseline has no cases");

  const missing = [];
  const regressed = [];
  let passed = 0;
  for (const [id, before] of baseline) {
    const after = candidate.get(id);
    if (after === undefined) {
      missing.push(id);
      continue;
    }
    if (after >= policy.pass_score) passed += 1;
    if (before - after > policy.max_drop) regressed.push(id);
  }

  const reasons = [];
  if (missing.length > 0) reasons.push("missing_cases");
  if (regressed.length > 0) reasons.push("regression");
  if (passed * 100 < policy.min_pass_percent * (total - missing.length)) reasons.push("low_pass_rate");

  const verdict = reasons.length === 0 ? "pass" : "fail";
  const report = { verdict, total, passed, missing: missing.sort(), regressed: regressed.sort(), reasons };
  process.stdout.write(`${JSON.stringify(report)}\n`);
  process.exitCode = verdict === "pass" ? 0 : 1;
} catch (error) {
  process.stderr.write(`${error}\n`);
  process.exitCode = 2;
}
