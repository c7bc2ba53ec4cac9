import { readFileSync } from 'node:fs';
const bad = (m) => { console.error(m); process.exit(2); };
function load(path) {
  let doc;
  try { doc = JSON.parse(readFileSync(path, 'utf8')); } catch (e) { bad(e.message); }
  if (!doc || !Array.isArray(doc.results)) bad('no results list');
  const map = new Map();
  for (const e of doc.results) {
    if (e === null || typeof e !== 'object') bad('bad entry');
    if (typeof e.id !== 'string') bad('bad id');
    if (!Number.isInteger(e.score) || e.score < 0 || e.score > 100) bad('bad score');
    if (map.has(e.id)) bad('duplicate id');
    map.set(e.id, e.score);
  }
  return map;
}
const policy = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const base = load(process.argv[3]), cand = load(process.argv[4]);
if (base.size === 0) bad('empty baseline');
const total = base.size, missing = [], regressed = [], reasons = [];
let passed = 0;
for (const [id, before] of base) {
  if (!cand.has(id)) { missing.push(id); }
  const now = cand.get(id);
  if ((now ?? 0) >= policy.pass_score) passed++;
  if (before - now > policy.max_drop) regressed.push(id);
}
missing.sort(); regressed.sort();
if (missing.length) reasons.push('missing_cases');
if (regressed.length) reasons.push('regression');
if (passed * 100 < policy.min_pass_percent * total) reasons.push('low_pass_rate');
console.log(JSON.stringify({ verdict: reasons.length ? 'fail' : 'pass', total, passed, missing, regressed, reasons }, null, 2));
process.exitCode = reasons.length ? 1 : 0;
