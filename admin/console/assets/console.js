// Every page works without this script. It adds the live overview, the theme switch and a shortcut.
"use strict";

const root = document.documentElement;
const byId = (id) => document.getElementById(id);
if (localStorage.millraceTheme) root.dataset.theme = localStorage.millraceTheme;

// patch makes a node like another in place, so that focus, hover and selection survive.
function patch(node, next) {
  if (node.isEqualNode(next)) return;
  if (node.nodeName !== next.nodeName || node.nodeType !== Node.ELEMENT_NODE) return node.replaceWith(next);
  for (const name of node.getAttributeNames()) if (!next.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of next.attributes) node.setAttribute(name, value);
  const have = [...node.childNodes], want = [...next.childNodes];
  have.forEach((child, i) => (i < want.length ? patch(child, want[i]) : child.remove()));
  node.append(...want.slice(have.length));
}

// refresh leaves the last figures up when it fails, and says that they are old.
async function refresh(goodAt) {
  let trouble = "";
  if (!document.hidden) {
    try {
      // An address with a password in it cannot be fetched.
      const response = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(10000) });
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      const live = page.getElementById("live");
      if (!live) throw new Error(page.getElementById("problem")?.textContent ?? `HTTP ${response.status}`);
      patch(byId("live"), live);
      goodAt = new Date();
    } catch (error) {
      trouble = `Not updated since ${goodAt.toISOString().slice(11, 19)} UTC: ${error.message}`;
    }
  }
  pulse(trouble, goodAt);
}

function pulse(trouble, goodAt) {
  const status = byId("pulse"), text = trouble || "Live";
  if (status.textContent !== text) status.textContent = text;
  status.className = trouble ? "pulse bad" : "pulse good";
  setTimeout(refresh, 2000, goodAt);
}

addEventListener("DOMContentLoaded", () => {
  if (byId("live")) pulse("", new Date());

  // A reload must not announce the last action again.
  const query = new URLSearchParams(location.search);
  if (query.has("done")) {
    query.delete("done");
    query.delete("n");
    history.replaceState(null, "", location.origin + location.pathname + (query.size ? `?${query}` : ""));
  }

  byId("theme").addEventListener("click", () => {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.millraceTheme = root.dataset.theme = dark ? "light" : "dark";
  });
  byId("every")?.addEventListener("change", ({ target }) => {
    for (const box of target.form.querySelectorAll("[name=entry]")) box.checked = target.checked;
  });
});

addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input:not([type=checkbox]), textarea")) {
    event.preventDefault();
    byId("search").focus();
    byId("search").select();
  }
});

// A bulk action can take a while, and a second click would cut it short.
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = "true";
});
addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});
