import fs from 'fs';
const read = i => JSON.parse(fs.readFileSync(process.argv[i], 'utf8'));
const all = read(2).tools.flatMap(t => t.capabilities), ids = read(3).required.map(c => c.id);
const n = id => all.filter(x => x === id).length;
for (const id of ids) {
  const k = n(id);
  console.log(`${k === 1 ? 'ok      ' : k ? 'REPEATED' : 'MISSING '} ${id}`);
  if (k !== 1) process.exitCode = 1;
}
