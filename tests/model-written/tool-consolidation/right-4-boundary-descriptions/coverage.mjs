import fs from 'fs';
const read = i => JSON.parse(fs.readFileSync(process.argv[i], 'utf8'));
const all = read(2).tools.flatMap(t => t.capabilities), ids = read(3).required.map(c => c.id);
const n = id => all.filter(x => x === id).length;
console.log('TAP version 13');
const bad = ids.filter(i => n(i) != 1);
bad.forEach((id, k) => console.log(`not ok ${k + 1} - "${id}" is listed ${n(id)} times`));
console.log(`# ${ids.length - bad.length} of ${ids.length} ok`);
process.exitCode = +(bad.length > 0);
