// Draws the lanes and the overview, and tells what is under the pointer.

const [AXIS, BAND_ROW, CPU_HEIGHT, LOG_HEIGHT, PADDING] = [22, 15, 18, 10, 6];
/** Beyond so many, arrows are sampled and steps become a graph of CPU use. */
const [MAX_ARROWS, MAX_STEPS, MAX_CORE_ROWS] = [1200, 400, 8];
/** Up to so many arrows have their contents written beside them. */
const MAX_LABELLED = 40;
const NAME_FONT = "bold 12px system-ui, sans-serif";
const BAND_HUES = { down: 0, history: 350, pause: 270, speed: 170, partition: 32, hold: 200, chaos: 320 };

const chart = { shown: null, gutter: 0, width: 0, height: 0, top: 0, targets: [], arrows: [], sampling: 1 };
const colour = (name) => getComputedStyle(document.body).getPropertyValue("--" + name);
const bandColour = (band, alpha) => `hsl(${BAND_HUES[band.kind] ?? 55} 80% 52% / ${alpha})`;
const xOf = (time) => chart.gutter + ((time - view.from) / view.span) * (chart.width - chart.gutter);
const timeAt = (x) => view.from + ((x - chart.gutter) / (chart.width - chart.gutter)) * view.span;

/** A cleared context that draws in CSS pixels. */
function penFor(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return pen;
}

function box(pen, style, x, y, width, height) {
  pen.fillStyle = style;
  pen.fillRect(x, y, width, height);
}

/** Writes as much of `text` as fits. */
function label(pen, style, text, x, y, room) {
  if (room < 24) return;
  let shown = text.slice(0, room / 3);
  const width = pen.measureText(shown).width;
  if (width > room) shown = shown.slice(0, Math.max(0, (shown.length * room) / width - 2)) + "…";
  pen.fillStyle = style;
  pen.fillText(shown, x, y, room);
}

/** The left edge and the width of a span of time, cut to the chart. */
function extentOf(start, end) {
  const left = Math.max(xOf(start), chart.gutter);
  return [left, Math.max(1, Math.min(xOf(end), chart.width) - left)];
}

/** Gives each lane its place. A few lanes spread out to fill the chart. */
function layOut() {
  const { lanes } = chart.shown;
  const pen = $("lanes").getContext("2d");
  pen.font = NAME_FONT;
  const widest = lanes.reduce((most, lane) => Math.max(most, pen.measureText(lane.name).width), 0);
  chart.gutter = Math.round(Math.max(130, Math.min(widest + 24, $("chart").clientWidth * 0.45)));
  const needed = (lane) => 2 * PADDING + lane.bands.length * BAND_ROW + CPU_HEIGHT + LOG_HEIGHT;
  const spare = $("chart").clientHeight - AXIS - lanes.reduce((sum, lane) => sum + needed(lane), 0);
  const extra = Math.max(0, Math.min(60, Math.floor(spare / lanes.length)));
  let top = AXIS;
  chart.byId = [];
  for (const lane of lanes) {
    const middle = top + extra / 2 + PADDING + lane.bands.length * BAND_ROW + CPU_HEIGHT / 2;
    chart.byId[lane.id] = Object.assign(lane, { top, middle, height: needed(lane) + extra });
    top += lane.height;
  }
  $("extent").style.height = Math.max(0, top - $("chart").clientHeight) + "px";
}

function drawChart() {
  const pen = penFor($("lanes"));
  const [width, height, top] = [$("lanes").clientWidth, $("lanes").clientHeight, $("chart").scrollTop];
  Object.assign(chart, { width, height, top, targets: [], arrows: [], sampling: 1 });
  const lanes = chart.shown.lanes.filter((lane) => lane.top + lane.height > top && lane.top < top + height);
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(view.span / 8))).find((n) => n >= view.span / 8);
  const firstTick = Math.ceil(Math.max(0, view.from) / step);
  const ticks = Array.from({ length: 9 }, (_, index) => (firstTick + index) * step);

  pen.translate(0, -top);
  for (const lane of lanes) box(pen, colour("grid"), 0, lane.top + lane.height - 1, width, 1);
  for (const tick of ticks) box(pen, colour("stripe"), Math.round(xOf(tick)), top, 1, height);
  for (const lane of lanes) [drawBands, drawSteps, drawLines].forEach((draw) => draw(pen, lane));
  chart.shown.flights.forEach((flights, lost) => drawArrows(pen, flights, lost));
  drawFailure(pen);
  drawChosen(pen);
  box(pen, colour("stripe"), 0, top, chart.gutter, height);
  for (const lane of lanes) drawName(pen, lane);

  pen.translate(0, top);
  box(pen, colour("stripe"), 0, 0, width, AXIS);
  for (const tick of ticks) {
    box(pen, colour("faint"), Math.round(xOf(tick)), 6, 1, AXIS - 6);
    label(pen, colour("faint"), formatTime(tick, step), xOf(tick) + 4, AXIS / 2, 200);
  }
}

/** Of all the host's steps, whatever the filters, and of the part of the view that the run fills. */
function useOf({ id }) {
  const [from, to] = [Math.max(0, view.from), Math.min(view.to, LENGTH)];
  const share = busyWithin({ cores: allSteps[id] }, from, to) / Math.max(1, to - from) / hosts.cores[id];
  return `CPU ${(100 * share).toFixed(1)}% of ${hosts.cores[id]}`;
}

function drawName(pen, lane) {
  box(pen, colour("grid"), 0, lane.top + lane.height - 1, chart.gutter, 1);
  if (lane.id !== WORLD && lane.id !== OTHERS) label(pen, colour("faint"), useOf(lane), 12, lane.middle + 12, chart.gutter - 16);
  pen.save();
  pen.font = NAME_FONT;
  label(pen, colour(run.failure?.lane === lane.id ? "alarm" : "ink"), lane.name, 12, lane.middle - 3, chart.gutter - 16);
  pen.restore();
  chart.targets.push({ x: 0, y: lane.top, width: chart.gutter, height: lane.height, text: () => lane.name });
}

function drawBands(pen, lane) {
  const ink = colour("ink");
  lane.bands.forEach((row, index) => {
    const y = lane.top + 1 + index * BAND_ROW;
    const after = (time) => firstWhere(row.length, (at) => row[at].end >= time);
    for (let at = after(view.from); at < row.length && row[at].start <= view.to; ) {
      const band = row[at];
      const [x, width] = extentOf(band.start, band.end);
      box(pen, bandColour(band, band.kind === "down" ? 0.16 : 0.07), x, lane.top, width, lane.height - 1);
      box(pen, bandColour(band, 0.45), x, y, width, BAND_ROW - 1);
      label(pen, ink, band.text, x + 4, y + BAND_ROW / 2, width - 8);
      const text = () => `${band.text}\nfrom ${formatTime(band.start)} for ${formatLength(band.end - band.start)}`;
      chart.targets.push({ x, y, width, height: BAND_ROW, text });
      at = Math.max(at + 1, after(timeAt(x + width)));
    }
  });
}

const busyWithin = (lane, from, to) =>
  lane.cores.reduce((sum, core) => sum + core.busyBefore(to) - core.busyBefore(from), 0);

function drawSteps(pen, lane) {
  const ranges = lane.cores.map((core) => core.within(view.from, view.to));
  const count = ranges.reduce((sum, [first, end]) => sum + end - first, 0);
  if (count > MAX_STEPS || lane.cores.length > MAX_CORE_ROWS) return drawUse(pen, lane);
  const [height, fill, ink] = [CPU_HEIGHT / lane.cores.length, colour("cpu"), colour("ink")];
  ranges.forEach(([first, end], row) => {
    const y = lane.middle - CPU_HEIGHT / 2 + row * height;
    for (const index of lane.cores[row].indices.slice(first, end)) {
      const [start, length, place] = [steps.start[index], steps.length[index], run.labels[steps.label[index]]];
      const [x, width] = extentOf(start, start + length);
      box(pen, fill, x, y, Math.max(1, width - 1), height - 1);
      if (height >= 12) label(pen, ink, formatPlace(place), x + 3, y + height / 2, width - 6);
      const task = steps.task[index] ? `task ${steps.task[index]} spawned at ${place}` : place;
      const text = () => `step ${steps.number[index]}: ${task}\nfrom ${formatTime(start)} for ${formatLength(length)}`;
      chart.targets.push({ x, y, width, height, text });
    }
  });
}

/** A bar for every two pixels, as high as the share of the host's cores that was busy. */
function drawUse(pen, lane) {
  const cores = lane.id === WORLD ? lane.cores.length : hosts.cores[lane.id];
  pen.fillStyle = colour("cpu");
  for (let x = chart.gutter; x < chart.width; x += 2) {
    const [from, to] = [timeAt(x), timeAt(x + 2)];
    const share = busyWithin(lane, from, to) / (to - from) / cores;
    const height = share > 1e-9 ? Math.max(2, share * CPU_HEIGHT) : 0;
    pen.fillRect(x, lane.middle + CPU_HEIGHT / 2 - height, 2, height);
  }
}

function drawLines(pen, { lines, middle }) {
  const y = middle + CPU_HEIGHT / 2 + 2;
  const styles = { stdout: colour("faint"), stderr: colour("faint"), note: colour("note"), alarm: colour("alarm") };
  const after = (time) => firstWhere(lines.length, (at) => lines[at].time >= time);
  for (let at = after(view.from); at < lines.length && lines[at].time <= view.to; ) {
    const x = xOf(lines[at].time);
    const next = Math.max(at + 1, after(timeAt(x + 3)));
    const [line, more] = [lines[next - 1], next - at - 1];
    const room = (next < lines.length ? Math.min(xOf(lines[next].time), chart.width) : chart.width) - x - 12;
    box(pen, styles[line.source], x - 1, y, 3, LOG_HEIGHT);
    if (room > 50) label(pen, styles[line.source], line.text, x + 5, y + LOG_HEIGHT / 2 + 1, Math.min(room, 400));
    const text = () => `${line.text}\nat ${formatTime(line.time)}${more ? `, and ${formatCount(more, "more line")}` : ""}`;
    chart.targets.push({ x: x - 1, y, width: 3, height: LOG_HEIGHT, text });
    at = next;
  }
}

/** A lost message ends in a cross before it leaves its sender's lane. */
function drawArrows(pen, flights, lost) {
  const [first, end] = flights.within(view.from, view.to);
  const stride = Math.ceil((end - first) / MAX_ARROWS) || 1;
  chart.sampling = Math.max(chart.sampling, stride);
  pen.strokeStyle = colour(lost ? "alarm" : "message");
  pen.globalAlpha = Math.max(0.15, Math.min(0.85, 150 / (end - first)));
  for (let group = Math.floor(first / stride); group * stride < end; group++) {
    // Every n-th message might always be between the same two hosts.
    const index = flights.indices[group * stride + ((Math.imul(group, 0x9e3779b1) >>> 8) % stride)];
    if (index === undefined) continue;
    const [from, to] = [messages.from[index], messages.to[index]].map((id) => chart.byId[id] ?? chart.byId[OTHERS]);
    if (!from || !to) continue;
    const [x, y] = [xOf(messages.start[index]), from.middle];
    const edge = to.middle > y ? from.top + from.height - 6 : from.top + 6;
    const part = lost && from !== to ? (edge - y) / (to.middle - y) : 1;
    const dx = (xOf(messages.start[index] + messages.length[index]) - x) * part;
    const dy = (to.middle - y) * part;
    if (x + dx < chart.gutter || Math.max(y, y + dy) < chart.top || Math.min(y, y + dy) > chart.top + chart.height) continue;
    chart.arrows.push({ x, y, dx, dy, index });
    drawArrow(pen, x, y, dx, dy, lost ? [0.8, -0.8, 2.35, -2.35] : stride > 1 ? [] : [2.7, -2.7]);
    const [name, contents] = run.labels[messages.label[index]].split("\n");
    if (end - first <= MAX_LABELLED) label(pen, pen.strokeStyle, contents ?? name, x + dx / 2 + 6, y + dy / 2, 200);
  }
  pen.globalAlpha = 1;
}

/** A line, with a short stroke from its end at each of the angles in `barbs`. */
function drawArrow(pen, x, y, dx, dy, barbs) {
  // Canvases lose precision far from the screen.
  const cut = (part) => Math.min(1, Math.max(0, part));
  const [near, far] = dx > chart.width ? [cut(-x / dx), cut((chart.width + 9 - x) / dx)] : [0, 1];
  const [tipX, tipY, angle] = [x + dx * far, y + dy * far, Math.atan2(dy, dx)];
  pen.beginPath();
  pen.moveTo(x + dx * near, y + dy * near);
  pen.lineTo(tipX, tipY);
  for (const barb of barbs) {
    pen.moveTo(tipX, tipY);
    pen.lineTo(tipX + 6 * Math.cos(angle + barb), tipY + 6 * Math.sin(angle + barb));
  }
  pen.stroke();
}

function drawFailure(pen) {
  if (!run.failure) return;
  const [x, lane] = [xOf(run.failure.time), chart.byId[run.failure.lane]];
  box(pen, colour("alarm"), x - 1, chart.top, 2, chart.height);
  pen.beginPath();
  if (lane) pen.arc(x, lane.middle, 5, 0, 2 * Math.PI);
  pen.fill();
}

function drawChosen(pen) {
  if (!view.chosen) return;
  const [x, lane] = [xOf(view.chosen.time), chart.byId[view.chosen.lane]];
  box(pen, colour("ink"), x - 0.5, chart.top, 1, chart.height);
  if (lane) box(pen, colour("ink"), x - 3, lane.middle + CPU_HEIGHT / 2 + 2, 6, LOG_HEIGHT);
}

/** What is drawn at a point of the chart, in words. */
function describe(x, y) {
  y += chart.top;
  const hit = chart.targets.findLast((t) => x >= t.x - 2 && x <= t.x + t.width + 2 && y >= t.y && y <= t.y + t.height);
  if (hit) return hit.text();
  const arrow = chart.arrows.findLast((a) => {
    const along = Math.min(1, Math.max(0, ((x - a.x) * a.dx + (y - a.y) * a.dy) / (a.dx ** 2 + a.dy ** 2)));
    return Math.hypot(a.x + along * a.dx - x, a.y + along * a.dy - y) < 4;
  });
  if (!arrow) return "";
  const { index } = arrow;
  const fate = messages.lost[index] ? "lost" : `takes ${formatLength(messages.length[index])}`;
  const ends = `${hosts.name[messages.from[index]]} → ${hosts.name[messages.to[index]]}`;
  return `${ends}: ${run.labels[messages.label[index]]}\nsent at ${formatTime(messages.start[index])}, ${fate}`;
}

/** The whole run: how many steps there are, the faults, the failure and the part in view. */
function drawOverview() {
  const pen = penFor($("overview"));
  const [width, height] = [$("overview").clientWidth, $("overview").clientHeight];
  const scale = (width - chart.gutter - 4) / LENGTH;
  const before = (x) => firstWhere(steps.start.length, (at) => steps.start[at] >= x / scale);
  const counts = Array.from({ length: Math.max(0, width - chart.gutter) }, (_, x) => before(x + 1) - before(x));
  const [most, fill] = [Math.max(1, ...counts), colour("cpu")];
  label(pen, colour("faint"), "whole run", 12, height / 2, chart.gutter);
  counts.forEach((count, x) => box(pen, fill, chart.gutter + x, height, 1, -Math.ceil((count / most) * (height - 8))));
  let drawnTo = 0;
  for (const band of bands) {
    const [x, end] = [Math.floor(band.start * scale), Math.ceil(band.end * scale)];
    if (end - x > 2 || end > drawnTo) box(pen, bandColour(band, 0.6), chart.gutter + x, 1, Math.max(1, end - x), 5);
    drawnTo = end;
  }
  const left = Math.max(0, view.from) * scale;
  pen.strokeStyle = colour("ink");
  pen.strokeRect(chart.gutter + left - 1, 0.5, Math.max(2, Math.min(view.to, LENGTH) * scale - left + 2), height - 1);
  if (run.failure) box(pen, colour("alarm"), chart.gutter + run.failure.time * scale - 1, 0, 2, height);
}
