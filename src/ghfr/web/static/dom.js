// Element lookup, creation and updating. Strings only ever become text nodes, never markup.

/** @import { Child } from "./types.js" */

const FOCUSABLE_SELECTOR = ":is(button, input, textarea, select):enabled";
const SEARCH_DEBOUNCE_MS = 200;

/**
 * Return the element with `id`, or throw a TypeError unless it is an instance of `elementType`.
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} elementType
 */
export function getTypedElement(id, elementType) {
  const element = document.getElementById(id);
  if (element instanceof elementType) return element;
  throw new TypeError(`Expected #${id} to be an ${elementType.name}, but found ${element}.`);
}

/** @param {string} id */
export const getElement = (id) => getTypedElement(id, HTMLElement);
/** @param {string} id */
export const getButton = (id) => getTypedElement(id, HTMLButtonElement);
/** @param {string} id */
export const getDialog = (id) => getTypedElement(id, HTMLDialogElement);
/** @param {string} id */
export const getFieldSet = (id) => getTypedElement(id, HTMLFieldSetElement);
/** @param {string} id */
export const getInput = (id) => getTypedElement(id, HTMLInputElement);
/** @param {string} id */
export const getSelect = (id) => getTypedElement(id, HTMLSelectElement);
/** @param {string} id */
export const getTextArea = (id) => getTypedElement(id, HTMLTextAreaElement);

/**
 * Return the HTML elements under `root` that match `selector`.
 * @param {ParentNode} root
 * @param {string} selector
 */
export function findElements(root, selector) {
  return [...root.querySelectorAll(selector)].filter((element) => element instanceof HTMLElement);
}

/**
 * Return the inputs and selects of `fieldSet`.
 * @param {HTMLFieldSetElement} fieldSet
 */
export function getFormFields(fieldSet) {
  return [...fieldSet.elements].filter(
    (field) => field instanceof HTMLInputElement || field instanceof HTMLSelectElement,
  );
}

/**
 * Return whether the target of `event` matches `selector`.
 * @param {Event} event
 * @param {string} selector
 */
export const isEventFrom = ({ target }, selector) => target instanceof Element && target.matches(selector);

/**
 * Create an element with `properties` and `children`.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag | `${Tag}.${string}`} selector A tag name and optional classes, as in "button.link".
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 */
export function createElement(selector, properties = {}, ...children) {
  const [tag, ...classNames] = selector.split(".");
  const element = document.createElement(/** @type {Tag} */ (tag));
  element.classList.add(...classNames);
  Object.assign(element, properties);
  setChildren(element, children);
  return element;
}

/**
 * Replace the bidirectional control characters in `text` with \u escapes, since they would reorder adjacent text.
 * @param {string} text
 */
function escapeBidiControls(text) {
  return text.replace(
    /\p{Bidi_Control}/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function flattenChildren(child) {
  if (Array.isArray(child)) return child.flatMap(flattenChildren);
  if (!child) return [];
  return [child instanceof Node ? child : escapeBidiControls(String(child))];
}

/**
 * Replace the children of `element`. If a descendant has the focus, the focus stays inside `element`.
 * @param {HTMLElement} element
 * @param {Child[]} children
 */
export function setChildren(element, ...children) {
  const newNodes = flattenChildren(children);
  const oldNodes = element.childNodes;
  if (newNodes.length === oldNodes.length && newNodes.every((node, index) => node === oldNodes[index])) return;
  const { activeElement } = document;
  const hasFocusWithin = activeElement && activeElement !== element && element.contains(activeElement);
  element.replaceChildren(...newNodes);
  if (hasFocusWithin) focusEquivalentControl(element, activeElement);
}

/**
 * Focus, in order of preference, `previousControl`, a control with its label, the first control, or `container`.
 * @param {HTMLElement} container
 * @param {Element} previousControl
 */
function focusEquivalentControl(container, previousControl) {
  /** @param {Element} control */
  const getLabel = (control) => `${control.tagName} ${control.ariaLabel ?? control.textContent}`;
  const controls = findElements(container, FOCUSABLE_SELECTOR);
  const replacement =
    controls.find((control) => control === previousControl) ??
    controls.find((control) => getLabel(control) === getLabel(previousControl)) ??
    controls.at(0);
  if (!replacement) container.tabIndex = -1;
  (replacement ?? container).focus({ preventScroll: true });
}

/**
 * Replace the children of the element with `id`, as `setChildren` does.
 * @param {string} id
 * @param {Child[]} children
 */
export function setContent(id, ...children) {
  setChildren(getElement(id), children);
}

/**
 * Display `text` in `element`, or hide `element` if there is no text.
 * @param {HTMLElement} element
 * @param {string | false | null | undefined} text
 */
export function setOptionalText(element, text) {
  setChildren(element, text);
  element.hidden = !text;
}

/**
 * @param {Element} button
 * @param {boolean} isPressed
 */
export function setPressed(button, isPressed) {
  button.ariaPressed = String(isPressed);
}

/**
 * Set the value of `field` to `text`, keeping the selection on its line for a user who is typing there.
 * @param {HTMLInputElement | HTMLTextAreaElement} field
 * @param {string} text
 */
export function setFieldText(field, text) {
  if (field.value === text) return;
  const start = mapCaretOffset(field.value, text, field.selectionStart ?? 0);
  const end = mapCaretOffset(field.value, text, field.selectionEnd ?? 0);
  field.value = text;
  field.setSelectionRange(start, end);
}

/**
 * Return the offset in `newText` that corresponds to `offset` in `oldText`, after lines were inserted or deleted.
 * @param {string} oldText
 * @param {string} newText
 * @param {number} offset
 */
export function mapCaretOffset(oldText, newText, offset) {
  const linesUpToCaret = oldText.slice(0, offset).split("\n");
  const oldLineIndex = linesUpToCaret.length - 1;
  const column = linesUpToCaret[oldLineIndex].length;
  const caretLine = oldText.split("\n")[oldLineIndex];
  const occurrenceIndex = linesUpToCaret.slice(0, -1).filter((line) => line === caretLine).length;

  const newLines = newText.split("\n");
  const matchingIndices = [...newLines.keys()].filter((index) => newLines[index] === caretLine);
  const newLineIndex = matchingIndices.at(occurrenceIndex) ?? matchingIndices.at(-1) ?? oldLineIndex;
  const lineOffset = newLines.slice(0, newLineIndex).reduce((sum, line) => sum + line.length + 1, 0);
  return lineOffset + Math.min(column, newLines.at(newLineIndex)?.length ?? 0);
}

/**
 * Return a click handler that runs `action`, and ignores further clicks until it settles.
 * @param {() => unknown} action
 * @returns {(event: Event) => Promise<void>}
 */
export function createBusyHandler(action) {
  return async ({ currentTarget: button }) => {
    if (!(button instanceof Element) || button.ariaBusy === "true") return;
    button.ariaBusy = "true";
    try {
      await action();
    } finally {
      button.ariaBusy = "false";
    }
  };
}

/**
 * Run `action` when the button with `id` is clicked, as `createBusyHandler` does.
 * @param {string} id
 * @param {() => unknown} action
 */
export function bindAction(id, action) {
  getButton(id).onclick = createBusyHandler(action);
}

/**
 * Call `onQuery` with the trimmed text of `input` once the user has stopped typing for SEARCH_DEBOUNCE_MS.
 * @param {HTMLInputElement} input
 * @param {(text: string) => unknown} onQuery
 */
export function bindSearchInput(input, onQuery) {
  /** @type {number | undefined} */
  let debounceTimer;
  input.oninput = () => {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(() => onQuery(input.value.trim()), SEARCH_DEBOUNCE_MS);
  };
}

/**
 * Make the browser ask for confirmation before it unloads the page, whenever `shouldWarn` returns true.
 * @param {() => boolean} shouldWarn
 */
export function warnBeforeUnload(shouldWarn) {
  addEventListener("beforeunload", (event) => {
    if (shouldWarn()) event.preventDefault();
  });
}

/**
 * Return the decoded image at `url`.
 * @param {string} url
 */
export async function loadImage(url) {
  const image = createElement("img", { src: url });
  await image.decode();
  return image;
}
