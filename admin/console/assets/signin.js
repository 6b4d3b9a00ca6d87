// A sign-in link has the name and the token after its "#". This script moves them from the address bar into the form, and sends that.
"use strict";

function useLink() {
  const given = new URLSearchParams(location.hash.slice(1)), form = document.getElementById("signin");
  if (!given.has("token")) return;
  history.replaceState(null, "", location.pathname + location.search);
  for (const field of form.querySelectorAll("input")) field.value = given.get(field.name) ?? "";
  form.requestSubmit();
}

useLink();
addEventListener("hashchange", useLink); // a link that is opened on this page does not load it again
