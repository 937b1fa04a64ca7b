const BLUE = "#2f6690", RED = "#d1495b", FRAME = {left: 72, right: 448, top: 10, bottom: 294};
const [rate, step, play] = ["rate", "step", "play"].map(id => document.getElementById(id));
const show = value => String(Number(value.toPrecision(5))).replace(/^(-?\d)(\d{9,})$/, () => value.toExponential(2));
const say = (id, text) => { document.getElementById(id).textContent = text; };

function add(parent, tag, attributes, text) {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== undefined) element.textContent = text;
  return parent.appendChild(element);
}

function span(values, margin = 0.08) {
  const low = Math.min(...values), high = Math.max(...values), pad = (high - low || Math.abs(low) || 1) * margin;
  return [low - pad, high + pad];
}

function ticks([low, high]) {
  const rough = (high - low) / 5, unit = 10 ** Math.floor(Math.log10(rough));
  const gap = unit * [1, 2, 5, 10].find(multiple => multiple * unit >= rough), first = Math.ceil(low / gap);
  return Array.from({length: Math.floor(high / gap) - first + 1}, (_, index) => Number(((first + index) * gap).toPrecision(14)));
}

// Draws the axes, and returns functions that draw in the data's units, clipped to the frame.
function canvas(id, across, up, xTitle, yTitle) {
  const svg = document.getElementById(id), {left, right, top, bottom} = FRAME;
  const limited = pixels => Math.max(-1e6, Math.min(1e6, pixels));
  const x = value => limited(left + (value - across[0]) / (across[1] - across[0]) * (right - left));
  const y = value => limited(bottom - (value - up[0]) / (up[1] - up[0]) * (bottom - top));
  const compact = new Intl.NumberFormat("en", {notation: "compact", maximumSignificantDigits: 12});
  const label = value => Math.abs(value) >= 1e15 ? value.toExponential() : Math.abs(value) >= 1e4 ? compact.format(value) : String(value);
  svg.replaceChildren();
  for (const value of ticks(across)) {
    add(svg, "line", {x1: x(value), x2: x(value), y1: top, y2: bottom, stroke: "#eceff3"});
    add(svg, "text", {x: x(value), y: bottom + 17, "text-anchor": "middle"}, label(value));
  }
  for (const value of ticks(up)) {
    add(svg, "line", {x1: left, x2: right, y1: y(value), y2: y(value), stroke: "#eceff3"});
    add(svg, "text", {x: left - 5, y: y(value) + 4, "text-anchor": "end"}, label(value));
  }
  add(svg, "text", {x: (left + right) / 2, y: 334, "text-anchor": "middle"}, xTitle);
  add(svg, "text", {transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle"}, yTitle);
  const box = {x: left, y: top, width: right - left, height: bottom - top};
  add(add(svg, "clipPath", {id: `${id}-clip`}), "rect", box);
  add(svg, "rect", {...box, fill: "none", stroke: "#cbd2dc"});
  const area = add(svg, "g", {"clip-path": `url(#${id}-clip)`});
  return {
    dot: ([a, b], r, fill, opacity = 1) => add(area, "circle", {cx: x(a), cy: y(b), r, fill, opacity}),
    path: (points, stroke, width, opacity = 1) => add(area, "polyline", {
      points: points.map(([a, b]) => `${x(a)},${y(b)}`).join(" "), fill: "none", stroke, "stroke-width": width, opacity,
    }),
  };
}

function drawFit(run, at) {
  const few = data.y.length < 40, [c, m] = data.intercept ? run.estimates[at] : [0, run.estimates[at][0]];
  const xs = data.simple ? data.x : run.fitted[at], up = span([...data.y, 0]), across = data.simple ? span(data.x) : up;
  const line = data.simple ? value => c + m * value : value => value;
  const draw = canvas("fit", across, up, data.simple ? data.xName : `Fitted ${data.yName}`, data.yName);
  xs.forEach((value, row) => draw.path([[value, data.y[row]], [value, line(value)]], RED, 1, few ? 0.6 : 0.18));
  xs.forEach((value, row) => draw.dot([value, data.y[row]], few ? 5 : 2.5, BLUE, few ? 1 : 0.6));
  draw.path(across.map(value => [value, line(value)]), RED, 2.5);
  say("fit-title", data.simple ? "The line and its residuals" : "Observed against fitted, with the residuals");
}

function drawBowl(run, at) {
  const {hessian, bottom, least} = data, start = run.points[0];
  const names = data.symbols.map(name => data.standardized ? `${name}, on standardised columns` : name);
  let draw, path;
  if (!hessian) {
    path = run.costs.map((cost, index) => [index, cost]);
    draw = canvas("bowl", span([0, run.costs.length - 1], 0.02), span([0, 1.3 * run.costs[0]], 0.02), "Step", "Cost J");
    draw.path([[0, least], [run.costs.length, least]], BLUE, 1);
    say("bowl-title", "The cost by step, above its least value");
  } else if (hessian.length === 1) {
    const reach = 1.5 * Math.abs(start[0] - bottom[0]) || 1, cost = move => least + hessian[0][0] * move * move / 2;
    path = run.costs.map((value, index) => [run.points[index][0], value]);
    draw = canvas("bowl", [bottom[0] - reach, bottom[0] + reach], span([0, cost(reach)], 0.04), names[0], "Cost J");
    draw.path(Array.from({length: 101}, (_, i) => (i / 50 - 1) * reach).map(move => [bottom[0] + move, cost(move)]), BLUE, 2);
    say("bowl-title", "The cost bowl");
  } else {
    const [[a, b], [, d]] = hessian, height = Math.max(run.costs[0] - least, 1e-300);
    const reach = [a, d].map((curvature, i) => 1.25 * Math.max(Math.abs(start[i] - bottom[i]), Math.sqrt(2 * height / curvature)));
    path = run.points;
    draw = canvas("bowl", ...bottom.map((centre, i) => [centre - reach[i], centre + reach[i]]), names[0], names[1]);
    for (const share of [0.1, 0.25, 0.5, 0.75, 1, 1.25, 1.5]) {
      const radius = share * Math.sqrt(2 * height);
      draw.path(Array.from({length: 361}, (_, degrees) => {
        const up = radius * Math.sin(degrees * Math.PI / 180) / Math.sqrt(Math.max(d - b * b / a, 1e-12 * d));
        return [bottom[0] + radius * Math.cos(degrees * Math.PI / 180) / Math.sqrt(a) - up * b / a, bottom[1] + up];
      }), BLUE, 1, 0.5);
    }
    draw.dot(bottom, 3, BLUE);
    say("bowl-title", "The cost bowl from above: each ring is one cost");
  }
  draw.path(path, RED, 1, 0.15);
  draw.path(path.slice(0, at + 1), RED, 1.5);
  path.slice(0, at).forEach(point => draw.dot(point, 2.5, RED));
  draw.dot(path[at], 6, RED);
}

function update() {
  const run = data.runs[rate.selectedIndex];
  step.max = run.costs.length - 1;
  const at = Number(step.value), values = data.symbols.map((name, i) => `${name} = ${show(run.estimates[at][i])}`);
  say("readout", `Step ${at}: ${values.join(", ")}\nCost J = ${show(run.costs[at])} (the least is ${show(data.least)})`);
  drawFit(run, at);
  drawBowl(run, at);
}

let timer = null;
function toggle() {
  if (!timer && step.value === step.max) step.value = 0;
  timer = timer ? clearInterval(timer) : setInterval(() => {
    step.stepUp();
    update();
    if (step.value === step.max) toggle();
  }, 160);
  play.textContent = timer ? "Pause" : "Play";
}

for (const run of data.runs) rate.add(new Option(run.label, run.label, run.chosen, run.chosen));
const sample = data.y.length < data.rows ? ` The picture shows ${data.y.length} of the ${data.rows.toLocaleString("en")} rows; the cost is that of them all.` : "";
say("footnote", `These are plain steps, without momentum. Rates above ${show(data.limit)} diverge.${sample}`);
rate.oninput = step.oninput = update;
play.onclick = toggle;
update();
