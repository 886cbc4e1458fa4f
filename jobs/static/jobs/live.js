// Keeps the page fresh. The server renders its live part, which is then morphed into place.
"use strict";

const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];
const explorer = $("#explorer");
const home = explorer.dataset.home;
const here = () => location.pathname + location.search;
const announce = (name) => explorer.dispatchEvent(new Event(name));
const on = (name, selector, handle) =>
  explorer.addEventListener(name, (event) => {
    const target = event.target.closest(selector);
    if (target) handle(target, event);
  });

class Unreachable extends Error {}

/** Asks the server. Rejects with Unreachable, or with an error whose message is for the person. */
async function ask(address, { fields, signal = AbortSignal.timeout(60_000), freshToken } = {}) {
  const csrfmiddlewaretoken = freshToken ?? $("#place").dataset.csrf;
  const post = fields && { method: "POST", body: new URLSearchParams({ ...fields, csrfmiddlewaretoken }) };
  let response, text;
  try {
    response = await fetch(address, { headers: { "HX-Request": "true" }, redirect: "manual", signal, ...post });
    text = await response.text();
  } catch {
    throw new Unreachable("The server is unreachable.");
  }
  // The login has expired. Loading this page again leads to the login page, and back here.
  if (response.type === "opaqueredirect") {
    location.reload();
    return new Promise(() => {});
  }
  if (response.status >= 500) throw new Unreachable(`The server answered with error ${response.status}.`);
  // A login in another tab replaces the CSRF token. Nothing was done, so it is safe to send this again.
  if (response.status === 403 && post && !freshToken) return ask(address, { fields, freshToken: await ask(`${home}/token`) });
  if (response.status === 403) throw new Error("You do not have permission to do that.");
  if (!response.ok) throw new Error(response.status === 400 ? text : `The server answered with ${response.status}.`);
  return text;
}

const askJson = async (address, options) => JSON.parse(await ask(address, options));

const live = {
  timer: 0,
  // Only the latest request may change the page.
  latest: 0,
  // Where the person asked to go, until the server has answered.
  wanted: null,
  loadedAt: new Date(),
  aimedAt: -Infinity,

  async refresh() {
    const request = ++this.latest;
    const began = performance.now();
    const { address = here(), push } = this.wanted ?? {};
    clearTimeout(this.timer);
    try {
      const text = await ask(address, { signal: AbortSignal.timeout(15_000) });
      if (request !== this.latest) return;
      morph($("#live"), text);
      this.loadedAt = new Date();
      $("#unreachable").hidden = true;
      if (this.wanted) this.arrive(push);
      announce("refreshed");
    } catch (error) {
      if (request !== this.latest) return;
      // The whole page says best why the server refuses it.
      if (!(error instanceof Unreachable)) return location.assign(address);
      $("#loaded-at").textContent = this.loadedAt.toLocaleTimeString();
      $("#unreachable").hidden = false;
    }
    explorer.removeAttribute("aria-busy");
    this.plan(performance.now() - began);
  },

  go(address, push = true) {
    this.wanted = { address, push };
    explorer.setAttribute("aria-busy", "true");
    return this.refresh();
  },

  arrive(push) {
    const address = $("#place").dataset.address;
    this.wanted = null;
    history[push && address !== here() ? "pushState" : "replaceState"](null, "", address);
    announce("moved");
  },

  plan(lastTook = 0) {
    const seconds = Number($("#interval").value);
    const state = !$("#unreachable").hidden ? "Offline" : seconds ? "Live" : "Paused";
    $("#pulse-word").textContent = state;
    $("#pulse").dataset.state = state.toLowerCase();
    clearTimeout(this.timer);
    if (!seconds || document.hidden) return;
    // A slow search is repeated less often, so that an open tab cannot keep the database busy.
    const wait = Math.max(seconds * 1000, state === "Live" ? 3 * lastTook : 0);
    this.timer = setTimeout(() => this.refreshWhenStill(), wait);
  },

  /** Rows must not shift under a pointer that is on its way to one of their buttons. */
  refreshWhenStill() {
    if (performance.now() - this.aimedAt > 700) this.refresh();
    else this.timer = setTimeout(() => this.refreshWhenStill(), 200);
  },
};

on("click", "#live a[href^='?']", async (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const panel = link.rel ? link.closest(".panel") : null;
  await live.go(link.getAttribute("href"));
  if (panel?.getBoundingClientRect().top < 0) panel.scrollIntoView();
});
on("pointermove", "td.actions, td.tick, #breakdown a", () => (live.aimedAt = performance.now()));
on("click", "#reconnect", () => live.refresh());
on("change", "#interval", (select) => {
  localStorage.setItem("jobs.refresh", select.value);
  live.plan();
});
addEventListener("popstate", () => {
  // A link to a place on this page, such as the admin's skip link, is no change of view.
  if (here() !== $("#place").dataset.address) live.go(here(), false);
});
document.addEventListener("visibilitychange", () => {
  if (document.hidden || $("#interval").value === "0") live.plan();
  else live.refresh();
});

for (const option of $("#interval").options) {
  if (option.value === localStorage.getItem("jobs.refresh")) option.selected = true;
}
history.replaceState(null, "", $("#place").dataset.address);
// On a phone the tabs may not all fit.
$("#tabs").scrollLeft = $("#tabs [aria-current]").offsetLeft - $("#tabs").clientWidth / 2;
live.plan();
