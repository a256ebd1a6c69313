"use strict";

// Elements are built from nodes and strings, never from markup, so users' text stays text.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const $ = (selector) => document.querySelector(selector);
const collate = new Intl.Collator("en", { numeric: true }).compare;
const announce = (text) => ($("#announcement").textContent = text);
const grouped = (count) => count.toLocaleString("en");

const data = JSON.parse($("#data").textContent);
const shared = (numbers) => numbers.map((number) => data.shared[number]);
const sentence = (numbers) => shared(numbers).join(" ");

function unpack([texts, used, time, outputs, params, rerun, changes, logs], target) {
  const [op, status, reason, known, description, tags, kernel, timing, device, file, cause, stress] = shared(texts);
  const label = known ? `known ${status}` : status;
  return {
    ...{ target, op, status, label, reason, known, description, tags, kernel, timing, device, file, cause, stress },
    ...{ used, time, outputs, params, rerun, changes, logs },
  };
}

function unpackOutput([texts, passed, statistics, remarks, evidence]) {
  const [name, type, standard, wrong, alternatives, used, worst] = shared(texts);
  return { name, type, standard, wrong, alternatives, used, worst, passed, statistics, remarks, ...evidence };
}

const rows = data.rows.map(([id, untested, packed]) => {
  const cells = packed.map((result, column) => result && unpack(result, data.targets[column]));
  const results = cells.filter(Boolean);
  const largest = (field) => results.map((result) => result[field]).reduce((a, b) => (b[0] > a[0] ? b : a));
  const row = { id, untested, cells, results, op: results[0].op, used: largest("used"), time: largest("time") };
  for (const result of results) result.row = row;
  return row;
});
const results = rows.flatMap((row) => row.results);
const operators = [...new Set(rows.map((row) => row.op))].sort(collate);

const link = (row, result) => `#${new URLSearchParams({ case: row.id, ...(result && { on: result.target }) })}`;

const TONES = ["fail", "warn", "pass", "quiet"];

function tone(result) {
  if (result.known || (result.row.untested && result.status === "skipped")) return "warn";
  return { pass: "pass", skipped: "quiet" }[result.status] ?? "fail";
}

const badge = (result) => html("span", { class: `badge ${tone(result)}` }, result.label);
