// Every count on the page is of results: one case on one chip. Each filter asks one question of a result.
const ANY = { kind: "all", op: "", target: "", cause: "" };
const view = { ...ANY, words: [], column: null, direction: 1, most: 0, open: null };
const changeKinds = (result) => result.changes.map(([kind]) => kind);

function kindsOf(result) {
  const besides = [result.known && "known failure", result.row.untested && "skipped everywhere"].filter(Boolean);
  return (result.kinds ??= new Set(["all", result.status, ...besides, ...changeKinds(result)]));
}

function searchText(result) {
  const fields = ["op", "label", "target", "reason", "known", "description", "tags", "kernel", "logs", "changes"];
  const findings = () => result.outputs.flatMap((output) => unpackOutput(output).diagnosis ?? []);
  return (result.text ??= [result.row.id, fields.map((field) => result[field]), sentence(result.params), findings()]
    .flat(Infinity)
    .join("\n")
    .toLowerCase());
}

// Without the filter by kind, so that its buttons can say what each would show.
const matchesBesidesKind = (result) =>
  ["op", "target", "cause"].every((field) => !view[field] || result[field] === view[field]) &&
  view.words.every((word) => searchText(result).includes(word));

function tally(items, keysOf) {
  const counts = new Map();
  for (const item of items) for (const key of keysOf(item)) counts.set(key, (counts.get(key) ?? 0) + 1);
  return counts;
}

function change(settings) {
  Object.assign(view, { most: PAGE }, settings);
  const candidates = results.filter(matchesBesidesKind);
  const matching = candidates.filter((result) => kindsOf(result).has(view.kind));
  const counts = tally(candidates, kindsOf);
  for (const button of $("#filters").querySelectorAll("[value]")) {
    button.setAttribute("aria-pressed", button.value === view.kind);
    button.lastChild.textContent = grouped(counts.get(button.value) ?? 0);
  }
  $("#op").value = view.op;
  $("#chip").value = view.target;
  $("#clear").hidden = !view.words.length && Object.keys(ANY).every((name) => view[name] === ANY[name]);
  drawOverview(matching);
  drawRows(matching);
}

function drawFilters() {
  for (const kind of tally(results, kindsOf).keys()) {
    $("#clear").before(html("button", { value: kind, onclick: () => change({ kind }) }, kind, html("b", {})));
  }
  $("#op").append(...operators.map((op) => new Option(op, op)));
  $("#chip").append(...data.targets.map((target) => new Option(target, target)));
  $("#chip").hidden = data.targets.length < 2;
  $("#op").onchange = () => change({ op: $("#op").value });
  $("#chip").onchange = () => change({ target: $("#chip").value });
  $("#search").oninput = () => change({ words: $("#search").value.toLowerCase().split(/\s+/).filter(Boolean) });
  $("#clear").onclick = () => {
    $("#search").value = "";
    change({ ...ANY, words: [] });
    $("#search").focus();
  };
}
