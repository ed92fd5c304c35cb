// The case section of the sidebar: the open case's reference, save status, alerts and notes.

import { putJson } from "./api.js";
import { promptForReference } from "./case_prompts.js";
import { createCase, getCasePath, hasUnsavedChanges, runCaseAction } from "./case_sync.js";
import { createActionButton, showToast } from "./components.js";
import { getElement, getTextArea, setContent, setFieldText, setOptionalText } from "./dom.js";
import { addListener } from "./events.js";
import { formatCount } from "./format.js";
import { editCaseField, workspace } from "./state.js";

/** @type {Record<string, string | undefined>} The examiner's wording for save errors, by code. */
const SAVE_ERROR_MESSAGES = {
  offline: "the workbench does not answer. Keep this page open: it saves once the server is back.",
  locked: "this link no longer works. Give a new one above.",
  case_closed: "someone has closed this case. Reopen it to save.",
  no_case: "someone has deleted this case.",
  review_first: "you have been asked to review this case. See Cases.",
  unavailable: "the gallery cannot be written to. Save a report to keep this work.",
};

const notesField = getTextArea("case-notes");

/** Return the message for the workspace's save error, or null if there is none. */
export function describeSaveError() {
  const { saveError } = workspace;
  return saveError && `Not saved: ${SAVE_ERROR_MESSAGES[saveError.code] ?? saveError.message}`;
}

function describeSaveStatus() {
  if (!workspace.storedCase) return "Nothing is stored";
  if (workspace.saveError) return "Not saved";
  if (hasUnsavedChanges()) return "Saving…";
  return workspace.isClosed ? "Closed" : "All saved";
}

/** @param {{ reference?: string, status?: "open" }} changes */
const updateCase = (changes) => runCaseAction(() => putJson(getCasePath(), changes));

function createCaseButton() {
  if (!workspace.storedCase) {
    return createActionButton(
      "Start a case",
      () => promptForReference("Start a case", "Start", createCase),
      "button.link",
    );
  }
  if (workspace.isClosed) return createActionButton("Reopen", () => updateCase({ status: "open" }), "button.link");
  return createActionButton("Rename", renameCase, "button.link");
}

function renameCase() {
  const currentReference = workspace.storedCase?.reference;
  return promptForReference(
    "Change the reference",
    "Change",
    (reference) => updateCase({ reference }),
    currentReference,
  );
}

function renderHeader() {
  const { storedCase } = workspace;
  const searchCount = storedCase?.tried ?? workspace.unstoredSearchCount;
  const openAlerts = storedCase?.alerts.filter(({ dismissed }) => !dismissed) ?? [];
  const alertTexts = openAlerts.map(({ photo, rank }) => `${photo.subject} at rank ${rank}`);
  setContent("case-reference", storedCase?.reference ?? "No case");
  setContent("case-actions", createCaseButton());
  setContent("save-status", describeSaveStatus());
  setContent("search-count", searchCount > 0 && ` · ${formatCount(searchCount, "search", "searches")} tried`);
  setOptionalText(getElement("save-error"), describeSaveError());
  setOptionalText(getElement("case-alerts"), openAlerts.length > 0 && `Enrolled since: ${alertTexts.join(", ")}.`);
  setFieldText(notesField, workspace.notes.value);
  notesField.readOnly = workspace.isClosed;
}

addListener("render", renderHeader);
addListener("case-autocreated", (reference) => showToast(`Started the case ${reference}, which keeps this work.`));
notesField.oninput = () => editCaseField(workspace.notes, notesField.value);
