// Uploads photos, and displays the enrollment totals and the list of failures, each with its recovery action.

/** @import { EnrollmentFields, EnrollmentResult, Landmarks } from "./types.js" */
import { postForm } from "./api.js";
import { createActionButton, createHint, createName, createNotices } from "./components.js";
import { createElement, getDialog, getElement, setChildren, setContent } from "./dom.js";
import { openLandmarkDialog } from "./enrollment_landmarks.js";
import { hasErrorCode, hasHttpStatus, toWorkbenchError, WorkbenchError } from "./errors.js";
import { emitEvent } from "./events.js";
import { createFacePreview } from "./face_preview.js";
import { formatCount } from "./format.js";
import { refreshGalleryInfo } from "./gallery_info.js";
import { ImageModel } from "./image_model.js";
import { MAX_PREVIEW_COUNT, resolveSubject } from "./name_collisions.js";
import { openImageFile } from "./page_picker.js";

/**
 * Files that were not enrolled.
 * @typedef {object} EnrollmentFailure
 * @property {File[]} files
 * @property {EnrollmentFields} fields The fields of the failed request.
 * @property {boolean} needsPageSelection Whether it is a multi-page file whose pages the user has yet to select.
 * @property {ImageModel[]} pendingPages The opened pages that are neither enrolled nor dismissed.
 * @property {HTMLLIElement} row
 * @property {HTMLElement} hint
 */

/**
 * The failures that the user can correct, by error code.
 * @type {Map<string, { message: string, label: string, recover: (failure: EnrollmentFailure) => Promise<void> }>}
 */
const RECOVERY_ACTIONS = new Map([
  ["no_face", { message: "No face was found.", label: "Place points", recover: editLandmarks }],
  ["no_detector", { message: "There is no face detector.", label: "Place points", recover: editLandmarks }],
  ["several_faces", { message: "It shows several faces.", label: "Choose a face", recover: editLandmarks }],
  ["page_required", { message: "It has several pages.", label: "Choose pages", recover: editLandmarks }],
  [
    "name_clash",
    { message: "Someone in the gallery has this name, or nearly.", label: "Decide", recover: resolveNameCollision },
  ],
  ["erased", { message: "This person or photo was erased.", label: "Add anyway", recover: readmitPhotos }],
]);

const createTotals = () => ({ added: 0, addedToEnrolled: 0, unchanged: 0, updated: 0, labelWarnings: 0 });

let totals = createTotals();
/** @type {Set<EnrollmentFailure>} In the order of the list. */
const failures = new Set();

/**
 * Return the name of `file` without its extension.
 * @param {File} file
 */
export const getFileStem = ({ name }) => name.replace(/(?<=.)\.[^.]*$/, "");

export const hasFailures = () => failures.size > 0;

/** Return the failures of multi-page files whose pages the user has yet to select. */
export const listPageSelectionFailures = () => [...failures].filter((failure) => failure.needsPageSelection);

/** @param {EnrollmentFailure} failure */
export const isAwaitingPageSelection = (failure) => failures.has(failure) && failure.needsPageSelection;

/** Clear the totals, the status and the notices. The failures stay listed. */
export function resetTotals() {
  totals = createTotals();
  setContent("enrollment-status");
  setContent("enrollment-notices");
}

export function clearFailures() {
  failures.clear();
  setContent("failures");
  updateStatus();
}

/**
 * Add any `result` to the totals, and render the status.
 * @param {EnrollmentResult | null} [result]
 */
export function updateStatus(result) {
  if (result) {
    totals.added += result.added;
    totals.addedToEnrolled += result.to_known_people;
    totals.unchanged += result.unchanged;
    totals.updated += result.updated;
    totals.labelWarnings += result.doubts.length;
    const notices = result.notices.filter((_, index) => result.notice_codes[index] !== "doubt"); // those get a link
    getElement("enrollment-notices").append(...createNotices(notices));
  }
  const pendingCount = [...failures].filter(isMultiPagePending).length;
  const failedCount = [...failures].reduce((sum, { files }) => sum + files.length, 0) - pendingCount;
  const reviewLink = createElement(
    "a",
    { href: "#doubts", onclick: () => getDialog("enrollment").close() },
    `Review ${formatCount(totals.labelWarnings, "doubt")}`,
  );
  setContent(
    "enrollment-status",
    `Added ${formatCount(totals.added, "photo")}`,
    totals.addedToEnrolled > 0 && ` (${totals.addedToEnrolled} to people already in the gallery)`,
    totals.unchanged > 0 && `, ${totals.unchanged} already there`,
    totals.updated > 0 && `, ${totals.updated} with their records updated`,
    pendingCount > 0 && `, ${formatCount(pendingCount, "file")} still to review`,
    failedCount > 0 && `, ${failedCount} could not be used`,
    ".",
    totals.labelWarnings > 0 && [" ", reviewLink],
  );
  emitEvent("enrollment-status-changed");
}

/** @param {EnrollmentFailure} failure */
function isMultiPagePending({ needsPageSelection, pendingPages }) {
  return needsPageSelection || pendingPages.some(({ pageCount }) => pageCount > 1);
}

/**
 * Enroll `files`, and list those that fail. Return null if the server rejects the request because of the files' size
 * or a missing detector, and throw any other error.
 * @param {File[]} files
 * @param {EnrollmentFields} fields
 */
export async function uploadPhotos(files, fields) {
  /** @type {EnrollmentResult} */
  let result;
  try {
    result = await postForm("photos", { require_page: true, ...fields, image: files });
  } catch (error) {
    const { code, message } = toWorkbenchError(error);
    if (code === "which_date_order") {
      throw new WorkbenchError("That date could be read two ways. Write it like 1980-12-31.", { code });
    }
    if (!hasHttpStatus(error, 413) && !hasErrorCode(error, "no_detector")) throw error;
    for (const file of files) addFailure([file], fields, { code, reason: message });
    return null;
  }
  for (const imageFailure of result.failures) {
    const file = files.find(({ name }) => name === imageFailure.image) ?? new File([], imageFailure.image);
    addFailure([file], fields, imageFailure);
  }
  return result;
}

/**
 * Append a failure of `files` to the list.
 * @param {File[]} files
 * @param {EnrollmentFields} fields
 * @param {{ code: string, reason?: string }} cause `reason` is displayed if `code` has no recovery action.
 */
export function addFailure(files, fields, { code, reason }) {
  const action = RECOVERY_ACTIONS.get(code);
  const { page = 1, subject } = fields;
  const title = createElement(
    "strong",
    {},
    createName(files.map(({ name }) => name).join(", ")),
    page > 1 && ` (page ${page})`,
    subject && [" for ", createName(subject)],
  );
  const hint = createHint(action?.message ?? reason);
  const row = createElement("li", {}, createElement("div.grow", {}, title, hint));
  /** @type {EnrollmentFailure} */
  const failure = { files, fields, needsPageSelection: code === "page_required", pendingPages: [], row, hint };
  if (action) row.append(createActionButton(action.label, () => action.recover(failure)));
  failures.add(failure);
  getElement("failures").append(row);
}

/** @param {EnrollmentFailure} failure */
function removeFailure(failure) {
  failures.delete(failure);
  failure.row.remove();
}

/**
 * Upload the files of `failure` again, with `fieldOverrides`.
 * @param {EnrollmentFailure} failure
 * @param {Partial<EnrollmentFields>} fieldOverrides
 */
export async function retryFailure(failure, fieldOverrides) {
  const result = await uploadPhotos(failure.files, { ...failure.fields, ...fieldOverrides });
  removeFailure(failure);
  updateStatus(result);
  await refreshGalleryInfo();
}

/** @param {EnrollmentFailure} failure */
function readmitPhotos(failure) {
  return retryFailure(failure, { readmit: true });
}

/**
 * Return a preview of the face in `file`, of the full image if it has several or none, or else of the decoding error.
 * @param {File} file
 * @param {Partial<EnrollmentFields>} fields
 */
async function loadUploadPreview(file, fields) {
  let model;
  try {
    model = await ImageModel.fromFile(file, fields.page);
  } catch (error) {
    return createHint(toWorkbenchError(error).message);
  }
  const { preview, size, name, detectedFaces } = model;
  /** @type {Landmarks | null} */
  const placedLandmarks = JSON.parse(fields.landmarks ?? "null");
  const landmarks = placedLandmarks ?? (detectedFaces.length === 1 ? detectedFaces[0] : null);
  if (landmarks) return createFacePreview(preview.src, size, landmarks, name);
  preview.alt = name;
  return preview;
}

/**
 * Resolve the subject `name` for `files`, whose faces are displayed if it collides with an enrolled one.
 * @param {string} name
 * @param {File[]} files
 * @param {Partial<EnrollmentFields>} fields
 */
export function resolveUploadSubject(name, files, fields = {}) {
  return resolveSubject(name, {
    getJoinLabel: (subject) => `Add to ${subject}`,
    loadIncomingPhotos: async () => ({
      title: `To add: ${files.length === 1 ? files[0].name : formatCount(files.length, "file")}`,
      previews: await Promise.all(files.slice(0, MAX_PREVIEW_COUNT).map((file) => loadUploadPreview(file, fields))),
    }),
  });
}

/** @param {EnrollmentFailure} failure */
async function resolveNameCollision(failure) {
  const { files, fields } = failure;
  const target = await resolveUploadSubject(fields.subject || getFileStem(files[0]), files, fields);
  if (target) await retryFailure(failure, { subject: target.subject });
}

/**
 * Open the landmark dialog on the pending pages of `failure`, which the user first selects if there are none.
 * @param {EnrollmentFailure} failure
 */
async function editLandmarks(failure) {
  if (!failure.pendingPages.length) failure.pendingPages = await openImageFile(failure.files[0]);
  if (!failure.pendingPages.length) return;
  failure.needsPageSelection = false;
  renderPendingPages(failure);
  openLandmarkDialog({
    pages: failure.pendingPages,
    enrollPage: (model) => enrollPage(failure, model),
    onPagesChange: (result) => renderPendingPages(failure, result),
  });
}

/**
 * Display the pending pages of `failure`, or remove it if there are none.
 * @param {EnrollmentFailure} failure
 * @param {EnrollmentResult} [result] The result of enrolling one of its pages.
 */
function renderPendingPages(failure, result) {
  const { pendingPages, hint } = failure;
  if (!pendingPages.length) {
    removeFailure(failure);
  } else if (isMultiPagePending(failure)) {
    setChildren(hint, `Not added yet: ${pendingPages.map(({ page }) => `page ${page}`).join(", ")}.`);
  }
  updateStatus(result);
}

/**
 * Enroll one page with the landmarks in `model`. A recoverable failure is listed, and any other is thrown.
 * @param {EnrollmentFailure} failure
 * @param {ImageModel} model
 */
async function enrollPage({ files: [file], fields: originalFields }, model) {
  const fields = {
    ...originalFields,
    landmarks: JSON.stringify(model.isAligned ? null : model.landmarks),
    page: model.page,
    face: model.unmodifiedFaceIndex < 0 ? null : model.unmodifiedFaceIndex + 1,
  };
  /** @type {EnrollmentResult} */
  const result = await postForm("photos", { ...fields, image: model.file });
  const imageFailure = result.failures.at(0);
  if (imageFailure && !RECOVERY_ACTIONS.has(imageFailure.code))
    throw new Error(`${file.name}: ${imageFailure.reason}.`);
  if (imageFailure) addFailure([file], fields, imageFailure);
  return result;
}
