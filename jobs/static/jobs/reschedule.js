// The dialog that reschedules a job. The server checks the values and works out the next runs.
"use strict";

const rescheduler = $("#reschedule");
let previewsAsked = 0;

const valuesOf = (inputs) => Object.fromEntries(inputs.map((input) => [input.name, input.value]));
const changedFields = () => valuesOf($$("#reschedule input").filter((input) => input.value !== input.dataset.first));

function reschedule(fields) {
  const address = `${home}/${$("#reschedule-form").dataset.jobId}/reschedule/apply`;
  return askJson(address, { fields }).catch((error) => ({ refusal: error.message }));
}

function showPreview({ refusal, explained = "", runs = [] }) {
  Object.assign($("#preview p"), { textContent: refusal ?? explained, className: refusal ? "bad" : "" });
  const items = runs.map(([time, distance]) => {
    const item = element("li", time);
    item.append(element("span", distance));
    return item;
  });
  $("#preview ol").replaceChildren(...items);
}

async function preview() {
  const [request, fields] = [++previewsAsked, { ...valuesOf($$("#reschedule [name=schedule]")), ...changedFields() }];
  const answer = Object.keys(fields).length ? await reschedule({ ...fields, preview: "" }) : {};
  if (request === previewsAsked) showPreview(answer);
}

async function applyReschedule(fields) {
  if (rescheduler.ariaBusy) return;
  previewsAsked++;
  rescheduler.ariaBusy = "true";
  const answer = await reschedule(fields);
  rescheduler.ariaBusy = null;
  if (answer.refusal) return showPreview(answer);
  rescheduler.close();
  report(answer);
  live.refresh();
}

onPress("[data-reschedule]", async (button) => {
  try {
    rescheduler.innerHTML = await ask(`${home}/${button.dataset.reschedule}/reschedule`);
  } catch (error) {
    return report({ message: error.message });
  }
  // The browser may respell a time, so a change is measured from its own reading.
  for (const input of $$("#reschedule input")) input.dataset.first = input.value;
  rescheduler.showModal();
  preview();
});
on("input", "#reschedule input", preview);
on("click", "#reschedule-no", () => rescheduler.close());
on("click", "#revert", () => applyReschedule({ revert: "" }));
on("submit", "#reschedule-form", (form, event) => {
  event.preventDefault();
  const fields = changedFields();
  if (Object.keys(fields).length) applyReschedule(fields);
  else rescheduler.close();
});
