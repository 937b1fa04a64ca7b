// Draws the page's charts, and gives each pointer or tap the tooltip of the nearest mark.

const REACH = 40; // pixels
const tip = document.getElementById("vg-tooltip-element");

// The marks that have a tooltip.
function* marksOf(item) {
  if (item.tooltip && item._svg) yield item;
  for (const child of item.items ?? []) yield* marksOf(child);
}

function nearest(marks, event) {
  let best, least = REACH;
  for (const mark of marks) {
    const box = mark._svg.getBoundingClientRect();
    const distance = Math.hypot(box.x + box.width / 2 - event.clientX, box.y + box.height / 2 - event.clientY);
    if (distance <= least) [best, least] = [mark, distance];
  }
  return best;
}

function hideTip() {
  tip.classList.remove("visible");
  document.querySelector(".pointed")?.classList.remove("pointed");
}

function showTip(mark) {
  hideTip();
  if (!mark) return;
  const table = document.createElement("table");
  for (const pair of typeof mark.tooltip === "object" ? Object.entries(mark.tooltip) : [[mark.tooltip]]) {
    const row = table.insertRow();
    for (const text of pair) row.insertCell().textContent = text;
  }
  tip.replaceChildren(table);
  tip.classList.add("visible");
  mark._svg.classList.add("pointed");
  // Above the mark, where a finger does not hide it, unless there is no room.
  const box = mark._svg.getBoundingClientRect(), above = box.top - tip.offsetHeight - 14;
  const left = Math.min(box.x - tip.offsetWidth / 2, document.documentElement.clientWidth - tip.offsetWidth - 4);
  tip.style.left = `${Math.max(left, 4) + scrollX}px`;
  tip.style.top = `${(above > 0 ? above : box.bottom + 14) + scrollY}px`;
}

// A chart in a report takes its figure's width, and the figure has its title.
function fitted(spec, room) {
  const {title, ...rest} = spec;
  const height = spec.usermeta.rows ? spec.height : Math.max(200, Math.min(280, room * 0.7));
  return {...rest, width: room, height, padding: {left: 4, top: 8, right: 16, bottom: 4}, autosize: {type: "fit-x", contains: "padding"}};
}

async function draw(holder, spec) {
  const sized = holder.classList.contains("fluid") ? fitted(spec, holder.clientWidth) : spec;
  const {view} = await vegaEmbed(holder, {background: "transparent", ...sized}, {actions: false, renderer: "svg", tooltip() {}});
  const show = event => showTip(nearest(marksOf(view.scenegraph().root), event));
  holder.onpointermove = holder.onclick = show;
  holder.onpointerleave = event => event.pointerType === "mouse" && hideTip();
}

function drawAll() {
  for (const [name, spec] of Object.entries(CHARTS)) draw(document.querySelector(`#${name} .drawing`), spec);
}

let drawnWidth = innerWidth;
drawAll();
addEventListener("pointerdown", event => event.target.closest(".drawing") || hideTip());
addEventListener("resize", () => {
  if (innerWidth === drawnWidth || matchMedia("print").matches) return;
  drawnWidth = innerWidth;
  hideTip();
  drawAll();
});
