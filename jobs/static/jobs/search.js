// The queue list and the search bar. The server knows the language, so it does the completing.
"use strict";

let choices = [];
let highlighted = -1;
let completionsAsked = 0;
let isSuggesting = false;
let isEdited = false;
// The answer to the latest request for completions, and a completion that is waiting for it.
let answered = Promise.resolve([]);
let completing = Promise.resolve();
// A queue that was picked for the person must not narrow their search.
let unchosenQueue = "unchosen" in $("#queue").dataset ? $("#queue").value : null;

function showChoices(found, index = -1) {
  [choices, highlighted] = [found, index];
  const options = choices.map(({ label, detail }, position) => {
    const option = Object.assign(element("li"), { id: `completion-${position}`, role: "option" });
    option.ariaSelected = position === highlighted;
    option.append(element("code", label), element("span", detail));
    return option;
  });
  $("#completions").replaceChildren(...options);
  $("#completions").hidden = !choices.length;
  $("#q").ariaExpanded = choices.length > 0;
  $("#q").setAttribute("aria-activedescendant", options[highlighted]?.id ?? "");
  options[highlighted]?.scrollIntoView({ block: "nearest" });
}

function closeChoices() {
  isEdited = false;
  completionsAsked++;
  isSuggesting = false;
  showChoices([]);
}

const halves = ({ value, selectionStart }) => ({ before: value.slice(0, selectionStart), after: value.slice(selectionStart) });

async function suggest() {
  const request = ++completionsAsked;
  const typed = halves($("#q"));
  isSuggesting = true;
  answered = askJson(`${home}/complete?${new URLSearchParams(typed)}`).then(
    (answer) => answer.choices.map((choice) => ({ ...choice, typed })),
    () => [],
  );
  const found = await answered;
  const chosen = choices[highlighted]?.label;
  if (request === completionsAsked) showChoices(found, found.findIndex((choice) => choice.label === chosen));
}

/** Applies a choice, keeping whatever was typed while it was on its way. */
function accept({ before, after, typed }) {
  const now = halves($("#q"));
  if (!now.before.startsWith(typed.before) || now.after !== typed.after) return;
  const head = before + now.before.slice(typed.before.length);
  $("#q").value = head + after;
  $("#q").setSelectionRange(head.length, head.length);
  showChoices([]);
  if (document.activeElement === $("#q")) suggest();
}

/** The list on screen may be for older text, so this waits for the latest one and picks from that. */
function complete(pick, otherwise) {
  const text = $("#q").value;
  completing = answered.then((found) => {
    const choice = pick(found);
    if (choice) accept(choice);
    else if (text === $("#q").value) otherwise();
  });
  showChoices([]);
}

const labelled = ({ label }) => (found) => found.find((choice) => choice.label === label);
const longer = ([first]) => first?.before.length > first?.typed.before.length && first;
const leaveSearchBar = () => ($("#search a") ?? $("#go")).focus();

function applyFilters() {
  closeChoices();
  if ($("#queue").value === unchosenQueue && $("#q").value.trim()) $("#queue").value = "";
  unchosenQueue = null;
  live.go(`${home}?${new URLSearchParams(new FormData($("#filters")))}`);
}

on("input", "#q", () => {
  isEdited = true;
  showChoices(choices);
  suggest();
});
on("click", "#q", suggest);
on("focusout", "#q", closeChoices);
on("keydown", "#q", (input, event) => {
  const move = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  const tab = event.key === "Tab" && !event.shiftKey;
  // Tab completes a word that was begun; otherwise it leaves the box, as it does anywhere.
  const begun = isSuggesting && /[^\s:]$/.test(halves(input).before);
  if (move && !choices.length) suggest();
  else if (move > 0) showChoices(choices, (highlighted + 1) % choices.length);
  else if (move < 0) showChoices(choices, (highlighted > 0 ? highlighted : choices.length) - 1);
  else if (event.key === "Enter" && highlighted >= 0) complete(labelled(choices[highlighted]), applyFilters);
  else if (tab && highlighted >= 0) complete(labelled(choices[highlighted]), leaveSearchBar);
  else if (tab && begun) complete(longer, leaveSearchBar);
  else if (event.key === "Escape") closeChoices();
  else return;
  event.preventDefault();
});
on("mousedown", "#completions li", (option, event) => {
  event.preventDefault();
  complete(labelled(choices[[...option.parentNode.children].indexOf(option)]), suggest);
});
on("change", "#queue", applyFilters);
on("submit", "#filters", async (form, event) => {
  event.preventDefault();
  await completing;
  applyFilters();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input:not([type=checkbox]), select, textarea") || $("dialog[open]")) return;
  event.preventDefault();
  $("#q").focus();
  suggest();
});
explorer.addEventListener("moved", () => {
  // The next search may have been begun while this one's rows were on their way.
  const { value, selectionStart, selectionEnd } = $("#q");
  $("#filters").reset();
  if (!isEdited) return;
  $("#q").value = value;
  $("#q").setSelectionRange(selectionStart, selectionEnd);
});
