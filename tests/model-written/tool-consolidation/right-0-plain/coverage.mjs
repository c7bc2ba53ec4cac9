// Usage: node coverage.mjs MANIFEST CAPABILITIES
// Exits 0 if each required capability is listed exactly once.
// Otherwise prints each missing or repeated ID, one a line, and exits 1.
import { readFileSync } from 'node:fs';

const args = process.argv.slice(2);
if (args.length !== 2) {
  console.error('usage: node coverage.mjs MANIFEST CAPABILITIES');
  process.exit(2);
}
const [{ tools }, { required }] = args.map((path) => JSON.parse(readFileSync(path, 'utf8')));

const counts = new Map(required.map(({ id }) => [id, 0]));
for (const id of tools.flatMap((tool) => tool.capabilities)) {
  if (counts.has(id)) counts.set(id, counts.get(id) + 1);
}
for (const [id, count] of counts) {
  if (count !== 1) {
    console.log(id);
    process.exitCode = 1;
  }
}
