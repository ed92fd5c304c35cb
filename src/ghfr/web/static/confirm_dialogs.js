// Modal prompts and confirmations. They share one dialog, which always has a Cancel button.

/** @import { Child } from "./types.js" */
import { createActionButton } from "./components.js";
import { showModalDialog } from "./dialogs.js";
import { createElement, getDialog, isEventFrom, setContent, setOptionalText } from "./dom.js";

/**
 * @template T
 * @typedef {{ label: string, value: T, style?: "primary" | "danger.primary" }} Choice
 */

const dialog = getDialog("confirm");

/**
 * Open the dialog, and resolve when it closes.
 * @param {string} title
 * @param {Child} body
 * @param {Child} buttons
 */
function showPrompt(title, body, buttons) {
  setContent("confirm-title", title);
  setContent("confirm-text", body);
  setContent("confirm-buttons", createElement("button", { onclick: () => dialog.close() }, "Cancel"), buttons);
  dialog.onkeydown = null;
  return showModalDialog(dialog);
}

/**
 * Return the value of the choice that the user clicks, or null if the dialog is canceled.
 * @template T
 * @param {string} title
 * @param {Child} body
 * @param {Choice<T>[]} choices
 * @returns {Promise<T | null>}
 */
export async function promptForChoice(title, body, choices) {
  /** @type {T | null} */
  let selectedValue = null;
  const buttons = choices.map(({ label, value, style }) => {
    const button = createElement(style ? `button.${style}` : "button", {}, label);
    button.onclick = () => {
      selectedValue = value;
      dialog.close();
    };
    return button;
  });
  await showPrompt(title, body, buttons);
  return selectedValue;
}

/**
 * Show a form until it is submitted successfully or canceled, and return whether it was submitted.
 * @param {string} title
 * @param {Child} body
 * @param {string} submitLabel
 * @param {() => Promise<string | null>} submitForm Returns an error message to display, or null on success.
 */
export async function promptWithForm(title, body, submitLabel, submitForm) {
  let isSubmitted = false;
  const errorElement = createElement("p.error", { hidden: true, role: "status" });

  async function handleSubmit() {
    const errorMessage = await submitForm();
    setOptionalText(errorElement, errorMessage);
    isSubmitted = !errorMessage;
    if (isSubmitted) dialog.close();
    else errorElement.scrollIntoView({ block: "nearest" });
  }

  const submitButton = createActionButton(submitLabel, handleSubmit, "button.primary");
  const closePromise = showPrompt(title, [body, errorElement], submitButton);
  dialog.onkeydown = (event) => {
    if (event.key !== "Enter" || !isEventFrom(event, "input")) return;
    event.preventDefault();
    submitButton.click();
  };
  await closePromise;
  return isSubmitted;
}

/**
 * Return whether the user confirms with the button `label`.
 * @param {string} title
 * @param {Child} body
 * @param {string} label
 */
export async function confirmAction(title, body, label) {
  return Boolean(await promptForChoice(title, body, [{ label, value: true, style: "primary" }]));
}

/**
 * Return whether the user confirms an irreversible action with the red button `label`.
 * @param {string} title
 * @param {Child} body
 */
export async function confirmRemoval(title, body, label = "Remove") {
  return Boolean(await promptForChoice(title, body, [{ label, value: true, style: "danger.primary" }]));
}

/**
 * Return the non-empty name that the user enters, or null if the dialog is canceled.
 * @param {string} title
 * @param {string} instructions
 */
export async function promptForName(title, instructions, initialName = "") {
  const input = createElement("input", { value: initialName, maxLength: 1000, autocomplete: "off", ariaLabel: "Name" });
  const validateName = async () => (input.value.trim() ? null : "Give a name.");
  const submission = promptWithForm(title, [createElement("p", {}, instructions), input], "Continue", validateName);
  input.select();
  return (await submission) ? input.value.trim() : null;
}
