// The Copy button beside a new API key.
"use strict";

document.querySelector("#copy").addEventListener("click", async () => {
  const key = document.querySelector("#new-key");
  getSelection().selectAllChildren(key);
  // The clipboard API exists only on HTTPS and localhost.
  const copied = await (navigator.clipboard?.writeText(key.textContent) ?? Promise.reject()).then(
    () => true,
    () => document.execCommand("copy"),
  );
  document.querySelector("#copied").textContent = copied ? "Copied." : "The key is selected. Copy it from there.";
});
