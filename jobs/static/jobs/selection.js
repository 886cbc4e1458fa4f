// Ticked jobs, the bulk toolbar and the ID filter.
"use strict";

const WHOLE_ID = /^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$/;
// Each job as it was when it was ticked. It stays here even if a refresh takes its row away.
const ticked = new Map();
// Set while all matches are selected: their total, the actions that fit any of them, and the ids unticked since.
let allMatches = null;
// How many jobs match. Counting a search can be slow, so it is not repeated at each refresh.
let matching = null;
let recountAt = 0;

const jobRows = () => $$("#jobs tr[data-job]");
const visibleRows = () => jobRows().filter((row) => !row.hidden);
const filtersNow = () => location.search.slice(1);

function tick(row, isTicked) {
  const { job } = row.dataset;
  if (allMatches) allMatches.except[isTicked ? "delete" : "add"](job);
  else if (!isTicked) ticked.delete(job);
  else if (!ticked.has(job)) ticked.set(job, shownJob(row));
}

function deselect() {
  ticked.clear();
  allMatches = null;
  showSelection();
}

function showSelection() {
  const part = $("#id-filter").value.trim().toLowerCase().replace(/^[….]+/, "");
  for (const row of jobRows()) {
    const box = row.querySelector("input");
    row.hidden = !row.dataset.job.includes(part);
    if (box) box.checked = allMatches ? !allMatches.except.has(row.dataset.job) : ticked.has(row.dataset.job);
  }
  if ($("#none-with-id")) $("#none-with-id").hidden = visibleRows().length > 0;
  if ($("#tick-all")) {
    const states = visibleRows().map((row) => row.querySelector("input").checked);
    $("#tick-all").checked = states.length > 0 && !states.includes(false);
    $("#tick-all").indeterminate = states.includes(true) && states.includes(false);
  }
  if ($("#toolbar")) showToolbar();
}

/** Which of the selected jobs have no visible row, in words. Empty if all can be seen. */
function outOfSight() {
  const rows = jobRows().filter((row) => row.querySelector("input").checked);
  const filtered = rows.filter((row) => row.hidden).length;
  const gone = allMatches ? 0 : ticked.size - rows.length;
  return [filtered && `${filtered} hidden by the ID filter`, gone && `${gone} no longer on this page`].filter(Boolean).join(" and ");
}

function showToolbar() {
  const fitting = allMatches?.actions ?? [...ticked.values()].flatMap((job) => job.actions);
  const buttons = $$("#toolbar [data-action]");
  const narrowed = $("#queue").value || $("#q").defaultValue || $("#filters [name=status]");
  for (const button of buttons) button.hidden = !fitting.includes(button.dataset.action);
  $("#toolbar").hidden = !ticked.size && !allMatches;
  $("#inapplicable").hidden = buttons.some((button) => !button.hidden);
  $("#selected").textContent = allMatches ? `All ${allMatches.total.toLocaleString("en")} matching selected` : `${ticked.size} selected`;
  if (allMatches?.except.size) $("#selected").append(`, except ${allMatches.except.size}`);
  $("#out-of-sight").hidden = !outOfSight();
  $("#out-of-sight span").textContent = `including ${outOfSight()}`;
  $("#keep-shown").hidden = Boolean(allMatches);
  $("#select-matches").hidden = Boolean(allMatches) || !narrowed || (matching !== null && matching <= ticked.size);
  $("#select-matches").textContent = `Select all ${matching === null ? "" : `${matching.toLocaleString("en")} `}matching`;
}

function showTotal(total) {
  matching = total;
  $("#matching").textContent = total === null || !$("#reading") ? "" : `${total.toLocaleString("en")} matching`;
}

async function countMatches() {
  const [filters, began, known] = [filtersNow(), performance.now(), $("#results").dataset.total];
  if (known || !$("#reading")) {
    recountAt = 0;
    return showTotal(known ? Number(known) : null);
  }
  if (began < recountAt) return;
  recountAt = Infinity;
  const { total = null } = await askJson(`${home}/count?${filters}`).catch(() => ({}));
  if (filters !== filtersNow()) return;
  recountAt = began + Math.max(5_000, 30 * (performance.now() - began));
  if (!$("#results").dataset.total) showTotal(total);
  showSelection();
}

on("change", "#jobs input", (box) => {
  if (box.id !== "tick-all") tick(box.closest("tr"), box.checked);
  else if (box.checked) visibleRows().forEach((row) => tick(row, true));
  else deselect();
  showSelection();
});
on("click", "#keep-shown", () => {
  const shown = visibleRows().map((row) => row.dataset.job);
  for (const id of ticked.keys()) if (!shown.includes(id)) ticked.delete(id);
  showSelection();
  (ticked.size ? $("#deselect") : $("#tick-all"))?.focus({ preventScroll: true });
});
on("click", "#select-matches", async () => {
  const filters = filtersNow();
  const answer = await askJson(`${home}/matches?${filters}`).catch((error) => ({ refusal: error.message }));
  if (filters !== filtersNow() || !ticked.size) return;
  if (answer.refusal) return report({ message: answer.refusal });
  ticked.clear();
  allMatches = { ...answer, except: new Set() };
  showSelection();
  $$("#toolbar button").find((button) => button.checkVisibility()).focus();
});
on("click", "#toolbar [data-action]", async (button) => {
  const acted = allMatches
    ? actOnMatches(button, `${filtersNow()}&except=${[...allMatches.except]}`, ["toolbar"])
    : actOnJobs(button, new Map(ticked), ["toolbar"], outOfSight() ? { Including: outOfSight() } : {});
  if (await acted) deselect();
});
on("click", "#deselect", () => {
  deselect();
  $("#tick-all")?.focus({ preventScroll: true });
});
on("keydown", "#toolbar", (toolbar, event) => {
  const buttons = [...toolbar.querySelectorAll("button")].filter((button) => button.checkVisibility());
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (move) buttons.at((buttons.indexOf(event.target) + move) % buttons.length).focus();
  if (event.key === "Escape") $("#deselect").click();
});
on("input", "#id-filter", (input) => {
  const text = input.value.trim().toLowerCase();
  if (WHOLE_ID.test(text)) location.assign(`${home}/inspector?id=${text}`);
  else showSelection();
});

explorer.addEventListener("refreshed", () => {
  countMatches();
  showSelection();
});
explorer.addEventListener("acted", () => (recountAt = 0));
explorer.addEventListener("moved", () => {
  $("#id-filter").value = "";
  recountAt = 0;
  showTotal(null);
  deselect();
});
countMatches();
showSelection();
