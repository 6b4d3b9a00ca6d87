// Every page works without this script. It adds the live overview, the theme switch and a shortcut, and keeps the reader's place.
"use strict";

const root = document.documentElement;
const byId = (id) => document.getElementById(id);

// stored runs a use of localStorage, which throws where the browser blocks it. The theme then lasts for one page.
function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return undefined;
  }
}

const theme = stored((storage) => storage.millraceTheme);
if (theme) root.dataset.theme = theme;

// patch makes a node like another in place, so that focus, hover and selection survive.
// An element with an id is matched only with the same id, so that one handler's button never becomes another's.
function patch(node, next) {
  if (node.isEqualNode(next)) return;
  if (node.nodeName !== next.nodeName || node.nodeType !== Node.ELEMENT_NODE) return node.replaceWith(next);
  for (const name of node.getAttributeNames()) if (!next.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of next.attributes) node.setAttribute(name, value);
  const have = [...node.childNodes];
  for (const want of [...next.childNodes]) {
    const at = want.id ? have.findIndex((child) => child.id === want.id) : have.length && !have[0].id ? 0 : -1;
    if (at < 0) {
      node.insertBefore(want, have[0] ?? null);
      continue;
    }
    for (const gone of have.splice(0, at)) gone.remove();
    patch(have.shift(), want);
  }
  for (const gone of have) gone.remove();
}

// pointer is where the mouse is, or where the screen was last touched.
let pointer;
for (const type of ["pointermove", "pointerdown"]) addEventListener(type, (event) => (pointer = event));

// steadily makes a change, and keeps the row or the button under the pointer where it is.
// It scrolls for that, and adds room above or below where the page cannot scroll far enough.
function steadily(change) {
  const under = pointer && document.elementFromPoint(pointer.clientX, pointer.clientY);
  const anchor = under?.closest("#live :is(a, button)") ?? under?.closest("#live :is(tr, .head, .concerns li)");
  const top = () => anchor.getBoundingClientRect().top, before = anchor && top(), { style } = byId("main");
  change();
  style.marginTop = style.marginBottom = "";
  if (!anchor?.isConnected) return;
  const scroll = scrollY + top() - before;
  style.marginTop = `${Math.max(0, -scroll)}px`;
  style.marginBottom = `${Math.max(0, scroll + innerHeight - document.body.offsetHeight)}px`;
  scrollTo(scrollX, scroll);
}

// An address with a password in it cannot be fetched.
const absolute = (address) => new URL(address, location.origin + location.pathname);

// load fetches the overview, or makes a change that leads to it. It throws what the answer says if that is another page.
async function load(address, method) {
  const response = await fetch(absolute(address), { method, headers: { Accept: "text/html" }, signal: AbortSignal.timeout(10000) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("live")) throw new Error(page.getElementById("problem")?.textContent ?? `HTTP ${response.status}`);
  return page;
}

// show puts up a page's figures, and takes down a banner that is no longer true.
function show(page) {
  steadily(() => patch(byId("live"), page.getElementById("live")));
  const notice = byId("banner").firstElementChild;
  if (notice?.dataset.while && !byId(notice.dataset.while)) notice.remove();
}

// actions counts the changes made from this page, so that figures from before one are not shown after it.
let actions = 0;

// refresh leaves the last figures up when it fails, and says that they are old.
async function refresh(goodAt) {
  let trouble = "";
  if (!document.hidden) {
    try {
      const before = actions, page = await load(location.search, "GET");
      if (actions === before) show(page);
      goodAt = new Date();
    } catch (error) {
      trouble = `Not updated since ${goodAt.toISOString().slice(11, 19)} UTC: ${error.message}`;
    }
  }
  pulse(trouble, goodAt);
}

// A page with no presence, such as a job's, does not know who is running.
const pulses = { running: ["Live", "good"], unknown: ["No heartbeat", "warn"], none: ["Up to date", "info"] };

function pulse(trouble, goodAt) {
  const status = byId("pulse"), { presence = "none" } = byId("live").dataset;
  const [text, tone] = trouble ? [trouble, "bad"] : pulses[presence] ?? ["No instance is running", "warn"];
  if (status.textContent !== text) steadily(() => (status.textContent = text));
  status.className = `pulse ${tone}`;
  setTimeout(refresh, 2000, goodAt);
}

// actInPlace submits a form of the overview without leaving the page.
async function actInPlace(form) {
  try {
    const page = await load(form.getAttribute("action"), "POST");
    form.ariaBusy = null; // a busy button is not under the pointer, so it would not be kept in place
    actions++;
    byId("banner").replaceChildren(...page.getElementById("banner").children);
    show(page);
  } catch (error) {
    const textContent = `${form.querySelector("button").ariaLabel ?? form.textContent} may not have worked: ${error.message}`;
    byId("banner").replaceChildren(Object.assign(document.createElement("p"), { className: "notice bad", textContent }));
  }
  form.ariaBusy = null;
}

// withPlace adds how far the page is scrolled to the address that an action returns to.
const withPlace = (back) => `${back.split("#")[0]}#y=${Math.round(scrollY)}`;

function keepPlace(element, attribute) {
  const [page, search] = (element?.getAttribute(attribute) ?? "").split("?"), query = new URLSearchParams(search);
  // Only this one value is rewritten, because URLSearchParams would change an id that is not UTF-8.
  if (query.has("back") && !byId("confirm")) {
    element.setAttribute(attribute, `${page}?${search.replace(/(?<=^|&)back=[^&]*/, `back=${encodeURIComponent(withPlace(query.get("back")))}`)}`);
  }
}

addEventListener("DOMContentLoaded", () => {
  if (byId("live")) pulse("", new Date());

  const place = location.hash.match(/^#y=(\d+)$/);
  if (place) scrollTo(0, Number(place[1]));
  const search = location.search.replace(/(?<=[?&])done=\w+&?/, "").replace(/[?&]$/, "");
  if (place || search !== location.search) history.replaceState(null, "", absolute(search));

  byId("theme").addEventListener("click", () => {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = dark ? "light" : "dark";
    stored((storage) => (storage.millraceTheme = root.dataset.theme));
  });
  byId("every")?.addEventListener("change", ({ target }) => {
    for (const box of target.form.querySelectorAll("[name=entry]")) box.checked = target.checked;
  });
  byId("correction")?.addEventListener("input", showEdit);
});

// showEdit keeps an edited payload in view. A browser brings the edit back when it returns to the page, but closes its box.
function showEdit() {
  const field = byId("correction");
  if (!field || field.value === field.defaultValue) return;
  field.closest("details").open = true;
  if (byId("replay")) byId("replay").textContent = "Replay corrected";
}

addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input:not([type=checkbox]), textarea")) {
    event.preventDefault();
    byId("search").focus();
    byId("search").select();
  }
});

addEventListener("click", (event) => {
  // The second click of a double click would undo a pause, or press what the next page has in that place.
  if (event.detail > 1 && event.target.closest("button, .button")) return event.preventDefault();
  if (event.target.closest("#banner a")) {
    event.preventDefault();
    byId("banner").replaceChildren();
  }
  keepPlace(event.target.closest("a"), "href");
});

// An action can take a while, and must not be sent twice meanwhile.
addEventListener("submit", (event) => {
  const form = event.target, { back } = form.elements;
  if (back) back.value = withPlace(back.value);
  if (form.method !== "post") return;
  if (form.getAttribute("action").startsWith("payload")) return; // a download leaves the page as it is
  if (form.ariaBusy) return event.preventDefault();
  form.ariaBusy = "true";
  if (!form.closest("#live")) return keepPlace(form, "action");
  event.preventDefault();
  actInPlace(form);
});
addEventListener("pageshow", ({ persisted }) => {
  if (persisted && byId("confirm")) location.reload(); // its question may have been answered
  setTimeout(showEdit);
  for (const form of document.forms) form.ariaBusy = null;
});
