// Keeps the view and the filters in the page's address, for links, reloads and the Back button.

const KINDS = ["steps", "messages", "bands", "lines"];
// A reload takes the address as it stands, before the page hears of it, so a change is written at once.
// But browsers refuse more than 100 in 10 s: past a burst, as in a long drag, there is a pause between them.
const ADDRESS_BURST = 20;
const ADDRESS_PAUSE_MS = 130;
/** `paidUntil` is when the writes so far would have ended, had each taken a pause. */
const address = { timer: 0, paidUntil: 0 };

function hashOfView() {
  const fields = {
    from: Math.round(view.from) + "",
    span: Math.round(view.span),
    top: Math.round($("chart").scrollTop),
    text: $("filter").value,
    hosts: $("hosts").value,
    hide: KINDS.filter((kind) => !$("show-" + kind).checked).join(),
    line: view.chosen && allEntries.indexOf(view.chosen) + 1,
  };
  return "#" + new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
}

function writeAddress() {
  clearTimeout(address.timer);
  const wait = address.paidUntil - ADDRESS_BURST * ADDRESS_PAUSE_MS - performance.now();
  if (wait > 0) address.timer = setTimeout(flushAddress, wait);
  else flushAddress();
}

function flushAddress() {
  const hash = hashOfView();
  if (hash === location.hash) return;
  address.paidUntil = Math.max(address.paidUntil, performance.now()) + ADDRESS_PAUSE_MS;
  history.replaceState(null, "", hash);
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
