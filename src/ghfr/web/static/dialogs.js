// Behavior that all dialogs share: the browser's Back button closes the topmost one, and Escape in a text area only
// moves the focus out of it.

import { findElements, isEventFrom } from "./dom.js";

const DIALOG_HISTORY_STATE = "dialog";

/** @type {HTMLDialogElement[]} From the bottom to the top. */
let openDialogs = [];
/** @type {string | null} The URL of the history entry that was pushed for dialogs, while that entry is current. */
let dialogEntryUrl = null;

/**
 * Open `dialog` modally, and resolve when it closes.
 * @param {HTMLDialogElement} dialog
 * @returns {Promise<unknown>}
 */
export function showModalDialog(dialog) {
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = resolve;
  });
}

/** @param {MutationRecord[]} mutations */
function trackOpenDialogs(mutations) {
  for (const { target } of mutations) {
    openDialogs = openDialogs.filter((dialog) => dialog !== target);
    if (target instanceof HTMLDialogElement && target.open) openDialogs.push(target);
  }
  if (openDialogs.length && dialogEntryUrl === null) {
    history.pushState(DIALOG_HISTORY_STATE, "");
    dialogEntryUrl = location.href;
  }
}

/**
 * Return the fragment of `url`, or "" for every fragment of the search view.
 * @param {string} url
 */
const getViewFragment = (url) => new URL(url).hash.replace(/^#(search|case\/.*)$/, "");

/** Close the topmost dialog. A dialog that was closed in another way leaves a history entry, which Back then skips. */
function handlePopState() {
  const isOnDialogEntry = history.state === DIALOG_HISTORY_STATE;
  const isStaleEntryPopped =
    dialogEntryUrl !== null && !isOnDialogEntry && getViewFragment(dialogEntryUrl) === getViewFragment(location.href);
  dialogEntryUrl = isOnDialogEntry ? location.href : null;
  const topDialog = openDialogs.at(-1);
  if (topDialog) topDialog.close();
  else if (isStaleEntryPopped) history.back();
}

const observer = new MutationObserver(trackOpenDialogs);
for (const dialog of document.querySelectorAll("dialog")) {
  observer.observe(dialog, { attributeFilter: ["open"] });
  dialog.tabIndex = -1;
  dialog.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || !isEventFrom(event, "textarea")) return;
    event.preventDefault();
    dialog.focus();
  });
  for (const button of findElements(dialog, "[data-close]")) button.onclick = () => dialog.close();
}
addEventListener("popstate", handlePopState);
