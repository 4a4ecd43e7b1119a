// Draws predictions over the image. Boxes are elements, so their lines and text keep their size at any scale.

export const css = (color) => `rgb(${color.join(" ")})`;

/** An image file in base64, with its values as they are. */
export function decode(base64) {
  const file = new Blob([Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))]);
  return createImageBitmap(file, { colorSpaceConversion: "none" });
}

/** The mask in colour, and [class, share] for each class in it. */
export async function maskLayer({ mask, classes }, width, height, colorOf) {
  const pen = new OffscreenCanvas(width, height).getContext("2d");
  pen.imageSmoothingEnabled = false; // The values are class indices, which must not be blended.
  pen.drawImage(await decode(mask), 0, 0, width, height);
  const pixels = pen.getImageData(0, 0, width, height);
  const colors = classes.map(colorOf);
  const counts = classes.map(() => 0);
  for (let at = 0; at < pixels.data.length; at += 4) {
    const index = pixels.data[at];
    counts[index]++;
    pixels.data.set(colors[index], at);
  }
  pen.putImageData(pixels, 0, 0);
  const legend = classes
    .map((name, index) => [name, (100 * counts[index]) / (width * height)])
    .filter(([, share]) => share > 0)
    .sort((a, b) => b[1] - a[1])
    .map(([name, share]) => [name, share < 0.1 ? "<0.1%" : `${share.toFixed(1)}%`]);
  return { overlay: pen.canvas, legend };
}

/** Fills `layer` with a box and a caption for each detection, and gives those pairs. */
export function drawBoxes(layer, detections, width, height, colorOf) {
  const percent = (part, whole) => `${(100 * part) / whole}%`;
  const pairs = detections.map(({ label, score, box: [x1, y1, x2, y2] }) => {
    const [red, green, blue] = colorOf(label);
    const [box, caption] = ["box", "caption"].map((className) => {
      const node = Object.assign(document.createElement("div"), { className });
      node.style.setProperty("--color", css([red, green, blue]));
      return node;
    });
    Object.assign(box.style, { left: percent(x1, width), width: percent(x2 - x1, width) });
    Object.assign(box.style, { top: percent(y1, height), height: percent(y2 - y1, height) });
    caption.textContent = `${label} ${score.toFixed(2)}`;
    caption.style.color = 0.3 * red + 0.6 * green + 0.1 * blue > 125 ? "black" : "white";
    return [box, caption];
  });
  layer.replaceChildren(...pairs.flat());
  return pairs;
}

/** Puts each caption by its box, where it covers no other caption and not most of a box. Earlier ones choose first.
 * One that finds no place shows only while it is highlighted. */
export function arrangeCaptions(layer) {
  const measure = (selector) => [...layer.querySelectorAll(selector)].map((node) =>
    ({ node, left: node.offsetLeft, top: node.offsetTop, width: node.offsetWidth, height: node.offsetHeight }));
  const [boxes, captions, taken] = [measure(".box"), measure(".caption"), []];
  const { clientWidth, clientHeight } = layer;
  const within = (value, most) => Math.max(Math.min(value, most), 0);
  const hidesBox = (place) => boxes.some((box) => commonArea(place, box) > (box.width * box.height) / 2);
  captions.forEach(({ node, width, height }, index) => {
    const box = boxes[index];
    const places = [box.top - height, box.top + box.height, box.top].flatMap((top) =>
      [box.left, box.left + box.width - width].map((left) =>
        ({ left: within(left, clientWidth - width), top: within(top, clientHeight - height), width, height })));
    const free = places.find((place) => !taken.some((other) => commonArea(place, other)) && !hidesBox(place));
    const { left, top } = free ?? places[0];
    Object.assign(node.style, { left: `${left}px`, top: `${top}px` });
    node.classList.toggle("crowded", !free);
    if (free) taken.push(free);
  });
}

function commonArea(a, b) {
  const across = Math.min(a.left + a.width, b.left + b.width) - Math.max(a.left, b.left);
  const down = Math.min(a.top + a.height, b.top + b.height) - Math.max(a.top, b.top);
  return Math.max(across, 0) * Math.max(down, 0);
}
