// Names from the server only ever become text nodes.

import { arrangeCaptions, css, drawBoxes, maskLayer, decode } from "./overlay.js";

const $ = (id) => document.getElementById(id);
const LONG_SIDE = 1280;
const UNREACHABLE = "The server cannot be reached. Check that it is running, and then try again.";
let colors = new Map();
let file, photo, overlay;
let latest = 0;

// For this tab alone, so that the key outlasts a visit to the manual and no more.
const key = () => sessionStorage.getItem("key") ?? "";
const colorOf = (name) => colors.get(name) ?? [128, 128, 128];

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function mark(style) {
  const node = element("i", "");
  Object.assign(node.style, style);
  return node;
}

async function call(path, options) {
  const headers = key() ? { Authorization: `Bearer ${key()}` } : {};
  const response = await fetch(path, { ...options, headers }).catch(() => null);
  if (!response) throw new Error(UNREACHABLE);
  $("login").hidden = response.status !== 401;
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  throw new Error(explain(response.status, body?.detail));
}

function explain(status, detail) {
  if (status === 400) return "This file is not an image that can be read, or it is damaged.";
  if (status === 401) return key() ? "The API key is wrong." : "Enter the API key to get an answer.";
  if (typeof detail === "string") return detail;
  // Whatever is in front of cl-ray has answered for it.
  if (status === 413) return "This file is too large for the server.";
  return "The server is busy, starting or shutting down. Try again in a moment.";
}

async function refresh() {
  try {
    showExperts(await call("v1/domains"));
  } catch {
    $("summary").textContent = $("login").hidden ? "The server is not answering" : key() ? "Wrong API key" : "";
  }
}

function showExperts(service) {
  colors = new Map(Object.entries(service.colors));
  $("summary").textContent = service.store_problem ?? `${service.task}, store revision ${service.revision}`;
  const live = new Map(service.domains.map((domain) => [domain.name, domain]));
  const problems = new Map(Object.entries(service.problems));
  const rows = [...new Set([...problems.keys(), ...service.starting, ...live.keys()])].map((name) => {
    const { version = "", replicas = 0, shared = false, specialists = {} } = live.get(name) ?? {};
    const count = element("span", "muted", `${replicas} ${shared ? "shared" : replicas === 1 ? "replica" : "replicas"}`);
    const row = element("li", "", element("strong", "", name), element("code", "muted", version), count);
    const added = Object.keys(specialists).join(", ");
    if (added) row.append(element("small", "muted", `with ${added}`));
    if (problems.has(name)) row.append(element("small", "warning", problems.get(name)));
    else if (service.starting.includes(name)) row.append(element("small", "muted", "a new version is starting"));
    return row;
  });
  $("live").textContent = `${live.size} live expert${live.size === 1 ? "" : "s"}`;
  $("experts").replaceChildren(...rows);
  const [automatic, ...options] = $("forced").options;
  if (String(options.map((option) => option.value)) !== String([...live.keys()])) {
    const chosen = $("forced").value;
    $("forced").replaceChildren(automatic, ...[...live.keys()].map((name) => new Option(name, name)));
    $("forced").value = live.has(chosen) ? chosen : "";
  }
}

async function predict(chosen = file) {
  if (!(file = chosen)) return;
  const turn = ++latest;
  $("drop").classList.add("busy");
  try {
    // Browsers cannot show every format that the server reads, and do not turn all of them upright.
    const query = new URLSearchParams({ preview: true, ...($("forced").value && { domain: $("forced").value }) });
    const started = performance.now();
    const prediction = await call(`v1/predict?${query}`, { method: "POST", body: chosen });
    const milliseconds = performance.now() - started;
    await refresh();
    const bitmap = await decode(prediction.preview);
    const enlargement = Math.max(1, LONG_SIDE / Math.max(bitmap.width, bitmap.height));
    const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.round(side * enlargement));
    const mask = prediction.mask && (await maskLayer(prediction, width, height, colorOf));
    if (turn !== latest) return;
    Object.assign($("picture"), { width, height });
    $("stage").style.setProperty("--ratio", width / height);
    [photo, overlay] = [bitmap, mask?.overlay];
    showAnswer(prediction, mask?.legend ?? countByLabel(prediction.detections), milliseconds);
  } catch (error) {
    if (turn !== latest) return;
    $("error").textContent = error.message;
    showResult(false);
  }
}

function showResult(isAnswer) {
  $("drop").classList.remove("busy");
  $("large").close();
  for (const id of ["stage", "enlarge", "legend", "answer", "found"]) $(id).hidden = !isAnswer;
  for (const id of ["hint", "error"]) $(id).hidden = isAnswer;
}

function showAnswer(prediction, legend, milliseconds) {
  const { domain, unknown, scores, version, width, height, mask } = prediction;
  $("domain").textContent = domain;
  $("unknown").hidden = $("advice").hidden = !unknown;
  $("details").textContent = `${version} · ${width}×${height} · ${Math.round(milliseconds)} ms`;
  const ranked = Object.entries(scores).sort((a, b) => a[1] - b[1]);
  $("routing").hidden = !ranked.length;
  $("scores").replaceChildren(...ranked.map(([name, score]) => {
    const bar = mark({ width: `${Math.max(2, (100 * score) / ranked.at(-1)[1])}%` });
    const value = element("span", "", String(Number(score.toPrecision(3))));
    return element("li", name === domain ? "chosen" : "", element("span", "", name), bar, value);
  }));
  const chips = legend.map(([name, amount]) =>
    element("li", "", mark({ background: css(colorOf(name)) }), name, element("span", "muted", amount)));
  $("legend").replaceChildren(...(chips.length ? chips : [element("li", "muted", "Nothing was detected")]));
  $("opacity").parentElement.hidden = !mask;
  showResult(true);
  showDetections(prediction);
  paint();
}

function countByLabel(detections) {
  const groups = Map.groupBy(detections, ({ label }) => label);
  return [...groups].map(([label, group]) => [label, group.length]).sort((a, b) => b[1] - a[1]);
}

/** Pointing at a row or a box highlights both. A click on a row keeps them so, until the next click. */
function showDetections({ detections, width, height }) {
  const found = (detections ?? []).toSorted((a, b) => b.score - a.score);
  const drawn = drawBoxes($("boxes"), found, width, height, colorOf);
  const rows = found.map(({ label, score }) =>
    element("button", "", mark({ background: css(colorOf(label)) }), label, element("span", "muted", score.toFixed(2))));
  let kept = null;
  const highlight = (chosen) => rows.forEach((row, index) => {
    for (const node of [row, ...drawn[index]]) node.classList.toggle("active", index === chosen);
    row.ariaPressed = index === kept;
  });
  rows.forEach((row, index) => {
    for (const node of [row, ...drawn[index]]) {
      node.onpointerenter = node.onfocus = () => highlight(index);
      node.onpointerleave = node.onblur = () => highlight(kept);
    }
    row.onclick = () => highlight((kept = kept === index ? null : index));
  });
  $("detections").replaceChildren(...rows.map((row) => element("li", "", row)));
  $("count").textContent = `${rows.length} detection${rows.length === 1 ? "" : "s"}`;
  $("found").hidden = !rows.length;
  arrangeCaptions($("boxes"));
}

function paint() {
  const { width, height } = $("picture");
  const pen = $("picture").getContext("2d");
  pen.globalAlpha = 1;
  pen.drawImage(photo, 0, 0, width, height);
  pen.globalAlpha = $("opacity").value;
  if (overlay) pen.drawImage(overlay, 0, 0);
}

/** `x` and `y` are the shares of the image's width and height to bring to the middle of the screen. */
function enlarge(x = 0.5, y = 0.5) {
  const view = $("large");
  view.append($("stage"));
  view.showModal();
  view.scrollTo(x * view.scrollWidth - view.clientWidth / 2, y * view.scrollHeight - view.clientHeight / 2);
  view.querySelector(".box.active")?.scrollIntoView({ block: "center", inline: "center" });
}

$("file").addEventListener("change", ({ target }) => {
  predict(target.files[0]);
  target.value = ""; // Or else choosing the same file again would be no change.
});
$("enlarge").addEventListener("click", () => enlarge());
$("stage").addEventListener("click", ({ clientX, clientY }) => {
  const { left, top, width, height } = $("stage").getBoundingClientRect();
  if ($("large").open) $("large").close();
  else enlarge((clientX - left) / width, (clientY - top) / height);
});
$("large").addEventListener("close", () => $("drop").append($("stage")));
new ResizeObserver(() => arrangeCaptions($("boxes"))).observe($("stage"));
$("forced").addEventListener("change", () => predict());
$("opacity").addEventListener("input", paint);
$("login").addEventListener("submit", (event) => {
  event.preventDefault();
  // A header holds only ASCII, so any other letter just makes the key a wrong one.
  sessionStorage.setItem("key", $("key").value.trim().replace(/[^ -~]/g, "?"));
  refresh();
  predict();
});
addEventListener("paste", ({ clipboardData: { files } }) => files.length && predict(files[0]));
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    $("drop").classList.toggle("over", type === "dragover");
    if (type === "drop") predict(event.dataTransfer.files[0]);
  });
}
refresh();
setInterval(refresh, 3000);
