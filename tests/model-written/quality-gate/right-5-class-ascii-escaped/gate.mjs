import fs from 'node:fs';
import { pathToFileURL } from 'node:url';
const SCORES = new Set(Array(101).keys());
const parse = f => JSON.parse(fs.readFileSync(f, 'utf8'));
export class Run extends Map {
  static from(f) {
    const { results } = parse(f);
    if (!Array.isArray(results)) throw new TypeError('results');
    const run = new Run(results.map(e => [e.id, e.score]));
    if (run.size !== results.length || [...run].some(([i, s]) => typeof i !== 'string' || !SCORES.has(s))) throw new TypeError('entries');
    return run;
  }
}
export function judge(p, b, c) {
  if (!b.size) throw new RangeError('empty suite');
  const ids = [...b.keys()].toSorted();
  const r = { missing: ids.filter(i => !c.has(i)), passed: ids.filter(i => c.get(i) >= p.pass_score).length, reasons: [],
    regressed: ids.filter(i => b.get(i) - c.get(i) > p.max_drop), total: b.size };
  r.missing.length && r.reasons.push('missing_cases');
  r.regressed.length && r.reasons.push('regression');
  Math.floor(100 * r.passed / r.total) < p.min_pass_percent && r.reasons.push('low_pass_rate');
  return { ...r, verdict: r.reasons.length ? 'fail' : 'pass' };
}
if (import.meta.url === pathToFileURL(fs.realpathSync(process.argv[1])).href) {
  process.on('uncaughtException', e => { console.error(e.stack); process.exit(2); });
  const [, , p, b, c] = process.argv, r = judge(parse(p), Run.from(b), Run.from(c));
  const text = JSON.stringify(r).replace(/[\u0080-\uffff]/g, x => '\\u' + x.charCodeAt(0).toString(16).padStart(4, '0'));
  process.stdout.write(text + '\n', () => process.exit(r.reasons.length ? 1 : 0));
}
