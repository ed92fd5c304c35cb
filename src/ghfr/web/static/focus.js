// When the focused control is hidden, disabled or removed, the browser moves the focus to <body>, where no dialog's
// shortcuts apply. This module moves it to the control's nearest available ancestor instead.

import { findElements } from "./dom.js";

/** @type {HTMLElement[]} The last focused element, followed by its ancestors below <body>. */
let focusPath = [];

/** @param {HTMLElement} element */
function isAvailable(element) {
  return element.checkVisibility({ visibilityProperty: true }) && !element.matches(":disabled, [inert], [inert] *");
}

function restoreFocus() {
  const lastFocused = focusPath.at(0);
  if (!lastFocused || isAvailable(lastFocused)) return;
  if (document.activeElement !== lastFocused && document.activeElement !== document.body) return;
  // A modal dialog makes other elements inert without an attribute, so each is tried until one accepts the focus.
  const fallbacks = [...focusPath, ...findElements(document, "dialog[open], main > section")];
  for (const element of fallbacks.filter(isAvailable)) {
    if (element.tabIndex < 0) element.tabIndex = -1; // without the attribute, it is not focusable
    element.focus({ preventScroll: true });
    if (document.activeElement === element) return;
  }
  focusPath = [];
}

addEventListener("focusin", (event) => {
  const elements = event.composedPath().filter((target) => target instanceof HTMLElement);
  focusPath = elements.filter((element) => element.matches("body *"));
});
addEventListener("resize", restoreFocus);
new MutationObserver(restoreFocus).observe(document.body, {
  subtree: true,
  childList: true,
  attributeFilter: ["class", "disabled", "hidden", "inert", "open", "style"],
});
