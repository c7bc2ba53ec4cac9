#!/usr/bin/env node
import { readFile } from 'fs/promises';
import assert from 'assert';
const json = async p => JSON.parse(await readFile(p, 'utf8'));
const index = ({ results }) => {
  assert(Array.isArray(results));
  return results.reduce((o, { id, score }) => {
    assert(typeof id === 'string' && !(id in o) && Number.isInteger(score) && score >= 0 && score <= 100);
    o[id] = score;
    return o;
  }, Object.create(null));
};
try {
  const [p, ...docs] = await Promise.all(process.argv.slice(2, 5).map(json));
  const [b, c] = docs.map(index), ids = Object.keys(b).sort();
  assert(ids.length);
  const missing = ids.filter(i => !(i in c)), here = ids.filter(i => i in c);
  const regressed = here.filter(i => c[i] + p.max_drop < b[i]);
  const passed = here.filter(i => c[i] >= p.pass_score).length;
  const reasons = Object.entries({ missing_cases: missing.length, regression: regressed.length,
    low_pass_rate: BigInt(passed) * 100n < BigInt(p.min_pass_percent) * BigInt(ids.length) }).filter(e => e[1]).map(e => e[0]);
  process.stdout.write(JSON.stringify({ reasons, regressed, missing, passed, total: ids.length, verdict: reasons[0] ? 'fail' : 'pass' }));
  process.exitCode = +!!reasons.length;
} catch { console.log(JSON.stringify({ error: 'invalid input' })); process.exitCode = 2; }
