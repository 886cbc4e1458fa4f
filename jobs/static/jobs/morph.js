// Puts new HTML in place by changing only what differs, so that focus, scroll and selected text stay.
"use strict";

const logs = () => [...document.querySelectorAll("[data-follow]")];
const showEnd = (log) => (log.scrollTop = log.scrollHeight);

function morph(target, html) {
  // A live log keeps its end in view, unless the person has scrolled up to read.
  const beingRead = logs().filter((log) => log.scrollHeight - log.scrollTop - log.clientHeight > 8);
  htmx.swap(target, html, { swapStyle: "morph:innerHTML" }, { contextElement: target });
  logs().filter((log) => !beingRead.includes(log)).forEach(showEnd);
}
logs().forEach(showEnd);

// What the person has opened, typed, ticked or chosen.
const USER_STATE = {
  DETAILS: ["open"],
  INPUT: ["value", "checked", "aria-expanded", "aria-activedescendant"],
  OPTION: ["selected"],
};

Object.assign(Idiomorph.defaults.callbacks, {
  // Our scripts fill these elements; the server sends them empty.
  beforeNodeMorphed: (old, fresh) => !(old.dataset && "scripted" in old.dataset && old.id === fresh.id),
  beforeAttributeUpdated: (name, element) => !USER_STATE[element.tagName]?.includes(name),
  // The server's values become the defaults, to which a form is reset when the view changes.
  afterNodeMorphed(old, fresh) {
    if (old.tagName === "INPUT" && old.defaultValue !== fresh.defaultValue) old.defaultValue = fresh.defaultValue;
    if (old.tagName === "OPTION" && old.defaultSelected !== fresh.defaultSelected) old.defaultSelected = fresh.defaultSelected;
  },
});
