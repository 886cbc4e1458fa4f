// The histogram and the top values above the rows. They load apart from the rows, and less often.
"use strict";

let breakdownsAsked = 0;
let breakdownDueAt = 0;
// The bar on which a drag began.
let dragStart = null;

/** Until the person chooses, it opens with a search, on a screen that has room for the rows too. */
function wantsBreakdown() {
  const choice = localStorage.getItem("jobs.breakdown");
  return !$("#problem") && (choice ? choice === "open" : Boolean($("#reading")) && innerWidth > 767);
}

async function loadBreakdown() {
  const isOpen = wantsBreakdown();
  const began = performance.now();
  $("#breakdown").hidden = !isOpen;
  $("#break-down").ariaExpanded = isOpen;
  if (!isOpen || dragStart || began < breakdownDueAt) return;
  const request = ++breakdownsAsked;
  breakdownDueAt = Infinity;
  const html = await ask(`${home}/breakdown${location.search}`).catch(() => null);
  if (request !== breakdownsAsked) return;
  breakdownDueAt = began + Math.max(10_000, 30 * (performance.now() - began));
  if (html === null || dragStart) return;
  morph($("#breakdown"), html);
  $("#breakdown").ariaBusy = null;
}

/** What is shown describes other jobs, or these as they were. */
function outdateBreakdown() {
  breakdownsAsked++;
  breakdownDueAt = 0;
  $("#breakdown").ariaBusy = "true";
}

function barsUpTo(bar) {
  const bars = $$("#histogram a");
  const [first, last] = [bars.indexOf(dragStart), bars.indexOf(bar)].sort((a, b) => a - b);
  return bars.slice(first, last + 1);
}

function highlight(chosen) {
  for (const bar of $$("#histogram a")) bar.classList.toggle("chosen", chosen.includes(bar));
}

on("click", "#break-down", () => {
  localStorage.setItem("jobs.breakdown", wantsBreakdown() ? "closed" : "open");
  outdateBreakdown();
  loadBreakdown();
});
on("mousedown", "#histogram a", (bar, event) => {
  if (event.button) return;
  event.preventDefault();
  dragStart = bar;
});
on("mouseover", "#histogram a", (bar) => dragStart && highlight(barsUpTo(bar)));
addEventListener("mouseup", () => {
  const chosen = $$("#histogram a.chosen");
  dragStart = null;
  highlight([]);
  if (chosen.length < 2) return;
  const span = new URLSearchParams({ from: chosen[0].dataset.from, to: chosen.at(-1).dataset.to });
  live.go(`${$("#histogram").dataset.address}&${span}`);
});
explorer.addEventListener("moved", outdateBreakdown);
explorer.addEventListener("acted", outdateBreakdown);
explorer.addEventListener("refreshed", loadBreakdown);
loadBreakdown();
