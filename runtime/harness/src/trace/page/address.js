// Keeps the view and the filters in the page's address, for links, reloads and the Back button.

const KINDS = ["steps", "messages", "bands", "lines"];
/** Browsers ignore a page that changes its address too often. */
const ADDRESS_PAUSE_MS = 100;
const address = { timer: 0, isStale: false };

function writeAddress() {
  address.isStale = address.timer !== 0;
  if (address.isStale) return;
  address.timer = setTimeout(flushAddress, ADDRESS_PAUSE_MS);
  const fields = {
    from: Math.round(view.from) + "",
    span: Math.round(view.span),
    top: Math.round($("chart").scrollTop),
    text: $("filter").value,
    hosts: $("hosts").value,
    hide: KINDS.filter((kind) => !$("show-" + kind).checked).join(),
    line: view.chosen && allEntries.indexOf(view.chosen) + 1,
  };
  history.replaceState(null, "", "#" + new URLSearchParams(Object.entries(fields).filter(([, value]) => value)));
}

function flushAddress() {
  clearTimeout(address.timer);
  address.timer = 0;
  if (address.isStale) writeAddress();
}

/** Sets the controls and the chosen line. Returns the part to show, if the address names one. */
function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  [$("filter").value, $("hosts").value] = [fields.get("text") ?? "", fields.get("hosts") ?? ""];
  for (const kind of KINDS) $("show-" + kind).checked = !fields.get("hide")?.split(",").includes(kind);
  view.chosen = allEntries[fields.get("line") - 1] ?? null;
  const [from, span, top] = ["from", "span", "top"].map((name) => Number(fields.get(name)));
  return Number.isFinite(from + span) && span > 0 ? { from, span, top } : null;
}
