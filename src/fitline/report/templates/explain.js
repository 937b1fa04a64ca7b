// The controls, and the words that go with the pictures. All that is shown follows from the rate, the step and the start.

const [rate, step, next, play, reset] = ["rate", "step", "next", "play", "reset"].map(byId);
let dragged = null, timer = null;

function restart(own, slack) {
  pause();
  dragged = tidied(own, slack);
  step.value = 0;
  update();
}

const drawFit = data.isLine ? linePicture(restart) : fittedPicture();
const drawBowl = bowlPicture("bowl", data.bowl, restart);
const drawValley = data.valley && bowlPicture("valley", data.valley, restart);

function readout(state, at) {
  const {bowl} = data, digits = digitsFor(bowl, state), more = data.hidden ? `, and ${data.hidden} more` : "";
  const lines = [`Step ${at}: ${listed(data.symbols, state.own, digits.own, data.finest)}${more}`];
  if (bowl.standardized) lines.push(`Standardised: ${listed(bowl.symbols, state.point, digits.point, bowl.finest)}${more}`);
  lines.push(`Cost J = ${show(state.cost, 5, data.finestCost)} (the least is ${show(data.least)})`);
  return lines.join("\n");
}

// A predictor's mean and scale, in enough digits to convert any step with.
function standardUnits(j) {
  const digits = 10 + clamp(Math.round(Math.log10(Math.abs(data.centres[j]) / data.scales[j])), 0, 7);
  const scale = `s = ${show(data.scales[j], digits)}`;
  return data.intercept ? `x̄ = ${show(data.centres[j], digits)} and ${scale}` : scale;
}

// How the bowl's coordinates turn into the data's own units.
function conversion() {
  const z = data.intercept ? "z = (x − x̄) / s" : "z = x / s";
  if (!data.isLine) return `The steps are on ${z}. So each slope b is b′ / s${data.intercept ? ", and b0 = b0′ − Σ b x̄" : ""}.`;
  if (!hasSlope) return "";
  return `The steps are on ${z}, with ${standardUnits(data.symbols.length - 1)}. So m = m′ / s${data.intercept ? " and c = c′ − m x̄" : ""}.`;
}

// The command, if there is one, and the Python call.
function showCode(lead, bowl, chosen, steps) {
  const {mark} = bowl.code, values = {rate: chosen.text, steps, ...dragged};
  add(byId("repeat"), "p", {}, lead);
  for (const template of bowl.code[dragged ? "dragged" : "first"]) {
    const text = template.split(mark).map((piece, index) => index % 2 ? values[piece] : piece).join("");
    add(add(byId("repeat"), "pre"), "code", {}, text);
  }
}

function update() {
  const chosen = data.rates[rate.selectedIndex], start = dragged ?? data.start, path = walk(data.bowl, chosen, start);
  step.max = path.length - 1;
  const at = Number(step.value), steps = at || path.length - 1, extent = at ? `as far as step ${at}` : `for ${steps} steps`;
  next.disabled = step.value === step.max;
  drawFit(path, at, chosen);
  drawBowl(path, at);
  say("readout", readout(path[at], at));
  byId("readout").style.minHeight = getComputedStyle(byId("readout")).height;  // or the pictures would jump under a drag
  say("effect", `α = ${chosen.text} (${chosen.label}). ${chosen.effect} Rates above ${show(data.bowl.limit)} diverge.`);
  byId("repeat").replaceChildren();
  showCode(`To repeat this run ${extent}${data.proviso}:`, data.bowl, chosen, steps);
  if (!drawValley) return;

  const {valley} = data, rawPath = walk(valley, valley.rate, start), rawAt = Math.min(at, rawPath.length - 1), state = rawPath[rawAt];
  drawValley(rawPath, rawAt);
  const values = listed(data.symbols, state.own, digitsFor(valley, state).own, data.finest);
  note("valley", `A second run from the same start, without standardising, at α = ${valley.rate.text}. ` +
    `Rates above ${show(valley.limit)} diverge here. After ${rawAt} of its steps, ${values} and ` +
    `J = ${show(state.cost, 5, data.finestCost)}.\n${data.isDrawable ? drawValley.note ?? "" : ""}`);
  showCode("And the run without standardising:", valley, valley.rate, steps);
}

function advance() {
  step.stepUp();
  update();
  if (step.value === step.max) pause();
}

function pause() {
  clearInterval(timer);
  timer = null;
  play.textContent = "Play";
  byId("readout").setAttribute("aria-live", "polite");
}

play.onclick = () => {
  if (timer) return pause();
  if (step.value === step.max) step.value = 0;
  update();
  timer = setInterval(advance, data.steps > 100 ? 50 : 200);
  play.textContent = "Pause";
  byId("readout").setAttribute("aria-live", "off");
};
next.onclick = advance;
reset.onclick = () => {
  pause();
  dragged = null;
  step.value = 0;
  update();
};
rate.oninput = rate.onchange = step.oninput = update;
addEventListener("pageshow", () => setTimeout(update));  // after Back, a browser may put old values into the controls

data.rates.forEach(({text, label}, index) => {
  const name = `α = ${text} (${label})`;
  rate.add(new Option(name, name, index === data.chosen, index === data.chosen));
});
const bowlName = data.isDrawable ? "The cost bowl" : "The cost by step";
say("bowl-title", data.bowl.standardized ? `${bowlName}, standardised` : bowlName);
note("bowl", `${data.bowl.standardized ? conversion() : "The steps are in the data's own units."}\n${drawBowl.note ?? ""}`);
if (drawValley) say("valley-title", data.isDrawable && data.valley.elongation > 3 ? "The valley in raw units" : "The same in raw units");
const footnotes = data.isLine ? [] : data.symbols.map((symbol, j) => {
  if (data.intercept && !j) return `${symbol} is the intercept.`;
  return `${symbol} is for ${data.names[j]}${data.bowl.standardized ? `, with ${standardUnits(j)}` : ""}.`;
});
if (data.y.values.length < data.rows) {
  footnotes.push(`The picture shows ${data.y.values.length} of the ${data.rows.toLocaleString("en")} rows. The cost is that of them all.`);
}
say("footnote", footnotes.join(" "));
update();
