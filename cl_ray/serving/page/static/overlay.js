// Draws predictions on a canvas, and measures them for the legend.

const LONG_SIDE = 1280;

export const css = (color) => `rgb(${color.join(" ")})`;

/** The prediction as a transparent layer, and [class, amount] for each class in it. */
export async function layer(prediction, colorOf) {
  const scale = LONG_SIDE / Math.max(prediction.width, prediction.height);
  const [width, height] = [prediction.width, prediction.height].map((side) => Math.ceil(side * scale));
  const pen = new OffscreenCanvas(width, height).getContext("2d");
  const legend = prediction.mask ? await drawMask(pen, prediction, colorOf) : drawBoxes(pen, prediction, colorOf, scale);
  return { overlay: pen.canvas, legend };
}

async function drawMask(pen, { mask, classes }, colorOf) {
  const { width, height } = pen.canvas;
  const png = new Blob([Uint8Array.from(atob(mask), (letter) => letter.charCodeAt(0))]);
  pen.imageSmoothingEnabled = false; // The values are class indices, which must not be blended.
  pen.drawImage(await createImageBitmap(png, { colorSpaceConversion: "none" }), 0, 0, width, height);
  const pixels = pen.getImageData(0, 0, width, height);
  const colors = classes.map(colorOf);
  const counts = classes.map(() => 0);
  for (let at = 0; at < pixels.data.length; at += 4) {
    const index = pixels.data[at];
    counts[index]++;
    pixels.data.set(colors[index], at);
  }
  pen.putImageData(pixels, 0, 0);
  return classes
    .map((name, index) => [name, (100 * counts[index]) / (width * height)])
    .filter(([, share]) => share > 0)
    .sort((a, b) => b[1] - a[1])
    .map(([name, share]) => [name, share < 0.1 ? "<0.1%" : `${share.toFixed(1)}%`]);
}

function drawBoxes(pen, { detections }, colorOf, scale) {
  const counts = new Map();
  pen.font = "600 18px system-ui, sans-serif";
  pen.lineWidth = 4;
  for (const { label, score, box } of detections.toReversed()) {
    const [x1, y1, x2, y2] = box.map((value) => value * scale);
    const [red, green, blue] = colorOf(label);
    const caption = `${label} ${score.toFixed(2)}`;
    const length = pen.measureText(caption).width + 12;
    const [left, top] = [Math.min(x1 - 2, pen.canvas.width - length), y1 - 26].map((edge) => Math.max(edge, 0));
    pen.strokeStyle = pen.fillStyle = css([red, green, blue]);
    pen.strokeRect(x1, y1, x2 - x1, y2 - y1);
    pen.fillRect(left, top, length, 26);
    pen.fillStyle = 0.3 * red + 0.6 * green + 0.1 * blue > 140 ? "black" : "white";
    pen.fillText(caption, left + 6, top + 19);
    counts.set(label, (counts.get(label) ?? 0) + 1);
  }
  return [...counts].sort((a, b) => b[1] - a[1]);
}
