const PAGE = 200;
const collate = new Intl.Collator("en", { numeric: true }).compare;
const view = { filter: "all", column: null, direction: 1, most: PAGE, open: null };
const byId = new Map(rows.map((row) => [row.id, row]));
const TONES = ["fail", "warn", "pass", "quiet"];

function usedBar([used, text], row) {
  const kind = used > 1 && row.results.some((result) => result.status === "fail") ? "fail" : "pass";
  const bar = html("i", { class: kind, style: `width: ${Math.min(used, 1) * 100}%` });
  return used >= 0 && [text, html("span", { class: "meter" }, bar)];
}

const statusColumn = (target, i) => {
  const severity = (row) => (row.cells[i] ? TONES.indexOf(tone(row, row.cells[i])) : TONES.length);
  return {
    title: data.targets.length > 1 ? target : "Status",
    kind: "status",
    cell: (row) => row.cells[i] && html("a", { href: link(row, row.cells[i]) }, badge(row, row.cells[i])),
    order: (a, b) => severity(a) - severity(b) || collate(a.cells[i]?.label, b.cells[i]?.label),
  };
};

const columns = [
  {
    title: "Case",
    kind: "name",
    cell: (row) => [
      html("a", { href: link(row) }, row.id),
      html("small", {}, [row.op, ...new Set(row.results.flatMap(changeKinds))].join(" · ")),
    ],
    order: (a, b) => collate(a.id, b.id),
  },
  ...data.targets.map(statusColumn),
  { title: "Tol. used", kind: "number", cell: (row) => usedBar(row.used, row), order: (a, b) => b.used[0] - a.used[0] },
  { title: "ms", kind: "number", cell: (row) => row.time[0] >= 0 && row.time[1], order: (a, b) => b.time[0] - a.time[0] },
];

function changeKinds(result) {
  return result.changes.map(([kind]) => kind);
}

function filtersOf(row) {
  const kinds = row.results.flatMap((result) => [result.label, ...changeKinds(result)]);
  return (row.filters ??= new Set(["all", ...kinds, ...(row.untested ? ["skipped everywhere"] : [])]));
}

function searchText(row) {
  const findings = (result) => result.outputs.flatMap((output) => unpackOutput(output).diagnosis ?? []);
  const fields = ["op", "reason", "known", "description", "tags", "kernel"];
  const words = (result) => [fields.map((field) => result[field]), sentence(result.params), findings(result)];
  return (row.text ??= [row.id, row.results.map(words)].flat(Infinity).join("\n").toLowerCase());
}

function drawRows() {
  const words = $("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const op = $("#op").value;
  const matching = rows.filter(
    (row) =>
      filtersOf(row).has(view.filter) && (!op || row.op === op) && words.every((word) => searchText(row).includes(word)),
  );
  if (view.column) matching.sort((a, b) => view.direction * view.column.order(a, b));
  const drawn = matching.slice(0, view.most).map((row) => {
    const open = (event) => event.target.closest("a") || (location.hash = link(row));
    const cells = columns.map((column) => html("td", { class: column.kind }, column.cell(row)));
    return (row.node = html("tr", { onclick: open, "aria-current": row === view.open }, cells));
  });
  $("#cases tbody").replaceChildren(...drawn);
  $("#shown").textContent = `${grouped(drawn.length)} of ${grouped(matching.length)} cases`;
  $("#more").hidden = drawn.length === matching.length;
}

function change(settings) {
  Object.assign(view, { most: PAGE }, settings);
  for (const button of $("#filters").children) button.ariaPressed = button.value === view.filter;
  for (const { heading, order } of columns) {
    heading.ariaSort = order !== view.column?.order ? null : view.direction > 0 ? "ascending" : "descending";
  }
  drawRows();
}

function drawControls() {
  const counts = new Map();
  for (const row of rows) for (const name of filtersOf(row)) counts.set(name, (counts.get(name) ?? 0) + 1);
  for (const [filter, count] of counts) {
    const attributes = { value: filter, onclick: () => change({ filter }) };
    $("#filters").append(html("button", attributes, filter, html("b", {}, grouped(count))));
  }
  for (const op of [...new Set(rows.map((row) => row.op))].sort(collate)) $("#op").append(new Option(op, op));
  for (const column of columns) {
    const sort = () => change({ column, direction: view.column === column ? -view.direction : 1 });
    column.heading = html("th", { class: column.kind }, html("button", { onclick: sort }, column.title));
    $("#cases thead tr").append(column.heading);
  }
  $("#search").oninput = $("#op").onchange = () => change({});
  $("#more").onclick = () => change({ most: view.most + 5 * PAGE });
}

function followLink() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  view.open?.node?.setAttribute("aria-current", false);
  view.open = byId.get(wanted.get("case")) ?? (wanted.has("case") ? null : rows[0]);
  view.open?.node?.setAttribute("aria-current", true);
  if (view.open) showCase(view.open, wanted.get("on"));
  else $("#detail").replaceChildren(callout("warn", "not in this report", wanted.get("case")));
  if (wanted.has("case")) $("#detail").scrollIntoView({ block: "nearest" });
}

// The plain text stays where scripts are blocked, as they are under Jenkins's default policy.
$("#plain").remove();
if (rows.length) {
  $("main").hidden = false;
  $("main").style.setProperty("--chips", data.targets.length);
  drawControls();
  change({});
  followLink();
  addEventListener("hashchange", followLink);
}
