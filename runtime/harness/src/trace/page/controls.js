// Ties the buttons, the keys and the pointer to the view, and opens the page at the failure.

/** At the failure, the view reaches back over about this many messages, or else steps. */
const OPENING_EVENTS = 80;

let isDrawDue = false;
/** The latest event of a pointer that rests on the chart. */
let pointer = null;

function draw() {
  drawChart();
  drawOverview();
  drawLog();
  const sampled = chart.sampling > 1 ? `1 in ${chart.sampling.toLocaleString("en")} messages drawn · ` : "";
  const [from, to] = [view.from, view.to].map((time) => Math.max(0, Math.min(time, run.end)));
  $("status").textContent = `${sampled}${formatTime(from, view.span / 100)} to ${formatTime(to, view.span / 100)} (${formatLength(to - from)})`;
  drawTip();
  writeAddress();
}

function drawSoon() {
  if (isDrawDue) return;
  isDrawDue = true;
  requestAnimationFrame(() => {
    isDrawDue = false;
    draw();
  });
}

function move(time, span, fraction) {
  view.show(time, span, fraction);
  followView();
  drawSoon();
}

const zoom = (factor, fraction = 0.5) => move(view.from + fraction * view.span, view.span * factor, fraction);
const pan = (fraction) => move(view.from + fraction * view.span, view.span, 0);
const showWholeRun = () => move(LENGTH / 2, LENGTH * 1.03, 0.5);

/** Buttons and keys zoom on the chosen line, or else the failure, while that is in view. */
function zoomOnFocus(factor) {
  const fraction = ((view.chosen ?? run.failure)?.time - view.from) / view.span;
  zoom(factor, fraction >= 0 && fraction <= 1 ? fraction : 0.5);
  scrollLogTo(view.chosen);
}

function reveal(id) {
  const [lane, { scrollTop, clientHeight }] = [chart.byId[id], $("chart")];
  if (lane && (lane.top < scrollTop + AXIS || lane.top + lane.height > scrollTop + clientHeight)) {
    $("chart").scrollTop = lane.middle - clientHeight / 2;
  }
}

function choose(entry) {
  if (!entry) return;
  view.chosen = entry;
  view.show(entry.time, view.span, 0.5);
  reveal(entry.lane);
  scrollLogTo(entry);
  drawSoon();
}

function showFailure() {
  if (!run.failure) return;
  view.chosen = null;
  // A history is checked long after the calls that are to blame.
  const calls = bands.filter((band) => band.kind === "history");
  if (calls.length) {
    const [from, to] = [calls[0].start, Math.max(...calls.map((call) => call.end))];
    move((from + to) / 2, (to - from) * 1.4, 0.5);
    return reveal(calls.at(-1).lane);
  }
  const { time, lane } = run.failure;
  const { start } = messages.start.length >= OPENING_EVENTS ? messages : steps;
  const earliest = start[firstWhere(start.length, (at) => start[at] > time) - OPENING_EVENTS] ?? 0;
  move(time, Math.max(time - earliest, 1000) / 0.82, 0.85);
  reveal(lane);
}

function applyFilters() {
  chart.shown = select({
    text: $("filter").value.trim().toLowerCase(),
    names: $("hosts").value.toLowerCase().split(",").map((name) => name.trim()).filter(Boolean),
    show: Object.fromEntries(KINDS.map((kind) => [kind, $("show-" + kind).checked])),
  });
  $("notice").textContent = chart.shown.notice;
  resize();
}

function resize() {
  layOut();
  followView();
  drawSoon();
}

function drawTip() {
  const [tip, text] = [$("tip"), pointer && !pointer.buttons ? describe(pointer.offsetX, pointer.offsetY) : ""];
  tip.hidden = !text;
  tip.textContent = text;
  if (!text) return;
  const { clientX, clientY } = pointer;
  tip.style.left = "0";
  tip.style.left = Math.max(0, Math.min(clientX + 12, innerWidth - tip.offsetWidth - 4)) + "px";
  tip.style.top = Math.max(0, Math.min(clientY + 16, innerHeight - tip.offsetHeight - 4)) + "px";
}

// Over the hosts' names the wheel scrolls the lanes as usual.
$("lanes").addEventListener("wheel", (event) => {
  if (event.offsetX < chart.gutter) return;
  event.preventDefault();
  const unit = event.deltaMode ? ROW : 1;
  if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    pan(((event.deltaX || event.deltaY) * unit) / chart.width);
  } else {
    zoom(1.004 ** (event.deltaY * unit), (event.offsetX - chart.gutter) / (chart.width - chart.gutter));
  }
}, { passive: false });
$("lanes").onpointerdown = (event) => $("lanes").setPointerCapture(event.pointerId);
$("lanes").onpointerleave = () => {
  pointer = null;
  drawTip();
};
$("lanes").onpointermove = (event) => {
  const { offsetX, offsetY, clientX, clientY, buttons } = event;
  pointer = { offsetX, offsetY, clientX, clientY, buttons };
  drawTip();
  if (!event.buttons) return;
  $("chart").scrollTop -= event.movementY;
  pan(-event.movementX / (chart.width - chart.gutter));
};
$("overview").onpointerdown = $("overview").onpointermove = (event) => {
  const fraction = (event.offsetX - chart.gutter) / ($("overview").clientWidth - chart.gutter);
  if (event.buttons) move(fraction * LENGTH, view.span, 0.5);
};
$("log").onclick = (event) => getSelection().isCollapsed && choose(event.target.closest(".row")?.entry);
$("log").onkeydown = (event) => {
  const page = logGeometry().fitting;
  const distance = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity, Enter: 0 }[event.key];
  if (distance === undefined) return;
  event.preventDefault();
  choose(entryAt(distance));
};

function openAddress() {
  const part = readAddress();
  applyFilters();
  if (part) {
    move(part.from, part.span, 0);
    $("chart").scrollTop = part.top;
    scrollLogTo(view.chosen);
  } else if (run.failure) showFailure();
  else showWholeRun();
  draw();
}

const KEYS = {
  "+": () => zoomOnFocus(0.5),
  "=": () => zoomOnFocus(0.5),
  "-": () => zoomOnFocus(2),
  ArrowLeft: () => pan(-0.2),
  ArrowRight: () => pan(0.2),
  0: showWholeRun,
  f: showFailure,
};
onkeydown = (event) => {
  if (event.target.type !== "search" && !event.ctrlKey && !event.metaKey && !event.altKey) KEYS[event.key]?.();
};
$("zoom-in").onclick = KEYS["+"];
$("zoom-out").onclick = KEYS["-"];
$("whole").onclick = showWholeRun;
$("to-failure").onclick = showFailure;
for (const input of document.querySelectorAll("input")) input.oninput = applyFilters;
$("chart").onscroll = $("log").onscroll = drawSoon;
onresize = resize;
onhashchange = openAddress;
onbeforeunload = flushAddress;
matchMedia("(prefers-color-scheme: dark)").onchange = drawSoon;

document.title = $("title").textContent = run.title;
$("totals").textContent = [
  `${run.failure ? "failed" : "passed"} after ${formatLength(run.end)}`,
  formatCount(steps.start.length, "step"),
  formatCount(messages.start.length, "message"),
  formatCount(lines.length, "line"),
  ...run.caveats,
].join(" · ");
$("report").textContent = run.failure?.report ?? "";
$("report").hidden = $("to-failure").hidden = !run.failure;
$("log").style.setProperty("--name", hosts.name.reduce((most, name) => Math.max(most, name.length), 0) + "ch");
openAddress();
