// Axes, marks in the data's units, and things to drag. An axis has a `range`, a `title` and perhaps `isDate`.

const WIDTH = 360, HEIGHT = 320, LETTER = 7.6, DAY = 86400000;
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function span(values, margin = 0.08) {
  const low = Math.min(...values), high = Math.max(...values), pad = (high - low || Math.abs(low) || 1) * margin;
  return [low - pad, high + pad];
}

function multiples(gap, [low, high]) {
  const first = Math.ceil(low / gap), count = clamp(Math.floor(high / gap) - first + 1, 0, 20);
  return Array.from({length: count}, (_, index) => toDigits((first + index) * gap, 15));
}

function roundGap(rough) {
  const unit = 10 ** Math.floor(Math.log10(rough));
  return unit * ([1, 2, 5].find(multiple => multiple * unit >= rough) ?? 10);
}

function numberLabel(value) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-4)) return value.toExponential();
  if (size < 1e4) return String(value);
  const compact = new Intl.NumberFormat("en", {notation: "compact", maximumSignificantDigits: 15}).format(value);
  return compact.length < String(value).length ? compact : String(value);
}

// Pairs of a value and its label. Dates are days since 1970, and their ticks fall on whole years, months or days.
function ticks({range, isDate}, most) {
  const rough = (range[1] - range[0]) / most;
  if (!isDate) return multiples(roundGap(rough), range).map(value => [value, numberLabel(value)]);
  const text = days => new Date(Math.round(days * DAY)).toISOString();
  if (rough > 20) {
    const gap = [1, 2, 3, 6].find(months => months * 30.4 >= rough) ?? 12 * roundGap(Math.max(rough / 365.25, 1));
    const months = multiples(gap, range.map(days => 1970 * 12 + days / 30.436875));
    const days = months.map(month => Date.UTC(1970, month - 1970 * 12) / DAY);
    return days.filter(day => day >= range[0] && day <= range[1]).map(day => [day, text(day).slice(0, 10)]);
  }
  if (rough > 0.5) return multiples(roundGap(Math.max(rough, 1)), range).map(day => [day, text(day).slice(0, 10)]);
  const gap = [1, 10, 60, 300, 900, 3600, 10800, 21600, 43200].find(seconds => seconds >= rough * 86400);
  return multiples(gap / 86400, range).map(day => [day, text(day).slice(0, gap < 60 ? 19 : 16).replace("T", " ")]);
}

const longest = labelled => LETTER * Math.max(1, ...labelled.map(([, label]) => label.length));

class Canvas {
  // With `sameScale`, the horizontal range is changed so that a unit is as long across as it is up.
  constructor(svg, across, up, sameScale = false) {
    const upTicks = ticks(up, 6);
    Object.assign(this, {svg, up, left: 26 + longest(upTicks), right: WIDTH - 6, top: 8, bottom: HEIGHT - 42});
    const {left, right, top, bottom} = this;
    this.across = across;
    if (sameScale) {
      const middle = (across.range[0] + across.range[1]) / 2;
      const half = (up.range[1] - up.range[0]) / 2 * (right - left) / (bottom - top);
      this.across = {...across, range: [middle - half, middle + half]};
    }
    let most = 6;
    while (most > 1.5 && (longest(ticks(this.across, most)) + 10) * ticks(this.across, most).length > right - left + 20) most -= 0.5;

    for (const [value, label] of ticks(this.across, most)) {
      const x = this.x(value), room = LETTER * label.length / 2;
      add(svg, "line", {class: "grid", x1: x, x2: x, y1: top, y2: bottom});
      if (x > room && x + room < WIDTH) add(svg, "text", {class: "tick-x", x, y: bottom + 16, "text-anchor": "middle"}, label);
    }
    for (const [value, label] of upTicks) {
      const y = this.y(value);
      add(svg, "line", {class: "grid", x1: left, x2: right, y1: y, y2: y});
      add(svg, "text", {class: "tick-y", x: left - 5, y, dy: 4, "text-anchor": "end"}, label);
    }
    add(svg, "text", {x: (left + right) / 2, y: HEIGHT - 6, "text-anchor": "middle"}, across.title);
    add(svg, "text", {transform: `translate(13 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle"}, up.title);
    this.box = {x: left, y: top, width: right - left, height: bottom - top};
    add(add(svg, "clipPath", {id: `${svg.id}-clip`}), "rect", this.box);
    add(svg, "rect", {...this.box, class: "frame"});
    this.marks = add(svg, "g", {"clip-path": `url(#${svg.id}-clip)`});
    this.grips = add(svg, "g");
    this.notice = add(svg, "text", {class: "notice", x: (left + right) / 2, y: top + 34, "text-anchor": "middle"});
  }

  x(value) {
    const [low, high] = this.across.range;
    return this.left + (value - low) / (high - low) * (this.right - this.left);
  }

  y(value) {
    const [low, high] = this.up.range;
    return this.bottom - (value - low) / (high - low) * (this.bottom - this.top);
  }

  valuesAt([x, y]) {
    const between = ([low, high], share) => low + share * (high - low);
    return [
      between(this.across.range, (x - this.left) / (this.right - this.left)),
      between(this.up.range, (this.bottom - y) / (this.bottom - this.top)),
    ];
  }

  // A place too far off for SVG is brought nearer, in the same direction.
  pixels([a, b]) {
    const middle = [WIDTH / 2, HEIGHT / 2], offsets = [this.x(a), this.y(b)].map((value, i) => clamp(value - middle[i], -1e300, 1e300));
    const shrink = Math.max(1, Math.hypot(...offsets) / 1e6);
    return offsets.map((offset, i) => middle[i] + offset / shrink);
  }

  inside([x, y]) {
    return [clamp(x, this.left, this.right), clamp(y, this.top, this.bottom)];
  }

  holds(place) {
    const pixels = this.pixels(place);
    return this.inside(pixels).every((value, i) => value === pixels[i]);
  }

  dot(place, r, kind) {
    if (this.holds(place)) add(this.marks, "circle", {class: kind, cx: this.x(place[0]), cy: this.y(place[1]), r});
  }

  points(places) {
    return places.map(place => this.pixels(place).map(value => value.toFixed(2))).join(" ");
  }

  path(places, kind) {
    add(this.marks, "polyline", {class: kind, points: this.points(places)});
  }

  // A square on the upright from a point to a height, on whichever side has more room.
  square([a, b], height) {
    const x = this.x(a), from = this.y(b), to = clamp(this.y(height), from - 2e3, from + 2e3), side = Math.abs(to - from);
    const fits = x + side <= this.right || x < (this.left + this.right) / 2;
    add(this.marks, "rect", {class: "square", x: fits ? x : x - side, y: Math.min(from, to), width: side, height: side});
  }

  // Dragging the element calls the function that `begin` returns for the place pressed, with each later place.
  draggable(element, begin, {byTouch = true} = {}) {
    const placeOf = event => {
      const {x, y} = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.svg.getScreenCTM().inverse());
      return this.valuesAt(this.inside([x, y]));
    };
    if (byTouch) element.addEventListener("touchstart", event => event.preventDefault(), {passive: false});
    else element.style.touchAction = "auto";  // a finger there scrolls the page
    let move = null;
    element.addEventListener("pointerdown", event => {
      if (event.button || (event.pointerType === "touch" && !byTouch)) return;
      if (event.isTrusted) element.setPointerCapture(event.pointerId);
      move = begin(placeOf(event));
      if (!element.matches(".handle")) move(placeOf(event));
    });
    element.addEventListener("pointermove", event => move?.(placeOf(event)));
    for (const name of ["pointerup", "pointercancel"]) element.addEventListener(name, () => { move = null; });
  }

  // A point to drag, or to move with the arrow keys. It gives a function that puts it somewhere and describes it.
  handle(label, begin, {keys = "both"} = {}) {
    const element = add(this.grips, "g", {class: "handle", tabindex: 0, role: "slider", "aria-label": label});
    const circles = [add(element, "circle", {class: "grip", r: 22}), add(element, "circle", {class: "current", r: 7})];
    let pixels;
    this.draggable(element, begin);
    element.addEventListener("keydown", event => {
      let [x, y] = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]}[event.key] ?? [0, 0];
      if ((!x && !y) || event.altKey || event.metaKey) return;
      event.preventDefault();
      if (keys === "across") [x, y] = [x - y, 0];
      if (keys === "up") [x, y] = [0, y - x];
      const size = event.shiftKey ? 1 : 6;
      begin(this.valuesAt(pixels))(this.valuesAt(this.inside([pixels[0] + size * x, pixels[1] + size * y])));
    });
    return (place, value, description) => {
      pixels = this.inside([this.x(place[0]), this.y(place[1])]);
      for (const circle of circles) {
        circle.setAttribute("cx", pixels[0]);
        circle.setAttribute("cy", pixels[1]);
      }
      element.classList.toggle("outside", !this.holds(place));
      const [low, high] = (keys === "up" ? this.up : this.across).range;
      const aria = {valuenow: value, valuemin: Math.min(low, value), valuemax: Math.max(high, value), valuetext: description};
      for (const [name, text] of Object.entries(aria)) element.setAttribute(`aria-${name}`, text);
    };
  }
}
