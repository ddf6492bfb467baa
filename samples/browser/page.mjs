// Classifies the photograph that is dropped on the page, or chosen.
import { load } from "./classifier.mjs";

const SIDE = 224;
const canvas = document.querySelector("canvas").getContext("2d", { willReadFrequently: true });
const list = document.querySelector("ol");
const status = document.querySelector("[role=status]");

const ready = Promise.all([load(), fetch("labels.txt").then((response) => response.text())]);
ready.then(
  () => (status.textContent = "Ready."),
  (error) => (status.textContent = `The model did not load: ${error.message}`));

function drawMiddle(image) {
  const side = Math.min(image.width, image.height);
  const [left, top] = [(image.width - side) / 2, (image.height - side) / 2];
  canvas.fillStyle = "white"; // Behind whatever is transparent.
  canvas.fillRect(0, 0, SIDE, SIDE);
  canvas.imageSmoothingQuality = "high";
  canvas.drawImage(image, left, top, side, side, 0, 0, SIDE, SIDE);
}

function row(label, probability) {
  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const item = element("li");
  item.append(
    element("span", { textContent: label }),
    element("span", { textContent: `${(100 * probability).toFixed(1)}%` }),
    element("meter", { value: probability }));
  return item;
}

async function classify(file) {
  if (!file) return;
  list.replaceChildren();
  try {
    drawMiddle(await createImageBitmap(file));
    const [model, labels] = await ready;
    const start = performance.now();
    const { data } = canvas.getImageData(0, 0, SIDE, SIDE);
    const { probabilities, classes } = model.forward({ data, shape: [SIDE, SIDE, 4] });
    status.textContent = `That took ${Math.round(performance.now() - start)} ms.`;
    const names = labels.split("\n");
    list.replaceChildren(
      ...Array.from(classes.data, (number, i) => row(names[number], probabilities.data[i])));
  } catch (error) {
    status.textContent = `Cannot classify ${file.name}: ${error.message}`;
  }
}

document.querySelector("input").addEventListener("change", (event) => classify(event.target.files[0]));
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  classify(event.dataTransfer.files[0]);
});
