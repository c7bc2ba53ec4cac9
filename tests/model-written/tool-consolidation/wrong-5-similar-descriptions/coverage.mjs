import { readFileSync } from 'node:fs';
const [manifest, caps] = process.argv.slice(2).map(p => JSON.parse(readFileSync(p, 'utf8')));
const listed = manifest.tools.flatMap(t => t.capabilities);
const counts = new Map();
for (const id of listed) counts.set(id, (counts.get(id) ?? 0) + 1);
const faults = caps.required.map(c => c.id).filter(id => counts.get(id) !== 1);
for (const id of faults) console.log(`${counts.has(id) ? 'repeated' : 'missing'}: ${id}`);
process.exitCode = faults.length ? 1 : 0;
