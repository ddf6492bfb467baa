// Uses the model of test_javascript.py, rightly and wrongly.
import { IngotError, load } from "./tally.mjs";

function expect(holds: boolean, what: string): void {
  if (!holds) throw new Error(what);
}

async function expectRefusal(cause: string, use: () => unknown): Promise<void> {
  try {
    await use();
  } catch (error) {
    return expect(error instanceof IngotError && error.message.includes(cause), String(error));
  }
  throw new Error(`nothing was refused for: ${cause}`);
}

/** `glue` is Emscripten's own module, for threads. */
export async function check(totalAsJson: string, glue?: string): Promise<void> {
  const options = glue ? { emscripten: await (await import(glue)).default(), threads: 3 } : {};
  const model = await load(options);
  const batch = (ids: BigInt64Array) => ({
    ids: { data: ids, shape: [ids.length] },
    "a */ b": [{ data: Float32Array.of(0.5), shape: [] }] as [{ data: Float32Array; shape: [] }],
  });
  const usual = batch(BigInt64Array.of(1n, 9n, 4n));
  const seen = { data: Uint8Array.of(1, 0), shape: [2] };
  const total: number[] = JSON.parse(totalAsJson);
  const hasTotal = (data: Float32Array, times: number) =>
    total.every((value, i) => Math.abs(data[i] - times * value) < 1e-5);

  const first = model.forward(usual, seen, 2 ** 40);
  expect(first.pair[0].data[1] === 45_000_000_000n + 2n ** 40n, "int64 has lost bits");
  expect(first.pair[1] === null && first.count === 3n, "the nesting is wrong");
  expect(seen.data.join() === "0,1", "an input was not written");
  const saved = model.saveState();

  // This grows the memory, and gives threads work.
  const many = model.forward(batch(new BigInt64Array(200_000)), seen, 0n);
  expect(Math.abs(many.total.data.reduce((a, b) => a + b) - 200_003) < 20, "a long sum is wrong");
  expect(hasTotal(first.total.data, 1), "an output has not lasted");

  model.restoreState(saved);
  await expectRefusal("out of range", () => model.forward(batch(BigInt64Array.of(1n, 10n)), seen, 0));
  const wrapped = batch(BigInt64Array.of(1n, 2n ** 32n + 1n));
  await expectRefusal("out of range", () => model.forward(wrapped, seen, 0));
  await expectRefusal("needs 3", () => model.forward(usual, { ...seen, shape: [3] }, 0));
  await expectRefusal("must be 2", () => model.forward(usual, { data: Uint8Array.of(1), shape: [1] }, 0));
  await expectRefusal("an integer", () => model.forward(usual, seen, 0.5));
  // @ts-expect-error: the types refuse it too.
  await expectRefusal("Uint8Array", () => model.forward(usual, { data: Float32Array.of(0, 1), shape: [2] }, 0));
  // @ts-expect-error: likewise.
  await expectRefusal("takes (batch, seen, shift)", () => model.forward(usual));
  expect(hasTotal(model.forward(usual, seen, 0).total.data, 2), "a refusal has changed the state");
  model.reset();
  expect(hasTotal(model.forward(usual, seen, 0).total.data, 1), "the state was not reset");

  model.dispose();
  await expectRefusal("disposed", () => model.forward(usual, seen, 0));
  await expectRefusal("not an Ingot weights file", () => load({ ...options, weights: new Uint8Array(99) }));
  console.log("checked");
}
