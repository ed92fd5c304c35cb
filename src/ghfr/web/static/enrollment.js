// The enrollment dialog's form and upload queue. Files are uploaded in small batches, each committed on arrival, which
// provides progress reporting and cancellation.

/** @import { EnrollmentFields } from "./types.js" */
import { createIcon, showErrorToast } from "./components.js";
import {
  bindAction,
  createElement,
  getButton,
  getDialog,
  getElement,
  getFieldSet,
  getFormFields,
  getInput,
  getSelect,
  getTypedElement,
  setContent,
  warnBeforeUnload,
} from "./dom.js";
import { isLandmarkDialogOpen } from "./enrollment_landmarks.js";
import {
  addFailure,
  clearFailures,
  getFileStem,
  hasFailures,
  isAwaitingPageSelection,
  listPageSelectionFailures,
  resetTotals,
  resolveUploadSubject,
  retryFailure,
  updateStatus,
  uploadPhotos,
} from "./enrollment_results.js";
import { addListener } from "./events.js";
import { bindFileInput, getDirectoryName } from "./file_drop.js";
import { formatColumnLabel, formatCount } from "./format.js";
import { galleryInfo, refreshGalleryInfo } from "./gallery_info.js";
import { fetchNameCollisions } from "./name_collisions.js";

const BATCH_SIZE = 16;

const dialog = getDialog("enrollment");
const form = getFieldSet("enrollment-form");
const subjectInput = getInput("enrollment-subject");
const namingSelect = getSelect("enrollment-naming");
const progressBar = getTypedElement("enrollment-progress", HTMLProgressElement);

/** @type {File[]} */
let pendingFiles = [];
let isUploading = false;
let wasClosedDuringUpload = false;
/** @type {{ files: File[], values: Map<string, string> } | null} The unsent contents of the form when it was reset. */
let savedForm = null;

function renderForm() {
  const hasFiles = pendingFiles.length > 0;
  const fileDescription = pendingFiles.length === 1 ? pendingFiles[0].name : formatCount(pendingFiles.length, "file");
  const dropZoneLabel = hasFiles
    ? createElement("strong", {}, `${fileDescription} to add`)
    : "Drop photos or folders here, or choose files";
  const needsNamingRule = !subjectInput.value.trim() && pendingFiles.some(getDirectoryName);
  const multiPageCount = listPageSelectionFailures().length;
  setContent("choose-photos", createIcon("face"), dropZoneLabel);
  getElement("naming-row").hidden = !needsNamingRule;
  getButton("start-enrollment").disabled = isUploading || !hasFiles || (needsNamingRule && !namingSelect.value);
  form.disabled = isUploading;
  getButton("stop-enrollment").hidden = progressBar.hidden = !isUploading;
  getButton("clear-pending-files").hidden = isUploading || !hasFiles;
  getButton("restore-enrollment").hidden = isUploading || !savedForm || hasFiles;
  getButton("clear-failures").hidden = !hasFailures();
  setContent("add-detected-faces", `Add the detected face of all ${multiPageCount} multi-page files`);
  getButton("add-detected-faces").hidden = isUploading || multiPageCount < 2;
}

/** Return the non-empty metadata fields of the form as a JSON object. */
function serializeMetadata() {
  const inputs = [...getElement("enrollment-fields").querySelectorAll("input")];
  const entries = inputs.map(({ name, value }) => [name, value.trim()]).filter(([, value]) => value);
  return JSON.stringify(Object.fromEntries(entries));
}

/** @param {File} file */
const getNormalizedStem = (file) => getFileStem(file).normalize("NFKC").toLowerCase().replace(/\s/g, "");

/**
 * Return the leading pending files that have the same subject. No two have colliding stems, since the check for name
 * collisions sees only committed subjects.
 * @param {(file: File) => string} getSubject Returns "" for a file that is named by its stem.
 */
function selectNextBatch(getSubject) {
  const batch = [pendingFiles[0]];
  let byteCount = batch[0].size;
  for (const file of pendingFiles.slice(1, BATCH_SIZE)) {
    byteCount += file.size;
    const hasCollidingStem = batch.some((batchFile) => getNormalizedStem(batchFile) === getNormalizedStem(file));
    if (byteCount > galleryInfo.max_bytes / 2 || hasCollidingStem || getSubject(file) !== getSubject(batch[0])) break;
    batch.push(file);
  }
  return batch;
}

/**
 * List as failures the files of `batch` whose subject name collides with an enrolled one, and return the others. A
 * stem that matches exactly is left to the server, which never adds a file to an enrolled subject by its stem.
 * @param {File[]} batch
 * @param {EnrollmentFields} fields
 */
async function excludeNameCollisions(batch, fields) {
  const groups = fields.subject ? [batch] : batch.map((file) => [file]);
  const names = groups.map(([file]) => fields.subject || getFileStem(file));
  const collisions = await fetchNameCollisions(names);
  const acceptedFiles = [];
  for (const [index, files] of groups.entries()) {
    const isExactStemMatch = !fields.subject && collisions[index].includes(names[index].normalize());
    if (!collisions[index].length || isExactStemMatch) acceptedFiles.push(...files);
    else addFailure(files, fields, { code: "name_clash" });
  }
  return acceptedFiles;
}

/**
 * Upload batches until no file is pending or the user stops.
 * @param {string} commonSubject The resolved subject of all files, or "" to name them by directory or stem.
 */
async function uploadPendingFiles(commonSubject) {
  const metadata = serializeMetadata();
  /** @param {File} file */
  const getDirectorySubject = (file) => (namingSelect.value === "folder" ? (getDirectoryName(file) ?? "") : "");
  const getSubject = commonSubject ? () => commonSubject : getDirectorySubject;
  const checkedSubjects = new Set(commonSubject ? [commonSubject] : []);
  progressBar.value = 0;
  while (isUploading && pendingFiles.length) {
    renderForm();
    progressBar.max = progressBar.value + pendingFiles.length;
    const batch = selectNextBatch(getSubject);
    const fields = { subject: getSubject(batch[0]), metadata };
    const acceptedFiles = checkedSubjects.has(fields.subject) ? batch : await excludeNameCollisions(batch, fields);
    if (fields.subject && acceptedFiles.length) checkedSubjects.add(fields.subject);
    const result = acceptedFiles.length ? await uploadPhotos(acceptedFiles, fields) : null;
    pendingFiles.splice(0, batch.length);
    progressBar.value += batch.length;
    updateStatus(result);
  }
}

async function startEnrollment() {
  let commonSubject = subjectInput.value.trim();
  if (commonSubject) {
    const target = await resolveUploadSubject(commonSubject, pendingFiles);
    if (!target) return;
    commonSubject = subjectInput.value = target.subject;
  }
  const previousFailures = new Set(listPageSelectionFailures());
  isUploading = true;
  setContent("enrollment-status", "Adding…");
  try {
    await uploadPendingFiles(commonSubject);
  } finally {
    isUploading = false;
    // Otherwise the next photos could be added to this subject by accident.
    if (wasClosedDuringUpload || !pendingFiles.length) resetForm({ wasSubmitted: true });
    updateStatus();
    await refreshGalleryInfo();
  }
  // One multi-page file opens the page picker. Several are only listed, so that a bulk drop opens no series of dialogs.
  const newFailures = listPageSelectionFailures().filter((failure) => !previousFailures.has(failure));
  if (newFailures.length === 1 && dialog.open && !isLandmarkDialogOpen()) {
    newFailures[0].row.querySelector("button")?.click();
  }
}

/** Enroll each listed multi-page file from its detected face, without the page picker. */
async function enrollDetectedFaces() {
  isUploading = true;
  renderForm();
  const failures = listPageSelectionFailures();
  progressBar.value = 0;
  progressBar.max = failures.length;
  try {
    for (const failure of failures) {
      if (isUploading && isAwaitingPageSelection(failure)) await retryFailure(failure, { require_page: false });
      progressBar.value += 1;
    }
  } finally {
    isUploading = false;
    if (wasClosedDuringUpload) resetForm();
    renderForm();
  }
}

/** Clear the form. Unsent files and values go to `savedForm`, which only the Restore button brings back. */
function resetForm({ wasSubmitted = false } = {}) {
  const fields = getFormFields(form);
  const hasUnsentValues = !wasSubmitted && fields.some(({ value }) => value);
  if (pendingFiles.length || hasUnsentValues) {
    savedForm = { files: pendingFiles, values: new Map(fields.map(({ name, value }) => [name, value])) };
  }
  for (const field of fields) field.value = "";
  pendingFiles = [];
  wasClosedDuringUpload = false;
}

function restoreForm() {
  if (!savedForm) return;
  for (const field of getFormFields(form)) field.value = savedForm.values.get(field.name) ?? "";
  pendingFiles = savedForm.files;
  savedForm = null;
  renderForm();
}

/** @param {File} file */
const getFileKey = (file) => String([getDirectoryName(file), file.name, file.size, file.lastModified]);

/**
 * Append to the queue those of `files` that are not in it.
 * @param {File[]} files
 */
function enqueueFiles(files) {
  if (wasClosedDuringUpload) {
    showErrorToast("Wait until the earlier photos are in, or press Stop.");
    return;
  }
  const pendingKeys = new Set(pendingFiles.map(getFileKey));
  pendingFiles = pendingFiles.concat(files.filter((file) => !pendingKeys.has(getFileKey(file))));
  renderForm();
}

/** @param {string} column */
function createMetadataField(column) {
  const input = createElement("input", { name: column, maxLength: 1000, autocomplete: "off" });
  return createElement("label", {}, formatColumnLabel(column), input);
}

function openDialog() {
  if (!isUploading) setContent("enrollment-fields", galleryInfo.columns.map(createMetadataField));
  renderForm();
  dialog.showModal();
}

function handleClose() {
  if (isUploading) {
    wasClosedDuringUpload = true;
  } else {
    resetForm();
    resetTotals();
  }
}

dialog.onclose = handleClose;
form.oninput = renderForm;
addListener("enrollment-status-changed", renderForm);
bindFileInput(getInput("photo-files"), dialog, enqueueFiles);
bindAction("start-enrollment", startEnrollment);
bindAction("add-detected-faces", enrollDetectedFaces);
getButton("open-enrollment").onclick = openDialog;
getButton("restore-enrollment").onclick = restoreForm;
getButton("clear-failures").onclick = clearFailures;
getButton("choose-photos").onclick = () => getInput("photo-files").click();
getButton("clear-pending-files").onclick = () => {
  pendingFiles = [];
  renderForm();
};
getButton("stop-enrollment").onclick = () => {
  isUploading = false;
};
warnBeforeUnload(() => isUploading);
