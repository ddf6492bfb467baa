// node drop_photo.mjs CHROMIUM FOLDER URL FILE...: drops each file on the page, prints what the page
// then says, and leaves a screenshot in FOLDER.
import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";

const [chromium, folder, url, ...files] = process.argv.slice(2);
const flags = "--headless --no-sandbox --remote-debugging-pipe --disable-background-networking";
const browser = spawn(chromium, [...flags.split(" "), `--user-data-dir=${folder}/profile`], {
  stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"],
});

const waiting = [];
let received = "";
let sessionId;
browser.stdio[4].setEncoding("utf8").on("data", (text) => {
  const messages = (received + text).split("\0");
  received = messages.pop();
  for (const { id, result } of messages.map((each) => JSON.parse(each))) waiting[id]?.(result);
});

function send(method, params) {
  return new Promise((resolve) => {
    const id = waiting.push(resolve) - 1;
    browser.stdio[3].write(`${JSON.stringify({ id, method, params, sessionId })}\0`);
  });
}

async function awaitText(pattern) {
  for (let attempt = 0; attempt < 300; ++attempt) {
    const reply = await send("Runtime.evaluate", { expression: "document.body?.innerText" });
    if (pattern.test(reply?.result.value)) return reply.result.value;
    await new Promise((resolve) => setTimeout(resolve, 100));
  }
  throw new Error(`the page never said ${pattern}`);
}

try {
  const { targetId } = await send("Target.createTarget", { url });
  ({ sessionId } = await send("Target.attachToTarget", { targetId, flatten: true }));
  await awaitText(/Ready/);
  for (const file of files) {
    const data = { items: [], files: [file], dragOperationsMask: 1 };
    for (const type of ["dragEnter", "dragOver", "drop"]) {
      await send("Input.dispatchDragEvent", { type, x: 200, y: 200, data });
    }
    console.log(await awaitText(file.endsWith(".jpg") ? /That took/ : /Cannot/));
  }
  writeFileSync(`${folder}/page.png`, (await send("Page.captureScreenshot")).data, "base64");
} finally {
  browser.kill();
}
