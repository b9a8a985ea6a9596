// The list of log lines and faults. Only the rows in sight exist.

const ROW = 18;
/** Browsers limit an element's height, so a longer list scrolls faster. */
const MAX_SCROLL = 8e6;

function logGeometry() {
  const fitting = Math.floor($("log").clientHeight / ROW);
  const hidden = Math.max(0, chart.shown.entries.length - fitting);
  return { fitting, hidden, pitch: Math.min(ROW, MAX_SCROLL / hidden) };
}

/** Scrolls the list so that it ends with the last entry in view. */
function followView() {
  const { entries } = chart.shown;
  const { fitting, hidden, pitch } = logGeometry();
  $("log-extent").style.height = Math.ceil(hidden * pitch) + "px";
  $("log").scrollTop = (firstWhere(entries.length, (at) => entries[at].time > view.to) - fitting) * pitch;
}

function drawLog() {
  const { fitting, pitch } = logGeometry();
  const first = Math.round($("log").scrollTop / pitch);
  const entries = chart.shown.entries.slice(first, first + fitting + 1);
  // A row that stays is left alone, and with it any text that is selected.
  const kept = new Map([...$("log-rows").children].map((row) => [row.entry, row]));
  kept.forEach((row, entry) => entries.includes(entry) || row.remove());
  entries.forEach((entry, at) => {
    const row = kept.get(entry) ?? $("log-rows").insertBefore(rowFor(entry), $("log-rows").children[at] ?? null);
    row.classList.toggle("in-view", entry.time >= view.from && entry.time <= view.to);
    row.ariaSelected = entry === view.chosen;
    row.id = entry === view.chosen ? "chosen" : "";
  });
}

function rowFor(entry) {
  const row = Object.assign(document.createElement("div"), { entry, role: "option", className: "row " + entry.source });
  for (const text of [formatTime(entry.time), hosts.name[entry.lane], entry.text.replaceAll("\n", " ⏎ ")]) {
    row.appendChild(document.createElement("span")).textContent = text;
  }
  row.title = entry.text;
  return row;
}

/** The entry `distance` rows from the chosen one, or else the last in sight. */
function entryAt(distance) {
  const { entries } = chart.shown;
  const [{ fitting, pitch }, from] = [logGeometry(), entries.indexOf(view.chosen)];
  const isRelative = from >= 0 || !Number.isFinite(distance);
  const at = isRelative ? from + distance : Math.round($("log").scrollTop / pitch) + fitting - 1;
  return entries[Math.max(0, Math.min(at, entries.length - 1))];
}

function scrollLogTo(entry) {
  const [{ fitting, pitch }, at] = [logGeometry(), chart.shown.entries.indexOf(entry)];
  if (at >= 0) $("log").scrollTop = Math.min(at * pitch, Math.max($("log").scrollTop, (at - fitting + 1) * pitch));
}
