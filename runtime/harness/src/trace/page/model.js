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
for (const line of lines) line.source = ["stdout", "stderr", "note", "alarm"][line.source];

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

/** What passes the filters. */
function select({ text, names, show }) {
  const matches = (candidate) => !text || candidate.toLowerCase().includes(text);
  const labelMatches = run.labels.map(matches);
  const lanes = hosts.name.map((name, id) =>
    names.length && !names.some((part) => name.toLowerCase().includes(part))
      ? null
      : { id, name, cores: [], bands: [], bandEnds: [], lines: [] });

  for (let index = 0; show.steps && index < steps.start.length; index++) {
    const lane = lanes[steps.lane[index]];
    if (lane && labelMatches[steps.label[index]]) (lane.cores[steps.row[index]] ??= []).push(index);
  }
  const flights = [[], []];
  for (let index = 0; show.messages && index < messages.start.length; index++) {
    if (lanes[messages.from[index]] && lanes[messages.to[index]] && labelMatches[messages.label[index]]) {
      flights[messages.lost[index]].push(index);
    }
  }
  const entries = [];
  // Faults are the setting of whatever is being looked for, so text does not hide their bands.
  for (const band of show.bands ? bands.filter((band) => lanes[band.lane]) : []) {
    const { bands, bandEnds } = lanes[band.lane];
    const free = bandEnds.findIndex((end) => end <= band.start);
    band.row = free < 0 ? bandEnds.length : free;
    bandEnds[band.row] = band.end;
    (bands[band.row] ??= []).push(band);
    if (!matches(band.text)) continue;
    entries.push({ lane: band.lane, time: band.start, source: "fault", text: band.text });
    if (band.end < run.end) entries.push({ lane: band.lane, time: band.end, source: "fault", text: "over: " + band.text });
  }
  for (const line of lines) {
    if (!show.lines || !lanes[line.lane] || !matches(line.text)) continue;
    lanes[line.lane].lines.push(line);
    entries.push(line);
  }

  const isUsed = (lane) => lane.id !== WORLD || lane.cores.length || lane.bands.length || lane.lines.length;
  for (const lane of lanes) {
    if (lane) lane.cores = Array.from(lane.cores, (indices) => new Spans(steps, indices ?? []));
  }
  return {
    lanes: lanes.filter((lane) => lane && isUsed(lane)),
    flights: flights.map((indices) => new Spans(messages, indices)),
    entries: entries.sort((a, b) => a.time - b.time),
  };
}

const LENGTH = Math.max(run.end, 1000);
const view = {
  from: 0,
  span: LENGTH,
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
