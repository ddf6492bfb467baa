// node run_calls.mjs MODULE: makes the calls that standard input has as JSON, and prints the values
// that each returns and leaves in its inputs. A refusal gives the status 1, and a crash 2.
import { text } from "node:stream/consumers";

const { IngotError, load } = await import(process.argv[2]);

function revive(key, value) {
  if (!value?.$array) return value;
  const bytes = Uint8Array.from(Buffer.from(value.data, "base64"));
  return { data: new globalThis[value.$array](bytes.buffer), shape: value.shape };
}

function leaves(tree) {
  const Scalar = { boolean: Uint8Array, bigint: BigInt64Array, number: Float64Array }[typeof tree];
  if (Scalar) return leaves({ data: Scalar.of(tree), shape: [] });
  if (!ArrayBuffer.isView(tree?.data)) return Object.values(tree ?? {}).flatMap(leaves);
  return [{ data: Buffer.from(tree.data.buffer).toString("base64"), shape: tree.shape }];
}

try {
  const model = await load();
  const [, method] = Object.getOwnPropertyNames(Object.getPrototypeOf(model));
  const results = JSON.parse(await text(process.stdin), revive).map((inputs) => ({
    outputs: leaves(model[method](...inputs)),
    inputs: leaves(inputs),
  }));
  console.log(JSON.stringify(results));
} catch (error) {
  console.error(error);
  process.exitCode = error instanceof IngotError ? 1 : 2;
}
