// What the pages of din_train and din_update share. All text enters the page by textContent.
"use strict";
const byId = id => document.getElementById(id);
const [BLUE, ORANGE, GREY] = ["#1f66b3", "#d2690a", "#a9b1bc"];
const count = n => Math.round(n).toLocaleString("en");
const fixed = x => x == null ? "–" : x.toFixed(Math.abs(x) < 100 ? 4 : 1);

function add(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

function fillTable(table, header, rows) {
  for (const row of [header, ...rows]) {
    const line = add(table, "tr");
    for (const cell of row) add(line, row === header ? "th" : "td", cell);
  }
}

function chart(section, title, note, type, data, x, y, tooltip = {}) {
  const figure = add(byId(section), "figure");
  add(add(figure, "figcaption", title), "span", note);
  const canvas = add(add(figure, "div"), "canvas");
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", title);
  const axis = ({text, ...rest}) => ({title: {display: true, text}, ...rest});
  new Chart(canvas, {type, data, options: {
    animation: false, maintainAspectRatio: false, scales: {x: axis(x), y: axis(y)},
    plugins: {legend: {display: data.datasets.length > 1, labels: {boxWidth: 12}}, tooltip},
  }});
}

function line(label, color, points, pointRadius = 3) {
  const data = points.filter(point => point[1] != null).map(([x, y]) => ({x, y}));
  return {label, data, pointRadius, showLine: true, borderWidth: 2, borderColor: color, backgroundColor: color};
}

function curves(section, title, note, x, y, lines) {
  const datasets = lines.filter(one => one.data.length > 0);
  if (datasets.length > 0) chart(section, title, note, "scatter", {datasets}, x, y);
}
