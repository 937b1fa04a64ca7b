// Each picture sets up its axes once, and gives a function that draws a path at a step.
// `restart` is called with a dragged start, in the data's own units, and how far its fitted values may be rounded.

const byId = id => document.getElementById(id);
const say = (id, text) => { byId(id).textContent = text; };
const note = (picture, text) => say(`${picture}-note`, text.replace(/ ([=/−]) /g, "\u00a0$1\u00a0"));
const axisTitle = (symbol, name) => name.length > 22 || name === symbol ? symbol : `${symbol}: ${name}`;
const SAME_SCALE = 12;  // a bowl that is longer than this for its width has a scale for each axis
const hasSlope = data.symbols.includes("m");

// The line's coefficients come first, as in m x + c.
function listed(symbols, values, digits, finest) {
  const pairs = symbols.map((symbol, j) => `${symbol} = ${show(values[j], digits[j], finest[j])}`);
  return (data.isLine ? pairs.reverse() : pairs).join(", ");
}

const described = state => `${listed(data.symbols, state.own, [], data.finest)}, cost ${show(state.cost, 5, data.finestCost)}`;

function drawRows(canvas, places, heights) {
  const few = data.y.values.length <= 60;
  canvas.marks.classList.toggle("many", !few);
  places.forEach((place, row) => canvas.square(place, heights[row]));
  places.forEach(place => canvas.dot(place, few ? 4.5 : 2, "row"));
}

function aboutSquares() {
  const share = data.weighted ? "Their weighted sum" : "Their sum";
  return `Each square is a squared residual. ${share} over all the rows, divided by 2n, is the cost.`;
}

// The response's range takes in the starting fit too, unless that would squash the rows.
function responseRange(starting) {
  const own = span(data.y.values), both = span([...data.y.values, ...starting]);
  return both[1] - both[0] < 4 * (own[1] - own[0]) ? both : span(data.y.values, 0.3);
}

function linePicture(restart) {
  const heightAt = (own, x) => (data.intercept ? own[0] : 0) + (hasSlope ? own.at(-1) * x : 0);
  const xs = data.x.values, nearOrigin = !data.intercept && Math.max(...xs.map(Math.abs)) < 4 * (Math.max(...xs) - Math.min(...xs));
  const across = {range: span(nearOrigin ? [...xs, 0] : xs), title: hasSlope ? axisTitle("x", data.x.name) : "row", isDate: data.x.isDate};
  const up = {range: responseRange(xs.map(x => heightAt(data.start, x))), title: axisTitle("y", data.y.name), isDate: data.y.isDate};
  const canvas = new Canvas(byId("fit"), across, up), [low, high] = across.range;
  const slack = (up.range[1] - up.range[0]) / 1500;
  say("fit-title", "The line and its squared residuals");
  const names = `${data.y.name} against ${hasSlope ? data.x.name : "the row's number"}`;
  say("fit-note", `${names}. ${aboutSquares()}`);

  let own;
  let ends = [0.15, 0.85].map(share => low + share * (high - low));
  if (data.symbols.length === 1) ends = [Math.abs(ends[0]) > Math.abs(ends[1]) ? ends[0] : ends[1]];
  const visible = x => clamp(heightAt(own, x), ...up.range);
  const through = ([x1, y1], [x2, y2]) => [y1 - x1 * (y2 - y1) / (x2 - x1), (y2 - y1) / (x2 - x1)];

  // The whole line slides up and down, or without an intercept it turns about the origin.
  const slide = () => ([x, y]) => {
    if (data.intercept) restart(own.with(0, own[0] + y - heightAt(own, x)), slack);
    else if (Math.abs(x) > (high - low) / 50) restart([y / x], slack);
  };
  // One end moves, and the other stays.
  const turn = end => () => {
    const other = ends.length === 2 && [ends[1 - end], visible(ends[1 - end])];
    return ([, y]) => other ? restart(through(other, [ends[end], y]), slack) : slide()([ends[end], y]);
  };
  canvas.draggable(add(canvas.grips, "rect", {...canvas.box, class: "grip"}), slide, {byTouch: false});
  const grip = add(canvas.grips, "polyline", {class: "grip", "clip-path": "url(#fit-clip)"});
  canvas.draggable(grip, slide);
  const labels = ends.length === 2 ? ["The line's left end", "The line's right end"] : ["The line"];
  const handles = labels.map((label, end) => canvas.handle(`${label}: arrow keys move it`, turn(end), {keys: "up"}));

  return (path, at) => {
    own = path[at].own;
    canvas.marks.replaceChildren();
    drawRows(canvas, xs.map((x, row) => [x, data.y.values[row]]), xs.map(x => heightAt(own, x)));
    // Only the part that is in the picture, since a steep line's ends are too far off to draw.
    const heights = across.range.map(x => heightAt(own, x)), shown = heights.map(y => clamp(y, ...up.range));
    const side = heights.every(y => y > up.range[1]) ? "above" : heights.every(y => y < up.range[0]) ? "below" : "";
    const line = side ? [] : shown.map((y, i) => [y === heights[i] ? across.range[i] : (y - heightAt(own, 0)) / own.at(-1), y]);
    canvas.path(line, "line");
    grip.setAttribute("points", canvas.points(line));
    handles.forEach((put, end) => put([ends[end], heightAt(own, ends[end])], heightAt(own, ends[end]), described(path[at])));
    canvas.notice.textContent = side && `The line is ${side} the picture`;
  };
}

function fittedPicture() {
  const ys = data.y.values, lowest = Math.min(...ys);
  const fittedAt = (path, at, rate) => data.isDrawable
    ? times(transposed(data.columns), path[at].own)
    : rate.fitted[at].map(level => lowest + level * data.fittedUnit);
  const chosen = data.rates[data.chosen], range = responseRange(fittedAt([{own: data.start}], 0, chosen));
  const {isDate} = data.y;
  const canvas = new Canvas(byId("fit"), {range, isDate, title: "fitted ŷ"}, {range, isDate, title: axisTitle("y", data.y.name)});
  say("fit-title", "Observed against fitted");
  say("fit-note", `${data.y.name} against its fitted value. A row on the diagonal is fitted exactly. ${aboutSquares()}`);

  return (path, at, rate) => {
    const fitted = fittedAt(path, at, rate), places = fitted.map((value, row) => [value, ys[row]]).filter(place => canvas.holds(place));
    canvas.marks.replaceChildren();
    drawRows(canvas, places, places.map(([value]) => value));
    canvas.path(range.map(value => [value, value]), "curve");
    const lost = ys.length - places.length;
    canvas.notice.textContent = lost ? `${lost} of ${ys.length} rows ${lost > 1 ? "are" : "is"} off the picture` : "";
  };
}

function drawPath(canvas, places, at) {
  canvas.path(places.slice(at), "ahead");
  canvas.path(places.slice(0, at + 1), "taken");
  places.slice(0, at).forEach(place => canvas.dot(place, 2.5, "visited"));
  let left = at;
  while (left >= 0 && !canvas.holds(places[left])) left--;
  canvas.notice.textContent = left === at ? "" : left < 0 ? "The point is off the picture" : `The run left the picture at step ${left + 1}`;
}

// The bowl is drawn a little beyond the first start, or if that is at the bottom, as far as the response varies.
function reachOf(bowl) {
  const reach = Math.hypot(...misses(bowl, times(bowl.fromOwn, data.start)));
  const ordinary = data.spread * Math.hypot(...times(bowl.root, times(bowl.fromOwn, data.scales.map((scale, j) => j ? 0 : 1 / scale))));
  return reach > ordinary / 20 ? reach : ordinary;
}

function curvePicture(id, bowl, restart) {
  const reach = 1.6 * reachOf(bowl) * Math.abs(bowl.inverseRoot[0][0]), [bottom] = bowl.bottom;
  const across = {range: [bottom - reach, bottom + reach], title: bowl.symbols[0]};
  const canvas = new Canvas(byId(id), across, {range: span([0, costAt(bowl, [bottom + reach])], 0.05), title: "cost J"});
  const curve = Array.from({length: 121}, (_, i) => bottom + (i / 60 - 1) * reach).map(value => [value, costAt(bowl, [value])]);
  const begin = () => ([value]) => restart(times(bowl.toOwn, [value]), reach * bowl.toOwn[0][0] * data.scales[0] / 1000);
  canvas.draggable(add(canvas.grips, "rect", {...canvas.box, class: "grip"}), begin, {byTouch: id === "bowl"});
  const put = canvas.handle(`The point in the ${id}: arrow keys move it`, begin, {keys: "across"});

  return (path, at) => {
    const places = path.map(({point, cost}) => [point[0], cost]);
    canvas.marks.replaceChildren();
    canvas.path(curve, "curve");
    drawPath(canvas, places, at);
    put(places[at], places[at][0], described(path[at]));
  };
}

// The second coefficient goes across, which for a line is m.
function contourPicture(id, bowl, restart) {
  const reach = reachOf(bowl), sameScale = bowl.elongation < SAME_SCALE;
  const offsets = times(bowl.fromOwn, data.start).map((value, j) => value - bowl.bottom[j]);
  const widths = transposed(bowl.root).map(column => reach / Math.hypot(...column));  // of the start's ring, along each axis
  // Half of each axis. Both the start and the bottom are in view, and far enough apart to see a run stall between them.
  const halves = offsets.map((offset, j) => sameScale
    ? 1.35 * Math.max(Math.hypot(...offsets), Math.min(...widths))
    : Math.max(1.4 * Math.abs(offset), widths[j] / (j ? 1 : 20)));
  const [up, across] = halves.map((half, j) => ({range: [bowl.bottom[j] - half, bowl.bottom[j] + half], title: bowl.symbols[j]}));
  const canvas = new Canvas(byId(id), across, up, sameScale), placeOf = point => [point[1], point[0]];
  const rings = [0.125, 0.25, 0.5, 0.75, 1, 1.25, 1.5].map(share => Array.from({length: 181}, (_, i) => {
    const turn = [Math.cos(i * Math.PI / 90), Math.sin(i * Math.PI / 90)].map(value => share * reach * value);
    return placeOf(times(bowl.inverseRoot, turn).map((value, j) => value + bowl.bottom[j]));
  }));
  const slack = Math.min(...halves.map((half, j) => half * Math.abs(bowl.toOwn[j][j]) * data.scales[j])) / 1000;
  const begin = () => ([a, b]) => restart(times(bowl.toOwn, [b, a]), slack);
  canvas.draggable(add(canvas.grips, "rect", {...canvas.box, class: "grip"}), begin, {byTouch: id === "bowl"});
  const put = canvas.handle(`The point in the ${id}: arrow keys move it`, begin);
  const draw = (path, at) => {
    const places = path.map(({point}) => placeOf(point));
    canvas.marks.replaceChildren();
    rings.forEach(ring => canvas.path(ring, "contour"));
    canvas.dot(placeOf(bowl.bottom), 3, "bottom");
    drawPath(canvas, places, at);
    put(places[at], places[at][0], described(path[at]));
  };
  draw.note = "Seen from above: each ring is one cost, and the blue dot is the bottom.";
  if (!sameScale) draw.note += " The rings are too long to fit, and the two axes have different scales.";
  return draw;
}

function costPicture(id) {
  const top = 1.3 * data.rates[data.chosen].path[0].cost;
  const canvas = new Canvas(byId(id), {range: span([0, data.steps], 0.03), title: "step"}, {range: span([0, top], 0.03), title: "cost J"});
  const draw = (path, at) => {
    const places = path.map(({cost}, index) => [index, cost]);
    canvas.marks.replaceChildren();
    canvas.path(canvas.across.range.map(index => [index, data.least]), "contour");
    drawPath(canvas, places, at);
    canvas.dot(places[at], 6, "current");
  };
  draw.note = "With over two coefficients the bowl cannot be drawn, so this is the cost at each step. The blue line is its least.";
  return draw;
}

function bowlPicture(id, bowl, restart) {
  if (!data.isDrawable) return costPicture(id);
  return (bowl.bottom.length === 1 ? curvePicture : contourPicture)(id, bowl, restart);
}
