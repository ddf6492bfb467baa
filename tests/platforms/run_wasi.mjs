// node run_wasi.mjs PROGRAM: runs a WASI program in the current folder.
import { readFileSync } from "node:fs";
import { WASI } from "node:wasi";

const wasi = new WASI({ version: "preview1", preopens: { ".": "." } });
const { instance } = await WebAssembly.instantiate(
  readFileSync(process.argv[2]), wasi.getImportObject());
process.exitCode = wasi.start(instance);
