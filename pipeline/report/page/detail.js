const pairs = (entries, kind = "") =>
  html(
    "dl",
    { class: kind },
    entries.map(([name, value]) => value && html("div", {}, html("dt", {}, name), html("dd", {}, value))),
  );

const callout = (kind, title, text) => text && html("p", { class: `callout ${kind}` }, html("b", {}, title), text);

function mismatchTable([title, mismatches]) {
  const noted = mismatches.some((cells) => cells.at(-1));
  const columns = noted ? [...data.mismatchColumns, "rule broken"] : data.mismatchColumns;
  const row = (tag, cells) => html("tr", {}, columns.map((_, i) => html(tag, {}, cells[i])));
  return html(
    "div",
    { class: "mismatches" },
    html("h4", {}, `${title} mismatches`),
    html("table", {}, row("th", columns), mismatches.map((cells) => row("td", cells))),
  );
}

function outputSection(output) {
  const statistics = data.statistics.map((name, i) => [name, output.statistics[i]]);
  return html(
    "section",
    { class: "output" },
    html(
      "h3",
      {},
      html("code", {}, output.name),
      html("span", {}, output.type),
      html("span", { class: output.passed ? "pass" : "fail" }, output.wrong),
      html("span", {}, `standard ${output.standard}`),
    ),
    output.diagnosis?.map(([kind, message]) => callout("finding", kind, message)),
    pairs([["tolerance used", output.used !== "-" && output.used], ...statistics, ["worst index", output.worst]], "statistics"),
    output.remarks.length > 0 && pairs(output.remarks.map(shared), "facts"),
    output.alternatives && html("p", { class: "aside" }, output.alternatives),
    html("div", { class: "charts" }, output.map && heatMap(output.map), output.histogram && histogram(output.histogram)),
    html("div", { class: "lists" }, output.mismatches?.map(mismatchTable)),
  );
}

function rerunSection(command) {
  const text = html("pre", { class: "rerun" }, command);
  // The selection serves where there is no clipboard API, as on a page served over plain HTTP.
  const copy = async ({ target }) => {
    getSelection().selectAllChildren(text);
    const written = await navigator.clipboard?.writeText(command).then(() => true, () => false);
    target.textContent = announce(written || document.execCommand("copy") ? "Copied" : "Selected: press Ctrl+C");
    setTimeout(() => (target.textContent = "Copy"), 3000);
  };
  return html("section", {}, html("h4", {}, "Rerun", html("button", { onclick: copy }, "Copy")), text);
}

function showCase(row, target) {
  const { results } = row;
  const mostTelling = results.find((each) => tone(each) === "fail") ?? results.find((each) => each.status !== "skipped");
  const result = target === null ? (mostTelling ?? results[0]) : results.find((each) => each.target === target);
  const tabs = results.map((each) => html("a", { href: link(row, each), "aria-current": each === result }, each.target, badge(each)));
  const title = html("div", { class: "title" }, html("h2", {}, row.id), html("nav", { "aria-label": "Chips" }, tabs));
  const absent = callout("warn", "no such result", `This report has no result of this case on ${target}.`);
  $("#detail").replaceChildren(html("div", {}, title, result ? resultParts(result) : absent));
}

function resultParts(result) {
  const outputs = result.outputs.map(unpackOutput).sort((a, b) => a.passed - b.passed);
  const command = sentence(result.rerun);
  return [
    result.description && html("p", { class: "aside" }, result.description),
    callout(tone(result), result.status, result.reason),
    callout("warn", "known failure", result.known),
    result.row.untested && callout("warn", "never tested", "This case was skipped on every chip."),
    result.changes.map(([kind, message]) => callout("change", kind, message)),
    pairs(
      [
        ["Operator", `${result.op}(${sentence(result.params)})`],
        ["Stress", result.stress],
        ["Kernel", [result.kernel, result.device, result.timing].filter(Boolean).join(" · ")],
        ["Outputs", result.file],
        ["Tags", result.tags],
      ],
      "facts",
    ),
    outputs.map(outputSection),
    result.logs.map(([title, log]) => html("section", {}, html("h4", {}, title), html("pre", { class: "log" }, log))),
    command && rerunSection(command),
  ];
}
