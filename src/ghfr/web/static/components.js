// Small UI components that several views share.

/** @import { Child, Photo, RequestFields } from "./types.js" */
import { fetchBlob } from "./api.js";
import { createBusyHandler, createElement, getElement, setChildren, setContent } from "./dom.js";
import { formatInteger, formatTimestamp } from "./format.js";

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const TOAST_DURATION_MS = 3000;
const ERROR_TOAST_DURATION_MS = 10_000;
const OBJECT_URL_LIFETIME_MS = 60_000;

/** @type {number | undefined} */
let toastTimer;

/** @param {string} name The ID of a symbol in icons.svg. */
export function createIcon(name) {
  const icon = document.createElementNS(SVG_NAMESPACE, "svg");
  const symbolReference = document.createElementNS(SVG_NAMESPACE, "use");
  icon.setAttribute("class", `icon ${name}-icon`);
  icon.setAttribute("aria-hidden", "true");
  symbolReference.setAttribute("href", `/static/icons.svg#${name}`);
  icon.append(symbolReference);
  return icon;
}

/**
 * @param {string} iconName
 * @param {string} title
 * @param {() => unknown} onclick
 */
export function createIconButton(iconName, title, onclick) {
  return createElement("button", { title, ariaLabel: title, onclick }, createIcon(iconName));
}

/**
 * Return a button that is busy while its asynchronous `action` runs.
 * @param {string} label
 * @param {() => unknown} action
 * @param {"button" | `button.${string}`} selector
 */
export function createActionButton(label, action, selector = "button") {
  return createElement(selector, { onclick: createBusyHandler(action) }, label);
}

/**
 * Return a toggle button in the style of a chip.
 * @param {Child} label
 * @param {boolean} isPressed
 * @param {() => unknown} onclick
 */
export function createChip(label, isPressed, onclick) {
  return createElement("button.chip", { ariaPressed: String(isPressed), onclick }, label);
}

/**
 * Return a user-supplied `name`, isolated from the direction of the surrounding text.
 * @param {Child} name
 */
export const createName = (name) => createElement("bdi", {}, name);

/** @param {Child[]} children */
export const createHint = (...children) => createElement("p.hint", {}, children);

/** @param {string[]} messages */
export const createNotices = (messages) => messages.map((message) => createElement("p.notice", {}, message));

/**
 * Return a description list of the metadata and provenance of `photo`.
 * @param {Photo} photo
 */
export function createPhotoRecord(photo) {
  const rows = [
    ...Object.entries(photo.metadata),
    ["File", photo.image],
    ["Enrolled", `${formatTimestamp(photo.enrolled)} UTC`],
    ["SHA-256", createElement("code", {}, photo.sha256)],
  ];
  const items = rows.map(([name, value]) => [createElement("dt", {}, name), createElement("dd", {}, value)]);
  return createElement("dl", {}, items);
}

/**
 * Render previous and next buttons in the element with `id`, or nothing if all items fit on one page.
 * @param {string} id
 * @param {{ offset: number, limit: number }} page
 * @param {number} totalCount
 * @param {(offset: number) => unknown} showPage
 */
export function renderPagination(id, { offset, limit }, totalCount, showPage) {
  /** @type {(iconName: string, title: string, newOffset: number) => HTMLButtonElement} */
  const createPageButton = (iconName, title, newOffset) => {
    const button = createIconButton(iconName, title, () => showPage(newOffset));
    button.disabled = newOffset < 0 || newOffset >= totalCount;
    return button;
  };
  const range = `${formatInteger(offset + 1)}–${formatInteger(Math.min(offset + limit, totalCount))}`;
  const controls = [
    createPageButton("left", "Previous page", offset - limit),
    `${range} of ${formatInteger(totalCount)}`,
    createPageButton("right", "Next page", offset + limit),
  ];
  setContent(id, totalCount > limit && controls);
}

/**
 * Display `message` briefly. An error is displayed for longer.
 * @param {string} message
 */
export function showToast(message, { isError = false } = {}) {
  const toast = getElement("toast");
  setChildren(toast, message);
  toast.classList.toggle("failed", isError);
  toast.togglePopover(false); // reopening raises it above any dialog that has opened since
  toast.showPopover();
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.hidePopover(), isError ? ERROR_TOAST_DURATION_MS : TOAST_DURATION_MS);
}

/** @param {string} message */
export const showErrorToast = (message) => showToast(message, { isError: true });

/**
 * Download the response of `path` as `fileName`. The browser does not report whether the file was saved, so the toast
 * does not claim that it was.
 * @param {string} fileName
 * @param {string} path
 * @param {RequestFields} [fields] Makes the request a POST.
 */
export async function downloadFile(fileName, path, fields) {
  const objectUrl = URL.createObjectURL(await fetchBlob(path, fields));
  createElement("a", { href: objectUrl, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(objectUrl), OBJECT_URL_LIFETIME_MS);
  showToast(`Check that ${fileName} is among your browser's downloads.`);
}
