// The copy buttons, and the way back from the sign-in form.
"use strict";

const COPIED_MS = 2000;

async function copy(element) {
  try {
    await navigator.clipboard.writeText(element.textContent);
    return true;
  } catch {
    // Over plain HTTP a browser has no `navigator.clipboard`, and can only copy the selection.
    getSelection().selectAllChildren(element);
    return document.execCommand("copy");
  }
}

document.addEventListener("click", async ({ target: button }) => {
  if (!button.matches(".copy")) return;
  button.textContent = (await copy(button.previousElementSibling)) ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), COPIED_MS);
});

// The server never sees the part of an address after "#".
const back = document.querySelector("input[name=back]");
if (back && !back.value.includes("#")) back.value += location.hash;
