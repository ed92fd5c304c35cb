// The dialog that synchronizes the gallery with a full manifest (an "export"). Apply resends the request of the
// displayed dry run with its digest, and the server changes nothing if the result would now differ.

/** @import { Child, RequestFields, SyncResult } from "./types.js" */
import { postForm } from "./api.js";
import { createHint, createNotices, showErrorToast } from "./components.js";
import { confirmRemoval } from "./confirm_dialogs.js";
import {
  bindAction,
  createElement,
  getButton,
  getDialog,
  getFieldSet,
  getFormFields,
  getInput,
  setChildren,
  setContent,
} from "./dom.js";
import { hasErrorCode, toWorkbenchError } from "./errors.js";
import { bindFileInput, readIntoMemory } from "./file_drop.js";
import { galleryInfo, refreshGalleryInfo } from "./gallery_info.js";
import { createErasureSummary, createSyncReport } from "./sync_report.js";
import { requireValue } from "./utils.js";

const PREVIEW_DEBOUNCE_MS = 400;
const TEXT_FIELD_NAMES = ["path_column", "subject_column", "sheet", "encoding", "date_order"];

/**
 * The dialog's wording for errors whose server message names API parameters, with the field that corrects each.
 * @type {Record<string, { message: string, fieldName?: string } | undefined>}
 */
const ERROR_DESCRIPTIONS = {
  which_columns: {
    message: "The export has no such columns or sheet. Give the names as they stand in its header.",
    fieldName: "path_column",
  },
  which_encoding: {
    message: "The export is not in this encoding. One from Windows is often cp1252.",
    fieldName: "encoding",
  },
  which_date_order: { message: "Say whether its dates have the day or the month first.", fieldName: "date_order" },
  too_many_left: {
    message: "So many photos would be erased or moved that the export may be faulty. Nothing is changed.",
  },
  no_photo_folder: { message: "The gallery does not know yet where an export's photos lie." },
};

const dialog = getDialog("sync");
const fieldSet = getFieldSet("sync-fields");
const fileButton = getButton("choose-export");
const applyButton = getButton("apply-sync");
const removeMissingCheckbox = getInput("remove-missing");

/** @type {Promise<File> | null} */
let manifestFile = null;
/** @type {{ fields: RequestFields, result: SyncResult } | null} The displayed dry run, while it matches the form. */
let preview = null;
let latestRequestId = 0;
/** @type {number | undefined} */
let debounceTimer;
let isApplying = false;

/** @param {string} name */
function getField(name) {
  const namedField = getFormFields(fieldSet).find((field) => field.name === name);
  return requireValue(namedField, `the field ${name}`);
}

/** @returns {RequestFields} */
function readOptions() {
  const textFields = Object.fromEntries(TEXT_FIELD_NAMES.map((name) => [name, getField(name).value]));
  const rowConditions = getField("rows").value.split(";");
  return {
    ...textFields,
    rows: rowConditions.map((condition) => condition.trim()),
    remove_missing: removeMissingCheckbox.checked,
  };
}

/**
 * Disable Apply, discard the response of any pending dry run, and display `statusMessage`.
 * @param {string} statusMessage
 */
function invalidatePreview(statusMessage) {
  clearTimeout(debounceTimer);
  preview = null;
  latestRequestId += 1;
  applyButton.disabled = true;
  setContent("sync-result", createHint(statusMessage));
}

/**
 * Request and display a dry run with the form's options, if a manifest has been selected.
 * @param {string[]} warnings Displayed above the report.
 */
async function requestPreview(warnings = []) {
  if (!manifestFile) return;
  invalidatePreview("Comparing…");
  const requestId = latestRequestId;
  const options = readOptions();
  try {
    const fields = { ...options, export: await manifestFile };
    /** @type {SyncResult} */
    const result = await postForm("sync", { ...fields, dry_run: true });
    if (requestId !== latestRequestId) return;
    preview = { fields, result };
    showResult(createNotices(warnings), createSyncReport(result, { isDryRun: true }));
    applyButton.disabled = false;
  } catch (error) {
    if (requestId === latestRequestId) showError(error);
  }
}

/** @param {Child[]} children */
function showResult(...children) {
  fieldSet.querySelector(".error")?.remove();
  setContent("sync-result", children);
}

/** @param {unknown} error */
function showError(error) {
  const { code, message } = toWorkbenchError(error);
  const description = ERROR_DESCRIPTIONS[code] ?? { message };
  const errorElement = createElement("p.error", { role: "status" }, description.message);
  showResult(!description.fieldName && errorElement);
  if (description.fieldName) getField(description.fieldName).after(errorElement);
}

/** @param {boolean} value */
function setApplying(value) {
  isApplying = value;
  for (const control of [fileButton, fieldSet, removeMissingCheckbox]) control.disabled = value;
}

async function applyPreview() {
  const { fields, result } = requireValue(preview, "preview");
  if (result.removed && !(await confirmRemoval("Erase those who have left?", createErasureSummary(result)))) return;
  invalidatePreview("Applying… This goes on if the page is closed.");
  setApplying(true);
  try {
    /** @type {SyncResult} */
    const appliedResult = await postForm("sync", { ...fields, preview_digest: result.preview_digest });
    showResult(createSyncReport(appliedResult, { isDryRun: false }));
  } catch (error) {
    if (!hasErrorCode(error, "changed")) showError(error);
    else requestPreview(["Nothing was applied, because the gallery or the photos changed. Check this new preview."]);
  } finally {
    setApplying(false);
  }
  await refreshGalleryInfo();
}

/** @param {File[]} files */
function selectManifest([file]) {
  if (isApplying) {
    showErrorToast("Wait until the current export has been applied.");
  } else if (file) {
    manifestFile = readIntoMemory(file);
    setChildren(fileButton, createElement("strong", {}, file.name));
    requestPreview();
  }
}

/** Open the dialog. Until a manifest is selected, the form has the column mapping of the last synchronization. */
function openDialog() {
  const { layout, photo_folder: photoDirectory } = galleryInfo;
  if (!manifestFile) {
    getField("path_column").value = layout.path ?? "";
    getField("subject_column").value = layout.subject ?? "";
    getField("rows").value = layout.rows?.join("; ") ?? "";
    getField("sheet").value = layout.sheet ?? "";
  }
  const directoryHint = photoDirectory
    ? `Its photos are read from ${photoDirectory}.`
    : "Run “ghfr sync” once from a terminal, so that the gallery knows where an export's photos lie.";
  setContent("sync-directory", directoryHint);
  dialog.showModal();
  if (preview) requestPreview();
}

bindFileInput(getInput("export-file"), dialog, selectManifest);
bindAction("apply-sync", applyPreview);
getButton("open-sync").onclick = openDialog;
fileButton.onclick = () => getInput("export-file").click();
removeMissingCheckbox.onchange = () => requestPreview();
fieldSet.oninput = () => {
  if (!manifestFile) return;
  invalidatePreview("Comparing…");
  debounceTimer = setTimeout(requestPreview, PREVIEW_DEBOUNCE_MS);
};
