"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const FAMILIES = {
  whole: { name: "whole episode", colour: "#0072B2", pale: "#b9dbef", symbol: "circle" },
  nested: { name: "nested", colour: "#B34700", pale: "#f6cfb0", symbol: "diamond-open" },
};
const ARROWS = { up: "↑", right: "→", down: "↓", left: "←", stay: "•" };
const INK = "#1d2329";
const neutral = data.whole[0];
const slider = document.getElementById("tail");

const percent = (share) => `${+(100 * share).toPrecision(3)}%`;
const figure = (value) => value?.toLocaleString("en", { maximumSignificantDigits: 4 }) ?? "unbounded";
const worst = (tail) => ({ 0: "worst case", 1: "mean" })[tail] ?? `mean of the worst ${percent(tail)}`;
const capital = (text) => text[0].toUpperCase() + text.slice(1);

// Labels reach the page only as text nodes or, since Plotly reads tags in its text, through `inert`.
const inert = (label) => label.replace(/[&<>$%]/g, (character) => `&#${character.charCodeAt(0)};`);

function element(tag, children, properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...[children].flat());
  return made;
}

function draw(target, traces, layout) {
  const shared = { font: { family: "system-ui, sans-serif", size: 12, color: INK }, showlegend: false };
  Plotly.react(target, traces, { ...shared, ...layout }, { displayModeBar: false, responsive: true });
}

function actionText(plan, state) {
  if (plan.action[state] < 0) return "(none)";
  const often = plan.share[state] < 1 ? ` (${percent(plan.share[state])} of visits)` : "";
  return data.actions[plan.action[state]] + often;
}

function showFigures(list, plan, tail) {
  const figures = [["Objective", plan.value], [`Mean ${data.total}`, plan.mean]];
  if (tail < 1) figures.push([capital(worst(tail)), plan.cvar]);
  list.replaceChildren(...figures.flatMap(([name, value]) => [element("dt", name), element("dd", figure(value))]));
  list.querySelector("dd").title = `The optimum is between ${plan.bounds[0]} and ${plan.bounds[1]}`;
}

function showTable(target, plan) {
  const rows = data.states.map((label, state) => {
    const cells = [label, actionText(plan, state), `${(100 * plan.visits[state]).toFixed(1)}%`];
    const row = element("tr", cells.map((cell) => element("td", cell)));
    row.classList.toggle("changed", plan.action[state] !== neutral.action[state]);
    row.classList.toggle("unvisited", plan.visits[state] === 0);
    return row;
  });
  const header = element("tr", ["State", "Usual action", "Time there"].map((name) => element("th", name)));
  target.classList.add("rules");
  target.replaceChildren(element("table", [element("thead", header), element("tbody", rows)]));
}

function showMap(target, plan, family) {
  const { shape: [height, width], cells, ends, ways, starts } = data.map;
  const side = Math.min(56, (target.clientWidth || 500) / width, 460 / height);
  const layer = (value) => {
    const z = Array.from({ length: height }, () => Array(width).fill(null));
    cells.forEach(([row, column], state) => (z[row][column] = value(state)));
    return { type: "heatmap", z, zmin: 0, showscale: false, hoverinfo: "skip", xgap: +(side > 12), ygap: +(side > 12) };
  };
  const marks = (states, more) => ({
    x: states.map((state) => cells[state][1]),
    y: states.map((state) => cells[state][0]),
    ...more,
  });
  const all = cells.map((_, state) => state);
  const arrow = (action) => (action < 0 ? "" : ARROWS[ways[action]] ?? inert(data.actions[action].slice(0, 2)));
  const tooltip = (state) => inert(`${data.states[state]}: ${ends[state] ? "ends" : actionText(plan, state)}`);
  const traces = [
    { ...layer((state) => Math.sqrt(plan.visits[state])), colorscale: [[0, "#fafafa"], [1, family.pale]] },
    { ...layer((state) => (ends[state] ? 1 : null)), colorscale: [[0, "#d5dade"], [1, "#d5dade"]] },
    marks(starts, { mode: "markers", hoverinfo: "skip", marker: { symbol: "circle-open", size: 0.8 * side, color: INK } }),
    marks(all, {
      mode: "text",
      text: all.map((state) => ends[state] ?? arrow(plan.action[state])),
      textfont: {
        size: all.map((state) => side * (ends[state] ? 0.3 : 0.55)),
        color: all.map((state) => (ends[state] || plan.visits[state] > 0 ? INK : "#b4bcc3")),
      },
      hovertext: all.map(tooltip),
      hoverinfo: "text",
    }),
  ];
  const axis = { visible: false, fixedrange: true, constrain: "domain" };
  draw(target, traces, {
    height: Math.max(side * height, 10),
    margin: { l: 0, r: 0, t: 0, b: 0 },
    plot_bgcolor: "#5b6670",
    xaxis: { ...axis, range: [-0.5, width - 0.5] },
    yaxis: { ...axis, range: [height - 0.5, -0.5], scaleanchor: "x" },
  });
}

function showReturns(target, plan, family, tail) {
  const bars = (name, y, color) => ({
    type: "bar", name, x: data.centres, y, width: 0.92 * data.width, marker: { color },
    hovertemplate: "%{x:.4~g}: %{y:.2%}<extra></extra>",
  });
  const rest = plan.chance.map((chance, bar) => Math.max(chance - plan.inTail[bar], 0));
  const tallest = 1.05 * Math.max(...plan.chance);
  const traces = [
    bars(tail < 1 ? `worst ${percent(tail)}` : "all episodes", plan.inTail, family.colour),
    { ...bars("the rest", rest, family.pale), showlegend: tail < 1 },
    { name: worst(tail), x: [plan.cvar, plan.cvar], y: [0, tallest], mode: "lines", hoverinfo: "x",
      line: { color: INK, dash: "dash", width: 1.2 } },
  ];
  draw(target, traces, {
    height: 250,
    barmode: "stack",
    showlegend: true,
    legend: { orientation: "h", y: 1, yanchor: "bottom", traceorder: "normal" },
    margin: { l: 52, r: 8, t: 30, b: 42 },
    xaxis: { title: { text: capital(data.total) }, zeroline: false },
    yaxis: { title: { text: "Chance" }, tickformat: "~%", range: [0, tallest] },
  });
}

function showFrontier(position) {
  // Tail 1 would plot the mean against itself, and a histogram cannot show the worst case, so borrow a neighbour.
  const inner = [position, position + 1, position - 1].find((stop) => data.tails[stop] > 0 && data.tails[stop] < 1);
  const judged = inner ?? position;
  const traces = Object.entries(FAMILIES).map(([key, family]) => ({
    name: family.name,
    mode: "lines+markers",
    x: data[key].map((plan) => plan.mean),
    y: data[key].map((plan) => plan.frontierCvar?.[judged]),
    text: data.tails.map((tail) => `tail ${tail}`),
    hovertemplate: "%{text}: mean %{x:.4~g}, CVaR %{y:.4~g}",
    line: { color: family.pale, width: 1.5 },
    marker: { symbol: family.symbol, color: family.colour, opacity: 1, line: { width: 2 },
      size: data.tails.map((_, stop) => (stop === position ? 18 : 8)) },
  }));
  draw("frontier", traces, {
    height: 340,
    showlegend: true,
    legend: { orientation: "h", y: 1, yanchor: "bottom", itemsizing: "constant" },
    margin: { l: 70, r: 8, t: 30, b: 42 },
    xaxis: { title: { text: `Mean ${data.total}` }, zeroline: false },
    yaxis: { title: { text: capital(worst(data.tails[judged])) }, zeroline: false },
  });
}

function verdict(position) {
  const [plan, tail] = [data.whole[position], data.tails[position]];
  if (tail === 1) return "This is the best policy on average. Move the slider to plan for the bad episodes.";
  const change = (from, to) => {
    const [before, after] = [from, to].map(figure);
    return before === after ? `stays at ${after}` : `goes from ${before} to ${after}`;
  };
  return (
    `Against the policy that is best on average, the ${worst(tail)} ${change(data.neutralCvar[position], plan.cvar)}, ` +
    `and the mean ${data.total} ${change(neutral.mean, plan.mean)}.`
  );
}

function show() {
  const position = slider.valueAsNumber;
  const tail = data.tails[position];
  const share = tail === 1 ? "all episodes alike" : tail === 0 ? "the worst case" : `the worst ${percent(tail)} of episodes`;
  document.getElementById("share").value = share;
  slider.setAttribute("aria-valuetext", share);
  document.getElementById("verdict").textContent = verdict(position);
  for (const [key, family] of Object.entries(FAMILIES)) {
    const plan = data[key][position];
    const part = (selector) => document.querySelector(`#${key} ${selector}`);
    Object.assign(part(".refused"), { hidden: !plan.refused, textContent: plan.refused ?? "" });
    part(".plan").hidden = Boolean(plan.refused);
    if (plan.refused) continue;
    showFigures(part("dl"), plan, tail);
    (data.map ? showMap : showTable)(part(".policy"), plan, family);
    showReturns(part(".returns"), plan, family, tail);
  }
  showFrontier(position);
}

function begin() {
  const leftOut = data.statesLeftOut ? ` The ${data.statesLeftOut.toLocaleString("en")} least visited states are left out.` : "";
  for (const [key, family] of Object.entries(FAMILIES)) {
    const section = document.getElementById(key);
    section.style.setProperty("--colour", family.colour);
    section.append(document.getElementById("panel").content.cloneNode(true));
    section.querySelector(".key").textContent = data.map
      ? "The usual moves. Shading is time spent, a ring the start, and grey an end."
      : `Bold actions differ from those that are best on average.${leftOut}`;
  }
  document.getElementById("model").textContent = data.model;
  document.getElementById("method").textContent = [
    "Each figure is the worse end of proven bounds; point at an objective for both. The histograms are computed, and",
    "their end bars take in anything beyond. The frontier's heights are estimated from them. Usual actions and time",
    `spent come from ${data.episodes.toLocaleString("en")} simulated episodes; where none went, the action is the one`,
    "that the policy would open with.",
    ...data.notes,
  ].join(" ");
  slider.max = data.tails.length - 1;
  slider.value = data.tails.findLastIndex((tail) => tail >= 0.1) || slider.max;
  slider.addEventListener("input", show);
  show();
}

begin();
