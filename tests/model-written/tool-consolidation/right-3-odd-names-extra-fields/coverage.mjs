import fs from 'fs';
const read = i => JSON.parse(fs.readFileSync(process.argv[i], 'utf8'));
const all = read(2).tools.flatMap(t => t.capabilities), ids = read(3).required.map(c => c.id);
const n = id => all.filter(x => x === id).length;
const bad = ids.filter(i => n(i) !== 1);
if (bad.length) throw new Error('Not listed exactly once: ' + bad.join(', ') + '.');
