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
  const rows = chart.shown.entries.slice(first, first + fitting + 1).map((entry) => {
    const row = document.createElement("div");
    row.className = `row ${entry.source} ${entry.time < view.from || entry.time > view.to ? "outside" : ""}`;
    for (const text of [formatTime(entry.time), hosts.name[entry.lane], entry.text.replaceAll("\n", " ⏎ ")]) {
      row.appendChild(document.createElement("span")).textContent = text;
    }
    row.title = entry.text;
    row.onclick = () => goTo(entry.time, entry.lane);
    return row;
  });
  $("log-rows").replaceChildren(...rows);
}
