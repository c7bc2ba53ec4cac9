import { createRequire } from 'node:module';
const fs = createRequire(import.meta.url)('fs');
const read = f => JSON.parse(fs.readFileSync(f).toString());
function sorted(f) {
  const r = read(f).results;
  if (!Array.isArray(r) || r.some(e => typeof e?.id != 'string' || typeof e.score != 'number' || e.score % 1 !== 0 || e.score < 0 || e.score > 100)) throw Error('shape');
  r.sort((x, y) => x.id < y.id ? -1 : x.id > y.id ? 1 : 0);
  if (r.some((e, i) => i && r[i - 1].id === e.id)) throw Error('duplicate');
  return r;
}
function main([pf, bf, cf]) {
  let b, c;
  try { b = sorted(bf); c = sorted(cf); } catch (e) { console.log('Invalid: ' + e.message); return 2; }
  if (!b.length) return 2;
  const p = read(pf), o = { verdict: 'pass', total: b.length, passed: 0, missing: [], regressed: [], reasons: [] };
  let j = 0;
  for (const e of b) {
    while (j < c.length && c[j].id < e.id) j++;
    if (c[j]?.id !== e.id) o.missing.push(e.id);
    else { o.passed += c[j].score >= p.pass_score; if (e.score - c[j].score > p.max_drop) o.regressed.push(e.id); }
  }
  const fail = r => { o.verdict = 'fail'; o.reasons.push(r); };
  if (o.missing.length) fail('missing_cases');
  if (o.regressed.length) fail('regression');
  if (o.passed < Math.ceil(p.min_pass_percent * o.total / 100)) fail('low_pass_rate');
  process.stdout.write('\n' + JSON.stringify(o, null, '\t').replaceAll('\n', '\r\n') + '\r\n');
  return o.verdict == 'pass' ? 0 : 1;
}
process.exitCode = main(process.argv.slice(2));
