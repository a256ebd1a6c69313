const PAGE = 200;
const byId = new Map(rows.map((row) => [row.id, row]));

// Red whenever a result failed, since the rule that it broke may be another than the limit.
function usedBar({ used: [used, text], results }) {
  const kind = results.some((result) => result.status === "fail") ? "fail" : "pass";
  const bar = html("i", { class: kind, style: `width: ${Math.min(used, 1) * 100}%` });
  return used >= 0 && [text, html("span", { class: "meter" }, bar)];
}

const statusColumn = (target, i) => {
  const severity = (row) => (row.cells[i] ? TONES.indexOf(tone(row.cells[i])) : TONES.length);
  return {
    title: data.targets.length > 1 ? target : "Status",
    kind: "status",
    cell: (row) => row.cells[i] && html("a", { href: link(row, row.cells[i]), tabindex: -1 }, badge(row.cells[i])),
    order: (a, b) => severity(a) - severity(b) || collate(a.cells[i]?.label, b.cells[i]?.label),
  };
};

const numberColumn = (title, field, cell) => ({ title, kind: "number", cell, order: (a, b) => a[field][0] - b[field][0] });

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
  numberColumn("Tol. used", "used", usedBar),
  numberColumn("ms", "time", (row) => row.time[0] >= 0 && row.time[1]),
];

function drawRows(matching) {
  const found = [...new Set(matching.map((result) => result.row))];
  if (view.column) found.sort((a, b) => view.direction * view.column.order(a, b));
  const drawn = found.slice(0, view.most).map((row) => {
    const onclick = (event) => {
      const address = event.target.closest("a")?.hash ?? link(row, row.results.find((each) => each.target === view.target));
      if (address === location.hash) followLink();
      else if (!event.target.closest("a")) location.hash = address;
    };
    const cells = columns.map((column) => html("td", { class: column.kind }, column.cell(row)));
    return (row.node = html("tr", { onclick, "aria-current": row === view.open }, cells));
  });
  $("#cases tbody").replaceChildren(...drawn);
  const held = data.targets.length > 1 ? `, with ${grouped(matching.length)} matching results` : "";
  $("#shown").textContent = `${grouped(drawn.length)} of ${grouped(found.length)} cases${held}`;
  $("#more").hidden = drawn.length === found.length;
}

function sortBy(column) {
  const first = column.kind === "number" ? -1 : 1;
  change({ column, direction: view.column === column ? -view.direction : first });
  const order = view.direction > 0 ? "ascending" : "descending";
  for (const { heading } of columns) heading.removeAttribute("aria-sort");
  column.heading.setAttribute("aria-sort", order);
  announce(`Sorted by ${column.title}, ${order}`);
}

function drawHeadings() {
  for (const column of columns) {
    const button = html("button", { onclick: () => sortBy(column) }, column.title);
    $("#cases thead tr").append((column.heading = html("th", { class: column.kind, scope: "col" }, button)));
  }
  $("#more").onclick = () => change({ most: view.most + 5 * PAGE });
}

function followLink() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  view.open?.node?.setAttribute("aria-current", false);
  view.open = byId.get(wanted.get("case")) ?? (wanted.has("case") ? null : rows[0]);
  view.open?.node?.setAttribute("aria-current", true);
  if (view.open) showCase(view.open, wanted.get("on"));
  else $("#detail").replaceChildren(callout("warn", "not in this report", wanted.get("case")));
  $("#detail").scrollTop = 0;
  if (wanted.has("case")) {
    $("#detail").focus({ preventScroll: true });
    $("#detail").scrollIntoView({ block: "start" });
  }
}

function onKey(event) {
  const focusRow = (node) => node?.isConnected && (node.querySelector("a").focus(), true);
  const step = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  if (event.key === "Escape" && event.target.closest("#detail")) focusRow(view.open?.node) || $("#search").focus();
  else if (step && focusRow(event.target.closest("#cases tbody tr")?.[step])) event.preventDefault();
}

// The plain text stays where scripts are blocked, as they are under Jenkins's default policy.
$("#plain").remove();
if (rows.length) {
  $("main").hidden = $("#overview").hidden = false;
  $("main").style.setProperty("--chips", data.targets.length);
  drawFilters();
  drawHeadings();
  change({});
  followLink();
  addEventListener("hashchange", followLink);
  addEventListener("keydown", onKey);
}
