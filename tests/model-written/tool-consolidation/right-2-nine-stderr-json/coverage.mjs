import fs from 'fs';
const read = i => JSON.parse(fs.readFileSync(process.argv[i], 'utf8'));
const all = read(2).tools.flatMap(t => t.capabilities), ids = read(3).required.map(c => c.id);
const n = id => all.filter(x => x === id).length;
const missing = ids.filter(i => !n(i)), repeated = ids.filter(i => n(i) > 1);
if (missing.length + repeated.length) { console.error(JSON.stringify({ missing, repeated })); process.exitCode = 1; }
