// The steps of descent, and their numbers as text. A test holds both to Python's.
// A state has `point` in the bowl's coordinates, `own` in the data's own units, and `cost`.

const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);
const times = (matrix, vector) => matrix.map(row => dot(row, vector));
const transposed = matrix => matrix[0].map((_, j) => matrix.map(row => row[j]));
const toDigits = (value, digits) => Number(value.toPrecision(digits));

const misses = (bowl, point) => times(bowl.root, point.map((value, j) => value - bowl.bottom[j]));

function costAt(bowl, point) {
  const miss = misses(bowl, point);
  return data.least + dot(miss, miss) / 2;
}

function walk(bowl, rate, start) {
  if (rate.path) return rate.path;  // with over two coefficients, the steps are recorded
  let point = times(bowl.fromOwn, start);
  const path = [{point, own: start, cost: costAt(bowl, point)}];
  while (path.length <= data.steps) {
    const gradient = times(transposed(bowl.root), misses(bowl, point));
    point = point.map((value, j) => value - rate.value * gradient[j]);
    const cost = costAt(bowl, point);
    if (!(cost < data.largestCost)) break;
    path.push({point, own: times(bowl.toOwn, point), cost});
  }
  return path;
}

// In the fewest digits that move no fitted value by more than `slack`, so that a dragged start is easy to type.
function tidied(own, slack) {
  const rows = transposed(data.columns);
  for (let digits = 2; digits < 17; digits++) {
    const short = own.map(value => toDigits(value, digits));
    if (times(rows, short.map((value, j) => value - own[j])).every(move => Math.abs(move) <= slack)) return short;
  }
  return own;
}

// `finest` is the last decimal place worth printing, for a number that ends at 0.
function show(value, digits = 5, finest = null) {
  const size = Math.floor(Math.log10(Math.abs(value)));
  if (size < 7) digits = Math.max(digits, size + 1);
  if (finest !== null) digits = Math.min(digits, size + 1 - finest);
  if (!value || digits < 1) return "0";
  const rounded = toDigits(value, Math.min(digits, 17));
  if (size > -5 && size < Math.max(digits, 7)) return String(rounded);
  return rounded.toExponential().replace(/e([+-])(\d)$/, (_, sign, digit) => `e${sign}0${digit}`);
}

// Whether a number that was worked from printed ones agrees with another as it is printed.
function agrees(found, value, digits, finest) {
  const size = Math.floor(Math.log10(Math.abs(value))), place = Math.min(size + 1 - digits, size < 7 ? 0 : Infinity);
  return Math.abs(found - value) <= 0.4 * 10 ** Math.max(place, finest ?? -Infinity);
}

function fewestDigits(least, areEnough) {
  let digits = least;
  while (digits < 16 && !areEnough(digits)) digits++;
  return digits;
}

// How many digits each coefficient needs, so that the cost follows from them and one set of coordinates from the other.
function digitsFor(bowl, {point, own, cost}) {
  const rounded = (values, digits) => values.map(value => toDigits(value, digits));
  const givesCost = point => !bowl.root || agrees(costAt(bowl, point), cost, 5, data.finestCost);
  const first = fewestDigits(5, digits => !bowl.root || givesCost(times(bowl.fromOwn, rounded(own, digits))));
  if (!bowl.standardized) return {own: own.map(() => first)};

  const isSlope = j => j > 0 || !data.intercept;
  const givesIntercept = (found, exact, factors) => !data.intercept ||
    agrees(own[0] + 2 * dot(found.map((value, j) => value - exact[j]), factors), own[0], first, data.finest[0]);
  const slopes = fewestDigits(first, digits => givesIntercept(rounded(own, digits), own, data.centres));
  const standardized = fewestDigits(5, digits => {
    const short = rounded(point, digits);
    return givesCost(short) && givesIntercept(short, point, point.map((_, j) => j ? 0 : 1)) &&
      short.every((value, j) => !isSlope(j) || agrees(value / data.scales[j], own[j], slopes, data.finest[j]));
  });
  return {own: own.map((_, j) => isSlope(j) ? slopes : first), point: point.map(() => standardized)};
}
