// Puts new HTML in place by changing only what differs, so that focus, scroll and selected text stay.
"use strict";

const morph = (target, html) => htmx.swap(target, html, { swapStyle: "morph:innerHTML" }, { contextElement: target });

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
