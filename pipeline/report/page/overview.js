const MOST_CAUSES = 30;

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) (groups.get(keyOf(item)) ?? groups.set(keyOf(item), []).get(keyOf(item))).push(item);
  return groups;
}

// Pressing it sets these filters, and pressing it again clears them.
function toggle(settings, ...children) {
  const pressed = Object.entries(settings).every(([name, value]) => view[name] === value);
  const key = JSON.stringify(settings);
  const onclick = () => {
    change(pressed ? Object.fromEntries(Object.keys(settings).map((name) => [name, ""])) : settings);
    [...$("#overview").querySelectorAll("button")].find((button) => button.dataset.key === key)?.focus();
  };
  return html("button", { onclick, "aria-pressed": pressed, "data-key": key }, children);
}

function matrixRow([op, some]) {
  const byTarget = groupBy(some, (result) => result.target);
  const count = ([status, alike]) => {
    const worst = TONES.find((each) => alike.some((result) => tone(result) === each));
    return html("span", { class: `badge ${worst}` }, `${grouped(alike.length)} ${status}`);
  };
  const cell = (target) =>
    byTarget.has(target) && toggle({ op, target }, [...groupBy(byTarget.get(target), (result) => result.status)].map(count));
  return html("tr", {}, html("th", { scope: "row" }, op), data.targets.map((target) => html("td", {}, cell(target))));
}

function causeItem([cause, some]) {
  const ops = [...new Set(some.map((result) => result.op))];
  const where = ops.length > 3 ? `${ops.slice(0, 3).join(", ")} and ${ops.length - 3} more` : ops.join(", ");
  const count = html("span", { class: "badge fail" }, grouped(some.length));
  return html("li", {}, toggle({ cause }, count, html("span", {}, html("b", {}, cause), " ", html("small", {}, where))));
}

function drawOverview(matching) {
  const heading = html("tr", {}, ["Operator", ...data.targets].map((title) => html("th", { scope: "col" }, title)));
  $("#matrix").replaceChildren(heading, ...[...groupBy(matching, (result) => result.op)].map(matrixRow));

  const failures = matching.filter((result) => result.cause);
  const causes = [...groupBy(failures, (result) => result.cause)].sort((a, b) => b[1].length - a[1].length);
  const more = causes.length > MOST_CAUSES ? [html("li", {}, `and ${causes.length - MOST_CAUSES} more`)] : [];
  $("#causes ul").replaceChildren(...causes.slice(0, MOST_CAUSES).map(causeItem), ...more);
  $("#causes").hidden = !causes.length;

  const failing = new Set(failures.map((result) => `${result.op}\n${result.target}`));
  const patterns = data.patterns.filter(([op, target]) => failing.has(`${op}\n${target}`));
  const item = ([op, target, text]) => html("li", {}, html("b", {}, `${op} on ${target}: `), text);
  $("#patterns ul").replaceChildren(...patterns.map(item));
  $("#patterns").hidden = !patterns.length;
}
