import { readFileSync } from 'node:fs';
const read = p => JSON.parse(readFileSync(p, 'utf8'));
function load(p) {
  const doc = read(p);
  if (!doc || !Array.isArray(doc.results)) throw new Error('no results list');
  const m = new Map();
  for (const e of doc.results) {
    if (!e || typeof e.id !== 'string') throw new Error('bad id');
    if (!Number.isInteger(e.score) || e.score < 0 || e.score > 100) throw new Error('bad score');
    if (m.has(e.id)) throw new Error('duplicate id');
    m.set(e.id, e.score);
  }
  return m;
}
let policy, base, cand;
try {
  policy = read(process.argv[2]);
  base = load(process.argv[3]);
  cand = load(process.argv[4]);
  if (!base.size) throw new Error('empty baseline');
} catch (e) { console.error(e.message); process.exit(2); }
const missing = [], regressed = [], reasons = [];
let passed = 0;
for (const [id, old] of base) {
  if (!cand.has(id)) { missing.push(id); continue; }
  const now = cand.get(id);
  if (now >= policy.pass_score) passed++;
  if (old - now > policy.max_drop) regressed.push(id);
}
missing.sort(); regressed.sort();
const total = base.size;
if (missing.length) reasons.push('missing_cases');
if (regressed.length) reasons.push('regression');
if (passed < policy.min_pass_percent / 100 * total) reasons.push('low_pass_rate');
console.log(JSON.stringify({ verdict: reasons.length ? 'fail' : 'pass', total, passed, missing, regressed, reasons }));
process.exitCode = reasons.length ? 1 : 0;
