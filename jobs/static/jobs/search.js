// The queue list and the search bar. The server knows the language, so it does the completing.
"use strict";

let choices = [];
let highlighted = -1;
let completionsAsked = 0;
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
  completionsAsked++;
  showChoices([]);
}

async function suggest() {
  const request = ++completionsAsked;
  const { value, selectionStart } = $("#q");
  const halves = new URLSearchParams({ before: value.slice(0, selectionStart), after: value.slice(selectionStart) });
  const answer = await askJson(`${home}/complete?${halves}`).catch(() => ({ choices: [] }));
  if (request === completionsAsked) showChoices(answer.choices.map((choice) => ({ ...choice, typed: value })));
}

function accept({ before, after, typed }) {
  // A choice made for older text would undo what was typed since.
  if (typed !== $("#q").value) return;
  $("#q").value = before + after;
  $("#q").setSelectionRange(before.length, before.length);
  showChoices([]);
  suggest();
}

function applyFilters() {
  closeChoices();
  if ($("#queue").value === unchosenQueue && $("#q").value.trim()) $("#queue").value = "";
  unchosenQueue = null;
  live.go(`${home}?${new URLSearchParams(new FormData($("#filters")))}`);
}

on("input", "#q", suggest);
on("click", "#q", suggest);
on("focusout", "#q", closeChoices);
on("keydown", "#q", (input, event) => {
  const move = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  // Tab completes a word that was begun; otherwise it leaves the box, as it does anywhere.
  const begun = !event.shiftKey && choices[0]?.typed.length < choices[0]?.before.length && /[^\s:]$/.test(input.value);
  if (move && !choices.length) suggest();
  else if (move > 0) showChoices(choices, (highlighted + 1) % choices.length);
  else if (move < 0) showChoices(choices, (highlighted > 0 ? highlighted : choices.length) - 1);
  else if (["Enter", "Tab"].includes(event.key) && highlighted >= 0) accept(choices[highlighted]);
  else if (event.key === "Tab" && begun) accept(choices[0]);
  else if (event.key === "Escape") closeChoices();
  else return;
  event.preventDefault();
});
on("mousedown", "#completions li", (option, event) => {
  event.preventDefault();
  accept(choices[[...option.parentNode.children].indexOf(option)]);
});
on("change", "#queue", applyFilters);
on("submit", "#filters", (form, event) => {
  event.preventDefault();
  applyFilters();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input:not([type=checkbox]), select, textarea") || dialog.open) return;
  event.preventDefault();
  $("#q").focus();
  suggest();
});
explorer.addEventListener("moved", () => $("#filters").reset());
