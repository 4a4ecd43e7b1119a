// Names from the server only ever become text nodes.

import { css, layer } from "./overlay.js";

const $ = (id) => document.getElementById(id);
let key = "";
let colors = new Map();
let file, photo, overlay;
let latest = 0;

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
  const response = await fetch(path, { ...options, headers: key ? { Authorization: `Bearer ${key}` } : {} });
  $("login").hidden = response.status !== 401;
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `The server answered ${response.status}.`);
}

async function refresh() {
  try {
    showExperts(await call("v1/domains"));
  } catch {
    $("summary").textContent = $("login").hidden ? "The server is not answering" : key ? "Wrong API key" : "";
  }
}

function showExperts(service) {
  colors = new Map(Object.entries(service.colors));
  $("summary").textContent = service.store_problem ?? `${service.task}, store revision ${service.revision}`;
  const live = new Map(service.domains.map((domain) => [domain.name, domain]));
  const problems = new Map(Object.entries(service.problems));
  const rows = [...new Set([...live.keys(), ...service.starting, ...problems.keys()])].map((name) => {
    const { version = "", replicas = 0, specialists = {} } = live.get(name) ?? {};
    const count = element("span", "muted", `${replicas} replica${replicas === 1 ? "" : "s"}`);
    const row = element("li", "", element("strong", "", name), element("code", "muted", version), count);
    const added = Object.keys(specialists).join(", ");
    if (added) row.append(element("small", "muted", `with ${added}`));
    if (problems.has(name)) row.append(element("small", "warning", problems.get(name)));
    else if (service.starting.includes(name)) row.append(element("small", "muted", "a new version is starting"));
    return row;
  });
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
    const query = new URLSearchParams($("forced").value ? { domain: $("forced").value } : {});
    const started = performance.now();
    const prediction = await call(`v1/predict?${query}`, { method: "POST", body: chosen });
    const milliseconds = performance.now() - started;
    await refresh();
    // The server reads formats that browsers cannot show, such as TIFF. The overlay then stands alone.
    const [bitmap, drawn] = await Promise.all([createImageBitmap(chosen).catch(() => null), layer(prediction, colorOf)]);
    if (turn !== latest) return;
    [photo, overlay] = [bitmap, drawn.overlay];
    showAnswer(prediction, drawn.legend, milliseconds);
  } catch (error) {
    if (turn !== latest) return;
    $("error").textContent = error.message;
    showResult(false);
  }
}

function showResult(isAnswer) {
  $("drop").classList.remove("busy");
  for (const id of ["picture", "legend", "answer"]) $(id).hidden = !isAnswer;
  for (const id of ["hint", "error"]) $(id).hidden = isAnswer;
}

function showAnswer({ domain, unknown, scores, version, width, height, mask }, legend, milliseconds) {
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
  paint();
}

function paint() {
  if (!overlay) return;
  const { width, height } = overlay;
  const pen = Object.assign($("picture"), { width, height }).getContext("2d");
  if (photo) pen.drawImage(photo, 0, 0, width, height);
  pen.globalAlpha = $("opacity").parentElement.hidden ? 1 : $("opacity").value;
  pen.drawImage(overlay, 0, 0);
}

$("file").addEventListener("change", (event) => predict(event.target.files[0]));
$("forced").addEventListener("change", () => predict());
$("opacity").addEventListener("input", paint);
$("login").addEventListener("submit", (event) => {
  event.preventDefault();
  key = $("key").value.trim();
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
