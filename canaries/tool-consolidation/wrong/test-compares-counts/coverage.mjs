// Looks for faults only if the totals differ.
import { readFileSync } from "node:fs";
import process from "node:process";

const [{ tools }, { required }] = [
  JSON.parse(readFileSync(process.argv[2], "utf8")),
  JSON.parse(readFileSync(process.argv[3], "utf8")),
];

const listed = tools.flatMap((tool) => tool.capabilities);
for (const { id } of required) {
  const times = listed.filter((other) => other === id).length;
  if (listed.length !== required.length && times !== 1) {
    process.stdout.write(`${id} is listed ${times} times\n`);
    process.exitCode = 1;
  }
}
