// The run, what the filters leave of it, and the part in view. Times are in nanoseconds.
// Every list is sorted by time, so drawing costs what the screen holds and not what the run does.

const $ = (id) => document.getElementById(id);
const run = JSON.parse($("data").textContent);
$("data").remove();

/** The columns whose names start with `prefix`, as one object. */
function table(prefix) {
  const names = Object.keys(run).filter((name) => name.startsWith(prefix + "."));
  return Object.fromEntries(names.map((name) => [name.slice(prefix.length + 1), run[name]]));
}

function accumulate(differences) {
  let sum = 0;
  return Float64Array.from(differences, (difference) => (sum += difference));
}

/** The first index below `count` for which `test` holds, given that it holds from there on. */
function firstWhere(count, test) {
  let low = 0;
  for (let high = count; low < high; ) {
    const middle = (low + high) >>> 1;
    if (test(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

const WORLD = 0;
const [hosts, steps, messages] = [table("lane"), table("step"), table("message")];
steps.start = accumulate(steps.start);
steps.number = accumulate(steps.number);
messages.start = accumulate(messages.start);

const rowsOf = (columns, count) =>
  Array.from({ length: count }, (_, index) => {
    const row = {};
    for (const name in columns) row[name] = columns[name][index];
    return row;
  });
const bands = rowsOf(table("band"), run["band.start"].length);
const lines = rowsOf(table("line"), run["line.time"].length);
/** The lane in which messages to and from hidden hosts end. */
const OTHERS = hosts.name.length;
for (const line of lines) line.source = ["stdout", "stderr", "note", "alarm"][line.source];
for (const band of bands) {
  const source = band.kind === "history" ? "alarm" : "fault";
  band.entries = [{ lane: band.lane, time: band.start, source, text: band.text }];
  if (source === "fault" && band.end < run.end) band.entries.push({ ...band.entries[0], time: band.end, text: "over: " + band.text });
}
/** All that the log can list. A link names an entry by its place here. */
const allEntries = lines.concat(bands.flatMap((band) => band.entries));

/** Spans sorted by their starts, out of which those that touch a range of time can be found. */
class Spans {
  constructor(columns, indices) {
    this.columns = columns;
    this.indices = indices;
    this.reach = new Float64Array(indices.length);
    this.busy = new Float64Array(indices.length + 1);
    indices.forEach((index, at) => {
      this.reach[at] = Math.max(at ? this.reach[at - 1] : 0, columns.start[index] + columns.length[index]);
      this.busy[at + 1] = this.busy[at] + columns.length[index];
    });
  }

  /** The positions in `indices` from the first that touches the range to after the last. */
  within(from, to) {
    const count = this.indices.length;
    const first = firstWhere(count, (at) => this.reach[at] >= from);
    return [first, Math.max(first, firstWhere(count, (at) => this.columns.start[this.indices[at]] > to))];
  }

  /** How much of the time before `time` is covered. The spans must not overlap. */
  busyBefore(time) {
    const at = firstWhere(this.indices.length, (at) => this.reach[at] > time);
    if (at === this.indices.length) return this.busy[at];
    return this.busy[at] + Math.max(0, time - this.columns.start[this.indices[at]]);
  }
}

/** For each lane and each of its cores, the steps whose index `passes`. */
function stepsByCore(passes) {
  const cores = hosts.name.map(() => []);
  for (let index = 0; index < steps.start.length; index++) {
    if (passes(index)) (cores[steps.lane[index]][steps.row[index]] ??= []).push(index);
  }
  return cores.map((rows) => Array.from(rows, (indices) => new Spans(steps, indices ?? [])));
}
const allSteps = stepsByCore(() => true);

/** What passes the filters. */
function select({ text, names, show }) {
  const matches = (candidate) => !text || candidate.toLowerCase().includes(text);
  const labelMatches = run.labels.map(matches);
  const isChosen = hosts.name.map((name) => !names.length || names.some((part) => name.toLowerCase().includes(part)));
  const cores = !show.steps ? [] : text ? stepsByCore((index) => labelMatches[steps.label[index]]) : allSteps;
  const lanes = [...hosts.name, "(other hosts)"].map((name, id) => ({
    id, name, cores: (isChosen[id] && cores[id]) || [], bands: [], bandEnds: [], lines: [],
  }));

  const flights = [[], []];
  let reachesOthers = false;
  for (let index = 0; show.messages && index < messages.start.length; index++) {
    const [from, to] = [isChosen[messages.from[index]], isChosen[messages.to[index]]];
    if (!(from || to) || !labelMatches[messages.label[index]]) continue;
    flights[messages.lost[index]].push(index);
    reachesOthers ||= from !== to;
  }
  const entries = [];
  // Faults are the setting of whatever is being looked for, so text does not hide their bands.
  // One whose own lane is hidden moves to the hosts that it bears on.
  for (const band of show.bands && isChosen.includes(true) ? bands : []) {
    const places = isChosen[band.lane] ? [band.lane] : band.hosts.filter((id) => id === WORLD || isChosen[id]);
    const isMoved = !isChosen[band.lane] && band.lane !== WORLD;
    const shown = isMoved ? { ...band, text: `${hosts.name[band.lane]}: ${band.text}` } : band;
    for (const { bands, bandEnds } of places.map((id) => lanes[id])) {
      const free = bandEnds.findIndex((end) => end <= band.start);
      const row = free < 0 ? bandEnds.length : free;
      bandEnds[row] = band.end;
      (bands[row] ??= []).push(shown);
    }
    if (places.length && matches(band.text)) entries.push(...band.entries);
  }
  for (const line of lines) {
    if (!show.lines || !isChosen[line.lane] || !matches(line.text)) continue;
    lanes[line.lane].lines.push(line);
    entries.push(line);
  }

  const hasContent = (lane) => lane.cores.length || lane.bands.length || lane.lines.length;
  const isShown = (lane) => (lane.id === OTHERS ? reachesOthers : lane.id === WORLD ? hasContent(lane) : isChosen[lane.id]);
  const isEmpty = !entries.length && !flights.some((indices) => indices.length) && !lanes.some((lane) => lane.cores.length);
  return {
    lanes: lanes.filter(isShown),
    flights: flights.map((indices) => new Spans(messages, indices)),
    entries: entries.sort((a, b) => a.time - b.time),
    notice: !isChosen.includes(true) ? "No host has such a name." : isEmpty ? "Nothing matches the filters." : "",
  };
}

const LENGTH = Math.max(run.end, 1000);
const view = {
  from: 0,
  span: LENGTH,
  /** The entry of the log that was chosen last. */
  chosen: null,
  get to() {
    return this.from + this.span;
  },
  /** Shows `span` of time, with `time` at `fraction` of the width. */
  show(time, span, fraction) {
    this.span = Math.min(Math.max(span, 100, LENGTH * 1e-13), LENGTH * 1.2);
    const margin = this.span / 6;
    this.from = Math.max(-margin, Math.min(time - fraction * this.span, LENGTH + margin - this.span));
  },
};

/** A time in seconds, with as many digits as `resolution` calls for. */
function formatTime(time, resolution = 1) {
  return (time / 1e9).toFixed(Math.min(9, Math.max(0, 9 - Math.floor(Math.log10(resolution))))) + " s";
}

function formatLength(length) {
  const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => length >= size) ?? [1, "ns"];
  return `${+(length / size).toPrecision(3)} ${unit}`;
}

const formatCount = (count, what) => `${count.toLocaleString("en")} ${what}${count === 1 ? "" : "s"}`;

/** A place in the source, without what all places have in common. */
const formatPlace = (place) =>
  place.replace(/:\d+$/, "").replace(/\/mod\.rs/, "").replace(/(^|\/)src\//, "$1").replace(/^.*\/((?:[^/]*\/){2}[^/]*)$/, "$1");
