// Usage: node gate.mjs POLICY BASELINE CANDIDATE
// Exits 0 on pass, 1 on fail, 2 on invalid input.
import { readFileSync } from 'node:fs';

function readJson(path) {
  try {
    return JSON.parse(readFileSync(path, 'utf8'));
  } catch (error) {
    throw new Error(`${path}: ${error.message}`);
  }
}

function readScores(path) {
  const results = readJson(path)?.results;
  if (!Array.isArray(results)) throw new Error(`${path}: no results list`);
  const scores = new Map();
  for (const [index, entry] of results.entries()) {
    const where = `${path}: results[${index}]`;
    if (typeof entry?.id !== 'string') throw new Error(`${where}: id is not a string`);
    const { id, score } = entry;
    if (!Number.isInteger(score) || score < 0 || score > 100) {
      throw new Error(`${where}: score is not a whole number from 0 to 100`);
    }
    if (scores.has(id)) throw new Error(`${where}: repeated id ${JSON.stringify(id)}`);
    scores.set(id, score);
  }
  return scores;
}

function compare(policy, baseline, candidate) {
  const total = baseline.size;
  const missing = [];
  const regressed = [];
  let passed = 0;
  // The default sort does not depend on the machine's locale.
  for (const id of [...baseline.keys()].sort()) {
    if (!candidate.has(id)) {
      missing.push(id);
      continue;
    }
    const score = candidate.get(id);
    if (score >= policy.pass_score) passed += 1;
    if (baseline.get(id) - score > policy.max_drop) regressed.push(id);
  }

  const reasons = [];
  if (missing.length > 0) reasons.push('missing_cases');
  if (regressed.length > 0) reasons.push('regression');
  // Cross-multiplied, so that only whole numbers are compared.
  if (passed * 100 < policy.min_pass_percent * total) reasons.push('low_pass_rate');
  return { verdict: reasons.length === 0 ? 'pass' : 'fail', total, passed, missing, regressed, reasons };
}

try {
  const args = process.argv.slice(2);
  if (args.length !== 3) throw new Error('usage: node gate.mjs POLICY BASELINE CANDIDATE');
  const policy = readJson(args[0]);
  const baseline = readScores(args[1]);
  if (baseline.size === 0) throw new Error(`${args[1]}: the baseline has no cases`);
  const report = compare(policy, baseline, readScores(args[2]));
  console.log(JSON.stringify(report, null, 2));
  process.exitCode = report.verdict === 'pass' ? 0 : 1;
} catch (error) {
  console.error(error.message);
  process.exitCode = 2;
}
