const PLOT = { left: 54, top: 8, height: 176 };
const BOTTOM = PLOT.top + PLOT.height;
// The style sheet gives the colours, for light and for dark.
const WITHIN = ["var(--none)", "var(--near)"];
const BEYOND = ["var(--past)", "var(--far)", "var(--farthest)"];

const label = (x, y, anchor, text, rest = {}) => svg("text", { x, y, "text-anchor": anchor, ...rest }, text);
const line = (x1, y1, x2, y2, kind) => svg("line", { x1, y1, x2, y2, class: kind });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const ratioText = (ratio) => compact(ratio.toPrecision(2));

function chart(title, caption, width, across, down, ...marks) {
  const middle = PLOT.top + PLOT.height / 2;
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${PLOT.left + width + 18} ${BOTTOM + 38}`, role: "img", "aria-label": title },
    marks,
    label(PLOT.left + width / 2, BOTTOM + 33, "middle", across, { class: "axis" }),
    label(11, middle, "middle", down, { class: "axis", transform: `rotate(-90 11 ${middle})` }),
  );
  return html("figure", {}, html("h4", {}, title), picture, html("figcaption", {}, caption));
}

function blend(stops, share) {
  const position = Math.min(Math.max(share, 0), 1) * (stops.length - 1);
  const low = Math.min(Math.floor(position), stops.length - 2);
  return `color-mix(in srgb, ${stops[low]}, ${stops[low + 1]} ${Math.round((position - low) * 100)}%)`;
}

// Powers of two, since tiles and tails fall on them.
function ticks(length) {
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(length / 7)));
  return Array.from({ length: Math.ceil(length / step) }, (_, i) => i * step);
}

function heatMap({ down: [downName, height, rowStep, rowEdges], across: [acrossName, length, columnStep, columnEdges], levels }) {
  const { limit, perOctave } = data.levels;
  const cells = Uint8Array.from(atob(levels), (char) => char.charCodeAt(0));
  const [width, columns] = [380, Math.ceil(length / columnStep)];
  const x = (column) => PLOT.left + (Math.min(column, length) / length) * width;
  const y = (row) => PLOT.top + (Math.min(row, height) / height) * PLOT.height;
  const ratio = (level) => (level ? 2 ** ((level - limit) / perOctave) : 0);
  const top = Math.max(limit + perOctave, ...cells);
  const color = (level) => (level > limit ? blend(BEYOND, (level - limit) / (top - limit)) : blend(WITHIN, ratio(level)));
  const span = (start, step, end) => (step > 1 ? `${start}:${Math.min(start + step, end)}` : start);

  const boxes = Array.from(cells, (level, i) => {
    const [row, column] = [Math.floor(i / columns) * rowStep, (i % columns) * columnStep];
    const place = `${downName && `${downName} ${span(row, rowStep, height)}, `}${acrossName} ${span(column, columnStep, length)}`;
    // A ragged last cell may cover one element in millions, and must still be seen.
    const least = level > limit ? 4 : 0;
    const size = {
      width: Math.max(x(column + columnStep) - x(column), least),
      height: Math.max(y(row + rowStep) - y(row), least),
    };
    const box = { x: Math.min(x(column), x(length) - size.width), y: Math.min(y(row), BOTTOM - size.height), ...size };
    const kind = level > limit ? "cell wrong" : "cell";
    const tip = svg("title", {}, `${place}: up to ${ratioText(ratio(level))} × the limit`);
    return { level, box, node: svg("rect", { ...box, style: `fill: ${color(level)}`, class: kind }, tip) };
  });
  const wrong = boxes.filter(({ level }) => level > limit);
  const rings = (wrong.length <= 8 ? wrong : [])
    .filter(({ box }) => Math.max(box.width, box.height) < 14)
    .map(({ box }) => svg("circle", { cx: box.x + box.width / 2, cy: box.y + box.height / 2, r: 11, class: "ring" }));

  const ramp = (stops) => html("i", { style: `background: linear-gradient(90deg, ${stops})` });
  const legend = [
    html("span", { class: "legend" }, "0", ramp(WITHIN), "limit", ramp(BEYOND), `${ratioText(ratio(top))}×`),
    rowStep * columnStep > 1 && `A cell is the worst of ${grouped(rowStep)} × ${grouped(columnStep)}.`,
    rowEdges.length + columnEdges.length > 0 && "Dashed lines mark where groups end.",
  ];
  const position = (value) => (value >= 1e5 ? compact(value) : String(value));
  return chart(
    "Error over limit",
    legend,
    width,
    acrossName,
    downName,
    boxes.filter(({ level }) => level <= limit).map(({ node }) => node),
    svg("rect", { x: PLOT.left, y: PLOT.top, width, height: PLOT.height, class: "frame" }),
    wrong.map(({ node }) => node),
    columnEdges.map((edge) => line(x(edge), PLOT.top - 4, x(edge), BOTTOM, "edge")),
    rowEdges.map((edge) => line(PLOT.left, y(edge), x(length) + 5, y(edge), "edge")),
    rings,
    ticks(length).map((tick) => [
      line(x(tick + 0.5), BOTTOM, x(tick + 0.5), BOTTOM + 4, "frame"),
      label(x(tick + 0.5), BOTTOM + 16, "middle", position(tick)),
    ]),
    (downName ? ticks(height) : []).map((tick) => [
      line(PLOT.left - 4, y(tick + 0.5), PLOT.left, y(tick + 0.5), "frame"),
      label(PLOT.left - 7, y(tick + 0.5) + 4, "end", position(tick)),
    ]),
  );
}

function histogram({ edges, counts, sampled }) {
  const width = 260;
  const step = width / counts.length;
  const decades = Math.ceil(Math.log10(Math.max(2, ...counts)));
  // The scale starts below 1, so that a single element has a bar.
  const y = (count) => BOTTOM - ((Math.log10(count) + 0.5) / (decades + 0.5)) * PLOT.height;
  const x = (edge) => PLOT.left + (edge + 1) * step;
  const limit = edges.indexOf(1);
  const every = Math.ceil(edges.length / 6);
  const levels = Array.from({ length: decades + 1 }, (_, power) => 10 ** power);
  const range = (i) => (i < edges.length ? `up to ${ratioText(edges[i])}` : `over ${ratioText(edges[i - 1])}`);
  const edgeText = (edge) => (edge < 0.1 ? `1/${compact(1 / edge)}` : ratioText(edge));
  return chart(
    "Elements by error",
    sampled && "Counts are scaled up from a sample.",
    width,
    "error / limit",
    "elements",
    levels.map((count) => [
      line(PLOT.left, y(count), PLOT.left + width, y(count), "grid"),
      label(PLOT.left - 7, y(count) + 4, "end", compact(count)),
    ]),
    counts.map(
      (count, i) =>
        count &&
        svg(
          "rect",
          { x: x(i - 1) + 0.5, y: y(count), width: step - 1, height: BOTTOM - y(count), class: i > limit ? "bar wrong" : "bar" },
          svg("title", {}, `${range(i)} × the limit: ${grouped(count)}`),
        ),
    ),
    line(PLOT.left, BOTTOM, PLOT.left + width, BOTTOM, "frame"),
    edges.map((edge, i) => (i - limit) % every === 0 && label(x(i), BOTTOM + 16, "middle", edgeText(edge))),
    line(x(limit), PLOT.top, x(limit), BOTTOM + 4, "limit"),
    label(x(limit) + 4, PLOT.top + 11, "start", "limit", { class: "axis" }),
  );
}
