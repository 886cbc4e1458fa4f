// Buttons that change something: the confirmation, busy rows, progress and the status line.
"use strict";

const dialog = $("#dialog");
const busy = new Set();
const counted = (count) => `${count.toLocaleString("en")} ${count === 1 ? "job" : "jobs"}`;
const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });

function report({ message = "", ok = false, reasons = [] }) {
  if (!$("#status")) return;
  $("#status").textContent = message;
  $("#outcome").dataset.ok = ok;
  $("#reasons").hidden = !reasons.length;
  $("#reasons ul").replaceChildren(...reasons.map((reason) => element("li", reason)));
}

function openDialog({ title, text, scope = {}, yes, no, danger = false }) {
  $("#dialog-title").textContent = title;
  $("#dialog-text").textContent = text;
  const terms = Object.entries(scope).flatMap(([name, value]) => [element("dt", name), element("dd", value)]);
  $("#dialog-scope").replaceChildren(...terms);
  $("#dialog-progress").hidden = Boolean(yes);
  Object.assign($("#dialog-yes"), { textContent: yes, hidden: !yes, className: `btn primary${danger ? " danger" : ""}` });
  $("#dialog-no").textContent = no;
  dialog.returnValue = "";
  dialog.showModal();
}

/** What a row or the inspector shows of its job. */
function shownJob({ dataset: { state, actions, periodic } }) {
  return { state, actions: actions?.split(" "), periodic: periodic !== undefined };
}

function confirmed({ action, label, effect, confirm }, count, periodic, scope) {
  const what = `${label} ${counted(count)}`;
  const schedules = periodic === 1 ? "a schedule" : `${periodic.toLocaleString("en")} schedules`;
  const warning = action === "cancel" && periodic ? ` It ends ${schedules} for good; to pause one, use Disable.` : "";
  openDialog({ title: `${what}?`, text: effect + warning, scope, yes: what, no: "Go back", danger: confirm !== undefined });
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

function showBusy() {
  for (const holder of $$("#live tr[id], #live [data-job], #toolbar")) {
    const isBusy = busy.has(holder.dataset.job ?? holder.id);
    holder.ariaBusy = isBusy ? "true" : null;
    for (const button of holder.querySelectorAll("[data-action]")) button.disabled = isBusy;
  }
}

/** Runs `work` with these rows busy, reports how it went, and refreshes. Returns whether it acted. */
async function perform(rows, work) {
  const focused = document.activeElement;
  const holder = focused.closest("tr[id]");
  let outcome;
  rows.forEach((row) => busy.add(row));
  showBusy();
  try {
    outcome = await work();
    if (outcome) report(outcome);
  } catch (error) {
    report({ message: error instanceof Unreachable ? `${error.message} The action may not have been applied.` : error.message });
  }
  if (outcome) announce("acted");
  await live.refresh();
  rows.forEach((row) => busy.delete(row));
  showBusy();
  // Disabling a button takes its focus, and the button itself may be gone.
  if (document.activeElement === document.body) {
    const nearest = [outcome ? null : focused, holder?.querySelector("a"), $("#tick-all"), $("#tabs [aria-current]")];
    nearest.find((each) => each?.checkVisibility())?.focus({ preventScroll: true });
  }
  return Boolean(outcome);
}

/** `jobs` maps each id to the job as it was shown. */
async function actOnJobs(button, jobs, alsoBusy = [], notes = {}) {
  const offer = { ...button.dataset };
  const scope = jobs.size === 1 ? { Job: [...jobs.keys()][0], ...notes } : { ...notes };
  const fitting = [...jobs.values()].filter((job) => job.actions?.includes(offer.action) ?? true);
  const periodic = fitting.filter((job) => job.periodic).length;
  if (fitting.length < jobs.size) scope["Left alone"] = `${jobs.size - fitting.length} that ${offer.label} does not fit`;
  if ("confirm" in offer && !(await confirmed(offer, fitting.length, periodic, scope))) return false;
  const fields = { action: offer.action, jobs: [...jobs].map(([id, job]) => `${id}:${job.state}`).join(",") };
  return perform([...jobs.keys(), ...alsoBusy], () => askJson(`${home}/act`, { fields }));
}

function actOnMatches(button, filters, alsoBusy) {
  const offer = { ...button.dataset };
  return perform(alsoBusy, async () => {
    const { refusal, total, periodic, scope, token } = await askJson(`${home}/matches/confirm?${filters}&action=${offer.action}`);
    if (refusal) throw new Error(refusal);
    return (await confirmed(offer, total, periodic, scope)) && actInSteps(offer.label, total, token);
  });
}

/** Each step is a request of its own, so closing the dialog or the tab stops between two of them. */
async function actInSteps(label, total, token) {
  const progress = Object.assign($("#dialog-progress"), { max: total, value: 0 });
  const sofar = (done) => `${done.toLocaleString("en")} of ${counted(total)} done. It is safe to stop.`;
  let step;
  openDialog({ title: `${label} ${counted(total)}`, text: sofar(0), no: "Stop" });
  try {
    do {
      step = await askJson(`${home}/matches/step`, { fields: { token } });
      progress.value = step.done;
      $("#dialog-text").textContent = sofar(step.done);
    } while ((token = step.token) && dialog.open);
  } catch (error) {
    if (!step) throw error;
    return { message: `At least ${step.message}. ${error.message} Repeat the action for the rest.` };
  } finally {
    dialog.close();
  }
  return token ? { ...step, ok: false, message: `${step.message}, then stopped. The rest were left as they were.` } : step;
}

/** By the second half of a double click, another button may have moved under the pointer. */
const onPress = (selector, act) => on("click", selector, (button, event) => event.detail < 2 && act(button));

onPress("[data-job] [data-action]", (button) => {
  const holder = button.closest("[data-job]");
  actOnJobs(button, new Map([[holder.dataset.job, shownJob(holder)]]));
});
onPress("[data-filters] [data-action]", (button) => {
  const row = button.closest("[data-filters]");
  actOnMatches(button, row.dataset.filters, [row.id]);
});
onPress("[data-queue]", (button) => {
  const { queue, action } = button.dataset;
  perform([button.closest("tr").id], () => askJson(`${home}/queues/switch`, { fields: { queue, action } }));
});
explorer.addEventListener("refreshed", showBusy);
explorer.addEventListener("moved", () => report({}));
