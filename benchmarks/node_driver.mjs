// Calls model.mjs of the current folder on its files input0, input1 and so on. It writes the output,
// and then answers each line of seconds with the median microseconds of the calls in that time.
import { readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";

const ARRAYS = { "torch.float32": Float32Array, "torch.int64": BigInt64Array };
const model = await (await import(`${process.cwd()}/model.mjs`)).load();
const inputs = JSON.parse(process.argv[2]).map(([dtype, shape], number) =>
  ({ data: new ARRAYS[dtype](Uint8Array.from(readFileSync(`input${number}`)).buffer), shape }));

function medianMicroseconds(seconds) {
  const times = [];
  for (const end = performance.now() + 1000 * seconds; performance.now() < end; ) {
    const start = performance.now();
    model.forward(...inputs);
    times.push(performance.now() - start);
  }
  return 1000 * times.sort((a, b) => a - b)[times.length >> 1];
}

medianMicroseconds(1); // The engine optimizes whatever runs often.
const { data, shape } = model.forward(...inputs);
writeFileSync("output", data);
console.log(JSON.stringify(shape));
for await (const line of createInterface(process.stdin)) console.log(medianMicroseconds(Number(line)));
