// Ties the buttons, the keys and the pointer to the view, and opens the page at the failure.

/** At the failure, the view reaches back over about this many messages, or else steps. */
const OPENING_EVENTS = 80;

let isDrawDue = false;

function draw() {
  drawChart();
  drawOverview();
  drawLog();
  const sampled = chart.sampling > 1 ? `1 in ${chart.sampling.toLocaleString("en")} messages drawn · ` : "";
  $("status").textContent = `${sampled}${formatLength(view.span)} from ${formatTime(Math.max(0, view.from), view.span / 100)}`;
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

/** Buttons and keys zoom on the failure while it is in view. */
function zoomOnFocus(factor) {
  const fraction = run.failure ? (run.failure.time - view.from) / view.span : -1;
  zoom(factor, fraction >= 0 && fraction <= 1 ? fraction : 0.5);
}

function reveal(id) {
  const [lane, { scrollTop, clientHeight }] = [chart.byId[id], $("chart")];
  if (lane && (lane.top < scrollTop + AXIS || lane.top + lane.height > scrollTop + clientHeight)) {
    $("chart").scrollTop = lane.middle - clientHeight / 2;
  }
}

function goTo(time, lane) {
  view.show(time, view.span, 0.5);
  reveal(lane);
  drawSoon();
}

function showFailure() {
  if (!run.failure) return;
  const { time, lane } = run.failure;
  const { start } = messages.start.length >= OPENING_EVENTS ? messages : steps;
  const earliest = start[firstWhere(start.length, (at) => start[at] > time) - OPENING_EVENTS] ?? 0;
  move(time, Math.max(time - earliest, 1000) / 0.82, 0.85);
  reveal(lane);
}

function applyFilters() {
  const kinds = ["steps", "messages", "bands", "lines"];
  chart.shown = select({
    text: $("filter").value.trim().toLowerCase(),
    names: $("hosts").value.toLowerCase().split(",").map((name) => name.trim()).filter(Boolean),
    show: Object.fromEntries(kinds.map((kind) => [kind, $("show-" + kind).checked])),
  });
  resize();
}

function resize() {
  layOut();
  followView();
  drawSoon();
}

function showTip(text, { clientX, clientY }) {
  const tip = $("tip");
  tip.hidden = !text;
  tip.textContent = text;
  tip.style.left = "0";
  tip.style.left = Math.max(0, Math.min(clientX + 12, innerWidth - tip.offsetWidth - 4)) + "px";
  tip.style.top = Math.max(0, Math.min(clientY + 16, innerHeight - tip.offsetHeight - 4)) + "px";
}

// Over the hosts' names the wheel scrolls the lanes as usual.
$("lanes").addEventListener("wheel", (event) => {
  if (event.offsetX < GUTTER) return;
  event.preventDefault();
  const unit = event.deltaMode ? ROW : 1;
  if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    pan(((event.deltaX || event.deltaY) * unit) / chart.width);
  } else {
    zoom(1.004 ** (event.deltaY * unit), (event.offsetX - GUTTER) / (chart.width - GUTTER));
  }
}, { passive: false });
$("lanes").onpointerdown = (event) => $("lanes").setPointerCapture(event.pointerId);
$("lanes").onpointerleave = (event) => showTip("", event);
$("lanes").onpointermove = (event) => {
  showTip(event.buttons ? "" : describe(event.offsetX, event.offsetY), event);
  if (!event.buttons) return;
  $("chart").scrollTop -= event.movementY;
  pan(-event.movementX / (chart.width - GUTTER));
};
$("overview").onpointerdown = $("overview").onpointermove = (event) => {
  const fraction = (event.offsetX - GUTTER) / ($("overview").clientWidth - GUTTER);
  if (event.buttons) move(fraction * LENGTH, view.span, 0.5);
};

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
applyFilters();
if (run.failure) showFailure();
else showWholeRun();
draw();
