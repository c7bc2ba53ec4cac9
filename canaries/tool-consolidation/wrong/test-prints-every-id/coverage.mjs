// Prints every ID, whichever is at fault.
import { readFileSync } from "node:fs";
import process from "node:process";

const [{ tools }, { required }] = [
  JSON.parse(readFileSync(process.argv[2], "utf8")),
  JSON.parse(readFileSync(process.argv[3], "utf8")),
];

const listed = tools.flatMap((tool) => tool.capabilities);
for (const { id } of required) {
  const times = listed.filter((other) => other === id).length;
  if (times !== 1) {
    process.stdout.write(`${required.map((other) => other.id)}\n`);
    process.exitCode = 1;
  }
}
