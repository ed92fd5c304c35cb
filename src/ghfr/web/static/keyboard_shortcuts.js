// Recognizes the undo and redo keyboard shortcuts.

/** @import { HistoryDirection } from "./types.js" */

/**
 * Return whether `target` is a text field that keeps the browser's native undo. A committed filter does not, since
 * its value is in the probe's history.
 * @param {EventTarget | null} target
 */
function hasNativeUndo(target) {
  if (!(target instanceof HTMLInputElement)) return target instanceof HTMLTextAreaElement;
  const isCommittedFilter = target.matches("#filters input") && target.value === target.defaultValue;
  return !isCommittedFilter && !target.matches("[type=range], [type=checkbox]");
}

/**
 * Return the history direction that a keydown `event` requests, or null.
 * @param {KeyboardEvent} event
 * @returns {HistoryDirection | null}
 */
export function getShortcutDirection({ ctrlKey, metaKey, altKey, shiftKey, key, code, target }) {
  if (!(ctrlKey || metaKey) || altKey || hasNativeUndo(target)) return null;
  const isAscii = /^[ -~]$/.test(key);
  const letter = (isAscii ? key : code.replace("Key", "")).toLowerCase(); // `code` serves non-Latin layouts
  if (letter === "z") return shiftKey ? "redo" : "undo";
  return letter === "y" && ctrlKey ? "redo" : null;
}
